"""The check of a whole ML stack. Usage: python benchmarks/stack.py PYTHON [ROUNDS]

PYTHON has a healthy stack with torch, bitsandbytes, transformers, accelerate and pip.
"""

import json
import subprocess
import sys
from pathlib import Path

from timing import DOCTOR, Command, compare, kernels_run, time_in_turn

import envdoctor
from envdoctor.model.context import Context
from envdoctor.packages.stack.import_facts import ImportFacts
from envdoctor.packages.stack.import_plan import jobs_for
from envdoctor.probes.packages import graph_of


def bare_script(python: str) -> Command:
    report = envdoctor.check(python)
    imported, interpreter = ImportFacts.of(report.facts).stack_imports, report.facts.python
    assert report.passed and imported and interpreter
    print(f"  {len(report.facts.packages)} packages, of which {len(imported.packages)} are imported")
    jobs = jobs_for(Context(report.facts, report.matrix), graph_of(interpreter.search_path), imported.packages)
    working = (task for job in jobs for task in (*job.shared, *job.own))
    skipped = {each.package for each in imported.failed}
    tasks = [((*task.imports, *task.entry_points), task.use) for task in working if task.package not in skipped]
    command = [python, Path(__file__).resolve().with_name("bare_stack.py"), json.dumps(tasks), *kernels_run(report)]
    subprocess.run(command, check=True, capture_output=True)  # A floor that crashed early would look fast
    return command


python, rounds = [*sys.argv[1:], "5"][:2]
programs = Path(python).parent
tools: dict[str, Command] = {
    "collect_env": [python, "-m", "torch.utils.collect_env"],
    "python -m bitsandbytes": [python, "-m", "bitsandbytes"],
    "transformers env": [programs / "transformers", "env"],
    "accelerate env": [programs / "accelerate", "env"],
    "pip check": [python, "-m", "pip", "check"],
}
ours: dict[str, Command] = {
    "check": [DOCTOR, "check", "--python", python],
    "bare script": bare_script(python),
    "quick": [DOCTOR, "check", "--quick", "--python", python],
}
times = time_in_turn(ours | tools, int(rounds))
compare(times, "check", ["bare script"], 1.15)
compare(times, "check", list(tools), 0.5)
compare(times, "quick", ["collect_env"], 0.1)
