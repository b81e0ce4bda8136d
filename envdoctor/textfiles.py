"""Reading the files that users name, and writing the ones they ask for."""

import codecs
import contextlib
import os
import re
import sys
from typing import BinaryIO

from envdoctor.errors import UsageError

_LARGEST_FILE = 256 << 20  # 1,024 nodes with eight GPUs each, no two of them alike, need about 180 MB
_FENCE = rb"```\w*|\{(?:code|noformat)(?::[^}\n]*)?\}"  # Markdown's and Jira's


def encoding_of(start: bytes) -> str:
    """PowerShell's `>` writes UTF-16, and says so in the first two bytes. All else is UTF-8."""
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def shown_name(path: str) -> str:
    """A file's name may hold bytes that are not UTF-8, which JSON cannot."""
    return os.fsencode(path).decode(errors="replace")


def open_bytes(path: str) -> contextlib.AbstractContextManager[BinaryIO]:
    return contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb")


def read_text(path: str) -> str:
    return bytes(read_utf8(path)).decode(errors="replace")


def read_utf8(path: str) -> memoryview:
    """A file's text without what a ticket adds around it. A large, clean file is held once and never copied."""
    try:
        with open_bytes(path) as file:
            too_large = os.fstat(file.fileno()).st_size > _LARGEST_FILE
            # A pipe tells no size, and a read takes as much memory as it asks for.
            content = bytearray()
            while not too_large and (block := file.read(1 << 20)):
                content += block
                too_large = len(content) > _LARGEST_FILE
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    if too_large:
        raise UsageError(f"{path} is larger than the limit of {_LARGEST_FILE >> 20} MiB")
    if not content.isascii():
        text = content.decode(encoding_of(bytes(content[:2])), errors="replace")
        content = bytearray(text.replace("\xa0", " ").encode())  # A web page's indent
    fenced = re.fullmatch(rb"\s*(?:%s)\s(.*)(?:%s)\s*" % (_FENCE, _FENCE), content, re.DOTALL)
    return memoryview(content)[slice(*fenced.span(1)) if fenced else slice(None)]


def ensure_writable(path: str) -> None:
    """Fail now rather than after the examination. Only trying tells: root passes os.access() even in /proc."""
    if os.path.exists(path) and not os.path.isfile(path):
        raise UsageError(f"cannot write {path}: it is not a plain file; --json and --markdown print to stdout")
    draft = _draft_of(path)
    try:
        open(draft, "x").close()
        os.unlink(draft)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error


def write_atomically(path: str, text: str | bytes) -> None:
    draft = _draft_of(path)
    try:
        with open(draft, "xb") as file:
            if os.path.exists(path):
                os.chmod(draft, os.stat(path).st_mode)  # A private report stays private
            file.write(text.encode() if isinstance(text, str) else text)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, os.path.realpath(path))
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)


def _draft_of(path: str) -> str:
    return os.path.join(os.path.dirname(os.path.realpath(path)), f".envdoctor-{os.urandom(6).hex()}.tmp")
