"""Keeps root from running code that another account could have chosen.

A config can name code: a stage, a decoder's command, or a backend's library. The service may write
its config and the folder around it, so whoever broke into the service could wait there for `sudo`.
"""

import os
import shlex
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from edged.config.camera import NAMES, SOFTWARE
from edged.config.load import LoadedConfig
from edged.config.normalise import model_steps
from edged.config.problems import ConfigProblem, Keys
from edged.config.schema import Config

MODULE_SUFFIXES = (".py", ".pyc", ".so")
HOW_TO_CHECK = "Without sudo, all of it is checked; `edged reload` has the service check its graph."
MAX_LINKS = 40  # as the kernel has it


class ForeignCode(NamedTuple):
    keys: Keys
    writable: Path
    """What another account can change, and so choose the code."""

    @property
    def reason(self) -> str:
        return f"this names code, which root does not run while others can write {self.writable}"

    def __str__(self) -> str:
        return str(ConfigProblem(self.reason, keys=self.keys).report(None))


def foreign_code(loaded: LoadedConfig) -> list[ForeignCode]:
    """Empty for every user but root."""
    if os.geteuid() != 0 or loaded.path is None:
        return []
    return [
        ForeignCode(keys, writable)
        for keys, files in _code(loaded.config, loaded.path.resolve().parent)
        if (writable := next(filter(None, map(_open_part, (loaded.path, *files))), None))
    ]


def refuse_foreign_code(loaded: LoadedConfig) -> None:
    for code in foreign_code(loaded):
        advice = "Run this without sudo, or on a copy in a folder that only root can write."
        raise loaded.error(code.keys, code.reason, advice)


def without_foreign_code(loaded: LoadedConfig) -> LoadedConfig:
    """With the default graph and decoder instead. The caller must load no backend's library."""
    for code in foreign_code(loaded):
        if code.keys[-1] == "stage":
            loaded = loaded.replace(graph=None, subgraphs={}, stages={})
        elif code.keys[-1] == "decoder":
            cameras, name = loaded.config.cameras, str(code.keys[1])
            plain = replace(cameras[name], decoder=SOFTWARE)
            loaded = loaded.replace(cameras=cameras | {name: plain})
    return loaded


def may_import_from(folder: Path) -> bool:
    """Once a folder is on the path, any optional import may find a module there."""
    return os.geteuid() != 0 or not any(map(_open_part, _modules(folder, "")))


def _code(config: Config, folder: Path) -> Iterator[tuple[Keys, list[Path]]]:
    """Each place that names code, with the files that it may come from."""
    graphs = {("graph",): config.graph or {}} | {
        ("subgraphs", name, "nodes"): each.nodes for name, each in config.subgraphs.items()
    }
    for keys, nodes in graphs.items():
        for name, node in nodes.items():
            if ":" in (stage := node.stage or name):
                package = stage.partition(":")[0].partition(".")[0]
                yield (*keys, name, "stage"), _modules(folder, package)
    for name, camera in config.cameras.items():
        if camera.decoder not in NAMES:
            program = shlex.split(camera.decoder)[0]
            yield ("cameras", name, "decoder"), [Path(program)] if "/" in program else []
    for place, section in model_steps(config):
        # A bare name is looked for among the system's libraries, which are root's own.
        if paths := [Path(value) for value in section.backend_options.values() if "/" in value]:
            yield (*place, "backend_options"), paths


def _modules(folder: Path, package: str) -> list[Path]:
    """A folder, the modules in it, and all of one package."""
    beside = [path for path in folder.glob("*") if path.suffix in MODULE_SUFFIXES]
    beside += folder.glob("*/__init__.py")
    trees = [folder / name for name in (package, "__pycache__") if name.isidentifier()]
    inside = [path for tree in trees if tree.is_dir() for path in (tree, *tree.rglob("*"))]
    return [folder, *beside, *inside]


def _open_part(path: Path, links: int = 0) -> Path | None:
    """The first thing on the way to this path that another account can change."""
    path = path.absolute()
    home = path if path.is_dir() else path.parent
    for part in (path, *path.parents):
        try:
            found = part.lstat()
        except OSError:
            home = part.parent  # whoever can write there can create it
            continue
        if found.st_uid != 0 or links > MAX_LINKS:
            return part
        if stat.S_ISLNK(found.st_mode):
            target = part.parent / part.readlink() / path.relative_to(part)
            if beyond := _open_part(target, links + 1):
                return beyond
        # Further up, a sticky folder such as /tmp lets nobody replace what is root's.
        elif found.st_mode & 0o022 and (part == home or not found.st_mode & stat.S_ISVTX):
            return part
    return None
