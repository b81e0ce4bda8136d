"""What a rule yields. A rule that yields nothing does not apply, and is not shown."""

from collections.abc import Iterable

from msgspec.structs import replace

from envdoctor.model.context import Context
from envdoctor.model.findings import Diagnosis, Fix, Outcome, Reason, Severity
from envdoctor.remedies.by_cause import fix_for


def passed(detail: str, device: str | None = None) -> Outcome:
    return Outcome("pass", detail, device)


def skipped(detail: str, device: str | None = None, reason: Reason = "not-run") -> Outcome:
    return Outcome("skip", detail, device, reason=reason)


def undetermined(detail: str, device: str | None = None) -> Outcome:
    """A skip for lack of knowledge, which the report shows even beside checks that passed."""
    return skipped(detail, device, "unknown")


def blocked_by(cause: str, device: str | None = None, how: str = "") -> Outcome:
    """A skip because another fault is in the way. `how` goes on after the cause's id."""
    return Outcome("skip", f"because of {cause}{how}", device, reason="blocked", blocker=cause)


def as_warning(failure: Outcome, reason: str) -> Outcome:
    """The same finding as a warning, with the reason for that as more evidence."""
    assert failure.finding
    finding = replace(failure.finding, severity="warn", evidence=(*failure.finding.evidence, reason))
    return failure._replace(status="warn", finding=finding)


def found(
    context: Context,
    cause: str,
    summary: str,
    evidence: Iterable[str | None],
    fix: Fix | None = None,
    *,
    severity: Severity = "fail",
    device: str | None = None,
    seen: bool = False,
    packages: Iterable[str | None] = (),
) -> Outcome:
    fix = fix or fix_for(context.all_targets, cause)
    named = tuple(dict.fromkeys(filter(None, packages)))
    finding = Diagnosis(cause, severity, summary, tuple(filter(None, evidence)), fix, named)
    return Outcome(severity, summary, device, finding, seen)
