"""Collectives among the devices of one machine, and the retries that narrow a failed one down."""

import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from envdoctor.model.facts import Run, Trial
from envdoctor.runner.bisection import bisect_fault
from envdoctor.runner.device_session import DeviceSession, retry_timeout
from envdoctor.runner.framework_workers import FrameworkWorkers, NewWorker
from envdoctor.runner.pool import Pool
from envdoctor.runner.recorder import FactRecorder
from envdoctor.runner.threads import side_by_side


def take_part(
    session: DeviceSession, rank: int, size: int, store: str, timeout: float, variables: Mapping[str, str]
) -> list[Run]:
    """One rank's broadcast and all-reduce. The framework times out before the process, since its error says more."""
    common: dict[str, Any] = {
        "seconds": timeout * 1.5,
        "device": session.access.local_name,
        "rank": rank,
        "world_size": size,
    }
    backend = session.access.backend
    first = session.run_in_group(
        "collective.broadcast", **common, backend=backend, store_path=store, timeout=timeout, variables=dict(variables)
    )
    return [first, session.run_in_group("collective.allreduce", **common)] if first.outcome == "ok" else [first]


def as_trial(members: Sequence[str], runs: Sequence[Run], variables: Mapping[str, str]) -> Trial:
    bad = [run for run in runs if run.outcome != "ok" or run.wrong]
    error = next((run.note for run in bad if run.outcome == "raised"), None) or next((run.note for run in bad), "")
    if bad and not error:
        error = "wrong numbers"
    return Trial(tuple(members), not bad, dict(variables), error.partition("\n")[0])


def _failed(runs: Sequence[Run]) -> bool:
    return any(run.broke or run.wrong for run in runs)


class Collectives:
    def __init__(self, pool: Pool, recorder: FactRecorder, workers_for: Callable[[str], FrameworkWorkers]) -> None:
        self._pool = pool
        self._recorder = recorder
        self._workers_for = workers_for
        self._stores = itertools.count()
        self._trials: list[Trial] = []

    def run(self, groups: Sequence[Sequence[DeviceSession]]) -> None:
        """Each group is one communicator. Only the first that fails for good is narrowed down."""
        results = side_by_side(lambda sessions: self._meet(sessions, self._pool.timeout / 2, {}), groups)
        for sessions, runs in zip(groups, results, strict=True):
            if _failed(runs) and (not self._trials or self._trials[1].passed):
                runs = self._look_into([session.device for session in sessions], runs)
            self._recorder.note(*runs)
        self._recorder.set(trials=tuple(self._trials))

    def _look_into(self, devices: Sequence[str], runs: list[Run]) -> list[Run]:
        """Retries a failed collective, and returns the runs that count."""
        workers = self._workers_for(devices[0])
        of_an_earlier_group, self._trials = self._trials, [as_trial(devices, runs, {})]
        # Unchanged first: otherwise a passing hitch would be put down to whichever setting is tried next.
        if self._retry(devices, {}):
            return runs

        def again(new_worker: NewWorker) -> list[Run]:
            sessions = side_by_side(lambda device: DeviceSession(device, workers, new_worker()), devices)
            return self._meet(sessions, retry_timeout(self._pool.timeout), {})

        if workers.can_fork and (fresh := workers.if_forking_is_to_blame(again, _failed)):
            self._trials = of_an_earlier_group
            return fresh
        for transport in workers.framework.access(devices[0]).transports:
            if self._retry(devices, transport.variables):
                break
        if len(set(devices)) > 2:
            bisect_fault(devices, lambda groups: side_by_side(lambda group: self._retry(group, {}), groups))
        return runs

    def _retry(self, devices: Sequence[str], variables: Mapping[str, str]) -> bool:
        sessions = side_by_side(lambda device: DeviceSession(device, self._workers_for(device)), devices)
        runs = self._meet(sessions, retry_timeout(self._pool.timeout), variables)
        self._trials.append(trial := as_trial(devices, runs, variables))
        return trial.passed

    def _meet(self, sessions: Sequence[DeviceSession], timeout: float, variables: Mapping[str, str]) -> list[Run]:
        store = os.path.join(self._pool.scratch(), f"store-{next(self._stores)}")
        ranks = side_by_side(
            lambda rank: take_part(sessions[rank], rank, len(sessions), store, timeout, variables), range(len(sessions))
        )
        side_by_side(DeviceSession.close, sessions)
        return [run for runs in ranks for run in runs]
