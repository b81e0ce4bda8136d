"""A log as people bring it, turned into pieces of UTF-8."""

import codecs
import itertools
import zlib
from collections.abc import Iterator
from typing import IO

from envdoctor.errors import UsageError
from envdoctor.inputs.logs.exports import log_in, reader_for
from envdoctor.textfiles import encoding_of, open_bytes

PIECE_BYTES = 2 << 20
_GZIP = b"\x1f\x8b"
_OTHER_ARCHIVES = (b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"PK\x03\x04")  # bzip2, xz, Zstandard, zip
_TAR_MARKS, _TAR_MARK_OFFSET = (b"ustar\0", b"ustar  \0"), 257  # POSIX's and GNU's
_CONTROLS = bytes(code for code in range(1, 32) if code not in b"\a\b\t\n\v\f\r\x1b")
_MOST_CONTROLS = 0.04  # Random bytes have 9%
_SAMPLE_BYTES = 64 << 10
_PIECES_OF_AN_EXPORT = 32  # It is read whole, so a larger one is searched as it is


class BinaryFileError(UsageError):
    """The file holds no text."""


def pieces_of(path: str) -> Iterator[bytes]:
    """At least one piece, which may be empty."""
    try:
        with open_bytes(path) as file:
            yield from _unpacked(_as_utf8(path, _read(file)))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except zlib.error as error:
        raise UsageError(f"cannot read {path}: its compression is corrupt") from error


def pieces_of_text(text: str) -> Iterator[bytes]:
    """At least one piece, which may be empty."""
    starts = range(0, len(text) or 1, PIECE_BYTES)
    return _unpacked(text[start : start + PIECE_BYTES].encode(errors="replace") for start in starts)


def _as_utf8(path: str, pieces: Iterator[bytes]) -> Iterator[bytes]:
    first = next(pieces, b"")
    if first.startswith(_OTHER_ARCHIVES):
        raise BinaryFileError(f"cannot read {path}: it is compressed, and only gzip is read; unpack it first")
    if first.startswith(_GZIP):
        pieces = _unzipped(first, pieces)
        first = next(pieces, b"")
    if first.startswith(_TAR_MARKS, _TAR_MARK_OFFSET):
        raise BinaryFileError(f"cannot read {path}: it is a tar archive; unpack it and give the folder")
    if encoding_of(first) == "utf-16":
        decoder = codecs.getincrementaldecoder("utf-16")(errors="replace")
        first, pieces = decoder.decode(first).encode(), (decoder.decode(piece).encode() for piece in pieces)
    if _is_binary(first):
        raise BinaryFileError(f"cannot read {path}: it is a binary file, not a log")
    for piece in itertools.chain([first.removeprefix(codecs.BOM_UTF8)], pieces):
        yield piece.replace(b"\0", b"")  # PowerShell's >> appends UTF-16 to any file


def _is_binary(start: bytes) -> bool:
    """NUL does not tell: logs have it too, from UTF-16 and from the holes that a crash leaves."""
    sample = start[:_SAMPLE_BYTES].replace(b"\0", b"")
    return len(sample) - len(sample.translate(None, _CONTROLS)) > _MOST_CONTROLS * len(sample)


def _unpacked(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """The log itself, if an export holds it, with lines that end in LF."""
    first = next(pieces)
    if reader := reader_for(first):
        export = b"".join([first, *itertools.islice(pieces, _PIECES_OF_AN_EXPORT - 1)])
        log = log_in(export, reader)
        first = log[:PIECE_BYTES]
        rest = (log[start : start + PIECE_BYTES] for start in range(PIECE_BYTES, len(log), PIECE_BYTES))
        pieces = itertools.chain(rest, pieces)
    pieces = itertools.chain([first], pieces)
    # Beside LF, a CR only redraws a progress bar, and grep and sed count no line for it.
    if b"\r" not in first or b"\n" in first.rstrip():
        return pieces
    return (piece.replace(b"\r\n", b"\n").replace(b"\r", b"\n") for piece in pieces)


def _read(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(PIECE_BYTES), b"")


def _unzipped(first: bytes, rest: Iterator[bytes]) -> Iterator[bytes]:
    """Unlike the gzip module, this keeps what a cut-off file holds: a killed job's log often is one."""
    stream, pending = zlib.decompressobj(wbits=31), first
    while pending:
        if piece := stream.decompress(pending, PIECE_BYTES):
            yield piece
        pending = stream.unconsumed_tail
        if stream.eof:  # Rotated logs are joined end to end
            stream, pending = zlib.decompressobj(wbits=31), stream.unused_data.lstrip(b"\0")
        pending = pending or next(rest, b"")
