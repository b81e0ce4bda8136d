"""A repair is stopped before each of its file operations in turn, in forked processes, which makes that cheap."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from envdoctor.probes.packages import Distribution
from envdoctor.repair.application import Replacement
from envdoctor.repair.backup import Backup
from envdoctor.repair.changes import Application, CannotRepair
from tests.conftest import ROOT, write
from tests.repair.conftest import snapshot
from tests.repair.interference import at_operation

SITE = "lib/python3/site-packages"
# hub/data turns from a folder into a file, and hub/extra the other way.
RELEASES = {
    "3.0": ["hub/__init__.py"],
    "2.0": ["hub/__init__.py", "hub/data/old.py", "hub/extra", "../../../bin/hub"],
    "1.0": ["hub/__init__.py", "hub/data", "hub/extra/new.py", "../../../bin/hub"],
}
NOT_REACHED, FINISHED, FAILED = 0, 1, 2


def unpack(prefix, version):
    metadata = f"hub-{version}.dist-info"
    files = [*RELEASES[version], f"{metadata}/METADATA"]
    for file in files:
        write(Path(os.path.normpath(prefix / SITE / file)), f"{file} of {version}")
    write(prefix / SITE / metadata / "RECORD", "".join(f"{file},,\n" for file in [*files, f"{metadata}/RECORD"]))


class Scene:
    """An environment and its project, as a first repair from hub 3.0 to 2.0 left them."""

    def __init__(self, root):
        self.root, self.live = root, root / "live"
        self.prefix, self.project_file = self.live / "env", self.live / "pyproject.toml"
        for version in ("1.0", "2.0"):
            unpack(root / version, version)
        unpack(self.prefix, "3.0")
        write(self.prefix / "bin/python", "")
        write(self.project_file, "hub==3.0").chmod(0o600)
        self.first = self.snapshot()
        self.repair("3.0", "2.0")
        write(self.prefix / SITE / "hub/data/__pycache__/old.cpython-310.pyc", "compiled")
        (self.prefix / SITE / "hub/data").chmod(0o770)
        self.before = self.snapshot()

    def snapshot(self):
        return {path: found for path, found in snapshot(self.live).items() if not path.startswith("env/.envdoctor")}

    def repair(self, old="2.0", new="1.0", *, verify=lambda: None, keep=True, ask=lambda: None, **of_a_manager):
        places = SimpleNamespace(prefix=str(self.prefix), site=str(self.prefix / SITE))
        gone = Distribution(f"{places.site}/hub-{old}.dist-info")
        staged = Distribution(f"{self.root}/{new}/{SITE}/hub-{new}.dist-info")
        edits = {str(self.project_file): f"hub=={new}".encode(), str(self.live / "uv.lock"): new.encode()}
        backup = Backup(places.prefix)
        with backup.locked():
            replacement = Replacement(places, [gone], [staged], Application(edits, **of_a_manager))
            ask()
            replacement.apply(backup, [new], verify, keep=keep)

    def undo(self):
        backup = Backup(str(self.prefix))
        with backup.locked():
            assert backup.changed_since(backup.undoable(), is_finished=True) == []
            backup.undo()

    def next_run(self):
        """Restores what was cut off. Returns the summary of the repair that can then be undone."""
        backup = Backup(str(self.prefix))
        with backup.locked():
            if journal := backup.interrupted():
                assert backup.changed_since(journal, is_finished=False) == []
                backup.restore()
            last = backup.undoable()
        assert [path.name for path in self.prefix.glob(".envdoctor/*")] == (["last"] if last else [])
        return last and last.summary

    def stopped_at_each_step(self, action, how):
        """Yields how the action ended, each time from the same start."""
        start = shutil.copytree(self.live, self.root / "start")
        for number in itertools.count(1):
            if (pid := os.fork()) == 0:
                signal.signal(signal.SIGINT, signal.default_int_handler)
                signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
                was_reached = at_operation(number, how, folder=self.live)
                try:
                    action()
                    os._exit(FINISHED if was_reached() else NOT_REACHED)
                finally:
                    os._exit(FAILED if was_reached() else NOT_REACHED)
            ending = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            if ending == NOT_REACHED:
                assert number > 20
                return
            yield ending
            shutil.rmtree(self.live)
            shutil.copytree(start, self.live)


def failed_check():
    raise CannotRepair("The last check failed.")


def without_links():
    def refuse(*_, **__):
        raise PermissionError

    os.link = refuse


def killed_while_repairing(scene, keep=True):
    outcomes = set()
    for ending in scene.stopped_at_each_step(lambda: scene.repair(keep=keep), "SIGKILL"):
        assert ending == -signal.SIGKILL
        undoable = scene.next_run()
        outcomes.add(is_as_before := scene.snapshot() == scene.before)
        if is_as_before:
            assert undoable == ["2.0"]  # The earlier repair can still be undone
        else:
            assert (scene.project_file.read_text(), undoable) == ("hub==1.0", ["1.0"] if keep else None)
            assert snapshot(scene.prefix / SITE) == snapshot(scene.root / "1.0" / SITE)
            if keep:
                scene.undo()
                assert scene.snapshot() == scene.before
    assert outcomes == {True, False}


def killed_while_building(scene):
    killed_while_repairing(scene, keep=False)


def killed_while_undoing(scene):
    scene.repair()
    for _ in scene.stopped_at_each_step(scene.undo, "SIGKILL"):
        if scene.next_run():
            scene.undo()
        assert scene.snapshot() == scene.before


def killed_while_rolling_back(scene):
    for _ in scene.stopped_at_each_step(lambda: scene.repair(verify=failed_check), "SIGKILL"):
        assert scene.next_run() == ["2.0"]
        assert scene.snapshot() == scene.before


def killed_where_files_are_copied(scene):
    without_links()
    killed_while_rolling_back(scene)


def stopped_by(how, scene):
    """No later run is needed."""
    endings = set()
    for ending in scene.stopped_at_each_step(scene.repair, how):
        endings.add(ending)
        assert not (scene.prefix / ".envdoctor/pending").exists()
        if ending == FINISHED:
            scene.undo()
        assert scene.snapshot() == scene.before
    assert endings == {FAILED, FINISHED}


def ctrl_c(scene):
    stopped_by("SIGINT", scene)


def terminated(scene):
    stopped_by("SIGTERM", scene)


def disk_fills_up(scene):
    stopped_by("ENOSPC", scene)


@pytest.mark.parametrize(
    "story",
    [
        killed_while_repairing,
        killed_while_undoing,
        killed_while_rolling_back,
        ctrl_c,
        disk_fills_up,
        *(
            pytest.param(story, marks=pytest.mark.slow)
            for story in (killed_while_building, killed_where_files_are_copied, terminated)
        ),
    ],
)
def test_nothing_is_lost_at_any_step(story):
    """In a process of its own, since pytest's is large and has threads, and in memory where that can be had."""
    with tempfile.TemporaryDirectory(dir="/dev/shm" if os.access("/dev/shm", os.W_OK) else None) as root:
        command = [sys.executable, "-m", __name__, story.__name__, os.path.realpath(root)]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_project_file_that_is_edited_while_it_asks_is_kept(tmp_path):
    scene = Scene(tmp_path)
    with pytest.raises(CannotRepair, match="has changed since the plan was made"):
        scene.repair(ask=lambda: scene.project_file.write_text("mine"))
    assert scene.project_file.read_text() == "mine"


@pytest.mark.parametrize("is_finished", [True, False])
def test_a_project_file_that_is_edited_afterwards_stops_going_back(tmp_path, is_finished):
    scene = Scene(tmp_path)
    scene.project_file.write_text("mine")
    backup = Backup(str(scene.prefix))
    assert backup.changed_since(backup.undoable(), is_finished=is_finished) == [str(scene.project_file)]


def test_what_a_failed_manager_did_is_taken_back(tmp_path):
    scene = Scene(tmp_path)
    history, library = write(scene.prefix / "conda-meta/history", "first"), write(scene.prefix / "lib/old.so", "old")
    before = scene.snapshot()
    script = f"cd '{scene.prefix}'; echo more >> conda-meta/history; mv lib/old.so lib/new.so; echo no room; false"
    replaced = str(library), str(library.with_name("new.so"))
    with pytest.raises(CannotRepair, match="sh failed: no room"):
        scene.repair(commands=[("sh", "-c", script)], replaced=replaced, appended=[str(history)])
    assert scene.snapshot() == before


if __name__ == "__main__":
    globals()[sys.argv[1]](Scene(Path(sys.argv[2])))
