"""The order of one examination. A framework's import takes most of the time, so everything else runs beside it."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from envdoctor.errors import UsageError
from envdoctor.model.facts import Facts, Interpreter
from envdoctor.model.matrix import Matrix
from envdoctor.probes import host, interpreter, packages  # noqa: F401  They register their probes
from envdoctor.runner.eggs import unpacked_eggs
from envdoctor.runner.limits import read_in_time, refuse_if_starved
from envdoctor.runner.observers import Examination, FrameworkObserver, Install, Observers
from envdoctor.runner.plugins import Plugin
from envdoctor.runner.pool import Pool
from envdoctor.runner.recorder import FactRecorder, Progress
from envdoctor.runner.threads import Background, side_by_side
from envdoctor.runner.worker import Worker, run_here


class StartedInterpreter(NamedTuple):
    python: str
    pool: Pool
    worker: Worker


@contextlib.contextmanager
def start_interpreter(python: str, *, quick: bool, timeout: float) -> Iterator[StartedInterpreter]:
    """Starts the interpreter to examine. Every process of the examination ends with the block."""
    with Pool(timeout, with_scratch=not quick) as pool:
        yield StartedInterpreter(python, pool, pool.spawn(python, forks=not quick))


def examine(
    started: StartedInterpreter,
    start: Facts,
    matrix: Matrix,
    *,
    observers: Observers,
    plugins: Sequence[Plugin],
    wanted: Callable[[str], bool],
    progress: Progress | None,
) -> Facts:
    """Adds what can be observed to `start`, which has the request. `wanted` says whether a check's probe must run."""
    recorder, quick = FactRecorder(start, progress), start.request.quick
    on_devices = [plugin for plugin in plugins if wanted(plugin.id) and plugin.on_device]
    on_the_host = [plugin for plugin in plugins if wanted(plugin.id) and not plugin.on_device]
    python, pool, examined = started
    examination = Examination(pool, recorder, matrix, wanted)
    recorder.file(read_in_time(lambda: run_here("host"), pool.timeout), "host")
    tasks = [Background(partial(vendor.observe, examination)) for vendor in observers.vendors]
    for framework in observers.frameworks if quick else ():
        framework.prepare_to_read_files()
    python_facts = _meet_interpreter(python, examined, recorder, observers)
    installed = [framework for framework in observers.frameworks if framework.id in python_facts.modules and not quick]

    def import_frameworks() -> None:
        for framework in installed:
            framework.import_in(examination, examined, bool(on_devices))

    tasks.append(Background(import_frameworks))
    site_probes = Background(lambda: side_by_side(partial(_run_site_probe, examination), on_the_host))
    read_in_time(lambda: _read_install(examination, python_facts, observers), pool.timeout)
    for task in tasks:
        task.result()
    if not _has_a_driver_hung(examination, observers):  # A framework would wait on it for another whole deadline
        _run_kernels_and_imports(examination, examined, observers, installed, on_devices)
    site_probes.result()
    refuse_if_starved(run for run in recorder.facts.runs if run.probe not in recorder.facts.plugins)
    return recorder.facts


def _run_kernels_and_imports(
    examination: Examination,
    examined: Worker,
    observers: Observers,
    frameworks: Sequence[FrameworkObserver],
    plugins: Sequence[Plugin],
) -> None:
    """Side by side, unless an import that opens a device could keep the kernels off it."""
    alone = not all(vendor.shares_devices(examination.context) for vendor in observers.vendors)

    def import_packages() -> None:
        for run_imports in () if examination.context.request.quick else observers.importers:
            run_imports(examination, examined, alone)

    beside = None if alone else Background(import_packages)
    for framework in frameworks:
        framework.run_kernels(examination, examined, plugins)
    if beside:
        beside.result()
    else:
        import_packages()


def _meet_interpreter(python: str, examined: Worker, recorder: FactRecorder, observers: Observers) -> Interpreter:
    modules = [module for framework in observers.frameworks for module in (framework.id, *framework.modules)]
    modules += dict.fromkeys(each.module.partition(".")[0] for each in recorder.facts.request.code or ())
    recorder.file(examined.run("python", modules=modules), "python")
    if recorder.facts.python is None:
        refuse_if_starved(recorder.facts.runs)
        raise UsageError(_not_python(python, recorder.facts))
    if not os.path.isdir(recorder.facts.python.prefix):  # Facts are text, so no package would be found there
        raise UsageError(f"the path of {python} is not UTF-8; reach the environment through a link whose path is")
    return recorder.facts.python


def _not_python(python: str, facts: Facts) -> str:
    run = next(run for run in facts.runs if run.probe == "python")
    reason = run.output.splitlines()[-1] if run.output else run.note
    return f"{python} did not answer as Python 3.8 or later ({reason})"


def _read_install(examination: Examination, python: Interpreter, observers: Observers) -> None:
    with unpacked_eggs(python.search_path) as copies:
        search_path = [copies.get(entry, entry) for entry in python.search_path]
        examination.recorder.file(
            run_here("packages", search_path=search_path, prefix=python.prefix, modules=python.modules)
        )
        for read in observers.install_readers:
            read(examination, Install(python, search_path, copies))


def _has_a_driver_hung(examination: Examination, observers: Observers) -> bool:
    probes = tuple(prefix for vendor in observers.vendors for prefix in vendor.driver_probes)
    runs = examination.context.facts.runs  # In a build, without the driver's
    return any(run.probe.startswith(probes) and run.outcome == "hung" for run in runs)


def _run_site_probe(examination: Examination, plugin: Plugin) -> None:
    run, recorder = examination.pool.spawn().run(plugin.id, plugin.source), examination.recorder
    if any(section.filled_by == plugin.id for section in recorder.facts.section_types):
        recorder.file(run)
    else:
        recorder.note(run)
