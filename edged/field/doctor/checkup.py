"""Which checks a machine and its config get."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from edged.config.decoder import AUTO
from edged.daemon.budget import Budget, available_bytes
from edged.daemon.control import ask
from edged.daemon.pins_folder import pins_folder
from edged.daemon.plan import Plan
from edged.daemon.state_dir import default_state_dir
from edged.errors import EdgedError
from edged.field.doctor import boards, links, resources, runtimes
from edged.field.doctor.finding import Check, Finding
from edged.field.doctor.machine import Machine
from edged.video.connection import open_seconds
from edged.video.hardware.commands import chosen
from edged.video.pins import Pins

MACHINE_SECONDS = 20.0
RUNTIME_SECONDS = 120.0  # TensorRT builds even the test model, and a model is prepared once
BROKER_SECONDS = 45.0


def checks(plan: Plan | None, machine: Machine, state_dir: Path | None) -> Iterator[Check]:
    memory = available_bytes()  # before the checks have taken any
    yield Check("board", MACHINE_SECONDS, partial(_machine, plan, machine, state_dir, memory))
    yield Check("backends", RUNTIME_SECONDS, runtimes.check_runtimes)
    if not plan:
        return
    config = plan.config
    yield Check("models", RUNTIME_SECONDS, partial(runtimes.check_models, config))
    for streams in links.streams_by_host(config).values():
        longest = max(open_seconds(camera) + camera.timeout for camera in streams.values())
        seconds = 2 * longest + links.LOOK_SECONDS
        pins = Pins(pins_folder(state_dir))
        yield Check(next(iter(streams)), seconds, partial(links.check_streams, streams, pins))
    if config.mqtt:
        yield Check("broker", BROKER_SECONDS, partial(links.check_broker, config.mqtt, config.node))


def default_model_check(model: str | None, model_dir: Path | None) -> Check:
    return Check("models", RUNTIME_SECONDS, partial(runtimes.check_default_model, model, model_dir))


def _machine(
    plan: Plan | None, machine: Machine, state_dir: Path | None, memory: int
) -> Iterator[Finding]:
    yield from boards.check_board(machine)
    decoders = {camera.decoder for camera in plan.config.cameras.values()} if plan else {AUTO}
    yield from boards.check_decoder_nodes(machine, {chosen(d, machine.root) for d in decoders})
    budget = Budget.of(plan) if plan else None
    yield resources.check_memory(memory, budget, running=_is_running(state_dir))
    yield resources.check_disk(state_dir or default_state_dir())
    yield resources.check_clock()
    yield from resources.check_heat(machine)


def _is_running(state_dir: Path | None) -> bool:
    try:
        return bool(ask(state_dir, "status"))
    except EdgedError:
        return False
