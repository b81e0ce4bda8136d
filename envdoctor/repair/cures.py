"""The ways to cure one finding, the smallest first. Each is tried before it is offered."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import islice

from packaging.version import Version

from envdoctor.judging.blame import PYTHON
from envdoctor.model.actions import Install, Reinstall, Remove
from envdoctor.model.findings import Diagnosis
from envdoctor.registry.lookup import frameworks
from envdoctor.remedies.choices import choices_of
from envdoctor.remedies.installers import owned_by_conda
from envdoctor.repair.installer import Release
from envdoctor.repair.releases import Releases, newest_without_fault, parsed
from envdoctor.repair.resolution import Freedom, Wish
from envdoctor.repair.trials import Trial, Trials

_WEIGHT_OF_A_CHOICE = 4  # Moving a package that the user chose counts as this many more
_NONE = "The index has none with a wheel for this Python."
Way = Callable[[], Trial | None]


def wishes_of(finding: Diagnosis) -> list[Wish]:
    """What a rule's own fix asks of packages. Nothing if a part of it would have to be built, or is not on an index."""
    wishes: dict[str, Wish] = {}
    reason = f"cures {finding.cause}"
    for action in finding.fix.actions:
        if isinstance(action, Remove):
            wishes |= {name: Wish(name, None, reason) for name in action.packages}
        elif isinstance(action, Install):
            choices = choices_of(action)
            if action.builds_here or action.no_binary or any("@" in choice.versions for choice in choices):
                return []
            if action.with_conda and not all(choice.versions.startswith("==") for choice in choices):
                return []
            for name, versions, _, _ in choices:
                again = isinstance(action, Reinstall) or name in wishes
                wishes[name] = Wish(name, versions, reason, action.index, again, action.alone)
    # To remove a broken package silences the check, and does not give the user what it was installed for.
    return list(wishes.values()) if any(wish.versions is not None for wish in wishes.values()) else []


def is_curable(finding: Diagnosis) -> bool:
    """Whether a change of packages might cure it."""
    # Where only one of conda's own builds will do, no wheel can stand in for it in a trial.
    needs_conda = any(isinstance(action, Install) and action.with_conda for action in finding.fix.actions)
    return bool(wishes_of(finding) or (finding.clash and not needs_conda))


class Cures:
    def __init__(self, trials: Trials, start: Trial, finding: Diagnosis) -> None:
        self._trials, self._start, self._finding = trials, start, finding
        self._freedom = Freedom.UNPINNED
        self.tried: dict[str, str] = {}  # Each way in words, with how it ended, for when nothing helps

    def __iter__(self) -> Iterator[Trial]:
        for self._freedom in Freedom:
            if self._freedom >= self._start.wishes.freedom:
                doubtful = []
                for trial in self._with_this_freedom():
                    if self._only_moves_the_fault(trial):
                        doubtful.append(trial)
                    else:
                        yield trial
                yield from doubtful

    def _with_this_freedom(self) -> Iterator[Trial]:
        ways = self._ways()
        for way in ways:
            if first := way():
                # A rule's own fix is known to fit, and the next way would move a package that the user chose.
                is_least = wishes_of(self._finding) or self._cost(first)[0] <= 1 + _WEIGHT_OF_A_CHOICE
                rivals = [] if is_least else filter(None, (rival() for rival in islice(ways, 1)))
                yield from sorted([first, *rivals], key=self._cost)

    def _only_moves_the_fault(self, trial: Trial) -> bool:
        """Whether the same two packages now clash over something else, so that a release may just fail earlier."""
        clash = self._finding.clash
        others = (fault.clash for fault in self._trials.faults(trial, clash)) if clash else ()
        return any(clash and other and other[:2] in (clash[:2], clash[1::-1]) for other in others)

    def _cost(self, trial: Trial) -> tuple[int, int]:
        """How many packages it changes, and then how many bytes it fetches."""
        moved = [change for change in trial.changes if (change.name, change.new) not in self._start.key]
        pinned = {pin.name for pin in self._trials.resolver.pins}
        asked = sum(change.name in pinned or self._trials.environment.is_asked_for(change.name) for change in moved)
        return len(moved) + asked * _WEIGHT_OF_A_CHOICE, self._trials.size_of(trial)

    def _ways(self) -> Iterator[Way]:
        if own := wishes_of(self._finding):
            self._note(self._finding.fix.text, None if self._with(own) else self._trials.last_refusal)
            if any(not wish.versions and wish.versions is not None for wish in own):  # Any release will do
                yield partial(self._if_it_cures, [wish._replace(with_the_rest_held=True) for wish in own])
            yield partial(self._if_it_cures, own)
        if self._finding.clash is None:
            return
        importer, provider = (self._if_installed(name) for name in self._finding.clash[:2])
        if importer and provider:
            newer, older = (importer, provider) if self._is_newer(importer, provider) else (provider, importer)
            ways = [
                (provider, partial(self._lower if newer == provider else self._raise, provider, importer)),
                (importer, partial(self._lower if newer == importer else self._raise, importer, provider)),
                (newer, partial(self._raise, newer, older)),
                (older, partial(self._lower, older, newer)),
                (importer, partial(self._as_of_its_release, importer)),
            ]
        elif importer:
            ways = [(importer, partial(self._as_of_its_release, importer)), (importer, partial(self._raise, importer))]
            ways.append((importer, partial(self._lower, importer)))
        else:  # The user's own code, which was most likely written for an older release
            ways = [(name, partial(move, name)) for move in (self._lower, self._raise) for name in [provider] if name]
        is_free = self._freedom == Freedom.FRAMEWORK
        resolver, context = self._trials.resolver, self._trials.environment.context
        held = resolver.tied | {name for name in resolver.frameworks if not is_free or owned_by_conda(context, name)}
        yield from (way for moved, way in ways if moved not in held)

    def _note(self, way: str, obstacle: str | None = None) -> None:
        self.tried[way] = f"{way} {obstacle}" if obstacle else way

    def _if_installed(self, name: str | None) -> str | None:
        return name if name and name != PYTHON and self._version(name) else None

    def _version(self, name: str) -> Version | None:
        return parsed(self._trials.version(self._start, name))

    def _index_of(self, name: str) -> str | None:
        """A framework that came from an index of its own stays with it, and so does what is built for it."""
        context = self._trials.environment.context
        is_local_build = "+" in (self._trials.environment.version(name) or "")
        return next(filter(None, (each.own_index(context) for each in frameworks())), None) if is_local_build else None

    def _releases(self, name: str) -> Releases:
        indexes = [*self._start.wishes.indexes, *filter(None, [self._index_of(name)])]
        return Releases(self._trials.installer, name, indexes)

    def _is_newer(self, name: str, other: str) -> bool:
        """False where the index has no dates, since it is mostly a provider that moved on."""
        own, others = (self._releases(each).date_of(self._version(each) or Version("0")) for each in (name, other))
        return bool(own and others and own > others)

    def _of_its_time(self, name: str, other: str | None) -> Version | None:
        """The release of a package that was the newest when the other one's came out."""
        version = other and self._version(other)
        date = self._releases(other).date_of(version) if other and version else None
        return self._releases(name).newest(as_of=date) if date else None

    def _with(self, wishes: Sequence[Wish]) -> Trial | None:
        trial = self._trials.resolved(self._start.wishes.with_more(wishes, self._freedom))
        if trial and any(wish.with_the_rest_held for wish in wishes):  # Later wishes must not move them again
            chosen = dict(trial.key)
            fixed = [w._replace(versions=f"=={chosen.get(w.name)}", with_the_rest_held=False) for w in wishes]
            return self._with(fixed) if all(wish.name in chosen for wish in wishes) else None
        return trial if trial and trial.key != self._start.key else None

    def _if_it_cures(self, wishes: Sequence[Wish]) -> Trial | None:
        trial = self._with(wishes)
        return trial if trial and not self._has_fault(trial) else None

    def _has_fault(self, trial: Trial, *, exactly: bool = False) -> bool:
        """Whether the same two packages still clash or, with `exactly`, do so over the same thing.

        A finding without a clash is left to the whole check.
        """
        clash = self._finding.clash
        others = (fault.clash for fault in self._trials.faults(trial, clash)) if clash else ()
        return any(clash and other and other[: 3 if exactly else 2] == clash[: 3 if exactly else 2] for other in others)

    def _works_with(self, name: str) -> str:
        assert self._finding.clash
        importer, provider = self._finding.clash[:2]
        if name == importer:
            return f"that imports with this {provider}" if self._if_installed(provider) else "that imports"
        return f"with which {importer} imports" if importer else "that has what the code imports"

    def _lower(self, name: str, other: str | None = None, likely: Version | None = None) -> Trial | None:
        installed = self._version(name)
        assert installed
        reason = f"the newest release {self._works_with(name)}"

        @cache
        def at_most(version: Version) -> Trial | None:
            return self._with([Wish(name, f"<={version}", reason, self._index_of(name))])

        def has_fault(version: Version, exactly: bool) -> bool:
            """What is too old to be resolved has not, so that the search turns to newer ones."""
            trial = at_most(version)
            return trial is not None and self._has_fault(trial, exactly=exactly)

        releases, likely = self._releases(name), likely or self._of_its_time(name, other)
        previous = releases.newest(f"<{installed}")
        obstacle = _NONE if previous is None else None if at_most(previous) else self._trials.last_refusal
        self._note(f"Older releases of {name}.", obstacle)
        if obstacle is not None:
            return None
        found = None
        if likely and likely < installed:
            found = newest_without_fault(releases, installed, partial(has_fault, exactly=False), likely)
        # With no release that is known to fit, one that is too old would pass for one that is too new.
        found = found or newest_without_fault(releases, installed, partial(has_fault, exactly=True), None)
        return at_most(found) if found else None

    def _raise(self, name: str, other: str | None = None) -> Trial | None:
        installed, of_its_time = self._version(name), self._of_its_time(name, other)
        assert installed
        has_any = self._releases(name).newest(f">{installed}")
        self._note(f"Newer releases of {name}.", None if has_any else _NONE)
        if not has_any:
            return None
        newer = Wish(name, f">{installed}", f"a newer release {self._works_with(name)}", self._index_of(name))
        wishes = [newer._replace(with_the_rest_held=True), newer]
        if of_its_time and of_its_time > installed:
            wishes.insert(0, newer._replace(versions=f">{installed},<={of_its_time}"))
        return next(filter(None, (self._if_it_cures([wish]) for wish in wishes)), None)

    def _as_of_its_release(self, importer: str) -> Trial | None:
        """For an unknown other side: takes all that the importer requires back in time, then as few as will do."""
        version = self._version(importer)
        date = version and self._releases(importer).date_of(version)
        if not date:
            return None
        self._note(f"What {importer} requires, as it was when {importer} {version} came out.")
        installer, packages = self._trials.installer, self._trials.environment.packages
        then = installer.releases_for(f"{importer}=={version}", (), as_of=date, alone=False)
        if not then:  # Some of them had no wheel for this Python yet
            needed_now = sorted(packages.below(importer) & packages.keys())
            then = [release for name in needed_now for release in installer.releases_for(name, (), as_of=date)]
        held = self._trials.resolver.tied | {
            name for each in frameworks() for name in self._with_a_framework(each.id, then)
        }
        suspects = {
            release.name: old
            for release in then
            if release.name not in held and (old := parsed(release.version))
            if (now := self._version(release.name)) is None or now > old
        }

        def back_in_time(names: Sequence[str]) -> Trial | None:
            reason = f"as when {importer} {version} came out"
            return self._if_it_cures([Wish(name, f"<={suspects[name]}", reason) for name in names])

        needed = list(suspects)
        if not (needed and back_in_time(needed)):
            return None
        while len(needed) > 1:
            halves = needed[: len(needed) // 2], needed[len(needed) // 2 :]
            if not (enough := next((half for half in halves if back_in_time(half)), None)):
                break
            needed = enough
        alone = len(needed) == 1 and self._version(needed[0]) and self._lower(needed[0], likely=suspects[needed[0]])
        return alone or back_in_time(needed)

    def _with_a_framework(self, framework: str, then: Sequence[Release]) -> set[str]:
        """A framework, and the large packages that come and go with its build."""
        environment = self._trials.environment
        absent = {release.name for release in then} - environment.packages.keys()
        groups = environment.context.matrix.group_of
        return {framework, *(name for name in environment.packages.below(framework) | absent if groups(name).suspicion)}
