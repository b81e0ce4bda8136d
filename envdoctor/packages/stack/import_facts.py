"""What came of importing the ML stack and the imports of the user's code."""

from envdoctor.model.facts import Run
from envdoctor.model.imports import CodeImport, Failure
from envdoctor.model.sections import FactSection, Record
from envdoctor.model.shapes import Name
from envdoctor.registry.entries import section


class FailedImport(Record, frozen=True):
    run: Run
    package: Name | None = None  # None for a module that no package provides
    code: CodeImport | None = None  # Where the import was the user's own
    failure: Failure | None = None  # None where the process crashed or hung
    denied: str | None = None  # What the guards kept from it, if that ended it

    @property
    def is_of_a_use(self) -> bool:
        return self.run.stage.startswith("use ")


class StackImports(Record, frozen=True):
    packages: tuple[Name, ...] = ()  # All that were tried
    failed: tuple[FailedImport, ...] = ()
    used_by_code: tuple[Name, ...] = ()  # The packages that --for-code's files are certain to import


@section
class ImportFacts(FactSection, frozen=True):
    stack_imports: StackImports | None = None
    absent_modules: tuple[Name, ...] = ()  # Of the top-level modules that --for-code's files import

    def imported_packages(self) -> tuple[str, ...]:
        return self.stack_imports.packages if self.stack_imports else ()
