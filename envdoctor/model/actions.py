"""What a fix does, as data. Only remedies/shell.py knows how each is typed into a shell."""

import msgspec

Variables = tuple[tuple[str, str], ...]  # Names with their values


class _Install(msgspec.Struct, frozen=True, tag=True):
    """What requiring and reinstalling have in common."""

    requirements: tuple[str, ...]
    index: str | None = None
    alone: bool = False  # The packages' dependencies stay as they are
    with_conda: bool = False  # The requirements are then in conda's notation
    channels: tuple[str, ...] = ()  # conda's, to search before conda-forge
    with_urls: bool = False  # Only for the user's own words, never a report's
    builds_here: bool = False  # What is compiled is compiled afresh, against the installed packages
    no_binary: str | None = None  # A package whose published wheels will not do
    variables: Variables = ()  # For the installer alone


class Require(_Install, frozen=True):
    """Install packages, unless the installed ones meet the requirements."""


class Reinstall(_Install, frozen=True):
    """Install packages even if the installer has them on record."""


class RequireBranch(msgspec.Struct, frozen=True, tag=True):
    """Install a package from a branch of a Git repository."""

    repository: str
    branch: str


class Remove(msgspec.Struct, frozen=True, tag=True):
    packages: tuple[str, ...]


class SetVariables(msgspec.Struct, frozen=True, tag=True):
    variables: Variables


class UnsetVariables(msgspec.Struct, frozen=True, tag=True):
    names: tuple[str, ...]


class DropFromLibraryPath(msgspec.Struct, frozen=True, tag=True):
    entries: tuple[str, ...]  # As LD_LIBRARY_PATH spells them


class ByHand(msgspec.Struct, frozen=True, tag=True):
    """A diagnostic or a change to the system, which the doctor shows and never reads or runs."""

    command: str


Install = Require | Reinstall
Action = Install | RequireBranch | Remove | SetVariables | UnsetVariables | DropFromLibraryPath | ByHand


def by_hand(*commands: str) -> tuple[ByHand, ...]:
    return tuple(map(ByHand, commands))


def validate_actions(actions: tuple[Action, ...]) -> None:
    """Raises TypeError for anything else, so that a plug-in's mistake shows where it is made."""
    if not (isinstance(actions, tuple) and all(isinstance(action, Action) for action in actions)):
        raise TypeError(f"expected a tuple of actions, such as by_hand(command), and got {actions!r}")
