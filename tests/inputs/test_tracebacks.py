"""Tracebacks in logs, and whose fault they are."""

import json

import pytest

import envdoctor
from envdoctor.inputs.logs import reading

SITE = "/home/alice/venv/lib/python3.11/site-packages"
SCRIPT = ("train.py", "<module>", "import peft")
PEFT = (f"{SITE}/peft/model.py", "<module>", "from transformers import Gone")
GONE = f"ImportError: cannot import name 'Gone' from 'transformers' ({SITE}/transformers/__init__.py)"
NO_MODULE = "ModuleNotFoundError: No module named '{}'"
STEPS = "step 1 loss 2.0\nstep 2 loss 1.9\n"
NUMPYS_REFUSAL = (f"{SITE}/numpy/__init__.py", "__getattr__", "raise AttributeError(")
REMOVED = "AttributeError: `np.sctypes` was removed in the NumPy 2.0 release. Access dtypes explicitly instead."
PARQUET = (f"{SITE}/pandas/io/parquet.py", "get_engine", "raise ImportError(")
NO_ENGINE = "ImportError: Unable to find a usable engine; tried using: 'pyarrow', 'fastparquet'.\n - {}"
COLR = "AttributeError: Line2D.set() got an unexpected keyword argument 'colr'"
ARTIST = (f"{SITE}/matplotlib/artist.py", "_update_props", "raise AttributeError(")
HIDDEN = "ImportError: cannot import name 'Random' from 'random' (/home/alice/job/random.py)"
MISFIT = ("package.incompatible", "fail", ("peft", "transformers"))


def traceback(error, *frames):
    lines = [f'  File "{path}", line 7, in {function}\n    {source}\n' for path, function, source in frames]
    return f"Traceback (most recent call last):\n{''.join(lines)}{error}\n"


def answers(text):
    return [(found.cause, found.severity, found.packages) for found in envdoctor.explain(text=text).findings]


BROKEN = traceback(GONE, SCRIPT, PEFT)
FORMS = {
    "plain": BROKEN,
    "ranks at once": "".join(f"[rank{rank}]: {line}\n" for line in BROKEN.splitlines() for rank in range(4)),
    "windows": BROKEN.replace(SITE, r"C:\venv\Lib\site-packages").replace("/", "\\").replace("\n", "\r\n"),
    "a fragment": BROKEN.split("\n", 3)[3],
    "json": json.dumps({"level": "error", "message": BROKEN}),
    "ipython": f"Cell In[1], line 1\n----> 1 import peft\n\nFile {PEFT[0]}:7\n----> 7 {PEFT[2]}\n\n{GONE}",
    "colab": f"[{PEFT[0]}](https://localhost:8080/#) in <module>\n----> 7 {PEFT[2]}\n\n{GONE}",
    "rich": f"│ {PEFT[0][:40]} │\n│ {PEFT[0][40:]}:7 in <module> │\n│    │\n│ ❱ 7 {PEFT[2]} │\n╰──╯\n{GONE}",
    "a chain": f"{BROKEN}\nThe above exception was the direct cause of the following exception:\n\n"
    + traceback("RuntimeError: no model", SCRIPT),
}


@pytest.mark.parametrize("form", FORMS)
def test_both_sides_are_named(form):
    assert answers(FORMS[form]) == [MISFIT]


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (traceback(NO_MODULE.format("cv2"), SCRIPT), ("package.missing", "fail", ("opencv-python-headless",))),
        (
            traceback("ImportError: libGL.so.1: cannot open shared object file", SCRIPT, PEFT),
            ("system.library-missing", "fail", ("peft",)),
        ),
        (
            "OSError: ctypes.util.find_library() did not manage to locate a library called 'sndfile'",
            ("system.library-missing", "fail", ()),
        ),
        (
            traceback("ValueError: numpy.dtype size changed, may indicate binary incompatibility. Exp", SCRIPT, PEFT),
            ("torch.numpy-abi", "fail", ("peft", "numpy")),
        ),
        (
            "AttributeError: module 'cv2.dnn' has no attribute 'DictValue'",
            ("package.overlap", "fail", ("opencv-python",)),
        ),
        (traceback(GONE, SCRIPT), ("package.incompatible", "warn", ("transformers",))),
        (traceback(REMOVED, SCRIPT, PEFT, NUMPYS_REFUSAL), ("package.incompatible", "fail", ("peft", "numpy"))),
        (
            traceback(REMOVED, SCRIPT, (PEFT[0], "load", "np.sctypes"), NUMPYS_REFUSAL),
            ("package.incompatible", "fail", ("peft", "numpy")),
        ),
        (
            traceback("AttributeError: old is no more", SCRIPT, PEFT, (f"{SITE}/lazy/__init__.py", "__getattr__", "")),
            ("package.incompatible", "fail", ("peft", "lazy")),
        ),
        (REMOVED, ("package.incompatible", "fail", ("numpy",))),
        *(
            (traceback(NO_ENGINE.format(reason), SCRIPT, PARQUET), (cause, "fail", ("pandas", "pyarrow")))
            for reason, cause in {
                "Missing optional dependency 'pyarrow'. Use pip or conda to install pyarrow.": "package.missing",
                "`Import pyarrow` failed. Use pip to install the pyarrow package.": "package.missing",
                "Pandas requires version '10.0.1' or newer of 'pyarrow' (version '9.0.0')": "package.incompatible",
            }.items()
        ),
        (
            traceback(NO_MODULE.format("tabulate"), (PARQUET[0], "optional", "importlib.import_module(name)"))
            + "\nDuring handling of the above exception, another exception occurred:\n\n"
            + traceback("ImportError: Missing dependency 'tabulate'. Use pip to install tabulate.", SCRIPT, PARQUET),
            ("package.missing", "fail", ("pandas",)),
        ),
        (
            traceback(COLR, SCRIPT, (PARQUET[0], "plot", "ax.plot(x, colr=1)"), ARTIST),
            ("package.incompatible", "fail", ("pandas", "matplotlib")),
        ),
        (BROKEN + STEPS, ("package.incompatible", "warn", MISFIT[2])),
    ],
)
def test_the_kinds_are_told_apart(text, answer):
    assert answers(text) == [answer]


@pytest.mark.parametrize(
    "text",
    [
        traceback("AttributeError: module 'torch' has no attribute 'tensr'", SCRIPT),
        traceback(GONE + ". Did you mean: 'Gones'?", SCRIPT),
        traceback(NO_MODULE.format("utils"), SCRIPT),
        traceback(NO_MODULE.format("models"), SCRIPT, (f"{SITE}/torch/serialization.py", "load", "pickle.load(f)")),
        traceback(
            "TypeError: Trainer.__init__() got an unexpected keyword argument 'lr'",
            SCRIPT,
            (f"{SITE}/trl/sft.py", "__init__", "super().__init__(**kwargs)"),
        ),
        traceback(COLR, ("<string>", "<module>", ""), (PARQUET[0], "plot", "ax.plot(*args, **kwds)"), ARTIST),
        traceback(COLR, ("train.py", "<module>", "frame.plot("), (PARQUET[0], "plot", "ax.plot("), ARTIST),
        traceback(HIDDEN, SCRIPT, PEFT, ("/usr/lib/python3.11/tempfile.py", "<module>", "from random import Random")),
        traceback(HIDDEN.replace("cannot", "Unable to import required dependencies:\nnumpy: cannot"), SCRIPT, PEFT),
        traceback("AttributeError: module 'random' has no attribute 'seed'", ("job/random.py", "<module>", ""), PEFT),
        traceback("AttributeError: module 'random' has no attribute 'x' (consider renaming '/a/random.py')", PEFT),
        "WARNING: falling back to the slow path\n" + traceback(GONE, (PEFT[0], "load", PEFT[2])) + STEPS,
        BROKEN + STEPS + traceback("KeyError: 'label'", SCRIPT),
    ],
)
def test_a_mistake_or_a_handled_error_is_no_fault(text):
    assert answers(text) == []


def test_a_caught_error_does_not_outrank_what_ended_the_job():
    assert answers(BROKEN + STEPS + "Killed\n")[0][:2] == ("host.out-of-memory", "fail")


@pytest.mark.parametrize(
    "row", ["{}   {}", "{}=={}", "{}  {}  pyhd8ed1ab_0  conda-forge", "- `{}` version: {}", "Name: {}\nVersion: {}"]
)
def test_pasted_versions_are_named(row):
    text = f"{row.format('peft', '0.9.0')}\n{row.format('transformers', '5.0.0')}\n{BROKEN}"
    assert envdoctor.explain(text=text).findings[0].summary == "peft 0.9.0 cannot be imported with transformers 5.0.0"


@pytest.mark.parametrize(
    "error", [NO_MODULE.format("stranger"), "PackageNotFoundError: No package metadata was found for stranger"]
)
def test_no_command_installs_a_name_that_only_the_log_gives(error):
    (finding,) = envdoctor.explain(text=traceback(error, SCRIPT, PEFT)).findings
    assert (finding.cause, finding.fix.commands) == ("package.missing", ())


def test_the_last_of_many_tracebacks_is_found(monkeypatch):
    monkeypatch.setattr(reading, "PIECE_BYTES", 1 << 16)
    noise = "".join(traceback(f"KeyError: '{chr(0x4E00 + number)}'", SCRIPT) for number in range(3000))
    (finding,) = envdoctor.explain(text=noise + BROKEN).findings
    assert finding.evidence[0].startswith(f"Line {3000 * 4 + 6}: ImportError")


def test_a_file_is_read_as_its_text_is_and_posted_redacted(tmp_path):
    (tmp_path / "job.log").write_text(BROKEN)
    report = envdoctor.explain(tmp_path / "job.log")
    assert report.findings == envdoctor.explain(text=BROKEN).findings
    assert "alice" not in report.to_json() + report.to_markdown()
    assert "alice" in report.to_json(redact=False)


@pytest.mark.parametrize(("paths", "text"), [((), None), (("a.log",), "x"), ((BROKEN,), None), ((["a.log"],), None)])
def test_a_wrong_call_is_refused(paths, text):
    with pytest.raises(envdoctor.UsageError):
        envdoctor.explain(*paths, text=text)
