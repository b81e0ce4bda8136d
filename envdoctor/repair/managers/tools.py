"""Runs a package manager's own program."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence

from envdoctor.repair.changes import CannotRepair

_NAME = re.compile(r"\w[\w.-]*", re.ASCII)
_VERSION = re.compile(r"\d[\w.+!]*", re.ASCII)
_LONGEST_REASON = 600


class Refusal(CannotRepair):
    """The program ran, and failed."""


def run(command: Sequence[str], folder: str | None = None, variables: Mapping[str, str] | None = None) -> str:
    """Returns what it printed."""
    # Some run the environment's Python, which must leave no bytecode there.
    quiet = {**(os.environ if variables is None else variables), "PYTHONDONTWRITEBYTECODE": "1", "NO_COLOR": "1"}
    done = subprocess.run(
        command, cwd=folder, env=quiet, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
    )
    if done.returncode:
        lines = (line for line in (done.stderr.strip() or done.stdout).splitlines() if not line.startswith("Using "))
        said = " ".join(re.sub(r"[×╰├│└─▶]", " ", " ".join(lines)).split())
        raise Refusal(f"`{os.path.basename(command[0])} {command[1]}` failed: {said[:_LONGEST_REASON].rstrip('.')}.")
    return done.stdout


def specification(name: str, operator: str = "", version: str = "") -> str:
    """One argument for a command. A name comes from a package's metadata, and must not pass for an option."""
    if not _NAME.fullmatch(name) or (operator and not _VERSION.fullmatch(version)):
        raise CannotRepair(f"{name + operator + version!r} is not a package's name and version.")
    return name + operator + version
