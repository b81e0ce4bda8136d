"""`--for-code`: what the user's scripts, notebooks and folders import. The code is read, and never run."""

from envdoctor.inputs.code.reading import read_code

__all__ = ["read_code"]
