"""Which import or function a name stands for, and which functions are plainly called."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from envdoctor.inputs.code.guards import Reach


class ImportedModule(NamedTuple):
    module: str
    scope: Scope
    reach: Reach


@dataclass(eq=False)
class Scope:
    """A module, a class's body, a function or a comprehension."""

    parent: Scope | None = None
    is_class: bool = False
    is_function: bool = False
    is_generator: bool = False
    bindings: dict[str, list[ImportedModule | Scope | None]] = field(default_factory=dict)  # None is any other value
    declared_outside: set[str] = field(default_factory=set)  # By `global` or `nonlocal`
    calls: list[tuple[Scope, str]] = field(default_factory=list)  # The names that it is certain to call, and from where

    def bind(self, name: str, value: ImportedModule | Scope | None = None) -> None:
        if self.parent and name in self.declared_outside:
            self.parent.bind(name, value)
        else:
            self.bindings.setdefault(name, []).append(value)

    def lookup(self, name: str) -> list[ImportedModule | Scope | None]:
        """All that is ever assigned to the variable which this name means here."""
        scope: Scope | None = self
        while scope:
            if name in scope.bindings and (scope is self or not scope.is_class):
                return scope.bindings[name]
            scope = scope.parent
        return []

    def runner(self) -> Scope:
        """The function or module as part of which this scope runs."""
        return self if self.is_function or self.parent is None else self.parent.runner()


def certainly_run(module: Scope) -> set[Scope]:
    """The module, and the functions that it calls by name, directly or through others."""
    run, pending = {module}, [module]
    while pending:
        for scope, name in pending.pop().calls:
            match scope.lookup(name):
                case [Scope(is_generator=False) as function] if function not in run:
                    run.add(function)
                    pending.append(function)
    return run
