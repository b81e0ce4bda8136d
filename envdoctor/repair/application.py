"""Puts the very files that were proven into the environment, and takes them out again if anything goes wrong."""

import os
import subprocess
from collections.abc import Callable, Sequence

from envdoctor.model.report import Judgement
from envdoctor.probes.packages import Distribution
from envdoctor.repair.backup import Backup, place, remove_files, with_bytecode
from envdoctor.repair.changes import Application, CannotRepair
from envdoctor.repair.environment import Environment
from envdoctor.repair.trials import Trial, Trials
from envdoctor.textfiles import write_atomically

_LAST_LINES = 5


def apply(
    backup: Backup,
    trials: Trials,
    trial: Trial,
    application: Application,
    summary: list[str],
    verify: Callable[[], Judgement],
) -> Judgement:
    """`verify` checks the changed environment, and raises if that is not as it was proven to be."""
    environment = trials.environment
    own = [change for change in trial.changes if change.name not in application.installs]
    staged = [package for name, package in trials.staged(trial).items() if name not in application.installs]
    old = list(with_bytecode(path for package in trials.replaced(own) for path in _paths_of(environment, package)))
    new = {path: source for package in staged for path, source in _paths_of(environment, package).items()}
    edits = {os.path.realpath(path): content for path, content in application.edits.items()}
    try:
        replaced = [*old, *with_bytecode([*new, *application.replaced])]
        backup.begin(summary, replaced, [*edits, *application.appended])
        for command in application.commands:
            _run(command)
        remove_files([*old, *new], keep_folders=[environment.site, os.path.dirname(environment.python)])
        for path, source in new.items():
            place(source, path)
        for path, content in edits.items():
            write_atomically(path, content)
        report = verify()
    except BaseException:
        backup.restore()
        raise
    records = [path for path in replaced if path.endswith((".dist-info/RECORD", "/PKG-INFO")) or "/conda-meta/" in path]
    backup.commit([*records, *edits], keep=not environment.context.building)
    return report


def _paths_of(environment: Environment, package: Distribution) -> dict[str, str]:
    """Each of its files by its place in the environment, with where it is now."""
    own = os.path.basename(package.folder)
    # Its record may not list all of its metadata, and what was left would still pass for the package.
    metadata = (os.path.join(folder, name) for folder, _, names in os.walk(package.folder) for name in names)
    files = [*package.files, *(os.path.join(own, os.path.relpath(path, package.folder)) for path in metadata)]
    site, inside = os.path.realpath(environment.site), os.path.join(os.path.realpath(environment.prefix), "")
    paths = {os.path.normpath(os.path.join(site, file)): os.path.join(package.root, file) for file in files}
    return {
        path: source
        for path, source in paths.items()
        if path.startswith((inside, site)) and os.path.lexists(source) and not os.path.isdir(source)
    }


def _run(command: Sequence[str]) -> None:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    if done.returncode:
        said = " ".join((done.stderr or done.stdout).strip().splitlines()[-_LAST_LINES:])
        raise CannotRepair(f"{os.path.basename(command[0])} failed: {said}")
