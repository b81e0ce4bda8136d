"""What a repair asks of an environment's manager."""

import os
from collections.abc import Mapping, Sequence

from envdoctor.repair.changes import Application, Change, Pin
from envdoctor.repair.environment import Environment


class Manager:
    def __init__(self, environment: Environment, folder: str | None = None) -> None:
        self.environment = environment
        self.folder = folder or os.getcwd()  # The project's, where uv is run so that it reads the project's settings

    def pins(self) -> list[Pin]:
        return []

    def tied_to_an_index(self) -> set[str]:
        """The packages that the project takes from an index which serves no others."""
        return set()

    def index_options(self) -> dict[str, str]:
        """The indexes that the project's own files name, under the names of pip's options."""
        return {}

    def prepare(self, changes: Sequence[Change], scratch: str, variables: Mapping[str, str]) -> Application:
        """Changes nothing but `scratch` and caches. `variables` give uv the user's indexes. Raises CannotRepair."""
        return Application()


def shown(path: str) -> str:
    """A file as the user would name it from the working directory."""
    return min(os.path.relpath(path), os.path.abspath(path), key=len)
