"""The native modules that the stack needs in order to import, and that the loader or NumPy would refuse.

Reading every module, and the source that leads to it, would take seconds. A wheel's modules are built together, so a
few of each are read, and the rest and the source only where one of those has a fault.
"""

from __future__ import annotations

import os
import re
from typing import Collection, Iterator, Mapping, Sequence

from envdoctor.probes import Observation, Skip, probe
from envdoctor.probes.binaries import numpy_abi
from envdoctor.probes.binaries.elf import Damaged, Foreign, mapping_of
from envdoctor.probes.binaries.loader import Loader
from envdoctor.probes.packages.distribution import Distribution
from envdoctor.probes.packages.graph import PackageGraph, graph_of
from envdoctor.probes.packages.native import is_pure, native_files

_SAMPLED = 6
_MODULE = re.compile(r"((?:\w+/)*\w+)(?:\.cpython-[\w-]+|\.abi3)?\.so")


@probe("native-modules", "The native modules of the ML stack")
def observe(
    executable: str,
    python_version: str,
    search_path: Sequence[str],
    packages: Sequence[str],
    entry_points: Mapping[str, Sequence[str]],
    numpy_2: bool,
    gpu_libraries: str,
) -> Observation:
    """Reads `packages`. `entry_points` has each package that must import, with the modules beside its main one.

    `gpu_libraries` is a pattern for the names of those that are not the system's to provide.
    """
    graph = graph_of(search_path)
    try:
        reader = _Reader(Loader(executable, os.environ), graph, numpy_2, gpu_libraries)
    except (Damaged, Foreign):
        raise Skip("the interpreter is not a 64-bit ELF program") from None
    faults, count = [], 0
    try:
        for package in (graph[name] for name in packages if not is_pure(graph[name])):
            modules = _native_modules(package, python_version)
            sample = sorted(modules.values(), key=lambda path: path.count("/"))[:_SAMPLED]
            count += bool(sample)
            if next(reader.faults(package, sample), None):
                faults += _needed_faults(reader, graph, package, modules, entry_points)
    finally:
        mapping_of.cache_clear()
    return {"native_modules": {"packages": count, "faults": faults}}


def _native_modules(package: Distribution, python_version: str) -> dict[str, str]:
    """The file of each, by the name that imports it."""
    start = len(package.root) + 1
    paths = (path for path in native_files(package, python_version) if path.startswith(f"{package.root}/"))
    return {match[1].replace("/", "."): path for path in paths if (match := _MODULE.fullmatch(path, start))}


class _Reader:
    def __init__(self, loader: Loader, graph: PackageGraph, numpy_2: bool, gpu_libraries: str) -> None:
        self._loader, self._graph, self._numpy_2 = loader, graph, numpy_2
        self._gpu_libraries = gpu_libraries
        self._of_the_interpreter = loader.loaded

    def faults(self, package: Distribution, paths: Collection[str]) -> Iterator[Observation]:
        self._loader.loaded = self._of_the_interpreter  # Each package must load without another's help
        for path in paths:
            fault = {"package": package.name, "module": os.path.relpath(path, package.root)}
            for each in self._loader.open(path).faults:
                if each["kind"] == "missing" and self._is_the_systems(each["library"]):
                    yield {**fault, "library": each["library"], "needed_by": os.path.basename(each["needed_by"])}
            if self._numpy_2 and "numpy" in package.needs and self._is_for_numpy_1(path):
                yield fault

    def _is_the_systems(self, library: str) -> bool:
        """The GPU's libraries come with the driver or on demand. One that a wheel holds is loaded by its package."""
        files = (path for package in self._graph.values() for path in package.files)
        return not re.match(self._gpu_libraries, library) and not any(library in path for path in files)

    def _is_for_numpy_1(self, path: str) -> bool:
        try:
            elf = self._loader.elf(path)
            constants = elf.sections(numpy_abi.CONSTANTS).get(numpy_abi.CONSTANTS)
        except (Damaged, Foreign, OSError):
            return False
        return constants is not None and numpy_abi.built_for_numpy_1(elf, *constants)


def _needed_faults(
    reader: _Reader,
    graph: PackageGraph,
    package: Distribution,
    modules: Mapping[str, str],
    entry_points: Mapping[str, Sequence[str]],
) -> list[Observation]:
    """Each fault once, of those modules that the package itself loads or, if it need not import, one of its users."""
    from envdoctor.probes.packages.import_paths import native_modules_loaded
    from envdoctor.probes.packages.modules import main_module

    users = [package.name] if package.name in entry_points else sorted(graph.above([package.name]))
    mains = {name: main for name in users if (main := main_module(graph[name]))}
    roots = {main.partition(".")[0]: graph[name].root for name, main in mains.items()}
    roots.update({module.partition(".")[0]: package.root for module in modules})
    for name in (name for name in mains if name in entry_points):
        needed = native_modules_loaded([mains[name], *entry_points[name]], roots, modules)
        faults: dict[str | None, Observation] = {}
        for fault in reader.faults(package, needed):
            faults.setdefault(fault.get("library"), {**fault, "importer": name})
        if faults:
            return list(faults.values())
    return []
