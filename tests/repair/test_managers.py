"""What each manager reads from a project, and what it would write there. uv is real; the other tools are absent."""

import base64
import hashlib
import json
import os
import sys
import textwrap
from functools import cache
from types import SimpleNamespace

import pytest
import tomli
from msgspec.structs import replace
from uv import find_uv_bin

from envdoctor import api
from envdoctor.model.context import Context
from envdoctor.repair.changes import CannotRepair, Change
from envdoctor.repair.environment import Environment
from envdoctor.repair.managers import manager_of
from envdoctor.repair.managers.mirror import Mirror
from tests.repair.conftest import Venv, said, snapshot
from tests.repair.wheels import Index

PYTHON = "{}.{}".format(*sys.version_info)
HUB = Change("hub", "2.0", "1.1", "it fits")


@cache
def _report():
    return api.check(sys.executable, only="require.import", require="json")


def environment_of(folder):
    site = str(next(folder.glob("lib/python3.??/site-packages"), folder / "site-packages"))
    python = str(folder / "bin/python")
    facts = replace(_report().facts, python=replace(_report().facts.python, search_path=[site]), packages={})
    places = SimpleNamespace(python=python, prefix=str(folder), site=site, base_python=python)
    return Environment(places, Context(facts, _report().matrix))


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())


def pins_of(manager):
    return sorted(pin.name + pin.versions for pin in manager.pins())


@pytest.fixture
def here(tmp_path, monkeypatch):
    """The working directory, with no tool on PATH."""
    _report()
    (folder := tmp_path / "project").mkdir(exist_ok=True)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", "")
    for name in ("CONDA_EXE", "MAMBA_EXE"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.mark.parametrize(
    ("text", "pins"),
    [
        (b"Hub_X[fast] == 2.0  # why\n\n# app==1\n", ["hub-x==2.0"]),
        ("hub==2.0\r\napp>=1\r\n".encode("utf-16"), ["app>=1", "hub==2.0"]),
        (b"\xef\xbb\xbfhub==2.0\rapp\r", ["app", "hub==2.0"]),
        (b"hub==2.0 \\\r\n    --hash=sha256:00 \\\r\n    --hash=sha256:11\r\n    # via app\r\n", ["hub==2.0"]),
        (b"hub==1.0; python_version < '3'\nhub==2.0 ; python_version >= '3' --hash=sha256:00", ["hub==2.0"]),
        (b"-r more/base.txt\n-cmore/limits.txt\n--requirement=absent.txt", ["app==1.0", "hub<3"]),
        (b"-e .\n./local\ngit+https://example.org/a.git#egg=a\nb @ https://example.org/b.whl\nwhat is this", ["b"]),
    ],
)
def test_pins_come_from_requirements_files_as_people_write_them(here, text, pins):
    included = {"more/base.txt": "app==1.0\n-r ../requirements.txt", "more/limits.txt": "hub<3"}
    write(here, {"requirements.txt": text, **included})
    assert pins_of(manager_of(environment_of(here / "env"))) == pins


def test_indexes_come_from_the_requirements_file_that_fits_what_is_installed(here, monkeypatch):
    monkeypatch.setenv("TOKEN", "t0")
    mine = "-i https://${TOKEN}@a.example/simple\n--extra-index-url=https://b.example\n-f wheels\nhub==2.0"
    files = {"requirements-a.txt": "-i https://c.example\nhub==1.0", "requirements-b.txt": mine, "wheels/x": ""}
    write(here, {**files, f"env/lib/python{PYTHON}/site-packages/hub-2.0.dist-info/METADATA": ""})
    assert manager_of(environment_of(here / "env")).index_options() == {
        "index-url": "https://t0@a.example/simple",
        "extra-index-url": "https://b.example",
        "find-links": str(here / "wheels"),
    }


def test_pip_gives_the_lines_for_each_file_and_edits_none(here):
    write(here, {"requirements.txt": "-c pins.txt\nhub[fast]; os_name == 'posix'", "pins.txt": "near==1.0\nfar>=1"})
    build = Change("engine", None, "2.0+gpu1", "it fits", "https://a.example/gpu1")
    changes = [HUB, build, Change("near", "1.0", "2.0"), Change("far", "1.0", "2.0")]
    application = manager_of(environment_of(here / "env")).prepare(changes, str(here), {})
    assert not application.edits
    assert application.advice == (
        "To make it last, put this in requirements.txt:",
        "  hub[fast]==1.1; os_name == 'posix'",
        "  --extra-index-url https://a.example/gpu1",
        "  engine==2.0+gpu1",
        "To make it last, put this in pins.txt:",
        "  near==2.0",
    )


@pytest.mark.parametrize(
    ("locks", "prefix", "folder", "variable", "kind"),
    [
        ("uv", "project/.venv", "project/src", "", "UvProject"),
        ("uv", "project/.venv", ".", "", "UvProject"),
        ("uv", "project/other", "project", "", "Pip"),
        ("uv", "elsewhere/.venv", "project", "", "Pip"),
        ("uv", "envs/a", "project/src", "../envs/a", "UvProject"),
        ("", "project/.venv", "project", "", "Pip"),
        ("poetry", "project/.venv", ".", "", "PoetryProject"),
        ("poetry uv", "project/.venv", ".", "", "PoetryProject"),
        ("poetry", "envs/job-DIGEST-py3.11", "project/src", "", "PoetryProject"),
        ("poetry", "envs/job-AAAAAAAA-py3.11", "project", "", "Pip"),
        ("pixi", "project/.pixi/envs/gpu", ".", "", "PixiProject"),
        ("pixi", "envs/a", "project", "", "Pip"),
    ],
)
def test_a_project_counts_only_for_its_own_environment(here, monkeypatch, locks, prefix, folder, variable, kind):
    write(here, {"pyproject.toml": "", "src/a.py": "", **{f"{tool}.lock": "" for tool in locks.split()}})
    digest = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(here)).digest()).decode()[:8]
    (own := here.parent / prefix.replace("DIGEST", digest)).mkdir(parents=True)
    monkeypatch.chdir(here.parent / folder)
    monkeypatch.setenv("UV_PROJECT_ENVIRONMENT", variable)
    assert type(manager_of(environment_of(own))).__name__ == kind


def test_poetry_reads_its_own_ranges_and_without_the_tool_gives_the_command(here):
    manifest = """
        [tool.poetry.dependencies]
        python = "^3.10"
        a = "^1.2"
        b = "^0.2.3"
        c = { version = "~1.2.3" }
        d = [{ version = "1.0", python = "<3" }, { version = ">= 2, != 2.1", python = "^3.8" }]
        e = "1 || 2"
        [tool.poetry.group.test.dependencies]
        hub = { version = "2.0", extras = ["fast"] }
        [[tool.poetry.source]]
        name = "mirror"
        url = "https://a.example/simple"
    """
    write(here, {"pyproject.toml": manifest, "poetry.lock": ""})
    manager = manager_of(environment_of(here / ".venv"))
    assert pins_of(manager) == ["a>=1.2,<2", "b>=0.2.3,<0.3", "c>=1.2.3,<1.3", "d>=2,!=2.1", "e", "hub==2.0"]
    assert manager.index_options() == {"index-url": "https://a.example/simple"}
    application = manager.prepare([HUB], str(here), {})
    assert not application.edits
    assert application.advice[1:] == ("  poetry add --lock --group=test --extras=fast hub==1.1",)
    with pytest.raises(CannotRepair, match="not a package's name"):
        manager.prepare([HUB._replace(name="--directory=x")], str(here), {})


def conda_environment(folder):
    """Conda owns hub, under the name py-hub. pip has replaced its app."""
    site = f"lib/python{PYTHON}/site-packages"
    for name, version, metadata in [("python", "3.11.0", "x"), ("py-hub", "2.0", "hub-2.0"), ("app", "0.9", "app-0.9")]:
        url = f"https://a.example/channel/linux-64/{name}.conda"
        record = {"name": name, "version": version, "url": url, "files": [f"{site}/{metadata}.dist-info/METADATA"]}
        write(folder, {f"conda-meta/{name}-{version}-0.json": json.dumps(record)})
    write(folder / site, {"hub-2.0.dist-info/METADATA": "", "app-1.0.dist-info/INSTALLER": "pip"})
    return environment_of(folder)


@pytest.mark.parametrize(
    ("specification", "pin"),
    [
        ("py-hub=2.0", "hub==2.0.*"),
        ("py-hub 2.0.* py311*", "hub==2.0.*"),
        ("py-hub==2.0=py_0", "hub==2.0"),
        ("conda-forge::py-hub >= 1, <3", "hub>=1,<3"),
        ("py-hub[version='>=1,<3']", "hub>=1,<3"),
        ("py-hub 1|2", "hub"),
    ],
)
def test_condas_pins_are_known_by_their_names_on_pypi(here, specification, pin):
    history = f"# update specs: ['py-hub=1', 'app=0.9']\n# update specs: {[specification]}\n"
    write(here, {"env/conda-meta/history": history, "env/conda-meta/pinned": f"# held\n{specification}"})
    assert pins_of(manager_of(conda_environment(here / "env"))) == [pin, pin]


def test_no_wheel_goes_over_what_conda_or_pixi_owns(here):
    write(here, {"pixi.toml": "[dependencies]\npy-hub = '2.*'\n[pypi-dependencies]\napp = '*'", "pixi.lock": ""})
    conda, pixi = (manager_of(conda_environment(here / name)) for name in ("env", ".pixi/envs/default"))
    app = Change("app", "1.0", "1.1", "it fits")
    assert pins_of(pixi) == ["app", "hub==2.*"]
    assert conda.prepare([app], str(here), {}).advice[1:] == ("  app==1.1",)
    assert pixi.prepare([app], str(here), {}).advice[1:] == ("  pixi add --pypi app==1.1",)
    with pytest.raises(CannotRepair, match="no conda or mamba is on PATH"):
        conda.prepare([HUB], str(here), {})
    with pytest.raises(CannotRepair, match=r"pixi add py-hub==1\.1"):
        pixi.prepare([HUB], str(here), {})


def test_a_mirror_has_no_link_into_what_the_tools_write_to(here, tmp_path):
    write(here, {"pixi.toml": "", "src/a.py": "", ".pixi/envs/default/a": "", ".venv/a": ""})
    (scratch := tmp_path / "scratch").mkdir()
    mirror = Mirror(str(scratch), {str(here / "pixi.toml"): b"new", str(here / ".pixi/config.toml"): b"new"})
    assert sorted(snapshot(mirror.of(str(here)))) == [".pixi", ".pixi/config.toml", "pixi.toml", "src"]
    assert (here / "pixi.toml").read_text() == ""


def publish(index):
    """app 1.0 needs what hub had until 2.0, and each hub brings its own release of part."""
    for version, source, part in [("1.1", "old = 1", "part<2"), ("2.0", "new = 1", "part>=2")]:
        index.add("hub", version, source, requires=[part], date=f"202{version[0]}-01-01")
    for version in ("1.0", "1.5", "2.0"):
        index.add("part", version)
    index.add("app", "1.0", "from hub import old", requires=["hub", "numpy"], date="2021-06-01")


def project(dependencies, more="", name="job", python=PYTHON):
    head = f'[project]\nname = "{name}"\nversion = "1"\nrequires-python = ">={python}"\n'
    return f"{head}dependencies = [{dependencies}]  # Ours\n{textwrap.dedent(more)}"


@pytest.fixture
def synced(here, index, monkeypatch):
    """Makes a uv project of some files."""
    publish(index)
    target = Venv(here.parent, index, "project/.venv")
    for name, value in target.variables.items():
        monkeypatch.setenv(name, str(value))

    def make(files):
        write(here, files)
        assert (done := target.run(find_uv_bin(), "sync", "--all-packages")).returncode == 0, done.stderr
        return target

    return make


def applied(target, changes):
    """Writes the edits and syncs. Returns the application, and the new pyproject.toml."""
    before = snapshot(target.project)
    application = manager_of(environment_of(target.folder)).prepare(changes, str(target.temporary), {})
    assert snapshot(target.project) == before
    write(target.project, application.edits)
    assert (done := target.run(find_uv_bin(), "sync", "--locked", "--all-packages")).returncode == 0, done.stderr
    assert {change.name: target.versions().get(change.name) for change in changes} == {c.name: c.new for c in changes}
    return application, (target.project / "pyproject.toml").read_bytes().decode()


@pytest.mark.parametrize(
    ("manifest", "expected"),
    [
        (project('"app"'), 'constraint-dependencies = ["hub==1.1"]'),
        (project("\"Hub[x]>=2; os_name == 'posix'\""), "[\"Hub[x]==1.1; os_name == 'posix'\"]  # Ours\n"),
        (project('"app"', '[dependency-groups]\ndev = ["hub", "part>=2"]'), 'dev = ["hub==1.1", "part==1.0"]'),
        (project('"hub"').replace("\n", "\r\n"), '["hub==1.1"]  # Ours\r\n'),
    ],
    ids=["transitive", "direct", "group", "crlf"],
)
def test_uv_locks_exactly_the_plan(synced, manifest, expected):
    application, text = applied(synced({"pyproject.toml": manifest}), [HUB, Change("part", "2.0", "1.0")])
    assert expected in text
    assert ("part" in text) == ("part" in manifest)
    assert not application.notes


def test_uv_edits_a_member_of_a_workspace_that_uses_a_folder_beside_it(synced):
    root = project(
        '"lib"', '[tool.uv]\nworkspace.members = ["a/*"]\nsources.lib = { path = "../lib", package = false }'
    )
    members = {"a/b/pyproject.toml": project('"hub>=2"', name="b"), "../lib/pyproject.toml": project("", name="lib")}
    target = synced({"pyproject.toml": root, **members})
    _, text = applied(target, [HUB, Change("part", "2.0", "1.5")])
    assert text == root
    assert '["hub==1.1"]' in (target.project / "a/b/pyproject.toml").read_text()


def test_uv_gets_an_explicit_index_for_a_build_that_is_only_there(synced, tmp_path):
    builds = Index(tmp_path / "builds")
    builds.add("hub", "2.0+gpu1", requires=["part>=2"])
    change = Change("hub", "2.0", "2.0+gpu1", "it fits", builds.url)
    _, text = applied(synced({"pyproject.toml": project('"app"')}), [change])
    builds.close()
    settings = tomli.loads(text)["tool"]["uv"]
    assert settings["index"] == [{"name": settings["sources"]["hub"]["index"], "url": builds.url, "explicit": True}]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (Change("numpy", None, "1.26.4", "it is missing"), '"hub", "numpy==1.26.4"'),
        (Change("part", "2.0", None, "it is in the way"), 'exclude-dependencies = ["part"]'),
        (Change("part", "2.0", "1.5", "hub's own is faulty"), 'override-dependencies = ["part==1.5"]'),
    ],
)
def test_uv_adds_removes_and_overrides(synced, change, expected):
    assert expected in applied(synced({"pyproject.toml": project('"hub"')}), [change])[1]


def test_uv_keeps_the_old_range_for_a_python_that_the_cure_does_not_fit(synced, index):
    index.add("hub", "3.0", python=f">={PYTHON}")
    target = synced({"pyproject.toml": project('"hub<3"', python="3.8")})
    _, text = applied(target, [Change("hub", "2.0", "3.0", "it fits")])
    assert f"\"hub==3.0; python_version == '{PYTHON}'\", \"hub<3; python_version != '{PYTHON}'\"" in text


def test_uv_says_what_a_sync_would_undo(synced):
    target = synced({"pyproject.toml": project('"hub"')})
    target.install("app", "part==1.0")
    manager = manager_of(environment_of(target.folder))
    others, unknown = manager.prepare([Change("numpy", None, "1.26.4", "x")], str(target.temporary), {}).notes
    assert (others.rpartition("would ")[2], unknown.rpartition("would ")[2]) == (
        "install part 2.0.",
        "remove them: app.",
    )
    with pytest.raises(CannotRepair, match=r"The cure is hub 9, but `uv sync` would undo it\. `uv lock` failed"):
        manager.prepare([HUB._replace(new="9")], str(target.temporary), {})


def test_uv_does_not_lock_a_project_that_it_would_have_to_build(here):
    lock = '[[package]]\nname = "job"\nsource = { editable = "." }'
    write(here, {"pyproject.toml": project('"hub"').replace('version = "1"', 'dynamic = ["version"]'), "uv.lock": lock})
    application = manager_of(environment_of(here / ".venv")).prepare([HUB], str(here), {})
    assert list(application.edits) == [str(here / "pyproject.toml")]
    assert "may build job from source" in application.notes[0]


def test_a_cure_survives_uv_sync_and_is_undone_exactly(synced):
    target = synced({"pyproject.toml": project('"app"')})
    before = snapshot(target.project)
    done = target.fix("--yes")
    assert done.returncode == 0, done.stdout + done.stderr
    assert '+constraint-dependencies = ["hub==1.1"]' in said(done)
    assert target.run(find_uv_bin(), "run", "--locked", "python", "-B", "-c", "import app").returncode == 0
    assert target.fix("--undo").returncode == 0
    assert snapshot(target.project) == before
