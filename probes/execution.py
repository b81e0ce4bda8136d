"""Turns one call of a probe into a timed result that can cross a process boundary."""

from __future__ import annotations

import os
import sys
import time
from typing import Any

from envdoctor.probes import REGISTRY, Broke, Observation, Skip, probe

_TRACEBACK_FRAMES = 4


def execute(
    probe_id: str, source: str, arguments: dict[str, Any], caught: type[BaseException] = Exception
) -> Observation:
    started = time.perf_counter()
    try:
        load(source)
        observed = REGISTRY[probe_id].function(**arguments)
        observed = {} if observed is None else observed
        if not isinstance(observed, dict):
            raise TypeError(f"a probe returns a dict or None, not {type(observed).__name__}")
        result = {key: observed.pop(key) for key in ("note", "comparisons", "problem") if key in observed}
        result.update(outcome="ok", data=observed)
    except Skip as reason:
        result = {"outcome": "skipped", "note": str(reason)}
    except Broke as broke:
        result = {"outcome": "raised", "note": _note_of(broke.error), "data": broke.observed}
    except caught as error:
        import traceback

        result = {"outcome": "raised", "note": _note_of(error), "output": traceback.format_exc(-_TRACEBACK_FRAMES)}
    return {**result, "seconds": round(time.perf_counter() - started, 4)}


def _note_of(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".strip()


def load(source: str) -> None:
    """Import a module, given by name or as a file, so that its probes register."""
    if source in sys.modules:
        return
    if not os.path.isabs(source):
        __import__(source)
        return
    from importlib.machinery import SourceFileLoader
    from types import ModuleType

    module = sys.modules[source] = ModuleType(source)
    module.__file__ = source
    SourceFileLoader(source, source).exec_module(module)


@probe("plugin", "Loads a plug-in and lists its probes")
def list_plugin(plugin: str) -> Observation:
    load(plugin)
    added = [entry for entry in REGISTRY.values() if not entry.is_built_in]
    registers = "envdoctor.plugin" in sys.modules
    if not (added or registers):
        raise ValueError("it defines no function marked with @probe")
    return {
        "registers": registers,
        "probes": [
            {"id": id, "title": title, "on_device": on_device, "file": sys.modules[function.__module__].__file__}
            for id, title, function, on_device in added
        ],
    }
