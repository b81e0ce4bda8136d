"""pip's settings, as the variables that tell uv the same. uv reads none of pip's, and its own come first."""

import configparser
import io
import os
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomli

from envdoctor.errors import UsageError
from envdoctor.textfiles import read_text

_AS_IN_UV = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "no-index": "UV_NO_INDEX",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
    "constraint": "UV_CONSTRAINT",
    "timeout": "UV_HTTP_TIMEOUT",
    "retries": "UV_HTTP_RETRIES",
}
_OTHER_NAMES = {"pypi-url": "index-url", "default-timeout": "timeout"}
_REPLACE_THE_DEFAULT = {"default-index", "index-url", "no-index"}
_CHOOSE_AN_INDEX = {*_REPLACE_THE_DEFAULT, "index", "extra-index-url"}
_YES = ("1", "y", "yes", "t", "true", "on")


def variables_for_uv(prefix: str, folder: str, of_the_project: Mapping[str, str]) -> dict[str, str]:
    """`folder` is where uv runs. `of_the_project` has pip's options as a project's own files give them."""
    chosen_for_uv = set(_index_options_of_uv(folder))
    # Beside an added index of uv's, pip's mirror still stands for PyPI, which may be out of reach or out of bounds.
    overruled = _CHOOSE_AN_INDEX - (set() if chosen_for_uv & _REPLACE_THE_DEFAULT else {"index-url"})
    variables = {}
    for name, value in {**_of_pip(prefix), **of_the_project}.items():
        if name in _AS_IN_UV and not (chosen_for_uv and name in overruled) and (for_uv := _for_uv(name, value)):
            variables["SSL_CERT_DIR" if name == "cert" and os.path.isdir(for_uv) else _AS_IN_UV[name]] = for_uv
    if "UV_EXTRA_INDEX_URL" in variables:  # pip takes the best release of any index, and uv the first index's
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    return {**os.environ, **{name: value for name, value in variables.items() if not os.environ.get(name)}}


def _for_uv(name: str, value: str) -> str | None:
    if name == "no-index":
        return "1" if value.lower() in _YES else None
    if name in ("timeout", "retries"):  # uv takes only whole numbers
        return value.partition(".")[0] if value.partition(".")[0].isdecimal() else None
    if name in ("cert", "client-cert"):
        return _location(value)
    if name == "index-url":
        if not _is_a_place(value):  # uv would find nothing there, which would read as there being no cure
            raise UsageError("pip's index-url is no address or folder; it may not have quotes or a comment after it")
        return _location(value)
    if name in ("find-links", "extra-index-url"):  # pip passes over a folder that is not there, where uv would stop
        return ("," if name == "find-links" else " ").join(map(_location, filter(_is_a_place, value.split())))
    return " ".join(map(_location, value.split()) if name == "constraint" else value.split())


def _is_a_place(text: str) -> bool:
    return bool(re.fullmatch(r"\w+://\S+", text)) or os.path.exists(_location(text))


def _location(word: str) -> str:
    """uv may run in another folder than the one that a relative path is from."""
    return word if "://" in word else os.path.abspath(os.path.expanduser(word))


def _of_pip(prefix: str) -> dict[str, str]:
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in filter(_is_readable, _files_of_pip(prefix)):
        parser = configparser.RawConfigParser(strict=False)
        try:
            parser.read_file(io.StringIO(read_text(path), newline=None))
        except configparser.Error as error:
            # Its own message would quote the line, which may hold a password.
            raise UsageError(f"{path} is not a valid configuration of pip's ({type(error).__name__})") from None
        for section in filter(parser.has_section, sections):
            sections[section] |= {_option(name): value for name, value in parser.items(section)}
    variables = {_option(name[4:]): value for name, value in os.environ.items() if name.startswith("PIP_")}
    # To pip, an empty value is none, and leaves the one before it in force.
    return {name: value.strip() for each in (*sections.values(), variables) for name, value in each.items() if value}


def _option(spelled: str) -> str:
    name = spelled.lower().replace("_", "-").lstrip("-")
    return _OTHER_NAMES.get(name, name)


def _is_readable(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.R_OK)


def _files_of_pip(prefix: str) -> Iterator[str]:
    """A later one overrides an earlier."""
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return
    yield from (f"{folder}/pip/pip.conf" for folder in _system_folders())
    yield "/etc/pip.conf"
    if not (chosen and os.path.exists(chosen)):
        yield os.path.expanduser("~/.pip/pip.conf")
        yield f"{_user_folder()}/pip/pip.conf"
        if sys.platform == "darwin":
            yield os.path.expanduser("~/Library/Application Support/pip/pip.conf")
    yield f"{prefix}/pip.conf"
    yield chosen or ""


def _system_folders() -> list[str]:
    return (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)


def _user_folder() -> str:
    return os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")


def _index_options_of_uv(folder: str) -> Iterator[str]:
    """The options with which the user has chosen indexes for uv."""
    yield from (name for name in _CHOOSE_AN_INDEX if os.environ.get("UV_" + name.upper().replace("-", "_")))
    for table in _settings_of_uv(folder):
        for settings in (table, _table(table, "pip")):
            yield from (name for name in _CHOOSE_AN_INDEX - {"index"} if settings.get(name))
        for index in table["index"] if isinstance(table.get("index"), list) else ():
            # An explicit index serves only the packages that name it.
            if isinstance(index, dict) and (index.get("default") or not index.get("explicit")):
                yield "default-index" if index.get("default") else "index"


def _settings_of_uv(folder: str) -> list[dict[str, Any]]:
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        return [_toml(chosen)]
    if os.environ.get("UV_NO_CONFIG", "").lower() in _YES:
        return []
    of_projects = (
        _toml(f"{parent}/uv.toml") or _table(_table(_toml(f"{parent}/pyproject.toml"), "tool"), "uv")
        for parent in (Path(folder), *Path(folder).parents)
    )
    of_the_machine = (_toml(f"{parent}/uv/uv.toml") for parent in (_user_folder(), *_system_folders(), "/etc"))
    return [next(filter(None, of_projects), {}), *of_the_machine]


def _toml(path: str) -> dict[str, Any]:
    try:
        return tomli.loads(read_text(path)) if _is_readable(path) else {}
    except tomli.TOMLDecodeError:
        return {}  # uv says what is wrong with it


def _table(settings: dict[str, Any], name: str) -> dict[str, Any]:
    value = settings.get(name)
    return value if isinstance(value, dict) else {}
