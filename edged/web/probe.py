"""Has a camera probed, as `edged init` does it, before the page saves it."""

import asyncio
import contextlib
import os
import sys
from typing import Literal

import msgspec

from edged.config.camera import Camera
from edged.core.errors import EdgedError

CHILD = "edged.tools.probe_child"
TIMEOUT_S = 90.0


class ProbeRequest(msgspec.Struct):
    source: str
    username: str | None
    password: str | None
    fingerprint: str | None
    rotate: Literal[0, 90, 180, 270]
    private: list[Camera]
    """Those with privacy zones, which not even this picture may show."""
    own: Camera | None
    """The one that is being changed, if it is among them. Its zones hold at any address."""


class ProbeResult(msgspec.Struct):
    problem: str = ""
    source: str = ""
    clip_source: str = ""
    fingerprint: str | None = None
    max_size: tuple[int, int] | None = None
    description: str = ""
    picture: bytes | None = None


async def probe(request: ProbeRequest) -> ProbeResult:
    pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
    child = await asyncio.create_subprocess_exec(
        sys.executable,
        "-m",
        CHILD,
        str(os.getpid()),
        stdin=pipe,
        stdout=pipe,
        stderr=nowhere,
        cwd="/",
    )
    try:
        answer, _ = await asyncio.wait_for(
            child.communicate(msgspec.msgpack.encode(request)), TIMEOUT_S
        )
        result = msgspec.msgpack.decode(answer, type=ProbeResult)
    except asyncio.TimeoutError:
        raise EdgedError(f"the camera gave no video within {TIMEOUT_S:g} s") from None
    except msgspec.DecodeError:
        raise EdgedError("the camera's video could not be read") from None
    finally:
        with contextlib.suppress(ProcessLookupError):
            child.kill()
    if result.problem:
        raise EdgedError(result.problem)
    return result
