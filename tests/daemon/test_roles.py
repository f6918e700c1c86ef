"""The table of process roles."""

import pkgutil
import subprocess
import sys

import pytest
from msgspec import msgpack

from edged.daemon import roles
from edged.daemon.process.messages import FromAnyWorker, ToAnyWorker
from edged.daemon.roles import ROLES

ONE_PROCESS_ONLY = {"aiohttp", "huggingface_hub", "onnx", "onnxruntime", "paho", "sqlite3"}


def modules_after(code):
    script = f"import sys; from edged.daemon.roles import ROLES\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


@pytest.mark.parametrize("name", ROLES)
def test_both_sides_of_a_role_load_and_its_messages_can_be_told_apart(name):
    handle = ROLES[name].load_handle()
    assert handle.role == name
    assert callable(ROLES[name].load_entry_point())
    msgpack.Decoder(ToAnyWorker | handle.to_worker)
    msgpack.Decoder(FromAnyWorker | handle.from_worker)


def test_every_worker_module_has_a_row():
    modules = {module.name for module in pkgutil.iter_modules(roles.__path__)}
    named = {role.entry_point.partition(":")[0] for role in ROLES.values()}
    assert named == {name for name in modules if name.endswith("_worker")}


@pytest.mark.slow
def test_the_supervisor_imports_no_side_of_a_worker():
    loaded = modules_after(
        "import edged.daemon.supervisor\nfor role in ROLES.values(): role.load_handle()"
    )
    assert not [name for name in loaded if name.startswith("edged.") and name.endswith("_worker")]
    assert not loaded & (ONE_PROCESS_ONLY | {"av"})


@pytest.mark.slow
def test_the_zygote_preloads_no_library_that_only_one_process_needs():
    loaded = modules_after("[role.load_entry_point() for role in ROLES.values() if role.preload]")
    assert not loaded & ONE_PROCESS_ONLY
