"""The packages on an import path, and the requirements that lead from one to another."""

from __future__ import annotations

import functools
import os
import re
from typing import Callable, Iterable, Iterator, Mapping, Sequence

from envdoctor.probes.files import names_in
from envdoctor.probes.packages.distribution import Distribution
from envdoctor.probes.packages.requirement import Requirement

_METADATA_FOLDER = re.compile(r"[^-]+(-[^-].*)?\.(dist|egg)-info")
_SAMPLED_FILES = 1000


class PackageGraph(Mapping[str, Distribution]):
    """By canonical name, the distribution that an import would find."""

    def __init__(self, search_path: Sequence[str]) -> None:
        self._distributions: dict[str, Distribution] = {}
        for distribution in distributions_on(search_path):
            self._distributions.setdefault(distribution.name, distribution)

    def __getitem__(self, name: str) -> Distribution:
        return self._distributions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._distributions)

    def __len__(self) -> int:
        return len(self._distributions)

    def brought_in_by(self, requirement: Requirement, python_version: str) -> dict[str, Requirement]:
        """What a required package needs in its turn, with the extras that are asked of it. Nothing if it is absent."""
        if requirement.name not in self:
            return {}
        return self[requirement.name].requirements(python_version, requirement.extras)

    def below(self, *names: str) -> set[str]:
        """What else these packages require at any depth, extras aside, whether that is installed or not."""
        return _reached(names, lambda name: self[name].needs if name in self else ()) - set(names)

    def above(self, names: Iterable[str]) -> set[str]:
        """The installed packages that require one of these at any depth, extras aside."""
        users: dict[str, list[str]] = {}
        for name, distribution in self.items():
            for need in distribution.needs:
                users.setdefault(need, []).append(name)
        return _reached(names, lambda name: users.get(name, ()))


def _reached(starts: Iterable[str], next_to: Callable[[str], Iterable[str]]) -> set[str]:
    """The names that one or more steps lead to."""
    found: set[str] = set()
    pending = list(starts)
    for current in pending:
        new = set(next_to(current)) - found
        found |= new
        pending += new
    return found


def graph_of(search_path: Sequence[str], *, afresh: bool = False) -> PackageGraph:
    """The graph that the probes of a run share. The first of them reads it afresh: a process may check many times."""
    if afresh:
        _shared_graph.cache_clear()
    return _shared_graph(tuple(search_path))


@functools.lru_cache(maxsize=1)
def _shared_graph(search_path: tuple[str, ...]) -> PackageGraph:
    return PackageGraph(search_path)


def distributions_on(search_path: Sequence[str]) -> Iterator[Distribution]:
    """Every distribution in the order that imports see, those that an earlier one hides included."""
    for folder in search_path:
        if folder.endswith(".egg") and os.path.isdir(egg_info := os.path.join(folder, "EGG-INFO")):
            yield Distribution(egg_info)
        by_name: dict[str, list[Distribution]] = {}
        for entry in filter(_METADATA_FOLDER.fullmatch, names_in(folder)):
            distribution = Distribution(os.path.join(folder, entry))
            by_name.setdefault(distribution.name, []).append(distribution)
        for found in by_name.values():
            # A copied folder or a broken upgrade leaves two records, of which the files on disk fit one.
            yield max(found, key=_share_owned) if len(found) > 1 else found[0]


def _share_owned(distribution: Distribution) -> float:
    """The share of its recorded files that are still its own, from a sample."""
    paths = list(distribution.recorded_sizes)
    sample = paths[:: len(paths) // _SAMPLED_FILES + 1]
    return sum(map(distribution.owns, sample)) / max(1, len(sample))
