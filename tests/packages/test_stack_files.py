"""What a quick check reads from the stack's files: requirements, overlaps and native modules."""

import base64
import hashlib

import pytest

from tests.conftest import check_json, write
from tests.native import library

NUMPY_1 = 'const char *name(void) { return "numpy.core._multiarray_umath"; }'


def install(bare, name, version="1.0", needs=("numpy",), files=None):
    files = {f"{name}/__init__.py": ""} if files is None else files
    rows = []
    for path, content in files.items():
        data = content if isinstance(content, bytes) else content.encode()
        (bare.site / path).parent.mkdir(parents=True, exist_ok=True)
        (bare.site / path).write_bytes(data)
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        rows.append(f"{path},sha256={digest},{len(data)}")
    folder = bare.site / f"{name}-{version}.dist-info"
    write(folder / "METADATA", "\n".join([f"Name: {name}", *(f"Requires-Dist: {line}" for line in needs)]))
    write(folder / "RECORD", "\n".join(rows))


def findings(bare, check):
    install(bare, "numpy", "2.1.0", ())
    report = check_json("--quick", "--python", bare.python, "--only", check)
    return {(each["severity"], each["cause"], *each["packages"]) for each in report["findings"] if "packages" in each}


def test_only_requirements_that_tell_are_warned_of(bare):
    lines = {
        "absent": "nowhere",
        "newer": "helper>=2",
        "named": 'helper>=2; extra == "helper"',
        "asker": "served[fast]",
        "served": 'speedup; extra == "fast"',
        "ceiling": 'helper<1; extra == "helper"',
        "developer": 'helper>=2; extra == "dev"',
        "elsewhere": 'nowhere; python_version < "3"',
        "twin": "opencv-python",
    }
    for name, line in lines.items():
        install(bare, name, needs=("numpy", line))
    install(bare, "helper", needs=())
    install(bare, "opencv_python_headless", files={"cv2/__init__.py": ""})
    install(bare, "outsider", needs=("nowhere",))
    assert findings(bare, "package.requirements") == {
        ("warn", "package.missing", "absent", "nowhere"),
        ("warn", "package.missing", "served", "speedup"),
        ("warn", "package.incompatible", "named", "helper", "newer"),  # One fix serves both
    }


def test_only_overlaps_that_do_harm_fail(bare):
    def build(module, core, **more):
        return {f"{module}/__init__.py": "", f"{module}/core.so": core, "tests/__init__.py": module, **more}

    install(bare, "lost_gpu", files=build("lost", "for the GPU"))
    install(bare, "lost", files=build("lost", "plain"))
    install(bare, "kept", files=build("kept", "plain"))
    install(bare, "kept_gpu", files=build("kept", "for the GPU"))
    install(bare, "eye_more", files=build("eye", "with more", **{"eye/more/__init__.pyi": ""}))
    install(bare, "eye", files=build("eye", "plain"))
    install(bare, "twin", files=build("twin", "with windows", **{"twin/qt/libqxcb.so": ""}))
    install(bare, "twin_headless", files=build("twin", "plain"))
    install(bare, "mixed", "1.0", files=build("mixed", "old", **{"mixed/io/__init__.py": ""}))
    install(bare, "mixed", "2.0", files=build("mixed", "newer", **{"mixed/io.py": ""}))
    install(bare, "whole", "1.0", files=build("whole", "old"))
    install(bare, "whole", "2.0", files=build("whole", "newer"))
    assert findings(bare, "package.overlap") == {
        ("fail", "package.overlap", "lost-gpu", "lost"),
        ("fail", "package.overlap", "eye-more", "eye"),
        ("fail", "package.overlap", "mixed"),
    }


@pytest.mark.parametrize(
    ("needs", "source", "fault"),
    [
        ("libGL.so.99", "", ("system.library-missing",)),
        (None, NUMPY_1, ("torch.numpy-abi",)),
        ("libcuda.so.99", "", ()),
    ],
)
def test_only_native_modules_that_an_import_needs_fail(bare, tmp_path, needs, source, fault):
    linked = [library(tmp_path / needs)] if needs else []
    module = library(tmp_path / "core.so", source, needs=linked).read_bytes()
    imports = {
        "plain": "from . import core",
        "raising": "try:\n    from .core import x\nexcept ImportError:\n    raise SystemExit",
        "guarded": "try:\n    from .core import x\nexcept ImportError:\n    pass",
        "lazy": '"""\nfrom . import core\n"""\ndef load():\n    from . import core',
    }
    for name, text in imports.items():
        install(bare, name, files={f"{name}/__init__.py": text, f"{name}/core.so": module})
    seen = [(cause, set(packages) - {"numpy"}) for _, cause, *packages in findings(bare, "package.native")]
    assert seen == [(cause, {"plain", "raising"}) for cause in fault]


@pytest.mark.parametrize(("code", "severity"), [("import numpy", "warn"), ("import viewer", "fail")])
def test_with_for_code_a_fault_fails_only_where_the_code_needs_the_package(bare, tmp_path, code, severity):
    install(bare, "numpy", "2.1.0", ())
    install(bare, "lost_gpu", files={"lost/__init__.py": "", "lost/core.so": "for the GPU"})
    install(bare, "lost", files={"lost/__init__.py": "", "lost/core.so": "plain"})
    install(bare, "viewer", needs=("lost-gpu",))
    report = check_json("--quick", "--python", bare.python, "--for-code", write(tmp_path / "train.py", code))
    assert [each["severity"] for each in report["findings"] if each["cause"] == "package.overlap"] == [severity]
