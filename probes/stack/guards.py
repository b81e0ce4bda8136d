"""Keeps imported packages off the network, away from installers, and inside a scratch folder.

An audit hook sees what goes through Python. Native code that calls the system itself is beyond it.
This file imports nothing of the doctor's, since the children of a guarded process run it by its path.
"""

from __future__ import annotations

import errno
import os
import re
import sys
from typing import Any, Callable

VARIABLE = "ENVDOCTOR_SCRATCH"
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_FETCHER = re.compile(
    r"(^|[\s/\\;&|(\"']|-m)(pip[\d.]*x?|ensurepip|uvx?|conda|(micro)?mamba|apt(-get)?|dnf|yum|npm|npx|curl|wget)"
    r"(\.exe)?[\"']?(\s|$)|\bgit(\.exe)?\s.*\b(clone|fetch|pull|ls-remote)\b"
)
_ONLY_ASKS = re.compile(r"[^;&|]*\s(--version|-V|list|show|freeze|info)(\s[^;&|]*)?")
_OWN_ADDRESS = re.compile(r"|localhost|[\d.]+|[\da-fA-F]*:[\da-fA-F:.]*")  # Looking these up asks no server


# By source file, what it was denied of the outside world. It may catch the error, and fail later for that reason.
denied_to: dict[str, str] = {}


class Denied(OSError):
    """An OSError, as offline or on a read-only disk, so that packages take their usual way round it."""

    want = "to write outside a temporary folder"


def _denial(number: int, want: str) -> Denied:
    error = Denied(number, f"envdoctor denies an import that needs {want}")
    error.want = want
    frame: Any = sys._getframe()
    while frame:
        denied_to[frame.f_code.co_filename] = want
        frame = frame.f_back
    return error


def confine(scratch: str, home_overrides: str) -> None:
    """Moves this process's home and working folder into `scratch`, and guards it and its children."""
    import site

    home = os.path.join(scratch, "home")
    os.makedirs(home, exist_ok=True)
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    for name, value in list(os.environ.items()):
        if re.fullmatch(home_overrides, name) and value != scratch:
            del os.environ[name]
    os.environ.update(dict.fromkeys(("HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"), home))
    startup = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
    inherited = [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
    os.environ.update({VARIABLE: scratch, "PYTHONPATH": os.pathsep.join([startup, *inherited])})
    os.environ.update(PIP_NO_INDEX="1", UV_OFFLINE="1")  # For an installer that a script or native code starts
    os.chdir(home)
    add_hook(scratch)


def add_hook(scratch: str) -> None:
    folders = [scratch, os.environ.get("ENVDOCTOR_BYTECODE", scratch), "/dev", "/proc"]
    writable = tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)

    def change(*paths: Any) -> None:
        for path in paths:
            if isinstance(path, (str, bytes, os.PathLike)) and path != os.devnull:
                real = os.path.join(os.path.realpath(os.fsdecode(path)), "")
                if not real.startswith(writable):
                    raise Denied(errno.EROFS, "envdoctor lets no import write here", os.fsdecode(path))

    def change_first(path: Any, *_: Any) -> None:
        change(path)

    def open_file(path: Any, _mode: Any, flags: int) -> None:
        if flags & _WRITING:
            change(path)

    def make_folder(path: Any, *_: Any) -> None:
        if not os.path.isdir(path):  # Otherwise the call fails by itself, as the caller expects
            change(path)

    guards: dict[str, Callable[..., None]] = {
        "open": open_file,
        "os.mkdir": make_folder,
        **dict.fromkeys(("os.remove", "os.rmdir", "os.truncate", "os.chmod", "os.chown", "os.utime"), change_first),
        **dict.fromkeys(("shutil.rmtree", "sqlite3.connect"), change_first),
        **dict.fromkeys(("os.rename", "os.link"), lambda source, target, *_: change(source, target)),
        "os.symlink": lambda _source, target, *_: change(target),
        **dict.fromkeys(("socket.connect", "socket.sendto", "socket.sendmsg"), _reach),
        **dict.fromkeys(("socket.getaddrinfo", "socket.gethostbyname"), _look_up),
        "os.system": _start,
        **dict.fromkeys(("subprocess.Popen", "os.exec", "os.posix_spawn"), lambda _path, words, *_: _start(words)),
        "os.spawn": lambda _mode, _path, words, *_: _start(words),
    }

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in guards:
            guards[event](*arguments)

    sys.addaudithook(hook)


def _reach(_socket: Any, address: Any) -> None:
    """Loopback is closed too, since a proxy may listen there. Windows makes its socket pairs through it."""
    if isinstance(address, tuple) and not sys._getframe(2).f_code.co_name.endswith("socketpair"):
        raise _denial(errno.ENETUNREACH, "the network")


def _look_up(host: Any, *_: Any) -> None:
    name = os.fsdecode(host or "")
    if not _OWN_ADDRESS.fullmatch(name) and name != sys.modules["_socket"].gethostname():
        raise _denial(errno.ENETUNREACH, "the network")


def _start(words: Any) -> None:
    parts = [words] if isinstance(words, (str, bytes, os.PathLike)) else words
    command = " ".join(map(os.fsdecode, parts))
    if _FETCHER.search(command) and not _ONLY_ASKS.fullmatch(command):
        raise _denial(errno.EACCES, "to install or download something")
