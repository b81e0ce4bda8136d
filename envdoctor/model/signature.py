"""A message that names a cause."""

from typing import Literal, get_args

import msgspec

from envdoctor.model.matrix import Span

# From the most telling to the least. docs/explain.md says what each means.
Weight = Literal["cause", "symptom", "unrelated", "aftermath", "warning", "echo", "hint", "harmless"]
WEIGHTS: tuple[Weight, ...] = get_args(Weight)


class Signature(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    any: tuple[str, ...]
    cause: str = ""
    weight: Weight = "cause"
    late: bool = False  # It is what the other ranks print once one has failed
    others: tuple[str, ...] = msgspec.field(default=(), name="or")
    near: str | None = None
    unless_near: str | None = None
    capability: Span | None = None
    says: str | None = None
    advice: str | None = None
    commands: tuple[str, ...] = ()  # Done by hand, since a log says nothing of the installer
    packages: tuple[str, ...] = ()  # Those at fault whenever it is printed
    order: int = 0  # Of those that fit a line, the lowest wins
