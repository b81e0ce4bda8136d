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
from envdoctor.model.versions import major_minor
from envdoctor.probes.packages.requirement import canonical
from envdoctor.remedies.installers import VENV, installer_of, is_the_systems, owned_by_conda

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
    commands = [command for action in diagnosis.fix.actions for command in commands_for(context, action)]
    preparation = _preparation(context)  # Each action that needs it begins with it, and once is enough
    once = (each for number, each in enumerate(commands) if each not in preparation or each not in commands[:number])
    fix = WrittenFix(diagnosis.fix.text, tuple(once))
    return Finding(diagnosis.cause, diagnosis.severity, diagnosis.summary, diagnosis.evidence, fix, diagnosis.packages)


def commands_for(context: Context, action: Action) -> tuple[str, ...]:
    """The commands that carry out an action. There are none if one of its parts has a wrong shape."""
    match action:
        case Require() | Reinstall():
            return _install(context, action)
        case RequireBranch(repository, branch):
            is_valid = re.fullmatch(_NAME, branch)
            return _pip(context, "install", [quoted(f"git+{repository}@{branch}")]) if is_valid else ()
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
    return _pip(context, "install", words)


def _pip(context: Context, verb: str, arguments: list[str]) -> tuple[str, ...]:
    """A command of pip's, or uv's twin of it, after those that make it possible."""
    python = context.facts.python
    if installer_of(context) == "uv":
        words = [f"uv pip {verb}"]
        if not context.facts.redacted:
            words.append(f"--python {python_word(context)}")
        elif python and python.kind == "system":
            words.append("--system")
    else:
        interpreter = _in_the_venv(context, "python") if is_the_systems(context) else python_word(context)
        words = [f"{interpreter} -m pip {verb}", *(["-y"] if verb == "uninstall" else [])]
    return (*_preparation(context), " ".join([*words, *arguments]))


def _preparation(context: Context) -> tuple[str, ...]:
    """The commands after which there is an installer, and a place that it may change."""
    python, installer, interpreter = context.facts.python, installer_of(context), python_word(context)
    commands = []
    if python and installer == "system package":
        package = "python3-pip" if python.kind == "system" else "python{}.{}-venv".format(*major_minor(python.version))
        commands.append(apt_install(context, package))
    if is_the_systems(context):
        # The system's pip is inherited too, so this works where Debian's python3-venv is not installed.
        options = "--system-site-packages" + ("" if installer == "ensurepip" else " --without-pip")
        activate = ("" if context.host.system == "win32" else ". ") + _in_the_venv(context, "activate")
        commands += [f"{interpreter} -m venv {options} {VENV}", activate]
    elif installer == "ensurepip" or (python and installer == "system package" and python.kind != "system"):
        commands.append(f"{interpreter} -m ensurepip")
    return tuple(commands)


def _in_the_venv(context: Context, program: str) -> str:
    return f"{VENV}\\Scripts\\{program}" if context.host.system == "win32" else f"{VENV}/bin/{program}"


def _uninstall(context: Context, packages: tuple[str, ...]) -> tuple[str, ...]:
    """Each through the tool that installed it. Nothing is removed from the system's Python."""
    if is_the_systems(context) or not all(re.fullmatch(_NAME, package) for package in packages):
        return ()
    of_conda = [quoted(package) for package in packages if owned_by_conda(context, package)]
    of_pip = [quoted(package) for package in packages if not owned_by_conda(context, package)]
    by_conda = (_conda(context, "remove", ["--force", *of_conda]),) if of_conda else ()  # Or all that needs them goes
    return (*by_conda, *(_pip(context, "uninstall", of_pip) if of_pip else ()))


def _conda_install(context: Context, action: Install) -> tuple[str, ...]:
    if not all(map(_CONDA_SPECIFICATION.fullmatch, action.requirements)):
        return ()
    options = ["--force-reinstall"] if isinstance(action, Reinstall) else []
    options += [f"-c {shlex.quote(channel)}" for channel in (*action.channels, "conda-forge")]
    return (_conda(context, "install", [*options, *map(quoted, action.requirements)]),)


def _conda(context: Context, verb: str, arguments: list[str]) -> str:
    program = next((name for name in _CONDA_PROGRAMS if name in context.host.installers), "conda")
    python = context.facts.python
    where = [f"-p {path_word(python.prefix)}"] if python and not context.facts.redacted else []
    return " ".join([program, verb, "-y", *where, *arguments])


def apt_install(context: Context, packages: str) -> str:
    return f"{sudo(context)}apt-get update && {sudo(context)}apt-get install -y {packages}"


def sudo(context: Context) -> str:
    """What goes before a command that needs root. A container's user usually is root, and has no sudo."""
    return "" if context.host.container else "sudo "
