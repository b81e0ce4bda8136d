"""Keeps what a run compiles in its scratch folder, so that no file is compiled twice.

uv installs no bytecode, and the doctor may write none. PYTHONPYCACHEPREFIX would hide the bytecode that pip did write.
"""

from __future__ import annotations

import _imp
import marshal
import os
from importlib.machinery import SourceFileLoader
from importlib.util import source_hash
from typing import Any


def keep_in(folder: str) -> None:
    import fcntl

    compile_source = SourceFileLoader.source_to_code

    def source_to_code(loader: SourceFileLoader, data: Any, path: Any, *more: Any, **options: Any) -> Any:
        def compiled() -> Any:
            return compile_source(loader, data, path, *more, **options)

        if type(loader) is not SourceFileLoader:  # A subclass may rewrite the code
            return compiled()
        name = source_hash(data).hex()  # Not by its path: a repair sees one file in many places
        code = None
        try:
            with open(f"{folder}/{name}", "a+b", buffering=0) as file:
                fcntl.flock(file, fcntl.LOCK_EX)  # Another worker may be compiling it just now
                file.seek(0)
                if kept := file.read():
                    code = marshal.loads(kept)
                    _imp._fix_co_filename(code, os.fspath(path))  # type: ignore[attr-defined]
                    return code
                code = compiled()
                file.write(marshal.dumps(code))
        except (OSError, EOFError):  # The folder is full, or a worker was killed while it wrote
            pass
        return code or compiled()

    SourceFileLoader.source_to_code = source_to_code  # type: ignore[method-assign, assignment]
