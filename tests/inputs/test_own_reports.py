"""`explain` on the doctor's own report of several broken packages."""

import json

import pytest
from msgspec.structs import replace

import envdoctor
from envdoctor.inputs.report_file import encode
from envdoctor.model.facts import Run
from envdoctor.model.imports import CodeImport, Failure, Frame, Raised
from envdoctor.packages.stack.import_facts import FailedImport, StackImports
from envdoctor.render import markdown, terminal
from tests.inputs.test_tracebacks import BROKEN, GONE
from tests.machines import MATRIX, facts, judge

NO_FILE = "{}: cannot open shared object file: No such file or directory"
ERRORS = {
    "peft": GONE.partition(": ")[2],
    "trl": "cannot import name 'Other' from 'transformers'",
    "opencv-python": NO_FILE.format("libGL.so.1"),
    "soundfile": NO_FILE.format("libsndfile.so.1"),
}
FORMS = {
    "json": encode,
    "markdown": markdown.render_report,
    "terminal": lambda report: terminal.render_report(report, terminal.Screen(width=100)),
    "narrow": lambda report: terminal.render_report(report, terminal.Screen(width=60)),
}


def failed(package, is_certain):
    error = Raised("ImportError", ERRORS[package], (Frame(f"{package}/model.py", package, 7, "<module>"),))
    failure = Failure((error,), owners={"transformers": "transformers"})
    code = CodeImport(package.replace("-", "_"), place="run.py, line 1", certain=is_certain)
    return FailedImport(Run("package.import", "raised"), package, code, failure)


@pytest.fixture(scope="module")
def report():
    """For each of two causes, a warning and a failure."""
    imports = StackImports(failed=tuple(failed(name, name in ("trl", "soundfile")) for name in ERRORS))
    machine = facts("A100", packages=dict.fromkeys([*ERRORS, "transformers"], "1.0"))
    return judge(replace(machine, stack_imports=imports), MATRIX)


def headlines(findings):
    return sorted((finding.cause, finding.severity, finding.summary) for finding in findings)


@pytest.mark.parametrize("form", FORMS)
def test_findings_of_one_cause_stay_apart(report, form):
    findings = envdoctor.explain(text=FORMS[form](report)).findings
    assert [finding.severity for finding in findings] == ["fail", "fail", "warn", "warn"]
    assert headlines(findings) == headlines(report.findings)
    for finding in findings:
        told = " ".join([*finding.evidence, *finding.fix.commands])
        words = ("Gone", "Other", "libGL", "sndfile")
        assert [package for package, word in zip(ERRORS, words, strict=True) if word in told] == [
            finding.summary.split()[0]
        ]
        assert told.count("From the pasted") <= 1


@pytest.mark.parametrize("form", FORMS)
def test_the_jobs_traceback_joins_only_its_own_finding(report, form):
    findings = envdoctor.explain(text=f"{FORMS[form](report)}\n{BROKEN}").findings
    severities = [(finding.summary.split()[0], finding.severity) for finding in findings]
    assert sorted(severities) == [("opencv-python", "warn"), ("peft", "fail"), ("soundfile", "fail"), ("trl", "fail")]


def test_a_saved_command_is_quoted_only_under_its_own_finding(report):
    saved = json.loads(encode(report))
    for finding in saved["findings"]:
        finding["fix"]["commands"] = [f"mend {finding['packages'][0]}"]
    for finding in envdoctor.explain(text=json.dumps(saved)).findings:
        assert [line.split()[-1] for line in finding.evidence if "mend" in line] == [f"{finding.packages[0]}'"]
