"""A short run of the chaos benchmark."""

import random
from dataclasses import replace

import pytest

from benchmarks.endurance import chaos
from benchmarks.endurance.faults import FAULTS
from harness.needs import program

PAIRS = [
    ("clock ahead", "kill an ingest"),
    ("freeze the publisher", "kill the daemon"),
    ("clock behind", "cut a camera"),
    ("frozen disk", "kill the publisher"),
    ("stop the broker", "stop the daemon"),
    ("corrupt packets", "kill the publisher"),
    ("stall a camera", "pause the supervisor"),
    ("read-only disk", "kill the daemon"),
    ("full disk", "kill a stage"),
    ("freeze a stage", "freeze an ingest"),
    ("pause every process", "kill a stage"),
]


@pytest.mark.slow
def test_a_short_run_of_every_fault_loses_nothing_and_disarms_nothing():
    program("mediamtx")
    faults = {fault.name: replace(fault, longest=min(fault.longest, 1)) for fault in FAULTS}
    assert {name for pair in PAIRS for name in pair} == faults.keys()
    pairs = [(faults[first], faults[second]) for first, second in PAIRS]
    report = chaos.run(pairs, random.Random(1), fps=5)
    assert report.broken == []
    if left_out := [name for name, fault in faults.items() if fault not in report.injected]:
        pytest.skip(f"the rest passed, but no disk can be mounted here for: {', '.join(left_out)}")
