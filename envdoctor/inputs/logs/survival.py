"""Tells a traceback that ended the program from one that was caught and merely logged."""

import re
from typing import Literal

from envdoctor.inputs.logs.tracebacks import Traceback, exception_in

# "handled": the program said that it can do without, or ended later for another reason.
Fate = Literal["fatal", "survived", "handled"]

# Where a process or a thread begins. A caught exception's traceback begins at its `try` instead.
_ENTRY_FUNCTIONS = ("<module>", "<cell", "_run_module_as_main", "_bootstrap", "_bootstrap_inner")
_CAN_DO_WITHOUT = re.compile(r"(?i)fall(?:ing|s)? ?back|optional|\bignor(?:ed|ing)|\bskipping|continuing|disabling")
_LOW_LEVEL = re.compile(r"\b(?:WARN(?:ING)?|INFO|DEBUG)\b|Warning:")
_PROGRESS = re.compile(r"(?i)\b(?:step|epoch|iter(?:ation)?|loss)\b\W{1,4}\d|\d ?(?:it/s|s/it)")
_SUCCESS = re.compile(
    r"(?i)\b(?:training|startup|job|run) (?:is )?(?:complete|finished|done)|starting server|running on (?:local|http)"
)
_ENDING = re.compile(r"(?i)\bfailed|\bdied\b|exit ?(?:code|status)|terminated")
_PROGRESS_LINES = 2  # One may be a bar that is drawn for the last time


def fate_of(traceback: Traceback) -> Fate:
    last = traceback.chain[-1]
    from_the_top = bool(last.frames) and last.frames[0].function in _ENTRY_FUNCTIONS
    lead = traceback.chain[0].lead
    is_excused = any(map(_CAN_DO_WITHOUT.search, [lead, *traceback.following[:1]]))
    if is_excused and not from_the_top:
        return "handled"
    # The lines before a traceback from the top are the program's last words, and not its heading.
    went_on = bool(_LOW_LEVEL.search(last.lead.rpartition("\n")[2] if from_the_top else lead))
    progress = 0
    for line in traceback.following:
        progress += bool(_PROGRESS.search(line))
        went_on = went_on or progress >= _PROGRESS_LINES or bool(_SUCCESS.search(line))
        later = exception_in(line)
        if later and later["kind"] != last.kind:
            if went_on or (
                last.is_whole and not from_the_top and not _ENDING.search(line.replace("Failed", " failed"))
            ):
                return "handled"
            break
    if not went_on:
        return "fatal"
    return "handled" if is_excused else "survived"
