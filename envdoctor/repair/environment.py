"""The environment to repair, as it is before anything changes."""

import json
import os
import subprocess
from functools import cached_property

from envdoctor.errors import UsageError
from envdoctor.model.context import Context
from envdoctor.probes.packages import Distribution, PackageGraph, Requirement
from envdoctor.textfiles import shown_name

_PLACES = (
    "import json, sys, sysconfig; "
    "print(json.dumps([sys.prefix, sysconfig.get_path('purelib'), getattr(sys, '_base_executable', sys.executable)]))"
)


class Places:
    """Where an interpreter keeps its packages. This is known before any check, which a half-done repair may break."""

    def __init__(self, python: str, timeout: float) -> None:
        # -E: PYTHONPATH may hide json. Isolated mode would also ignore what makes it a virtual environment's.
        command = [python, "-E", "-B", "-c", _PLACES]
        try:
            done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, cwd=os.sep, timeout=timeout)
            prefix, site, base_python = json.loads(done.stdout.splitlines()[-1])
        except subprocess.TimeoutExpired:
            raise UsageError(f"{python} did not start within {timeout:g} seconds") from None
        except (OSError, IndexError, ValueError):
            raise UsageError(f"{python} did not answer as Python 3.8 or later") from None
        if shown_name(site) != site:  # A check sees none of its packages, and would pass it
            raise UsageError(f"{shown_name(prefix)} cannot be repaired, since its path is not UTF-8")
        self.python = python
        self.prefix: str = prefix
        self.site: str = site
        self.base_python = os.path.realpath(base_python)


class Environment:
    def __init__(self, places: Places, context: Context) -> None:
        assert context.facts.python
        self.python, self.prefix, self.site = places.python, places.prefix, places.site
        self.base_python = places.base_python
        self.context = context
        self.interpreter = context.facts.python
        self.packages = PackageGraph(self.interpreter.search_path)
        for package in self.packages.values():  # Read now, since a repair takes these files away
            _ = package.version, package.requirement_lines

    def has_changed(self) -> bool:
        """Whether a package has come, gone or moved to another release since."""
        now = PackageGraph(self.interpreter.search_path)
        return {package.folder for package in now.values()} != {package.folder for package in self.packages.values()}

    @property
    def is_an_image(self) -> bool:
        """Whether a backup or a cache would end up in a layer. A target GPU alone does not say so."""
        return self.context.request.build or bool(self.context.host.builder)

    def version(self, name: str) -> str | None:
        return self.packages[name].version if name in self.packages else None

    def own(self, name: str) -> Distribution | None:
        """The package, if it lies in this environment. One that is inherited can only be hidden, not removed."""
        package = self.packages.get(name)
        return package if package and os.path.realpath(package.root) == os.path.realpath(self.site) else None

    def requirement_on(self, user: str, name: str) -> Requirement | None:
        package = self.packages[user]
        return package.requirement(name, self.interpreter.version) if name in package.needs else None

    def is_local(self, name: str) -> bool:
        """Whether it came from a folder, a file or a repository, and so may not be the index's package of its name."""
        package, record = self.packages[name], self.context.facts.packages.get(name)
        has_an_origin = os.path.exists(os.path.join(package.folder, "direct_url.json"))
        return bool(record and record.editable) or (has_an_origin and package.installer != "conda")

    @cached_property
    def required_by_others(self) -> set[str]:
        return {need for package in self.packages.values() for need in package.needs}

    def users_of(self, name: str) -> set[str]:
        """The packages that require it, without its own plug-ins, which it requires in turn."""
        return {user for user, package in self.packages.items() if name in package.needs} - self.packages.below(name)

    def is_asked_for(self, name: str) -> bool:
        """Whether the user chose a package, rather than got it with another. Only pip keeps a true record."""
        package = self.packages.get(name)
        if package is None:
            return False
        is_on_record = package.installer == "pip" and os.path.exists(os.path.join(package.folder, "REQUESTED"))
        return is_on_record or not self.users_of(name)

    def why_not_to_change(self) -> str | None:
        if self.interpreter.externally_managed:
            return (
                f"{self.python} is the system's own Python, which only its package manager may change. "
                "Make a virtual environment, and name it with --python"
            )
        closed = [folder for folder in (self.prefix, self.site) if not os.access(folder, os.W_OK)]
        return f"you may not write to {closed[0]}" if closed else None
