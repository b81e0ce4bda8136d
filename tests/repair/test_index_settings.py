"""pip's settings must lead uv to the indexes that pip would use, and show no password."""

import base64
import os

import pytest

from envdoctor.errors import UsageError
from envdoctor.render.terminal import Screen
from envdoctor.repair import index_settings
from envdoctor.repair.dialogue import Dialogue
from tests.conftest import write
from tests.repair.wheels import Index

A, B = "https://a.example/simple", "https://b.example/simple"
USER, VENV, SYSTEM = "config/pip/pip.conf", "env/pip.conf", "system/pip/pip.conf"
MIRROR = f"[global]\nindex-url = {A}\n"


@pytest.fixture
def added(tmp_path, monkeypatch):
    """Returns the variables that some files and variables add for uv."""
    for name, folder in {"HOME": ".", "XDG_CONFIG_HOME": "config", "XDG_CONFIG_DIRS": "system"}.items():
        monkeypatch.setenv(name, str(tmp_path / folder))
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR", "ALL_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    is_readable = index_settings._is_readable  # The machine's /etc/pip.conf cannot be switched off alone
    monkeypatch.setattr(index_settings, "_is_readable", lambda path: str(tmp_path) in path and is_readable(path))

    def read(settings):
        for name, value in settings.items():
            if name.isupper():
                monkeypatch.setenv(name, value.replace("HERE", str(tmp_path)))
            else:
                write(tmp_path / name, "").write_bytes(value if isinstance(value, bytes) else value.encode())
        variables = index_settings.variables_for_uv(str(tmp_path / "env"), str(tmp_path / "project/member"), {})
        return {name: value.replace(str(tmp_path), "HERE") for name, value in variables.items() - os.environ.items()}

    return read


@pytest.mark.parametrize(
    ("settings", "index"),
    [
        ({}, None),
        ({USER: MIRROR}, A),
        ({".pip/pip.conf": MIRROR}, A),
        ({USER: f"[global]\r\nindex_url: {A}\r\n"}, A),
        ({USER: f"[global]\rindex-url = {A}\r"}, A),
        ({USER: MIRROR.encode("utf-16")}, A),
        ({USER: f"[global]\npypi-url =\n    {A}"}, A),
        ({USER: f"[download]\nindex-url = {A}"}, None),
        ({SYSTEM: MIRROR, USER: f"[global]\nindex_url = {B}", VENV: MIRROR}, A),
        ({SYSTEM: f"[install]\nindex-url = {B}", VENV: MIRROR}, B),
        ({USER: MIRROR, "PIP_INDEX_URL": B}, B),
        ({USER: MIRROR, "PIP_INDEX_URL": ""}, A),
        ({USER: MIRROR, "PIP_CONFIG_FILE": os.devnull}, None),
        ({USER: MIRROR, "own.conf": "", "PIP_CONFIG_FILE": "HERE/own.conf"}, None),
        ({USER: MIRROR + "no-index = false"}, A),
        ({USER: MIRROR, "UV_INDEX_URL": ""}, A),
        ({USER: MIRROR, "UV_DEFAULT_INDEX": B}, None),
        ({USER: MIRROR, "config/uv/uv.toml": f'[pip]\nindex-url = "{B}"'}, None),
        ({USER: MIRROR, "config/uv/uv.toml": f'index-url = "{B}"', "UV_NO_CONFIG": "1"}, A),
        ({USER: MIRROR, "project/pyproject.toml": f'[[tool.uv.index]]\nurl = "{B}"\ndefault = true'}, None),
        ({USER: f"{MIRROR}extra-index-url = {B}", "project/uv.toml": f'[[index]]\nurl = "{B}"'}, A),
        ({USER: MIRROR, "project/pyproject.toml": 'tool = "odd"', "config/uv/uv.toml": "index = 1\npip = 2"}, A),
    ],
)
def test_which_index_stands_for_pypi(added, settings, index):
    assert added(settings) == ({"UV_INDEX_URL": index} if index else {})


@pytest.mark.parametrize(
    ("settings", "variables"),
    [
        (
            {USER: f"[global]\nextra-index-url =\n  {A}\n  {B}"},
            {"UV_EXTRA_INDEX_URL": f"{A} {B}", "UV_INDEX_STRATEGY": "unsafe-best-match"},
        ),
        (
            {"wheels/a": "", "PIP_NO_INDEX": "Yes", "PIP_FIND_LINKS": f"wheels gone {A}"},
            {"UV_NO_INDEX": "1", "UV_FIND_LINKS": f"HERE/wheels,{A}"},
        ),
        ({"PIP_CERT": "~/my ca.pem"}, {"SSL_CERT_FILE": "HERE/my ca.pem"}),
        ({"certs/a": "", "PIP_CERT": "certs"}, {"SSL_CERT_DIR": "HERE/certs"}),
        ({"PIP_DEFAULT_TIMEOUT": "60.5", "PIP_RETRIES": "many"}, {"UV_HTTP_TIMEOUT": "60"}),
        ({"PIP_CONSTRAINT": "pins.txt"}, {"UV_CONSTRAINT": "HERE/pins.txt"}),
    ],
)
def test_other_settings(added, settings, variables):
    assert added(settings) == variables


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("index-url = https://me:s3cret@a.example", r"pip\.conf is not a valid"),
        ('[global]\nindex-url = "https://me:s3cret@a.example"', "index-url is no address"),
        ("[global]\nindex-url = https://me:s3cret@a.example # ours", "index-url is no address"),
    ],
)
def test_a_wrong_setting_is_named_and_not_quoted(added, text, words):
    with pytest.raises(UsageError, match=words) as raised:
        added({USER: text})
    assert "s3cret" not in str(raised.value)


@pytest.mark.parametrize("login", ["me:s3cret", "s3cret", "me:s3@cr/et", "me@corp.example:s3cret"])
def test_no_login_is_shown_in_an_edit(tmp_path, login):
    shown, line = [], f'url = "https://{login}@a.example/simple"\n'
    file = write(tmp_path / "pyproject.toml", line)
    Dialogue(shown.append, Screen(), agrees=False, dry_run=True).edits({str(file): f"{line}hub = 1".encode()})
    assert 'url = "https://****@a.example/simple"' in "".join(shown)


@pytest.mark.parametrize(
    "settings",
    [
        "index-url = {private}",
        pytest.param("index-url = {empty}\nextra-index-url = {private}", marks=pytest.mark.slow),
        pytest.param("index-url = {empty}\nno-index = true\nfind-links = ../index", marks=pytest.mark.slow),
    ],
)
def test_a_repair_uses_the_indexes_of_pip(broken, tmp_path, settings):
    login = f"Basic {base64.b64encode(b'me:s3cret').decode()}"
    broken.index.intercept = lambda request: request.headers["Authorization"] != login and not request.send_error(401)
    empty = Index(tmp_path / "empty")
    text = settings.format(private=broken.index.url.replace("//", "//me:s3cret@"), empty=empty.url)
    # The first lines overrule whatever the machine's /etc/pip.conf has.
    file = write(tmp_path / "pip.conf", f"[global]\nextra-index-url =\nfind-links =\n[install]\n{text}")
    del broken.variables["UV_DEFAULT_INDEX"], broken.variables["PIP_INDEX_URL"]
    done = broken.fix("--yes", env={"PIP_CONFIG_FILE": file})
    empty.close()
    assert (done.returncode, broken.versions()["hub"]) == (0, "1.1"), done.stdout
    assert "s3cret" not in done.stdout + done.stderr + str(broken.snapshot(without=()))
    assert bool(empty.requests) == ("extra" in settings)
