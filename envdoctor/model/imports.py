"""What is imported, and how an import failed: on this machine, or in a log's traceback."""

from envdoctor.model.sections import Record
from envdoctor.model.shapes import Name, PackageFile, RequirementText


class CodeImport(Record, frozen=True):
    """An import in the user's own code."""

    module: Name
    name: Name | None = None  # As in `from module import name`
    place: str = ""  # "train.py, line 3"
    certain: bool = True  # False if the code may run without reaching it
    attribute: str = ""  # "np.float", where `name` is used in that way and not imported
    may_be_elsewhere: bool = False  # It comes after a change to sys.path that could not be followed

    @property
    def as_written(self) -> str:
        return self.attribute or (f"from {self.module} import {self.name}" if self.name else f"import {self.module}")

    @property
    def doubt(self) -> str:
        """Why the code may run although this import failed."""
        return (
            "The code changes sys.path, and may find it there" if self.certain else "The code may not reach that import"
        )


class Frame(Record, frozen=True):
    file: PackageFile  # For a package's file, relative to the folder that it is installed in
    package: Name | None = None  # None for the standard library and for the user's own code
    line: int = 0
    function: str = ""


class Raised(Record, frozen=True):
    """One exception of a chain."""

    kind: Name  # "ImportError"
    message: str = ""
    frames: tuple[Frame, ...] = ()  # The outermost first
    is_direct_cause: bool = False  # The one before it in the chain was raised `from` it, not merely while handling it
    concerns: Name | None = None  # The module that defines the object or function that the message is about


class Failure(Record, frozen=True):
    """An exception, with what is known of the packages that it mentions."""

    chain: tuple[Raised, ...]  # The one that was raised last comes first
    output: str = ""  # What was printed just before
    owners: dict[str, Name] = {}  # By the dotted name of a module, its package. "python" is the standard library
    declared: dict[str, dict[str, RequirementText]] = {}  # The ranges that a package asks of others, extras included
