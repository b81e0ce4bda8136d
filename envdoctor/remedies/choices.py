"""What the actions ask of each package, and whether two such choices can both be had."""

import re
from typing import NamedTuple

from envdoctor.model.actions import Install, Require
from envdoctor.model.context import Context
from envdoctor.model.specifiers import exact_version, satisfies
from envdoctor.probes.packages.requirement import canonical

_NAME_AND_VERSIONS = re.compile(r"\s*([\w.-]*)\s*(?:\[.*?\])?(.*)", re.DOTALL)
_CONDA_VERSION = re.compile(r"=(\d[\w.]*)")  # One that names a build too has no twin in pip's notation


class Choice(NamedTuple):
    """One requirement of an action."""

    package: str
    versions: str
    requirement: str
    action: Install

    def moves(self, context: Context) -> bool:
        """Whether it asks for something else than what is installed."""
        installed = context.version(self.package)
        return installed is None or not satisfies(installed, self.versions)

    def meets(self, other: "Choice") -> bool:
        """Whether this is one version, which the other accepts."""
        version = exact_version(self.versions)
        return version is not None and satisfies(version, other.versions)

    def excludes(self, other: "Choice") -> bool:
        """Whether no version can suit both."""
        if exact_version(self.versions) or exact_version(other.versions):
            return not (self.meets(other) or other.meets(self))
        clauses = [clause.strip() for clause in f"{self.versions},{other.versions}".split(",")]
        floors = [clause.lstrip(">~= ") for clause in clauses if clause.startswith((">", "~="))]
        ceilings = [clause for clause in clauses if clause.startswith("<")]
        return not all(satisfies(floor, ceiling) for floor in floors for ceiling in ceilings)


def choices_of(action: Install) -> list[Choice]:
    choices = []
    for requirement in action.requirements:
        parts = _NAME_AND_VERSIONS.match(requirement)
        assert parts  # Every part is optional
        versions = parts[2].strip()
        if action.with_conda and (pinned := _CONDA_VERSION.fullmatch(versions)):
            versions = f"=={pinned[1]}"
        choices.append(Choice(canonical(parts[1]), versions, requirement, action))
    return choices


def requirement_against(context: Context, package: str, version: str) -> str | None:
    """The --require that rules a release out, if one does."""
    required = choices_of(Require(context.request.require))
    against = (each for each in required if each.package == package and not satisfies(version, each.versions))
    return next((each.requirement for each in against), None)
