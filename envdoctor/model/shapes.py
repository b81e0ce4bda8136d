"""The shapes that fields have when they name nobody. A field declares its shape through its type.

A value of that shape is searched only for credentials, so that a user called `real` or a version such as 10.3.2.106
does not change a replay. Any other value, and any plain `str`, is redacted as text.
"""

from typing import Annotated, NamedTuple


class Shape(NamedTuple):
    pattern: str | None


NAME = r"[\w.+-]{0,100}"
_VERSION = r"v?\d[\w.+!-]{0,100}"
_ID = r"[\w.-]{1,80}(?::\d{1,4}|:[a-z][a-z0-9-]{0,60})?"  # kernel.int8, cuda:0, package.incompatible:gradio
_BUS_ID = r"[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}\.\d"
_SPECIFIER = r"[=<>~!]{1,3} ?\d[\w.*+!]{0,60}"
_REQUIREMENT = rf"[\w.-]{{0,80}}(?:\[[\w,-]{{1,60}}\])? ?\(?(?:{_SPECIFIER}(?:, ?{_SPECIFIER}){{0,20}})?\)?"
_PRODUCT_WORD = r"[\w(](?:[\w()-]|\.\d){0,40}"
_PRODUCT = rf"{_PRODUCT_WORD}(?: {_PRODUCT_WORD}){{0,8}}(?:@[\d.]{{1,12}})?"  # NVIDIA H100, A100@535

Name = Annotated[str, Shape(NAME)]
VersionText = Annotated[str, Shape(_VERSION)]
Id = Annotated[str, Shape(_ID)]
BusId = Annotated[str, Shape(_BUS_ID)]
RequirementText = Annotated[str, Shape(_REQUIREMENT)]
Product = Annotated[str, Shape(_PRODUCT)]
PackageFile = Annotated[str, Shape(r"(?:\w{1,60}/){1,12}\w{1,80}\.pyx?")]  # Relative, so in no folder of the user's
Prose = Annotated[str, Shape(None)]  # In a matrix row, whose other fields are conditions

CONDITION = f"{_REQUIREMENT}|{_PRODUCT}"
