"""What `--for-code` reads from scripts, notebooks and folders. A "?" marks an import that is not certain."""

import json
import os
import textwrap
import warnings

import pytest

import envdoctor
from envdoctor.errors import UsageError
from envdoctor.inputs.code import read_code

TOOLS = {"sys", "os", "typing", "contextlib", "importlib", "platform", "asyncio"}


def summary(*paths):
    return " ".join(
        found.module + (f":{found.name}" if found.name else "") + ("" if found.certain else "?")
        for found in read_code([str(path) for path in paths])
        if found.module not in TOOLS
    )


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
    return folder / next(iter(files))


def notebook(*sources, **fields):
    cells = [{"cell_type": "code", "source": source.splitlines(keepends=True)} for source in sources]
    return json.dumps({"cells": cells, **fields}, indent=1)


SCRIPTS = {
    "import a.b, c as d\nfrom e.f import g, h as i\nfrom j import *": "a.b c e.f:g e.f:h j",
    "from __future__ import annotations\nimport imp\nimp.reload": "imp",
    "if x:\n import a\nimport b\nimport a": "a b",
    "import importlib\nimportlib.import_module('a.b')\nimportlib.import_module(x)\n__import__('c')": "a.b c",
    "from importlib import import_module as load\nload('a')\nload('.b', 'c')": "a",
    # Attributes
    "import numpy as np\nnp.float(np.random.rand())": "numpy numpy:float numpy:random",
    "import a.b\na.b.c.d\na.e": "a.b a.b:c a:e",
    "from a import b\nb.c": "a:b",
    "import a\nif x:\n a.b\nx and a.c\na.d if x else 0\n[a.e for _ in a.f]": "a a:b? a:c? a:d? a:e? a:f",
    "import a\na.b = 1\na.b\ndel a.c\nsetattr(a, 'd', 1)\na.d\na.e.f = 1": "a a:e",
    "import a\na = a.load()\na.b": "a",
    "import a\ndef f(a): a.b\ndef g(): a.c\n[a.d for a in x]\nlambda a: a.e\nf(); g()": "a a:c",
    "import a\nif hasattr(a, 'b'):\n a.b\nelse:\n a.c": "a a:c?",
    "import a\ntry:\n a.b\nexcept AttributeError:\n a.c": "a a:c?",
    "import a\ndef f(x: a.B):\n y: a.C = 1\nf()": "a a:B",
    "from __future__ import annotations\nimport a\ndef f(x: a.B = a.c) -> a.D: ...\ny: a.E": "a a:c",
    "try:\n import a\nexcept ImportError:\n pass\na.b": "",
    "if x:\n import a\na.b": "a? a:b?",
    "import sys\nsys.modules['a.old'] = 1\nfrom a.old import b\nimport a": "a",
    # try
    "try:\n import a\nexcept ImportError:\n import b\nelse:\n import c\nfinally:\n import d": "c? d",
    "try:\n import a\nexcept:\n pass": "",
    "try:\n import a\nexcept (OSError, Exception):\n pass": "",
    "try:\n import a\nexcept KeyError:\n import b": "a b?",
    "try:\n import a\nexcept ImportError as e:\n raise SystemExit('no') from e": "a",
    "import sys\ntry:\n import a\nexcept ImportError:\n print('no')\n sys.exit(1)": "a",
    "try:\n import a\nexcept ImportError:\n if strict:\n  raise": "",
    "try:\n import a\nexcept ImportError:\n raise\nexcept Exception:\n pass": "a",
    "try:\n try:\n  import a\n except ImportError:\n  raise\nexcept Exception:\n pass": "",
    "from contextlib import suppress\nwith suppress(ImportError):\n import a\nwith suppress(KeyError):\n import b": "b",
    # Conditions
    "import typing as t\nif t.TYPE_CHECKING:\n import a\nelse:\n import b": "b",
    "from typing import TYPE_CHECKING\nif not TYPE_CHECKING:\n import a\nif TYPE_CHECKING or x:\n import b": "a b?",
    "if __name__ == '__main__':\n import a\nelse:\n import b": "a",
    "if __name__ == '__main__' and x:\n import a": "a?",
    "import sys\nif sys.version_info < (3, 11):\n import a\nelse:\n import b": "",
    "from sys import platform\nif platform.startswith('win'):\n import a": "",
    "import os\nWINDOWS = os.name == 'nt'\nif WINDOWS:\n import a": "",
    "for x in y:\n import a\nwhile x:\n import b\nmatch x:\n case 1:\n  import c\nif False:\n import d": "a? b? c?",
    # Functions
    "def f():\n import a\ndef g():\n f()\ndef h():\n import b\n h()\ng()": "a b?",
    "def f():\n import a\nif x:\n f()": "a?",
    "def f():\n import a\ntry:\n f()\nexcept ImportError:\n pass": "a?",
    "def f():\n import a\n if x:\n  return\n import b\nf()": "a b?",
    "import sys\ndef f():\n if sys.platform != 'win32':\n  return\n import a\nf()": "",
    "def f():\n import a\n yield\nf()": "a?",
    "import asyncio\nasync def f():\n import a\nasyncio.run(f())": "a",
    "class C:\n import a\n def f(self):\n  import b\nf()": "a b?",
    "if x == 0: pass\n" + "elif x: pass\n" * 400 + "else: import a": "a?",
}


@pytest.mark.parametrize("code", SCRIPTS, ids=lambda code: code[:60])
def test_a_script(tmp_path, code):
    assert summary(write(tmp_path, {"train.py": code})) == SCRIPTS[code]


NOTEBOOKS = [
    (["%matplotlib inline\nimport a\n!echo it's (\nfiles = !ls\na.b?\nif x:\n    !ls \\\n  -l\n    import c"], "a c?"),
    (["%%bash\nimport a", "%%capture\n%%time\nimport b", "%time import c", "  import d\n  await d.e()"], "b c d d:e"),
    (["import a\nprint(", "import b", "b.c"], "a b b:c"),
    (["x = (1\n%y)\n!ls\nif x:\n import a"], "a?"),
    (["import a", "%pip install -qU a 'b[x]>=1' -i https://example.org", "import a, b, c, imp"], "a b? c imp"),
    (["!pip install scikit-learn pillow\nimport sklearn.svm, PIL, torch"], "sklearn.svm? PIL? torch"),
    (["%%bash\npython -m pip install \\\n a > log", "pip install b", "import a, b, c"], "a? b? c"),
    (["import a", "!pip install -r requirements.txt", "import b"], "a b?"),
    (["!git clone https://example.org/x", "import b"], "b?"),
    (["# !pip install a\n!ls\nimport a"], "a"),
    (["%%writefile helper.py\nimport a", "import helper"], "a?"),
    (["def f():\n import a", "f()"], "a"),
]


@pytest.mark.parametrize(("cells", "expected"), NOTEBOOKS)
def test_a_notebook(tmp_path, cells, expected):
    assert summary(write(tmp_path, {"nb.ipynb": notebook(*cells)})) == expected


def test_a_notebook_with_large_outputs_and_prose(tmp_path):
    output = {"data": {"image/png": "A" * (40 << 20), "application/json": float("nan")}}
    cells = [
        {"cell_type": "markdown", "source": "import prose"},
        {"cell_type": "code", "source": "import a", "outputs": [output]},
    ]
    path = write(tmp_path, {"nb.ipynb": json.dumps({"cells": cells}).encode()})
    assert [(found.module, found.place) for found in read_code([str(path)])] == [("a", "nb.ipynb, cell 2")]


MAIN = "\nif __name__ == '__main__':\n import demo"
PROJECTS = [  # The first file is the one that is given
    ({"run.py": "import a, util, b", "util.py": "import c, run" + MAIN, "other.py": "import d"}, "a c b"),
    ({"run.py": "if x:\n import util", "util.py": "import a"}, "a?"),
    ({"run.py": "if x:\n import util\nimport util", "util.py": "import a"}, "a"),
    ({"run.py": "try:\n import util\nexcept ImportError:\n pass", "util.py": "import a"}, ""),
    (
        {"run.py": "from p import m", "p/__init__.py": "import a", "p/m.py": "from .n import x", "p/n.py": "import b"},
        "a b",
    ),
    ({"run.py": "import p.peft", "p/__init__.py": "", "p/peft.py": "import peft, trl", "p/trl.py": ""}, "peft trl"),
    ({"bin/run.py": "import p, q", "pyproject.toml": "", "src/p/__init__.py": "import a", "q.py": "import b"}, "a b"),
    ({"run.py": "import wandb, datasets", "wandb/run-1/log": "", "datasets/prepare.py": ""}, "wandb datasets"),
    ({"run.py": "import utils\nfrom utils.io import x", "utils/io.py": "import a"}, "a"),
    ({"run.py": "import ops", "ops.cpython-311-x86_64-linux-gnu.so": ""}, ""),
    ({"run.py": "import deep", "third/party/deep.py": "import a"}, "deep"),
    ({"run.py": "import sys\nsys.path.append(x)\nimport deep, b", "third/party/deep.py": "import a"}, "a b"),
    ({"bin/run.py": "import sys\nsys.path.insert(0, '../lib')\nimport m", "lib/m.py": "import a"}, "a"),
    ({"run.py": "import shim, a\na.old", "shim.py": "import a\na.old = 1"}, "a a:old?"),
    ({"run.py": "import util", "util.py": "import a\ndef f(:"}, "a"),
    ({"nb.ipynb": notebook("import util"), "util.py": "import a"}, "a"),
    ({"run": "#!/usr/bin/env python\nimport a"}, "a"),
    ({"run.py": b"\xef\xbb\xbfimport a\r\nimport b\r\n"}, "a b"),
    ({"run.py": b"# coding: latin-1\nimport a\nx = '\xe9'"}, "a"),
    ({"run.py": ""}, ""),
    # Perhaps for a newer Python
    ({"run.py": "import a\ntype X = int\ndef f[T](x: T): ...\nfrom b import c"}, "a b:c"),
    ({"run.py": 'import a\nf"{x["("]}"'}, "a"),
    ({"run.py": "import a\nlazy import b"}, "a"),
    ({"run.py": "type X = int"}, ""),
]


@pytest.mark.parametrize(("files", "expected"), PROJECTS)
def test_a_script_in_its_project(tmp_path, files, expected):
    assert summary(write(tmp_path, files)) == expected


SKIPPED = ["env/lib/x.py", ".git/x.py", "build/lib/x.py", "node_modules/x.py", "lib/site-packages/x.py"]
FOLDERS = [
    ({"a.py": "import x, b", "b.py": "import y", "c.ipynb": notebook("import z")}, "x y z"),
    ({"run.py": "import a", "env/pyvenv.cfg": "", **dict.fromkeys(SKIPPED, "import b")}, "a"),
    (
        {"run.py": "import a", "setup.py": "import b", "docs/conf.py": "import c", "tests/t.py": "import d"},
        "a b? c? d?",
    ),
    ({"run.py": "import examples.m", "examples/m.py": "import a"}, "a"),
    ({"run.py": "import a", "tests/t.py": "import sys\nsys.modules['a'] = None"}, "a"),
    ({"p/__init__.py": "", "p/hooks.py": "from . import x\nimport wandb", "p/wandb.py": ""}, "wandb"),
    ({"sub/models/m.py": "import utils, a", "sub/utils.py": ""}, "a"),
    ({"run.py": "import sys\nsys.path.append(x)", "lib/m.py": "", "other/n.py": "import m, a"}, "a"),
    ({"new.py": '"""\nimport prose\n"""\nfrom a import (\n b,\n)\nif x:\n import c\n$', "z.py": "import d"}, "a:b d"),
    ({"old.py": "import urllib2\nprint 'x'"}, "urllib2?"),
    ({"merged.ipynb": "<<<<<<< HEAD\n" + notebook("import a\nx = 1")}, "a?"),
    ({"r.ipynb": notebook("import a", metadata={"kernelspec": {"language": "R"}})}, ""),
]


@pytest.mark.parametrize(("files", "expected"), FOLDERS)
def test_a_folder(tmp_path, files, expected):
    write(tmp_path, files)
    assert summary(tmp_path) == expected


def test_links_that_loop_or_dangle_and_pipes_are_passed_over(tmp_path):
    write(tmp_path, {"run.py": "import a"})
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "gone.py").symlink_to("nowhere")
    os.mkfifo(tmp_path / "pipe.py")
    assert summary(tmp_path) == "a"


def test_the_place_is_where_an_import_is_first_certain(tmp_path):
    script = write(tmp_path, {"run.py": "if x:\n import a\nimport p.m, b", "p/m.py": "\nimport a"})
    for path in (script, tmp_path):
        places = {found.module: found.place for found in read_code([str(path)])}
        assert places == {"a": "p/m.py, line 2", "b": "run.py, line 3"}


PATH_CHANGES = {  # What follows `import sys, os, pathlib, early`, and the imports that may be found elsewhere
    "sys.path.insert(0, os.path.join(os.path.dirname(__file__), '..', '..', 'far', 'lib'))": "",
    "ROOT = pathlib.Path(__file__).resolve().parents[2]\nsys.path.append(str(ROOT / 'far' / 'lib'))": "",
    "sys.path.extend([os.path.dirname(os.path.abspath(__file__)) + '/../../far/lib', os.getcwd()])": "",
    "sys.path.append(os.environ['LIB'])": "mylib late of_helper",
    "sys.path.append('not/made/yet')": "mylib late of_helper",
    "sys.path += more": "mylib late of_helper",
    "lib = '.'\nlib = find()\nsys.path.append(lib)": "mylib late of_helper",
    "a = b\nb = a\nsys.path.append(a)": "mylib late of_helper",
    "import set_path": "mylib late of_helper",
}


@pytest.mark.parametrize("change", PATH_CHANGES)
def test_a_change_to_the_path_is_followed_or_casts_doubt(tmp_path, change):
    files = {
        "job/bin/run.py": f"import sys, os, pathlib, early\n{change}\nimport mylib, late, helper",
        "job/bin/helper.py": "import of_helper",
        "job/bin/set_path.py": "import sys\nsys.path.append(x)",
        "far/lib/mylib.py": "",
    }
    found = read_code([str(write(tmp_path, files))])
    assert " ".join(each.module for each in found if each.may_be_elsewhere) == PATH_CHANGES[change]
    assert ("mylib" in [each.module for each in found]) == bool(PATH_CHANGES[change])


def test_only_an_absent_module_is_excused_by_a_change_to_the_path(bare, tmp_path):
    bare.add_package("broken", "1.0", "raise ImportError('no')")
    bare.add_package("works", "1.0")
    code = "import sys, works as w\nw.gone.x\nsys.path.append(sys.argv[1])\nimport mylib, broken"
    report = envdoctor.check(bare.folder, for_code=write(tmp_path, {"job/run.py": code}))
    quoted = {line: found.severity for found in report.findings for line in found.evidence if line.startswith("run.py")}
    assert quoted == {
        "run.py, line 2: w.gone": "fail",
        "run.py, line 4: import broken": "fail",
        "run.py, line 4: import mylib": "warn",
    }


def test_the_code_is_not_run_and_raises_no_warning(tmp_path):
    script = write(tmp_path, {"run.py": f"import a\nopen({str(tmp_path / 'ran')!r}, 'w')\nx = '\\d'"})
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        assert summary(script) == "a"
    assert (raised, os.listdir(tmp_path)) == ([], ["run.py"])


REFUSED = [
    ("run.py", "import a\ndef f(:", r"run.py: line 2: .*the doctor's own Python, 3\.\d+"),
    ("run.py", "import a\nif x:\nimport b", "line 3: expected an indented block"),
    ("run.py", "<html>\n<h1>Not Found</h1>\n</html>", "run.py: line 1"),
    ("run.py", "import a".encode("utf-16"), "UTF-16"),
    ("run.py", b"import a\n\nx = '\xe9'", "line 3 is not utf-8"),
    ("run.py", "# coding: nonsense", "unknown encoding"),
    ("run.py", "x = " + "-" * 100_000 + "1", "nested too deeply"),
    ("run.sh", "python train.py --fast", "not a Python script"),
    ("requirements.txt", "torch==2.5\nnumpy", "not a Python script"),
    ("model.bin", b"\x80\x02\0\0", "not a Python script.*binary"),
    ("nb.ipynb", "{", "not a valid notebook"),
    ("nb.ipynb", "{}", "no cells"),
    ("nb.ipynb", '{"cells": [1]}', "not a valid notebook"),
    ("nb.ipynb", notebook("1", metadata={"kernelspec": {"language": "julia"}}), "julia"),
]


@pytest.mark.parametrize(("name", "content", "cause"), REFUSED, ids=[cause for _, _, cause in REFUSED])
def test_a_file_that_is_refused(tmp_path, name, content, cause):
    with pytest.raises(UsageError, match=cause):
        summary(write(tmp_path, {name: content}))


def test_a_path_without_code_or_past_the_limit_is_refused(tmp_path):
    with pytest.raises(UsageError, match="No such file"):
        summary(tmp_path / "train.py")
    with pytest.raises(UsageError, match="holds no Python"):
        summary(tmp_path)
    os.truncate(write(tmp_path, {"huge.py": ""}), 33 << 20)
    with pytest.raises(UsageError, match="limit of 32 MiB"):
        summary(tmp_path)
