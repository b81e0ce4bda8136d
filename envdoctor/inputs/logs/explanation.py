"""Puts a log's conclusions, and what its pasted tool output shows, into findings."""

import itertools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from envdoctor.inputs.logs.excerpts import Excerpt
from envdoctor.inputs.logs.folders import logs_at
from envdoctor.inputs.logs.reading import pieces_of, pieces_of_text
from envdoctor.inputs.logs.reasoning import Conclusion, conclude, rank_of
from envdoctor.inputs.logs.scanning import Sighting, scan
from envdoctor.inputs.logs.wrapping import unwrapped
from envdoctor.inputs.markup import plain, searchable
from envdoctor.inputs.pasted import read_pasted
from envdoctor.judging.recognition import load_signatures
from envdoctor.model.actions import by_hand
from envdoctor.model.context import Context
from envdoctor.model.facts import Facts
from envdoctor.model.findings import Diagnosis, Finding, Fix, Pasted, WrittenFix
from envdoctor.model.matrix import Matrix
from envdoctor.registry.lookup import all_causes
from envdoctor.remedies.plan import plan
from envdoctor.remedies.shell import written
from envdoctor.textfiles import shown_name

_PASTED_BYTES = 1 << 20  # Tool output is looked for at the start of the files, up to this much in all
_QUOTED_LINES = 3
_FOLLOWERS = 6
_EXCERPTS = 64  # Of all files: the first ones, and the last
_QUOTED_CHARACTERS = 300
# The part of `envdoctor check` that tells a cause's family from the others.
_SETTLED_BY = {"bnb": " --only kernel.int8", "collective": " --only collective", "cluster": " --distributed"}

Clean = Callable[[str], str]


class Explanation(msgspec.Struct, frozen=True):
    schema_version: int
    findings: tuple[Finding, ...]
    followed: tuple[str, ...]  # Errors that are consequences, or that name no cause
    is_empty: bool  # The files held no text


class _Draft(NamedTuple):
    """A finding whose lines are not quoted yet."""

    finding: Finding
    quoted: list[Sighting]
    has_foreign_words: bool  # Its text holds more than the doctor's own words


class Analysis(NamedTuple):
    """What logs show, before it is known whether that is to be redacted. A pipe can be read only once."""

    names: Sequence[str]
    start: str
    sightings: list[Sighting]
    drafts: list[_Draft]
    followers: list[Sighting]

    def explanation(self, *, redact: bool) -> Explanation:
        clean = _redactor(self.start, self.sightings) if redact else str

        def quote(seen: Sighting) -> str:
            # Logs are often named after their hosts.
            name = f"File {seen.file + 1}" if redact else shown_name(self.names[seen.file])
            where = f"{name}, line" if len(self.names) > 1 else "Line"
            return f"{where} {seen.line_number}: {_excerpt(seen, clean)}"

        findings = []
        for finding, quoted, has_foreign_words in self.drafts:
            finding = _cleaned(finding, clean) if has_foreign_words else finding
            packages = tuple(name for name in finding.packages if clean(name) == name)
            findings.append(replace(finding, evidence=(*map(quote, quoted), *finding.evidence), packages=packages))
        is_empty = not (self.start.strip() or self.sightings)
        return Explanation(1, tuple(findings), tuple(map(quote, self.followers)), is_empty)


def explain_files(paths: Sequence[str], *, redact: bool) -> Explanation:
    return analyse_files(paths).explanation(redact=redact)


def analyse_files(paths: Sequence[str]) -> Analysis:
    paths = logs_at(paths)
    start, pipes = _beginnings(paths)
    return _analysis(paths, start, (pipes.get(path) or pieces_of(path) for path in paths))


def analyse_text(text: str) -> Analysis:
    start = _as_text(next(pieces_of_text(text))[:_PASTED_BYTES])
    return _analysis(["text"], start, [pieces_of_text(text)])


def _analysis(names: Sequence[str], start: str, logs: Iterable[Iterable[bytes]]) -> Analysis:
    pasted = read_pasted(start) or Pasted((), ())
    sightings: list[Sighting] = []
    excerpts: list[Excerpt] = []
    for number, pieces in enumerate(logs):
        seen_here, excerpts_here = scan(number, pieces, load_signatures(), pasted.capabilities)
        sightings += seen_here
        known = {excerpt.message for excerpt in excerpts}  # A thousand ranks' files hold the same few
        excerpts += [excerpt for excerpt in excerpts_here if excerpt.message not in known]
        del excerpts[_EXCERPTS // 2 : -_EXCERPTS // 2]
    if pasted.report:  # Its errors are judged already
        sightings = [seen for seen in sightings if seen.match.text[0] not in pasted.report]
    sightings = _with_tracebacks(sightings, excerpts, start, pasted)
    established = {finding.cause for finding in pasted.findings if finding.severity == "fail"}
    conclusions, followed = conclude(sightings, established)
    followers = _distinct(sorted(followed, key=lambda seen: seen[:2]))[:_FOLLOWERS]
    return Analysis(names, start, sightings, _drafts(conclusions, pasted.findings), followers)


def _with_tracebacks(sightings: list[Sighting], excerpts: list[Excerpt], start: str, pasted: Pasted) -> list[Sighting]:
    """Most logs have no exception that could be a package's, so the imports and the matrix wait for one."""
    if not excerpts:
        return sightings
    from envdoctor.inputs.logs.tracebacks import traceback_in

    tracebacks = [
        (excerpt.file, traceback)
        for excerpt in excerpts
        if (traceback := traceback_in(excerpt))
        and traceback.may_concern_packages
        and not _is_reported(traceback.chain[-1].message, [frame.path for frame in traceback.chain[-1].frames], pasted)
    ]
    if not tracebacks:
        return sightings
    from envdoctor.inputs.logs.blaming import with_blames

    return with_blames(sightings, tracebacks, start)


def _is_reported(message: str, files: list[str], pasted: Pasted) -> bool:
    """Whether an error is only the evidence in a pasted report of the doctor's own, and not the job's as well."""
    return bool(pasted.report) and all(text in pasted.report for text in (message.partition("\n")[0], *files))


def _drafts(conclusions: list[Conclusion], shown: Sequence[Finding]) -> list[_Draft]:
    """Failures first. Each blamed traceback is a finding of its own, since it may name other packages."""
    diagnoses: list[tuple[Diagnosis, list[Sighting]]] = []
    for conclusion in conclusions:
        blames = [(seen.diagnosis, [seen]) for seen in conclusion.sightings if seen.diagnosis]
        diagnoses += blames or [(_diagnosis(conclusion), _distinct(conclusion.sightings)[:_QUOTED_LINES])]
    unknown_machine = Context(Facts(), Matrix())
    planned = plan(unknown_machine, [diagnosis for diagnosis, _ in diagnoses])
    drafts = [
        _Draft(
            written(unknown_machine, diagnosis),
            quoted,
            has_foreign_words=bool(quoted[0].diagnosis or diagnosis.packages),
        )
        for diagnosis, (_, quoted) in zip(planned, diagnoses, strict=True)
    ]
    # What a paste shows is told apart already, so each of its findings joins one of the log's at most.
    unjoined = list(shown)
    for index, draft in enumerate(drafts):
        same = [finding for finding in unjoined if _may_be_the_same(draft, finding)]
        if len(same) == 1:
            unjoined.remove(same[0])
            drafts[index] = _Draft(_joined(draft.finding, same[0]), draft.quoted, has_foreign_words=True)
    drafts += [_Draft(finding, [], has_foreign_words=True) for finding in unjoined]
    return sorted(drafts, key=lambda draft: draft.finding.severity)


def _may_be_the_same(draft: _Draft, shown: Finding) -> bool:
    """One package in common is not enough: many may fail with one provider, each for a reason of its own."""
    packages = set(draft.finding.packages)
    if draft.finding.cause != shown.cause:
        return False
    if draft.quoted[0].diagnosis:  # A rendered report has its packages only in its words
        return bool(packages) and packages <= {*shown.packages, *shown.summary.split()}
    return not (packages and shown.packages) or packages <= set(shown.packages) or packages >= set(shown.packages)


def _cleaned(finding: Finding, clean: Clean) -> Finding:
    fix = WrittenFix(clean(finding.fix.text), tuple(map(clean, finding.fix.commands)))
    return replace(finding, summary=clean(finding.summary), evidence=tuple(map(clean, finding.evidence)), fix=fix)


def _beginnings(paths: Sequence[str]) -> tuple[str, dict[str, Iterable[bytes]]]:
    """The text that the files start with, and the whole of each pipe, which cannot be opened twice."""
    starts, pipes = [], {}
    for path in paths:
        pieces = pieces_of(path)
        first = next(pieces)
        starts.append(first[: _PASTED_BYTES // len(paths)])
        if path == "-" or not os.path.isfile(path):
            pipes[path] = itertools.chain([first], pieces)
    return _as_text(b"\n".join(starts)), dict(pipes)


def _as_text(start: bytes) -> str:
    start = unwrapped(searchable(start), load_signatures())
    return plain(start, unescape=b'"schema_version":' not in start)  # A report must stay JSON


def _redactor(text: str, sightings: list[Sighting]) -> Clean:
    from envdoctor.redaction import Redactor

    redactor = Redactor()
    # A rehearsal: a prompt or an NCCL prefix elsewhere in the log reveals names that the quoted lines hold bare.
    telling = itertools.islice(
        (line[:500] for line in text.split("\n") if re.search("@|NCCL|home/|srun:|CANCELLED|kernel:", line)), 200
    )
    redactor.text("\n".join([*telling, *(seen.line for seen in sightings[:200])]))
    return redactor.text


def _excerpt(seen: Sighting, clean: Clean) -> str:
    """Redacted whole and cut afterwards, since half a secret is no longer recognised."""
    line = " ".join(clean(seen.line).split())
    if len(line) <= _QUOTED_CHARACTERS:
        return line
    start = max(
        0,
        min(
            line.find(" ".join(seen.match.text[0].split())[:30]) - _QUOTED_CHARACTERS // 3,
            len(line) - _QUOTED_CHARACTERS,
        ),
    )
    return (
        ("..." if start else "")
        + line[start : start + _QUOTED_CHARACTERS]
        + ("..." if start + _QUOTED_CHARACTERS < len(line) else "")
    )


def _distinct(sightings: list[Sighting]) -> list[Sighting]:
    shapes: dict[str, Sighting] = {}
    for seen in sightings:
        shapes.setdefault(re.sub(r"\d+", "", seen.match.text[0]), seen)
    return list(shapes.values())


def _diagnosis(conclusion: Conclusion) -> Diagnosis:
    first, cause = conclusion.sightings[0], all_causes()[conclusion.cause]
    signature = first.match.signature
    is_own = signature.cause == conclusion.cause
    summary = (is_own and signature.says) or cause.meaning
    if port := first.match.text.groupdict().get("port"):
        summary += f": port {port}"
    importers = dict.fromkeys(name for seen in conclusion.sightings for name in seen.packages)
    evidence = [f"It was raised while {name} was imported" for name in importers]
    if rank := rank_of(first):
        evidence.append(f"It shows first on rank {rank}")
    text, actions = cause.advice, cause.actions
    if is_own and signature.advice:
        text, actions = signature.advice, by_hand(*signature.commands)
    if conclusion.others:
        evidence.append(
            f"The message does not settle it. Likeliest first: {', '.join((conclusion.cause, *conclusion.others))}"
        )
    family = conclusion.cause.partition(".")[0]
    if family != "workload" or any(not other.startswith("workload.") for other in conclusion.others):
        if conclusion.others:
            text += " Run the check below where the job ran, to tell these apart."
        actions += by_hand("envdoctor check" + _SETTLED_BY.get(family, ""))
    return Diagnosis(
        conclusion.cause,
        "warn" if signature.weight == "warning" else "fail",
        summary,
        tuple(evidence),
        Fix(text, actions),
        tuple(dict.fromkeys((*importers, *(signature.packages if is_own else ())))),
    )


def _joined(from_log: Finding, from_facts: Finding) -> Finding:
    """The facts know the versions, so their words and their fix are the sharper."""
    severity = min(from_log.severity, from_facts.severity)
    packages = tuple(dict.fromkeys(from_log.packages + from_facts.packages))
    return replace(from_facts, severity=severity, evidence=from_log.evidence + from_facts.evidence, packages=packages)
