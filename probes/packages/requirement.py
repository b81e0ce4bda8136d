"""What a package's requirement lines ask for under the examined interpreter."""

from __future__ import annotations

import re
from typing import Collection, Iterable, Iterator, NamedTuple

_ONLY_FOR_AN_EXTRA = re.compile(r""";\s*(?:(?:\(.*\)|(?:(?! or ).)*) and )?extra\s*==\s*['"]([\w.-]+)['"]\s*$""")


class Requirement(NamedTuple):
    name: str  # Canonical
    versions: str  # Such as ">=2.4,<3", or empty for any
    extras: Collection[str]


def canonical(name: str) -> str:
    """The one spelling of a package's or an extra's name."""
    return re.sub(r"[-_.]+", "-", name).lower()


def name_in(line: str) -> str:
    """The package that a requirement line is about."""
    return canonical(re.split(r"[^\w.-]", line, maxsplit=1)[0])


def range_in(line: str) -> str:
    """The versions that a requirement line asks for, such as ">=2.4,<3"."""
    return ",".join(re.findall(r"[<>=!~]=?=?[\w.*+!]+", line.partition(";")[0].partition("@")[0].replace(" ", "")))


def is_of_an_extra(line: str) -> bool:
    return "extra" in line.partition(";")[2]


def applicable(lines: Iterable[str], python_version: str, extras: Collection[str] = ()) -> dict[str, Requirement]:
    """The requirements that hold under that Python on this machine, by name. Lines for one package are merged."""
    needed: dict[str, Requirement] = {}
    wanted = set(map(canonical, extras))
    for line in lines:
        only_for = _ONLY_FOR_AN_EXTRA.search(line)
        if only_for and canonical(only_for[1]) not in wanted:  # Parsing is slow, and most lines are of this kind
            continue
        from packaging import requirements as parser  # Slow to import. Only the doctor's own interpreter gets here

        try:
            parsed = parser.Requirement(line)
            # An extra that the line does not mention cannot change what its marker says.
            settings = [
                _markers(python_version, extra) for extra in ("", *extras) if canonical(extra) in canonical(line)
            ]
            if parsed.marker and not any(map(parsed.marker.evaluate, settings)):
                continue
        except (ValueError, KeyError):  # Old releases have ranges such as ">=1.9.*", of which the name still holds
            bare = re.fullmatch(r"([A-Za-z0-9][\w.-]*(?<![_.-]))[^;]*", line, re.ASCII)
            if bare is None:
                continue
            parsed = parser.Requirement(bare[1])
        name = canonical(parsed.name)
        earlier = needed.get(name, Requirement(name, "", ()))
        needed[name] = Requirement(name, str(parsed.specifier & earlier.versions), {*earlier.extras, *parsed.extras})
    return needed


def _markers(python_version: str, extra: str) -> dict[str, str]:
    """The variables in which the examined interpreter differs from the doctor's, on the same machine."""
    return {
        "extra": extra,
        "python_version": ".".join(python_version.split(".")[:2]),
        "python_full_version": python_version,
        "implementation_version": python_version,
    }


def lines_of_an_egg(text: str) -> Iterator[str]:
    """The lines of an egg's requires.txt, with each [extra:marker] heading turned into a marker on those below it."""
    conditions: list[str] = []
    for line in map(str.strip, text.splitlines()):
        if line.startswith("["):
            extra, _, marker = line.strip("[]").partition(":")
            conditions = [f"({marker})"] if marker else []
            if extra:
                conditions.append(f'extra == "{extra}"')
        elif line and not line.startswith("#"):
            yield f"{line} ; {' and '.join(conditions)}" if conditions else line
