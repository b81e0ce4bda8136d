import os
import stat
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.conftest import envdoctor, environment
from tests.repair.wheels import Index

# What the machine has set for its own installers would lead them to other indexes.
_SETTINGS_OF_INSTALLERS = ("UV_", "PIP_", "POETRY_", "PIXI_")
WITHOUT_TORCH = ("--ignore", "torch.missing")


def snapshot(folder, *, without=(".envdoctor",)):
    """Every path under a folder, with its mode and its bytes or its link's target. `without` are top-level names."""
    found = {}
    for parent, folders, files in os.walk(folder):
        if parent == str(folder):
            folders[:], files[:] = ([name for name in names if name not in without] for names in (folders, files))
        for path in (Path(parent, name) for name in (*folders, *files)):
            mode = path.lstat().st_mode
            content = os.readlink(path) if stat.S_ISLNK(mode) else None if stat.S_ISDIR(mode) else path.read_bytes()
            found[str(path.relative_to(folder))] = (stat.filemode(mode), content)
    return found


class Venv:
    """A real virtual environment, with an index, a cache, a temporary folder and a working folder of its own."""

    def __init__(self, root, index, name="my env"):
        self.index, self.folder = index, root / name
        self.cache, self.temporary, self.project = root / "cache", root / "tmp", root / "project"
        for folder in (self.temporary, self.project):
            folder.mkdir(exist_ok=True)
        venv.create(self.folder, symlinks=True)
        self.python = self.folder / "bin/python"
        self.site = next(self.folder.glob("lib/*/site-packages"))
        self.variables = {
            "UV_DEFAULT_INDEX": index.url,
            "PIP_INDEX_URL": index.url,
            "UV_CACHE_DIR": self.cache,
            "UV_HTTP_RETRIES": 0,
            "PIP_CONFIG_FILE": os.devnull,
            "XDG_CONFIG_HOME": root / "config",
            "XDG_CONFIG_DIRS": root / "system config",
            "NO_PROXY": "127.0.0.1",
            "TMPDIR": self.temporary,
        }

    def install(self, *arguments, tool="uv"):
        """Installs what is named and nothing else. pip is the base interpreter's, and takes a second."""
        if tool == "uv":
            command = [find_uv_bin(), "pip", "install", f"--python={self.python}"]
        else:
            import ensurepip

            wheels = Path(ensurepip.__file__).parent.glob("_bundled/pip-*.whl")
            pip = next(wheels, None) or next(Path("/usr/share/python-wheels").glob("pip-*.whl"))
            command = [self.python, pip / "pip", "install", "--no-cache-dir", "--disable-pip-version-check"]
        done = self.run(*command, "--no-deps", *arguments)
        assert done.returncode == 0, done.stderr

    def run(self, *command, env=()):
        variables = environment(**self.variables | dict(env))
        words = list(map(str, command))
        return subprocess.run(words, env=variables, cwd=self.project, capture_output=True, errors="replace")

    def arguments(self, verb, *arguments):
        return [verb, "--python", self.folder, *WITHOUT_TORCH, *arguments]

    def envdoctor(self, verb, *arguments, env=(), **options):
        options = {"cwd": self.project, "stdin": subprocess.DEVNULL, **options}
        return envdoctor(*self.arguments(verb, *arguments), env=self.variables | dict(env), **options)

    def fix(self, *arguments, **options):
        """Without a terminal, so it changes nothing unless it is given --yes."""
        return self.envdoctor("fix", *arguments, **options)

    def check(self, *arguments, **options):
        return self.envdoctor("check", *arguments, **options)

    def versions(self):
        names = (folder.stem.partition("-") for folder in self.site.glob("*.dist-info"))
        return {name.replace("_", "-"): version for name, _, version in names}

    def snapshot(self, **options):
        return snapshot(self.folder, **options)


def said(done):
    """What a command printed, without the breaks that wrapping puts in."""
    return " ".join(done.stdout.split())


def clash(target, tool="uv"):
    """Installs app 1.0, which imports what hub had until 2.0, with hub 2.0. The cure is hub 1.1."""
    for version, date, source in [("1.0", "2021", "old = 1"), ("1.1", "2022", "old = 1"), ("2.0", "2023", "new = 1")]:
        files = {"hub/__init__.py": f"{source}\ndef main(): print({version!r})", f"hub/of_{date}/__init__.py": ""}
        target.index.add("hub", version, files=files, date=f"{date}-01-01", script="hub = hub:main")
    target.index.add("app", "1.0", "from hub import old", requires=["hub", "numpy"], date="2021-06-01")
    target.install("app==1.0", "hub==2.0", "numpy", tool=tool)
    return target


@pytest.fixture(autouse=True)
def _no_settings_of_the_machine(monkeypatch):
    for name in [name for name in os.environ if name.startswith(_SETTINGS_OF_INSTALLERS)]:
        monkeypatch.delenv(name)
    if sys.platform == "win32":
        pytest.skip("`fix` does not run on Windows")


@pytest.fixture
def index(tmp_path):
    """It has a stand-in for numpy. A package that requires that counts as part of the stack, and so is imported."""
    served = Index(tmp_path / "index")
    served.add("numpy", "1.26.4", "__version__ = '1.26.4'")
    yield served
    served.close()


@pytest.fixture
def target(tmp_path, index):
    """An empty environment, whose path has a space in it."""
    return Venv(tmp_path, index)


@pytest.fixture
def broken(target):
    return clash(target)
