"""Sightings: their size, how well what-if reproduces alarms, and how both queries scale.

python -m benchmarks.sightings [--config FILE] [--count 20000]

The real stages watch a config's recording. Its sightings are then repeated, a lap after a lap.
"""

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from edged.config.load import load_config
from edged.config.schema import Config
from edged.evidence.history import EVERYTHING, HistoryFilter
from edged.evidence.sightings import SightingStore, describe_sighting, write_sightings
from edged.evidence.what_if import what_if
from edged.vision.observations import Sighting, outline_of
from harness.needs import DATA
from harness.scenes import sightings_in


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=Path, default=DATA / "scenes/pets.yaml")
    parser.add_argument("--count", type=int, nargs="*", default=[20_000, 200_000])
    arguments = parser.parse_args()
    config = replace(load_config(arguments.config).config, model_dir=str(DATA / "models"))
    camera = next(iter(config.cameras))
    seen: list[Sighting] = sightings_in(config, camera)
    with tempfile.TemporaryDirectory() as folder:
        _fill(Path(folder), seen, len(seen))
        outcome = what_if(Path(folder), config, camera, EVERYTHING, running=False)
    print(f"{len(seen)} sightings: kept {outcome.kept}, lost {outcome.lost}, added {outcome.added}")
    for count in arguments.count:
        with tempfile.TemporaryDirectory() as folder:
            _fill(Path(folder), seen, count)
            _report(Path(folder), config, camera, seen[len(seen) // 2].start)


def _fill(state_dir: Path, seen: list[Sighting], count: int) -> None:
    lap = max(each.end for each in seen) - min(each.start for each in seen) + 10
    with SightingStore(state_dir).database.as_guest() as db:
        for first in range(0, count, len(seen)):
            shift = lap * first / len(seen)
            copies = [
                replace(each, id=f"{number:032x}", start=each.start + shift, end=each.end + shift)
                for number, each in enumerate(seen[: count - first], first)
            ]
            write_sightings(db, copies)


def _report(state_dir: Path, config: Config, camera: str, moment: float) -> None:
    store = SightingStore(state_dir)
    usage = store.usage()
    print(f"\n{usage['count']} sightings, {usage['bytes'] / usage['count']:.0f} bytes each")

    def timeline(where: HistoryFilter) -> object:
        return [(describe_sighting(s), outline_of(s.path)) for s, _ in store.newest(where, 100)]

    for title, since, until in (("latest", None, None), ("earliest", moment, moment + 600)):
        seconds = _timed(partial(timeline, HistoryFilter([camera], since=since, until=until)))
        print(f"  timeline, {title}: {seconds:.3f} s")
    rules = config.cameras[camera].rules
    for rule in rules if usage["count"] < 100_000 else rules[:1]:
        run = partial(
            what_if, state_dir, config, camera, HistoryFilter(rules=[rule.name]), running=False
        )
        print(f"  what-if, {rule.kind} {rule.name}: {_timed(run):.2f} s")
    tracemalloc.start()
    what_if(
        state_dir,
        config,
        camera,
        HistoryFilter(rules=[rules[0].name], until=moment + usage["count"] / 4),
        running=False,
    )
    print(f"  what-if's peak memory: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
    tracemalloc.stop()


def _timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


if __name__ == "__main__":
    main()
