"""Walks one file's syntax tree, and notes what it imports and how surely."""

import ast
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from envdoctor.inputs.code import guards
from envdoctor.inputs.code.added_paths import path_of
from envdoctor.inputs.code.guards import ATTRIBUTE_ERRORS, IMPORT_ERRORS, Reach
from envdoctor.inputs.code.installs import may_provide
from envdoctor.inputs.code.parsing import Piece
from envdoctor.inputs.code.scopes import ImportedModule, Scope, certainly_run

_IMPORTERS = ("importlib.import_module", "__import__")
_PATH_CHANGERS = ("sys.path.append", "sys.path.insert", "sys.path.extend", "site.addsitedir")


class Use(NamedTuple):
    module: str  # A relative one starts with its dots
    name: str | None
    place: str  # "line 3"
    reach: Reach
    attribute: str = ""  # As it is written: "np.float"
    precedes_path_changes: bool = False  # Those of its own file
    may_be_elsewhere: bool = False

    def is_among(self, names: set[str]) -> bool:
        """Whether it is one of these dotted names, or lies inside one."""
        parts = f"{self.module}.{self.name or ''}".split(".")
        return any(".".join(parts[:end]) in names for end in range(1, len(parts) + 1))


@dataclass
class FileUses:
    uses: list[Use] = field(default_factory=list)
    supplied: set[str] = field(default_factory=set)  # The dotted names that the code itself creates, as a shim does
    added_paths: list[str | None] = field(default_factory=list)  # To sys.path. None is one that cannot be worked out


class _State(NamedTuple):
    """What surrounds a node."""

    piece: Piece
    scope: Scope
    reach: Reach
    survives_import_error: bool = False
    survives_attribute_error: bool = False

    def at_most(self, reach: Reach) -> "_State":
        return self._replace(reach=reach) if reach < self.reach else self


class _Sighting(NamedTuple):
    node: ast.stmt | ast.expr | ast.alias
    state: _State
    module: str = ""  # Empty for an attribute, whose module is known only when all the file is walked
    name: str | None = None


_Steps = Iterable[tuple[Sequence[ast.AST | None], _State]]  # Nodes to visit, each group in its state


def uses_in(pieces: Sequence[Piece], file: str, *, is_script: bool) -> FileUses:
    walker = _Walker(file, is_script)
    for piece in pieces:
        walker.walk(piece)
    return walker.result()


class _Walker:
    """Each `visit_` method returns the children to visit. A recursive walk would overflow on a long `elif` chain."""

    def __init__(self, file: str, is_script: bool) -> None:
        self.file = file
        self.is_script = is_script
        self.module = Scope()
        self.found = FileUses()
        self.sightings: list[_Sighting] = []
        self.aliases: dict[str, str] = {}
        self.tested: set[str] = set()  # The attributes whose presence the code asks about
        self.postpones_annotations = False
        self.path_changes: list[tuple[ast.expr, _State]] = []  # What is added to sys.path, or else the change itself
        self.assigned: dict[str, ast.expr] = {}

    def walk(self, piece: Piece) -> None:
        start = _State(piece, self.module, Reach.CERTAIN if piece.runs else Reach.MAYBE)
        pending: list[tuple[Any, _State]] = [(piece.tree, start)]
        while pending:
            node, state = pending.pop()
            if visit := _VISITORS.get(type(node).__name__):
                steps = [(child, inner) for children, inner in visit(self, node, state) for child in children if child]
            else:
                steps = [(child, state) for child in ast.iter_child_nodes(node)]
            pending += reversed(steps)

    def result(self) -> FileUses:
        run = certainly_run(self.module)

        def within(scope: Scope, reach: Reach) -> Reach:
            return reach if scope.runner() in run else min(reach, Reach.MAYBE)

        imported = {sighting.module for sighting in self.sightings}
        self.sightings.sort(key=lambda seen: _position(seen.node, seen.state))
        self.found.added_paths = [self.added_path(node, state.scope) for node, state in self.path_changes]
        first_change = min((_position(node, state) for node, state in self.path_changes), default=())
        for node, state, module, name in self.sightings:
            reach, written = within(state.scope, state.reach), ""
            if isinstance(node, ast.Attribute):
                variable, *attributes = guards.dotted(node, {}).split(".")
                imports = _imports_behind(variable, state.scope)
                if not imports:
                    continue
                module = imports[0].module
                while attributes and f"{module}.{attributes[0]}" in imported:
                    module += "." + attributes.pop(0)
                if not attributes or _is_standard(module) or f"{module}.{attributes[0]}" in self.tested:
                    continue
                name = attributes[0]
                written = guards.dotted(node, {}).rsplit(".", len(attributes) - 1)[0]
                reach = min(reach, max(within(bound.scope, bound.reach) for bound in imports))
            if not _is_standard(module) and any(may_provide(package, module) for package in state.piece.installed):
                reach = min(reach, Reach.MAYBE)
            place = f"cell {state.piece.cell}" if state.piece.cell else f"line {node.lineno}"
            if reach:
                is_early = state.scope.runner() is self.module and _position(node, state) < first_change
                self.found.uses.append(Use(module, name, place, reach, written, is_early))
        return self.found

    def added_path(self, node: ast.expr, scope: Scope) -> str | None:
        values = {name: value for name, value in self.assigned.items() if len(scope.lookup(name)) == 1}
        return path_of(node, self.file, self.aliases, values)

    # Imports

    def note_import(self, node: ast.stmt | ast.expr | ast.alias, state: _State, module: str, name: str | None) -> Reach:
        state = state.at_most(Reach.NEVER) if state.survives_import_error else state
        self.sightings.append(_Sighting(node, state, module, name))
        return state.reach

    def visit_Import(self, node: ast.Import, state: _State) -> _Steps:
        for alias in node.names:
            reach = self.note_import(node, state, alias.name, None)
            module = alias.name if alias.asname else alias.name.partition(".")[0]
            self.aliases[alias.asname or module] = module
            state.scope.bind(alias.asname or module, ImportedModule(module, state.scope, reach))
        return ()

    def visit_ImportFrom(self, node: ast.ImportFrom, state: _State) -> _Steps:
        module = "." * node.level + (node.module or "")
        if module == "__future__":
            self.postpones_annotations |= any(alias.name == "annotations" for alias in node.names)
            return ()
        for alias in node.names:
            self.note_import(node, state, module, None if alias.name == "*" else alias.name)
            self.aliases[alias.asname or alias.name] = f"{module}.{alias.name}"
            state.scope.bind(alias.asname or alias.name)
        return ()

    # Names, attributes and calls

    def visit_Constant(self, node: ast.Constant, state: _State) -> _Steps:
        return ()

    def visit_Name(self, node: ast.Name, state: _State) -> _Steps:
        if not isinstance(node.ctx, ast.Load):
            state.scope.bind(node.id)
        return ()

    def visit_Global(self, node: ast.Global | ast.Nonlocal, state: _State) -> _Steps:
        state.scope.declared_outside.update(node.names)
        return ()

    visit_Nonlocal = visit_Global

    def visit_Attribute(self, node: ast.Attribute, state: _State) -> _Steps:
        if not isinstance(node.ctx, ast.Load):
            self.supply(node.value, node.attr)
            if guards.dotted(node, self.aliases) == "sys.path":
                self.path_changes.append((node, state))
            return [([node.value], state)]
        root = node.value
        while isinstance(root, ast.Attribute):
            root = root.value
        if not isinstance(root, ast.Name):
            return [([root], state)]
        if not state.survives_attribute_error:
            self.sightings.append(_Sighting(node, state))
        return ()

    def supply(self, owner: ast.expr, name: str) -> None:
        if guards.dotted(owner, {}).partition(".")[0] in self.aliases:
            self.found.supplied.add(f"{guards.dotted(owner, self.aliases)}.{name}")

    def visit_Assign(self, node: ast.Assign, state: _State) -> _Steps:
        match node:
            # After `WINDOWS = os.name == "nt"`, a test of that name is a test of the platform.
            case ast.Assign([ast.Name(name)], ast.Compare() | ast.BoolOp() | ast.Call(ast.Attribute(_, "startswith"))):
                if not any(self.branches(node.value)):
                    self.aliases[name] = "sys.platform"
        for target in node.targets:
            if isinstance(target, ast.Name):
                # Two functions may each have a variable of this name. A bare name has no value that could be followed.
                self.assigned[target.id] = target if target.id in self.assigned else node.value
        return [([*node.targets, node.value], state)]

    def visit_Subscript(self, node: ast.Subscript, state: _State) -> _Steps:
        if isinstance(node.ctx, ast.Store):
            match guards.dotted(node.value, self.aliases), node.slice:
                case "sys.path", _:
                    self.path_changes.append((node, state))
                case "sys.modules", ast.Constant(str(module)):
                    self.found.supplied.add(module)
        return [([node.value, node.slice], state)]

    def visit_Call(self, node: ast.Call, state: _State) -> _Steps:
        function = guards.dotted(node.func, self.aliases)
        match node.args:
            case [ast.Constant(str(module)), *_] if function in _IMPORTERS:
                if all(part.isidentifier() for part in module.split(".")):
                    self.note_import(node, state, module, None)
            case [ast.Constant(str(module)), _] if function == "sys.modules.setdefault":
                self.found.supplied.add(module)
            case [owner, ast.Constant(str(name)), _] if function == "setattr":
                self.supply(owner, name)
            case [owner, ast.Constant(str(name)), *_] if function in ("hasattr", "getattr"):
                self.tested.add(f"{guards.dotted(owner, self.aliases)}.{name}")
            case [*_, path] if function.removeprefix("os.") in _PATH_CHANGERS:
                added = path.elts if isinstance(path, ast.List | ast.Tuple) else [path]
                self.path_changes += [(each, state) for each in added]
        if isinstance(node.func, ast.Name) and state.reach is Reach.CERTAIN and not state.survives_import_error:
            state.scope.runner().calls.append((state.scope, node.func.id))
        return [([node.func, *node.args, *(keyword.value for keyword in node.keywords)], state)]

    # Scopes

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef, state: _State) -> _Steps:
        function = Scope(state.scope, is_function=True)
        state.scope.bind(node.name, function)
        yield node.decorator_list, state
        yield from self.signature(node.args, node.returns, function, state)
        yield from self.block(node.body, _State(state.piece, function, state.reach))

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Lambda(self, node: ast.Lambda, state: _State) -> _Steps:
        function = Scope(state.scope, is_function=True)
        yield from self.signature(node.args, None, function, state)
        yield [node.body], state._replace(scope=function)

    def signature(self, args: ast.arguments, returns: ast.expr | None, function: Scope, state: _State) -> _Steps:
        parameters = [arg for arg in (*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg) if arg]
        for parameter in parameters:
            function.bind(parameter.arg)
        yield [*args.defaults, *args.kw_defaults], state
        if not self.postpones_annotations:
            yield [*(parameter.annotation for parameter in parameters), returns], state

    def block(self, statements: list[ast.stmt], state: _State) -> _Steps:
        """Whatever follows a statement that may return is under that statement's condition."""
        for statement in statements:
            yield [statement], state
            if state.scope.is_function and state.reach and guards.may_return(statement):
                is_platform_test = isinstance(statement, ast.If) and not any(self.branches(statement.test))
                state = state.at_most(Reach.NEVER if is_platform_test else Reach.MAYBE)

    def visit_Yield(self, node: ast.Yield | ast.YieldFrom, state: _State) -> _Steps:
        state.scope.runner().is_generator = True  # Calling it runs nothing
        return [([node.value], state)]

    visit_YieldFrom = visit_Yield

    def visit_ClassDef(self, node: ast.ClassDef, state: _State) -> _Steps:
        state.scope.bind(node.name)
        yield [*node.decorator_list, *node.bases, *node.keywords], state
        yield node.body, state._replace(scope=Scope(state.scope, is_class=True))

    def visit_ListComp(
        self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp, state: _State
    ) -> _Steps:
        first, *others = node.generators
        results = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        yield [first.iter], state
        yield (
            [first.target, *first.ifs, *others, *results],
            state.at_most(Reach.MAYBE)._replace(scope=Scope(state.scope)),
        )

    visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_ListComp

    def visit_AnnAssign(self, node: ast.AnnAssign, state: _State) -> _Steps:
        is_evaluated = not (self.postpones_annotations or state.scope.is_function)
        return [([node.target, node.annotation if is_evaluated else None, node.value], state)]

    def visit_TypeAlias(self, node: ast.stmt, state: _State) -> _Steps:
        return ()  # Evaluated only on demand

    def visit_MatchAs(self, node: ast.MatchAs, state: _State) -> _Steps:
        if node.name:
            state.scope.bind(node.name)
        return [([node.pattern], state)]

    # Conditions

    def branches(self, test: ast.expr) -> tuple[Reach, Reach]:
        return guards.branches(test, self.aliases, self.is_script)

    def visit_If(self, node: ast.If | ast.While, state: _State) -> _Steps:
        then, otherwise = self.branches(node.test)
        yield [node.test], state
        yield from self.block(node.body, state.at_most(then))
        yield from self.block(node.orelse, state.at_most(otherwise))

    visit_While = visit_If

    def visit_IfExp(self, node: ast.IfExp, state: _State) -> _Steps:
        then, otherwise = self.branches(node.test)
        return [([node.test], state), ([node.body], state.at_most(then)), ([node.orelse], state.at_most(otherwise))]

    def visit_BoolOp(self, node: ast.BoolOp, state: _State) -> _Steps:
        return [(node.values[:1], state), (node.values[1:], state.at_most(Reach.MAYBE))]

    def visit_Assert(self, node: ast.Assert, state: _State) -> _Steps:
        return [([node.test], state), ([node.msg], state.at_most(Reach.MAYBE))]

    def visit_For(self, node: ast.For | ast.AsyncFor, state: _State) -> _Steps:
        return [([node.iter], state), ([node.target, *node.body, *node.orelse], state.at_most(Reach.MAYBE))]

    visit_AsyncFor = visit_For

    def visit_Match(self, node: ast.Match, state: _State) -> _Steps:
        return [([node.subject], state), (node.cases, state.at_most(max(self.branches(node.subject))))]

    def visit_Try(self, node: ast.Try, state: _State) -> _Steps:
        is_optional = guards.survives(node.handlers, IMPORT_ERRORS, self.aliases)
        is_probing = guards.survives(node.handlers, ATTRIBUTE_ERRORS, self.aliases)
        yield from self.block(node.body, _guarded(state, is_optional, is_probing))
        for handler in node.handlers:
            if handler.name:
                state.scope.bind(handler.name)
            is_fallback = is_optional and guards.names_any([handler.type], IMPORT_ERRORS)
            yield [handler.type, *handler.body], state.at_most(Reach.NEVER if is_fallback else Reach.MAYBE)
        yield from self.block(node.orelse, state.at_most(Reach.MAYBE) if is_optional or is_probing else state)
        yield node.finalbody, state

    visit_TryStar = visit_Try

    def visit_With(self, node: ast.With | ast.AsyncWith, state: _State) -> _Steps:
        suppressed = [
            error
            for item in node.items
            if isinstance(call := item.context_expr, ast.Call)
            and guards.dotted(call.func, self.aliases) == "contextlib.suppress"
            for error in call.args
        ]
        is_optional, is_probing = (guards.names_any(suppressed, errors) for errors in (IMPORT_ERRORS, ATTRIBUTE_ERRORS))
        yield node.items, state
        yield from self.block(node.body, _guarded(state, is_optional, is_probing))

    visit_AsyncWith = visit_With


_VISITORS: dict[str, Callable[[_Walker, Any, _State], _Steps]] = {
    name.removeprefix("visit_"): method for name, method in vars(_Walker).items() if name.startswith("visit_")
}


def _position(node: ast.stmt | ast.expr | ast.alias, state: _State) -> tuple[int, ...]:
    return state.piece.cell or 0, node.lineno, node.col_offset


def _guarded(state: _State, is_optional: bool, is_probing: bool) -> _State:
    return state._replace(
        survives_import_error=state.survives_import_error or is_optional,
        survives_attribute_error=state.survives_attribute_error or is_probing,
    )


def _imports_behind(variable: str, scope: Scope) -> list[ImportedModule]:
    """The imports that bind a variable, if it is one and the same module throughout."""
    values = scope.lookup(variable)
    imports = [value for value in values if isinstance(value, ImportedModule)]
    return imports if len(imports) == len(values) and len({bound.module for bound in imports}) == 1 else []


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names
