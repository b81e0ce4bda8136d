"""Starts child processes, and sees to it that none outlives the check."""

import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from envdoctor import probes
from envdoctor.errors import UsageError
from envdoctor.probes import wire
from envdoctor.probes.files import Starved, names_in, read
from envdoctor.probes.traces import declared
from envdoctor.runner.limits import limit_behind
from envdoctor.runner.worker import Worker

if TYPE_CHECKING:
    import socket

_WORKER_PROGRAM = os.path.join(os.path.dirname(probes.__file__), "worker.py")
# Where the libraries would otherwise write caches, mostly under the home folder.
_CACHE_VARIABLES = ("TMPDIR", *declared("CACHE_VARIABLES"))
BYTECODE_VARIABLE = "ENVDOCTOR_BYTECODE"  # The folder in which workers keep what they compile


class Closed(Exception):
    """The check was interrupted, so no more processes start."""


class Pool:
    def __init__(self, timeout: float, *, with_scratch: bool, on_loopback: bool = True) -> None:
        self.timeout = timeout
        self._lock = threading.Lock()
        self._closed = False
        self._spawned: list[Worker] = []
        self._forked: list[Worker] = []
        self._fork_channels: dict[Worker, tuple[socket.socket, int, threading.Lock]] = {}
        self._cleanup = contextlib.ExitStack()
        self._environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1"}
        self._environment["HF_HUB_OFFLINE"] = "1"  # On some CPUs, importing bitsandbytes downloads a kernel
        self._mark = self._environment["ENVDOCTOR_RUN"] = os.urandom(8).hex()
        self._scratch = ""
        if with_scratch:
            self._environment.update(dict.fromkeys(_CACHE_VARIABLES, self.scratch()))
            if sys.platform == "linux":  # Elsewhere nothing is forked, and few files are imported twice
                self._environment.setdefault(BYTECODE_VARIABLE, self.scratch())
        if sys.platform == "linux" and on_loopback:
            self._environment = dict.fromkeys(declared("INTERFACE_VARIABLES"), "lo") | self._environment

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, interruption: object, error: object, _: object) -> None:
        with self._lock:
            self._closed = True
        # Forks go first, while their parent is there to reap them.
        for workers in (self._forked, self._spawned):
            for worker in workers:
                worker.stop()
            for worker in workers:
                worker.await_exit()
        if sys.platform == "linux" and (interruption or self._forked or any(worker.broke for worker in self._spawned)):
            with contextlib.suppress(Starved):
                _kill_strays(self._mark)
        self._cleanup.close()
        if isinstance(error, Exception) and (limit := limit_behind(f"{type(error).__name__}: {error}")):
            raise UsageError(f"the check ran out of {limit}; raise that limit and check again") from error

    def spawn(
        self, python: str | None = None, *, forks: bool = False, variables: Mapping[str, str] | None = None
    ) -> Worker:
        """Start a worker, by default in the doctor's own interpreter. With `forks`, fork() can copy it later."""
        # The doctor's own workers get its import path, and not the job's PYTHONPATH.
        own = [sys.executable, "-E", "-B", "-u", _WORKER_PROGRAM, *sys.path]
        command = [python, _WORKER_PROGRAM] if python else own
        with self._lock, contextlib.ExitStack() as child_ends:
            if self._closed:
                raise Closed
            requests_in, requests = os.pipe()
            events, events_out = os.pipe()
            child_ends.callback(os.close, requests_in)
            inherited = []
            if sys.platform == "linux":
                lifeline, held_end = os.pipe()
                child_ends.callback(os.close, lifeline)
                self._cleanup.callback(os.close, held_end)
                inherited.append(lifeline)
            channel = None
            if forks and sys.platform == "linux":
                import socket

                channel, child_channel = socket.socketpair()
                self._cleanup.enter_context(channel)
                inherited.append(child_ends.enter_context(child_channel).fileno())
            try:
                process = subprocess.Popen(
                    command,
                    stdin=requests_in,
                    stdout=events_out,
                    stderr=events_out,
                    env={**self._environment, **(variables or {})},
                    pass_fds=inherited,
                    start_new_session=True,
                )
            except OSError as error:
                for descriptor in (requests, events, events_out):
                    os.close(descriptor)
                if limit_behind(f"{type(error).__name__}: {error}"):
                    raise
                raise UsageError(f"cannot run {command[0]}: {error.strerror}") from error
            if sys.platform == "linux":
                _confine(process.pid, lifeline)
            threading.Thread(target=lambda: wire.send_exit(events_out, process.wait()), daemon=True).start()
            kill: Callable[[], None] = (
                process.kill if sys.platform == "win32" else partial(os.killpg, process.pid, signal.SIGKILL)
            )
            worker = Worker(requests, events, kill, self.timeout)
            self._spawned.append(worker)
            if channel:
                self._fork_channels[worker] = channel, inherited[-1], threading.Lock()
            return worker

    def fork(self, parent: Worker, *, forks: bool = False) -> Worker | None:
        """A copy of a worker with all that it has imported, or None if that cannot be had. `forks` is spawn()'s."""
        import socket

        if parent not in self._fork_channels:
            return None
        channel, channel_in_parent, lock = self._fork_channels[parent]
        with lock:
            if not parent.alive:
                return None
            requests_in, requests = os.pipe()
            events, events_out = os.pipe()
            child_ends = [requests_in, events_out]
            if forks:
                own_channel, child_channel = socket.socketpair()
                self._cleanup.enter_context(own_channel)
                child_ends.append(child_channel.detach())
            with contextlib.suppress(OSError):  # If the parent is dead, its answer says so
                socket.send_fds(channel, [b"!"], child_ends)
            for descriptor in child_ends:
                os.close(descriptor)
            answer = parent.ask({"fork": channel_in_parent})
            if answer["outcome"] != "ok":
                os.close(requests)
                os.close(events)
                return None
            kill = partial(os.kill, answer["data"]["pid"], signal.SIGKILL)
            worker = Worker(requests, events, kill, self.timeout, forked=True)
            self._forked.append(worker)
            if forks:
                self._fork_channels[worker] = own_channel, channel_in_parent, threading.Lock()
            return worker

    def scratch(self) -> str:
        """A folder that goes when the check ends. A quick check seldom needs one."""
        self._scratch = self._scratch or self._cleanup.enter_context(scratch_folder())
        return self._scratch


def scratch_folder() -> contextlib.AbstractContextManager[str]:
    import tempfile

    for parent in (None, "/dev/shm"):  # A read-only container has only the second
        with contextlib.suppress(OSError):
            return tempfile.TemporaryDirectory(prefix="envdoctor-", dir=parent, ignore_cleanup_errors=True)
    raise UsageError("no temporary folder can be written; set TMPDIR to one, or use --quick")


def _kill_strays(mark: str) -> None:
    """An import may have started a process in a session of its own. It still carries the run's variable."""
    for pid in filter(str.isdigit, names_in("/proc")):
        if f"ENVDOCTOR_RUN={mark}" in read("/proc", pid, "environ"):
            with contextlib.suppress(OSError):
                os.kill(int(pid), signal.SIGKILL)


def _confine(pid: int, lifeline: int) -> None:
    """Keep a crash from leaving a core file, and have the kernel kill the worker's group if the doctor is killed.

    When the doctor's end of the lifeline closes, the kernel signals the owner of the other end, even one that is
    stuck in native code.
    """
    import fcntl
    import resource

    with contextlib.suppress(OSError):  # Some sandboxes lack these calls, and the worker may be gone already
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, -pid)
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    with contextlib.suppress(OSError):
        resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))
