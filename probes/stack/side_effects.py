"""What an import does to its process that could make another package pass or fail in a fork of it."""

from __future__ import annotations

import sys
import threading
from itertools import islice
from types import ModuleType


class SideEffects:
    def __init__(self) -> None:
        self._threads = set(threading.enumerate())
        modules = (module for module in list(sys.modules.values()) if type(module) is ModuleType)
        self._sizes = [(vars(module), len(vars(module))) for module in modules]

    def found(self) -> str | None:
        """The first since this was made."""
        if set(threading.enumerate()) - self._threads:
            return "a thread"
        for names, size in self._sizes:
            if len(names) > size:
                for name, value in list(islice(names.items(), size, None)):
                    if _is_a_patch(str(names.get("__name__")), name, value):
                        return f"{names['__name__']}.{name}"
        return None


def _is_a_patch(module: str, name: str, value: object) -> bool:
    """As in `numpy.float = float`. A lazy module also gains names, but those are its own package's."""
    if name.startswith("_") or not callable(value):
        return False
    is_its_own = str(getattr(value, "__module__", "")).partition(".")[0] == module.partition(".")[0]
    return not (is_its_own and getattr(value, "__name__", name) == name and module != "collections")
