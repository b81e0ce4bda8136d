"""`envdoctor.explain()`: what the command does, short of printing."""

import os
import warnings
from collections.abc import Iterable

from envdoctor.errors import UsageError
from envdoctor.inputs.logs.explanation import Analysis, analyse_files, analyse_text
from envdoctor.inputs.report_file import as_json
from envdoctor.registry.plugins import plugins_loaded
from envdoctor.render.explanation import as_markdown

Path = str | os.PathLike[str]
_PLUGIN_TIMEOUT = 30.0


class LogReport:
    """What a log shows. Its fields hold the log's own words; `to_json` and `to_markdown` are safe to post."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        explanation = analysis.explanation(redact=False)
        self.findings = explanation.findings
        self.followed = explanation.followed
        self.is_empty = explanation.is_empty

    def __repr__(self) -> str:
        return f"LogReport(causes={[finding.cause for finding in self.findings]})"

    def to_json(self, *, redact: bool = True) -> str:
        return as_json(self._analysis.explanation(redact=redact))

    def to_markdown(self, *, redact: bool = True) -> str:
        return as_markdown(self._analysis.explanation(redact=redact))


def explain(*paths: Path, text: str | None = None, probes: Iterable[Path] = ()) -> LogReport:
    """Name the root cause in the logs at `paths`, which may be folders, or in a log's `text`.

    A log that shows nothing gives a report without findings. UsageError is for a wrong call or an unreadable file.
    """
    if bool(paths) == (text is not None):
        raise UsageError("explain() takes either paths or text=")
    if not isinstance(text, str | None) or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise UsageError("explain() takes each path as an argument of its own, and text= as a str")
    files = [os.fspath(path) for path in paths]
    if any(("\n" in file or "\0" in file) and not os.path.exists(file) for file in files):
        raise UsageError("explain() takes paths; give a log's text as text=")
    with plugins_loaded([os.fspath(file) for file in probes], _PLUGIN_TIMEOUT) as plugins:
        for run in plugins.failures:
            warnings.warn(f"{run.probe} could not be loaded: {run.note}", stacklevel=2)
        return LogReport(analyse_files(files) if text is None else analyse_text(text))
