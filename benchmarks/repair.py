"""What a repair costs, in full checks. Usage: python benchmarks/repair.py ENVIRONMENT...

Each environment is broken, and is left so: every repair is undone. The first round fills uv's cache, so the figures
leave out downloads.
"""

import statistics
import subprocess
import sys

from timing import DOCTOR, ratio, time_once

ROUNDS = 2

for environment in sys.argv[1:]:
    target = ["--python", environment, "--ignore", "torch.missing"]
    ratios = []
    for _ in range(ROUNDS + 1):
        repair = time_once([DOCTOR, "fix", "--yes", *target])
        check = time_once([DOCTOR, "check", *target])  # Of the repaired stack, since a broken import ends early
        subprocess.run([DOCTOR, "fix", "--undo", *target], check=True, stdout=subprocess.DEVNULL)
        ratios.append(repair.seconds / check.seconds)
    ratio(f"{environment}: {repair.seconds:.1f} s / {check.seconds:.1f} s", statistics.mean(ratios[1:]), 5)
