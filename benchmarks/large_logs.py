"""`explain` on a 1 GB training log, one enormous line, a million repeats of one error, and a million tracebacks."""

import random
import sys
import tempfile
from pathlib import Path

from timing import ratio, time_in_turn

ERROR = "Indexing.cu:1289: indexSelectLargeIndex: block: [%d,0,0], thread: [%d,0,0] Assertion `srcIndex < srcSelectDimSize` failed.\n"
TRACEBACK = """Traceback (most recent call last):
  File "/venv/lib/python3.11/site-packages/peft/model.py", line 7, in <module>
    from transformers import Gone
ImportError: cannot import name 'Gone%s' from 'transformers'
"""
generator = random.Random(0)
steps = "".join(
    f"2026-04-02 16:24:{step % 60:02},697 [rank{step % 8}] INFO step {step} | loss {generator.random():.4f} | "
    f"lr 3.0e-05 | error rate {generator.random():.3f} | CUDA memory {step % 70} GiB\n"
    for step in range(8000)
)
contents = {
    "1 GB log": [steps] * (10**9 // len(steps)) + [ERROR % (1, 1)],
    "1 GB line": [steps.replace("\n", " ")] * (10**9 // len(steps)) + [ERROR % (1, 1)],
    "a million repeats": ["".join(ERROR % divmod(number, 128) for number in range(1000))] * 1000,
    "a million tracebacks": ["".join(TRACEBACK % chr(0x4E00 + number) for number in range(1000))] * 1000,
}
with tempfile.TemporaryDirectory() as folder:
    for name, parts in contents.items():
        with open(Path(folder, name), "w") as file:
            file.writelines(parts)
    doctor = Path(sys.executable).with_name("envdoctor")
    loop = [sys.executable, "-c", "import sys\nfor line in open(sys.argv[1]): pass", Path(folder, "1 GB log")]
    times = time_in_turn({"bare loop": loop} | {name: [doctor, "explain", Path(folder, name)] for name in contents}, 3)
for name in contents:
    ratio(f"{name} / a bare loop over the 1 GB log", times[name].seconds / times["bare loop"].seconds, 5)
ratio("peak MB", max(times[name].megabytes for name in contents), 150)
