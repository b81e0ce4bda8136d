"""Writes actions as commands that can be pasted as they are."""

import re
import shlex

from envdoctor.model.actions import (
    Action,
    ByHand,
    DropFromLibraryPath,
    Install,
    Reinstall,
    Remove,
    Require,
    RequireBranch,
    SetVariables,
    UnsetVariables,
    Variables,
)
from envdoctor.model.context import Context
from envdoctor.model.findings import Diagnosis, Finding, WrittenFix
from envdoctor.probes.packages.requirement import canonical

_CONDA_PROGRAMS = ("conda", "mamba", "micromamba")
# Facts may come from a stranger's report, so each part of a command has its shape checked, or is quoted.
_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]*"
_WITHOUT_URL_OR_MARKER = re.compile(rf"{_NAME}(\[[\w,. -]*\])?[\w.+!=<>,~* -]*", re.ASCII)
_CONDA_SPECIFICATION = re.compile(rf"{_NAME}([=<>]=?[\w.+*]+){{0,2}}", re.ASCII)
_WINDOWS_PATH = re.compile(
    r"[A-Za-z]:\\[^\"$`%!\x00-\x1f]*(?<!\\)"
)  # With nothing that a shell expands in double quotes
_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_INTERPRETER = re.compile(r"(/|~/|[A-Za-z]:\\)(.*[/\\])?(python|pypy)[\w.-]*")


def written(context: Context, diagnosis: Diagnosis) -> Finding:
    """The finding as a report has it, with commands for its actions."""
    commands = tuple(command for action in diagnosis.fix.actions for command in commands_for(context, action))
    fix = WrittenFix(diagnosis.fix.text, commands)
    return Finding(diagnosis.cause, diagnosis.severity, diagnosis.summary, diagnosis.evidence, fix, diagnosis.packages)


def commands_for(context: Context, action: Action) -> tuple[str, ...]:
    """The commands that carry out an action. There are none if one of its parts has a wrong shape."""
    match action:
        case Require() | Reinstall():
            return _install(context, action)
        case RequireBranch(repository, branch):
            is_valid = re.fullmatch(_NAME, branch)
            return _with_the_installer(context, [quoted(f"git+{repository}@{branch}")]) if is_valid else ()
        case Remove(packages):
            return _uninstall(context, packages)
        case SetVariables(variables):
            settings = _assignments(variables)
            return (f"export {settings}",) if settings else ()
        case UnsetVariables(names):
            return (f"unset {' '.join(names)}",) if names and all(map(_VARIABLE.fullmatch, names)) else ()
        case DropFromLibraryPath(entries):
            patterns = " ".join(f"-e {path_word(entry)}" for entry in entries)
            rest = f"""printf %s "$LD_LIBRARY_PATH" | tr : '\\n' | grep -vxF {patterns} | paste -sd: -"""
            return (f'export LD_LIBRARY_PATH="$({rest})"',)
        case ByHand(command):
            return (command,)


def quoted(requirement: str) -> str:
    """Double quotes work in every shell, cmd.exe included, but only protect text with nothing to expand."""
    return f'"{requirement}"' if re.fullmatch(r"[\w.+=<>,~*\[\] -]+", requirement) else shlex.quote(requirement)


def path_word(path: str) -> str:
    """A path as one shell word. A redacted path begins with ~, which quotes would keep from expanding."""
    if _WINDOWS_PATH.fullmatch(path):
        return path if re.fullmatch(r"[\w:.\\-]+", path) else f'"{path}"'
    if path.startswith("~/"):
        return '"$HOME"' + shlex.quote(path[1:])
    return shlex.quote(f"./{path}" if path.startswith("-") else path)


def python_word(context: Context) -> str:
    python = context.facts.python
    known = python and not context.facts.redacted and _INTERPRETER.fullmatch(python.executable)
    return path_word(known[0]) if known else "python"


def name_required(requirement: str, *, with_url: bool = False) -> str | None:
    """The package in a requirement of a name and versions. None for anything else, such as an option."""
    from packaging.requirements import InvalidRequirement, Requirement  # Slow to import, and only a fix needs it

    if not (with_url or _WITHOUT_URL_OR_MARKER.fullmatch(requirement)):
        return None
    try:
        return canonical(Requirement(requirement).name)
    except InvalidRequirement:
        return None


def _assignments(variables: Variables) -> str:
    """NAME=value for each. Empty unless every name is valid."""
    if not all(_VARIABLE.fullmatch(name) for name, _ in variables):
        return ""
    return " ".join(f"{name}={shlex.quote(value)}" for name, value in variables)


def _install(context: Context, action: Install) -> tuple[str, ...]:
    if not action.requirements:
        return ()
    commands = _conda_install(context, action) if action.with_conda else _pip_install(context, action)
    if commands and (settings := _assignments(action.variables)):
        return (*commands[:-1], f"{settings} {commands[-1]}")
    return commands


def _pip_install(context: Context, action: Install) -> tuple[str, ...]:
    """With pip or uv. There is no command unless each requirement is a package's name, with or without versions."""
    if not all(name_required(requirement, with_url=action.with_urls) for requirement in action.requirements):
        return ()
    flags = {
        "--force-reinstall": isinstance(action, Reinstall),
        "--no-deps": action.alone,
        "--no-build-isolation --no-cache-dir": action.builds_here,
    }
    words = [flag for flag, wanted in flags.items() if wanted]
    replaced = context.facts.packages.get(name_required(action.requirements[0]) or "")
    if replaced and replaced.folder:
        words.append(f"--upgrade --target {path_word(replaced.folder)}")
    words += map(quoted, action.requirements)
    if action.index:
        words.append(f"--index-url {shlex.quote(action.index)}")
    if action.no_binary:
        words.append(f"--no-binary {shlex.quote(action.no_binary)}")
    return _with_the_installer(context, words)


def _with_the_installer(context: Context, arguments: list[str]) -> tuple[str, ...]:
    python = context.facts.python
    has_pip = python is None or "pip" in context.facts.packages
    installed_by_uv = any(package.installer == "uv" for package in context.facts.packages.values())
    use_uv = (
        python is not None and not has_pip and (python.made_by_uv or installed_by_uv or "uv" in context.host.installers)
    )
    if use_uv:
        words = ["uv pip install"]
        if not context.facts.redacted:
            words.append(f"--python {python_word(context)}")
        elif python and python.kind == "system":
            words.append("--system")
    else:
        words = [f"{python_word(context)} -m pip install"]
    if python and python.externally_managed:
        words.append("--break-system-packages")
    command = " ".join([*words, *arguments])
    return (command,) if has_pip or use_uv else (f"{python_word(context)} -m ensurepip", command)


def _uninstall(context: Context, packages: tuple[str, ...]) -> tuple[str, ...]:
    if not (packages and all(re.fullmatch(_NAME, package) for package in packages)):
        return ()
    python = python_word(context)
    words = [f"uv pip uninstall --python {python}" if context.lacks("pip") else f"{python} -m pip uninstall -y"]
    if context.facts.python and context.facts.python.externally_managed:
        words.append("--break-system-packages")
    return (" ".join([*words, *map(quoted, packages)]),)


def _conda_install(context: Context, action: Install) -> tuple[str, ...]:
    specifications = action.requirements
    if not all(map(_CONDA_SPECIFICATION.fullmatch, specifications)):
        return ()
    options = "--force-reinstall" if isinstance(action, Reinstall) else ""
    program = next((name for name in _CONDA_PROGRAMS if name in context.host.installers), "conda")
    where = (
        f"-p {path_word(context.facts.python.prefix)}" if context.facts.python and not context.facts.redacted else ""
    )
    return (
        " ".join(filter(None, [program, "install -y", where, options, "-c conda-forge", *map(quoted, specifications)])),
    )


def sudo(context: Context) -> str:
    """What goes before a command that needs root. A container's user usually is root, and has no sudo."""
    return "" if context.host.container else "sudo "
