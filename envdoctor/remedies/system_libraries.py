"""The fix for a library of the operating system that is absent."""

from envdoctor.model.context import Context
from envdoctor.model.findings import Fix
from envdoctor.remedies.packages import system_install


def missing_library_fix(context: Context, file: str) -> Fix:
    row = context.matrix.system_library(file)
    if row is None:
        return Fix(f"Install the system's package that has {file}. `apt-file search` or `dnf provides` names it.")
    from_conda = f", or {row.conda} from conda-forge" if row.conda else ""
    text = f"Install {row.apt} with apt, {row.dnf} with dnf{from_conda}."
    return Fix(text, system_install(context, debian=row.apt, fedora=row.dnf))
