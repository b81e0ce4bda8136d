"""Times commands in turn, so that a machine's changing load falls on all of them alike."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import envdoctor

DOCTOR = Path(sys.executable).with_name("envdoctor")
Command = Sequence[str | Path]


class Timing(NamedTuple):
    rounds: tuple[float, ...]  # The seconds of each
    megabytes: float  # The peak of the largest process

    @property
    def seconds(self) -> float:
        return statistics.median(self.rounds)


def time_once(command: Command) -> Timing:
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, cwd=folder, env=env)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        seconds = time.perf_counter() - started
    if "envdoctor" in str(command[0]) and process.returncode not in (0, 1):
        raise SystemExit(f"{command} gave no report")
    return Timing((seconds,), usage.ru_maxrss / 1024)


def time_in_turn(commands: Mapping[str, Command], rounds: int) -> dict[str, Timing]:
    """The first round only warms the disk cache and writes bytecode."""
    samples = [{name: time_once(command) for name, command in commands.items()} for _ in range(rounds + 1)][1:]
    timings = {}
    for name in commands:
        seconds = tuple(sample[name].seconds for sample in samples)
        timings[name] = timing = Timing(seconds, max(sample[name].megabytes for sample in samples))
        print(f"  {name:<44}{timing.seconds:8.3f} s{timing.megabytes:8.0f} MB")
    return timings


def ratio(what: str, value: float, target: float) -> None:
    print(f"{what}: {value:.3f} (target {target:.3g}: {'met' if value <= target else 'NOT met'})")


def compare(times: dict[str, Timing], ours: str, theirs: list[str], target: float) -> None:
    """Round by round, since a shared machine's speed drifts within a run."""
    rounds = zip(*(times[name].rounds for name in (ours, *theirs)), strict=True)
    low, middle, high = statistics.quantiles((own / sum(others) for own, *others in rounds), n=4)
    ratio(f"{ours} / ({' + '.join(theirs)}), quartiles {low:.2f} to {high:.2f}", middle, target)


def kernels_run(report: "envdoctor.Report") -> list[str]:
    ran = (run.probe for run in report.facts.runs if run.probe.startswith("kernel.") and run.outcome == "ok")
    return list(dict.fromkeys(ran))
