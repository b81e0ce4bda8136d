"""What a repair shows and asks."""

import difflib
import os
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import click
from msgspec.structs import replace

from envdoctor.model.findings import Finding
from envdoctor.model.report import Judgement
from envdoctor.render.summary import heading, inert, verdict_line
from envdoctor.render.terminal import Screen, finding_lines
from envdoctor.repair.changes import Change

# From the first colon to the last @, since passwords are often pasted with their @ and / unescaped. Or a token alone.
_LOGIN = re.compile(r"(?<=://)(?:[^\s/:]*:(?!\d+/)\S*|[^\s/]+)(?=@)")
_POINTER = re.compile(r" `envdoctor fix` [^.]*\.")  # What `check` adds to a fix, and is of no use here
_NARROWEST_REASON = 30


class Dialogue:
    def __init__(self, write: Callable[[str], None], screen: Screen, *, agrees: bool, dry_run: bool) -> None:
        self._write = write
        self._screen = screen
        self._agrees = agrees
        self.dry_run = dry_run

    def _lines(self, lines: Iterable[str]) -> None:
        self._write(_LOGIN.sub("****", self._screen.finish(lines)))

    def say(self, *sentences: str, indent: int = 0) -> None:
        self._lines(" " * indent + line for sentence in sentences for line in self._screen.wrap(sentence, indent))

    def step(self, text: str) -> None:
        """Progress goes to stderr, which leaves stdout to the plan."""
        first, *rest = self._screen.wrap(text, 4)
        click.echo(self._screen.finish([f"  {first}", *(f"    {line}" for line in rest)]), nl=False, err=True)

    def heading(self, report: Judgement) -> None:
        self._lines(self._screen.paint(line, bold=True) for line in self._screen.wrap_between_dots(heading(report), 0))

    def failures(self, findings: Iterable[Finding], *, with_fixes: bool) -> None:
        for finding in findings:
            if finding.severity == "fail":
                fix = replace(finding.fix, text=_POINTER.sub("", finding.fix.text))
                self._lines(["", *finding_lines(replace(finding, fix=fix), self._screen, with_fix=with_fixes)])
        self._lines([""])

    def plan(self, prefix: str, changes: Sequence[Change], size: int | None) -> None:
        title = self._screen.wrap(f"Plan, tried without touching {prefix}:", 0)
        self._lines(self._screen.paint(line, bold=True) for line in title)
        name_width = max(len(change.name) for change in changes)
        move_width = max(len(_move(change)) for change in changes)
        for change in changes:
            self._row(inert(f"  {change.name:<{name_width}}  {_move(change):<{move_width}}    "), change.reason)
        if size:
            self.say(f"Its wheels come to {_as_size(size)}. The trial has fetched them.")

    def _row(self, start: str, reason: str) -> None:
        """A reason is wrapped in its column or, where that is too narrow, goes below."""
        if not self._screen.unicode and "→" in start:  # Its stand-in is one character wider
            start = start[:-1]
        indent = len(self._screen.finish([start])) - 1
        if not reason or self._screen.width - indent < min(len(reason), _NARROWEST_REASON):
            self._lines([start.rstrip()])
            if reason:
                self.say(reason, indent=4)
        else:
            first, *rest = self._screen.wrap(reason, indent)
            self._lines([start + first, *(" " * indent + line for line in rest)])

    def edits(self, edits: Mapping[str, bytes]) -> None:
        """A lock file's edit is long, and says nothing that the plan does not."""
        for path, content in edits.items():
            if path.endswith(".lock"):
                self.say(f"{path} is updated to match.")
                continue
            before = Path(path).read_bytes() if os.path.exists(path) else b""
            old, new = (text.decode(errors="replace").splitlines() for text in (before, content))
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
        self._write(f"{question} [y/N] ")
        answer = sys.stdin.buffer.readline()  # click.confirm() cannot tell the end of input, a no, from Ctrl-C
        if not answer.endswith(b"\n"):
            self._write("\n")
        return answer.strip().lower() in (b"y", b"yes")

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
