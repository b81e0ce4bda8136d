"""The tool that manages an environment: what the user pinned with it, and how it comes to keep a repair."""

import os
from pathlib import Path

from envdoctor.repair.environment import Environment
from envdoctor.repair.managers.base import Manager
from envdoctor.repair.managers.conda import Conda
from envdoctor.repair.managers.pip import Pip
from envdoctor.repair.managers.pixi import pixi_project
from envdoctor.repair.managers.poetry import poetry_project
from envdoctor.repair.managers.uv import uv_project

__all__ = ["Manager", "manager_of"]


def manager_of(environment: Environment) -> Manager:
    if workspace := pixi_project(environment):
        return workspace
    manager = _project_of(environment) or Pip(environment)
    return Conda(manager) if os.path.isdir(os.path.join(environment.prefix, "conda-meta")) else manager


def _project_of(environment: Environment) -> Manager | None:
    """A project counts only if its tool would use this very environment."""
    # A project that moved from one tool to the other may still have both lock files.
    finders = (uv_project, poetry_project) if environment.interpreter.made_by_uv else (poetry_project, uv_project)
    for folder in (Path(environment.prefix).parent.resolve(), Path.cwd(), *Path.cwd().parents):
        for find in finders:
            if project := find(environment, str(folder)):
                return project
    return None
