"""Pieces of the readers' patterns. Each repeat is bounded, so that time is linear in the text."""

import re

from envdoctor.model.matrix import Matrix

NUMBER = r"\d{1,6}(?:\.\d{1,6}){1,3}"
VERSION = rf"{NUMBER}(?:[\w.+]{{0,60}}\w)?"


def package_pattern(matrix: Matrix) -> str:
    """The pattern for the packages whose versions are read from a paste."""
    names = [name for group in matrix.package_groups if group.in_pastes for name in group.names]
    return f"(?:{'|'.join(map(name_pattern, names))})"


def single_spaced(text: str) -> str:
    """Tickets often collapse runs of spaces, so the readers know that form alone."""
    return re.sub(r"[ \t\xa0]{2,}|[\t\xa0]", " ", text)


def name_pattern(name: str) -> str:
    """The pattern for a name of the matrix. Installers write it with either of - and _."""
    return "[-_]".join(map(re.escape, name.split("-"))).replace(r"\*", r"[\w-]{1,30}")
