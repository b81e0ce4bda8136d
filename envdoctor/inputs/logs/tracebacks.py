"""Reads the traceback around an exception, as Python, IPython, Colab, rich or pytest printed it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from envdoctor.inputs.logs.excerpts import Excerpt
from envdoctor.inputs.markup import plain

_LONGEST_LINE = 2000
_MESSAGE_LINES = 25
_LINES_OF_A_FRAME = 40  # IPython and rich print the source around it
_LEAD_LINES = 2
_WRAPPED_LENGTH = 30  # A shorter message did not reach the edge of a window
_EXCEPTION = re.compile(
    r"(?<![\w.'])(?<!except )(?:\w{1,40}\.){0,8}"
    r"(?P<kind>[A-Z]\w{0,60}(?:Error|Exception|NotFound|Conflict)|Exception):(?: +|$)(?P<message>.*)"
)
_FRAMES = [
    re.compile(pattern)
    for pattern in (
        r'File ?["“](?P<path>[^"”]{1,500})["”], line (?P<line>\d{1,9})(?:, in (?P<function>\S+))?',
        r"File (?P<path>\S.{0,500}?\.pyx?):(?P<line>\d{1,9})(?:, in (?P<function>[\w.<>]+))?",  # IPython 8
        r"(?P<path>Cell In ?\[\d+\]|Input In \[\d+\]|<ipython-input-[\w-]+>)",
        r"^[\s│|\[]*(?P<path>\S.{0,500}?\.py)(?:\]\(\S+\))?(?::(?P<line>\d{1,9}):?)? ?in ?(?P<function><cell|[\w.<>]+)",
    )
]
_MARKED_SOURCE = re.compile(r"(?:-> ?|❱ ) *(\d{1,9})[ │]+(.*)")
_BOXED_TEXT = re.compile(r"│ ([^\s\d❱│╭╰].*?) *│$")
_HEADER = "Traceback (most recent call last)"
_DIRECT_CAUSE, _WHILE_HANDLING = "exception was the direct cause", "During handling of the above"
_WRITER = re.compile(r"\[(?:rank|default)\d+\]|\bpid=\d+|^\[\d+,\d+\]<|^ {0,3}\d{1,4}: ")
_ABSENCE = re.compile(r"^(?:Import|Attribute|OS)Error|NotFound|keyword argument|Failed to import|Could not load")
_WHOLE = re.compile(r"^cannot import name '\w+' from '[\w.]+'|^\S+ got an unexpected keyword argument '\w+'")
# Python's own messages, which no further line belongs to.
_ONE_LINE = re.compile(r"No module named|cannot import name|.*(?:has no attribute '\w+'(?!\.$)|keyword argument)")


class Line(NamedTuple):
    number: int
    text: str


@dataclass
class PrintedFrame:
    path: str
    line: int
    function: str
    source: str = ""


@dataclass
class PrintedError:
    kind: str
    message: str
    line: Line
    frames: list[PrintedFrame]
    is_whole: bool  # Its header is there, and so its outermost frame
    lead: str  # What was printed just before it, and before its name on the same line
    is_direct_cause: bool = False


@dataclass
class Traceback:
    chain: list[PrintedError] = field(default_factory=list)  # In the order of printing
    following: list[str] = field(default_factory=list)

    @property
    def may_concern_packages(self) -> bool:
        """False for the many errors that say nothing is absent, and were not raised by an import."""
        return any(
            _ABSENCE.search(f"{error.kind}: {error.message}")
            or any(frame.function == "<module>" and "-packages" in frame.path for frame in error.frames)
            for error in self.chain
        )


def traceback_in(excerpt: Excerpt) -> Traceback | None:
    """The chain that holds an excerpt's exception. None if the line only mentions one."""
    lines = list(_out_of_boxes(_of_one_writer(_lines_of(excerpt), excerpt.line_number)))
    chains = [chain for chain in _chains(lines) if any(error.line.number == excerpt.line_number for error in chain)]
    if not chains:
        return None
    end = lines.index(chains[-1][-1].line)
    return Traceback(chains[-1], [line.text for line in lines[end + 1 :] if line.text.strip()])


def exception_in(line: str) -> re.Match[str] | None:
    return _EXCEPTION.search(line) if ":" in line else None


def _lines_of(excerpt: Excerpt) -> list[Line]:
    """A line of JSON or HTML may hold many of the program's, which then share its number."""
    first = excerpt.line_number - excerpt.before.count(b"\n")
    raws = enumerate((excerpt.before + excerpt.after).split(b"\n"), first)
    # A line that is too long goes whole, since half a secret is not redacted.
    texts = ((number, text.rstrip()) for number, raw in raws for text in plain(raw).split("\n"))
    return [Line(number, text) for number, text in texts if len(text) <= _LONGEST_LINE]


def _of_one_writer(lines: list[Line], number: int) -> list[Line]:
    """Without the lines of other ranks, whose tracebacks are printed at the same time."""
    writers = [found[0] if (found := _WRITER.search(line.text, 0, 100)) else None for line in lines]
    own = next((writer for line, writer in zip(lines, writers, strict=True) if line.number == number), None)
    return [line for line, writer in zip(lines, writers, strict=True) if not own or writer in (own, None)]


def _out_of_boxes(lines: list[Line]) -> Iterator[Line]:
    """rich folds a frame's path over several lines of its box."""
    folded = ""
    for line in lines:
        if boxed := _BOXED_TEXT.search(line.text):
            folded += boxed[1]
            continue
        if folded:
            yield Line(line.number - 1, folded)
        folded = ""
        yield line


def _chains(lines: list[Line]) -> list[list[PrintedError]]:
    chains: list[list[PrintedError]] = []
    frames: list[PrintedFrame] = []
    header: int | None = None
    goes_on, last_frame, column = False, 0, 0
    for index, line in enumerate(lines):
        if _HEADER in line.text:
            frames, header, last_frame = [], index, index
        elif chains and (_DIRECT_CAUSE in line.text or _WHILE_HANDLING in line.text):
            goes_on, chains[-1][-1].is_direct_cause = True, _DIRECT_CAUSE in line.text
        elif found := _frame_in(line.text):
            parts = found.groupdict()
            frames.append(PrintedFrame(parts["path"], int(parts.get("line") or 0), parts.get("function") or "<module>"))
            last_frame, column = index, found.start()
        elif frames and (marked := _MARKED_SOURCE.search(line.text)):
            frames[-1].line, frames[-1].source = frames[-1].line or int(marked[1]), marked[2]
        elif (raised := exception_in(line.text)) and "raise " not in line.text[: raised.start()]:
            if index - last_frame > _LINES_OF_A_FRAME:
                frames, header = [], None
            start = index if header is None else header
            before = lines[max(0, start - _LEAD_LINES) : start] if header is not None else []
            lead = "\n".join([*(earlier.text for earlier in before), line.text[: raised.start()]])
            message = _message(raised["message"], lines[index + 1 : index + 1 + _MESSAGE_LINES], raised.start())
            error = PrintedError(raised["kind"], message, line, frames, header is not None, lead)
            if goes_on:
                chains[-1].append(error)
            else:
                chains.append([error])
            frames, header, goes_on = [], None, False
        elif frames and index == last_frame + 1:
            has_prefix = lines[last_frame].text[:column].strip()
            frames[-1].source = (line.text[column:] if has_prefix else line.text).strip()
    return chains


def _frame_in(line: str) -> re.Match[str] | None:
    if not any(sign in line for sign in ("File", ".py", "In", "<ipython")):
        return None
    return next((found for pattern in _FRAMES if (found := pattern.search(line))), None)


def _message(first: str, following: list[Line], column: int) -> str:
    """Nothing marks a message's end, so it runs on to the next part of a traceback."""
    if following and len(first) + column >= _WRAPPED_LENGTH and not _WHOLE.search(first):
        rest = following[0].text.lstrip("> ")
        if whole := next(filter(_WHOLE.search, [f"{first} {rest}", first + rest]), None):
            return whole
    lines = [first]
    for line in [] if _ONE_LINE.match(first) else following:
        if any(mark in line.text for mark in (_HEADER, _DIRECT_CAUSE, _WHILE_HANDLING)) or exception_in(line.text):
            break
        lines.append(line.text[column:])
    return "\n".join(lines).strip()
