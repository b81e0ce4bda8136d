"""What a repair shows and asks."""

import difflib
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence

import click

from envdoctor.model.findings import Finding
from envdoctor.model.report import Judgement
from envdoctor.render.summary import heading, inert, verdict_line
from envdoctor.render.terminal import Screen, finding_lines
from envdoctor.repair.changes import Change


class Dialogue:
    def __init__(self, write: Callable[[str], None], screen: Screen, *, agrees: bool, dry_run: bool) -> None:
        self._write = write
        self._screen = screen
        self._agrees = agrees
        self.dry_run = dry_run

    def _lines(self, lines: Iterable[str]) -> None:
        self._write(self._screen.finish(lines))

    def say(self, *sentences: str, indent: int = 0) -> None:
        self._lines(" " * indent + line for sentence in sentences for line in self._screen.wrap(sentence, indent))

    def step(self, text: str) -> None:
        """Progress goes to stderr, which leaves stdout to the plan."""
        click.echo(f"  {inert(text)}", err=True)

    def heading(self, report: Judgement) -> None:
        self._lines(self._screen.paint(line, bold=True) for line in self._screen.wrap_between_dots(heading(report), 0))

    def failures(self, findings: Iterable[Finding], *, with_fixes: bool) -> None:
        for finding in findings:
            if finding.severity == "fail":
                self._lines(["", *finding_lines(finding, self._screen, with_fix=with_fixes)])
        self._lines([""])

    def plan(self, prefix: str, changes: Sequence[Change], size: int | None) -> None:
        self._lines([self._screen.paint(inert(f"Plan, tried without touching {prefix}:"), bold=True)])
        name_width = max(len(change.name) for change in changes)
        move_width = max(len(_move(change)) for change in changes)
        self._lines(
            inert(f"  {change.name:<{name_width}}  {_move(change):<{move_width}}    {change.reason}").rstrip()
            for change in changes
        )
        if size:
            self.say(f"Its wheels come to {_as_size(size)}. The trial has fetched them.")

    def edits(self, edits: Mapping[str, bytes]) -> None:
        """A lock file's edit is long, and says nothing that the plan does not."""
        for path, content in edits.items():
            if path.endswith(".lock"):
                self.say(f"{path} is updated to match.")
                continue
            with open(path, encoding="utf-8", errors="replace") as file:
                old, new = file.read().splitlines(), content.decode(errors="replace").splitlines()
            lines = list(difflib.unified_diff(old, new, n=1, lineterm=""))[2:]
            self._lines([inert(f"It edits {path}:"), *(inert(f"  {line}") for line in lines if line[:2] != "@@")])

    def verbatim(self, lines: Iterable[str]) -> None:
        """For lines that are to be copied."""
        self._lines(map(inert, lines))

    def agrees(self, question: str) -> bool:
        if self.dry_run:
            return False
        if self._agrees:
            return True
        if not sys.stdin.isatty():
            self.say(f"{question} There is no terminal to ask on, so pass --yes.")
            return False
        return click.confirm(question, default=False)

    def verdict(self, report: Judgement, *more: str) -> None:
        word = self._screen.paint(report.verdict.upper(), report.verdict, bold=True)
        first, *rest = self._screen.wrap_between_dots(" · ".join([verdict_line(report), *more]), 6)
        self._lines([f"{word}  {first}", *(" " * 6 + line for line in rest)])


def described(change: Change) -> str:
    return f"{change.name} {_move(change)}"


def _move(change: Change) -> str:
    if change.old is None:
        return f"add {change.new}"
    if change.new is None:
        return f"remove {change.old}"
    return f"{change.old} again" if change.new == change.old else f"{change.old} → {change.new}"


def _as_size(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 0.1):.1f} MB"
