"""What the files of the ML stack say, with nothing imported."""

from envdoctor.model.sections import FactSection, Record
from envdoctor.model.shapes import Name, RequirementText, VersionText
from envdoctor.registry.entries import section


class UnmetRequirement(Record, frozen=True):
    package: Name
    needs: Name
    versions: RequirementText = ""  # Such as ">=2.4,<3"
    extra: bool = False  # Only the package's extra of that name asks for it
    mutual: bool = False  # And what the extra names requires the package in its turn
    others: dict[str, RequirementText] = {}  # The versions of it that other packages ask for


class Release(Record, frozen=True):
    name: Name
    version: VersionText


class Overlap(Record, frozen=True):
    """Two distributions that list the same files of code. Each list of files holds a few examples."""

    winner: Release
    loser: Release
    shared: int
    won: int = 0  # Of the shared files that differ, those that are the winner's
    replaced_libraries: tuple[str, ...] = ()  # The native ones among these
    winner_has_device_code: bool = False
    stranded_libraries: tuple[str, ...] = ()  # The loser's device code, which the winner was built without
    lost_modules: tuple[Name, ...] = ()  # Submodules that only the loser's native code has
    mixed_in: tuple[str, ...] = ()  # The loser's files that an import takes in place of the winner's
    left_over: tuple[str, ...] = ()  # The loser's modules that the winner does not list


class NativeFault(Record, frozen=True):
    package: Name
    importer: Name  # The package of the stack whose import loads the module
    module: str
    library: Name | None = None  # The one that is missing. With none, the module was built for NumPy 1
    needed_by: Name | None = None


class NativeModules(Record, frozen=True):
    packages: int = 0  # Those whose native modules were read
    faults: tuple[NativeFault, ...] = ()


@section
class StackFileFacts(FactSection, frozen=True):
    unmet_requirements: tuple[UnmetRequirement, ...] | None = None
    overlaps: tuple[Overlap, ...] | None = None
    native_modules: NativeModules | None = None
