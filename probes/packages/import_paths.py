"""Which native modules an import cannot do without, read from the source.

Only statements that always run count: those at the margin, and those of a `try` whose handlers all raise. Patterns find
them, since parsing a large package's source would take as long as importing it.
"""

from __future__ import annotations

import os
import re
from typing import Iterable, Iterator, Mapping

from envdoctor.probes.files import read

_STRING_OR_COMMENT = re.compile(r'""".*?"""|\'\'\'.*?\'\'\'|#[^\n]*', re.DOTALL)
_BLOCK = r"(?:\n(?:[ \t].*)?(?=\n|\Z))+"
_TRY = re.compile(rf"^try: *({_BLOCK})((?:\nexcept\b.*(?:{_BLOCK})?)+)", re.MULTILINE)
_IMPORT = re.compile(r"^(?:from +([\w.]+) +)?import\b *(\([^)]*\)|(?:\\\n|[^\n;])*)", re.MULTILINE)


def native_modules_loaded(modules: Iterable[str], roots: Mapping[str, str], native: Mapping[str, str]) -> list[str]:
    """The files of those `native` modules, which are given by name, that importing `modules` always loads.

    `roots` has the folder of each top-level package to read. Imports of any other are not followed.
    """
    loaded, pending, seen = [], list(modules), set()
    for module in pending:
        root = roots.get(module.partition(".")[0])
        if module in seen or root is None:
            continue
        seen.add(module)
        parent, _, own = module.rpartition(".")
        pending.append(parent)
        path = os.path.join(root, *module.split("."))
        if os.path.isfile(f"{path}/__init__.py"):
            pending += _always_imported(read(path, "__init__.py"), module)
            if f"{module}.{own}" in native:  # A package that is a shell around its namesake, as cv2 is
                pending.append(f"{module}.{own}")
        elif module in native:
            loaded.append(native[module])
        else:
            pending += _always_imported(read(f"{path}.py"), parent)
    return loaded


def _always_imported(source: str, package: str) -> Iterator[str]:
    """The modules that a file of a package imports. A name that is taken from a module may be one too."""
    source = _TRY.sub(_body_unless_guarded, _STRING_OR_COMMENT.sub("", source))
    for origin, listed in _IMPORT.findall(source):
        names = [words[0] for part in listed.split(",") if (words := re.findall(r"[\w.]+", part))]
        if not origin:
            yield from names
            continue
        if level := len(origin) - len(origin.lstrip(".")):
            origin = f"{package.rsplit('.', level - 1)[0]}.{origin[level:]}".rstrip(".")
        yield origin
        yield from (f"{origin}.{name}" for name in names)


def _body_unless_guarded(statement: re.Match[str]) -> str:
    """The body of a `try`, moved to the margin, if each of its handlers raises whatever happens."""
    body, handlers = statement[1], statement[2].split("\nexcept")[1:]
    indent = re.search(r"\n([ \t]+)\S", body)
    if indent and all(f"\n{indent[1]}raise" in handler for handler in handlers):
        return body.replace(f"\n{indent[1]}", "\n")
    return ""
