"""pip's settings, as the variables that tell uv the same. uv reads none of pip's, and its own come first."""

import configparser
import os
import sys
from collections.abc import Iterator, Mapping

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
}
_CHOOSE_AN_INDEX = ("index", "default-index", "index-url", "extra-index-url", "no-index")


def variables_for_uv(prefix: str, folder: str, of_the_project: Mapping[str, str]) -> dict[str, str]:
    """`folder` is where uv runs. `of_the_project` has pip's options as a project's own files give them."""
    settings = {**_of_pip(prefix), **of_the_project}
    if _has_uv_an_index(folder):
        settings = {name: value for name, value in settings.items() if name not in _CHOOSE_AN_INDEX}
    if settings.get("no-index", "").lower() in ("0", "false", "no", "off"):
        del settings["no-index"]
    variables = {
        _AS_IN_UV[name]: ("," if name == "find-links" else " ").join(value.split())
        for name, value in settings.items()
        if name in _AS_IN_UV and value.strip()
    }
    if "UV_EXTRA_INDEX_URL" in variables:  # pip takes the best release of any index, and uv the first index's
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    return {**variables, **os.environ}


def _of_pip(prefix: str) -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    for path in filter(os.path.isfile, _files_of_pip(prefix)):
        try:
            parser.read_string(read_text(path), path)
        except configparser.Error as error:
            # Its own message would quote the line, which may hold a password.
            raise UsageError(f"{path} is not a valid configuration of pip's ({type(error).__name__})") from None
    sections = (parser[name] for name in ("global", "install") if name in parser)
    pairs = [pair for section in sections for pair in section.items()]
    pairs += [(name.removeprefix("PIP_"), value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-").lstrip("-"): value for name, value in pairs}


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


def _has_uv_an_index(folder: str) -> bool:
    if any(os.environ.get("UV_" + name.upper().replace("-", "_")) for name in _CHOOSE_AN_INDEX):
        return True
    files = [f"{parent}/uv/uv.toml" for parent in (_user_folder(), *_system_folders(), "/etc")]
    files += [os.environ.get("UV_CONFIG_FILE", ""), f"{folder}/uv.toml", f"{folder}/pyproject.toml"]
    for path in filter(os.path.isfile, files):
        try:
            table = tomli.loads(read_text(path))
        except tomli.TOMLDecodeError:
            continue  # uv says what is wrong with it
        table = table.get("tool", {}).get("uv", {}) if path.endswith("pyproject.toml") else table
        # An explicit index serves only the packages that name it.
        table["index"] = [index for index in table.get("index", ()) if not index.get("explicit")]
        if any(settings.get(name) for settings in (table, table.get("pip", {})) for name in _CHOOSE_AN_INDEX):
            return True
    return False
