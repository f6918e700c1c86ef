"""A small file system of its own, on a loop mount, that can be made to fail."""

import contextlib
import os
import subprocess
import threading
from pathlib import Path

_PATH = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}


class CannotMountError(Exception):
    pass


def _run(*command, check=True):
    words = ["env", *map(str, command)]
    return subprocess.run(words, capture_output=True, text=True, check=check, env=_PATH)


class Disk:
    def __init__(self, folder, megabytes=16):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        self._refusing = self._remounted = False
        image = self.folder.with_suffix(".img")
        for command in (
            ["mkfs.ext4", "-q", "-m", "0", image, f"{megabytes}M"],
            ["mount", "-o", "loop", image, self.folder],
        ):
            if (done := _run(*command, check=False)).returncode:
                raise CannotMountError(
                    f"only root, outside most containers, can mount a disk ({done.stderr.strip()})"
                )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _run("umount", "--lazy", self._mount)

    @property
    def _mount(self):
        assert self.folder.is_mount()  # or the fault would hit the machine's own disk
        return self.folder

    @contextlib.contextmanager
    def frozen(self):
        _run("fsfreeze", "--freeze", self._mount)
        try:
            yield
        finally:
            _run("fsfreeze", "--unfreeze", self._mount)

    @contextlib.contextmanager
    def full(self):
        """Room that is freed meanwhile is taken too."""
        ballast, over = self._mount / "ballast", threading.Event()

        def keep_full():
            while not over.wait(0.05):
                _grow(file.fileno())

        with ballast.open("wb") as file:
            ballast.unlink()
            _grow(file.fileno())
            filler = threading.Thread(target=keep_full)
            filler.start()
            try:
                yield
            finally:
                over.set()
                filler.join()

    @contextlib.contextmanager
    def read_only(self):
        """Linux will not remount under open files, so all become immutable, which binds those."""
        _run("chattr", "-Rf", "+i", self._mount, check=False)  # a socket has no such flag
        self._refusing = True
        try:
            assert not os.access(self.folder, os.W_OK)
            yield
        finally:
            if self._remounted:
                _run("mount", "-o", "remount,rw", self._mount)
            self._refusing = self._remounted = False
            _run("chattr", "-Rf", "-i", self._mount, check=False)

    def nothing_is_open(self):
        """Now a disk that is read-only can be mounted so."""
        if self._refusing:
            remount = _run("mount", "-o", "remount,ro", self._mount, check=False)
            self._remounted = not remount.returncode


def _grow(descriptor):
    step = 1 << 26
    while step >= 1024:
        try:
            os.posix_fallocate(descriptor, os.fstat(descriptor).st_size, step)
        except OSError:
            step //= 4
