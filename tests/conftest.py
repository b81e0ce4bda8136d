import json
import os
import signal
import subprocess
import sys
import textwrap
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# What the machine that runs the tests has set must not decide a verdict.
_OWN_SETTINGS = ("CUDA_", "NVIDIA_", "SLURM_", "BNB_", "HABANA_", "VIRTUAL_ENV", "CONDA_PREFIX", "NO_COLOR", "LC_")
_OWN_SETTINGS += ("PYTHONDONTWRITEBYTECODE",)  # Compiling the doctor anew in every test would slow the suite by half

# A shell starts a background job with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def environment(**variables):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_OWN_SETTINGS)}
    return {**kept, "LANG": "C.UTF-8", **{name: str(value) for name, value in variables.items()}}


def command(*arguments):
    return [sys.executable, "-m", "envdoctor", *map(str, arguments)]


def envdoctor(*arguments, env=(), under=(), **options):
    """`under` is a launcher to put before the command."""
    done = subprocess.run(
        [*map(str, under), *command(*arguments)],
        env=environment(**dict(env)),
        capture_output=True,
        encoding="utf-8",
        timeout=300,
        **options,
    )
    assert not done.stderr.startswith("Traceback"), done.stderr
    return done


def check_json(*arguments, **options):
    """Also asserts that the exit code, the verdict and the findings agree."""
    done = envdoctor("check", "--json", *arguments, **options)
    assert done.returncode in (0, 1), done.stderr
    report = json.loads(done.stdout)
    assert (done.returncode == 1) == (report["verdict"] == "fail") == bool(failures(report))
    return report


def failures(report):
    return [finding["cause"] for finding in report["findings"] if finding["severity"] == "fail"]


def causes(report):
    """Of warnings too."""
    return [finding["cause"] for finding in report["findings"]]


def passed_on(report, id):
    """The devices on which a check passed."""
    return [check["device"] for check in report["checks"] if (check["id"], check["status"]) == (id, "pass")]


def statuses(report, prefix):
    return {check["id"]: check["status"] for check in report["checks"] if check["id"].startswith(prefix)}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text))
    return path


def patched_torch(tmp_path, patch):
    """Real torch, changed just after its import."""
    write(
        tmp_path / "hook/sitecustomize.py",
        f"""
        import builtins, sys
        real_import = builtins.__import__
        def patching_import(name, *arguments, **options):
            first = name == "torch" and "torch" not in sys.modules
            module = real_import(name, *arguments, **options)
            if first:
                exec({patch!r}, {{"torch": module}})
            return module
        builtins.__import__ = patching_import
        """,
    )
    return {"PYTHONPATH": tmp_path / "hook"}


class BareEnvironment:
    """A real, empty virtual environment, whose path has a space in it."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.folder = folder
        self.python = folder / "bin/python"
        self.site = next(folder.glob("lib/*/site-packages"))

    def add_package(self, name, version, source="", installer="pip"):
        metadata = self.site / f"{name}-{version}.dist-info"
        write(metadata / "METADATA", f"Name: {name}\nVersion: {version}\n")
        write(metadata / "INSTALLER", installer)
        write(self.site / name / "__init__.py", source)

    def add_torch(self, source="", version="2.8.0+cpu", cuda=None):
        self.add_package("torch", version, source)
        write(self.site / "torch/version.py", f"__version__ = {version!r}\ncuda = {cuda!r}\n")


@pytest.fixture
def bare(tmp_path):
    return BareEnvironment(tmp_path / "my env")


@pytest.fixture(scope="session")
def has_gpu():
    import torch

    return torch.cuda.is_available()


@pytest.fixture
def no_gpu(has_gpu):
    if has_gpu or os.path.exists("/proc/driver/nvidia"):
        pytest.skip("expects a machine without a GPU")
