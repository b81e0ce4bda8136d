"""Reads pasted tool output into the facts that it shows, and has those judged."""

from msgspec.structs import asdict

from envdoctor.inputs.pasted.dockerfile import read_pins
from envdoctor.inputs.pasted.package_lists import read_package_lists
from envdoctor.inputs.pasted.patterns import package_pattern, single_spaced
from envdoctor.model.facts import Facts, Package, Platform
from envdoctor.model.findings import Pasted
from envdoctor.model.matrix import Matrix
from envdoctor.model.notes import Notes, agreed, agreed_values
from envdoctor.model.observations import ALL_OBSERVATIONS
from envdoctor.registry.composition import make_facts
from envdoctor.registry.lookup import paste_readers
from envdoctor.registry.matrix_file import load_matrix


def judged_tool_output(text: str) -> Pasted:
    """The findings of `check`'s rules on what a text shows, and the architectures of the devices that it names."""
    matrix = load_matrix()
    notes = take_notes(text, matrix)
    facts = facts_of(notes, matrix)
    architectures = tuple(
        dict.fromkeys(name for part in notes.sections.values() for name in part.architectures(matrix))
    )
    if not facts.packages:  # A driver's table alone shows no fault, and the rules are slow to load
        return Pasted((), architectures)
    from envdoctor.judging.judgement import judge

    return Pasted(judge(facts, matrix).findings, architectures)


def take_notes(text: str, matrix: Matrix) -> Notes:
    """Runs every reader over a text. The general ones go first, so that a folder's own can refine what they noted."""
    text = single_spaced(text)
    notes, package = Notes(), package_pattern(matrix)
    read_package_lists(text, package, notes)
    read_pins(text, package, notes)
    for read in paste_readers():
        read(text, notes)
    return notes


def facts_of(notes: Notes, matrix: Matrix) -> Facts:
    """The facts that the notes establish. Any paste may be an excerpt, so it makes no observation whole."""
    from_conda = {row.package for row in notes.conda_rows}
    packages = {
        name: Package(version, "conda" if name in from_conda else None) for name, version in notes.versions().items()
    }
    platform = Platform(
        agreed(notes.system), agreed(notes.machine), agreed(notes.python), agreed_values(notes.variables)
    )
    sections = [asdict(part.facts(notes, matrix)) for part in notes.sections.values()]
    fields = {name: value for section in sections for name, value in section.items()}
    return make_facts(unobserved=ALL_OBSERVATIONS, platform=platform, packages=packages, **fields)
