"""The tool that manages an environment: what the user pinned with it, and how it comes to keep a repair."""

import os
from collections.abc import Mapping, Sequence

from envdoctor.repair.changes import Application, Change, Pin
from envdoctor.repair.environment import Environment


class Manager:
    def __init__(self, environment: Environment) -> None:
        self.environment = environment
        self.folder = os.getcwd()  # The project's, where uv is run so that it reads the project's settings

    def pins(self) -> list[Pin]:
        return []

    def index_options(self) -> dict[str, str]:
        """The indexes that the project's own files name, under the names of pip's options."""
        return {}

    def prepare(self, changes: Sequence[Change], scratch: str, variables: Mapping[str, str]) -> Application:
        """Changes nothing outside `scratch`. `variables` give uv the user's indexes. Raises CannotRepair."""
        return Application()


def manager_of(environment: Environment) -> Manager:
    return Manager(environment)
