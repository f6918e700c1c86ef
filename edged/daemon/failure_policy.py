"""The failure policy's one decision: whether a worker's end is also the daemon's."""

from __future__ import annotations

from edged.core.errors import EXIT_BAD_CONFIG, ConfigError, EdgedError, HardStopError, PassingError
from edged.daemon.process.handle import WorkerFault, WorkerHandle, WorkerState
from edged.daemon.roles.auxiliary import AuxiliaryHandle
from edged.daemon.roles.stage import StageHandle


def fatal_error(handle: WorkerHandle, fault: WorkerFault) -> EdgedError | None:
    """None means that the worker is restarted while the rest runs."""
    if isinstance(handle, AuxiliaryHandle):
        return None
    if handle.state is WorkerState.WAITING and not handle.ever_ready:
        return None
    if error := refusal(handle, fault):
        return error
    if (
        handle.state is WorkerState.BROKEN
        and isinstance(handle, StageHandle)
        and handle.holds_up_start
    ):
        return EdgedError(f"{handle.name} could not start: it {fault.message}, again and again")
    if handle.policy.stops_daemon:
        return HardStopError(f"hard stop: {describe_fault(handle, fault)}")
    return None


def refusal(handle: WorkerHandle, fault: WorkerFault) -> EdgedError | None:
    """Why a worker gave up its very first start, if it did."""
    if fault.exit_code is None or handle.ever_ready or handle.kind == "ingest":
        return None
    if fault.exit_code == EXIT_BAD_CONFIG:
        return ConfigError(fault.message)
    if fault.passing:
        return PassingError(fault.message)
    return EdgedError(f"{handle.name} could not start: {fault.message}")


def describe_fault(handle: WorkerHandle, fault: WorkerFault) -> str:
    if handle.refusals:
        cause = " ".join(fault.message.split())
        return f"{handle.name} cannot start for now, and keeps trying: {cause}"
    gave_up = "gave up: " if fault.exit_code is not None else ""
    return f"{handle.name} {gave_up}{fault.message}"
