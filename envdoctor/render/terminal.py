"""The report for a terminal, a pipe or a build log."""

import os
import textwrap
from collections.abc import Iterable
from typing import NamedTuple, TextIO

import click

from envdoctor.model.findings import Finding, Status
from envdoctor.model.report import Judgement
from envdoctor.render.summary import envelope_table, heading, inert, notices, rows, verdict_line

_COLOURS = {"pass": "green", "warn": "yellow", "fail": "red", "skip": "bright_black"}
_MARKS = {"pass": "✓", "warn": "!", "fail": "✗", "skip": "-"}
_IN_ASCII = str.maketrans({"✓": "+", "✗": "x", "·": "|", "×": "x", "→": "->"})
_WIDEST = 110


class Screen(NamedTuple):
    width: int = _WIDEST
    colour: bool = False
    unicode: bool = True

    @classmethod
    def of(cls, stream: TextIO) -> "Screen":
        interactive = stream.isatty()
        columns = os.get_terminal_size(stream.fileno()).columns if interactive else 0
        # Python writes UTF-8 in the C locale, though the terminal may not read it.
        locale = os.environ.get("LC_ALL") or os.environ.get("LC_CTYPE") or os.environ.get("LANG")
        return cls(
            width=max(40, min(columns or _WIDEST, _WIDEST)),
            colour=interactive and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb",
            unicode=(stream.encoding or "").lower().startswith("utf") and locale not in ("C", "POSIX"),
        )

    def paint(self, text: str, status: Status | None = None, *, bold: bool = False) -> str:
        return click.style(text, fg=_COLOURS[status] if status else None, bold=bold) if self.colour else text

    def wrap(self, text: str, indent: int) -> list[str]:
        """Lines that fit after an indent. Paths and options stay whole."""
        width = max(20, self.width - indent)
        return textwrap.wrap(inert(text), width, break_long_words=False, break_on_hyphens=False) or [""]

    def wrap_between_dots(self, text: str, indent: int) -> list[str]:
        glued = text.replace(" ", "\xa0").replace("·\xa0", "· ")
        return [line.replace("\xa0", " ") for line in self.wrap(glued, indent)]

    def finish(self, lines: Iterable[str]) -> str:
        text = "\n".join(lines) + "\n"
        return text if self.unicode else text.translate(_IN_ASCII).encode("ascii", "backslashreplace").decode()


def render_report(report: Judgement, screen: Screen) -> str:
    lines = [screen.paint(line, bold=True) for line in screen.wrap_between_dots(heading(report), 0)]
    lines += [line for notice in notices(report) for line in screen.wrap(notice, 0)]
    lines.append("")
    table = rows(report)
    subject_width = max((len(row.subject) for row in table), default=0)
    for row in table:
        indent = subject_width + 6
        first, *rest = screen.wrap(row.text, indent)
        lines.append(f"  {screen.paint(_MARKS[row.status], row.status)} {inert(row.subject):<{subject_width}}  {first}")
        lines += [" " * indent + line for line in rest]
    for finding in report.findings:
        lines += ["", *finding_lines(finding, screen)]
    if envelope := envelope_table(report):
        lines += ["", screen.paint("Where this install works", bold=True), *_table_lines(envelope, screen)]
    first, *rest = screen.wrap_between_dots(verdict_line(report), 6)
    lines += ["", f"{screen.paint(report.verdict.upper(), report.verdict, bold=True)}  {first}"]
    return screen.finish([*lines, *(" " * 6 + line for line in rest)])


def _table_lines(table: list[list[str]], screen: Screen) -> list[str]:
    """Columns that do not fit go on in another block, with the first column again."""
    labels, *columns = (
        ["  " + inert(cell).ljust(max(map(len, column))) for cell in column] for column in zip(*table, strict=True)
    )
    blocks = [labels]
    for column in columns:
        if blocks[-1] is not labels and len((blocks[-1][0] + column[0]).rstrip()) > screen.width:
            blocks.append(labels)
        blocks[-1] = [left + cell for left, cell in zip(blocks[-1], column, strict=True)]
    return [line.rstrip() for block in blocks for line in ("", *block)][1:]


def finding_lines(finding: Finding, screen: Screen, *, with_fix: bool = True) -> list[str]:
    """What is wrong, the evidence, then what to type."""
    cause = inert(finding.cause)
    first, *rest = screen.wrap(finding.summary, 2)
    title = [f"{_MARKS[finding.severity]} {first}", *(f"  {line}" for line in rest)]
    lines = [screen.paint(line, finding.severity, bold=True) for line in title]
    room = screen.width - len(title[-1]) - len(cause)
    if room >= 2:
        lines[-1] += " " * room + cause
    else:
        lines.append(cause.rjust(screen.width))
    for evidence in finding.evidence:
        first, *rest = screen.wrap(evidence, 4)
        lines += [f"  {first}", *(f"    {line}" for line in rest)]
    if not with_fix:
        return lines
    first, *rest = screen.wrap(finding.fix.text, 7)
    lines += [f"  {screen.paint('Fix:', bold=True)} {first}", *(" " * 7 + line for line in rest)]
    # A command is never wrapped, so that it can be copied.
    return lines + [" " * 7 + screen.paint(inert(command), bold=True) for command in finding.fix.commands]
