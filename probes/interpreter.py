"""The examined interpreter, as seen from inside it, with none of its packages imported."""

from __future__ import annotations

import os
import sys
from typing import Sequence

from envdoctor.probes import Observation, probe
from envdoctor.probes.files import read, search

HALF_DONE_REPAIR = os.path.join(".envdoctor", "pending")


@probe("python", "The examined interpreter")
def observe(modules: Sequence[str]) -> Observation:
    """`modules` are those to look for."""
    if sys.version_info < (3, 8):  # noqa: UP036  The examined interpreter may be any
        raise RuntimeError(f"it is Python {sys.version.split()[0]}")
    if sys.prefix != sys.base_prefix:
        kind = "venv"
    else:
        kind = "conda" if os.path.isdir(os.path.join(sys.prefix, "conda-meta")) else "system"
    standard_library = os.path.dirname(os.__file__)
    return {
        "executable": sys.executable,
        "version": ".".join(map(str, sys.version_info[:3])),
        "prefix": sys.prefix,
        "kind": kind,
        "base_prefix": sys.base_prefix,
        "search_path": [entry for entry in sys.path if os.path.isdir(entry) or is_zipped_egg(entry)],
        "modules": {name: origin for name, origin in zip(modules, map(origin_of, modules)) if origin},
        "made_by_uv": bool(search(r"^(uv) *=", read(sys.prefix, "pyvenv.cfg"))),
        "has_ensurepip": os.path.isfile(os.path.join(standard_library, "ensurepip", "__init__.py")),
        "is_half_repaired": os.path.exists(os.path.join(sys.prefix, HALF_DONE_REPAIR, "journal")),
        "externally_managed": kind == "system" and os.path.exists(os.path.join(standard_library, "EXTERNALLY-MANAGED")),
    }


def is_zipped_egg(path: str) -> bool:
    return path.endswith(".egg") and os.path.isfile(path)


def origin_of(name: str) -> str | None:
    """Asking the import system finds editable installs too. A bare folder of that name has no origin."""
    from importlib.util import find_spec

    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return None
    return spec.origin if spec else None
