"""The speed benchmark's instruments. The targets themselves are not tested here."""

import mmap
import os
import subprocess
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.speed import report
from benchmarks.speed.capacity import Trial, describe, search
from benchmarks.speed.findings import Row
from benchmarks.speed.meter import MB, cpu_seconds, resident_files


def machine_that_holds(most, full_at):
    return lambda count: Trial(count, 0.0 if count <= most else 0.05, min(count / full_at, 1))


@given(st.integers(0, 40), st.integers(1, 40))
def test_the_search_finds_the_most_cameras_however_the_load_misleads(most, full_at):
    trials = search(machine_that_holds(most, full_at), first=8, most_trials=50)
    assert describe(trials) == str(most)
    assert len({trial.cameras for trial in trials}) == len(trials)


def test_a_good_estimate_needs_only_two_more_trials():
    trials = search(machine_that_holds(19, 20.5), first=8, most_trials=50)
    assert [trial.cameras for trial in trials] == [8, 19, 20]


@pytest.mark.parametrize(("most", "text"), [(12, "at least 8"), (5, "0 to 7")])
def test_a_search_that_is_cut_short_claims_no_more_than_it_saw(most, text):
    assert describe(search(machine_that_holds(most, 10), first=8, most_trials=1)) == text


def test_cpu_time_is_the_process_clock():
    assert time.process_time() <= cpu_seconds(os.getpid()) <= time.process_time()


def test_a_shared_file_counts_once_and_in_full(tmp_path):
    path = tmp_path / "library"
    path.write_bytes(b"x" * 4 * MB)
    hold = (
        "import mmap, sys; file = open(sys.argv[1], 'r+b'); pages = mmap.mmap(file.fileno(), 0); "
        "pages.read(); print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        path.open("r+b") as file,
        mmap.mmap(file.fileno(), 0) as pages,
        subprocess.Popen([sys.executable, "-c", hold, path], **pipes) as other,
    ):
        other.stdout.readline()
        assert resident_files([os.getpid()])[str(path)] == 0
        pages.read()
        assert resident_files([other.pid])[str(path)] == 4
        assert resident_files([os.getpid(), other.pid])[str(path)] == 4


@pytest.mark.slow
def test_publishing_replaces_only_the_results(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"Before\n{report.BEGIN}\nstale\n{report.END}\nAfter\n")
    rows = [Row("Delay", "200 ms", "150 ms", met=False)]
    report.publish(page, report.table(rows, report.describe_machine()))
    text = page.read_text()
    assert text.startswith(f"Before\n{report.BEGIN}\n")
    assert text.endswith(f"{report.END}\nAfter\n")
    assert "| Delay | 200 ms | 150 ms: **missed** |" in text
    assert "stale" not in text
