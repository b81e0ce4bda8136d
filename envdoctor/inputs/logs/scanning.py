"""Finds the lines of a log that signatures fit, in one pass and in bounded memory."""

import itertools
import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from operator import itemgetter
from typing import NamedTuple

from envdoctor.inputs.logs.excerpts import BEFORE, Excerpt, Excerpts, find_exceptions
from envdoctor.inputs.logs.wrapping import place_to_cut, unwrapped_near_keywords
from envdoctor.inputs.markup import plain, searchable
from envdoctor.judging.recognition import Match, Signatures
from envdoctor.model.findings import Diagnosis
from envdoctor.runner.threads import Background

Hits = list[tuple[int, int, int]]
Searched = tuple[bytes, Hits, list[int]]  # A piece, its keywords and its exceptions
_REACH = 500  # How far from its keyword a message is read, since a line may be the whole file
_BEFORE, _AFTER = 1500, 600  # The surroundings that a signature's `near` sees
_SHAPE_BYTES = 48
_DIGITS = b"0123456789"
_EXAMPLES_OF_A_SHAPE = 64  # Enough for one from every rank of a node or two
_EXAMPLES_OF_A_KEYWORD = 2000
_LOOKS_IN_A_PIECE = 16
# IPython and rich print the numbered source around each frame, with the messages that were not raised. And code
# that looks for a message has not printed it.
_SOURCE_AROUND = re.compile(r"""[\s│|>]*\d+[\s│]+(raise |assert |if |warnings\.|#|f?["'])|.*\b(el)?if (not )?\(?["']""")
_TOUCHING = 16  # Characters
_MARK = "\ue000".encode()  # A private character, which keeps the hit's place while its line is cleaned
_FLOOD = 1000  # Hits in one piece


class Sighting(NamedTuple):
    file: int
    line_number: int
    line: str
    match: Match
    packages: tuple[str, ...] = ()  # Those whose import it ended
    diagnosis: Diagnosis | None = None  # Of one that a traceback's blame made, and no signature


def scan(
    file: int, pieces: Iterable[bytes], signatures: Signatures, capabilities: Sequence[str]
) -> tuple[list[Sighting], list[Excerpt]]:
    """The lines that fit a signature, and the surroundings of the exceptions."""
    excerpts = Excerpts(file)
    sightings: dict[object, Sighting] = {}
    shapes: Counter[tuple[int, bytes]] = Counter()
    keywords: Counter[int] = Counter()
    line_number, previous = 1, b""
    for piece, hits, exceptions in _searched(_cut_at_line_ends(pieces), signatures):
        excerpts.add(piece, exceptions, line_number, previous)
        counted = 0
        # A keyword that is common in this log still gets a few looks in each piece.
        keywords = Counter(
            {keyword: min(count, _EXAMPLES_OF_A_KEYWORD - _LOOKS_IN_A_PIECE) for keyword, count in keywords.items()}
        )
        for (keyword, shape), start in _by_shape(piece, hits):
            if shapes[keyword, shape] >= _EXAMPLES_OF_A_SHAPE or keywords[keyword] >= _EXAMPLES_OF_A_KEYWORD:
                continue
            shapes[keyword, shape] += 1
            keywords[keyword] += 1
            line_number += piece.count(b"\n", counted, max(counted, start))
            counted = max(counted, start)
            around = plain(
                (previous[-_BEFORE:] + piece[max(0, start - _BEFORE) : start])[-_BEFORE:]
                + piece[start : start + _AFTER]
            )
            line, column = _line_at(piece, start)
            at = range(column - _TOUCHING, column + len(signatures.keywords[keyword]) + _TOUCHING)
            match = signatures.match(line, around, capabilities, at if len(line) > _REACH else None)
            if match and not _SOURCE_AROUND.match(line[: match.text.start() + 1]):
                sightings.setdefault((line_number, match.signature), Sighting(file, line_number, line, match))
        line_number += piece.count(b"\n", counted)
        previous = piece[-BEFORE:]
    return list(sightings.values()), list(excerpts)


def _cut_at_line_ends(pieces: Iterable[bytes]) -> Iterator[bytes]:
    pieces = iter(pieces)
    content = next(pieces, b"")
    for piece in pieces:
        if end := place_to_cut(content, len(content)):
            yield content[:end]
            content = content[end:] + piece
        else:  # Within one enormous line the pieces overlap instead, so that no message is lost in a cut
            yield content
            content = content[-_REACH:] + piece
    yield content


def _searched(pieces: Iterator[bytes], signatures: Signatures) -> Iterator[Searched]:
    """The search is most of the work, so it runs a few pieces ahead, on other cores."""
    ahead: list[Background[Searched]] = []
    for piece in pieces:
        ahead.append(Background(partial(_search, piece, signatures)))
        if len(ahead) > 2:
            yield ahead.pop(0).result()
    yield from (search.result() for search in ahead)


def _search(piece: bytes, signatures: Signatures) -> Searched:
    piece = searchable(piece)
    whole = unwrapped_near_keywords(piece, signatures)
    return whole or piece, signatures.find_keywords(whole) if whole else [], find_exceptions(whole or piece)


def _by_shape(piece: bytes, hits: Hits) -> Iterable[tuple[tuple[int, bytes], int]]:
    """A message that comes again differs only in its numbers. Of a flood, each shape is looked at once."""
    is_flood = len(hits) >= _FLOOD
    if is_flood:
        hits = _in_distinct_lines(piece, hits)
    shaped = [
        ((keyword, piece[max(0, start - _SHAPE_BYTES) : end + _SHAPE_BYTES].translate(None, _DIGITS)), start)
        for keyword, start, end in hits
    ]
    return sorted(dict(reversed(shaped)).items(), key=lambda entry: entry[1]) if is_flood else shaped


def _in_distinct_lines(piece: bytes, hits: Hits) -> Hits:
    """Whole lines are compared without a step of Python for each hit, of which a line may have many."""
    shapes = piece.translate(None, _DIGITS).split(b"\n")
    firsts = sorted(dict(zip(reversed(shapes), reversed(range(len(shapes))), strict=True)).values())
    lengths = list(itertools.accumulate(map(len, piece.split(b"\n")), initial=0))
    bounds = ((lengths[index] + index, lengths[index + 1] + index) for index in firsts)
    end = itemgetter(2)
    return [hit for low, high in bounds for hit in hits[bisect(hits, low, key=end) : bisect(hits, high, key=end)]]


def _line_at(piece: bytes, start: int) -> tuple[str, int]:
    """The line around a hit, and the hit's column. A line of JSON or of a progress bar may be many of the program's."""
    before = piece[max(0, start - _REACH) : start].rpartition(b"\n")[2]
    raw = before + _MARK + piece[start : start + _REACH].partition(b"\n")[0]
    is_cut_json = len(before) == _REACH and re.search(rb"\\n\s", raw)
    left, _, right = plain(b'":"\\n' + raw if is_cut_json else raw).partition(_MARK.decode())
    left = left.rpartition("\n")[2]
    return left + right.partition("\n")[0], len(left)
