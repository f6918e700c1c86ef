import os
import socket

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from edged.core import linux
from edged.runtime import codec
from edged.runtime.channel import Channel, ChannelClosedError
from edged.runtime.ring import Ring, RingLayout, reserve
from harness.toy_stages import Patch

LAYOUT = RingLayout.plan(2, (64, 48), {"crop": 5000, "other": 10})


@pytest.fixture
def descriptor():
    reserved = reserve(LAYOUT)
    yield reserved
    os.close(reserved)


def test_the_memory_is_allocated_at_once_and_cannot_be_resized(descriptor):
    assert os.fstat(descriptor).st_blocks * 512 >= LAYOUT.total_bytes
    with pytest.raises(PermissionError):
        os.ftruncate(descriptor, 0)


def test_pictures_and_areas_do_not_overlap_and_readers_cannot_write(descriptor):
    writer, reader = Ring(descriptor, LAYOUT), Ring(descriptor, LAYOUT)
    picture = writer.blank_picture(1, (64, 48))
    parts = [picture.y, picture.u, picture.v, writer.area(1, "crop"), writer.area(1, "other")]
    for mark, part in enumerate(parts, start=1):
        part[:] = mark
    assert list(np.bincount(reader.slot(1))[1:]) == [64 * 48, 32 * 24, 32 * 24, 5000, 10]
    assert not reader.slot(0).any()
    with pytest.raises(ValueError, match="read-only"):
        reader.slot(1)[0] = 9


def test_an_array_in_the_slot_travels_without_its_bytes(descriptor):
    writer, reader = Ring(descriptor, LAYOUT), Ring(descriptor, LAYOUT)
    pixels = writer.area(1, "crop").reshape(50, 100)
    pixels[:] = 7
    data = codec.encode(Patch(pixels), writer.slot(1))
    received = codec.decode(data, Patch, reader.slot(1)).pixels
    assert len(data) < 50
    assert np.shares_memory(received, reader.slot(1))
    assert np.array_equal(received, pixels)
    assert len(codec.encode(Patch(pixels), None)) > 5000


@given(arrays(st.sampled_from(["u1", "i8", "f4", "?"]), array_shapes(min_dims=0, min_side=0)))
def test_any_array_survives_the_codec(array):
    slot = np.zeros(8, np.uint8)
    received = codec.decode(codec.encode(Patch(array.T), slot), Patch, slot).pixels
    np.testing.assert_array_equal(received, array.T, strict=True)


@given(st.lists(st.integers(0, 600_000), max_size=5))
def test_messages_of_any_size_arrive_whole_and_in_order_with_their_descriptors(sizes):
    ends = socket.socketpair()
    for end in ends:
        end.setblocking(False)
    sender, receiver = (Channel(end, bytes) for end in ends)
    messages = [bytes([index]) * size for index, size in enumerate(sizes)]
    for index, message in enumerate(messages):
        attached = linux.sealed_memory("test", index + 1)
        sender.send(message, attached)
        os.close(attached)
    received = []
    while not sender.flush() or receiver.wait(0):
        received += receiver.receive()
    assert received == messages
    for index in range(len(messages)):
        with os.fdopen(receiver.take_descriptor()) as attached:
            assert os.fstat(attached.fileno()).st_size == index + 1
    sender.close()
    with pytest.raises(ChannelClosedError):
        receiver.receive()
    receiver.close()
