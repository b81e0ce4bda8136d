"""The parts of the facts and of the matrix that vendors, frameworks and plug-ins own.

In a report and in a matrix file, a section's fields lie flat among the others. `of` gives them back, typed.
"""

from typing import Any, ClassVar, TypeVar

import msgspec

_Section = TypeVar("_Section", bound="Section")


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


class Section(Record, frozen=True):
    """Every field needs a default, so that reports made without this section open."""

    @classmethod
    def of(cls: type[_Section], whole: object) -> _Section:
        return cls(**{name: getattr(whole, name) for name in cls.__struct_fields__ if hasattr(whole, name)})


class FactSection(Section, frozen=True):
    filled_by: ClassVar[str | None] = None  # A plug-in's probe, which returns these fields

    def shows_a_device(self) -> bool:
        """Whether a driver offered a device, as it may even in an image build."""
        return False

    def in_a_build(self) -> dict[str, Any]:
        """The fields to replace where an image is judged, since this machine's cards are not the target's."""
        return {}

    def versions(self) -> dict[str, str]:
        """The versions of packages that these facts know better than the installer's records."""
        return {}

    def imported_packages(self) -> tuple[str, ...]:
        """Those whose import was tried."""
        return ()

    def listings(self) -> dict[str, list[str]]:
        """Lines for a ticket, by their title."""
        return {}


class HostSection(Section, frozen=True):
    """More fields of `facts.host`."""


class TableSection(Section, frozen=True):
    """Tables of the matrix. Each field is a tuple of rows."""
