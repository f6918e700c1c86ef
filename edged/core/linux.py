"""The few Linux calls that Python does not wrap."""

import ctypes
import fcntl
import functools
import os
import signal
from pathlib import Path

_F_ADD_SEALS = 1033
_SEAL_SIZE_FOR_GOOD = 0b111  # F_SEAL_SEAL, F_SEAL_SHRINK and F_SEAL_GROW
_MFD_CLOEXEC = 1
_MFD_ALLOW_SEALING = 2
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8
_TIME_ERROR = 5

_libc = ctypes.CDLL(None, use_errno=True)


def die_with(parent: int) -> None:
    """Have the kernel kill this process when its parent ends, even if that has already happened."""
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def adopt_orphans() -> None:
    """Become the parent of any descendant whose own parent ends."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def close_all_but(descriptor: int) -> None:
    """Close what a fork has inherited, apart from this and the standard streams."""
    highest = max(int(entry.name) for entry in Path("/proc/self/fd").iterdir())
    os.closerange(3, descriptor)
    os.closerange(max(descriptor + 1, 3), highest + 1)


def sealed_memory(name: str, size: int) -> int:
    """A descriptor of memory that is allocated now, and can neither shrink nor grow.

    Through libc, because Pythons built for old systems, such as conda's, lack `os.memfd_create`.
    """
    descriptor: int = _libc.memfd_create(name.encode(), _MFD_CLOEXEC | _MFD_ALLOW_SEALING)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    try:
        os.posix_fallocate(descriptor, 0, size)
        fcntl.fcntl(descriptor, _F_ADD_SEALS, _SEAL_SIZE_FOR_GOOD)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def trim_heap() -> None:
    """Give freed memory back to the kernel. Only glibc needs this, and only glibc has it."""
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)


def keep_heap(size: int) -> None:
    """Keep this much freed memory until `trim_heap`: fresh pages cost more than drawing on them."""
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_TRIM_THRESHOLD, size)
        _libc.mallopt(_M_MMAP_THRESHOLD, size)


def share_one_heap() -> None:
    """Keep glibc from giving each new thread a heap of its own."""
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_ARENA_MAX, 1)


def clock_is_synchronised() -> bool:
    """Whether the kernel's clock follows a time server, through whichever service."""
    query = ctypes.create_string_buffer(512)  # a `struct timex` that asks to change nothing
    return _libc.adjtimex(query) not in (-1, _TIME_ERROR)


def _prctl(option: int, value: int) -> None:
    if _libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))):
        raise OSError(ctypes.get_errno(), f"prctl {option} failed")


@functools.cache
def boot_id() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return ""
