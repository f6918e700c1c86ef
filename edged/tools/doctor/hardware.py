"""The board, its accelerator's driver and device nodes, and its memory, disk, clock and heat."""

from __future__ import annotations

import os
import platform
import re
import shutil
from collections.abc import Collection, Iterator
from datetime import datetime, timezone
from pathlib import Path

from edged.core import linux
from edged.core.units import MB
from edged.daemon.budget import Budget
from edged.tools.doctor.machine import (
    Finding,
    Machine,
    Verdict,
    dotted,
    failure,
    installed,
    ok,
    version_in,
    warning,
)

MIN_NPU_DRIVER = (0, 9, 2)
MIN_RKNN_RUNTIME = (2, 0)
MIN_JETSON_RELEASE = (36, 4)  # JetPack 6.1, which NVIDIA's onnxruntime 1.23 needs
RKNN_LIBRARY = "usr/lib/librknnrt.so"
# Those that every program on the GPU opens. The profiler's and the debugger's are root's alone.
GPU_NODES = ("dev/nvmap", "dev/nvhost-ctrl-gpu", "dev/nvgpu/igpu0/ctrl", "dev/host1x-fence")
DECODER_NODES = {
    "rkmpp": ("dev/mpp_service", "dev/rga", "dev/dma_heap/system*"),
    "mppvideodec": ("dev/mpp_service",),
    "vaapi": ("dev/dri/renderD*",),
}

_VENDOR_KERNEL = "Install an image with Rockchip's own kernel, 5.10 or 6.1; mainline will not do."
_NEW_RUNTIME = (
    "Copy rknpu2/runtime/Linux/librknn_api/aarch64/librknnrt.so from the repository "
    "airockchip/rknn-toolkit2 to /usr/lib."
)

SPARE_MEMORY = 100 * MB
MIN_DISK = 100 * MB  # the outbox's default limit, and a little
LOW_DISK = 1000 * MB
EARLIEST_YEAR = 2026  # a board without a battery starts at the date of its image, or in 1970
HOT_CELSIUS = 85  # about where both kinds of board slow themselves down


# The board, its accelerator's driver and libraries, and the device nodes.


def check_board(machine: Machine) -> Iterator[Finding]:
    name = machine.read("proc/device-tree/model") or f"a computer with {platform.machine()} cores"
    kernel = machine.read("proc/sys/kernel/osrelease")
    yield ok("board", f"{name}, Linux {kernel}, Python {platform.python_version()}")
    compatible = machine.read("proc/device-tree/compatible")
    if "rockchip," in compatible:
        yield from _npu(machine)
    elif "nvidia,tegra" in compatible:
        yield from _jetson(machine)


def check_decoder_nodes(machine: Machine, decoders: Collection[str]) -> Iterator[Finding]:
    """Whether each decoder works is found out on its cameras' own streams."""
    for decoder in sorted(DECODER_NODES.keys() & decoders):
        subject, patterns = f"decoder {decoder}", DECODER_NODES[decoder]
        if missing := [pattern for pattern in patterns if not machine.find(pattern)]:
            mend = "Install the GPU's driver." if decoder == "vaapi" else _VENDOR_KERNEL
            yield failure(subject, f"there is no /{missing[0]}", f"{mend} Or drop `decoder`.")
        else:
            yield machine.access(subject, machine.find(*patterns), "failure")


def _npu(machine: Machine) -> Iterator[Finding]:
    lite = installed("rknn-toolkit-lite2")
    severity: Verdict = "failure" if lite else "warning"  # whoever installed it means to use it
    # It is a DRM device, whose number varies.
    drivers = machine.find("sys/class/drm/*/device/uevent")
    names = [path.parts[-3] for path in drivers if "DRIVER=RKNPU" in machine.read(path).upper()]
    if nodes := machine.find("dev/rknpu", *(f"dev/dri/{name}" for name in names)):
        yield machine.access("NPU", nodes, severity)
        yield _npu_driver(machine)
    else:
        yield Finding("NPU", severity, "the kernel has no driver for it", _VENDOR_KERNEL)
    yield _rknn_runtime(machine, version_in(lite or ""), severity)
    if not lite:
        mend = "Install edged[rknn], with Python 3.10 to 3.12."
        yield warning("RKNN", "rknn-toolkit-lite2 is not installed, so the NPU is idle", mend)


def _npu_driver(machine: Machine) -> Finding:
    places = "sys/kernel/debug/rknpu/version", "sys/module/rknpu/version", "proc/rknpu/version"
    version = version_in(" ".join(map(machine.read, places)))
    if not version:
        return ok("NPU driver", "loaded; only root can read its version")
    if version < MIN_NPU_DRIVER:
        detail = f"{dotted(version)} is older than {dotted(MIN_NPU_DRIVER)}"
        return warning("NPU driver", detail, "Update the board's kernel or image.")
    return ok("NPU driver", dotted(version))


def _rknn_runtime(machine: Machine, lite: tuple[int, ...], severity: Verdict) -> Finding:
    if not (library := machine.read(RKNN_LIBRARY)):
        return Finding("librknnrt", severity, f"there is no /{RKNN_LIBRARY}", _NEW_RUNTIME)
    version = version_in(library.partition("librknnrt version:")[2][:20])
    if not version:
        return Finding("librknnrt", severity, "it states no version, so is damaged", _NEW_RUNTIME)
    if version < MIN_RKNN_RUNTIME:
        detail = f"{dotted(version)} refuses the models of today's converter"
        return Finding("librknnrt", severity, detail, _NEW_RUNTIME)
    if version[:2] < lite[:2]:
        detail = f"{dotted(version)} is older than rknn-toolkit-lite2 {dotted(lite)}"
        return warning("librknnrt", detail, _NEW_RUNTIME)
    return ok("librknnrt", dotted(version))


def _jetson(machine: Machine) -> Iterator[Finding]:
    release = re.search(r"R(\d+).*?REVISION: ([\d.]+)", machine.read("etc/nv_tegra_release"))
    if release and version_in(f"{release[1]}.{release[2]}") >= MIN_JETSON_RELEASE:
        yield ok("JetPack", f"Jetson Linux {release[1]}.{release[2]}")
    else:
        detail = (
            f"Jetson Linux {release[1]}.{release[2]} is too old"
            if release
            else "it is not installed"
        )
        yield warning("JetPack", detail, "Flash JetPack 6.1 or later.")
    if nodes := machine.find(*GPU_NODES):
        yield machine.access("GPU", nodes, "failure")
    else:
        mend = "Boot NVIDIA's kernel. In a container, use `--runtime nvidia`."
        yield warning("GPU", "it has no device nodes", mend)
    if installed("onnxruntime") and not installed("onnxruntime-gpu"):
        mend = "Uninstall onnxruntime, and install NVIDIA's onnxruntime-gpu for this JetPack."
        yield warning("GPU", "this onnxruntime is built for the CPU only", mend)
    for_jetpack_6 = release and release[1] == "36" and installed("onnxruntime-gpu")
    if for_jetpack_6 and version_in(numpy := installed("numpy") or "") >= (2,):
        mend = "Run `pip install 'numpy<2' 'opencv-python-headless<4.12'`."
        yield failure("GPU", f"NVIDIA's onnxruntime does not import under NumPy {numpy}", mend)


# Memory, disk, clock and heat.


def check_memory(available: int, budget: Budget | None, *, running: bool) -> Finding:
    detail = f"{available // MB} MB is available"
    needed = budget.total if budget and not running else 0
    if budget:
        detail += (
            ", with edged running" if running else f", and edged needs about {needed // MB} MB"
        )
    mend = "Lower the cameras' `max_size` or `slots`, or the number of cameras or of replicas."
    if available < needed:
        return failure("memory", detail, mend)
    return (
        warning("memory", detail, mend)
        if available < needed + SPARE_MEMORY
        else ok("memory", detail)
    )


def check_disk(state_dir: Path) -> Finding:
    folder = next(filter(os.path.exists, (state_dir, *state_dir.absolute().parents)))
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        mend = "Choose another --state-dir. If the card has gone read-only, replace it."
        return failure("disk", f"{folder} is not a folder that can be written", mend)
    free = shutil.disk_usage(folder).free
    detail = f"{free // MB} MB is free for {state_dir}"
    mend = "Free some space: alarms wait there for the broker, and pictures and clips are kept."
    if free < MIN_DISK:
        return failure("disk", detail, mend)
    return warning("disk", detail, mend) if free < LOW_DISK else ok("disk", detail)


def check_clock() -> Finding:
    now = datetime.now(timezone.utc).astimezone()
    detail = f"{now:%Y-%m-%d %H:%M %Z}"
    mend = "Run `sudo timedatectl set-ntp true`. Schedules, TLS and the times of alarms need it."
    if now.year < EARLIEST_YEAR:
        return failure("clock", f"{detail} is in the past", mend)
    if not linux.clock_is_synchronised():
        return warning("clock", f"{detail}, and not set by a time server", mend)
    return ok("clock", detail)


def check_heat(machine: Machine) -> Iterator[Finding]:
    readings = map(machine.read, machine.find("sys/class/thermal/thermal_zone*/temp"))
    if celsius := max((int(text) // 1000 for text in readings if text.isdigit()), default=0):
        detail, mend = f"{celsius} C", "Fit a heat sink or a fan: a hot board slows down."
        yield warning("heat", detail, mend) if celsius >= HOT_CELSIUS else ok("heat", detail)
