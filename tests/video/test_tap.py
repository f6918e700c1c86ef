from contextlib import closing

import av
import pytest

from edged.config.camera import Camera
from edged.core.source import Capture, LinkState, Pause
from edged.video.ingest import Ingest, read_packets
from harness.cameras import Publisher, RtspServer, encode_clip
from harness.ingest import numbered_images
from harness.needs import program


class Recorder:
    def __init__(self):
        self.codings, self.packets = [], []
        self.begin, self.take = self.codings.append, self.packets.append

    def pictures(self):
        codec = av.CodecContext.create(self.codings[0].codec, "r")
        codec.extradata = self.codings[0].extradata
        return [frame for packet in self.packets for frame in codec.decode(av.Packet(packet.data))]


def clip(codec="h264"):
    return encode_clip(numbered_images(75), codec=codec, rate=25, keyframe_interval=5)


def test_the_tap_gets_every_packet_with_the_time_of_its_frame():
    tap = Recorder()
    items = Ingest(Camera(source=str(clip()), fps=5), live=False, tap=tap).read()
    times = [item.time for item in items if isinstance(item, Capture)]
    assert times == pytest.approx([packet.time for packet in tap.packets if packet.keyframe])
    assert (len(tap.pictures()), tap.codings[0].size) == (75, (160, 96))


@pytest.mark.parametrize("codec", ["h264", "h265"])
def test_a_camera_is_read_without_decoding(codec):
    tap, states = Recorder(), []
    with (
        RtspServer(program("mediamtx")) as server,
        Publisher(clip(codec), server.url()),
        closing(read_packets(Camera(source=server.url()), tap)) as items,
    ):
        while len(tap.packets) < 10:
            item = next(items)
            assert not isinstance(item, Capture)
            states += [item.state] if isinstance(item, LinkState) else []
    assert states[-1] == "online"
    assert tap.packets[0].keyframe
    assert len(tap.pictures()) == 10


@pytest.mark.slow
def test_two_streams_of_one_account_are_refused_five_times_in_ten_minutes():
    with RtspServer(program("mediamtx"), login=("admin", "right")) as server:
        camera = Camera(source=server.url(), username="admin", password="wrong")
        tries = 0
        for reader in (Ingest(camera, live=True).read(), read_packets(camera, Recorder())):
            with closing(reader) as items:
                pauses, waited = (item for item in items if isinstance(item, Pause)), 0
                while waited < 600:
                    waited += next(pauses).seconds
                    tries += 1
    assert tries == 5
