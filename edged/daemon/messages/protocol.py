"""Everything that can pass over a worker's channel, in each direction."""

from __future__ import annotations

from edged.daemon.messages.common import (
    Answer,
    Configure,
    GaveUp,
    Hello,
    Message,
    Notice,
    Ready,
    Stop,
    Stored,
)
from edged.daemon.messages.evidence import (
    AttachPackets,
    DetachPackets,
    EvidenceRole,
    Pictured,
    RecordRole,
    Tally,
    Witness,
)
from edged.daemon.messages.ingest import Dropped, Ended, IngestRole, Lend, LinkChanged
from edged.daemon.messages.publish import PublishRole, Receipt, Store, Taken
from edged.daemon.messages.stage import Attach, Restore, StageRole
from edged.daemon.messages.web import Happened, Shot, WantEvents, WantShot, WebRole
from edged.runtime.tickets import Reply, Stamp, Task


class Begin(Message):
    """The first message to a fresh process: what it is to be."""

    title: str
    role: StageRole | IngestRole | PublishRole | WebRole | EvidenceRole | RecordRole
    secrets: list[str]
    timezone: str | None
    heartbeat_address: str
    token: str
    frame_timeout: float
    self_test_interval: float
    replaces_another: bool
    replica: int
    last_fault: str
    kept: bytes | None


ToWorker = (
    Begin
    | Configure
    | Answer
    | Stop
    | Attach
    | Restore
    | Task
    | Lend
    | Store
    | Witness
    | AttachPackets
    | DetachPackets
    | Shot
    | Happened
)
FromWorker = (
    Hello
    | Ready
    | GaveUp
    | Notice
    | Reply
    | Stamp
    | Dropped
    | LinkChanged
    | Ended
    | Stored
    | Taken
    | Receipt
    | Pictured
    | Tally
    | WantShot
    | WantEvents
)
