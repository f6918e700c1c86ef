"""Decides when each alarm's clip is cut. What is awaited lies in the history, so it survives us."""

from __future__ import annotations

import bisect
import itertools
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from msgspec import msgpack

from edged.config.schema import Config
from edged.core.errors import SourceError
from edged.core.stage import StageContext
from edged.evidence.archive import Archive
from edged.video.clip_file import CLIP_CODECS, write_clip
from edged.video.packet_ring import PacketRing, StoredPacket
from edged.video.tap import Packet, StreamCoding

LEAST_GAP = 0.04  # seconds between the last picture of one connection and the first of the next
NEAR = 1.0  # seconds

SPARE_SHARE, SPARE_SECONDS = 0.2, 1.5
"""With less of the ring than either left to it, a clip is cut before its start is overwritten."""
LONGEST_WAIT = 30.0
"""Seconds for which later alarms can put off a clip that they would share."""
SETTLE_SECONDS = 0.3  # for the last B-frames


@dataclass
class Clip:
    """Packets from a ring. Their times count from the first picture; arrivals are monotonic."""

    coding: StreamCoding
    packets: list[Packet] = field(default_factory=list)
    arrivals: list[float] = field(default_factory=list)
    seconds: float = 0.0

    def offset_of(self, moment: float) -> float:
        """Seconds into the clip."""
        nearest = min(range(len(self.arrivals)), key=lambda i: abs(self.arrivals[i] - moment))
        offset = self.packets[nearest].time + moment - self.arrivals[nearest]
        return min(max(offset, 0.0), self.seconds)

    def distance_to(self, moment: float) -> float:
        return max(self.arrivals[0] - moment, moment - self.arrivals[-1], 0.0)


def select(records: Sequence[StoredPacket], start: float, end: float) -> list[StoredPacket]:
    """What arrived in this time, with the packets before it that decoding needs."""
    chosen: list[StoredPacket] = []
    for group in _groups(records):
        if group[-1].arrival >= start and group[0].arrival <= end:
            chosen += _until(group, end)
    return chosen


def covered(records: Sequence[StoredPacket], moments: Iterable[float]) -> set[float]:
    """Those that have video just before and just after them."""
    arrivals = [record.arrival for group in _groups(records) for record in group]

    def count_until(moment: float) -> int:
        return bisect.bisect(arrivals, moment)

    return {m for m in moments if count_until(m - NEAR) < count_until(m) < count_until(m + NEAR)}


def lost_start(records: Sequence[StoredPacket], start: float) -> bool:
    """Whether the ring has gone round, and no longer holds a keyframe that early."""
    gone_round = bool(records) and records[0].offset > 0
    return gone_round and not any(r.keyframe and r.arrival <= start for r in records)


def cut(ring: PacketRing, records: Sequence[StoredPacket]) -> list[Clip]:
    """Copy selected packets. A file holds one coding, so each change of it begins a new clip."""
    clips: list[Clip] = []
    shift = earliest = 0.0
    last_number = None
    for record in records:
        follows = record.number - 1 == last_number and not record.connects
        if not (follows or record.keyframe) or (content := ring.read(record)) is None:
            continue
        last_number = record.number
        coding, data = content
        if coding and (not clips or coding != clips[-1].coding):
            clips.append(Clip(coding))
            shift, earliest = -record.time, record.time
        elif not follows:
            gap = max(record.arrival - clips[-1].arrivals[-1], LEAST_GAP)
            shift, earliest = clips[-1].seconds + gap - record.time, record.time
        if record.time >= earliest:  # or it leans on pictures from before the keyframe
            clip = clips[-1]
            clip.packets.append(Packet(data, record.time + shift, record.keyframe))
            clip.arrivals.append(record.arrival)
            clip.seconds = max(clip.seconds, record.time + shift)
    return clips


def _groups(records: Sequence[StoredPacket]) -> Iterator[list[StoredPacket]]:
    """Each keyframe with the packets that follow it, up to the next or to one that is missing."""
    group: list[StoredPacket] = []
    for record in records:
        if group and (record.keyframe or record.number != group[-1].number + 1):
            yield group
            group = []
        if group or record.keyframe:
            group.append(record)
    if group:
        yield group


def _until(group: list[StoredPacket], end: float) -> list[StoredPacket]:
    """With any B-frames that arrive later, but are shown before the last picture."""
    count = sum(record.arrival <= end for record in group)
    last = max(record.time for record in group[:count])
    return [*group[:count], *itertools.takewhile(lambda r: r.time < last, group[count:])]


class _ClipAlarm(NamedTuple):
    moment: float
    position: int


class _Video(NamedTuple):
    """A ring, with what it held a moment ago."""

    ring: PacketRing
    records: list[StoredPacket]


class Clips:
    def __init__(self, archive: Archive, config: Config, context: StageContext) -> None:
        self._archive = archive
        self._config = config
        self._context = context
        self._rings: dict[str, PacketRing] = {}
        self._fallbacks: dict[str, PacketRing] = {}
        if context.kept:  # the last process ended over these, and this one might too
            archive.forgo_clips(msgpack.decode(context.kept), "clip_crashed")

    def attach(self, camera: str, ring: PacketRing) -> None:
        self._release(camera)
        self._rings[camera] = ring

    def attach_fallback(self, camera: str, ring: PacketRing) -> None:
        self._fallbacks[camera] = ring

    def follow(self, config: Config) -> None:
        for camera in self._rings.keys() - config.clip_cameras:
            if camera in config.cameras and config.cameras[camera].privacy:
                self._forgo(self._awaited().get(camera, []), "clip_no_video")
            self._release(camera)
        self._config = config

    def cut_due(self) -> bool:
        """Call twice a second while it returns True, which means that some are still awaited."""
        awaited = self._awaited()
        for camera, alarms in awaited.items():
            if camera not in self._config.clip_cameras:
                self._forgo(alarms, "clip_no_video")
            elif stale := [alarm for alarm in alarms if alarm.moment > time.monotonic()]:
                self._forgo(stale, "clip_no_video")  # they are from before the board started
            elif camera in self._rings:
                for video, its_alarms in self._share_out(camera, alarms):
                    self._cut(camera, video, self._due(video, self._overlapping(its_alarms)))
        return bool(awaited)

    def close(self) -> None:
        for camera in list(self._rings):
            self._release(camera)

    def _release(self, camera: str) -> None:
        """Cut what is awaited with the video that there is."""
        if camera not in self._rings:
            return
        for video, alarms in self._share_out(camera, self._awaited().get(camera, [])):
            while group := self._overlapping(alarms):
                self._cut(camera, video, group)
                del alarms[: len(group)]
        self._rings.pop(camera).close()
        if fallback := self._fallbacks.pop(camera, None):
            fallback.close()
        self._warn(camera, None)

    def _share_out(
        self, camera: str, alarms: list[_ClipAlarm]
    ) -> list[tuple[_Video, list[_ClipAlarm]]]:
        """An alarm goes to the fallback if only that shows it."""
        main = _Video(self._rings[camera], self._rings[camera].records())
        shares = [(main, alarms)]
        if camera in self._fallbacks:
            missed = {alarm.moment for alarm in alarms}
            missed -= covered(main.records, missed)
            if missed:
                fallback = _Video(self._fallbacks[camera], self._fallbacks[camera].records())
                saved = covered(fallback.records, missed)
                shares = [
                    (main, [alarm for alarm in alarms if alarm.moment not in saved]),
                    (fallback, [alarm for alarm in alarms if alarm.moment in saved]),
                ]
        return [share for share in shares if share[1]]

    def _awaited(self) -> dict[str, list[_ClipAlarm]]:
        alarms = defaultdict(list)
        for camera, position, moment in self._archive.awaited_clips():
            alarms[camera].append(_ClipAlarm(moment, position))
        return {camera: sorted(each) for camera, each in alarms.items()}

    def _overlapping(self, alarms: list[_ClipAlarm]) -> list[_ClipAlarm]:
        """The first, and all whose clips would run into one with its own."""
        span = self._config.evidence.before + self._config.evidence.after
        group = alarms[:1]
        for alarm in alarms[1:]:
            if alarm.moment - group[-1].moment > span:
                break
            group.append(alarm)
        return group

    def _due(self, video: _Video, group: list[_ClipAlarm]) -> list[_ClipAlarm]:
        settings, now, (ring, records) = self._config.evidence, time.monotonic(), video
        ended = now - settings.after - SETTLE_SECONDS
        complete = [alarm for alarm in group if alarm.moment <= ended]

        def fills_ring(start: float) -> bool:
            if not (needed := select(records, start, now)):
                return False
            size, taken = ring.size, records[-1].end - needed[0].offset
            rate = taken / max(now - needed[0].arrival, SPARE_SECONDS)
            return size - taken < max(SPARE_SHARE * size, SPARE_SECONDS * rate)

        first = group[0].moment
        if not complete:
            return group if fills_ring(first) else []  # better short than without the alarm itself
        waited_enough = complete == group or ended - first > LONGEST_WAIT
        return complete if waited_enough or fills_ring(first - settings.before) else []

    def _cut(self, camera: str, video: _Video, alarms: list[_ClipAlarm]) -> None:
        if not alarms:
            return
        settings, (ring, records) = self._config.evidence, video
        start, end = alarms[0].moment - settings.before, alarms[-1].moment + settings.after
        chosen = select(records, start, end)
        clips = cut(ring, chosen)
        if lost_start(records, start):
            self._archive.dropped["clip_start_overwritten"] += 1
            advice = "raise `buffer_mb`, or shorten the camera's keyframe interval"
            self._warn(camera, f"the clips of camera {camera} are cut short: {advice}")
        else:
            self._warn(camera, None)
        if not clips:
            self._forgo(alarms, "clip_no_video")
            return
        for clip in clips:
            shown = [a for a in alarms if clip is min(clips, key=lambda c: c.distance_to(a.moment))]
            if shown:
                self._store(camera, clip, shown)

    def _store(self, camera: str, clip: Clip, alarms: list[_ClipAlarm]) -> None:
        offsets = {alarm.position: clip.offset_of(alarm.moment) for alarm in alarms}
        size = sum(len(packet.data) for packet in clip.packets)
        settings = self._config.cameras[camera]
        try:
            if clip.coding.codec not in CLIP_CODECS:
                raise SourceError(f"its video is {clip.coding.codec}; use H.264 or H.265")
            write = partial(
                write_clip,
                coding=clip.coding,
                packets=clip.packets,
                rotate=settings.rotate,
                aspect=settings.aspect,
            )
            self._context.keep(msgpack.encode(list(offsets)))
            self._archive.add_clip(offsets, size, write)
        except SourceError as error:
            self._forgo(alarms, "clip_unusable_video")
            self._warn(camera, f"camera {camera} has no clips: {error}")
        self._context.keep(b"")

    def _forgo(self, alarms: list[_ClipAlarm], reason: str) -> None:
        self._archive.forgo_clips([alarm.position for alarm in alarms], reason)

    def _warn(self, camera: str, message: str | None) -> None:
        self._context.warn(f"clips of {camera}", message)
