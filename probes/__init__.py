"""The interface of every probe, built in or plugged in.

A probe is a function that observes and returns plain data. It does not judge, redact, catch what it cannot explain,
or mind processes and deadlines. This file, and each probe that runs in the examined interpreter, keeps to Python 3.8
and the standard library, and imports the package that it examines inside its functions.
"""

from __future__ import annotations

from typing import Any, Callable, Dict, NamedTuple, Sequence, TypeVar

Observation = Dict[str, Any]
_Function = TypeVar("_Function", bound=Callable[..., Any])


class Probe(NamedTuple):
    id: str
    title: str
    function: Callable[..., Any]
    on_device: bool

    @property
    def is_built_in(self) -> bool:
        return self.function.__module__.startswith(f"{__name__}.")


class Skip(Exception):
    """Raised by a probe that does not apply here, with the reason."""


class Broke(Exception):
    """Raised by a probe in place of an error of which it has more to tell."""

    def __init__(self, error: BaseException, observed: Observation) -> None:
        self.error = error
        self.observed = observed


REGISTRY: dict[str, Probe] = {}
stage_listeners: list[Callable[[str], None]] = []


def probe(id: str, title: str, *, on_device: bool = False) -> Callable[[_Function], _Function]:
    """Register a probe.

    With `on_device` it runs in the examined interpreter, once for each device, and takes the device's name
    ("cuda:0", "cpu") as `device`.
    """

    def register(function: _Function) -> _Function:
        if id in REGISTRY:
            raise ValueError(f"the id {id} is taken by another probe")
        REGISTRY[id] = Probe(id, title, function, on_device)
        return function

    return register


def stage(name: str) -> None:
    """Say what the probe does next, so that a crash or a hang is named with it."""
    for listener in stage_listeners:
        listener(name)


def problem(
    cause: str,
    summary: str,
    *,
    evidence: Sequence[str],
    fix: str,
    commands: Sequence[str] = (),
    severity: str = "fail",
) -> Observation:
    """What a plug-in returns for a fault that no built-in rule knows."""
    # A lone string must not cost the finding, on the one day that the probe has it.
    evidence, commands = ([lines] if isinstance(lines, str) else list(lines) for lines in (evidence, commands))
    cure = {"text": fix, "commands": commands}
    return {"problem": {"cause": cause, "severity": severity, "summary": summary, "evidence": evidence, "fix": cure}}
