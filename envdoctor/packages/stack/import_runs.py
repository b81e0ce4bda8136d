"""Runs the jobs of an import plan side by side, and repeats each failure in a process that has seen nothing else."""

import queue
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from envdoctor.model.facts import Run
from envdoctor.packages.stack.import_plan import Job, Task
from envdoctor.probes.stack import importing  # noqa: F401  It registers the probes
from envdoctor.registry.interfaces import Framework
from envdoctor.runner.device_session import retry_timeout
from envdoctor.runner.observers import Examination
from envdoctor.runner.threads import side_by_side
from envdoctor.runner.worker import Worker

Item = TypeVar("Item")
_CHECKPOINT_SECONDS = 1.0  # The most importing that a spoilt shared process can cost
_JOBS_WORTH_A_PRELOAD = 6


class ImportRuns:
    def __init__(
        self, examination: Examination, python: str, frameworks: Sequence[Framework], origin: Worker | None, lanes: int
    ) -> None:
        """`frameworks` have been imported in `origin`, which is None if it cannot be forked."""
        self._pool, self._recorder = examination.pool, examination.recorder
        self._python = python
        self._frameworks = frameworks
        self._lanes = lanes if origin else 1
        self._scratch = self._pool.scratch()
        self._results: dict[Task, Run] = {}
        self._task_count = 0
        # The shared process holds what several jobs need. It is always a fork of the last checkpoint.
        self._lock = threading.Lock()
        self._checkpoint = origin
        self._shared: Worker | None = None
        self._seconds_since_checkpoint = 0.0
        self._taken: set[Task] = set()
        self._spoilers: set[str | None] = set()
        self._jobs_left = 0
        self._never_preloaded: set[str] = set()
        self._jobs_by_module: Counter[str] = Counter()
        self._to_preload: list[str] = []

    def run(self, jobs: Sequence[Job]) -> dict[Task, Run]:
        self._task_count = len({task for job in jobs for task in (*job.shared, *job.own)})
        self._jobs_left = len(jobs)
        held = {task.package for job in jobs for task in job.shared}
        self._never_preloaded = {
            job.own[0].imports[0].partition(".")[0] for job in jobs if job.own[0].package not in held
        }
        if self._checkpoint:
            self._in_lanes(self._run_job, jobs)
        else:  # A process for each would import the framework again and again
            self._in_turn(list(dict.fromkeys(task for job in jobs for task in (*job.shared, *job.own))))
        alike: dict[str, list[Task]] = {}
        for task, run in self._results.items():
            if run.broke and not (run.data.get("denied") or _is_plainly_absent(run)):
                alike.setdefault(_first_error(run), []).append(task)
        self._in_lanes(self._confirm, list(alike.values()))
        return self._results

    def _in_lanes(self, work: Callable[[Item], None], items: Sequence[Item]) -> None:
        waiting: queue.SimpleQueue[Item] = queue.SimpleQueue()
        for item in items:
            waiting.put(item)

        def lane(_number: int) -> None:
            while True:
                try:
                    item = waiting.get_nowait()
                except queue.Empty:
                    return
                work(item)

        side_by_side(lane, range(min(self._lanes, len(items))))

    def _run_job(self, job: Job) -> None:
        left = [task for task in job.shared if self._is_left_to_the_job(task)]
        self._jobs_left -= 1
        self._preload()
        self._in_turn([*job.own, *left])

    def _in_turn(self, tasks: Sequence[Task]) -> None:
        worker = None
        for task in tasks:
            worker = worker or self._new_worker()
            run = self._run(worker, task)
            if run.broke and not _is_plainly_absent(run):
                worker.stop()
                worker = None
            with self._lock:
                self._note_modules(run.data.get("modules", ()))
        if worker:
            worker.stop()

    def _run(self, worker: Worker, task: Task) -> Run:
        run = self._results[task] = worker.run(
            "package.import",
            scratch=self._scratch,
            imports=task.imports,
            entry_points=task.entry_points,
            use=task.use,
            variables=dict(task.variables),
            has_a_file=task.has_a_file,
        )
        self._recorder.show_step(f"{len(self._results)} of {self._task_count} imports done, the last {task.imports[0]}")
        return run

    def _confirm(self, tasks: list[Task]) -> None:
        """Another package or a fork may be to blame. Tasks that failed alike are confirmed by one of them."""
        for task in tasks:
            first = self._results[task]
            worker = self._spawn([each for each in self._frameworks if each.id in task.below])
            if first.outcome == "hung":
                worker.timeout = retry_timeout(worker.timeout)
            again = self._run(worker, task)
            worker.stop()
            if again.outcome == "hung" == first.outcome:
                self._results[task] = first  # It tells the deadline that the user can set
            elif again.outcome == "raised" and _first_error(again) == _first_error(first):
                return

    def _spawn(self, frameworks: Sequence[Framework]) -> Worker:
        worker = self._pool.spawn(self._python)
        for framework in frameworks:  # An extension may count on finding its libraries loaded
            worker.run(framework.import_probe)
        return worker

    def _new_worker(self) -> Worker:
        with self._lock:
            parent = self._shared or self._checkpoint
            return (parent and self._pool.fork(parent)) or self._spawn(self._frameworks)

    def _is_left_to_the_job(self, task: Task) -> bool:
        """Imports a shared package in the shared process, unless that has been done or would spoil it."""
        with self._lock:
            if task in self._taken:
                return False
            self._taken.add(task)
            if task.below & self._spoilers or not (shared := self._shared_worker()):
                return True
            if not self._keep_if_fit(shared, self._run(shared, task)):
                self._spoilers.add(task.package)
                self._never_preloaded.add(task.imports[0].partition(".")[0])
            return False

    def _note_modules(self, modules: Sequence[str]) -> None:
        for module in modules:
            self._jobs_by_module[module] += 1
            if self._jobs_by_module[module] == 2 and module.partition(".")[0] not in self._never_preloaded:
                self._to_preload.append(module)

    def _preload(self) -> None:
        """In a large stack, most packages load the same deeper modules, which no metadata names."""
        with self._lock:
            modules, self._to_preload = self._to_preload, []
            if modules and self._jobs_left >= _JOBS_WORTH_A_PRELOAD and (shared := self._shared_worker()):
                self._keep_if_fit(shared, shared.run("package.preload", scratch=self._scratch, modules=modules))

    def _shared_worker(self) -> Worker | None:
        if self._shared and self._seconds_since_checkpoint > _CHECKPOINT_SECONDS:
            self._checkpoint, self._shared = self._shared, None
        if self._checkpoint and not self._shared:
            self._shared, self._seconds_since_checkpoint = self._pool.fork(self._checkpoint, forks=True), 0.0
        return self._shared

    def _keep_if_fit(self, shared: Worker, run: Run) -> bool:
        """Leaves the shared process behind if an import failed, patched another package or made it unfit to fork.

        It is not stopped, since it still has to tell how its forks end.
        """
        self._seconds_since_checkpoint += run.seconds
        is_fit = not (run.broke or run.data.get("side_effect")) and all(
            shared.run(framework.import_probe).data.get("can_fork") for framework in self._frameworks
        )
        self._shared = shared if is_fit else None
        return is_fit


def _first_error(run: Run) -> str:
    chain = run.data.get("chain") or [{}]
    return f"{run.outcome} {chain[-1].get('message')} {chain[-1].get('frames', [])[-1:]}"


def _is_plainly_absent(run: Run) -> bool:
    """Whether the very module that was asked for is not there, so that no code ran."""
    chain = run.data.get("chain", ())
    return len(chain) == 1 and chain[0]["message"].startswith("No module named") and not _ran_code(chain[0])


def _ran_code(error: dict[str, list[dict[str, str]]]) -> bool:
    return any(frame["function"] == "<module>" for frame in error["frames"])
