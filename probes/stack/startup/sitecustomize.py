"""Guards a Python that an imported package starts. It is found through PYTHONPATH."""

import os
import runpy

_guards = runpy.run_path(os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "guards.py"))
_guards["add_hook"](os.environ[_guards["VARIABLE"]])
