"""A virtual environment that shows another one with some packages changed, and is made of symbolic links alone.

No installer runs in it, so nothing is ever written through a link. Hard links would not cross file systems, and in an
image build they would copy every file into the new layer.
"""

import os
import re
from collections.abc import Collection, Sequence

from envdoctor.probes.files import names_in
from envdoctor.probes.packages import Distribution
from envdoctor.repair.environment import Environment
from envdoctor.repair.file_changes import folders_above

_NATIVE = re.compile(r"\.so(\.\d+)*$")
# A library that another package's may load. Those in a wheel's .libs folder are private to it.
_PUBLIC_LIBRARY = re.compile(r"(?<!\.libs)/lib[^/]*\.so(\.\d+)*$")


def make_overlay(
    folder: str, environment: Environment, gone: Sequence[Distribution], new: Sequence[Distribution]
) -> str:
    """Returns its interpreter."""
    library = os.path.join(folder, "lib")
    own_library = "python" + ".".join(environment.interpreter.version.split(".")[:2])
    site = os.path.join(library, own_library, "site-packages")
    os.makedirs(site)
    os.mkdir(os.path.join(folder, "bin"))
    python = os.path.join(folder, "bin", "python")
    os.symlink(environment.base_python, python)
    settings = f"home = {os.path.dirname(environment.base_python)}\ninclude-system-site-packages = false\n"
    _write(os.path.join(folder, "pyvenv.cfg"), settings)
    if environment.interpreter.kind == "conda":  # Its modules find their libraries by a path relative to themselves
        os.symlink(os.path.join(environment.prefix, "conda-meta"), os.path.join(folder, "conda-meta"))
        for name in set(names_in(environment.prefix, "lib")) - {own_library}:
            os.symlink(os.path.join(environment.prefix, "lib", name), os.path.join(library, name))
    left_out = {path for package in gone for path in (*package.files, os.path.basename(package.folder))}
    real_folders = folders_above(left_out)
    if any(_PUBLIC_LIBRARY.search(path) for package in (*gone, *new) for path in package.files):
        # In a linked folder, a library's "../" would lead back to the files that are being replaced.
        everything = (*environment.packages.values(), *new)
        real_folders |= folders_above(path for package in everything for path in package.files if _NATIVE.search(path))
    _Tree(environment.site, site, left_out, real_folders).link("", [environment.site, *(each.root for each in new)])
    _write(os.path.join(site, "zz-envdoctor.pth"), _inherited_path(environment, site))
    return python


class _Tree:
    def __init__(self, original: str, target: str, left_out: Collection[str], real_folders: Collection[str]) -> None:
        self._original = original
        self._target = target
        self._left_out = left_out
        self._real_folders = real_folders

    def link(self, folder: str, roots: Sequence[str]) -> None:
        """Fills a folder from the same folder under each root. A later root's file wins."""
        holders: dict[str, list[str]] = {}
        for root in roots:
            for name in names_in(root, folder):
                path = f"{folder}/{name}" if folder else name
                if not (root == self._original and (path in self._left_out or self._is_stale_cache(path))):
                    holders.setdefault(path, []).append(root)
        for path, having in holders.items():
            source = os.path.join(having[-1], path)
            if (len(having) > 1 or path in self._real_folders) and os.path.isdir(source):
                self.link(path, having)
            else:  # A folder is made only for something to put in it, since an empty one would import
                os.makedirs(os.path.join(self._target, folder), exist_ok=True)
                os.symlink(source, os.path.join(self._target, path))

    def _is_stale_cache(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return name == "__pycache__" and (not folder or f"{folder}/__init__.py" in self._left_out)


def _inherited_path(environment: Environment, site: str) -> str:
    """A line that gives the overlay the rest of the environment's import path, such as the user site, in its order."""
    order = [site if entry == environment.site else entry for entry in environment.interpreter.search_path]
    others = [entry for entry in order if entry != site and entry.endswith("-packages")]
    return (
        f"import site, sys; list(map(site.addsitedir, {others!a})); "
        f"sys.path.sort(key=lambda entry, order={order!a}: order.index(entry) if entry in order else len(order))\n"
    )


def _write(path: str, text: str) -> None:
    with open(path, "x", encoding="utf-8") as file:
        file.write(text)
