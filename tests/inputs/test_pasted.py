import subprocess
import sys
import time

import pytest

from envdoctor.frameworks.torch.facts import TorchBuild
from envdoctor.inputs.pasted import read_pasted
from envdoctor.inputs.pasted.tool_output import facts_of, take_notes
from envdoctor.inputs.report_file import encode
from envdoctor.model.facts import Interpreter, Package, Platform, Request
from envdoctor.model.observations import ALL_OBSERVATIONS
from envdoctor.registry.matrix_file import load_matrix
from envdoctor.render import markdown, terminal
from envdoctor.vendors.nvidia.facts import Gpu, Nvml
from tests.machines import Facts, judge


def smi(name="NVIDIA H100 PCIe", banner="Driver Version: 535.104.05   CUDA Version: 12.2"):
    return f"| NVIDIA-SMI 535.104.05   {banner}  |\n|   0  {name}    Off | 00000000:01:00.0 Off |   0 |\n"


def collect_env(torch="2.1.2+cu121", cuda="12.1", available="True", gpu="GPU 0: Tesla T4", driver="535.54.03"):
    return (
        f"PyTorch version     : {torch}\nCUDA used to build PyTorch: {cuda}\nPython version: 3.10.12\n"
        f"Is CUDA available: {available}\nGPU models and configuration: {gpu}\nNvidia driver version: {driver}\n"
    )


HL_SMI = "| HL-SMI Version:   hl-1.18.0-fw-53.1.1.1 |\n| Driver Version:    1.18.0-ee698fb |\n"
VALIDATED = "optimum-habana v1.9.0 has been validated for SynapseAI v1.13.0 but the driver version is v1.16.0, this\n"
ARCH, INT8, GAUDI = "fail torch.arch-unsupported", "fail bnb.int8-unsupported", "fail hpu.version-mismatch"
PASTES = [
    (smi(), []),
    (smi() + "torch    2.0.1+cu117", [ARCH]),
    (smi() + "torch==2.0.1", []),
    (smi() + "torch==2.0.1\nnvidia-cuda-runtime-cu11==11.7.99", [ARCH]),
    (smi() + "torch==2.0.1+cu117\ntorch==2.1.2+cu121", []),
    (smi() + "Collecting torch==2.0.1+cu117\nfoo 1.0 requires bitsandbytes==0.41.0", []),
    (smi() + "Name: bitsandbytes\nVersion: 0.41.1", [INT8]),
    (smi() + "pytorch   2.1.0   py3.10_cpu_0   pytorch", ["fail torch.cpu-build"]),
    (smi(banner="KMD Version: 535.104.05  CUDA UMD Version: 12.2") + "torch==2.9.0+cu130", ["fail driver.too-old"]),
    (smi("NVIDIA GeForce ...") + "torch==2.0.1+cu117", []),
    (smi() + "RUN pip install \\\n  torch==2.0.1 --index-url https://download.pytorch.org/whl/cu117", [ARCH]),
    (smi() + "#RUN pip install bitsandbytes==0.41.1\n# RUN pip install bitsandbytes==0.41.1", []),
    (collect_env(), []),
    (collect_env(driver="470.82.01"), []),
    (collect_env(driver="470.82.01", available="False"), ["fail driver.too-old"]),
    (collect_env(available="False", gpu="No CUDA", driver="No CUDA"), ["warn driver.missing"]),
    (collect_env("2.1.2+cpu", "None", "False", "No CUDA", "No CUDA"), []),
    (collect_env() + "[pip3] numpy==2.0.1", ["fail torch.numpy-abi"]),
    ("torch==2.4.0\ntorchvision==0.17.0", ["warn torch.companion-mismatch"]),
    ("nvidia-nccl-cu12==2.27.5\nnvidia-nccl-cu13==2.28.9", ["warn library.shadowed"]),
    ("CUDA SETUP: Highest compute capability among GPUs detected: 9.0\nbitsandbytes 0.39.0", [INT8]),
    (smi() + "=== bitsandbytes v0.47.0 ===\nPyTorch: 2.6.0\n  CUDA: N/A\nRelated packages:", ["fail torch.cpu-build"]),
    (collect_env("1.9.0+cu102", "10.2", gpu="GPU 0: NVIDIA A40"), ["warn torch.arch-unsupported"]),
    (HL_SMI, []),
    (HL_SMI + "torch==2.4.0+cpu", []),
    (HL_SMI + "FROM vault.habana.ai/gaudi-docker/1.15.1/ubuntu22.04/habanalabs/pytorch-installer-2.2.0", [GAUDI]),
    (VALIDATED, [GAUDI]),
    (smi() + "bitsandbytes==0.45.5", []),
    (smi() + "pytorch 1.0.2", []),
    (smi() + "pytorch   2.0.1   py3.10_cuda11.7_cudnn8.5.0_0   pytorch", []),
    (smi(banner="Driver Version: 390.157") + "torch==2.1.2+cu121", []),
    (collect_env(driver="390.157", available="False"), ["fail driver.too-old"]),
    (collect_env() + "pytorch   2.1.0   py3.10_cpu_0   pytorch", []),
    (smi() + "torch==2.0.1+cu117\ntorchvision==0.17.0", [ARCH]),
    ("torch==2.4.0+cu121\ntorchvision==0.19.0+cu118", ["warn torch.companion-mismatch"]),
    (HL_SMI + smi() + "torch==2.4.0+cpu", []),
    (HL_SMI + collect_env(available="False", gpu="No CUDA", driver="No CUDA"), []),
    (HL_SMI + "torch==2.4.0+cpu\nhabana-torch-plugin==1.18.0.524", []),
    (HL_SMI + "torch==2.4.0+cpu\nhabana-torch-plugin==1.18.0.524\nENV PT_HPU_LAZY_MODE=1", [GAUDI]),
]
PREFIXES = ["", "> ", "[rank0]: ", "2024-05-01T10:00:00.123Z "]


def prefixed(text, prefix):
    return "\n".join(prefix + line for line in text.split("\n"))


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize(("text", "expected"), PASTES)
def test_only_what_a_paste_establishes_is_found(text, expected, prefix):
    findings = read_pasted(prefixed(text, prefix)).findings
    assert [f"{finding.severity} {finding.cause}" for finding in findings] == expected
    commands = [command for finding in findings for command in finding.fix.commands]
    assert all(command.startswith("python -m pip ") for command in commands if "pip" in command)


@pytest.mark.parametrize(
    ("name", "expected"), [("NVIDIA A100-SXM...", ("8.0",)), ("NVIDIA A10...", ()), ("NVIDIA GeForce ...", ())]
)
def test_a_cut_name_is_known_only_by_its_whole_words(name, expected):
    assert read_pasted(smi(name)).capabilities == expected


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize(
    "render",
    [
        encode,
        markdown.render_report,
        lambda report: terminal.render_report(report, terminal.Screen()),
        lambda report: terminal.render_report(report, terminal.Screen(width=40, unicode=False)),
    ],
)
def test_our_own_report_keeps_its_findings(render, prefix):
    facts = Facts(
        request=Request(quick=True),
        python=Interpreter("/env/bin/python", "3.10.0", "/env", "venv"),
        packages={"bitsandbytes": Package("0.41.1")},
        nvml=Nvml(driver_version="535.54.03", gpus=(Gpu("H100", "9.0"),)),
        torch_build=TorchBuild("2.0.1+cu117", "11.7"),
    )
    report = judge(facts, load_matrix())
    read = read_pasted(prefixed(f"It says:\n{render(report)}\nWhy?", prefix)).findings
    assert read
    assert [(f.cause, f.severity, f.summary) for f in read] == [
        (f.cause, f.severity, f.summary) for f in report.findings
    ]


def test_the_type_of_the_facts_does_not_depend_on_what_was_imported():
    code = (
        "import importlib, pkgutil, envdoctor; from envdoctor.registry.composition import facts_type\n"
        "first = facts_type()\n"
        "for found in pkgutil.walk_packages(envdoctor.__path__, 'envdoctor.'):\n"
        "    if not found.name.startswith(('envdoctor.probes.', 'envdoctor.__main__')):\n"
        "        importlib.import_module(found.name)\n"
        "assert facts_type() is first, set(facts_type().section_types) - set(first.section_types)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_paste_yields_only_the_facts_that_it_shows():
    matrix = load_matrix()
    assert facts_of(take_notes(collect_env(), matrix), matrix) == Facts(
        unobserved=ALL_OBSERVATIONS,
        platform=Platform(python_version="3.10.12"),
        packages={"torch": Package("2.1.2+cu121")},
        nvml=Nvml(driver_version="535.54.03", gpus=(Gpu("Tesla T4", "7.5"),)),
        cuda_available=True,
        torch_build=TorchBuild("2.1.2+cu121", "12.1"),
    )


def test_two_machines_give_their_architectures_and_no_finding():
    pasted = read_pasted(smi() + smi("Tesla T4", "Driver Version: 470.82.01") + "torch==2.0.1+cu117")
    assert (pasted.findings, pasted.capabilities) == ((), ("9.0", "7.5"))


@pytest.mark.parametrize(("python", "torch"), [("3.10.12", "2.8."), ("3.14.0", "2.9.")])
def test_a_fix_suits_the_pasted_python(python, torch):
    text = collect_env("2.6.0+cu124", "12.4", gpu="GPU 0: NVIDIA GeForce RTX 5090", driver="575.57.08")
    (finding,) = read_pasted(text.replace("3.10.12", python)).findings
    assert f"Install torch {torch}" in finding.fix.text


def test_a_plain_log_loads_no_rules():
    code = (
        "import sys; from envdoctor.inputs.pasted import read_pasted; assert read_pasted('torch: loss 0.3') is None; "
        "assert not {'envdoctor.judging.rules', 'envdoctor.packages.tables'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "piece", [" ", "1", "{", "| 0 ", "torch==1.", "NVIDIA-SMI ", "RUN pip install ", "### Problem: "]
)
def test_one_enormous_line_is_quick(piece):
    start = time.process_time()
    read_pasted('envdoctor: "facts"\n' + collect_env() + HL_SMI + piece * (2_000_000 // len(piece)))
    assert time.process_time() - start < 10
