"""envdoctor's own report, pasted in any of its forms."""

import json
import re
from itertools import islice, takewhile

from msgspec.structs import replace

from envdoctor.errors import UsageError
from envdoctor.inputs.absent_plugins import with_saved_results
from envdoctor.inputs.markup import plain
from envdoctor.inputs.report_file import parse_report
from envdoctor.judging.judgement import judge
from envdoctor.judging.rules.requirements import validate_requirements
from envdoctor.judging.targets import architectures_of, validate_targets
from envdoctor.model.context import Context
from envdoctor.model.findings import Finding, Pasted, Severity, WrittenFix
from envdoctor.registry.lookup import all_causes
from envdoctor.registry.matrix_file import load_matrix
from envdoctor.remedies.quoting import as_evidence

_JSON_START = re.compile(r'\{([^{]{0,200}?)"schema_version"')
_JSON_TRIES = 4  # Each may read the whole text
_MARKDOWN = re.compile(r"### (Problem|Warning): (.+) \(([a-z0-9.-]+)\) *$")
_MARKDOWN_ROW = re.compile(r" \| (?:fail|warn|skip) \| ")
_TERMINAL = re.compile(r"(?:^|[\]>:|\dZ] )([✗x!]) (?=\S)")
_LONGEST_LINE = 600
_TITLE_LINES = 4
_BODY_LINES = 60
_QUOTED_LINES = 4
_FIX = WrittenFix(
    "A pasted report's own fix cannot be verified. For one that is, check the machine again.", ("envdoctor check",)
)


def rejudged_json(text: str) -> Pasted | None:
    for start in islice(_JSON_START.finditer(text), _JSON_TRIES) if '"facts"' in text else ():
        try:
            bare = _without_prefixes(text[start.start() :], start[1])
            _, end = json.JSONDecoder().raw_decode(bare)  # Only to tell where the ticket's text goes on
            saved = parse_report(bare[:end], "the pasted report")
            # As if redacted, so that no command is built from the report's paths.
            facts = replace(with_saved_results(saved, saved.facts.request), redacted=True)
            matrix = load_matrix(facts.request.matrix)
            validate_requirements(facts.request.require, matrix)
            validate_targets(facts.request, matrix)
            capabilities = dict.fromkeys(architectures_of(Context(facts, matrix)))
            findings = tuple(_with_quoted_fix(finding, saved.findings) for finding in judge(facts, matrix).findings)
            return Pasted(findings, tuple(capabilities), plain(bare[:end].encode()))
        except (ValueError, RecursionError, UsageError):
            continue
    return None


def _with_quoted_fix(finding: Finding, saved: tuple[Finding, ...]) -> Finding:
    """Where the report gives other commands than the doctor does, they are evidence: its author may be anyone."""
    of_the_cause = [other for other in saved if other.cause == finding.cause]
    # Another release of the doctor may have worded it differently.
    reworded = [other for other in of_the_cause if other.packages == finding.packages or not other.packages]
    same = [other for other in of_the_cause if other.summary == finding.summary] or reworded
    theirs = same[0].fix.commands if len(same) == 1 else ()
    quoted = [as_evidence(command) for command in theirs if command not in finding.fix.commands]
    return replace(finding, evidence=tuple(dict.fromkeys((*finding.evidence, *quoted))))


def _without_prefixes(text: str, before_first_key: str) -> str:
    """Prefixes such as times differ from line to line, but have as many words as that of the first key."""
    words = len(before_first_key.split())
    if not words:
        return text
    first, *rest = text.split("\n")
    return "\n".join([first, *("".join(line.split(None, words)[words:]) for line in rest)])


def rendered_findings(text: str) -> Pasted | None:
    """The Markdown and terminal forms lack the facts, so their findings are taken at their word."""
    lines = [line.rstrip() for line in text.split("\n") if len(line) <= _LONGEST_LINE]
    findings: dict[tuple[str, Severity, str], Finding] = {}
    own_lines = [line for line in lines if _MARKDOWN_ROW.search(line)]
    for number, line in enumerate(lines):
        if "### " in line and (heading := _MARKDOWN.search(line, line.index("### "))):
            summary = re.sub(r"\\(.)", r"\1", heading[2]).replace("@<!-- -->", "@")
            evidence = _fenced([later[heading.start() :] for later in lines[number + 1 : number + _BODY_LINES]])
            finding = _finding(heading[3], "fail" if heading[1] == "Problem" else "warn", summary, evidence)
            own_lines += [line, *evidence]
        elif mark := _TERMINAL.search(line):
            title, *rest = (later[mark.start(1) :] for later in lines[number : number + _BODY_LINES])
            block = [title, *takewhile(lambda later: later.startswith(" "), rest)]
            finding = _terminal_finding(block)
            if finding or mark[1] != "x":  # A row of the summary has no cause
                own_lines += [*block, " ".join(map(str.strip, block))]  # The log's reader joins wrapped lines
        else:
            continue
        if finding:
            findings.setdefault((finding.cause, finding.severity, finding.summary), finding)
    return Pasted(tuple(findings.values()), (), "\n".join(own_lines)) if findings else None


def _fenced(lines: list[str]) -> list[str]:
    """The content of the code block that these lines begin with."""
    filled = [line for line in lines if line]
    if not (filled and filled[0].startswith("```")):
        return []
    return list(takewhile(lambda line: not line.startswith("```"), filled[1:]))


def _terminal_finding(block: list[str]) -> Finding | None:
    """A title may be wrapped, and ends with its cause. A skipped check only mentions one."""
    words: list[str] = []
    for count, line in enumerate(block[:_TITLE_LINES], 1):
        more = line.split()
        if words and more[0] in ("✗", "x", "!", "✓", "+", "-"):
            break
        words += more
        if words[-1] in all_causes() and words[-3:-1] != ["because", "of"]:
            evidence = "\n".join(takewhile(lambda later: not later.startswith("  Fix:"), block[count:]))
            unwrapped = re.sub(r"\n {3,}", " ", evidence).splitlines()
            return _finding(words[-1], "warn" if words[0] == "!" else "fail", " ".join(words[1:-1]), unwrapped)
    return None


def _finding(cause: str, severity: Severity, summary: str, evidence: list[str]) -> Finding | None:
    if cause not in all_causes():
        return None
    quoted = [f"> {line.strip()}" for line in evidence[:_QUOTED_LINES]]  # Marked, since its author may be anyone
    return Finding(cause, severity, summary, ("From the pasted envdoctor report", *quoted), _FIX)
