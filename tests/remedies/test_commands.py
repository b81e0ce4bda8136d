"""A fix's commands name only what was published, and work with the installer that the environment has."""

import pytest
from msgspec.structs import replace

import envdoctor
from envdoctor.errors import UsageError
from envdoctor.frameworks.torch.facts import Binaries, Extension
from envdoctor.model.binaries import Binary, LinkFault
from envdoctor.model.facts import Package, Run
from envdoctor.packages.tables import PackageTables
from tests.conftest import check_json, write
from tests.conftest import envdoctor as run_envdoctor
from tests.machines import MATRIX, PYTHON, commands, facts, judge, report_on

PIP = f"{PYTHON} -m pip install"
INDEX = "--index-url https://download.pytorch.org/whl/"
ARM, WINDOWS = {"machine": "aarch64"}, {"system": "win32", "machine": "AMD64", "glibc": None}
DEBIAN = {"distribution_family": "debian", "container": "docker"}
UNLOADABLE = Extension((Binary("/p/_C.so", (LinkFault("symbol", "libc10.so", "/p/_C.so"),)),))
NEW_NUMPY = {"torch": "2.2.2+cu121", "packages": {"numpy": "2.1.0"}}
TORCHTEXT = {
    "torch": "2.6.0+cu124",
    "packages": {"torchtext": "0.18.0"},
    "binaries": Binaries(extensions={"torchtext": UNLOADABLE}),
}


def in_python(observed, *, pip=True, **interpreter):
    packages = {name: package for name, package in observed.packages.items() if pip or name != "pip"}
    return judge(replace(observed, python=replace(observed.python, **interpreter), packages=packages), MATRIX)


def in_conda(observed, build):
    packages = {name: replace(package, installer="conda") for name, package in observed.packages.items()}
    packages["pytorch"] = Package(observed.packages["torch"].version.partition("+")[0], "conda", build=build)
    return in_python(replace(observed, packages=packages), kind="conda", prefix="/env")


@pytest.mark.parametrize(
    ("card", "driver", "torch", "version", "cuda"),
    [
        ("H100", "580.65.06", "2.8.0+cpu", "2.8.0", "12.9"),
        ("H100", "580.65.06", "2.10.0+cpu", "2.10.0", "13.0"),
        ("V100", "580.65.06", "2.10.0+cpu", "2.10.0", "12.9"),
        ("A100", "550.54.15", "2.10.0+cu130", "2.10.0", "12.9"),
        ("A100", "470.82.01", "2.5.1+cpu", "2.5.1", "11.8"),
        ("RTX 5090", "580.65.06", "2.6.0+cpu", "2.7.1", "12.9"),
        ("H100", "580.65.06", "2.9.0+cpu", "2.9.1", "12.9"),  # conda-forge left 2.9.0 out
    ],
)
def test_conda_installs_the_build_that_the_text_names(card, driver, torch, version, cuda):
    report = in_conda(facts(card, driver=driver, torch=torch), "cpu_mkl_py311_h1_100")
    assert f"torch {version} built for CUDA {cuda}" in report.findings[0].fix.text
    build = "cuda" + cuda.replace(".", "")
    assert commands(report) == [f'conda install -y -p /env -c conda-forge "pytorch={version}={build}*"']


def test_conda_keeps_a_release_that_is_newer_than_the_table():
    report = in_conda(facts("H100", torch="2.14.1+cpu"), "cpu_mkl_py311_h1_100")
    assert commands(report)[0].endswith('"pytorch=2.14.1=cuda13*"')


def test_conda_in_a_build_is_told_the_driver_and_moves_the_companions():
    observed = facts(torch="2.5.1+cpu", packages={"torchvision": "0.20.1"}, request={"for_gpu": ("H100",)})
    assert commands(in_conda(observed, "py3.11_cpu_0")) == [
        "CONDA_OVERRIDE_CUDA=12.6 conda install -y -p /env -c conda-forge "
        '"pytorch=2.5.1=cuda126*" "torchvision=*=cuda*"'
    ]


@pytest.mark.parametrize(
    ("build", "channels"),
    [("py3.11_cuda12.1_cudnn8.9.2_0", "-c pytorch -c nvidia -c conda-forge"), ("cuda120_py311_h1_3", "-c conda-forge")],
)
def test_conda_reinstalls_the_same_build_from_its_own_channel(build, channels):
    crashed = Run("torch.import", "crashed", note="SIGBUS")
    observed = facts("A100", torch="2.1.2+cu121", runs=(crashed,), request={"quick": False, "only": ("torch.import",)})
    assert commands(in_conda(observed, build)) == [
        f'conda install -y -p /env --force-reinstall {channels} "pytorch=2.1.2={build}"'
    ]


def test_conda_removes_what_conda_installed():
    report = in_conda(facts("A100", **TORCHTEXT), "cuda126_py311_h1_300")
    assert commands(report) == ['conda remove -y -p /env --force "torchtext"']


def test_condas_records_say_whose_an_egg_info_is(bare):
    for name in ("torch-2.1.2", "other-2.1.2"):
        write(bare.site / f"{name}-py3.11.egg-info/PKG-INFO", "")
    record = '{"files": ["lib/python3.11/site-packages/torch-2.1.2-py3.11.egg-info/PKG-INFO"]}'
    write(bare.folder / "conda-meta/pytorch-2.1.2-py3.11_cpu_0.json", record)
    packages = check_json("--quick", "--python", bare.folder)["facts"]["packages"]
    assert [packages[name].get("installer") for name in ("torch", "other")] == ["conda", None]


@pytest.mark.parametrize(
    ("host", "driver", "torch", "companion", "pins", "variant", "again"),
    [
        (ARM, "560.28.03", "2.7.1", "torchvision==0.22.1", "torchvision==0.22.1", "cu128", True),
        (ARM, "570.26", "2.8.0", "torchvision==0.23.0", "torchvision==0.23.0", "cu129", True),
        (ARM, "580.65.06", "2.9.1", "torchaudio==2.9.1", "torchaudio==2.9.1", "cu130", True),
        (ARM, "580.65.06", "2.10.0", "torchvision==0.25.0", "torchvision==0.25.0+cu130", "cu130", False),
        (WINDOWS, "595.45.04", "2.12.0", "torchaudio==2.11.0", "torchaudio==2.11.0+cu130", "cu130", False),
        (WINDOWS, "595.45.04", "2.12.0", "torchvision==0.27.0", "torchvision==0.27.0+cu132", "cu132", False),
    ],
)
def test_only_published_wheels_are_named(host, driver, torch, companion, pins, variant, again):
    report = report_on("H100", driver=driver, torch=f"{torch}+cpu", packages=[companion.split("==")], host=host)
    first, *rest = commands(report)
    assert first == f'{PIP} "torch=={torch}+{variant}" "{pins}" {INDEX}{variant}'
    assert rest == ([f'{PIP} --force-reinstall --no-deps "{pins}" {INDEX}{variant}'] if again else [])


@pytest.mark.parametrize(
    ("host", "torch", "companion", "expected"),
    [
        (ARM, "2.8.0+cu129", "torchvision==0.22.0", f'--no-deps "torchvision==0.23.0" {INDEX}cu129'),
        (
            WINDOWS,
            "2.12.0+cu132",
            "torchaudio==2.9.1",
            f'"torch==2.12.0+cu130" "torchaudio==2.11.0+cu130" {INDEX}cu130',
        ),
    ],
)
def test_a_companion_for_the_installed_torch_was_published(host, torch, companion, expected):
    name, version = companion.split("==")
    observed = facts("H100", driver="595.45.04", torch=torch, host=host, packages={name: version})
    observed.packages["torch"] = Package(torch, "pip")
    report = judge(replace(observed, binaries=Binaries(extensions={name: UNLOADABLE})), MATRIX)
    assert commands(report) == [f"{PIP} {expected}"]


@pytest.mark.parametrize(("pin", "is_broken"), [("==12.8.4.1", True), (">=12.8", False)])
def test_a_patch_that_breaks_torchs_pin_says_so(pin, is_broken):
    wheel = "nvidia-cublas-cu12"
    (finding,) = report_on("B200", packages={wheel: "12.8.4.1"}, binaries=Binaries(pins={wheel: pin})).findings
    assert finding.fix.commands == (f'{PIP} "{wheel}>=12.8.5,<12.9"',)
    assert (f"breaks torch's pin, {wheel}==12.8.4.1" in finding.fix.text) == is_broken


@pytest.mark.parametrize(("python", "numpy"), [("3.8.18", "1.24.4"), ("3.9.19", "1.26.4"), ("3.12.3", "1.26.4")])
def test_the_numpy_has_wheels_for_the_python(python, numpy):
    assert commands(report_on("A100", python=python, **NEW_NUMPY)) == [f'{PIP} "numpy=={numpy}"']


def test_a_logs_int8_fix_leaves_any_torch_alone(tmp_path):
    log = write(tmp_path / "job.log", "Exception: cublasLt ran into an error!\n")
    version = [row.version for row in PackageTables.of(MATRIX).bnb_releases if "2.0.1" in row.torch][-1]
    assert f'python -m pip install --no-deps "bitsandbytes=={version}"\n' in run_envdoctor("explain", log).stdout


APT = "apt-get update && apt-get install -y"
SYSTEM = {"executable": "/usr/bin/python3", "base_prefix": "/usr", "kind": "system"}
MANAGED = {**SYSTEM, "externally_managed": True}
MAKE_A_VENV = "/usr/bin/python3 -m venv --system-site-packages --without-pip envdoctor-venv"
IN_THE_VENV = [". envdoctor-venv/bin/activate", "envdoctor-venv/bin/python -m pip install"]


@pytest.mark.parametrize(
    ("host", "python", "expected"),
    [
        (DEBIAN, MANAGED, [MAKE_A_VENV, *IN_THE_VENV]),
        (
            {**DEBIAN, "installers": ("uv",)},
            {**MANAGED, "pip": False},
            [f"{APT} python3-pip", MAKE_A_VENV, *IN_THE_VENV],
        ),
        ({}, {**MANAGED, "pip": False}, [MAKE_A_VENV.replace(" --without-pip", ""), *IN_THE_VENV]),
        (DEBIAN, SYSTEM, ["/usr/bin/python3 -m pip install"]),
        (DEBIAN, {**SYSTEM, "pip": False}, [f"{APT} python3-pip", "/usr/bin/python3 -m pip install"]),
        (DEBIAN, {"base_prefix": "/usr", "pip": False}, [f"{PYTHON} -m ensurepip", PIP]),
        (
            DEBIAN,
            {"base_prefix": "/usr", "pip": False, "has_ensurepip": False},
            [f"{APT} python3.11-venv", f"{PYTHON} -m ensurepip", PIP],
        ),
        ({}, {"made_by_uv": True, "pip": False}, [f"{PYTHON} -m ensurepip", PIP]),
    ],
)
def test_an_install_uses_what_this_python_has_and_allows(host, python, expected):
    report = in_python(facts("A100", host=host, **NEW_NUMPY), **python)
    assert commands(report) == [*expected[:-1], f'{expected[-1]} "numpy==1.26.4"']
    assert ("Run the job from envdoctor-venv" in report.findings[0].fix.text) == ("externally_managed" in python)


def test_torch_moves_to_the_venv_with_a_library_that_must_lie_beside_it():
    observed = facts("B200", packages={"nvidia-cublas-cu12": "12.8.4.1"}, host=DEBIAN)
    activate, pip = IN_THE_VENV
    assert commands(in_python(observed, **MANAGED)) == [
        MAKE_A_VENV,
        activate,
        f'{pip} --force-reinstall "torch==2.8.0"',
        f'{pip} "nvidia-cublas-cu12>=12.8.5,<12.9"',
    ]


@pytest.mark.parametrize(
    ("installers", "python", "expected"),
    [
        (("uv",), {"pip": False}, [f'uv pip uninstall --python {PYTHON} "torchtext"']),
        ((), {"pip": False}, [f"{PYTHON} -m ensurepip", f'{PYTHON} -m pip uninstall -y "torchtext"']),
        ((), MANAGED, []),
    ],
)
def test_a_removal_uses_what_this_python_has_and_allows(installers, python, expected):
    report = in_python(facts("A100", host={"installers": installers}, **TORCHTEXT), **python)
    assert commands(report) == expected
    assert ("Make a venv" in report.findings[0].fix.text) == (not expected)


@pytest.mark.parametrize(
    ("folder", "lock", "installer", "manager"),
    [
        (".venv", "uv.lock", "uv", "uv"),
        ("other", "uv.lock", "uv", None),
        ("cache/job-py3.11", "README", "Poetry 2.1.3", "poetry"),
        (".pixi/envs/default", "pixi.lock", "conda", "pixi"),
    ],
)
def test_a_project_is_sent_to_the_fix_command(bare, tmp_path, folder, lock, installer, manager):
    bare.add_package("numpy", "2.1.0", installer=installer)
    write(tmp_path / lock, "")
    (tmp_path / folder).parent.mkdir(parents=True, exist_ok=True)
    report = check_json("--quick", "--python", bare.folder.rename(tmp_path / folder))
    text = report["findings"][0]["fix"]["text"]
    assert report["facts"].get("project_manager") == manager
    assert (f"{manager} project" in text and "`envdoctor fix`" in text) == bool(manager)


def test_a_deleted_working_folder_is_not_blamed_on_torch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tmp_path.rmdir()
    with pytest.raises(UsageError, match="working folder"):
        envdoctor.check()
