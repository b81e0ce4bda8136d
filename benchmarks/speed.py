"""envdoctor beside every peer, on the same installs. Usage: python benchmarks/speed.py CUDA_PYTHON [CPU_PYTHON]

CUDA_PYTHON has a full CUDA install of torch, with pip. CPU_PYTHON, by default this one, has torch and bitsandbytes.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import peers
from timing import DOCTOR, Command, compare, kernels_run, time_in_turn

import envdoctor

OPTIMIZER = '[[[], "optimizer_step"]]'
LIBRARIES = "click, msgspec, subprocess, tomli"
FRAME = '  File "/srv/.venv/lib/python3.11/site-packages/torch/nn/modules/module.py", line 1, in _call_impl\n'
TICKET = FRAME * 150 + "RuntimeError: CUDA error: device-side assert triggered\n"
PASTE = "PyTorch version: 2.0.1+cu117\nGPU models and configuration: GPU 0: NVIDIA H100\n"


def of_the_peers(python: str, folder: Path) -> dict[str, Command]:
    commands: dict[str, Command] = {name: [python, "-m", module] for name, module in peers.BUILT_IN.items()}
    for peer in peers.PEERS:
        if installed := peers.install(peer, python, folder):
            print(f"  {peer.package} {peers.version(peer, installed)}")
            commands[peer.package] = peers.command(peer, python, installed)
    return commands


def quick(python: str, folder: Path) -> None:
    for number in range(1000):
        metadata = folder / f"many/package{number}-1.0.dist-info"
        metadata.mkdir(parents=True)
        (metadata.parent / f"package{number}").mkdir()
        (metadata.parent / f"package{number}/__init__.py").touch()
        for name, text in {"METADATA": "Name: x\n" * 999, "WHEEL": "Tag: py3-none-any\n", "INSTALLER": "pip\n"}.items():
            (metadata / name).write_text(text)
    check = [DOCTOR, "check", "--quick", "--python", python]
    ours = {
        "quick": check,
        "quick, for an H100": [*check, "--for-gpu", "H100"],
        "quick, 1,000 more packages": ["env", f"PYTHONPATH={folder}/many", *check],
        "quick, from Python": [sys.executable, "-c", f"import envdoctor; envdoctor.check({python!r}, quick=True)"],
    }
    times = time_in_turn(ours | of_the_peers(python, folder), rounds=5)
    for name in ("quick", "quick, for an H100", "quick, from Python"):
        compare(times, name, ["collect_env"], 1 / 8)
        compare(times, name, ["rigsolve"], 0.5)
    compare(times, "quick, 1,000 more packages", ["quick"], 1.5)


def full(python: str, folder: Path) -> None:
    bare = [
        python,
        Path(__file__).resolve().with_name("bare_stack.py"),
        OPTIMIZER,
        *kernels_run(envdoctor.check(python)),
    ]
    subprocess.run(bare, check=True)  # A floor that crashed early would look fast
    ours = {
        "check": [DOCTOR, "check", "--python", python],
        "check, from Python": [sys.executable, "-c", f"import envdoctor; envdoctor.check({python!r})"],
        "bare kernels": bare,
        "quick": [DOCTOR, "check", "--quick", "--python", python],
        "importing its libraries": [sys.executable, "-c", f"import os, {LIBRARIES}; os._exit(0)"],
    }
    theirs = {
        name: command
        for name, command in of_the_peers(python, folder).items()
        if name in (*peers.BUILT_IN, "preflight-gpu", "rigsolve")
    }
    times = time_in_turn(ours | theirs, rounds=15)
    for name in ("check", "check, from Python"):
        compare(times, name, list(peers.BUILT_IN), 0.5)
        compare(times, name, ["preflight-gpu"], 0.5)
        compare(times, name, ["bare kernels"], 1.15)
    for name in ("quick", "importing its libraries"):
        compare(times, name, ["rigsolve"], 0.5)


def light(pythons: list[str], folder: Path) -> None:
    reports = [folder / "a.json", folder / "b.json"]
    for python, report in zip(pythons, reports, strict=True):
        subprocess.run([DOCTOR, "check", "--python", python, "--output", report], stdout=subprocess.DEVNULL)
    (folder / "ticket").write_text(TICKET)
    (folder / "paste").write_text(PASTE + TICKET)
    ours: dict[str, Command] = {
        "--help": [DOCTOR, "--help"],
        "list": [DOCTOR, "list"],
        "diff": [DOCTOR, "diff", *reports],
        "check --from": [DOCTOR, "check", "--from", reports[0]],
        "explain": [DOCTOR, "explain", folder / "ticket"],
        "explain, with pasted collect_env": [DOCTOR, "explain", folder / "paste"],
    }
    times = time_in_turn({"imports": [sys.executable, "-c", "import click, rich.console"], **ours}, rounds=21)
    for name in ours:
        compare(times, name, ["imports"], 1.5)


cuda_python, cpu_python = [*sys.argv[1:], sys.executable][:2]
with tempfile.TemporaryDirectory() as scratch:
    quick(cuda_python, Path(scratch))
    full(cpu_python, Path(scratch))
    light([cuda_python, cpu_python], Path(scratch))
