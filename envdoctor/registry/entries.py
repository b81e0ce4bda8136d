"""What built-ins and plug-ins register. An id that is given twice is a ValueError."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import msgspec

from envdoctor.model.actions import Action, validate_actions
from envdoctor.model.causes import Cause, Layer
from envdoctor.model.context import Context
from envdoctor.model.descriptions import Lines
from envdoctor.model.facts import Facts
from envdoctor.model.findings import Fix, Outcome, Support
from envdoctor.model.observations import ALL_OBSERVATIONS, Observation
from envdoctor.model.sections import Section
from envdoctor.model.signature import Signature
from envdoctor.registry.guard import guarded

if TYPE_CHECKING:  # These are slow to import, and `explain` on a plain log does not need them
    from envdoctor.model.notes import Notes
    from envdoctor.registry.interfaces import Framework, Vendor
    from envdoctor.runner.observers import Importer, InstallReader

SectionType = TypeVar("SectionType", bound=type[Section])
Judge = Callable[[Context], Iterable[Outcome]]
Remedy = Callable[[Context], Fix | None]
SomeRemedy = TypeVar("SomeRemedy", bound=Remedy)
Describer = Callable[[Facts, Facts], Lines | None]  # Of one side of a diff, given the other
SignatureSource = Callable[[], Iterable[Signature]]
Envelope = Callable[[Context], Iterable[Support]]
PasteReader = Callable[[str, "Notes"], None]


class Rule(NamedTuple):
    id: str
    title: str
    judge: Judge
    needs: tuple[str, ...] = ()  # While one of these checks fails, this one is skipped
    blocks: tuple[str, ...] = ()  # The checks that need this one, but cannot name it
    order: int = 0  # Within its subject. Equals keep the order in which they were registered
    plugin: str | None = None  # None for a built-in
    reads: tuple[Observation, ...] = ALL_OBSERVATIONS  # Without one of these, it is skipped


class Subject(NamedTuple):
    """The checks whose ids begin with one word. They share a row of the report."""

    title: str
    order: int
    steps: tuple[str, ...] = ()  # When these pass, the checks after them say so better
    labels: Mapping[str, str] = {}  # What goes before the detail of a check that passed


class Entries:
    def __init__(self) -> None:
        self.plugin: str | None = None  # The one that is being loaded
        self.sections: dict[str, type[Section]] = {}
        self.rows: list[dict[str, Any]] = []
        self.causes: dict[str, Cause] = {}
        self.signatures: list[SignatureSource] = []
        self.subjects: dict[str, Subject] = {}
        self.rules: dict[str, Rule] = {}
        self.remedies: dict[str, Remedy] = {}
        self.envelopes: list[Envelope] = []
        self.vendors: dict[str, Vendor] = {}
        self.frameworks: dict[str, Framework] = {}
        self.install_readers: list[InstallReader] = []
        self.importers: list[Importer] = []
        self.describers: list[tuple[str, int, Describer]] = []
        self.hardware_checks: list[str] = []
        self.paste_marks: list[str] = []
        self.paste_readers: list[PasteReader] = []


ENTRIES = Entries()


def _add(table: dict[str, Any], kind: str, id: str, entry: object) -> None:
    if id in table:
        raise ValueError(f"the id {id} is taken by another {kind}")
    table[id] = entry


def section(kind: SectionType) -> SectionType:
    """Adds a class's fields to the facts, to the host's facts or to the matrix, as its base class says."""
    _add(ENTRIES.sections, "section", kind.__name__, kind)
    return kind


def matrix_rows(**tables: list[dict[str, Any]]) -> None:
    """Adds rows to tables of the matrix, written as in a matrix file."""
    ENTRIES.rows.append(tables)


def cause(id: str, layer: Layer, meaning: str, advice: str, actions: tuple[Action, ...] = (), **flags: bool) -> None:
    validate_actions(actions)
    _add(ENTRIES.causes, "cause", id, Cause(layer, meaning, advice, actions, **flags))


def signature(cause: str, *patterns: str, **fields: Any) -> None:
    """Adds a message that names a cause. `fields` are those of a signatures.toml."""
    made = msgspec.convert({"cause": cause, "any": patterns, **fields}, Signature)
    signature_source(lambda: [made])


def signature_source(source: SignatureSource) -> SignatureSource:
    ENTRIES.signatures.append(source)
    return source


def subject(word: str, title: str, order: int, steps: Sequence[str] = (), labels: Mapping[str, str] = {}) -> None:
    _add(ENTRIES.subjects, "subject", word, Subject(title, order, tuple(steps), labels))


def rule(
    id: str,
    title: str,
    needs: Sequence[str] = (),
    *,
    reads: Sequence[Observation] = ALL_OBSERVATIONS,
    blocks: Sequence[str] = (),
    order: int = 0,
) -> Callable[[Judge], Judge]:
    """Makes a check of a function that yields outcomes. One that yields nothing does not apply, and is not shown.

    `reads` are the observations without which it could take what was not seen for absent.
    """
    if unknown := set(reads) - set(ALL_OBSERVATIONS):
        raise ValueError(f"{id} reads {min(unknown)}, which is no observation")

    def register(judge: Judge) -> Judge:
        made = Rule(id, title, judge, tuple(needs), tuple(blocks), order, ENTRIES.plugin, tuple(reads))
        _add(ENTRIES.rules, "check", id, made)
        return judge

    return register


def remedy(*cause_ids: str) -> Callable[[SomeRemedy], SomeRemedy]:
    """Marks the function that fits some causes' fix to a machine. It returns None where the general advice holds."""

    def register(tailor: SomeRemedy) -> SomeRemedy:
        for id in cause_ids:
            _add(ENTRIES.remedies, "remedy", id, tailor)
        return tailor

    return register


def envelope_source(source: Envelope) -> Envelope:
    """Marks a function that says where a build will work."""
    ENTRIES.envelopes.append(source)
    return source


def vendor(kind: type[Vendor]) -> type[Vendor]:
    _add(ENTRIES.vendors, "vendor", kind.id, guarded(kind(), ENTRIES.plugin) if ENTRIES.plugin else kind())
    return kind


def framework(kind: type[Framework]) -> type[Framework]:
    _add(ENTRIES.frameworks, "framework", kind.id, kind())
    return kind


def install_reader(reader: InstallReader) -> InstallReader:
    """Marks a function that reads more of an install's files, once its packages are known."""
    ENTRIES.install_readers.append(reader)
    return reader


def importer(run_imports: Importer) -> Importer:
    """Marks a function that imports packages in a full check. It is given the worker that holds the frameworks."""
    ENTRIES.importers.append(run_imports)
    return run_imports


def describer(section: str, order: int = 0) -> Callable[[Describer], Describer]:
    """Marks a function that gives a machine's lines for a section of a diff, or None where it was not observed."""

    def register(describe: Describer) -> Describer:
        ENTRIES.describers.append((section, order, describe))
        return describe

    return register


def not_looked_at_in_a_build(*check_prefixes: str) -> None:
    ENTRIES.hardware_checks += check_prefixes


def paste_marks(*marks: str) -> None:
    """Adds pieces of text that are signs of pasted tool output. The readers run only on a text that has one."""
    ENTRIES.paste_marks += marks


def paste_reader(reader: PasteReader) -> PasteReader:
    """Marks a function that notes what a pasted text states."""
    ENTRIES.paste_readers.append(reader)
    return reader
