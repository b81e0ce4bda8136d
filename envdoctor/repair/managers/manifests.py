"""Reads and edits the standard lists of requirements in a pyproject.toml, and keeps its comments and layout."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
from packaging.markers import Marker
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from tomlkit.exceptions import TOMLKitError

from envdoctor.repair.changes import CannotRepair

Document = Any  # tomlkit's tables, which act as dictionaries and lists
_NEEDED_TO_LOCK = {"version", "dependencies", "optional-dependencies", "requires-python"}


class Line(NamedTuple):
    """A requirement, and its place in one of a document's lists."""

    requirement: Requirement
    lines: list[str]
    number: int

    @property
    def name(self) -> str:
        return canonicalize_name(self.requirement.name)

    def set(self, versions: str, only_for: str | None = None) -> None:
        """Keeps its extras and its marker. With `only_for`, a Python's minor version, others keep the old range."""
        old = self.requirement
        self.lines[self.number] = with_versions(old, versions, only_for)
        if only_for:
            self.lines.append(with_versions(old, f" @ {old.url} " if old.url else str(old.specifier), only_for, "!="))


def with_versions(old: Requirement, versions: str, python: str | None = None, operator: str = "==") -> str:
    extras = f"[{','.join(sorted(old.extras))}]" if old.extras else ""
    return marked(old.name + extras + versions, old.marker, python, operator)


def marked(requirement: str, marker: Marker | None, python: str | None, operator: str = "==") -> str:
    conditions = [f"({marker})" if python else str(marker)] if marker else []
    conditions += [f"python_version {operator} '{python}'"] if python else []
    return f"{requirement}; " + " and ".join(conditions).replace('"', "'") if conditions else requirement


def load(path: str) -> Document:
    try:
        # Without a last line end, older releases of tomlkit would add a key to that very line.
        return tomlkit.parse(Path(path).read_bytes().decode("utf-8-sig").removesuffix("\n").removesuffix("\r") + "\n")
    except (TOMLKitError, UnicodeDecodeError) as error:
        raise CannotRepair(f"{path} is not valid TOML: {error}.") from None


def dump(document: Document, path: str) -> bytes:
    """With the line ends of the file that it came from."""
    text, original = tomlkit.dumps(document).replace("\r\n", "\n"), Path(path).read_bytes()
    text = text if original.endswith(b"\n") else text.removesuffix("\n")
    return text.replace("\n", "\r\n" if b"\r\n" in original else "\n").encode()


def table(document: Document, *keys: str) -> Document:
    """Empty where there is none."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def made_table(document: Document, *keys: str) -> Document:
    for number, key in enumerate(keys, 1):
        if key not in document:
            is_inline = isinstance(document, tomlkit.items.InlineTable)
            document[key] = tomlkit.inline_table() if is_inline else tomlkit.table(number < len(keys))
        document = document[key]
    return document


def made_list(parent: Document, key: str) -> Document:
    if key not in parent:
        parent[key] = []
    return parent[key]


def inline(**fields: object) -> Document:
    entry = tomlkit.inline_table()
    entry.update(fields)
    return entry


def applies(marker: Marker | str | None, python: str) -> bool:
    """Whether a marker holds on this machine, under that version of Python."""
    facts = {"python_full_version": python, "python_version": minor(python), "sys_platform": sys.platform}
    try:
        return not marker or Marker(str(marker)).evaluate({**facts, "extra": ""})
    except (ValueError, KeyError):
        return False


def minor(python: str) -> str:
    return ".".join(python.split(".")[:2])


def parsed(text: object, python: str) -> Requirement | None:
    """None for what is no requirement, or one for another platform."""
    try:
        requirement = Requirement(str(text))
    except InvalidRequirement:
        return None
    return requirement if applies(requirement.marker, python) else None


def lines_in(lists: list[Any], python: str) -> Iterator[Line]:
    """The last first, so that deleting one leaves the numbers of those to come as they are."""
    for lines in lists:
        for number, text in reversed(list(enumerate(lines if isinstance(lines, list) else ()))):
            if requirement := parsed(text, python):
                yield Line(requirement, lines, number)


def delete(lines: Iterable[Line], entries: Iterable[tuple[Document, str | int]] = ()) -> None:
    """`entries` are those of a tool's own tables, each as what holds it and its key there."""
    for line in lines:
        del line.lines[line.number]
    for holder, key in entries:
        del holder[key]


def standard_lists(document: Document) -> list[Any]:
    extras, groups = table(document, "project", "optional-dependencies"), table(document, "dependency-groups")
    return [table(document, "project").get("dependencies"), *extras.values(), *groups.values()]


def needs_a_build(folder: str) -> bool:
    """Whether only its build backend can tell a source folder's version and requirements."""
    path = os.path.join(folder, "pyproject.toml")
    project = table(load(path), "project") if os.path.isfile(path) else {}
    return not project or not _NEEDED_TO_LOCK.isdisjoint(project.get("dynamic", ()))
