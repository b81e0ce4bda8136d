"""What a repair changes, as data."""

from typing import NamedTuple


class Change(NamedTuple):
    name: str
    old: str | None  # None for a package that is added
    new: str | None  # None for one that is removed. The same as `old` for one that is installed again
    reason: str = ""  # Only for one that the repair chose. The others follow from these
    index_url: str | None = None  # Where it comes from, if not from the user's own indexes


class Pin(NamedTuple):
    """A requirement that the user wrote down."""

    name: str
    versions: str  # Such as "==2.4.1", or empty for any
    place: str  # "requirements.txt"


class Application(NamedTuple):
    """What an environment's manager needs, so that it keeps the changes."""

    edits: dict[str, bytes] = {}  # The new content of each project file, by its path
    advice: tuple[str, ...] = ()  # What is left for the user to write down
    notes: tuple[str, ...] = ()  # What the user must know before agreeing
    # The rest is for packages that the manager must install itself, as conda does.
    installs: frozenset[str] = frozenset()  # Their names
    commands: tuple[tuple[str, ...], ...] = ()
    replaced: tuple[str, ...] = ()  # Every file that the commands create, remove or replace
    appended: tuple[str, ...] = ()  # Every file that they write in place


class CannotRepair(Exception):
    """Ends a repair with nothing changed. Its message is a sentence for the user."""
