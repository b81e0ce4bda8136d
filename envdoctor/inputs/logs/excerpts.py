"""Keeps the surroundings of a log's first and last exceptions, so that a million cost no more than a few."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick

BEFORE, _AFTER = 32 << 10, 8 << 10  # Bytes
_LOOKS = 48  # At either end of a piece
_KEPT = 16  # Distinct exceptions, at either end of a file
_MESSAGE_BYTES = 200
_NUMBER = re.compile(rb"\d+")
# So few texts are searched for with vector instructions, at a fraction of the signatures' cost.
_ENDS_OF_NAMES = BytesAhoCorasick([b"Error:", b"Error\x1b", b"Exception:", b"NotFound:", b"Conflict:"])


class Excerpt(NamedTuple):
    file: int
    line_number: int  # Of the exception
    message: bytes  # Its start, without numbers, which is the same on every rank
    before: bytes
    after: bytes


def find_exceptions(piece: bytes) -> list[int]:
    """Where the names of a piece's first and last exceptions end. Other threads run meanwhile."""
    hits = _ENDS_OF_NAMES.find_matches_as_indexes(piece)
    return [start for _, start, _ in hits[:_LOOKS] + hits[_LOOKS:][-_LOOKS:]]


class Excerpts:
    """Of one file. An exception that comes again is kept where it came first, and where it came last."""

    def __init__(self, file: int) -> None:
        self._file = file
        self._first: dict[bytes, Excerpt] = {}
        self._last: dict[bytes, Excerpt] = {}

    def __iter__(self) -> Iterator[Excerpt]:
        return iter(sorted({*self._first.values(), *self._last.values()}))

    def add(self, piece: bytes, starts: list[int], line_number: int, previous: bytes) -> None:
        """`line_number` is that of the piece's first line, and `previous` the end of the piece before."""
        messages = {at: _NUMBER.sub(b"", piece[at : at + _MESSAGE_BYTES].partition(b"\n")[0]) for at in starts}
        earliest = {message: at for at, message in reversed(messages.items()) if message not in self._first}
        latest = {message: at for at, message in messages.items()}
        firsts = sorted(earliest.values())[: _KEPT - len(self._first)]
        lasts = sorted(latest.values())[-_KEPT:]
        counted = 0
        for at in sorted({*firsts, *lasts}):
            line_number += piece.count(b"\n", counted, at)
            counted, message = at, messages[at]
            before = piece[at - BEFORE : at] if at >= BEFORE else (previous + piece[:at])[-BEFORE:]
            excerpt = Excerpt(self._file, line_number, message, before, piece[at : at + _AFTER])
            if at in firsts:
                self._first[message] = excerpt
            self._last.pop(message, None)
            self._last[message] = excerpt
        self._last = dict(list(self._last.items())[-_KEPT:])
