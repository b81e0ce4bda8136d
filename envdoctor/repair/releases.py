"""Finds the newest release of a package that is free of a fault, in few tries."""

import datetime
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator
from itertools import islice, takewhile

from packaging.version import InvalidVersion, Version

from envdoctor.repair.installer import Installer

_MOST_RELEASES = 200


class Releases:
    """A package's releases that have a wheel for this Python. uv has no listing, so each is asked for in turn."""

    def __init__(self, installer: Installer, name: str, indexes: Collection[str]) -> None:
        self._installer, self._name, self._indexes = installer, name, indexes

    def newest(self, versions: str = "", as_of: datetime.datetime | None = None) -> Version | None:
        found = self._installer.releases_for(self._name + versions, self._indexes, as_of=as_of)
        return parsed(found[0].version) if found else None

    def date_of(self, version: Version) -> datetime.datetime | None:
        found = self._installer.releases_for(f"{self._name}=={version}", self._indexes)
        # A day later, so that what was published together with it counts.
        return found[0].uploaded + datetime.timedelta(days=1) if found and found[0].uploaded else None

    def below(self, version: Version, *, by_series: bool) -> Iterator[Version]:
        """The newest first. `by_series` gives only the last of each minor release."""
        older: Version | None = version
        for _ in range(_MOST_RELEASES):
            assert older
            older = self.newest(f"<{older.major}.{older.minor}" if by_series else f"<{older}")
            if older is None:
                return
            yield older


def parsed(version: str | None) -> Version | None:
    """Without a local part, which a range may not have."""
    try:
        return Version(Version(version).public) if version else None
    except InvalidVersion:
        return None


def newest_without_fault(
    releases: Releases, faulty: Version, has_fault: Callable[[Version], bool], likely: Version | None
) -> Version | None:
    """Assumes that the fault came with one release and stayed. `likely` is one from before that, if one is known."""
    series = releases.below(faulty, by_series=True)
    if likely:
        candidates = [*takewhile(lambda version: version > likely, series), likely]
    else:
        candidates = _until_one_is_free(series, has_fault)
    number = _first_free(candidates, has_fault)
    if number is None and likely:
        return None
    found = None if number is None else candidates[number]
    # The fault may have come with a patch release, in the series after that.
    above = [faulty, *candidates[:number]][-1]
    patches = list(takewhile(lambda v: v.release[:2] == above.release[:2], releases.below(above, by_series=False)))
    patches = [version for version in patches if found is None or version > found]
    if patches and not has_fault(patches[-1]):
        return patches[_first_free(patches, has_fault) or 0]
    return found


def _until_one_is_free(versions: Iterator[Version], has_fault: Callable[[Version], bool]) -> list[Version]:
    """Looks back in steps that double."""
    taken: list[Version] = []
    while more := list(islice(versions, len(taken) + 1)):
        taken += more
        if not has_fault(taken[-1]):
            break
    return taken


def _first_free(newest_first: list[Version], has_fault: Callable[[Version], bool]) -> int | None:
    number = bisect_left(newest_first, True, key=lambda version: not has_fault(version))
    return number if number < len(newest_first) else None
