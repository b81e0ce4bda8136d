"""Makes the fixes of all findings agree, so that none undoes another or does what another makes needless."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from envdoctor.model.actions import Action, Install, Remove, Require, SetVariables, UnsetVariables
from envdoctor.model.context import Context
from envdoctor.model.findings import Diagnosis, Fix
from envdoctor.model.specifiers import exact_version
from envdoctor.remedies.choices import Choice, choices_of, requirement_against
from envdoctor.remedies.installers import is_the_systems
from envdoctor.remedies.shell import commands_for

_NOTHING_IS_REMOVED = (
    "This is the system's own Python, from which pip must remove nothing. Make a venv, install what the job needs "
    "there, and check that."
)


class Decision(NamedTuple):
    """The choice that holds for a package, and whose it is."""

    choice: Choice
    owner: Diagnosis


def plan(context: Context, diagnoses: Sequence[Diagnosis]) -> tuple[Diagnosis, ...]:
    """The same diagnoses, with fixes that can all be applied. They come ranked, and an earlier one wins a tie."""
    possible = [replace(each, fix=_without_invalid_actions(context, each.fix)) for each in diagnoses]
    decisions = _decide(context, possible)
    refitted = [replace(each, fix=_refitted(context, each, possible, decisions)) for each in possible]
    decisions = _decide(context, refitted)
    agreed = [replace(each, fix=_with_conflicts_said(context, _in_line_with(decisions, each))) for each in refitted]
    return tuple(replace(each, fix=_after(agreed[:number], each.fix)) for number, each in enumerate(agreed))


def _without_invalid_actions(context: Context, fix: Fix) -> Fix:
    """An action that cannot be written as a command must not overrule one that can."""
    if is_the_systems(context) and any(isinstance(action, Remove) for action in fix.actions):
        return Fix(f"{fix.text} {_NOTHING_IS_REMOVED}")
    actions = tuple(action for action in fix.actions if commands_for(context, action))
    return replace(fix, actions=actions, replaces=fix.replaces if actions else None)


def _choices(fix: Fix) -> list[Choice]:
    return [choice for action in fix.actions if isinstance(action, Install) for choice in choices_of(action)]


def _decide(context: Context, diagnoses: Sequence[Diagnosis]) -> dict[str, Decision]:
    """One choice for each package: a replacement's, else one that moves it, else one that holds it where it is."""
    candidates = [Decision(choice, each) for each in diagnoses for choice in _choices(each.fix)]
    candidates.sort(key=lambda candidate: (not candidate.owner.fix.replaces, not candidate.choice.moves(context)))
    decisions: dict[str, Decision] = {}
    for candidate in candidates:
        decisions.setdefault(candidate.choice.package, candidate)
    return decisions


def _refitted(
    context: Context, diagnosis: Diagnosis, everything: Sequence[Diagnosis], decisions: dict[str, Decision]
) -> Fix:
    """The fix that is left, if another one changes the package that it was fitted to."""
    fix, package = diagnosis.fix, diagnosis.fix.fitted_to
    if package is None:
        return fix
    if replacing := next((other for other in everything if other.fix.replaces == package), None):
        replaces = f"The fix for {replacing.cause} replaces {package}"
        if fix.refitted is None:
            return Fix(f"{replaces}, which cures this too.")
        return _without_invalid_actions(context, replace(fix.refitted, text=f"{replaces}. {fix.refitted.text}"))
    decision = decisions.get(package)
    if decision and decision.owner is not diagnosis and decision.choice.moves(context):
        # The new release is the installer's choice, so nothing can be fitted to it yet.
        return Fix(f"The fix for {decision.owner.cause} changes {package}. Check again after it.")
    return fix


def _in_line_with(decisions: dict[str, Decision], diagnosis: Diagnosis) -> Fix:
    """The fix without what contradicts, or only repeats, the other fixes' decisions."""
    fix = diagnosis.fix
    theirs = {package: decision for package, decision in decisions.items() if decision.owner is not diagnosis}
    installs_again = {choice.package for choice in _choices(fix)}
    actions: list[Action] = []
    notes: list[str] = []
    for action in fix.actions:
        kept: Action | None = action
        if isinstance(action, Install):
            kept = _install_in_line(action, theirs, notes)
        elif isinstance(action, Remove) and not fix.replaces:
            wanted = [name for name in action.packages if name in theirs and name not in installs_again]
            notes += [_overruled_by(theirs[name]) for name in wanted]
            rest = tuple(name for name in action.packages if name not in wanted)
            kept = Remove(rest) if rest else None
        if kept:
            actions.append(kept)
    words = [fix.text, *notes] if actions or not notes else notes
    return replace(fix, text=" ".join(dict.fromkeys(words)), actions=tuple(actions))


def _with_conflicts_said(context: Context, fix: Fix) -> Fix:
    """The fix with a note for each --require that it breaks. Only the user can say which of the two must give way."""
    pins = ((choice.package, exact_version(choice.versions)) for choice in _choices(fix))
    broken = filter(None, (requirement_against(context, package, version) for package, version in pins if version))
    return replace(fix, text=" ".join([fix.text, *(f"This goes against --require {what!r}." for what in broken)]))


def _install_in_line(action: Install, theirs: dict[str, Decision], notes: list[str]) -> Install | None:
    """What is left of an install. The reason for each change is added to `notes`."""
    choices = choices_of(action)
    rivals = {choice: theirs[choice.package] for choice in choices if choice.package in theirs}
    # The very same action is one step of the plan, which each of its findings shows.
    met = [rival for choice, rival in rivals.items() if rival.choice.action != action and rival.choice.meets(choice)]
    if isinstance(action, Require) and len(met) == len(choices):
        notes += [f"The fix for {rival.owner.cause} cures this too." for rival in met]
        return None
    overruled = {choice: rival for choice, rival in rivals.items() if rival.choice.excludes(choice)}
    notes += map(_overruled_by, overruled.values())
    if len(overruled) == len(choices):
        return None
    requirements = []
    for choice in choices:
        winner = overruled[choice].choice if choice in overruled else choice
        # Named again where it can be had, or the installer might move it for the other packages' sake.
        if (winner.action.index, winner.action.with_conda) == (action.index, action.with_conda):
            requirements.append(winner.requirement)
    return replace(action, requirements=tuple(requirements))


def _overruled_by(decision: Decision) -> str:
    return f"The fix for {decision.owner.cause} installs {decision.choice.requirement}. Check again after it."


def _after(earlier: Sequence[Diagnosis], fix: Fix) -> Fix:
    """The fix without the settings that would undo an earlier fix's."""
    for other in earlier:
        taken = {name: value for action in other.fix.actions for name, value in _settings(action).items()}
        clashes = {
            action: name
            for action in fix.actions
            for name, value in _settings(action).items()
            if taken.get(name, value) != value
        }
        if clashes:
            note = f"Leave {' and '.join(clashes.values())} as the fix for {other.cause} has it, and check again."
            actions = tuple(action for action in fix.actions if action not in clashes)
            fix = replace(fix, text=f"{fix.text} {note}", actions=actions)
    return fix


def _settings(action: Action) -> dict[str, str | None]:
    """The variables that an action changes. None stands for unset."""
    if isinstance(action, SetVariables):
        return dict(action.variables)
    return dict.fromkeys(action.names) if isinstance(action, UnsetVariables) else {}
