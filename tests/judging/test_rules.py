"""Machines and their right answers."""

import pytest

from envdoctor.frameworks.torch.facts import TorchDevices, TorchImport
from envdoctor.model.binaries import LoadedLibrary
from envdoctor.model.facts import Comparison, Interpreter, Package, PciDevice, Run
from envdoctor.packages.facts import BnbImport
from envdoctor.vendors.nvidia.facts import CallError, CudaDriver, Gpu, Nvml
from tests.machines import CARDS, PYTHON, causes, commands, report_on

PIP = f"{PYTHON} -m pip install"
BNB_044 = {
    "packages": {"bitsandbytes": "0.44.1"},
    "shipped_bnb_libraries": ("libbitsandbytes_cuda121.so", "libbitsandbytes_cuda118.so", "libbitsandbytes_cpu.so"),
}
CARD_ON_THE_BUS = (PciDevice("nvidia", "2330"),)


@pytest.mark.parametrize(
    ("card", "driver", "torch", "expected"),
    [
        ("L4", "535.104.05", "2.8.0+cu128", []),
        ("P100", "580.65.06", "2.11.0+cu130", ["torch.arch-unsupported"]),
        ("V100", "580.65.06", "2.11.0+cu130", ["torch.arch-unsupported"]),
        ("V100", "535.104.05", "2.11.0+cu130", ["torch.arch-unsupported"]),
        ("V100", "580.65.06", "2.8.0+cu128", []),
        ("H100", "550.54.15", "2.13.0+cpu", ["torch.cpu-build"]),
        ("H100", "550.54.15", "2.0.1+cu117", ["torch.arch-unsupported"]),
        ("H100", "550.54.15", "2.11.0+cu130", ["driver.too-old"]),
        ("A100", "470.82.01", "2.3.1+cu121", ["driver.too-old"]),
        ("A100", "620.70.06", "1.13.1+cu117", []),
        ("RTX 5090", "570.124.06", "2.6.0+cu124", ["torch.arch-unsupported"]),
        ("GB10", "580.65.06", "2.11.0+cu130", []),
        ("P100", "620.70.06", "3.4.0+cu131", []),  # Newer than the matrix, so unknown
        ("H100", "550.54.15", None, ["torch.missing"]),
    ],
)
def test_card_driver_and_torch(card, driver, torch, expected):
    assert causes(report_on(card, driver=driver, torch=torch)) == expected


@pytest.mark.parametrize(
    ("card", "driver", "torch", "packages", "expected"),
    [
        (
            "P100",
            "580.65.06",
            "2.11.0+cu130",
            {},
            '"torch==2.11.0+cu126" --index-url https://download.pytorch.org/whl/cu126',
        ),
        ("V100", "580.65.06", "2.16.0+cu132", {}, '"torch==2.10.0"'),
        ("H100", "580.65.06", "2.13.0+cpu", {}, '"torch===2.13.0"'),
        ("H100", "550.54.15", None, {}, '"torch==2.10.0"'),
        ("RTX 5090", "570.124.06", "2.6.0+cu124", {"torchvision": "0.21.0"}, '"torch==2.8.0" "torchvision==0.23.0"'),
        (
            "A100",
            "470.82.01",
            "2.3.1+cu121",
            {},
            '"torch==2.3.1+cu118" --index-url https://download.pytorch.org/whl/cu118',
        ),
    ],
)
def test_the_torch_fix_fits_the_card_and_the_driver(card, driver, torch, packages, expected):
    assert commands(report_on(card, driver=driver, torch=torch, packages=packages)) == [f"{PIP} {expected}"]


def test_the_torch_fix_fits_the_python():
    assert commands(report_on("A100", torch=None, python="3.8.18")) == [f'{PIP} "torch==2.4.1"']


def test_pypi_has_no_cuda_build_for_windows():
    report = report_on("L4", driver="581.57", torch="2.9.1+cpu", host={"system": "win32", "glibc": None})
    assert commands(report)[0].endswith("--index-url https://download.pytorch.org/whl/cu130")


def test_old_bitsandbytes_on_hopper_loses_only_int8():
    ran = {"outcome": "ok", "device": "cuda:0", "comparisons": (Comparison("product", 0.0, 0.01),)}
    runs = (
        Run("kernel.int8.matmul", "raised", "cuda:0", "Exception: cublasLt ran into an error!"),
        *(Run(probe, **ran) for probe in ("torch.context", "bnb.import", "kernel.nf4")),
    )
    report = report_on("H100", torch="2.3.1+cu121", **BNB_044, **live("H100", "2.3.1+cu121", runs))
    assert causes(report) == ["bnb.int8-unsupported"]
    assert commands(report) == [f'{PIP} "bitsandbytes==0.45.5"']
    status = {check.id: check.status for check in report.checks}
    assert (status["kernel.int8.matmul"], status["kernel.nf4"]) == ("fail", "pass")
    assert report.redacted().findings[0].fix.commands == ('python -m pip install "bitsandbytes==0.45.5"',)


def live(cards, torch, runs, architectures=("sm_80", "sm_90")):
    cuda = torch.partition("+cu")[2]
    return {
        "request": {"quick": False},
        "torch_import": TorchImport(torch, f"{cuda[:-1]}.{cuda[-1]}", architectures),
        "torch_devices": TorchDevices(tuple(Gpu(*CARDS[card]) for card in cards.split(","))),
        "runs": (Run("torch.import", "ok"), Run("torch.devices", "ok"), *runs),
    }


@pytest.mark.parametrize(("card", "expected"), [("H100", ["bnb.int8-unsupported"]), ("A100", []), ("GTX 1660", [])])
def test_int8_is_predicted_without_running(card, expected):
    assert causes(report_on(card, torch="2.3.1+cu121", **BNB_044)) == expected


def test_a_fault_that_outlives_the_first_fix_is_reported_too():
    report = report_on("H100", torch="2.0.1+cu117", packages={"bitsandbytes": "0.39.1", "scipy": "1.10.1"})
    assert causes(report) == ["torch.arch-unsupported", "bnb.int8-unsupported"]


@pytest.mark.parametrize(
    ("version", "shipped", "variables", "fix"),
    [
        ("0.45.5", "128", {}, None),
        ("0.45.5", "128", {"BNB_CUDA_VERSION": ""}, None),
        ("0.50.2", "126", {}, None),
        ("0.44.1", "125", {}, f'{PIP} "bitsandbytes==0.45.5"'),
        ("0.45.5", "128", {"BNB_CUDA_VERSION": "999"}, "unset BNB_CUDA_VERSION"),
        ("0.50.2", "128", {"BNB_CUDA_VERSION": ""}, "unset BNB_CUDA_VERSION"),
    ],
)
def test_the_library_that_bitsandbytes_picks(version, shipped, variables, fix):
    libraries = (f"libbitsandbytes_cuda{shipped}.so",)
    report = report_on(
        "A100", packages={"bitsandbytes": version}, shipped_bnb_libraries=libraries, host={"variables": variables}
    )
    assert causes(report) == (["bnb.no-binary"] if fix else [])
    assert not fix or commands(report) == [fix]


def test_bitsandbytes_that_fell_back_to_its_cpu_library_on_a_gpu():
    fell_back = BnbImport("libbitsandbytes_cpu.so")
    report = report_on("A100", torch="2.3.1+cu121", bnb_import=fell_back, **BNB_044, **live("A100", "2.3.1+cu121", ()))
    assert causes(report) == ["bnb.no-binary"]


@pytest.mark.parametrize(
    ("host", "torch", "expected", "advice"),
    [
        ({}, "2.8.0+cu128", [], "--require cuda"),
        (
            {"container": "docker", "variables": {"NVIDIA_VISIBLE_DEVICES": "all"}},
            "2.8.0+cu128",
            ["driver.missing"],
            "--gpus all",
        ),
        ({"container": "docker", "variables": {"NVIDIA_VISIBLE_DEVICES": "void"}}, "2.8.0+cu128", [], "--require"),
        ({"container": "docker", "pci": CARD_ON_THE_BUS}, "2.8.0+cu128", ["driver.missing"], "--gpus all"),
        ({"container": "docker", "pci": CARD_ON_THE_BUS, "nvidia_module": "550.54.15"}, "2.8.0+cpu", [], "--require"),
        ({"pci": CARD_ON_THE_BUS}, "2.8.0+cpu", ["driver.missing", "torch.cpu-build"], "Install the NVIDIA driver"),
        ({"variables": {"SLURM_JOB_GPUS": "0"}}, "2.8.0+cu128", ["driver.missing"], "driver"),
        ({"variables": {"SLURM_GPUS_ON_NODE": "0", "CUDA_VISIBLE_DEVICES": ""}}, "2.8.0+cu128", [], "--require"),
        ({"system": "darwin", "machine": "arm64", "glibc": None}, "2.8.0", [], "--require"),
    ],
)
def test_whether_a_gpu_is_expected(host, torch, expected, advice):
    report = report_on(torch=torch, host=host)
    assert causes(report) == expected
    assert causes(report, "warn") == ([] if expected else ["gpu.absent"])
    assert advice in report.findings[0].fix.text


def test_a_mismatch_outranks_missing():
    nvml = Nvml(CallError("nvmlInit", 18, "Driver/library version mismatch"))
    assert causes(report_on(nvml=nvml)) == ["driver.library-mismatch"]


def test_compat_libraries_raise_what_the_driver_serves():
    compat = CudaDriver(
        path="/usr/local/cuda/compat/libcuda.so.580", kind="compat", cuda_version="13.0", gpus=(Gpu(*CARDS["H100"]),)
    )
    assert causes(report_on("H100", driver="535.104.05", torch="2.11.0+cu130", cuda_driver=compat)) == []


def test_ptx_needs_a_driver_as_new_as_the_toolkit():
    only_ptx = live("H100", "2.8.0+cu128", (), ("sm_80", "compute_80"))
    assert causes(report_on("H100", driver="535.104.05", **only_ptx)) == ["driver.too-old"]
    assert causes(report_on("H100", driver="570.124.06", **only_ptx)) == []


def test_a_kernel_that_ran_outranks_the_list_of_architectures():
    ran = live("H100", "2.8.0+cu128", (Run("torch.context", "ok", "cuda:0"),), ("sm_80",))
    assert causes(report_on("H100", **ran)) == []


def test_one_cause_makes_skips_and_not_more_failures():
    broke = Run("torch.context", "raised", "cuda:0", "RuntimeError: CUDA error: no kernel image is available")
    report = report_on("V100", torch="2.11.0+cu130", **live("V100", "2.11.0+cu130", (broke,)))
    assert causes(report) == ["torch.arch-unsupported"]
    kernels = {(check.status, check.detail) for check in report.checks if check.id.startswith(("kernel", "collective"))}
    assert kernels == {("skip", "because of torch.arch-unsupported")}


@pytest.mark.parametrize(("busy", "severity"), [(1, "warn"), (2, "fail")])
def test_busy_cards_fail_only_when_all_are(busy, severity):
    error = "RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable"
    runs = [Run("torch.context", "raised" if index < busy else "ok", f"cuda:{index}", error) for index in range(2)]
    report = report_on("H100", "H100", **live("H100,H100", "2.8.0+cu128", runs))
    assert causes(report, severity) == ["gpu.busy"]


def test_triton_without_the_python_headers_only_warns():
    source = f"/{'deep/' * 80}triton/backends/nvidia/driver.c"
    printed = f"""{source}:5:10: fatal error: Python.h: No such file or directory
    5 | #include <Python.h>
      |          ^~~~~~~~~~
compilation terminated."""
    error = f"CalledProcessError: Command '['/usr/bin/gcc', '{source}', '-O3']' returned non-zero exit status 1."
    runs = (Run("torch.context", "ok", "cuda:0"), Run("kernel.triton", "raised", "cuda:0", error, output=printed))
    report = report_on("H100", **live("H100", "2.8.0+cu128", runs))
    assert (report.verdict, causes(report, "warn")) == ("pass", ["toolkit.host-compiler"])


def test_what_a_card_lacks_by_design_is_a_skip_with_its_reason():
    report = report_on("T4", **live("T4", "2.8.0+cu128", (Run("torch.context", "ok", "cuda:0"),), ("sm_75",)))
    bf16 = next(check for check in report.checks if check.id == "kernel.matmul.bf16")
    assert (bf16.status, bf16.detail) == ("skip", "needs compute capability 8.0 or later, and this card has 7.5")


def test_a_crash_of_the_driver_probe_warns_where_torch_sees_the_gpus():
    crash = Run("driver.api", "crashed", note="killed by SIGSEGV", stage="cuInit")
    report = report_on("H100", cuda_driver=None, **live("H100", "2.8.0+cu128", (crash,)))
    assert (report.verdict, causes(report, "warn")) == ("pass", ["driver.init-failed"])
    assert report.findings[0].evidence == ("killed by SIGSEGV (stage: cuInit)",)


@pytest.mark.parametrize(("version", "expected"), [("9.1.0", []), ("9.5.1", ["library.shadowed"])])
def test_a_system_library_that_displaces_the_wheels(version, expected):
    report = report_on(
        "A100",
        packages={"nvidia-cudnn-cu12": "9.1.0.70"},
        libraries=(LoadedLibrary("cudnn", "/opt/cudnn/libcudnn.so.9", version),),
        **live("A100", "2.8.0+cu128", (Run("library.loaded", "ok"),)),
    )
    assert causes(report, "warn") == expected


@pytest.mark.parametrize(("torch", "expected"), [("2.2.2+cu121", ["torch.numpy-abi"]), ("2.3.0+cu121", [])])
def test_numpy_2(torch, expected):
    assert causes(report_on("A100", torch=torch, packages={"numpy": "2.1.0"})) == expected


@pytest.mark.parametrize(
    ("python", "installer", "expected"),
    [
        ({"made_by_uv": True}, "uv", [f'uv pip install --python {PYTHON} "numpy==1.26.4"']),
        ({"kind": "conda"}, "conda", ['conda install -y -p /srv/job -c conda-forge "numpy=1.26.4"']),
        ({}, None, [f"{PYTHON} -m ensurepip", f'{PIP} "numpy==1.26.4"']),
    ],
)
def test_fixes_use_an_installer_that_the_environment_has(python, installer, expected):
    from msgspec.structs import replace

    from tests.machines import MATRIX, facts, judge

    interpreter = Interpreter(
        **{"executable": PYTHON, "version": "3.11.7", "prefix": "/srv/job", "kind": "venv", **python}
    )
    machine = facts(torch="2.2.2+cpu", host={"installers": (installer,) if installer else ()})
    observed = replace(machine, python=interpreter, packages={"numpy": Package("2.1.0", installer)})
    assert commands(judge(observed, MATRIX)) == expected


@pytest.mark.parametrize(
    ("cards", "request_", "expected"),
    [
        ((), {"require": ("cuda",)}, ["driver.missing"]),
        (("H100",), {"require": ("cuda", "gpus=1", "torch>=2.4")}, []),
        (("H100",), {"require": ("gpus=8",)}, ["gpu.absent"]),
        (("H100",), {"require": ("hpu",)}, ["hpu.device-unavailable", "torch.cpu-build"]),
        (("H100",), {"require": ("bitsandbytes>=0.45",)}, ["package.missing"]),
        (("H100",), {"require": ("torch>=2.9",), "only": ("driver",)}, ["package.missing"]),
        ((), {"strict": True}, ["gpu.absent"]),
        ((), {"strict": True, "ignore": ("gpu.absent",)}, []),
        (("P100",), {"ignore": ("torch.arch-unsupported",)}, []),
        (("P100",), {"skip": ("torch.arch",)}, []),
        (("P100",), {"only": ("driver",)}, []),
        (("P100",), {"only": ("kernel.sdpa",)}, ["torch.arch-unsupported"]),
    ],
)
def test_options(cards, request_, expected):
    assert causes(report_on(*cards, request=request_)) == expected


@pytest.mark.parametrize(
    ("cards", "host", "severity"),
    [
        ("A100", {"wsl": True}, "warn"),
        ("A100", {"kernel": "6.8.12-tegra"}, "warn"),
        ("A100", {}, "fail"),
        ("A100,A100", {"wsl": True}, "fail"),
    ],
)
def test_one_gpu_on_wsl_or_a_jetson_works_without_nccl(cards, host, severity):
    error = "DistBackendError: NCCL error: unhandled system error"
    runs = [Run("collective.broadcast", "raised", f"cuda:{n}", error) for n in range(len(cards.split(",")))]
    report = report_on(*cards.split(","), host=host, **live(cards, "2.8.0+cu128", runs))
    assert [finding.severity for finding in report.findings] == [severity]


def test_triton_without_a_libcuda_to_link_is_given_the_link():
    run = Run("kernel.triton", "raised", "cuda:0", "CalledProcessError: gcc", output="ld: cannot find -lcuda")
    driver = CudaDriver(folder="/usr/lib64", kind="real", cuda_version="13.0", gpus=(Gpu(*CARDS["A100"]),))
    report = report_on("A100", cuda_driver=driver, **live("A100", "2.8.0+cu128", [run]))
    assert (causes(report), causes(report, "warn")) == ([], ["toolkit.host-compiler"])
    assert commands(report) == ["sudo ln -sf libcuda.so.1 /usr/lib64/libcuda.so && sudo ldconfig /usr/lib64"]
