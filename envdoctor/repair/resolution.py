"""From what a repair wishes for to the fewest changes that grant it, and break no requirement that holds now."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from enum import IntEnum
from typing import NamedTuple

from envdoctor.judging.rules.requirements import package_requirements
from envdoctor.model.specifiers import satisfies
from envdoctor.registry.lookup import frameworks
from envdoctor.repair.changes import Change, Pin
from envdoctor.repair.environment import Environment
from envdoctor.repair.installer import Installer, Unresolvable


class Freedom(IntEnum):
    """What may move. Each is tried only when the one before it gives no cure."""

    UNPINNED = 0
    PINNED = 1  # Also what the user pinned, or installed from a folder or a file
    FRAMEWORK = 2


class Wish(NamedTuple):
    name: str
    versions: str | None  # None to remove it
    reason: str
    index_url: str | None = None
    again: bool = False  # Install it even if that version is there
    alone: bool = False  # Leave what it requires as it is
    with_the_rest_held: bool = False  # Take whichever release fits the packages that are there


class Wishes(NamedTuple):
    each: tuple[Wish, ...] = ()
    freedom: Freedom = Freedom.UNPINNED

    def with_more(self, more: Sequence[Wish], freedom: Freedom) -> "Wishes":
        """A later wish for a package takes the place of an earlier one."""
        by_name = {wish.name: wish for wish in (*self.each, *more)}
        return Wishes(tuple(by_name.values()), max(self.freedom, freedom))

    @property
    def indexes(self) -> list[str]:
        return list(dict.fromkeys(wish.index_url for wish in self.each if wish.index_url))


class Resolver:
    def __init__(self, environment: Environment, installer: Installer, pins: Sequence[Pin], tied: Set[str]) -> None:
        """`tied` packages come from an index that the search cannot use. Elsewhere, a stranger may own their names."""
        self._environment = environment
        self._installer = installer
        self.pins = [pin for pin in pins if satisfies(environment.version(pin.name) or "", pin.versions)]
        self.pins += [pin for pin in pins if pin.name not in environment.packages]
        self.frameworks = [each.id for each in frameworks() if each.id in environment.packages]
        # What the matrix lists by its name is public, wherever the project takes its builds from.
        self.tied = {name for name in tied if not environment.context.matrix.group_of(name).in_step}

    def changes_for(self, wishes: Wishes) -> tuple[Change, ...]:
        """Raises Unresolvable."""
        by_name = {wish.name: wish for wish in wishes.each}
        versions: dict[str, str | None] = {**self._with_dependencies(wishes), **self._alone(wishes)}
        versions |= {wish.name: None for wish in wishes.each if wish.versions is None}
        if foreign := sorted(name for name in self.tied if versions.get(name)):
            raise Unresolvable(f"{foreign[0]} comes from an index of its own, which the search does not use.")
        changes = []
        for name, version in versions.items():
            wish, old = by_name.get(name), self._environment.version(name)
            if old or version:
                # Such a version is on no public index but the framework's own.
                index = next(iter(wishes.indexes), None) if "+" in (version or "") else None
                changes.append(Change(name, old, version, wish.reason if wish else "", index))
        return tuple(sorted(changes, key=lambda change: (not change.reason, change.name)))

    def _alone(self, wishes: Wishes) -> dict[str, str]:
        alone = [wish for wish in wishes.each if wish.alone and wish.versions is not None]
        if not alone:
            return {}
        return self._installer.would_install(
            _lines(alone), wishes.indexes, constraints=self._held(wishes), again=_again(alone), alone=True
        )

    def _with_dependencies(self, wishes: Wishes) -> Mapping[str, str | None]:
        """An installer minds only what it is asked for, so each package that the result would break is added."""
        wanted = [wish for wish in wishes.each if not wish.alone and wish.versions is not None]
        constraints = [*self._held(wishes), *_lines(wish for wish in wishes.each if wish.alone)]
        removed = {wish.name for wish in wishes.each if wish.versions is None}
        unmet = self._unmet_needs_of_frameworks(wishes)
        affected: set[str] = set()
        while wanted:
            versions = self._installer.would_install(
                [*_lines(wanted), *sorted(affected)],
                wishes.indexes,
                constraints=constraints,
                overrides=[f"{name}=={version}" for name, version in unmet.items() if version],
                excludes=[*removed, *(name for name, version in unmet.items() if not version)],
                again=_again(wanted),
            )
            more = {user for user, _ in self.broken_requirements(versions)} - affected - removed
            orphans = {name for name in more if self._is_left_behind(name, versions.keys() | more)}
            if more == orphans:
                return {**versions, **dict.fromkeys(orphans)}
            affected |= more - orphans
        return {}

    def _is_left_behind(self, name: str, moving: Set[str]) -> bool:
        """Whether a package came only with others, whose new releases do without it. It would hold them back."""
        environment = self._environment
        is_chosen = (
            environment.is_asked_for(name) or environment.is_local(name) or any(pin.name == name for pin in self.pins)
        )
        return not is_chosen and environment.users_of(name) <= moving

    def _held(self, wishes: Wishes) -> list[str]:
        environment, wished = self._environment, {wish.name for wish in wishes.each}
        local = {name for name in environment.packages if environment.is_local(name)}
        if wishes.freedom >= Freedom.PINNED:  # Where no package requires it, a stranger may own its name on the index
            local -= environment.required_by_others | {wish.name for wish in wishes.each if wish.alone}
        held = local | self.tied | (set(self.frameworks) - wished if wishes.freedom < Freedom.FRAMEWORK else set())
        if wishes.each and wishes.each[-1].with_the_rest_held:
            held |= set(environment.packages) - wished
        pins = self.pins if wishes.freedom == Freedom.UNPINNED else []
        known = (name for name in sorted(held) if (environment.version(name) or "")[:1].isdigit())
        return [
            *(f"{name}=={environment.version(name)}" for name in known),
            *(pin.name + pin.versions for pin in pins),
            *package_requirements(environment.context),  # The check would fail without these
        ]

    def _unmet_needs_of_frameworks(self, wishes: Wishes) -> dict[str, str | None]:
        """With the version that is there. An image may drop or replace a framework's large libraries on purpose."""
        environment, wished = self._environment, {wish.name for wish in wishes.each}
        kept = [name for name in self.frameworks if name not in wished and wishes.freedom < Freedom.FRAMEWORK]
        needs = (environment.packages[name].requirements(environment.interpreter.version) for name in kept)
        return {
            name: version
            for of_one in needs
            for name, need in of_one.items()
            if name not in wished and not ((version := environment.version(name)) and satisfies(version, need.versions))
        }

    def broken_requirements(self, versions: Mapping[str, str | None]) -> Iterator[tuple[str, str]]:
        """Each package that stays, with a requirement of its that holds now and would not with these versions."""
        environment = self._environment
        for user in sorted(environment.packages.keys() - versions.keys()):
            for name, new in versions.items():
                need, old = environment.requirement_on(user, name), environment.version(name)
                if need and old and satisfies(old, need.versions) and not (new and satisfies(new, need.versions)):
                    yield user, name + need.versions

    def broken_pins(self, changes: Iterable[Change]) -> list[Pin]:
        new = {change.name: change.new for change in changes}
        moved = (pin for pin in self.pins if pin.name in new)
        return [pin for pin in moved if not ((version := new[pin.name]) and satisfies(version, pin.versions))]


def _lines(wishes: Iterable[Wish]) -> list[str]:
    return [wish.name + wish.versions for wish in wishes if wish.versions is not None]


def _again(wishes: Iterable[Wish]) -> list[str]:
    return [wish.name for wish in wishes if wish.again]
