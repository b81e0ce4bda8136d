"""Tries wishes in an overlay, with the check that failed or with the whole one."""

import os
import shutil
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from envdoctor import api
from envdoctor.model.findings import Clash, Diagnosis
from envdoctor.model.report import Judgement
from envdoctor.probes.packages import Distribution
from envdoctor.remedies.installers import owned_by_conda
from envdoctor.repair.changes import CannotRepair, Change
from envdoctor.repair.environment import Environment
from envdoctor.repair.installer import Installer, Unresolvable
from envdoctor.repair.overlay import make_overlay
from envdoctor.repair.resolution import Resolver, Wishes

MOST_TRIES = 120
_UNPACKED_TIMES = 3  # A wheel's files take up to this many times its size


def failures_of(report: Judgement) -> list[Diagnosis]:
    return [finding for finding in report.plan if finding.severity == "fail"]


class Trial(NamedTuple):
    wishes: Wishes = Wishes()
    changes: tuple[Change, ...] = ()

    @property
    def key(self) -> frozenset[tuple[str, str | None]]:
        """Trials with one key are the same environment."""
        return frozenset((change.name, change.new) for change in self.changes)


class Trials:
    def __init__(
        self,
        environment: Environment,
        installer: Installer,
        resolver: Resolver,
        scratch: str,
        options: dict[str, Any],
        show: Callable[[str], None],
    ) -> None:
        """`options` are those of `check`."""
        self.environment, self.installer, self.resolver = environment, installer, resolver
        self.overlay = os.path.join(scratch, "overlay")
        self.last_refusal = ""  # Why the last wishes that had no resolution had none
        self._options = options
        self._show = show
        self._last_step = ""
        self._reports: dict[tuple[object, ...], Judgement] = {}

    @property
    def count(self) -> int:
        return len(self._reports)

    def resolved(self, wishes: Wishes) -> Trial | None:
        try:
            return Trial(wishes, self.resolver.changes_for(wishes))
        except Unresolvable as refusal:
            self.last_refusal = f"uv says: {refusal}"
            return None

    def version(self, trial: Trial, name: str) -> str | None:
        return dict(trial.key).get(name, self.environment.version(name))

    def size_of(self, trial: Trial) -> int:
        """The bytes of its wheels, as far as the index tells."""
        return sum(self._size(trial, change) or 0 for change in trial.changes if change.new)

    def _size(self, trial: Trial, change: Change) -> int | None:
        releases = self.installer.releases_for(f"{change.name}==={change.new}", trial.wishes.indexes)
        return releases[0].size if releases else None

    def faults(self, trial: Trial, clash: Clash) -> list[Diagnosis]:
        """The failures of the one import that showed a clash."""
        if clash.failed is None:  # It was the user's code
            report = self._check(trial, only="package.import")
        elif self.version(trial, clash.failed) is None:
            return []
        else:
            report = self._check(trial, only="require.import", require=clash.failed, for_code=())
        return failures_of(report)

    def faults_outside_the_stack(self, trial: Trial, whole: Judgement) -> list[Diagnosis]:
        """Imports the packages that a trial changes, and those that require them, where the whole check has not."""
        changed = {change.name for change in trial.changes}
        touched = {name for name, each in self.environment.packages.items() if changed & {name, *each.needs}}
        imported = {name for section in whole.facts.sections() for name in section.imported_packages()}
        names = tuple(
            name for name in sorted(touched - imported - set(self.resolver.frameworks)) if self.version(trial, name)
        )
        report = self._check(trial, only="require.import", require=names, for_code=()) if names else None
        return failures_of(report) if report else []

    def whole(self, trial: Trial) -> Judgement:
        return self._check(trial)

    def _check(self, trial: Trial, **selection: Any) -> Judgement:
        key = trial.key, *selection.items()
        if key not in self._reports:
            if self.count == MOST_TRIES:
                raise CannotRepair(f"No cure was found in {MOST_TRIES} tries.")
            chosen = [f"{change.name} {change.new or 'removed'}" for change in trial.changes if change.reason]
            new = self.staged(trial)
            self._show_once(
                f"{'Trying' if selection else 'Checking everything with'} {', '.join(chosen) or 'no change'}"
            )
            shutil.rmtree(self.overlay, ignore_errors=True)
            python = make_overlay(self.overlay, self.environment, self.replaced(trial.changes), list(new.values()))
            self._reports[key] = api.check(python, **self._options | selection)
        return self._reports[key]

    def _show_once(self, step: str) -> None:
        if step != self._last_step:
            self._show(step)
        self._last_step = step

    def replaced(self, changes: Sequence[Change]) -> list[Distribution]:
        packages = list(filter(None, (self.environment.own(change.name) for change in changes)))
        for package in packages:
            if not package.files and not owned_by_conda(self.environment.context, package.name):
                raise CannotRepair(f"{package.name} has no list of its files, so it cannot be replaced safely.")
        return packages

    def staged(self, trial: Trial) -> dict[str, Distribution]:
        """The new packages, downloaded and unpacked aside."""
        staged = {}
        for change in trial.changes:
            if change.new:
                if not self.installer.is_staged(change.name, change.new):
                    self._announce_download(trial, change)
                afresh = change.new == change.old
                staged[change.name] = self.installer.stage(change.name, change.new, trial.wishes.indexes, afresh=afresh)
        return staged

    def _announce_download(self, trial: Trial, change: Change) -> None:
        size = self._size(trial, change) or 0
        if size * _UNPACKED_TIMES > shutil.disk_usage(self.installer.cache_disk).free:
            raise CannotRepair(f"The disk of uv's cache has no room for {change.name} {change.new}.")
        if size > 1e8:
            self._show(f"Fetching {change.name} {change.new} ({size / 1e6:.0f} MB), unless uv has it")
