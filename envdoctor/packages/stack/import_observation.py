"""Imports the ML stack, what --require names and what --for-code's files import."""

import os
import re
import sys
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from envdoctor.judging.blame import PYTHON
from envdoctor.judging.rules.requirements import required_package_names
from envdoctor.model.context import Context
from envdoctor.model.facts import Run
from envdoctor.model.imports import Failure, Frame, Raised
from envdoctor.packages.stack.import_facts import FailedImport, StackImports
from envdoctor.packages.stack.import_plan import Task, job_for_code, jobs_for
from envdoctor.packages.stack.members import import_probes, stack_of
from envdoctor.probes.packages import PackageGraph, graph_of
from envdoctor.probes.packages.modules import Owners
from envdoctor.probes.packages.requirement import canonical, is_of_an_extra, name_in, range_in
from envdoctor.registry.entries import importer, install_reader
from envdoctor.registry.lookup import frameworks
from envdoctor.runner.limits import refuse_if_starved
from envdoctor.runner.observers import Examination, Install
from envdoctor.runner.worker import Worker

_MOST_LANES = 4  # Each may take a gigabyte
_DOTTED_NAME = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)


@install_reader
def find_the_codes_modules(examination: Examination, install: Install) -> None:
    """A namespace has no origin, so its folder is looked for."""
    tops = dict.fromkeys(each.module.partition(".")[0] for each in examination.context.request.code or ())
    absent = [
        top
        for top in tops
        if top not in install.python.modules and not any(os.path.isdir(f"{root}/{top}") for root in install.search_path)
    ]
    examination.recorder.set(absent_modules=tuple(absent))
    if code := examination.context.request.code:
        graph = graph_of(install.search_path)
        direct = _packages_of(Owners(graph), (each.module for each in code if each.certain))
        examination.recorder.set(needed_by_code=tuple(sorted((direct | graph.below(*direct)) & set(graph))))


def _packages_of(owners: Owners, modules: Iterable[str]) -> set[str]:
    return set(filter(None, map(owners.of_module, modules)))


@importer
def import_the_stack(examination: Examination, examined: Worker, alone: bool) -> None:
    from envdoctor.packages.stack.import_runs import ImportRuns  # A quick check does without it

    context, wanted = examination.context, examination.wanted
    python, required = context.facts.python, required_package_names(context)
    if not (python and (required or wanted("package.import"))):
        return
    if any(run.outcome in ("crashed", "hung") for each in frameworks() for run in context.runs(each.import_probe)):
        return  # Whatever imports it would too, with no traceback to show that
    graph = graph_of(python.search_path)
    names = {*(stack_of(context, graph) if wanted("package.import") else ()), *(set(required) & set(graph))}
    jobs = jobs_for(context, graph, sorted(names - _left_to_other_checks(examination, graph)))
    if context.request.code and wanted("package.import"):
        jobs.insert(0, job_for_code(context.request.code))
    held = [framework for framework in frameworks() if framework.is_imported(context.facts)]
    origin: Worker | None = examined
    if sys.platform != "linux" or not all(framework.can_fork(context.facts) for framework in held):
        origin = None
    elif not held and examined.broke:
        origin = examination.pool.spawn(python.executable, forks=True)
    lanes = 1 if alone else min(_MOST_LANES, _core_count())
    results = ImportRuns(examination, python.executable, held, origin, lanes).run(jobs)
    refuse_if_starved(results.values())
    tried = tuple(sorted({task.package for task in results if task.package}))
    if not (context.request.code or any(run.broke for run in results.values())):
        examination.recorder.set(stack_imports=StackImports(tried))
        return
    owners = Owners(graph)
    used = _packages_of(owners, (each.module for each in context.request.code or () if each.certain))
    failed = _failures(context, graph, owners, results)
    examination.recorder.set(stack_imports=StackImports(tried, failed, tuple(sorted(used))))
    if context.request.code:  # A package may load others that it does not require
        of_the_code = (run for task, run in results.items() if task.code and task.code.certain)
        loaded = _packages_of(owners, (module for run in of_the_code for module in run.data.get("modules", ())))
        examination.recorder.set(needed_by_code=tuple(sorted({*context.facts.needed_by_code, *loaded})))


def _left_to_other_checks(examination: Examination, graph: PackageGraph) -> set[str]:
    """What a framework imports on each device, and a framework that did not import, with all that requires it."""
    context, probes = examination.context, import_probes()
    broken = {each.id for each in frameworks() if any(run.broke for run in context.runs(each.import_probe))}
    on_devices = {name for name, probe in probes.items() if examination.wanted(probe)}
    return broken | graph.above(broken) | (on_devices - {framework.id for framework in frameworks()})


def _core_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1


def _failures(
    context: Context, graph: PackageGraph, owners: Owners, results: dict[Task, Run]
) -> tuple[FailedImport, ...]:
    broken = {task: run for task, run in results.items() if run.broke}
    # A package whose import failed fails again when it is used.
    failed = {
        (task.package or "", task.imports): _failed(context, graph, owners, task, run)
        for task, run in sorted(broken.items(), key=lambda entry: entry[0].use is None)
    }
    return tuple(failed[key] for key in sorted(failed))


def _failed(context: Context, graph: PackageGraph, owners: Owners, task: Task, run: Run) -> FailedImport:
    package = task.package or owners.of_module(task.code.module if task.code else "")
    failure = None
    if "chain" in run.data:
        chain = msgspec.convert(run.data["chain"], list[Raised])
        chain = [replace(error, frames=tuple(_owned(owners, frame) for frame in error.frames)) for error in chain]
        declared = _declared(graph, context.python_version or "", chain)
        failure = Failure(tuple(chain), run.output, _owners_in(context, owners, chain), declared)
    plain = replace(run, data={}, output="" if failure else run.output)
    return FailedImport(plain, package, task.code, failure, run.data.get("denied"))


def _owned(owners: Owners, frame: Frame) -> Frame:
    package, file = owners.of_file(frame.file)
    return replace(frame, package=package, file=file)


def _owners_in(context: Context, owners: Owners, chain: list[Raised]) -> dict[str, str]:
    """The packages of the modules that the first line of each message may mean."""
    text = " ".join(f"{error.message.partition(chr(10))[0]} {error.concerns or ''}" for error in chain)
    found = {}
    for module in sorted(set(_DOTTED_NAME.findall(text))):
        is_standard = module.partition(".")[0] in sys.stdlib_module_names and not context.matrix.source_of(module)
        if owner := PYTHON if is_standard else owners.of_module(module):
            found[module] = owner
    return found


def _declared(graph: PackageGraph, python_version: str, chain: list[Raised]) -> dict[str, dict[str, str]]:
    """What the packages in the frames ask of others. Extras count for a framework, and for what the errors mention."""
    mentioned = canonical(" ".join([*(error.message for error in chain), *(each.id for each in frameworks())]))
    packages = sorted({frame.package for error in chain for frame in error.frames if frame.package})
    declared = {}
    for package in packages:
        lines = graph[package].requirement_lines
        of_extras = {name_in(line): range_in(line) for line in lines if is_of_an_extra(line)}
        needed = {name: each.versions for name, each in graph[package].requirements(python_version).items()}
        declared[package] = {name: versions for name, versions in of_extras.items() if name in mentioned} | needed
    return declared
