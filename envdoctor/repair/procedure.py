"""The steps of `envdoctor fix`: check, search, prove, show, ask, apply and check again."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from envdoctor import api
from envdoctor.errors import UsageError
from envdoctor.model.context import Context
from envdoctor.model.findings import Finding
from envdoctor.model.report import Judgement
from envdoctor.registry.discovery import built_in_frameworks
from envdoctor.remedies.shell import path_word, written
from envdoctor.repair.application import Replacement
from envdoctor.repair.backup import Backup
from envdoctor.repair.changes import CannotRepair
from envdoctor.repair.cures import is_curable
from envdoctor.repair.dialogue import Dialogue, described
from envdoctor.repair.environment import Environment, Places
from envdoctor.repair.index_settings import variables_for_uv
from envdoctor.repair.installer import Installer
from envdoctor.repair.managers import manager_of
from envdoctor.repair.notes import notes_on
from envdoctor.repair.resolution import Resolver
from envdoctor.repair.search import NoCure, Proven, Search
from envdoctor.repair.trials import Trials, failures_of
from envdoctor.runner.interpreter import choose_interpreter
from envdoctor.runner.pool import BYTECODE_VARIABLE, scratch_folder

_UNCHANGED = "Nothing was changed."


def repair(given: str | None, options: dict[str, Any], dialogue: Dialogue, *, undo: bool) -> bool:
    """Whether the environment passes afterwards or, for an undo, is back as it was. `options` are those of `check`."""
    api.validate_timeout(timeout := options.get("timeout", api.DEFAULT_TIMEOUT))
    places = Places(choose_interpreter(given, built_in_frameworks()), timeout)
    backup = Backup(places.prefix)
    undo_command = "envdoctor fix --undo" + (f" --python {path_word(given)}" if given else "")
    try:
        with backup.locked():
            if backup.interrupted():
                is_restored = _restore(backup, dialogue, asks=not undo)
                if undo or not is_restored:
                    return is_restored or (undo and dialogue.dry_run)
            if undo:
                return _undo(backup, dialogue)
            with scratch_folder() as scratch, _bytecode_kept_in(scratch), _without_the_lock_of_uv(places.prefix):
                return _Repair(places, backup, options, dialogue, scratch, undo_command).run()
    except CannotRepair as refusal:
        _tell_how_it_ended(str(refusal), backup, dialogue, undo_command)
    except OSError as error:
        path = error.filename2 or error.filename
        _tell_how_it_ended(f"{error.strerror or error}{f': {path}' if path else ''}.", backup, dialogue, undo_command)
    except (KeyboardInterrupt, SystemExit):
        with contextlib.suppress(UsageError):  # The terminal may be gone
            dialogue.say("")  # After the terminal's ^C
            _tell_how_it_ended("Interrupted.", backup, dialogue, undo_command)
        raise
    return False


def _tell_how_it_ended(reason: str, backup: Backup, dialogue: Dialogue, undo_command: str) -> None:
    if backup.is_half_done:
        dialogue.say(reason, "The environment is half changed. To restore it, run:")
        dialogue.verbatim([f"  {undo_command}"])
    else:
        dialogue.say(reason, "The plan was applied." if backup.is_committed else _UNCHANGED)


def _restore(backup: Backup, dialogue: Dialogue, *, asks: bool) -> bool:
    journal = backup.interrupted()
    assert journal
    dialogue.say("An earlier repair was cut off, and may have left these half done:")
    dialogue.say(*journal.summary, indent=2)
    if changed := backup.changed_since(journal, is_finished=False):
        raise CannotRepair(
            f"{changed[0]} has changed since, and restoring would lose that. "
            f"To go on from the environment as it is now, delete {backup.pending}."
        )
    if dialogue.dry_run:
        dialogue.say(f"{_UNCHANGED} Without --dry-run, it can be restored as it was before.")
        return False
    if asks and not dialogue.agrees("Restore the environment as it was before?"):
        dialogue.say(_UNCHANGED)
        return False
    backup.restore()
    dialogue.say("It is restored.")
    return True


def _undo(backup: Backup, dialogue: Dialogue) -> bool:
    journal = backup.undoable()
    if journal is None:
        raise CannotRepair("There is no repair to undo. Only the last one is kept, and none in an image build.")
    if changed := backup.changed_since(journal, is_finished=True):
        moves = "; ".join(journal.summary)
        raise CannotRepair(
            f"{changed[0]} has changed since the repair, and an undo would lose that. "
            f"To go back by hand, reverse: {moves}."
        )
    dialogue.say("The last repair made these changes:")
    dialogue.say(*journal.summary, indent=2)
    if dialogue.dry_run:
        dialogue.say(f"{_UNCHANGED} Without --dry-run, they would be undone.")
        return True
    backup.undo()
    dialogue.say("They are undone.")
    return True


@contextlib.contextmanager
def _bytecode_kept_in(scratch: str) -> Iterator[None]:
    """A repair's checks share what they compile."""
    os.mkdir(folder := os.path.join(scratch, "bytecode"))
    os.environ[BYTECODE_VARIABLE] = folder
    try:
        yield
    finally:
        del os.environ[BYTECODE_VARIABLE]


@contextlib.contextmanager
def _without_the_lock_of_uv(prefix: str) -> Iterator[None]:
    """uv makes this file in an environment even for a dry run."""
    was_there = os.path.lexists(lock := os.path.join(prefix, ".lock"))
    try:
        yield
    finally:
        if not was_there:
            with contextlib.suppress(OSError):
                os.unlink(lock)


class _Repair:
    def __init__(
        self, places: Places, backup: Backup, options: dict[str, Any], dialogue: Dialogue, scratch: str, undo: str
    ) -> None:
        """`undo` is the command that takes it back."""
        self._places, self._backup, self._options = places, backup, options
        self._dialogue, self._scratch, self._undo = dialogue, scratch, undo

    def run(self) -> bool:
        dialogue = self._dialogue
        dialogue.step(f"Checking {self._places.python}")
        before = self._check()
        dialogue.heading(before)
        if not any(map(is_curable, failures_of(before))):
            dialogue.failures(before.findings, with_fixes=True)
            dialogue.say("There is nothing to fix." if before.passed else "No change of packages cures this.")
            dialogue.verdict(before)
            return before.passed
        environment = Environment(self._places, Context(before.facts, before.matrix))
        obstacle = environment.why_not_to_change()
        dialogue.failures(before.findings, with_fixes=bool(obstacle))
        if obstacle:
            raise CannotRepair(f"It cannot be repaired here: {obstacle}.")
        return self._search_and_apply(environment, before)

    def _check(self) -> Judgement:
        # The last check runs while the repair is still open.
        options: dict[str, Any] = {**self._options, "skip": (*self._options["skip"], "package.repair")}
        return api.check(self._places.python, **options)

    def _search_and_apply(self, environment: Environment, before: Judgement) -> bool:
        dialogue, manager = self._dialogue, manager_of(environment)
        variables = variables_for_uv(environment.prefix, manager.folder, manager.index_options())
        variables["TMPDIR"] = self._scratch  # uv leaves lock files there
        installer = Installer(environment.python, self._scratch, manager.folder, variables, environment.is_an_image)
        resolver = Resolver(environment, installer, manager.pins(), manager.tied_to_an_index())
        trials = Trials(environment, installer, resolver, self._scratch, self._options, dialogue.step)
        try:
            proven = Search(trials, before).run()
        except NoCure as dead_end:
            self._tell_of(dead_end, trials, before)
            return False
        changes = proven.trial.changes
        application = manager.prepare(changes, self._scratch, installer.variables)
        gone = trials.replaced([change for change in changes if change.name not in application.installs])
        staged = [package for name, package in trials.staged(proven.trial).items() if name not in application.installs]
        replacement = Replacement(self._places, gone, staged, application)
        dialogue.plan(environment.prefix, changes, trials.size_of(proven.trial))
        if notes := [*notes_on(proven, trials), *application.notes]:
            dialogue.say(*notes)
        dialogue.edits(application.edits)
        if not proven.report.passed:
            dialogue.say("", "After it, this is left for you to do:")
            dialogue.failures(self._as_if_here(proven, environment), with_fixes=True)
        if not dialogue.agrees("Apply?"):
            dialogue.say(f"{_UNCHANGED} With this plan, the check would {proven.report.verdict}.")
            return dialogue.dry_run and proven.report.passed
        if environment.has_changed():
            raise CannotRepair("The packages have changed since the plan was made. Run `envdoctor fix` again.")
        summary, keep = list(map(described, changes)), not environment.is_an_image
        after = replacement.apply(self._backup, summary, lambda: self._verify(proven), keep=keep)
        if application.advice:
            dialogue.verbatim(application.advice)
        dialogue.verdict(after, *([f"to go back: {self._undo}"] if keep else []))
        return after.passed

    def _verify(self, proven: Proven) -> Judgement:
        self._dialogue.step("Checking again")
        try:
            after = self._check()
        except UsageError as error:
            raise CannotRepair(f"The last check could not run ({error}), so the plan was taken back.") from error
        expected = {(finding.cause, finding.packages) for finding in failures_of(proven.report)}
        if any((finding.cause, finding.packages) not in expected for finding in failures_of(after)):
            self._dialogue.failures(after.findings, with_fixes=False)
            raise CannotRepair("The last check did not go as the trial did, so the plan was taken back.")
        return after

    def _as_if_here(self, proven: Proven, environment: Environment) -> list[Finding]:
        """The overlay's failures, with commands for the real environment."""
        return [written(environment.context, finding) for finding in failures_of(proven.report)]

    def _tell_of(self, dead_end: NoCure, trials: Trials, before: Judgement) -> None:
        finding, dialogue = dead_end.finding, self._dialogue
        if denial := trials.installer.denial:
            raise CannotRepair(f"An index did not deliver, so the search is not complete. uv said: {denial}")
        evidence = tuple(line.replace(trials.overlay, self._places.prefix) for line in finding.evidence)
        in_words = written(trials.environment.context, replace(finding, evidence=evidence))
        if all(finding.summary != first.summary for first in before.plan):
            dialogue.say("No cure was found for this, which the cure for the faults before it uncovers or causes:")
        else:  # Its evidence has been shown
            dialogue.say("No cure was found for this:")
            in_words = replace(in_words, evidence=())
        dialogue.failures([in_words], with_fixes=True)
        dialogue.say("What was tried:")
        dialogue.say(*dead_end.tried or ["Nothing: no package that takes part may be changed"], indent=2)
        subject = f":{finding.packages[0]}" if finding.packages else ""
        has_others = any(is_curable(other) and other.summary != finding.summary for other in failures_of(before))
        hint = f" To accept it and repair the rest, pass --ignore {finding.cause}{subject}." if has_others else ""
        dialogue.say(_UNCHANGED + hint)
