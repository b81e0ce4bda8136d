"""What to import, and what may share a process."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from envdoctor.judging.rules.requirements import required_package_names
from envdoctor.model.context import Context
from envdoctor.model.imports import CodeImport
from envdoctor.packages.tables import PackageTables
from envdoctor.probes.packages import PackageGraph
from envdoctor.probes.packages.modules import main_module


class Task(NamedTuple):
    """One request to the import probe."""

    package: str | None = None
    imports: tuple[str, ...] = ()
    entry_points: tuple[str, ...] = ()
    use: str | None = None
    variables: tuple[tuple[str, str], ...] = ()
    below: frozenset[str] = frozenset()  # The packages that it requires
    has_a_file: bool = False  # Its module is no mere namespace
    code: CodeImport | None = None


class Job(NamedTuple):
    """The tasks of one process, which is thrown away afterwards."""

    shared: tuple[Task, ...]  # What other jobs need too, each after what it requires. These are imported once for all
    own: tuple[Task, ...]


def jobs_for(context: Context, graph: PackageGraph, packages: Collection[str]) -> list[Job]:
    """A job for each package that no other requires, so that what one does to its process reaches no other."""
    tasks = {name: task for name in packages if (task := _task_for(context, graph, name))}
    required = {
        name for task in tasks.values() for name in task.below & tasks.keys() if not _in_a_circle(task, name, tasks)
    }
    tops = [task for name, task in tasks.items() if name not in required]
    users = Counter(name for top in tops for name in top.below & required)
    # One that --require names must import by itself, and not only after the one package that uses it.
    tops += [tasks[name] for name in sorted(set(required_package_names(context))) if users[name] == 1]
    lowest_first = sorted((tasks[name] for name in sorted(users)), key=lambda task: len(task.below))
    shared = [task for task in lowest_first if users[task.package or ""] > 1]

    def shared_below(top: Task) -> tuple[Task, ...]:
        needed = {top.package, *top.below}
        return tuple(task._replace(use=None) for task in shared if task.package in needed)

    def only_below(top: Task) -> list[Task]:
        return [task for task in reversed(lowest_first) if task.package in top.below and task not in (*shared, *tops)]

    # The first to start are those that wait for least. A use may start threads, so it never runs in a shared process.
    jobs = sorted((Job(shared_below(top), (top, *only_below(top))) for top in tops), key=lambda job: len(job.shared))
    return jobs + [Job(shared_below(task), (task,)) for task in shared if task.use]


def job_for_code(imports: Collection[CodeImport]) -> Job:
    """The code's imports in one process and in their order, as the code has them."""
    targets = ((":".join(filter(None, (each.module, each.name))), each) for each in imports)
    return Job((), tuple(Task(imports=(target,), code=each) for target, each in targets))


def _in_a_circle(task: Task, name: str, tasks: dict[str, Task]) -> bool:
    return task.package in tasks[name].below


def _task_for(context: Context, graph: PackageGraph, name: str) -> Task | None:
    """None for a package with no module, such as one that only brings others in."""
    module = main_module(graph[name])
    if module is None:
        return None
    rows = PackageTables.of(context.matrix).stack_rows(name, context.has)
    return Task(
        name,
        (module,),
        tuple(target for row in rows for target in row.imports),
        next((row.use for row in rows if row.use), None),
        tuple(variable for row in rows for variable in row.variables.items()),
        frozenset(graph.below(name)),
        graph[name].has_record and graph[name].project_folder == graph[name].root,
    )
