"""Reads the files of the ML stack and of what it requires. It is registered after the reader that finds extensions."""

import importlib

from envdoctor.frameworks.torch.installed import binaries_of
from envdoctor.model.context import Context
from envdoctor.model.versions import major
from envdoctor.packages.stack import native, overlap, requirements  # noqa: F401  They register their rules
from envdoctor.packages.stack.members import stack_of
from envdoctor.packages.tables import PackageTables
from envdoctor.probes.nvidia.wheels import is_nvidias
from envdoctor.probes.packages import PackageGraph, graph_of, overlaps, unmet  # noqa: F401  They register their probes
from envdoctor.registry.entries import install_reader
from envdoctor.runner.observers import Examination, Install
from envdoctor.runner.worker import run_here

_GPU_LIBRARIES = r"lib(cu(?!rl|ps)|nv|nccl|npp|amdhip|hip|roc|ze_|OpenCL)"


@install_reader
def read_the_stack(examination: Examination, install: Install) -> None:
    python, search_path, _ = install
    recorder, context, graph = examination.recorder, examination.context, graph_of(search_path)
    members = stack_of(context, graph)
    if not members:
        return
    # NVIDIA's wheels pin and overwrite each other, and the rules for torch's libraries judge what that does.
    packages = sorted(name for name in {*members, *graph.below(*members)} if name in graph and not is_nvidias(name))
    if examination.wanted("package.requirements"):
        recorder.file(
            run_here("requirements", search_path=search_path, python_version=python.version, packages=packages)
        )
    if examination.wanted("package.overlap") or not context.request.quick:  # A failed import asks for it too
        recorder.file(run_here("overlaps", search_path=search_path, packages=packages))
    if context.request.quick and context.host.system == "linux" and examination.wanted("package.native"):
        importlib.import_module("envdoctor.probes.packages.native_modules")  # Only this needs the ELF readers
        judged_elsewhere = {"torch", "bitsandbytes", *_extensions_with_binaries(context)}
        run = run_here(
            "native-modules",
            executable=python.executable,
            python_version=python.version,
            search_path=search_path,
            packages=[name for name in packages if name not in judged_elsewhere],
            entry_points=_entry_points(context, members),
            numpy_2=major(context.version("numpy") or "") >= 2,
            gpu_libraries=_GPU_LIBRARIES,
        )
        recorder.file(run)


def _extensions_with_binaries(context: Context) -> list[str]:
    return [name for name, each in binaries_of(context).extensions.items() if each.binaries and not each.optional]


def _entry_points(context: Context, members: list[str]) -> dict[str, list[str]]:
    """For each package of the stack, the modules that the matrix lists for it."""
    tables = PackageTables.of(context.matrix)
    return {
        name: [entry.partition(":")[0] for row in tables.stack_rows(name, context.has) for entry in row.imports]
        for name in members
    }
