"""What the rules conclude: checks, and findings with their fixes."""

from typing import Literal, NamedTuple

import msgspec

from envdoctor.model.actions import Action, by_hand, validate_actions
from envdoctor.model.shapes import Id, Name, Product, VersionText

Severity = Literal["fail", "warn"]
Status = Literal["pass", "warn", "fail", "skip"]
Reason = Literal["blocked", "ignored", "quick", "unknown", "not-run"]


class Fix(msgspec.Struct, frozen=True):
    """What a rule advises, before the planner has seen the other findings."""

    text: str
    actions: tuple[Action, ...] = ()
    replaces: str | None = None  # A package that the actions swap for another build, with all that it depends on
    fitted_to: str | None = None  # A package whose installed build the actions assume
    refitted: "Fix | None" = None  # What is left to do if that package is replaced. None if that is a cure

    def __post_init__(self) -> None:
        validate_actions(self.actions)


class Clash(NamedTuple):
    """The sides of a failed import, between which a repair searches."""

    importer: str | None  # None for the user's own code
    provider: str | None  # None where it is unknown
    error: str  # What tells this fault from another between the two
    failed: str | None = None  # A package whose import shows it. None if only the user's code does


class Diagnosis(msgspec.Struct, frozen=True):
    """A finding whose fix is still actions. It is never saved, so no report can bring an action with it."""

    cause: str
    severity: Severity
    summary: str
    evidence: tuple[str, ...]
    fix: Fix
    packages: tuple[str, ...] = ()  # Those at fault, and then those that fail with them
    clash: Clash | None = None


class WrittenFix(msgspec.Struct, frozen=True):
    text: str
    commands: tuple[str, ...] = ()


class Finding(msgspec.Struct, frozen=True, omit_defaults=True):
    cause: Id
    severity: Severity
    summary: str
    evidence: tuple[str, ...]
    fix: WrittenFix
    packages: tuple[Name, ...] = ()

    def as_diagnosis(self) -> Diagnosis:
        """For a finding that was written elsewhere, by a probe or for a node: its commands are done by hand."""
        fix = Fix(self.fix.text, by_hand(*self.fix.commands))
        return Diagnosis(self.cause, self.severity, self.summary, self.evidence, fix, self.packages)


class Support(msgspec.Struct, frozen=True):
    """What an install can do on one generation of GPUs."""

    gpu: Product
    capability: VersionText
    works: dict[str, bool | None]  # By the name of a package or a feature. None is unknown
    lowest_driver: VersionText | None


class Check(msgspec.Struct, frozen=True, omit_defaults=True):
    id: Id
    status: Status
    device: Id | None
    detail: str
    reason: Reason | None = None  # Why it was skipped
    blocker: Id | None = None  # The cause that is in its way


def covers(prefix: str, id: str) -> bool:
    """Whether a check is the one named, or in the group named."""
    return id == prefix or id.startswith(prefix.rstrip(".") + ".")


class Outcome(NamedTuple):
    status: Status
    detail: str
    device: str | None = None
    finding: Diagnosis | None = None
    seen: bool = False  # It was seen to break, rather than predicted to
    reason: Reason | None = None
    blocker: str | None = None


class Pasted(NamedTuple):
    findings: tuple[Finding, ...]  # The root cause first
    capabilities: tuple[str, ...]  # Of the GPUs that are named
    report: str = ""  # The text of a pasted report of the doctor's own, whose errors are judged already
