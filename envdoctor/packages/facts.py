"""What the probes observe of bitsandbytes."""

from envdoctor.model.sections import FactSection, Record
from envdoctor.model.shapes import Name
from envdoctor.packages.stack import file_facts, import_facts  # noqa: F401
from envdoctor.registry.entries import section


class BnbImport(Record, frozen=True):
    library: Name | None = None  # The file name of the native library that is loaded
    messages: str = ""


@section
class BnbFacts(FactSection, frozen=True):
    shipped_bnb_libraries: tuple[Name, ...] | None = None
    bnb_import: BnbImport | None = None
