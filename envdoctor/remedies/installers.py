"""Which installer an environment has or can get, and what the user must know of its commands."""

from typing import Literal

from msgspec.structs import replace

from envdoctor.model.actions import Install, Remove, RequireBranch
from envdoctor.model.context import Context
from envdoctor.model.findings import Diagnosis

# Not .venv, which may be a project's: making it again would point it at the system's Python.
VENV = "envdoctor-venv"
_RESTORES_THE_LOCK = {"uv": "`uv run` or `uv sync`", "poetry": "`poetry install`", "pixi": "`pixi run`"}

Installer = Literal["pip", "uv", "ensurepip", "system package"]


def is_the_systems(context: Context) -> bool:
    """Whether only the system's package manager may change this Python's packages."""
    return bool(context.facts.python and context.facts.python.externally_managed)


def owned_by_conda(context: Context, package: str) -> bool:
    python, installed = context.facts.python, context.facts.packages.get(package)
    return bool(python and python.kind == "conda" and installed and installed.installer == "conda")


def installer_of(context: Context) -> Installer:
    """pip or uv, or else where pip is to come from."""
    python = context.facts.python
    if python is None or "pip" in context.facts.packages:
        return "pip"
    # uv does not see what a venv inherits, and so would replace all of it with the newest releases.
    if "uv" in context.host.installers and not python.externally_managed:
        return "uv"
    is_debians = python.base_prefix == "/usr" and "debian" in (context.host.distribution_family or "").split()
    # Debian ships ensurepip apart, and even then it refuses to run outside a venv.
    if is_debians and (python.kind == "system" or not python.has_ensurepip):
        return "system package"
    return "ensurepip"


def with_how_it_lasts(context: Context, diagnosis: Diagnosis) -> Diagnosis:
    """Adds what the user must know where commands that change packages do not reach the job, or do not last."""
    fix, manager = diagnosis.fix, context.facts.project_manager
    if not any(isinstance(action, Install | RequireBranch | Remove) for action in fix.actions):
        return diagnosis
    if is_the_systems(context):
        note = (
            "This is the system's own Python, which pip must not change, so the commands make a venv that inherits "
            f"its packages. Run the job from {VENV}; in a Dockerfile, put its bin folder first on PATH. "
            "If you have an environment already, name it with --python."
        )
    elif manager:
        note = (
            f"This is a {manager} project, where the next {_RESTORES_THE_LOCK[manager]} can undo these commands. "
            "Run `envdoctor fix` instead, which changes the project too."
        )
    else:
        return diagnosis
    return replace(diagnosis, fix=replace(fix, text=f"{fix.text} {note}"))
