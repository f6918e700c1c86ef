"""The table of process roles.

`NAME.py` has a role's messages and its handle, which runs in the supervisor. `NAME_worker.py` runs
in the process itself. Rows name both as text, so the supervisor never imports a worker's side.
"""

from __future__ import annotations

import pkgutil
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Role:
    handle: str
    """The supervisor's side: a `WorkerHandle`, which also lists the role's messages."""
    entry_point: str
    """The process runs this function, with its session and the setup that the handle sent."""
    preload: bool = True
    """The zygote imports the entry point, so that a restart reads no file."""
    graph_end: bool = False
    """It is part of every graph, and takes settings under `stages` as a node does."""
    auxiliary: bool = False
    """The daemon has one, launched once its `AuxiliaryHandle` is `wanted`."""
    command_source: str | None = None
    """Where its commands come from, for the history, if that is not the role's name."""

    def load_handle(self) -> Any:
        return pkgutil.resolve_name(f"{__name__}.{self.handle}")

    def load_entry_point(self) -> Any:
        return pkgutil.resolve_name(f"{__name__}.{self.entry_point}")


ROLES = {
    "ingest": Role("ingest:IngestHandle", "ingest_worker:run", graph_end=True),
    "stage": Role("stage:StageHandle", "stage_worker:run"),
    "publish": Role(
        "publish:PublishHandle", "publish_worker:run", graph_end=True, command_source="mqtt"
    ),
    "evidence": Role(
        "evidence:EvidenceHandle", "evidence_worker:run", auxiliary=True, preload=False
    ),
    "web": Role("web:WebHandle", "web_worker:run", auxiliary=True),
    "record": Role("record:RecordHandle", "record_worker:run"),
}
