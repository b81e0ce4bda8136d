"""Collects the runs of one examination into facts."""

import threading
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from envdoctor.model.facts import Facts, Run

Progress = Callable[[Run], None]
STEP = "step"  # In place of a probe's id, for a run whose note only tells of progress


class FactRecorder:
    def __init__(self, facts: Facts, progress: Progress | None) -> None:
        self.facts = facts
        self._progress = progress
        self._lock = threading.Lock()

    def note(self, *runs: Run) -> None:
        with self._lock:
            # Probes finish in any order, and a report should not depend on it.
            ordered = sorted((*self.facts.runs, *runs), key=_by_probe_and_device)
            self.facts = replace(self.facts, runs=tuple(ordered))
        if self._progress:
            for run in runs:
                self._progress(run)

    def show_step(self, text: str) -> None:
        """Tells whoever watches how far a long probe has come, without a trace in the facts."""
        if self._progress:
            self._progress(Run(STEP, "ok", note=text))

    def file(self, run: Run, field: str | None = None) -> None:
        """Note a run whose data is one field of the facts or, with no field named, several."""
        if run.outcome == "ok":
            observed = {field: run.data} if field else run.data
            try:
                typed = msgspec.convert(observed, type(self.facts))
            except msgspec.ValidationError as error:
                run = replace(run, outcome="raised", note=f"what it observed is not valid: {error}")
            else:
                self.set(**{name: getattr(typed, name) for name in observed})
        self.note(replace(run, data={}))

    def set(self, **fields: Any) -> None:
        with self._lock:
            self.facts = replace(self.facts, **fields)


def _by_probe_and_device(run: Run) -> tuple[str, int, str]:
    device = run.device or ""
    return run.probe, len(device), device  # cuda:9 before cuda:10
