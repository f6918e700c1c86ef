"""Room for open files. zmq aborts the process if it has none left to accept a connection with."""

from __future__ import annotations

import resource

import psutil

from edged.errors import EdgedError

WANTED = 8192
PER_CAMERA = 8  # its ring and that ring's map, its workers' channels and heartbeats, its clips
SPARE = 24  # for commands, restarts, and frames on their way to the page


def allow_many() -> None:
    """A service may start with room for only 1024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, WANTED)), hard))


def require_room(cameras: int) -> None:
    """For this many more cameras."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if cameras and (needed := psutil.Process().num_fds() + cameras * PER_CAMERA + SPARE) > limit:
        raise EdgedError(
            f"these cameras need about {needed} open files, and the limit is {limit}. "
            "Raise LimitNOFILE or `ulimit -n`, and restart."
        )
