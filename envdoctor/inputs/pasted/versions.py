"""The versions that a text gives for the few packages that a traceback names."""

import re
from collections.abc import Collection

from envdoctor.inputs.pasted.package_lists import read_package_lists
from envdoctor.inputs.pasted.patterns import VERSION, name_pattern, single_spaced
from envdoctor.model.notes import Notes, add

# `transformers env` and its like, pip's two reports of what is there, and a package's own complaint.
_STATEMENTS = (
    r"(?m)^[-*> ]{{0,6}}`?({package})`? version(?: \([^)\n]{{1,20}}\))?: ({version})",
    r"Requirement already satisfied: ({package})(?![\w-])[^\n]{{0,400}} \(({version})\)",
    r"but (?:you have|found) ({package})(?: |==)({version})",
)


def versions_in(text: str, packages: Collection[str]) -> dict[str, str]:
    """Those for which the text gives one version, and only one."""
    lowered = text.lower().replace("_", "-")
    rows = zip(text.split("\n"), lowered.split("\n"), strict=True)
    # A label such as "Name:" has its version on the next line.
    text = single_spaced("\n".join(row for row, low in rows if "version" in low or any(n in low for n in packages)))
    notes, package = Notes(), f"(?:{'|'.join(map(name_pattern, packages))})"
    read_package_lists(text, package, notes)
    found = [
        pair
        for statement in _STATEMENTS
        for pair in re.findall(statement.format(package=package, version=VERSION), text, re.IGNORECASE)
    ]
    for installed in re.findall(r"Successfully installed( .*)", text):
        found += re.findall(rf" ({package})-({VERSION})", installed, re.IGNORECASE)
    for name, version in found:
        add(notes.listed, name, version)
    return notes.versions()
