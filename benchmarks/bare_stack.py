"""The floor for a whole stack: the same imports and uses in this one process, and then bare_kernels.py.

Its first argument is the list of tasks, as JSON.
"""

import gc
import json
import runpy
import sys
from importlib import import_module
from pathlib import Path

gc.disable()
sys.path.append(str(Path(__file__).parent.parent))

from envdoctor.probes.stack import uses  # noqa: E402

for targets, use in json.loads(sys.argv.pop(1)):
    for module, _, name in (target.partition(":") for target in targets):
        getattr(import_module(module), name or "__name__", None)
    if use:
        getattr(uses, use)()
runpy.run_path(str(Path(__file__).with_name("bare_kernels.py")))
