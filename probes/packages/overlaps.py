"""Distributions in one folder that list the same files, and whose copies are there."""

from __future__ import annotations

import itertools
import os
import re
from typing import Collection, Iterable, Iterator, Sequence

from envdoctor.probes import Observation, probe
from envdoctor.probes.files import names_in, open_without_blocking
from envdoctor.probes.packages.distribution import Distribution
from envdoctor.probes.packages.graph import PackageGraph, graph_of

_NATIVE = re.compile(r"\.(so[.\d]*|pyd|dll|dylib)$")
# What wheels ship by mistake, and nothing imports.
_STRAY = re.compile(r"\.\./|((test|doc|example|script|benchmark|sample|demo)s?|setup|conftest)[/.]")
_LINKED_LIBRARY = re.compile(r"\.libs/|/lib[^/]*\.(so[.\d]*|dylib)$|\.dll$")  # No import finds one of these
_DEVICE_CODE = (".nv_fatbin", ".hip_fatbin")
_LARGEST_HASHED = 1 << 20
_EXAMPLES = 3


@probe("overlaps", "The distributions that own the same files")
def observe(search_path: Sequence[str], packages: Collection[str]) -> Observation:
    overlaps = []
    for one, other in _pairs(graph_of(search_path)):
        if one.name in packages or other.name in packages:
            shared = _code(one) & _code(other)
            # The packages of one namespace each bring its __init__.py.
            if any(not path.endswith("/__init__.py") for path in shared):
                overlaps.append(_overlap(one, other, shared))
    return {"overlaps": overlaps}


def _pairs(graph: PackageGraph) -> list[tuple[Distribution, Distribution]]:
    """The distributions that have a top-level name in common."""
    claims: dict[tuple[str, str], list[Distribution]] = {}
    for package in (*graph.values(), *_other_releases(graph)):
        for name in _top_level_names(package):
            claims.setdefault((package.root, name), []).append(package)
    return list(dict.fromkeys(pair for group in claims.values() for pair in itertools.combinations(group, 2)))


def _other_releases(graph: PackageGraph) -> Iterator[Distribution]:
    """The records that the graph passed over for another of the same name in the same folder."""
    known = {package.folder for package in graph.values()}
    for root in sorted({package.root for package in graph.values()}):
        for folder in (os.path.join(root, name) for name in names_in(root) if name.endswith(".dist-info")):
            if folder not in known and (other := Distribution(folder)).name in graph and graph[other.name].root == root:
                yield other


def _top_level_names(package: Distribution) -> list[str]:
    if os.access(f"{package.root}/{package.spelled_name}/__init__.py", os.F_OK):  # As for most, whose lists stay unread
        return [package.spelled_name]
    return sorted({path.partition("/")[0] for path in package.files} - {"..", "__pycache__"})


def _code(package: Distribution) -> set[str]:
    files = package.recorded_hashes
    return {path for path in files if (path.endswith(".py") or _NATIVE.search(path)) and not _STRAY.match(path)}


def _overlap(one: Distribution, other: Distribution, shared: set[str]) -> Observation:
    differing = sorted(path for path in shared if one.recorded_hashes[path] != other.recorded_hashes[path])
    owners = {path: _owner(path, one, other) for path in differing}
    held = {package: [path for path in differing if owners[path] is package] for package in (one, other)}
    # The native code decides what a package can do, so it counts first.
    winner, loser = sorted(held, key=lambda each: (len(_native(held[each])), len(held[each])), reverse=True)
    left = sorted(path for path in _code(loser) - shared if os.path.exists(f"{loser.root}/{path}"))
    replaced = _native(held[winner])
    has_device_code = bool(replaced and _with_device_code(winner, _native(_code(winner))))
    stranded = _with_device_code(loser, _native(left)) if replaced and not has_device_code else []
    return {
        "winner": {"name": winner.name, "version": winner.version},
        "loser": {"name": loser.name, "version": loser.version},
        "shared": len(shared),
        "won": len(held[winner]),
        "replaced_libraries": replaced[:_EXAMPLES],
        "winner_has_device_code": has_device_code,
        "stranded_libraries": stranded[:_EXAMPLES],
        "lost_modules": _described_only_by(loser, winner) if replaced else [],
        "mixed_in": [*held[loser], *_in_front_of(left, _code(winner))][:_EXAMPLES],
        "left_over": [path for path in left if not _LINKED_LIBRARY.search(path)][:_EXAMPLES],
    }


def _native(paths: Iterable[str]) -> list[str]:
    return sorted(filter(_NATIVE.search, paths))


def _owner(path: str, *packages: Distribution) -> Distribution | None:
    """The one whose copy of a file is there: by its size or, where the sizes are the same, by its hash."""
    whole = f"{packages[0].root}/{path}"
    fitting = [package for package in packages if package.owns(whole)]
    if len(fitting) > 1 and fitting[0].recorded_sizes[whole] <= _LARGEST_HASHED:
        digest = _hash_of(whole)
        fitting = [package for package in fitting if package.recorded_hashes[path] == digest]
    return fitting[0] if len(fitting) == 1 else None


def _hash_of(path: str) -> str | None:
    """As a wheel's RECORD writes it."""
    import base64  # Few environments get here
    import hashlib

    try:
        with open_without_blocking(path) as file:
            digest = hashlib.sha256(file.read() or b"").digest()
    except OSError:
        return None
    return "sha256=" + base64.urlsafe_b64encode(digest).decode().rstrip("=")


def _with_device_code(package: Distribution, libraries: Iterable[str]) -> list[str]:
    from envdoctor.probes.binaries.elf import Damaged, Elf, Foreign, mapping_of

    found = []
    for path in libraries:
        try:
            if Elf(f"{package.root}/{path}").sections(*_DEVICE_CODE):
                found.append(path)
        except (Damaged, Foreign, OSError):
            continue
    mapping_of.cache_clear()
    return found


def _described_only_by(package: Distribution, other: Distribution) -> list[str]:
    """The submodules of its native code that the other's lacks, going by the type stubs that stand for them."""
    stubs = {path for path in set(package.files) - set(other.files) if path.endswith("/__init__.pyi")}
    with_source = {f"{path}i" for path in package.files}
    return sorted(path.rpartition("/")[0].replace("/", ".") for path in stubs - with_source)


def _in_front_of(left: Iterable[str], own: Iterable[str]) -> list[str]:
    """The files left over that an import finds before the winner's module of the same name."""
    ranks = dict(sorted(map(_module_and_rank, own), reverse=True))
    return [path for path in left for module, rank in [_module_and_rank(path)] if rank < ranks.get(module, 0)]


def _module_and_rank(path: str) -> tuple[str, int]:
    """A file's module, and its place in the order that an import tries: package, native module, source."""
    folder, _, name = path.rpartition("/")
    stem, _, suffix = name.partition(".")
    if name == "__init__.py":
        return folder, 0
    rank = 1 if suffix.startswith("cp") else 3 if suffix == "py" else 2
    return f"{folder}/{stem}" if folder else stem, rank
