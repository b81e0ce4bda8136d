"""From the paths that were given to the imports that must work, through the project's own modules."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from envdoctor.errors import UsageError
from envdoctor.inputs.code.folders import code_in, is_beside_the_point, is_package
from envdoctor.inputs.code.guards import Reach
from envdoctor.inputs.code.local_modules import Project
from envdoctor.inputs.code.notebooks import read_notebook
from envdoctor.inputs.code.parsing import read_script
from envdoctor.inputs.code.walking import FileUses, Use, uses_in
from envdoctor.model.imports import CodeImport
from envdoctor.textfiles import shown_name

_FOLDERS_ABOVE = 3  # How far up `sys.path.append(dirname(dirname(__file__)))` and its like are taken to lead


def read_code(paths: Sequence[str]) -> tuple[CodeImport, ...]:
    """What the code imports from outside its project, in source order and each once."""
    found: dict[tuple[str, str | None], CodeImport] = {}
    for path in dict.fromkeys(paths):
        for new in _Reader(path).imports():
            known = found.get((new.module, new.name))
            if known is None or _weight(new) > _weight(known):
                found[new.module, new.name] = new
    return tuple(found.values())


def _weight(code: CodeImport) -> tuple[bool, bool]:
    return code.certain, code.certain and not code.may_be_elsewhere


def _read(path: str, *, given: bool, is_script: bool) -> FileUses:
    file = os.path.realpath(path)
    if not path.lower().endswith(".ipynb"):
        return uses_in([read_script(path, given=given)], file, is_script=is_script)
    notebook = read_notebook(path, given=given)
    found = uses_in(notebook.pieces, file, is_script=True)
    found.uses = [use for use in found.uses if use.module.partition(".")[0] not in notebook.written]
    return found


class _Reader:
    """Reads one given path."""

    def __init__(self, path: str) -> None:
        if not path:
            raise UsageError("--for-code needs a path, and was given an empty one")
        self.is_folder = os.path.isdir(path)
        self.entries: dict[Path, tuple[FileUses, Reach]] = {}
        real = Path(os.path.realpath(path))  # Python too looks for modules beside a link's target
        if self.is_folder:
            for file in code_in(Path(path)):
                relative = file.relative_to(path)
                reach = Reach.MAYBE if is_beside_the_point(relative) else Reach.CERTAIN
                self.entries[real / relative] = _read(str(file), given=False, is_script=True), reach
        else:
            self.entries[real] = _read(path, given=True, is_script=True), Reach.CERTAIN
        self.project = Project(real if self.is_folder else real.parent)
        self.followed = {file: reach for file, (_, reach) in self.entries.items()}
        self.supplied: set[str] = set()  # By the files that are certain to run: a test's mocks serve only that test
        self.any_entry_changes_path = any(found.added_paths for found, _ in self.entries.values())
        self.under_unknown_path: set[Path] = set()  # The files that are imported after a change that cannot be followed
        # These three belong to the entry that is being followed.
        self.search_path: list[Path] = []
        self.path_is_changed = False
        self.path_is_unknown = False

    def imports(self) -> list[CodeImport]:
        outside = [pair for file in self.entries for pair in self._from_entry(file)]
        shown = {file: shown_name(os.path.relpath(file, self.project.start)) for file in self.followed}
        return [
            CodeImport(
                use.module,
                use.name,
                f"{shown[file]}, {use.place}",
                self._is_certain(use),
                use.attribute,
                use.may_be_elsewhere or file in self.under_unknown_path,
            )
            for file, use in outside
        ]

    def _is_certain(self, use: Use) -> bool:
        return use.reach is Reach.CERTAIN and not use.is_among(self.supplied)

    def _from_entry(self, entry: Path) -> Iterator[tuple[Path, Use]]:
        """Depth first, as Python would run it. A chain of modules may be longer than the stack allows."""
        found, reach = self.entries[entry]
        may_be_run = not self.is_folder or not any(use.module.startswith(".") for use in found.uses)
        self.search_path = self.project.search_path(entry, may_be_run=may_be_run)
        self.path_is_changed = self.path_is_unknown = False
        pending = [self._steps(entry, found, reach)]
        while pending:
            match next(pending[-1], None):
                case None:
                    pending.pop()
                case (file, Use() as use):
                    yield file, use
                case (file, Reach() as reach) if self._note_visit(file, reach):
                    pending.append(self._steps(file, _read(str(file), given=False, is_script=False), reach))

    def _note_visit(self, file: Path, reach: Reach) -> bool:
        """Whether a local file is imported in a way that it was not before, and so is to be read."""
        earlier = self.followed.get(file, Reach.NEVER)
        self.followed[file] = max(reach, earlier)
        if self.path_is_unknown and file not in self.under_unknown_path:
            self.under_unknown_path.add(file)
            return True
        return reach > earlier

    def _steps(self, file: Path, found: FileUses, reach: Reach) -> Iterator[tuple[Path, Use | Reach]]:
        """A file's uses of outside modules, and in their midst the local files that it imports, with their reach."""
        if reach is Reach.CERTAIN:
            self.supplied |= found.supplied
        added = [self._folders_meant(path, file) for path in found.added_paths]
        if added:
            self.path_is_changed = True
            self.search_path += [folder for folders in added for folder in folders]
            self.search_path += file.parents[: _FOLDERS_ABOVE + 1]
        for use in found.uses:
            self.path_is_unknown |= not (all(added) or use.precedes_path_changes)
            use = use._replace(reach=min(use.reach, reach), may_be_elsewhere=self.path_is_unknown)
            if (files := self._local_files(file, use)) is not None:
                yield from ((local, use.reach) for local in files)
            elif not use.is_among(found.supplied) and not self._is_local_namespace(file, found, use):
                yield file, use
        self.path_is_unknown |= not all(added)

    def _folders_meant(self, added: str | None, file: Path) -> list[Path]:
        """Empty for what cannot be looked into: an archive, or a folder that the code has yet to make."""
        if added is None:
            return []
        return [base / added for base in (file.parent, self.project.root) if os.path.isdir(base / added)]

    def _is_local_namespace(self, file: Path, found: FileUses, use: Use) -> bool:
        """`import utils` may mean a folder without `__init__.py`, if the file also uses a module in that folder."""
        if use.name or not any(os.path.isdir(folder / use.module) for folder in self.search_path):
            return False
        related = (other for other in found.uses if other.module.partition(".")[0] == use.module)
        return any(self._local_files(file, other) is not None for other in related)

    def _local_files(self, importer: Path, use: Use) -> list[Path] | None:
        """The project's files that an import runs, or None if the module is not the project's."""
        module = use.module.lstrip(".")
        if dots := len(use.module) - len(module):
            package = Path(os.path.normpath(importer.joinpath(*[os.pardir] * dots)))
            own = [package / "__init__.py"] if is_package(package) else []
            return own + (self.project.find(module, use.name, [package]) or [])
        folders = self.search_path
        if self.path_is_changed:
            folders = folders + self.project.holders_of(module)
        elif self.any_entry_changes_path:
            # Another script of the folder may import this file, after it has changed the path.
            folders = folders + [folder for folder in self.project.holders_of(module) if not is_package(folder)]
        if importer.stem == module.partition(".")[0]:
            folders = [folder for folder in folders if folder != importer.parent]  # loggers/wandb.py wraps wandb
        return self.project.find(module, use.name, folders)
