"""A cure survives the real poetry and pixi, and conda applies its own. Each test skips if its tool is not on PATH."""

import os
import shutil

import pytest

from envdoctor.repair.changes import Change
from envdoctor.repair.managers import manager_of
from tests.repair.conftest import said, snapshot
from tests.repair.test_managers import PYTHON, environment_of, project, publish, write
from tests.repair.wheels import Index, build_wheel

pytestmark = pytest.mark.slow

# Jinja2 2.11 imports what MarkupSafe had until 2.1, and Flask 2.2.2 what Werkzeug had until 3.0.
CLASH = ("jinja2==2.11.3", "markupsafe")
OF_POETRY = f"""
    [tool.poetry]
    package-mode = false
    [tool.poetry.dependencies]
    python = "^{PYTHON}"
"""


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not on PATH")


def ran(target, *command):
    done = target.run(*command)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def everything_of(target):
    return snapshot(target.project) | {f"env/{path}": each for path, each in target.snapshot(without=()).items()}


def cured(target, *options):
    """Also shows that a dry run changes nothing, and that an undo leaves every file as it was."""
    assert target.check(*options).returncode == 1
    before = everything_of(target)
    for arguments in (["--dry-run"], ["--yes"], ["--undo"], ["--yes"]):
        done = target.fix(*options, *arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        if arguments != ["--yes"]:
            after = everything_of(target)
            assert [path for path in before | after if before.get(path) != after.get(path)] == [], arguments
    return said(done)


def at(target, folder):
    target.folder, target.python = folder, folder / "bin/python"
    target.site = next(folder.glob("lib/python3.??/site-packages"))


def poetry_project(target, manifest, in_project=True):
    publish(target.index)
    source = f'\n[[tool.poetry.source]]\nname = "own"\nurl = "{target.index.url}"\n'
    write(target.project, {"pyproject.toml": manifest + source})
    del target.variables["UV_DEFAULT_INDEX"], target.variables["PIP_INDEX_URL"]
    target.variables |= {"POETRY_CACHE_DIR": target.cache / "poetry", "POETRY_VIRTUALENVS_IN_PROJECT": in_project}
    target.variables |= {"VIRTUAL_ENV": "", "CONDA_PREFIX": "", "POETRY_KEYRING_ENABLED": False}
    ran(target, "poetry", "env", "use", target.python.resolve())
    ran(target, "poetry", "install", "--no-root")
    at(target, type(target.folder)(target.run("poetry", "env", "info", "--path").stdout.strip()))


@needs("poetry")
@pytest.mark.parametrize(
    ("manifest", "in_project", "edit"),
    [
        (project('"app"'), True, '"app", "hub==1.1"'),
        (OF_POETRY + 'app = "*"\nhub = { version = "^2", extras = ["x"] }', False, '"1.1", extras = ["x"]'),
        (OF_POETRY + '[tool.poetry.group.test.dependencies]\napp = "*"', True, 'app = "*"\nhub = "1.1"'),
        (project('"app", "lib"', '[tool.poetry.dependencies]\nlib = { path = "lib-1-py3-none-any.whl" }'), True, "1.1"),
    ],
    ids=["standard", "central", "group", "file"],
)
def test_a_cure_survives_poetry_install(target, manifest, in_project, edit):
    build_wheel(target.project, "lib", "1")
    poetry_project(target, manifest, in_project)
    cured(target)
    assert edit in (target.project / "pyproject.toml").read_text()
    assert "../" not in (target.project / "poetry.lock").read_text()
    assert "No dependencies to install or update" in ran(target, "poetry", "install", "--no-root")
    assert target.check().returncode == 0


@needs("poetry")
@pytest.mark.parametrize(
    "manifest", [project('"hub<3"', python="3.8"), OF_POETRY.replace(PYTHON, "3.8") + 'hub = "<3"']
)
def test_poetry_gets_a_source_for_a_build_that_fits_only_this_python(target, manifest, tmp_path, monkeypatch):
    poetry_project(target, manifest)
    builds = Index(tmp_path / "builds")
    builds.add("hub", "3.0+gpu1", python=f">={PYTHON}")
    builds.add("hub", "2.0")
    monkeypatch.setenv("POETRY_CACHE_DIR", str(target.cache / "poetry"))
    change = Change("hub", "2.0", "3.0+gpu1", "it fits", builds.url)
    write(target.project, manager_of(environment_of(target.folder)).prepare([change], str(target.temporary), {}).edits)
    ran(target, "poetry", "install", "--no-root")
    builds.close()
    assert target.versions()["hub"] == "3.0+gpu1"


@pytest.fixture
def online(target, tmp_path_factory):
    """With the real PyPI and conda-forge."""
    del target.variables["UV_DEFAULT_INDEX"], target.variables["PIP_INDEX_URL"]
    caches = tmp_path_factory.getbasetemp()
    target.variables |= {"PIXI_CACHE_DIR": caches / "pixi", "MAMBA_ROOT_PREFIX": caches / "mamba"}
    target.variables |= {"CONDA_PKGS_DIRS": caches / "packages", "CONDA_REGISTER_ENVS": False, "HOME": caches}
    return target


@needs("pixi")
@pytest.mark.parametrize(
    ("tables", "name", "is_condas"),
    [
        ('flask = "==2.2.2"', "default", True),
        ('[pypi-dependencies]\njinja2 = "==2.11.3"', "default", False),
        (
            'markupsafe = "*"\n[feature.web.pypi-dependencies]\njinja2 = "==2.11.3"\n[environments]\nweb = ["web"]',
            "web",
            True,
        ),
    ],
    ids=["conda", "pypi", "both"],
)
def test_a_cure_survives_pixi_install(online, tables, name, is_condas):
    # With a map of its own, pixi needs no other host than the channel and the index.
    head = (
        '[workspace]\nchannels = ["conda-forge"]\nplatforms = ["linux-64"]\nconda-pypi-map.conda-forge = "map.json"\n'
    )
    manifest = f'{head}[dependencies]\npython = "3.10.*"\n{tables}\n'
    write(online.project, {"pixi.toml": manifest, "map.json": '{"markupsafe": "markupsafe"}'})
    ran(online, "pixi", "install", "--environment", name)
    at(online, online.project / ".pixi/envs" / name)
    options = "--require", "flask" if "flask" in tables else "jinja2"
    assert ("PyPI's builds" in cured(online, *options)) == is_condas
    versions = online.versions()
    ran(online, "pixi", "install", "--locked", "--environment", name)
    assert online.versions() == versions
    assert online.check(*options).returncode == 0
    assert "They are undone" in said(online.fix("--undo"))
    ran(online, "pixi", "install", "--locked", "--environment", name)
    assert online.check(*options).returncode == 1


def conda_environment(target, program, *specifications):
    folder = target.project.parent / "conda-env"
    channels = ["--override-channels", "--channel", "conda-forge"]
    ran(target, program, "create", "--yes", "--prefix", folder, *channels, "python=3.10", *specifications)
    at(target, folder)


@pytest.mark.parametrize("program", [pytest.param(name, marks=needs(name)) for name in ("micromamba", "conda")])
def test_conda_changes_what_it_owns(online, program):
    conda_environment(online, program, "markupsafe")
    online.install(CLASH[0])
    write(online.project, {"environment.yml": "dependencies: [markupsafe]", "requirements.txt": CLASH[0]})
    text = cured(online, "--require", "jinja2")
    assert f"{program} changes what it owns" in text
    assert "The trial used PyPI's builds" in text
    assert "environment.yml: - markupsafe=2.0.1" in text
    assert [path.name[:16] for path in online.folder.glob("conda-meta/markupsafe-*")] == ["markupsafe-2.0.1"]


@needs("micromamba")
def test_a_pure_package_of_condas_is_changed_beside_one_of_pips(online):
    conda_environment(online, "micromamba", "werkzeug", "jinja2", "itsdangerous", "click")
    online.install("flask==2.2.2")
    write(online.project, {"requirements.txt": "flask==2.2.2"})
    assert "werkzeug 2.3.8" in cured(online, "--require", "flask")


@needs("micromamba")
@pytest.mark.parametrize(
    ("new", "left"), [(None, []), ("2.3.8", ["2.3.8"]), ("2.2.9", ["2.2.3"])], ids=["removed", "again", "near"]
)
def test_conda_touches_only_the_files_that_it_announced(online, monkeypatch, new, left):
    conda_environment(online, "micromamba", "werkzeug==2.3.8")
    for name, value in online.variables.items():
        monkeypatch.setenv(name, str(value))
    before, change = online.snapshot(), Change("werkzeug", "2.3.8", new, "it fits")
    application = manager_of(environment_of(online.folder)).prepare([change], str(online.temporary), {})
    assert online.snapshot() == before
    for command in application.commands:
        ran(online, *command)
    after = online.snapshot()
    touched = {str(online.folder / path) for path in before | after if before.get(path) != after.get(path)}
    files = {path for path in touched if "__pycache__" not in path and os.path.isfile(path)}
    assert files <= {*application.replaced, *application.appended}
    assert [path.name.split("-")[1] for path in online.folder.glob("conda-meta/werkzeug-*")] == left


@needs("micromamba")
def test_what_pip_put_into_a_conda_environment_goes_the_ordinary_way(online):
    conda_environment(online, "micromamba")
    online.install(*CLASH)
    records = snapshot(online.folder / "conda-meta")
    assert "markupsafe==2.0.1" in cured(online, "--require", "jinja2")
    assert snapshot(online.folder / "conda-meta") == records
