"""What the user must know of a plan before agreeing to it."""

from collections.abc import Iterator

from envdoctor.repair.search import Proven
from envdoctor.repair.trials import Trials


def notes_on(proven: Proven, trials: Trials) -> Iterator[str]:
    changes, environment = proven.trial.changes, trials.environment
    for pin in trials.resolver.broken_pins(changes):
        yield f"It goes against {pin.name}{pin.versions} in {pin.place}. No cure was found that keeps it."
    for user, requirement in trials.resolver.broken_requirements(dict(proven.trial.key)):
        yield f"It breaks {user}'s requirement {requirement}."
    for change in changes:
        if change.old and environment.is_local(change.name):
            yield f"It replaces the {change.name} that came from a folder, a file or a repository with the index's."
        if change.old and not environment.own(change.name):
            yield f"{change.name} {change.old} lies outside this environment. It stays there, hidden by the new one."
    if proven.report.overview.targets:
        yield "No kernel ran on the target GPU. That the packages fit it was judged from their files."
