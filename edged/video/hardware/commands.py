"""From a camera's `decoder` to the command line of a child."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from pathlib import Path

from edged.config.camera import AUTO, PRESETS, SOFTWARE, is_pipeline
from edged.video.fitting import Size
from edged.video.hardware.child import ChildError, DecoderProcess
from edged.video.hardware.wire import FfmpegWire, GstreamerWire, Wire

# Jellyfin's is the usual packaged ffmpeg with Rockchip's decoders, and is not on the path.
RKMPP_FOLDER = "/usr/lib/jellyfin-ffmpeg"
SIGNS = {"rkmpp": "dev/mpp_service", "jetson": "etc/nv_tegra_release"}


def chosen(decoder: str, root: Path = Path("/")) -> str:
    """What `auto` means on this board; any other `decoder` means itself."""
    if decoder != AUTO:
        return decoder
    return next((preset for preset, sign in SIGNS.items() if (root / sign).exists()), SOFTWARE)


def start(decoder: str, codec: str, size: Size, *, reorders: bool) -> tuple[DecoderProcess, Wire]:
    """A child that decodes `codec` into pictures of `size`, if it can scale."""
    name, *words = shlex.split(PRESETS.get(decoder, decoder))
    path = os.environ.get("PATH", os.defpath)
    program = shutil.which(name, path=f"{RKMPP_FOLDER}:{path}" if decoder == "rkmpp" else path)
    if not program:
        raise ChildError(f"{name} is not installed, or cannot be run")
    wire = GstreamerWire(codec) if is_pipeline(words) else FfmpegWire(program, words, codec, size)

    def command(descriptor: int) -> list[str]:
        values = {"width": str(size[0]), "height": str(size[1]), **wire.placeholders(descriptor)}
        values["in_order"] = "false" if reorders else "true"
        return [program, *(part for word in words for part in _filled(word, values))]

    try:
        child = DecoderProcess(command)
    except OSError as error:
        raise ChildError(f"{name} cannot be started: {error.strerror}") from None
    child.unsent += wire.opening()
    return child, wire


def _filled(word: str, values: dict[str, str]) -> list[str]:
    filled = re.sub(r"\{(\w+)\}", lambda name: values.get(name[1], name[0]), word)
    return filled.split() if word in ("{input}", "{output}") else [filled]
