"""Cures one fault after another until the whole check passes, since one often hides the next."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from envdoctor.model.findings import Clash, Diagnosis
from envdoctor.model.report import Judgement
from envdoctor.repair.cures import Cures, is_curable
from envdoctor.repair.resolution import Freedom, Wish, Wishes
from envdoctor.repair.trials import Trial, Trials, failures_of


class Proven(NamedTuple):
    trial: Trial
    report: Judgement  # Of the whole check, in the overlay


class NoCure(Exception):
    def __init__(self, finding: Diagnosis, tried: Sequence[str]) -> None:
        self.finding = finding
        self.tried = tried


def is_worse(after: Judgement, before: Judgement) -> bool:
    """Whether something fails that did not. A new fault of a package that was broken anyway was only hidden."""
    known = {(finding.cause, finding.packages) for finding in failures_of(before)}
    broken = {name for finding in failures_of(before) for name in finding.packages}
    blocked = {check.id for check in before.checks if check.reason == "blocked"}
    were_blocked = {check.detail for check in after.checks if check.id in blocked}
    return any(
        (finding.cause, finding.packages) not in known
        and broken.isdisjoint(finding.packages)
        and finding.summary not in were_blocked
        for finding in failures_of(after)
    )


class Search:
    def __init__(self, trials: Trials, before: Judgement) -> None:
        self._trials = trials
        self._before = before
        self._seen = {Trial().key}
        self._cured_by: dict[Wish, Clash | None] = {}  # The fault that each wish was for
        self._dead_end: NoCure | None = None

    def run(self) -> Proven:
        """Raises NoCure."""
        faults = list(filter(is_curable, failures_of(self._before)))
        if proven := self._cure(Trial(), faults[0], faults[1:]):
            return self._without_detours(proven)
        assert self._dead_end
        raise self._dead_end

    def _without_detours(self, proven: Proven) -> Proven:
        """A later cure may have made an earlier one needless."""
        for wish in proven.trial.wishes.each[:-1]:
            clash, wishes = self._cured_by.get(wish), proven.trial.wishes
            if clash is None:
                continue
            rest = tuple(other for other in wishes.each if other != wish)
            trials = (self._trials.resolved(Wishes(rest, freedom)) for freedom in Freedom if freedom <= wishes.freedom)
            trial = next(filter(None, trials), None)
            if trial and trial.key < proven.trial.key and not self._trials.faults(trial, clash):
                report = self._trials.whole(trial)
                if not (self._faults_left(trial, report) or is_worse(report, proven.report)):
                    proven = Proven(trial, report)
        return proven

    def _cure(self, trial: Trial, fault: Diagnosis, waiting: Sequence[Diagnosis]) -> Proven | None:
        cures, has_any = Cures(self._trials, trial, fault), False
        for cured in cures:
            if cured.key not in self._seen:
                self._seen.add(cured.key)
                has_any = True
                self._cured_by |= dict.fromkeys(set(cured.wishes.each) - set(trial.wishes.each), fault.clash)
                if proven := self._go_on(cured, [fault, *waiting] if fault.clash else waiting):
                    return proven
        dead_end = NoCure(fault, list(cures.tried.values()))
        # A fault that was there from the start would be in the way of every other plan too.
        if not has_any and any(fault.summary == first.summary for first in self._before.plan):
            raise dead_end
        self._dead_end = self._dead_end or dead_end
        return None

    def _go_on(self, trial: Trial, waiting: Sequence[Diagnosis]) -> Proven | None:
        for number, earlier in enumerate(waiting):
            now = self._trials.faults(trial, earlier.clash) if earlier.clash else [earlier]
            if fault := next(filter(is_curable, now), None):
                if not earlier.clash and not self._changes_anything(trial, earlier):
                    continue
                return self._cure(trial, fault, waiting[number + 1 :])
        report = self._trials.whole(trial)
        if faults := self._faults_left(trial, report):
            return self._cure(trial, faults[0], faults[1:])
        return None if is_worse(report, self._before) else Proven(trial, report)

    def _faults_left(self, trial: Trial, report: Judgement) -> list[Diagnosis]:
        """Its failures or, with none, what the trial breaks that the check does not fail for."""
        if failures := list(filter(is_curable, failures_of(report))):
            return failures
        warned_of = {name for finding in self._before.plan for name in finding.packages}
        new_warnings = [each for each in report.plan if each.clash and each.clash.failed not in (None, *warned_of)]
        suspects = [*new_warnings, *self._trials.faults_outside_the_stack(trial, report)]
        broken = (each for each in suspects if each.clash and not self._trials.faults(Trial(), each.clash))
        return [replace(each, severity="fail") for each in broken]

    def _changes_anything(self, trial: Trial, fault: Diagnosis) -> bool:
        """An earlier cure may have done what this one's fix asks."""
        return any(True for _ in Cures(self._trials, trial, fault))
