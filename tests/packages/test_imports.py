"""The import of the ML stack, through the whole command, on small packages in a real environment."""

import json
import os
import socket
import sysconfig
import textwrap
from pathlib import Path

import pytest

from tests.conftest import BareEnvironment, check_json, envdoctor, failures, statuses, write


def install(env, name, source="", *, version="1.0", needs=("numpy",), module=None, files=()):
    module = module or name.replace("-", "_")
    written = {f"{module}/__init__.py": source, **dict(files)}
    sizes = {path: write(env.site / path, text).stat().st_size for path, text in written.items()}
    metadata = env.site / f"{name.replace('-', '_')}-{version}.dist-info"
    lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {need}" for need in needs)]
    write(metadata / "METADATA", "\n".join(lines) + "\n")
    write(metadata / "RECORD", "".join(f"{path},,{size}\n" for path, size in sizes.items()))


def check(made, *arguments, **options):
    given = ("--ignore", "torch.missing", "--ignore", "gpu.absent", "--no-redact", *arguments)
    return check_json("--python", made.folder, *given, **options)


def about(report, package):
    return next((finding for finding in report["findings"] if package in finding.get("packages", ())), None)


def skips(report):
    return [each["detail"] for each in report["checks"] if (each["id"], each["status"]) == ("package.import", "skip")]


@pytest.fixture
def env(bare):
    install(bare, "numpy", needs=())
    return bare


HUB = """
    class Client:
        def get(self, name): ...
    def refuse():
        raise TypeError("Descriptors cannot be created directly")
"""
LAZY = """
    import importlib
    def __getattr__(name):
        try:
            return importlib.import_module("transformers.heavy")
        except Exception as error:
            raise RuntimeError(f"Failed to import {name}") from error
"""
# By package: its source, and the cause and the other side that its failure must name.
BROKEN = {
    "removed-name": ("from hub import cached_download", "package.incompatible", "the-hub"),
    "removed-module": ("import hub.old_place", "package.incompatible", "the-hub"),
    "removed-attribute": ("import hub; hub.Folder", "package.incompatible", "the-hub"),
    "removed-method": ("import hub; hub.Client().put()", "package.incompatible", "the-hub"),
    "new-argument": ("from hub import Client; Client().get(name=1, token=2)", "package.incompatible", "the-hub"),
    "refused-call": ("import hub; hub.refuse()", "package.incompatible", "the-hub"),
    "version-guard": ("raise ImportError('the-hub<1 is required, but found 2.0')", "package.incompatible", "the-hub"),
    "undeclared-guard": ("raise ImportError('it requires NumPy 2.0 or newer')", "package.incompatible", "numpy"),
    "fallback": ("try: import ujson\nexcept ImportError: from hub import json", "package.incompatible", "the-hub"),
    "old-python": ("from collections import Mapping", "package.incompatible", None),
    "undeclared": ("import pkg_resources", "package.missing", "setuptools"),
    "says-and-exits": ("import sys\ntry: import cv2\nexcept ImportError: sys.exit(1)", "package.missing", None),
    "stranger": ("import not_on_any_list", "package.missing", None),
    "lacks-library": ("import ctypes; ctypes.CDLL('libzbar.so.99')", "system.library-missing", None),
    "old-abi": ("raise ImportError('numpy.core.multiarray failed to import')", "torch.numpy-abi", None),
    "own-fault": ("1 / 0", "package.import-failed", None),
    "segfault": ("import ctypes; ctypes.string_at(0)", "package.import-failed", None),
    "banner": (
        "print('No GPU found, please log in'); import os; os.kill(os.getpid(), 11)",
        "package.import-failed",
        None,
    ),
    "new-syntax": ("x = = 1", "package.incompatible", None),
    "saved-by-a-shared-shim": ("from numpy import float", "package.incompatible", "numpy"),
    "native-exit": ("import os; os._exit(0)", "package.import-failed", None),
    "saved-by-a-shim": ("from hub import shimmed", "package.incompatible", "the-hub"),
}
HEALTHY = {
    "a-shim": "import hub; hub.shimmed = 1",
    "a-vandal": "import hub, os, sys; del hub.Client; sys.modules['json'] = None; os.close(1)",
    "bystander": "import json; from hub import Client",
    "optional": "try: import absent\nexcept ImportError: pass",
    "parses-arguments": "import argparse; argparse.ArgumentParser().parse_args()",
    "asks-pip": "import subprocess, sys; subprocess.run([sys.executable, '-m', 'pip', '--version'])",
}
EXCUSED = {
    "lacks-driver": ("import ctypes; ctypes.CDLL('libnvcuvid.so.99')", "a GPU"),
    "lacks-gpu": ("raise RuntimeError('No CUDA GPUs are available')", "a GPU"),
    "lacks-display": ("import os; os.environ.pop('DISPLAY', 0); os.environ['DISPLAY']", "a display"),
    "lacks-settings": ("import os; open(os.path.expanduser('~/.rc'))", "an account or a setting from the home folder"),
    "lacks-network": (
        "import socket\ntry: socket.gethostbyname('a.invalid')\nexcept OSError: pass\n1 / 0",
        "the network",
    ),
    "lacks-account": ("raise OSError('Could not find kaggle.json')", "an account"),
}


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """One report on every kind at once, since none may hide or taint another."""
    env = BareEnvironment(tmp_path_factory.mktemp("mixed") / "env")
    install(env, "numpy", needs=())
    install(env, "the-hub", HUB, version="2.0", module="hub")
    sources = {name: row[0] for name, row in (BROKEN | EXCUSED).items()} | HEALTHY
    for name, source in sources.items():
        install(env, name, source, needs=("the-hub<1" if name == "version-guard" else "the-hub",))
    install(env, "transformers", LAZY, files={"transformers/heavy.py": "from hub import gone"})
    install(env, "shared-shim", "import numpy; numpy.float = float")
    for name in ("a-user", "another-user"):
        install(env, name, "import shared_shim", needs=("shared-shim",))
    install(env, "half-removed", files={"half_removed/data/left.py": ""})
    (env.site / "half_removed/__init__.py").unlink()
    install(env, "no-member", "raise RuntimeError", needs=("numpy; extra == 'arrays'",))
    return check(env)


@pytest.mark.parametrize("package", BROKEN)
def test_a_failure_names_its_cause_and_both_sides(mixed, package):
    _, cause, provider = BROKEN[package]
    finding = about(mixed, package)
    assert (finding["cause"], finding["severity"]) == (cause, "fail")
    assert provider is None or provider in finding["packages"]


@pytest.mark.parametrize("package", [*HEALTHY, *EXCUSED, "no-member"])
def test_no_other_package_is_blamed(mixed, package):
    assert about(mixed, package) is None


@pytest.mark.parametrize("package", EXCUSED)
def test_a_want_of_the_machine_is_a_skip(mixed, no_gpu, package):
    assert f"{package} 1.0 needs {EXCUSED[package][1]}" in skips(mixed)


def test_a_lazy_package_is_followed_to_the_first_cause(mixed):
    finding = about(mixed, "transformers")
    assert finding["summary"] == "transformers 1.0 cannot be imported with the-hub 2.0"
    assert finding["evidence"][0] == "transformers/heavy.py, line 1, imports gone, which the-hub 2.0 does not have"


def test_a_folder_that_an_uninstall_left_does_not_pass_for_the_package(mixed):
    assert about(mixed, "half-removed")["summary"] == "The files of half-removed 1.0 are gone"


def test_a_secret_variable_that_an_error_quotes_is_redacted(env):
    install(env, "reader", "import os; int(os.environ['MY_PASS'])")
    done = envdoctor("check", "--python", env.folder, "--json", env={"MY_PASS": "correcthorse77"})
    assert "ValueError" in done.stdout
    assert "correcthorse" not in done.stdout


def test_only_a_known_name_is_installed(mixed):
    assert '"setuptools<81"' in about(mixed, "undeclared")["fix"]["commands"][-1]
    assert not any("not_on_any_list" in command for command in about(mixed, "stranger")["fix"]["commands"])


def test_a_saved_report_is_judged_alike(mixed, tmp_path):
    saved = write(tmp_path / "report.json", json.dumps(mixed))
    redacted = write(tmp_path / "redacted.json", envdoctor("check", "--from", saved, "--json").stdout)
    again = check_json("--from", redacted)
    assert [(each["cause"], each.get("packages")) for each in again["findings"]] == [
        (each["cause"], each.get("packages")) for each in mixed["findings"]
    ]
    assert about(again, "transformers")["evidence"][0].startswith("transformers/heavy.py")


def test_many_packages_that_fail_for_one_reason_are_one_finding_and_each_can_be_ignored(env, tmp_path):
    install(env, "hub", needs=())
    install(env, "base", "from hub import gone", needs=("numpy", "hub"))
    users = [f"user{number}" for number in range(10)]
    for name in users:
        install(env, name, "import base", needs=("base",))
    install(env, "other", "from hub import absent")
    saved = tmp_path / "report.json"
    report = check(env, "--output", saved)
    assert [each["packages"] for each in report["findings"]] == [["base", "hub", *users], ["other", "hub"]]

    def left(subject):
        ignored = ("--ignore", "torch.missing,gpu.absent", "--ignore", f"package.incompatible:{subject}")
        return [each["packages"] for each in check_json("--from", saved, *ignored)["findings"]]

    assert left("Base") == [["other", "hub"]]
    assert left("user0") == [["base", "hub", *users[1:]], ["other", "hub"]]
    assert left("hub") == []


def test_a_hang_hides_no_other_failure(env):
    install(env, "a-sleeper", "import time; time.sleep(60)")
    install(env, "broken", "1 / 0")
    report = check(env, "--timeout", 2)
    assert "hung" in about(report, "a-sleeper")["summary"]
    assert about(report, "broken")


def test_a_package_that_cannot_live_in_a_fork_passes(env):
    install(env, "shared", "import os; PID = os.getpid()")
    for name in ("one", "two"):
        install(env, name, "import os, shared; assert shared.PID == os.getpid()", needs=("shared",))
    assert failures(check(env)) == []


def test_imports_reach_no_network_install_nothing_and_write_nowhere(env, tmp_path):
    home, outside = tmp_path / "home", tmp_path / "outside"
    home.mkdir()
    outside.mkdir()
    write(env.site / "pip/__main__.py", f"open({str(outside / 'installed')!r}, 'w')")
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"import socket; socket.create_connection({server.getsockname()})"
        sources = {
            "phones-home": connect,
            "through-a-child": f"import subprocess, sys; subprocess.run([sys.executable, '-c', {connect!r}])",
            "runs-pip": "import subprocess, sys; subprocess.check_call([sys.executable, '-m', 'pip', 'install', 'x'])",
            "caches": "import os; os.makedirs(os.path.expanduser('~/.cache/x')); open('log.txt', 'w')",
            "caches-by-variable": "import os; os.makedirs(os.getenv('HF_HOME', os.path.expanduser('~')) + '/hub')",
            "writes-beside-itself": "open(__file__ + '.cache', 'w')",
        }
        for name, source in sources.items():
            install(env, name, source)
        before = sorted(env.site.rglob("*"))
        report = check(env, env={"HOME": home, "HF_HOME": outside}, cwd=outside)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert failures(report) == []
    assert sorted(detail.split()[0] for detail in skips(report)) == ["phones-home", "runs-pip", "writes-beside-itself"]
    assert (os.listdir(home), os.listdir(outside), sorted(env.site.rglob("*"))) == ([], [], before)


def test_a_file_is_compiled_once_in_a_run(env):
    """Its warning, which comes of compiling, is what the second import fails to hear."""
    write(env.site / "common.py", "x = 1 is 1\n")
    listens = """
        import os, warnings
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            import common
        assert heard
    """
    for name in ("one", "two"):
        install(env, name, textwrap.dedent(listens))
    assert len(check(env)["findings"]) == 1


def test_require_imports_a_package_outside_the_stack_whatever_the_selection(env):
    install(env, "tool", "import absent", needs=())
    assert failures(check(env)) == []
    assert failures(check(env, "--require", "tool", "--only", "host")) == ["package.missing"]


@pytest.mark.parametrize(
    ("code", "failing", "warning"),
    [
        ("from fine import name", [], ["broken"]),
        ("from fine import other_name", ["fine"], ["broken"]),
        ("import broken", ["broken"], []),
        ("import sys\nif sys.argv: import broken", [], ["broken"]),
    ],
)
def test_for_code_fails_for_what_the_code_uses(env, tmp_path, code, failing, warning):
    install(env, "fine", "name = 1")
    install(env, "broken", "1 / 0")
    script = write(tmp_path / "train.py", f"{code}\nopen({str(tmp_path / 'ran')!r}, 'w')")
    report = check_json("--python", env.folder, "--for-code", script, "--ignore", "gpu.absent")
    by_severity = {"fail": [], "warn": []}
    for finding in report["findings"]:
        by_severity[finding["severity"]] += finding["packages"]
    assert by_severity == {"fail": failing, "warn": warning}
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("mode", [(), ("--quick",)])
def test_torch_is_missing_only_for_code_that_needs_it(env, tmp_path, mode):
    script = write(tmp_path / "train.py", "import numpy, json, torch.nn")
    assert failures(check_json("--python", env.folder, "--for-code", script, *mode)) == ["torch.missing"]


def test_a_quick_check_ticks_no_import(env):
    assert statuses(check(env, "--quick"), "package.import") == {"package.import": "skip"}


def test_torchs_optimizer_needs_mpmath(bare):
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not entry.name.startswith("mpmath"):
            (bare.site / entry.name).symlink_to(entry)
    report = check(bare, "--only", "package.import")
    assert failures(report) == ["package.missing"]
    assert about(report, "mpmath")
