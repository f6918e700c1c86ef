"""Fakes of the accelerators' runtimes, which compute on the CPU and misbehave as the real ones do.

They are packages of the real names in `npu/` and `gpu/`, so they serve child processes too. Each
call reads its orders from a file, so a test can break and mend a device under a running daemon.
"""

import json
import os
import time
from pathlib import Path

VARIABLE = "FAKE_DEVICE"


class Device:
    def __init__(self, folder=None):
        self.folder = Path(folder or os.environ[VARIABLE])

    def install(self, chip="rk3588"):
        self.folder.mkdir()
        (self.folder / "compatible").write_text(f"maker,board\0rockchip,{chip}\0")
        return self.behave()

    def behave(self, **orders):
        """With no orders, it works."""
        (self.folder / "draft").write_text(json.dumps(orders))
        (self.folder / "draft").replace(self.folder / "orders")
        return self

    def order(self, name):
        return json.loads((self.folder / "orders").read_text()).get(name)

    def stall_while(self, name):
        while self.order(name) == "stall":
            time.sleep(0.05)

    def record(self, kind, **facts):
        with (self.folder / "journal").open("a") as journal:
            print(json.dumps({"kind": kind, "pid": os.getpid(), **facts}), file=journal)

    def records(self, kind):
        journal = self.folder / "journal"
        lines = journal.read_text().splitlines() if journal.exists() else []
        return [record for record in map(json.loads, lines) if record["kind"] == kind]

    def variables(self, package):
        """For a child process that is to find `npu` or `gpu`."""
        here = Path(__file__).parent
        path = os.pathsep.join(map(str, [here / package, here.parents[1]]))
        return {VARIABLE: str(self.folder), "PYTHONPATH": path}
