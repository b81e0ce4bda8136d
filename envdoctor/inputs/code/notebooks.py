"""From a notebook to the Python in its cells."""

import json
import os
import re
import textwrap
from typing import NamedTuple

import msgspec

from envdoctor.errors import UsageError
from envdoctor.inputs.code.installs import installed_by
from envdoctor.inputs.code.parsing import Piece, parse, plain_imports
from envdoctor.textfiles import read_text

_CELL_MAGIC = re.compile(r"(?:[ \t]*(?:#.*)?\n)*[ \t]*%%(\w+)(.*)\n?")
_RUN_THEIR_BODY = ("time", "timeit", "capture", "prun")
_WRITE_THEIR_BODY = ("writefile", "file")
_TIMED = re.compile(r"^([ \t]*)%time[ \t]+", re.MULTILINE)
_IPYTHON_LINE = re.compile(
    r"""(?P<indent>[ \t]*)(?:
        (?P<target>[\w.]+(?:,\ ?[\w.]+)*\ *=\ *)? (?:!(?!=)|%[A-Za-z])  # !ls, %cd, files = !ls
        | \? | [\w.*]+\?+\s*$  # Help
        | (?:pip|conda|mamba|uv|cd|ls|cat|mkdir|rm|cp|mv|env|run|load_ext|matplotlib)\ +[^\s=(]  # The % is optional
    )""",
    re.VERBOSE,
)
_SOURCE_LINE = re.compile(r'^\s*"((?:import|from) [\w., ]+)(?:\\n)?",?\s*$', re.MULTILINE)


class _Cell(msgspec.Struct):
    cell_type: str
    source: str | list[str] = ""
    input: str | list[str] = ""  # In format 3


class _Sheet(msgspec.Struct):
    cells: list[_Cell]


class _Kernel(msgspec.Struct):
    language: str | None = None


class _Metadata(msgspec.Struct):
    kernelspec: _Kernel | None = None


class _Document(msgspec.Struct):
    cells: list[_Cell] | None = None
    worksheets: list[_Sheet] | None = None  # In format 3
    metadata: _Metadata | None = None


class Notebook(NamedTuple):
    pieces: list[Piece]
    written: frozenset[str] = frozenset()  # The modules that its cells write to disk


def read_notebook(path: str, *, given: bool) -> Notebook:
    text = read_text(path)
    try:
        # Not msgspec's decoder, which refuses the NaN that outputs may hold.
        document = msgspec.convert(json.loads(text), _Document)
        if document.cells is None and document.worksheets is None:
            raise ValueError("it has no cells")
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        if given:
            raise UsageError(f"{path} is not a valid notebook: {error}") from error
        return Notebook([_from_damaged(text, error)])
    kernel = document.metadata.kernelspec if document.metadata else None
    if kernel and kernel.language and "python" not in kernel.language.lower():
        if given:
            raise UsageError(f"{path} is a notebook in {kernel.language!r}, not in Python")
        return Notebook([])
    return _from_cells(document.cells or [cell for sheet in document.worksheets or [] for cell in sheet.cells])


def _from_damaged(text: str, error: Exception) -> Piece:
    """After a merge conflict or a full disk, the lines of source can still be seen."""
    lines = (found[1] if (found := _SOURCE_LINE.match(line)) else "" for line in text.split("\n"))
    return plain_imports("\n".join(lines), error)._replace(runs=False)


def _from_cells(cells: list[_Cell]) -> Notebook:
    pieces = []
    written: set[str] = set()
    installed: tuple[str, ...] = ()
    for number, cell in enumerate(cells, 1):
        if cell.cell_type != "code":
            continue
        text = re.sub(r"\r\n?", "\n", "".join(cell.source or cell.input))
        while (magic := _CELL_MAGIC.match(text)) and magic[1] in _RUN_THEIR_BODY:
            text = text[magic.end() :]
        if magic is None:
            piece, commands = _without_magics(text)
            installed += installed_by(commands)
            pieces.append(piece._replace(cell=number, installed=installed))
        elif magic[1] not in _WRITE_THEIR_BODY:
            installed += installed_by(text)
        elif target := re.search(r"([\w./-]+)\.py\b", magic[2]):
            written.update(os.path.normpath(target[1]).split("/"))
            piece, _ = _without_magics(text[magic.end() :])
            pieces.append(piece._replace(cell=number, runs=False))
    return Notebook(pieces, frozenset(written))


def _without_magics(text: str) -> tuple[Piece, str]:
    """A cell's Python, and its magics and shell commands.

    A line in a string or in brackets may look like a magic, so one is taken out only when the parser stumbles.
    """
    lines = _TIMED.sub(r"\1", textwrap.dedent(text)).split("\n")
    suspects = {index: found for index, line in enumerate(lines) if (found := _IPYTHON_LINE.match(line))}
    commands = ""
    while True:
        try:
            return Piece(parse("\n".join(lines))), commands
        except SyntaxError as error:
            if not suspects:
                return plain_imports("\n".join(lines), error), commands
            stumbled_at = error.lineno or 0
        index = max((index for index in suspects if index < stumbled_at), default=min(suspects))
        magic = suspects.pop(index)
        last = index
        while lines[last].endswith("\\") and last + 1 < len(lines):
            last += 1
            suspects.pop(last, None)
        commands += "\n".join(lines[index : last + 1]) + "\n"
        lines[index : last + 1] = [f"{magic['indent']}{magic['target'] or ''}None", *[""] * (last - index)]
