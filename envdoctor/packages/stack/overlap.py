"""Judges distributions that own the same files."""

from envdoctor.model.context import Context
from envdoctor.model.findings import Outcome


def overlap_of(context: Context, package: str) -> Outcome | None:
    """The failure to give when a package cannot be imported and its files are a mix of two distributions."""
    return None
