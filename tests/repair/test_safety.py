"""What the whole command keeps, asks, refuses and takes back. test_kills.py stops it at every single step."""

import contextlib
import fcntl
import os
import pty
import shutil
import signal
import struct
import subprocess
import sys
import sysconfig
import tarfile
import termios
import time
from importlib.metadata import distribution
from pathlib import Path

import pytest
import tomli
from packaging.requirements import Requirement

from tests.conftest import ROOT, command, environment, write
from tests.repair import interference
from tests.repair.conftest import WITHOUT_TORCH, Venv, clash, said, snapshot
from tests.repair.wheels import build_wheel

slow = pytest.mark.slow
UNCHANGED = "Nothing was changed."


def everything(target):
    """With the folder of the backups."""
    return target.snapshot(without=())


def stopped(target, how, matching, *arguments, number=1):
    """Runs `fix`, and interferes just before a file operation in the environment that has `matching` in its words."""
    under = [sys.executable, interference.__file__, number, how, target.folder, matching]
    return target.fix(*arguments, under=under)


def assert_nothing_is_left(target):
    assert os.listdir(target.temporary) == []
    mark = f"TMPDIR={target.temporary}".encode()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            assert mark not in (process / "environ").read_bytes(), (process / "cmdline").read_bytes()


def assert_is_cured_and_undone(target, *arguments, **options):
    before = everything(target)
    done = target.fix("--yes", *arguments, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    assert target.run(target.python, "-c", "import app").returncode == 0
    assert target.run(target.folder / "bin/hub").stdout == "1.1\n"
    for cache in target.site.glob("[an]*/__pycache__"):  # Of app and numpy, which the repair did not touch
        if str(cache.relative_to(target.folder)) not in before:
            shutil.rmtree(cache)
    undone = target.fix("--undo", *arguments, **options)
    assert undone.returncode == 0, undone.stdout + undone.stderr
    assert everything(target) == before
    return done


def start(target, *arguments, **options):
    words = command(*target.arguments("fix", *arguments))
    return subprocess.Popen(words, env=environment(**target.variables, NO_COLOR=1), cwd=target.project, **options)


class Terminal:
    """`fix` on a terminal of 80 columns, up to its question."""

    def __init__(self, target):
        self._ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        self._process = start(
            target,
            **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(theirs)
        self.shown = self._read(until=b"[y/N] ")

    def answer(self, keys):
        os.write(self._ours, keys)
        self.shown += self._read()
        os.close(self._ours)
        return self._process.wait()

    def _read(self, until=None):
        text = b""
        with contextlib.suppress(OSError):  # How Linux tells that the other end has closed
            while not (until and text.endswith(until)) and (more := os.read(self._ours, 4096)):
                text += more
        return text.decode(errors="replace").replace("\r\n", "\n")


def test_a_repair_is_applied_once_and_undone_exactly(broken, tmp_path):
    other = Venv(tmp_path, broken.index, "other env")
    other.install("hub==2.0")
    shared = broken.site / "hub/__init__.py"
    assert shared.samefile(other.site / "hub/__init__.py")
    broken.run(broken.folder / "bin/hub")  # Leaves bytecode
    before, others, cached = everything(broken), everything(other), snapshot(broken.cache / "archive-v0")

    done = broken.fix("--yes")
    assert (done.returncode, broken.versions()["hub"]) == (0, "1.1")
    assert f"to go back: envdoctor fix --undo --python '{broken.folder}'" in done.stdout
    assert broken.run(broken.folder / "bin/hub").stdout == "1.1\n"
    assert not (broken.site / "hub/of_2023").exists()
    repaired = everything(broken)
    assert "There is nothing to fix." in broken.fix("--yes").stdout
    assert broken.fix("--undo", "--dry-run").returncode == 0
    assert everything(broken) == repaired

    assert broken.fix("--undo").returncode == 0
    assert (everything(broken), everything(other)) == (before, others)
    assert cached.items() <= snapshot(broken.cache / "archive-v0").items()
    again = broken.fix("--undo")
    assert (again.returncode, "There is no repair to undo." in again.stdout) == (1, True)
    assert_nothing_is_left(broken)


def installed_by_pip(root, index):
    return clash(Venv(root, index), tool="pip")


def from_a_file_that_is_gone(root, index):
    target = clash(Venv(root, index))
    wheel = build_wheel(root / "dist", "hub", "2.1", "built_here = 1")
    target.install(wheel)
    wheel.unlink()
    return target


def editable(root, index):
    target = clash(Venv(root, index))
    write(root / "checkout/hub/__init__.py", "edited = 1")
    target.install(build_wheel(root / "dist", "hub", "2.1", files={"__editable__.hub.pth": f"{root}/checkout\n"}))
    origin = f'{{"url": "{(root / "checkout").as_uri()}", "dir_info": {{"editable": true}}}}'
    (target.site / "hub-2.1.dist-info/direct_url.json").write_text(origin)
    return target


def linked_into_the_cache(root, index):
    target = Venv(root, index)
    target.variables["UV_LINK_MODE"] = "symlink"
    return clash(target)


def copied_from_the_cache(root, index):
    target = Venv(root, index)
    target.variables["UV_LINK_MODE"] = "copy"
    return clash(target)


def named_through_a_link(root, index):
    (root / "disk").mkdir()
    (root / "link").symlink_to("disk")
    return clash(Venv(root / "link", index))


def with_packages_on_another_disk(root, index):
    target = clash(Venv(root, index))
    target.site.symlink_to(target.site.rename(root / "elsewhere"))
    return target


def with_lib_linked_to_lib64(root, index):
    target = clash(Venv(root, index))
    (target.folder / "lib64").unlink(missing_ok=True)
    (target.folder / "lib").rename(target.folder / "lib64")
    (target.folder / "lib").symlink_to("lib64")
    return target


def with_odd_characters(root, index):
    return clash(Venv(root, index, "é [1]*'env"))


def with_a_file_name_that_is_not_utf8(root, index):
    target = clash(Venv(root, index))
    write(target.site / "hub-2.0.dist-info" / os.fsdecode(b"LICEN\xc7A"), "")
    return target


@slow
@pytest.mark.parametrize(
    "make",
    [
        installed_by_pip,
        from_a_file_that_is_gone,
        editable,
        linked_into_the_cache,
        copied_from_the_cache,
        named_through_a_link,
        with_packages_on_another_disk,
        with_lib_linked_to_lib64,
        with_odd_characters,
        with_a_file_name_that_is_not_utf8,
    ],
)
def test_undo_restores_every_kind_of_install(make, tmp_path, index):
    target = make(tmp_path, index)
    outside = [snapshot(tmp_path / name) for name in ("checkout", "elsewhere")]
    assert_is_cured_and_undone(target)
    assert [snapshot(tmp_path / name) for name in ("checkout", "elsewhere")] == outside


@slow
def test_a_folder_whose_name_is_not_utf8(broken, tmp_path):
    broken.folder = broken.folder.rename(tmp_path / os.fsdecode(b"caf\xe9"))
    before = everything(broken)
    done = broken.fix("--yes")
    assert (done.returncode, "not UTF-8" in done.stderr, everything(broken)) == (2, True, before)


@slow
def test_a_package_that_is_a_link_into_another_environment_is_left_alone(broken, tmp_path):
    (broken.site / "hub").symlink_to((broken.site / "hub").rename(tmp_path / "theirs"))
    before = everything(broken), snapshot(tmp_path / "theirs")
    done = broken.fix("--yes")
    assert (done.returncode, "not this environment's to change" in said(done)) == (1, True)
    assert (everything(broken), snapshot(tmp_path / "theirs")) == before


def edit_by_hand(target):
    (file := target.site / "hub/__init__.py").unlink()
    file.write_text("old = 2")


@pytest.mark.parametrize(
    "change", [edit_by_hand, pytest.param(lambda target: target.install("hub==1.0"), marks=slow, id="install")]
)
def test_undo_does_not_lose_a_later_change(broken, change):
    broken.fix("--yes")
    change(broken)
    before = everything(broken)
    done = broken.fix("--undo")
    assert (done.returncode, "has changed since the repair" in said(done)) == (1, True)
    assert everything(broken) == before


@slow
def test_a_backup_lasts_until_the_next_repair_that_succeeds(broken):
    broken.fix("--yes")
    broken.index.add("tool", "1.0", requires=["numpy"])
    broken.index.add("tool", "2.0", "from numpy import gone", requires=["numpy"])
    broken.install("tool==2.0")
    first, between = snapshot(broken.folder / ".envdoctor"), broken.snapshot()
    assert stopped(broken, "SIGTERM", "site-packages/tool", "--yes", number=3).returncode == 143
    assert snapshot(broken.folder / ".envdoctor") == first
    assert broken.fix("--yes").returncode == broken.fix("--undo").returncode == 0
    assert everything(broken) == between


@slow
def test_a_build_keeps_no_backup_and_no_download(broken):
    cached = snapshot(broken.cache)
    done = broken.fix("--yes", "--build")
    assert (done.returncode, "--undo" in done.stdout) == (0, False), done.stdout
    assert broken.run(broken.folder / "bin/hub").stdout == "1.1\n"
    assert not (broken.folder / ".envdoctor").exists()
    assert snapshot(broken.cache) == cached
    assert_nothing_is_left(broken)


@slow
def test_a_copy_of_an_environment_does_not_undo_the_original(broken, tmp_path):
    broken.fix("--yes")
    original, before = broken.folder, everything(broken)
    broken.folder = shutil.copytree(original, tmp_path / "copy", symlinks=True)
    assert broken.fix("--undo").returncode == 1
    assert snapshot(original, without=()) == before


@slow
@pytest.mark.parametrize(
    "damage", [lambda last: (last / "journal").write_text("{"), lambda last: (last / "0").unlink()]
)
def test_a_damaged_backup_is_not_restored(broken, damage):
    broken.fix("--yes")
    damage(broken.folder / ".envdoctor/last")
    before = everything(broken)
    done = broken.fix("--undo")
    assert (done.returncode, "is damaged" in said(done), everything(broken)) == (1, True, before)


@pytest.mark.parametrize(
    ("keys", "status", "version"),
    [
        (b"y\n", 0, "1.1"),
        (b"\n", 1, "2.0"),
        pytest.param(b"n\n", 1, "2.0", marks=slow),
        pytest.param(b"\xff\n", 1, "2.0", marks=slow),
        pytest.param(b"\x04", 1, "2.0", marks=slow, id="end of input"),
        pytest.param(b"\x03", 130, "2.0", marks=slow, id="Ctrl-C"),
    ],
)
def test_it_asks_first_and_lets_no_other_run_in(broken, keys, status, version):
    before = everything(broken)
    terminal = Terminal(broken)
    assert terminal.shown.endswith("\nApply? [y/N] ")
    assert "\n  hub  2.0 → 1.1    the newest release with which app imports\n" in terminal.shown
    second = broken.fix("--yes")
    assert (second.returncode, "Another `envdoctor fix` is at work" in second.stdout) == (1, True)
    assert everything(broken) == before
    assert (terminal.answer(keys), broken.versions()["hub"]) == (status, version)
    assert (UNCHANGED in terminal.shown) == (everything(broken) == before) == (status != 0)
    assert [line for line in terminal.shown.splitlines() if len(line) > 80 and "/" not in line] == []
    assert_nothing_is_left(broken)


@slow
def test_a_plan_is_dropped_if_the_packages_change_while_it_asks(broken):
    terminal = Terminal(broken)
    broken.install("hub==1.0")
    before = everything(broken)
    assert (terminal.answer(b"y\n"), everything(broken)) == (1, before)
    assert "have changed since the plan was made" in terminal.shown


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [((), 1, "pass --yes"), (("--dry-run", "--yes"), 0, "the check would pass")],
)
def test_nothing_changes_without_a_yes(broken, arguments, status, words):
    (broken.folder / ".lock").unlink()  # As in an environment that uv has never worked on
    before = everything(broken)
    done = broken.fix(*arguments, stdin=None, input="y\n")
    assert (done.returncode, words in said(done), everything(broken)) == (status, True, before)


@slow
def test_steps_that_are_left_by_hand_fail_it(broken):
    before = everything(broken)
    assert (broken.fix("--dry-run", "--require", "hpu").returncode, everything(broken)) == (1, before)
    done = broken.fix("--yes", "--require", "hpu")
    assert (done.returncode, broken.versions()["hub"]) == (1, "1.1")
    assert "Fix:" in done.stdout.partition("left for you to do")[2]
    again = broken.fix("--yes", "--require", "hpu")
    assert (again.returncode, "No change of packages cures this." in again.stdout) == (1, True)


def refusing(status, part):
    return lambda request: part in request.path and not request.send_error(status)


def cutting_off(request):
    if request.path.startswith("/files/hub-1"):
        content = (request.server.index.folder / request.path.rpartition("/")[2]).read_bytes()
        request.answer("application/octet-stream", content[:100], length=len(content))
        return True
    return False


@pytest.mark.parametrize(
    "intercept",
    [
        cutting_off,
        pytest.param(refusing(503, "/"), marks=slow, id="503"),
        pytest.param(refusing(401, "/"), marks=slow, id="401"),
        pytest.param(refusing(403, "/"), marks=slow, id="403"),
        pytest.param(refusing(404, "/files/"), marks=slow, id="no file"),
        pytest.param(None, marks=slow, id="unreachable"),
    ],
)
def test_a_failed_download_changes_nothing_and_is_not_called_no_cure(broken, intercept):
    before = everything(broken)
    shutil.rmtree(broken.cache)
    broken.index.intercept = intercept
    if intercept is None:
        broken.index.close()
    done = broken.fix("--yes", env={"UV_DEFAULT_INDEX": broken.index.url.replace("//", "//me:s3cret@")})
    assert (done.returncode, everything(broken)) == (1, before)
    assert (UNCHANGED in done.stdout, "No cure" in done.stdout) == (True, False), done.stdout
    assert "s3cret" not in done.stdout + done.stderr
    assert_nothing_is_left(broken)


def test_a_failed_last_check_is_rolled_back(broken):
    broken.index.add("hub", "1.2", "import sys\nold = 1\nassert 'my env' not in sys.prefix", date="2022-06-01")
    before = everything(broken)
    done = broken.fix("--yes")
    assert (done.returncode, "the plan was taken back" in said(done), everything(broken)) == (1, True, before)


@pytest.mark.parametrize(
    ("how", "matching", "status", "words"),
    [
        ("SIGTERM", "of_2022/__init__.py", 143, "Interrupted."),
        pytest.param("SIGINT", ".envdoctor/pending/1", 130, "Interrupted.", marks=slow),
        pytest.param("SIGHUP", "of_2022/__init__.py", 129, "Interrupted.", marks=slow),
        pytest.param("ENOSPC", "open", 1, "No space left on device", marks=slow),
    ],
)
def test_it_goes_back_when_it_is_stopped(broken, how, matching, status, words):
    before = everything(broken)
    done = stopped(broken, how, matching, "--yes")
    assert (done.returncode, everything(broken)) == (status, before)
    assert words in said(done)
    assert said(done).endswith(UNCHANGED)
    assert_nothing_is_left(broken)


@slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("step", ["Checking /", "Trying", "Checking everything", "Checking again", "download"])
def test_a_signal_at_each_stage(broken, step, ending):
    before = everything(broken)
    process = start(broken, "--yes", stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    if step == "download":
        broken.index.intercept = lambda request: "hub-1" in request.path and not process.send_signal(ending)
    else:
        next(line for line in process.stderr if step in line)
        time.sleep(0.03)  # So that its children have started
        process.send_signal(ending)
    output, errors = process.communicate()
    assert (process.returncode, everything(broken)) == (128 + ending, before)
    assert UNCHANGED in output
    assert "Traceback" not in errors
    assert_nothing_is_left(broken)


def test_after_a_kill_the_next_run_offers_to_restore(broken):
    before = everything(broken)
    assert stopped(broken, "SIGKILL", "of_2022/__init__.py", "--yes").returncode == -signal.SIGKILL
    half_done = everything(broken)
    assert broken.snapshot() != before
    for arguments in ((), ("--dry-run", "--yes")):
        offered = broken.fix(*arguments)
        assert (offered.returncode, "was cut off" in offered.stdout, everything(broken)) == (1, True, half_done)
    assert stopped(broken, "SIGKILL", "of_2023/__init__.py", "--undo").returncode == -signal.SIGKILL
    assert (broken.fix("--undo").returncode, everything(broken)) == (0, before)


@slow
def test_after_a_kill_it_restores_and_then_repairs(broken):
    stopped(broken, "SIGKILL", "of_2022/__init__.py", "--yes")
    done = broken.fix("--yes")
    assert (done.returncode, "It is restored." in done.stdout, broken.versions()["hub"]) == (0, True, "1.1")


@slow
def test_what_was_installed_after_a_kill_is_not_overwritten(broken):
    stopped(broken, "SIGKILL", "of_2022/__init__.py", "--yes")
    broken.install("hub==1.0")
    before = everything(broken)
    done = broken.fix("--yes")
    assert (done.returncode, "restoring would lose that" in said(done), everything(broken)) == (1, True, before)


@slow
@pytest.mark.parametrize("room", [0, 4, 12, 24, 64])
def test_a_disk_that_is_really_full(tmp_path, index, room):
    """`room` is in KiB. The cache is on another disk, so the new files are copied."""
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("may not mount")
    try:
        target = clash(Venv(tmp_path, index, "disk/env"))
        index.add("hub", "1.2", "old = 1\n" + "#" * 100_000, date="2022-06-01")
        (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - room * 1024))
        before = everything(target)
        done = target.fix("--yes")
        assert (done.returncode, "No space left" in said(done), everything(target)) == (1, True, before)
    finally:
        subprocess.run(["umount", disk], check=True)


def test_an_externally_managed_python_is_left_alone(broken, tmp_path):
    """A Python of its own: a copy of the program, beside links to the standard library."""
    library = Path(sysconfig.get_path("stdlib"))
    own = broken.site.parent
    (broken.folder / "pyvenv.cfg").unlink()
    broken.python.unlink()
    shutil.copy(os.path.realpath(sys.executable), broken.python)
    for name in set(os.listdir(library)) - {"site-packages", "EXTERNALLY-MANAGED", "__pycache__"}:
        (own / name).symlink_to(library / name)
    write(own / "EXTERNALLY-MANAGED", "[externally-managed]\n")
    if broken.run(broken.python, "-Bc", "import hub, sys; print(sys.base_prefix)").stdout != f"{broken.folder}\n":
        pytest.skip("this Python does not run from another folder")
    before = everything(broken)
    done = broken.fix("--yes")
    assert (done.returncode, "Make a virtual environment" in said(done), everything(broken)) == (1, True, before)


@slow
@pytest.mark.parametrize("closed", [".", "site", "site/hub/of_2023", "bin"])
def test_a_folder_that_the_user_may_not_write(broken, closed):
    """Without its capabilities, root is held to a folder's mode like anybody else."""
    under = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    if under and (not shutil.which("setpriv") or subprocess.run([*under, "true"]).returncode):
        pytest.skip("cannot give up root's rights")
    folder = broken.folder / closed.replace("site", str(broken.site))
    folder.chmod(0o555)
    before = everything(broken)
    done = broken.fix("--yes", under=under)
    assert (done.returncode, "you may not write" in said(done), everything(broken)) == (1, True, before)
    folder.chmod(0o755)


def test_it_never_builds_from_source(target, tmp_path):
    target.index.add("hub", "2.0")
    target.index.add("app", "1.0", "from hub import old", requires=["hub", "numpy"])
    target.install("app", "hub", "numpy")
    write(tmp_path / "hub-1.0/PKG-INFO", "Metadata-Version: 2.2\nName: hub\nVersion: 1.0\n")
    write(tmp_path / "hub-1.0/backend.py", f"open({str(tmp_path / 'built')!r}, 'w')")
    settings = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    write(tmp_path / "hub-1.0/pyproject.toml", settings)
    with tarfile.open(target.index.folder / "hub-1.0.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "hub-1.0", "hub-1.0")
    before = everything(target)
    done = target.fix("--yes")
    assert (done.returncode, "No cure was found" in done.stdout, everything(target)) == (1, True, before)
    assert not (tmp_path / "built").exists()


@pytest.mark.parametrize("arguments", [(), pytest.param(("--for-code", "train.py"), marks=slow)])
def test_a_name_is_never_guessed_from_a_module(target, arguments):
    target.index.add("stranger", "1.0")
    target.index.add("app", "1.0", "" if arguments else "import stranger", requires=["numpy"])
    target.install("app", "numpy")
    write(target.project / "train.py", "import stranger")
    before = everything(target)
    assert (target.fix("--yes", *arguments).returncode, everything(target)) == (1, before)
    assert [path for path in target.index.requests if "stranger" in path] == []


@slow
def test_it_repairs_the_environment_that_it_runs_in(target):
    """What is replaced is click, which the doctor itself has imported."""
    click = distribution("click")
    files = {str(file): file.read_binary() for file in click.files if file.suffix == ".py"}
    target.index.add("click", "8.90", files={**files, "click/old.py": ""})
    target.index.add("click", "8.91", files=files)
    target.index.add("app", "1.0", "from click import old", requires=["click", "numpy"])
    target.install("app", "click", "numpy")
    needs = [
        Requirement(line) for line in tomli.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    ]
    for need in needs:
        if need.name != "click" and (not need.marker or need.marker.evaluate()):
            package = distribution(need.name)
            for name in {file.parts[0] for file in package.files if ".dist-info" not in file.parts[0]}:
                if name not in ("..", "__pycache__"):
                    (target.site / name).symlink_to(package.locate_file(name))
    (target.site / "envdoctor").symlink_to(ROOT / "envdoctor")
    (target.folder / "bin/uv").symlink_to(Path(sys.executable).with_name("uv"))
    fix = [target.python, "-B", "-m", "envdoctor", "fix", *WITHOUT_TORCH]
    active, before = {"VIRTUAL_ENV": target.folder}, everything(target)
    done = target.run(*fix, "--yes", env=active)
    assert (done.returncode, target.versions()["click"]) == (0, "8.90"), done.stdout + done.stderr
    assert done.stdout.endswith("to go back: envdoctor fix --undo\n")
    assert (target.run(*fix, "--undo", env=active).returncode, everything(target)) == (0, before)
