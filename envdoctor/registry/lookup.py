"""How the core asks for what is registered. Each question first loads the part of the built-ins that answers it."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

from envdoctor.model.causes import Cause, Layer
from envdoctor.registry.discovery import Part, load_built_ins
from envdoctor.registry.entries import (
    ENTRIES,
    Describer,
    Entries,
    Envelope,
    PasteReader,
    Remedy,
    Rule,
    SignatureSource,
    Subject,
)

if TYPE_CHECKING:  # These bring in the runner, which `explain` does not need
    from envdoctor.registry.interfaces import Framework, Vendor
    from envdoctor.runner.observers import Importer, InstallReader

_LAST = Subject("", sys.maxsize)


def _entries(part: Part) -> Entries:
    load_built_ins(part)
    return ENTRIES


def all_causes() -> dict[str, Cause]:
    return _entries("causes").causes


def causes_by_layer() -> dict[str, Cause]:
    return dict(sorted(all_causes().items(), key=lambda entry: (entry[1].layer, entry[0])))


def layer_of(cause: str) -> Layer:
    """The layer of a cause. A plug-in's probe may name one that it never registered."""
    return all_causes()[cause].layer if cause in all_causes() else Layer.OTHER


def signature_sources() -> list[SignatureSource]:
    return _entries("signatures").signatures


def subject_of(check: str) -> Subject | None:
    return _entries("registration").subjects.get(check.partition(".")[0])


def all_rules() -> dict[str, Rule]:
    """In the order of the report. Each one's `needs` also has the rules that say that they block it."""
    registered = _entries("registration").rules.values()
    rules = {
        rule.id: rule
        for rule in sorted(registered, key=lambda rule: ((subject_of(rule.id) or _LAST).order, rule.order))
    }
    for rule in list(rules.values()):
        for id in rule.blocks:
            rules[id] = rules[id]._replace(needs=(*rules[id].needs, rule.id))
    return rules


def needs_first(rules: Mapping[str, Rule]) -> list[Rule]:
    """The rules, each after all that it needs. Raises ValueError if a need is unknown or goes round in a circle."""
    ordered: dict[str, Rule] = {}

    def place(id: str, waiting: tuple[str, ...]) -> None:
        if id not in rules or id in waiting:
            raise ValueError(f"{waiting[-1]} needs {id}, which {'needs it in turn' if id in rules else 'is no check'}")
        if id not in ordered:
            for need in rules[id].needs:
                place(need, (*waiting, id))
            ordered[id] = rules[id]

    for id in rules:
        place(id, ())
    return list(ordered.values())


def remedy_for(cause: str) -> Remedy | None:
    return _entries("registration").remedies.get(cause)


def envelope_sources() -> list[Envelope]:
    return _entries("registration").envelopes


def vendors() -> list[Vendor]:
    return sorted(_entries("registration").vendors.values(), key=lambda vendor: vendor.order)


def frameworks() -> list[Framework]:
    return list(_entries("registration").frameworks.values())


def framework_names() -> str:
    return " or ".join(framework.id for framework in frameworks())


def describers() -> list[tuple[str, Describer]]:
    """Each with its section of a diff."""
    ordered = sorted(_entries("comparison").describers, key=lambda entry: entry[1])
    return [(section, describe) for section, _, describe in ordered]


def hardware_checks() -> list[str]:
    return _entries("comparison").hardware_checks


def all_paste_marks() -> list[str]:
    return _entries("paste_marks").paste_marks


def paste_readers() -> list[PasteReader]:
    return _entries("tool_output").paste_readers


def install_readers() -> list[InstallReader]:
    return _entries("registration").install_readers


def importers() -> list[Importer]:
    return _entries("registration").importers
