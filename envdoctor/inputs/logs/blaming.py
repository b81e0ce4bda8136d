"""Blames a log's tracebacks as `check` blames a failed import, and makes sightings of those that stand."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from envdoctor.inputs.logs.attribution import Certainty, certainty_of, is_importing, is_known, with_demand
from envdoctor.inputs.logs.failures import failure_of
from envdoctor.inputs.logs.scanning import Sighting
from envdoctor.inputs.logs.survival import fate_of
from envdoctor.inputs.logs.tracebacks import PrintedError, Traceback
from envdoctor.inputs.pasted.versions import versions_in
from envdoctor.judging.blame import Blame, blame
from envdoctor.judging.blamed import blamed, named
from envdoctor.judging.recognition import Match
from envdoctor.model.context import Context
from envdoctor.model.facts import Facts, Package, Platform
from envdoctor.model.findings import Diagnosis, Fix
from envdoctor.model.imports import Failure
from envdoctor.model.matrix import Matrix
from envdoctor.model.observations import ALL_OBSERVATIONS
from envdoctor.model.signature import Signature, Weight
from envdoctor.registry.matrix_file import load_matrix

_PYTHON_IN_A_PATH = re.compile(r"[/\\]python(3\.\d\d?)[/\\]")
_IN_A_BUILD = "This error originates from a subprocess"


class _Fault(NamedTuple):
    file: int
    failure: Failure
    blame: Blame
    error: PrintedError
    certainty: Certainty
    is_fatal: bool
    is_in_a_build: bool


def with_blames(sightings: list[Sighting], tracebacks: Sequence[tuple[int, Traceback]], text: str) -> list[Sighting]:
    """The sightings and the tracebacks' faults, in the log's order. `text` is searched for versions."""
    matrix = load_matrix()
    unknown_machine = _context(matrix, {}, None)
    faults: dict[tuple[str, str | None], _Fault] = {}
    for file, traceback in tracebacks:
        failure, printed = failure_of(traceback, matrix)
        found, wanted = with_demand(blame(unknown_machine, failure), matrix)
        error, fate = printed[found.error], fate_of(traceback)
        if recognised := _recognised_in(traceback, file, sightings, found):
            importer = (found.importer,) if found.importer and is_importing(error) else ()
            sightings = [seen._replace(packages=importer) if seen in recognised else seen for seen in sightings]
            continue
        is_of_packages = found.cause.startswith(("package.", "system.library-"))
        if is_of_packages and fate != "handled" and (certainty := certainty_of(found, error, traceback, matrix)):
            failure = replace(failure, declared={found.importer or "": {found.provider or "": wanted}})
            is_in_a_build = any(_IN_A_BUILD in line for line in traceback.following)
            fault = _Fault(file, failure, found, error, certainty, fate == "fatal", is_in_a_build)
            # Each rank prints it, and a ticket's title repeats it without its frames.
            key = (found.provider or found.cause, found.lacking or found.importer)
            faults[key] = max(faults.get(key, fault), fault, key=lambda one: (bool(one.error.frames), one.is_fatal))
    names = {name for fault in faults.values() for name in (fault.blame.importer, fault.blame.provider) if name}
    versions = versions_in(text, names) if names else {}
    # Two packages that do not fit are one fault, however many names are absent. The first that was fatal shows it.
    by_packages: dict[object, _Fault] = {}
    for fault in sorted(faults.values(), key=lambda fault: not fault.is_fatal):
        found = fault.blame
        by_packages.setdefault((found.cause, found.importer, found.provider or found.lacking), fault)
    blames = [_sighting(fault, matrix, versions) for fault in by_packages.values()]
    replaced = {seen[:2] for seen in blames}
    kept = [seen for seen in sightings if seen[:2] not in replaced]
    return sorted([*kept, *blames], key=lambda seen: seen[:2])


def _recognised_in(traceback: Traceback, file: int, sightings: list[Sighting], found: Blame) -> list[Sighting]:
    """What the signatures name in a chain. They see more of the log than a blame does, and so have the last word."""
    first, last = traceback.chain[0].line.number, traceback.chain[-1]
    end = last.line.number + last.message.count("\n")
    return [
        seen
        for seen in sightings
        if seen.file == file
        and first <= seen.line_number <= end
        and (seen.match.signature.weight == "cause" or seen.match.signature.cause == found.cause != "package.missing")
        and not (seen.match.signature.weight == "symptom" and found.cause == "package.incompatible")
    ]


def _context(matrix: Matrix, versions: dict[str, str], python: str | None) -> Context:
    packages = {name: Package(version) for name, version in versions.items()}
    facts = Facts(unobserved=ALL_OBSERVATIONS, platform=Platform(python_version=python), packages=packages)
    return Context(facts, matrix)


def _sighting(fault: _Fault, matrix: Matrix, versions: dict[str, str]) -> Sighting:
    in_path = _PYTHON_IN_A_PATH.search(" ".join(frame.path for frame in fault.error.frames))
    diagnosis = _diagnosis(_context(matrix, versions, in_path[1] if in_path else None), fault)
    weight: Weight = "symptom" if diagnosis.cause == "package.import-failed" else "cause"
    signature = Signature((), diagnosis.cause, "warning" if diagnosis.severity == "warn" else weight)
    number, line = fault.error.line
    raised = re.search(f"{fault.error.kind}.*|$", line)
    assert raised
    return Sighting(fault.file, number, line, Match(signature, raised), diagnosis=diagnosis)


def _diagnosis(context: Context, fault: _Fault) -> Diagnosis:
    found, error = fault.blame, fault.error
    notes = [
        None if fault.is_fatal else "The program went on after this error",
        None if fault.certainty == "certain" else "A mistake in the program's own code would look the same",
    ]
    diagnosis = blamed(
        context,
        fault.failure,
        found,
        fails="cannot be imported" if is_importing(error) else "fails",
        evidence=notes,
        severity="warn" if any(notes) else "fail",
    ).finding
    assert diagnosis
    # The error is quoted from the log, with its line's number.
    quoted = {line.strip() for line in error.message.splitlines()}
    evidence = tuple(line for line in diagnosis.evidence if line not in quoted and not line.startswith(error.kind))
    diagnosis = replace(diagnosis, evidence=evidence)
    if found.cause == "package.import-failed" and error.kind == "TypeError" and not is_importing(error):
        caller = named(context, found.importer)
        summary = f"{caller} passes an argument that the function it calls does not take"
        fix = Fix(f"Find the package that has this function, and install its release from the time of {caller}.")
        return replace(diagnosis, cause="package.incompatible", summary=summary, fix=fix)
    return replace(diagnosis, fix=_safe_fix(diagnosis.fix, fault, context.matrix))


def _safe_fix(fix: Fix, fault: _Fault, matrix: Matrix) -> Fix:
    """A log is a stranger's text, so no command installs a name that only the log gives."""
    if fault.is_in_a_build and fault.blame.cause == "package.missing":
        fix = replace(fix, text=f"{fix.text} A build does not see it unless pip is given --no-build-isolation.")
    return fix if is_known(fault.blame.provider or fault.blame.importer or "", matrix) else Fix(fix.text)
