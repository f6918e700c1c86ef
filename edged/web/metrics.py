"""Status as Prometheus's text format."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from edged.outputs.destination import figures_by_destination

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

HELP = {
    "info": "The release of edged, and a hash of the config in force",
    "healthy": "1 while frames flow through every stage for every camera",
    "warnings": "Troubles that are no part of health, such as the broker's or the disk's",
    "uptime_seconds": "Since the daemon started",
    "events_total": "Events raised",
    "events_dropped_total": "Events lost while the publisher was down",
    "outbox_events": "Events that wait for their destination",
    "outbox_delivered_total": "Events that the receiver has acknowledged",
    "camera_healthy": "1 while the camera's frames flow through every stage",
    "camera_armed": "1 while any of the camera's rules is armed",
    "camera_rules_silenced": "Rules that an order to disarm keeps off",
    "camera_tampered": "1 while the camera is covered, blinded, defocused, turned or frozen",
    "camera_fps": "Frames analysed per second, lately",
    "camera_delay_seconds": "From a frame's arrival to the end of the graph, lately",
    "camera_frames_total": "Frames that reached the end of the graph",
    "camera_frames_degraded_total": "Frames on which a stage failed",
    "camera_frames_dropped_total": "Frames that were selected and not analysed",
    "line_crossings_total": "Crossings of a line",
    "zone_objects": "Objects inside a polygon",
    "stage_up": "1 while the process runs and answers",
    "stage_restarts_total": "Times that the process was replaced",
    "stage_cpu_seconds_total": "CPU time of the process",
    "stage_calls_total": "Calls of the stage",
    "stage_failures_total": "Calls of the stage that failed",
    "stage_call_seconds": "The length of a call, lately",
    "stage_wait_seconds": "A call's time in the queue and in transit, lately",
}
DROP_REASONS = ("no_slot", "decoding_too_slow")
"""Shown from zero, or Prometheus would not see their first rise."""


class Sample(NamedTuple):
    name: str
    value: float | None
    labels: dict[str, str] = {}


def exposition(status: dict[str, Any]) -> str:
    families: dict[str, list[str]] = {name: [] for name in HELP}
    for name, value, labels in _samples(status):
        if value is not None:
            pairs = ",".join(f'{key}="{_escaped(text)}"' for key, text in labels.items())
            families[name].append(f"edged_{name}{pairs and f'{{{pairs}}}'} {float(value)!r}")
    lines = []
    for name, samples in families.items():
        kind = "counter" if name.endswith("_total") else "gauge"
        if samples:
            lines += [f"# HELP edged_{name} {HELP[name]}", f"# TYPE edged_{name} {kind}", *samples]
    return "\n".join([*lines, ""])


def _samples(status: dict[str, Any]) -> Iterator[Sample]:
    yield Sample("info", 1, {key: status[key] for key in ("version", "config_hash")})
    yield Sample("healthy", status["healthy"])
    yield Sample("warnings", len(status["warnings"]))
    yield Sample("uptime_seconds", status["uptime"])
    yield Sample("events_total", status["events"]["raised"])
    yield Sample("events_dropped_total", status["events"]["dropped"])
    for name, camera in status["cameras"].items():
        yield from _camera_samples({"camera": name}, camera)
    for worker in (*status["stages"], *status["sides"]):
        yield from _worker_samples({"stage": worker["name"], "kind": worker["kind"]}, worker)
        if worker["kind"] == "publish":
            yield from _outbox_samples(worker["statistics"])


def _camera_samples(labels: dict[str, str], camera: dict[str, Any]) -> Iterator[Sample]:
    readings = camera["readings"]
    yield Sample("camera_healthy", camera["healthy"], labels)
    yield Sample("camera_armed", camera["armed"], labels)
    yield Sample("camera_rules_silenced", len(camera["silenced"]), labels)
    yield Sample("camera_tampered", bool(readings.get("tamper")), labels)
    yield Sample("camera_fps", camera["fps"], labels)
    if camera["state"] == "online" and camera["frames_done"]:
        yield Sample("camera_delay_seconds", _seconds(camera["delay_ms"]), labels)
    yield Sample("camera_frames_total", camera["frames_done"], labels)
    yield Sample("camera_frames_degraded_total", camera["frames_degraded"], labels)
    for reason, count in (dict.fromkeys(DROP_REASONS, 0) | camera["dropped"]).items():
        yield Sample("camera_frames_dropped_total", count, labels | {"reason": reason})
    for rule, counts in (readings.get("counts") or {}).items():
        for way, count in counts.items():
            yield Sample("line_crossings_total", count, labels | {"rule": rule, "direction": way})
    for rule, count in (readings.get("occupancy") or {}).items():
        yield Sample("zone_objects", count, labels | {"rule": rule})


def _worker_samples(labels: dict[str, str], worker: dict[str, Any]) -> Iterator[Sample]:
    yield Sample("stage_up", worker["state"] == "running", labels)
    yield Sample("stage_restarts_total", worker["restarts"], labels)
    yield Sample("stage_cpu_seconds_total", worker["statistics"].get("cpu_seconds"), labels)
    if "calls" in worker:
        yield Sample("stage_calls_total", worker["calls"], labels)
        yield Sample("stage_failures_total", worker["failures"], labels)
        yield Sample("stage_call_seconds", _seconds(worker["recent_ms"]), labels)
        yield Sample("stage_wait_seconds", _seconds(worker["wait_ms"]), labels)


def _outbox_samples(statistics: dict[str, Any]) -> Iterator[Sample]:
    for output, figures in figures_by_destination(statistics).items():
        yield Sample("outbox_events", figures.get("backlog"), {"output": output})
        yield Sample("outbox_delivered_total", figures.get("delivered"), {"output": output})


def _seconds(milliseconds: float) -> float:
    return round(milliseconds / 1000, 6)


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
