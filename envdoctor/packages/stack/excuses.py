"""An import that fails only for want of a GPU, a display, an account or the network says nothing of the install."""

import re

from envdoctor.judging.blame import Blame
from envdoctor.judging.presence import visible_devices
from envdoctor.model.context import Context
from envdoctor.model.facts import Run
from envdoctor.packages.stack.import_facts import FailedImport

_LAST_LINES = 3
_SLIPS = ("AttributeError", "NameError", "TypeError", "SyntaxError")  # Their words are the code's names, not its wants
_CAUSES_OF_NO_GPU = ("driver.", "gpu.", "hpu.device-unavailable")
_LIBRARIES_OF_A_DRIVER = re.compile(r"lib(cuda|nvcuvid|nvoptix|nvidia-[\w-]+|hlml|hl-thunk)\.so|nvcuda\.dll")
_NO_GPU = re.compile(
    r"\b(no|without|requires?|needs?)\b[^.\n]{0,40}\b(gpus?|cuda|nvidia|accelerators?|active drivers)\b"
    r"|\b(gpus?|cuda|nvml|nvidia)\b[^.\n]{0,40}\b(not (be )?(available|found|enabled|loaded)|unavailable|is required)"
    r"|0 active drivers|not compiled with cuda|cuInit|cudaError(NoDevice|InsufficientDriver)",
    re.IGNORECASE,
)
_OTHER_WANTS = {
    "a display": re.compile(r"\bDISPLAY\b|(?i:\b(no|open|connect to|bad) display|X (server|connection)|xauthority)"),
    "an account": re.compile(
        r"(?i)credential|api[ _-]?(key|token)|(access|auth)[ _-]token|authenticat|\blog(ged)?[ -]?in\b|kaggle\.json"
        r"|licen[sc]e (key|file|server)"
    ),
    "the network": re.compile(r"(?i)offline ?mode|network is unreachable|name resolution|urlopen error|max retries"),
}


def excuse_for(context: Context, failed: FailedImport, blame: Blame | None) -> str | None:
    """What the import lacked, if that is no fault of the install's."""
    if failed.denied:
        return failed.denied
    errors = failed.failure.chain if failed.failure else ()
    said = (f"{error.kind}: {error.message}" for error in errors if error.kind not in _SLIPS)
    text = "\n".join(said) if errors else _last_words(failed.run)
    has_no_gpu = not visible_devices(context)
    if has_no_gpu and _LIBRARIES_OF_A_DRIVER.search(text):
        return "a GPU"
    if blame and blame.cause.startswith(_CAUSES_OF_NO_GPU):  # With a GPU, the driver's own checks tell
        return "a GPU" if has_no_gpu or blame.cause in ("gpu.busy", "gpu.out-of-memory") else None
    if blame and (blame.lacking or not blame.cause.startswith("package.")) and blame.cause != "torch.cpu-build":
        return None
    if errors and errors[0].kind == "SystemExit":  # It printed its reason
        text += "\n".join((failed.failure.output if failed.failure else "").splitlines()[-_LAST_LINES:])
    if has_no_gpu and _NO_GPU.search(text):
        return "a GPU"
    return next((want for want, pattern in _OTHER_WANTS.items() if pattern.search(text)), None)


def _last_words(run: Run) -> str:
    """Native code that gives up says why, and exits or aborts. What came before another crash or a hang is a banner."""
    gave_up = "exited with status" in run.note or "SIGABRT" in run.note
    lines = run.output.partition("Fatal Python error:")[0].strip().splitlines()
    return "\n".join(lines[-_LAST_LINES * 2 :]) if gave_up else ""
