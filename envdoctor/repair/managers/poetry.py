"""A project with a poetry.lock. Its requirements stand in the standard lists, in poetry's own tables, or in both."""

import base64
import hashlib
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence

from packaging.utils import canonicalize_name

from envdoctor.model.specifiers import satisfies
from envdoctor.repair.changes import Application, Change, Pin
from envdoctor.repair.environment import Environment
from envdoctor.repair.managers import manifests
from envdoctor.repair.managers.base import shown
from envdoctor.repair.managers.manifests import Document, Line, load, made_list, made_table, marked, table
from envdoctor.repair.managers.mirror import Mirror
from envdoctor.repair.managers.project import Documents, Locked, Project, leaves_its_index, listed_index, name_for_index
from envdoctor.repair.managers.tools import run
from envdoctor.repair.managers.uv import read_lock, versions_in

_CLAUSE = re.compile(r"(\^|~=?|[<>!=]=?)?\s*v?(\d[\w.*+!]*)")
_OTHER_ORIGINS = ("git", "branch", "tag", "rev", "subdirectory", "path", "develop", "url")


def poetry_project(environment: Environment, folder: str) -> "PoetryProject | None":
    manifest, lock_file = os.path.join(folder, "pyproject.toml"), os.path.join(folder, "poetry.lock")
    if not (os.path.isfile(manifest) and os.path.isfile(lock_file)):
        return None
    prefix = os.path.realpath(environment.prefix)
    # Poetry names a central environment after its project's folder.
    digest = base64.urlsafe_b64encode(hashlib.sha256(os.fsencode(folder)).digest()).decode()[:8]
    if prefix == os.path.realpath(os.path.join(folder, ".venv")) or f"-{digest}-py" in os.path.basename(prefix):
        return PoetryProject(environment, manifest)
    # It also installs into whichever environment is active, and in an image into the interpreter's own.
    installed = {
        name
        for name, package in environment.packages.items()
        if (package.installer or "").startswith("Poetry") and not environment.is_local(name)
    }
    is_another_projects = re.search(r"(/\.venv|-[\w-]{8}-py\d\.\d+)$", prefix)
    if installed and not is_another_projects and installed <= versions_in(lock_file).keys():
        return PoetryProject(environment, manifest)
    return None


def standard_range(constraint: str) -> str:
    """Poetry's "^1.2" as ">=1.2,<2". Empty for a choice of ranges, which the standard cannot express."""
    clauses = []
    for operator, version in [] if "|" in constraint else _CLAUSE.findall(constraint):
        if operator in ("^", "~"):
            numbers = [int(number) for number in re.findall(r"\d+", re.split(r"[^\d.]", version)[0])]
            last = len(numbers) - 1
            fixed = min(1, last) if operator == "~" else next((at for at, each in enumerate(numbers) if each), last)
            clauses += [f">={version}", "<" + ".".join(map(str, [*numbers[:fixed], numbers[fixed] + 1]))]
        else:
            clauses.append(("==" if operator in ("", "=") else operator) + version)
    return ",".join(clauses)


class PoetryProject(Project):
    tool, sync = "poetry", "poetry install"

    def _lines(self, document: Document) -> Iterator[Line]:
        return manifests.lines_in(manifests.standard_lists(document), self.python)

    def _entries(self, document: Document) -> Iterator[tuple[str, str, Document, str | int]]:
        """Each entry of poetry's own tables that applies here: its name, its group, what holds it and its key there."""
        own = table(document, "tool", "poetry")
        groups = [("main", table(own, "dependencies")), ("dev", table(own, "dev-dependencies"))]
        groups += [(name, table(group, "dependencies")) for name, group in table(own, "group").items()]
        for group, entries in groups:
            for name, value in list(entries.items()):
                holder, keys = (value, reversed(range(len(value)))) if isinstance(value, list) else (entries, [name])
                for key in keys:
                    if name != "python" and self._applies(table({"": holder[key]}, "")):
                        yield canonicalize_name(name), group, holder, key

    def _applies(self, entry: Document) -> bool:
        return (
            manifests.applies(entry.get("markers"), self.python)
            and satisfies(self.python, standard_range(re.sub(r"^\d\.\d+$", r"\g<0>.*", entry.get("python", ""))))
            and entry.get("platform", sys.platform) == sys.platform
        )

    def pins(self) -> list[Pin]:
        document, place = load(self.manifest), shown(self.manifest)
        pins = [Pin(line.name, str(line.requirement.specifier), place) for line in self._lines(document)]
        for name, _, holder, key in self._entries(document):
            constraint = holder[key].get("version", "") if isinstance(holder[key], dict) else holder[key]
            pins.append(Pin(name, standard_range(str(constraint)), place))
        return pins

    def tied_to_an_index(self) -> set[str]:
        document = load(self.manifest)
        sources = table(document, "tool", "poetry").get("source", ())
        explicit = {each.get("name") for each in sources if each.get("priority") == "explicit" and "url" in each}
        entries = self._entries(document)
        return {name for name, _, holder, key in entries if table({"": holder[key]}, "").get("source") in explicit}

    def index_options(self) -> dict[str, str]:
        """A primary source takes PyPI's place, unless PyPI is named too."""
        sources = table(load(self.manifest), "tool", "poetry").get("source", ())
        primary = [each for each in sources if each.get("priority", "primary") in ("primary", "default")]
        urls = [str(each["url"]) for each in sources if "url" in each and each.get("priority") != "explicit"]
        options = {}
        if primary and all("url" in each or each.get("priority") == "explicit" for each in sources):
            options["index-url"] = urls.pop(urls.index(primary[0]["url"]))
        return options | ({"extra-index-url": " ".join(urls)} if urls else {})

    def prepare(self, changes: Sequence[Change], scratch: str, variables: Mapping[str, str]) -> Application:
        if shutil.which("poetry") or not (lasting := self.lasting(self.moved(changes))):
            return super().prepare(changes, scratch, variables)
        note = f"poetry is not on PATH, so the project is not edited, and `{self.sync}` would undo the repair."
        commands = (f"  {shlex.join(command)}" for change in lasting for command in self._commands_for(change))
        return Application(advice=(f"To make it last, run in {self.folder}:", *commands), notes=(note,))

    def _commands_for(self, change: Change) -> Iterator[list[str]]:
        document = load(self.manifest)
        if change.new is None:
            yield ["poetry", "remove", "--lock", change.name]
            return
        options = [] if (group := self._group_of(change.name)) == "main" else [f"--group={group}"]
        if change.index_url:
            name, is_there = name_for_index(change.index_url, table(document, "tool", "poetry").get("source", ()))
            if not is_there:
                yield ["poetry", "source", "add", "--priority=explicit", name, change.index_url]
            options.append(f"--source={name}")
        lines = (line for line in self._lines(document) if line.name == change.name)
        entries = (table(holder, str(key)) for name, _, holder, key in self._entries(document) if name == change.name)
        extras = {extra for line in lines for extra in line.requirement.extras}
        extras |= {str(extra) for entry in entries for extra in entry.get("extras", ())}
        options += [f"--extras={extra}" for extra in sorted(extras)]
        yield ["poetry", "add", "--lock", *options, f"{change.name}=={change.new}"]

    def _group_of(self, name: str) -> str:
        """So that what only the tests need does not become a requirement of the project's."""
        packages = read_lock(self.lock_file).get("package", ())
        groups = [group for each in packages if each["name"] == name for group in each.get("groups", ())]
        groups += [group for each, group, _, _ in self._entries(load(self.manifest)) if each == name]
        return "main" if not groups or "main" in groups else str(groups[0])

    def write(self, documents: Documents, change: Change, only_for: str | None) -> None:
        document = documents[self.manifest]
        lines = [line for line in self._lines(document) if line.name == change.name]
        entries = [(holder, key) for name, _, holder, key in self._entries(document) if name == change.name]
        if change.new is None:
            manifests.delete(lines, entries)
            return
        for line in lines:
            line.set(f"=={change.new}", only_for)
        source = {"source": self._source_name(document, change.index_url)} if change.index_url else {}
        for holder, key in entries:
            self._rewrite(holder, key, change, source, only_for)
        if entries:
            return
        group = self._group_of(change.name)
        scope = ("tool", "poetry") if group == "main" else ("tool", "poetry", "group", group)
        standard = self._standard_list(document, group)
        if not lines and standard is not None:
            standard.append(marked(f"{change.name}=={change.new}", None, only_for))
        elif not lines:
            fields = {"version": change.new, **source, **({"python": f"{only_for}.*"} if only_for else {})}
            entry = manifests.inline(**fields) if len(fields) > 1 else change.new
            made_table(document, *scope, "dependencies")[change.name] = entry
            return
        if source:  # Beside a standard list, poetry's own table only adds what that cannot say
            made_table(document, *scope, "dependencies")[change.name] = manifests.inline(**source)

    def _standard_list(self, document: Document, group: str) -> Document | None:
        if group != "main":
            return table(document, "dependency-groups").get(group)
        project = table(document, "project")
        is_in_use = "dependencies" in project or (project and not table(document, "tool", "poetry", "dependencies"))
        return made_list(project, "dependencies") if is_in_use else None

    def _rewrite(
        self, holder: Document, key: str | int, change: Change, source: Mapping[str, str], only_for: str | None
    ) -> None:
        old = dict(holder[key]) if isinstance(holder[key], dict) else {"version": holder[key]}
        dropped = (*_OTHER_ORIGINS, *(["source"] if leaves_its_index(change) else []))
        new = {name: value for name, value in old.items() if name not in dropped} | {"version": change.new, **source}
        if only_for and isinstance(key, str) and "python" not in old:
            here, elsewhere = new | {"python": f"{only_for}.*"}, old | {"python": f"!={only_for}.*"}
            holder[key] = [manifests.inline(**here), manifests.inline(**elsewhere)]
        else:
            holder[key] = manifests.inline(**new) if len(new) > 1 else change.new

    def _source_name(self, document: Document, url: str) -> str:
        return listed_index(made_table(document, "tool", "poetry"), "source", url, priority="explicit")

    def what_locking_would_build(self) -> str | None:
        for package in read_lock(self.lock_file).get("package", ()):
            source, files = package.get("source", {}), package.get("files", ())
            if source.get("type") == "directory":
                folder = os.path.join(self.folder, source["url"])
                manifest = os.path.join(folder, "pyproject.toml")
                is_poetrys = os.path.isfile(manifest) and table(load(manifest), "tool", "poetry")
                if not is_poetrys and manifests.needs_a_build(folder):
                    return str(package["name"])
            elif source.get("type") == "git" or (files and not any(each["file"].endswith(".whl") for each in files)):
                return str(package["name"])
        return None

    def lock(self, mirror: Mirror, variables: Mapping[str, str]) -> Locked:
        # Or it would make an environment for the mirror.
        own = {**os.environ, "POETRY_VIRTUALENVS_CREATE": "false", "VIRTUAL_ENV": self.environment.prefix}
        command, folder = ["poetry", "lock", "--no-interaction"], mirror.of(self.folder)
        # Without this option, poetry 1 upgrades everything. Poetry 2 no longer has it.
        options = ["--no-update"] if "--no-update" in run([*command, "--help"], folder, own) else []
        run([*command, *options], folder, own)
        return versions_in(mirror.of(self.lock_file))
