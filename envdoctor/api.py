"""`envdoctor.check()`: what the command does, short of printing."""

import contextlib
import math
import os
from collections.abc import Callable, Iterable
from functools import partial

from msgspec.structs import astuple

from envdoctor.errors import UsageError
from envdoctor.judging.judgement import judge, why_nothing_was_checked
from envdoctor.judging.rules.requirements import validate_requirements
from envdoctor.judging.selection import Selection
from envdoctor.judging.targets import validate_targets, with_drivers
from envdoctor.model.facts import Facts, Request
from envdoctor.model.imports import CodeImport
from envdoctor.model.matrix import Matrix
from envdoctor.model.report import Judgement
from envdoctor.registry.composition import make_facts
from envdoctor.registry.discovery import built_in_frameworks
from envdoctor.registry.lookup import frameworks, importers, install_readers, vendors
from envdoctor.registry.matrix_file import load_matrix, read_site_matrix
from envdoctor.registry.plugins import plugins_loaded
from envdoctor.runner.examination import examine, start_interpreter
from envdoctor.runner.interpreter import choose_interpreter
from envdoctor.runner.observers import Observers
from envdoctor.runner.recorder import Progress

Path = str | os.PathLike[str]
Words = str | Iterable[str]
DEFAULT_TIMEOUT = 120.0  # A first import of torch from a network disk can take a minute
_LONGEST_TIMEOUT = 86400


class Report(Judgement, frozen=True):
    """A judgement, with the ways to make it safe to post and to write it out."""

    @classmethod
    def of(cls, judgement: Judgement) -> "Report":
        return cls(*astuple(judgement))

    def __repr__(self) -> str:
        return f"Report(verdict={self.verdict!r}, causes={[finding.cause for finding in self.findings]})"

    def redacted(self) -> "Report":
        """A copy that is safe to post, with the same verdict, causes, severities and statuses."""
        from envdoctor.redaction.reports import redact_report

        return self.of(redact_report(self))

    def to_json(self, *, redact: bool = True) -> str:
        from envdoctor.inputs.report_file import encode

        return encode(self.redacted() if redact else self)

    def to_markdown(self, *, redact: bool = True) -> str:
        from envdoctor.render.markdown import render_report

        return render_report(self.redacted() if redact else self)


def check(
    python: Path | None = None,
    *,
    quick: bool = False,
    build: bool = False,
    for_gpu: Words = (),
    for_driver: Words | None = None,
    for_code: Path | Iterable[Path] = (),
    require: Words = (),
    only: Words = (),
    skip: Words = (),
    ignore: Words = (),
    strict: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
    matrix: Path | None = None,
    probes: Iterable[Path] = (),
    from_report: Path | None = None,
    distributed: bool = False,
    prefer_caller: bool = True,
    progress: Progress | None = None,
    deliver: Callable[[Report], None] = lambda report: None,
) -> Report:
    """Examine an environment, or judge a saved report again. The arguments are the options of `envdoctor check`.

    A broken stack gives a report whose verdict is "fail". UsageError is for a wrong call, or one that checked nothing.
    With `prefer_caller` and no `python`, the calling interpreter is examined if it has a framework.
    `deliver` is called with the report to be shown. In a distributed check that is on one rank, before any returns.
    """
    validate_timeout(timeout)
    probe_files = [os.fspath(file) for file in probes]
    if from_report is not None and (python is not None or quick or distributed):
        raise UsageError("--from examines nothing, so it does not go with --python, --quick or --distributed")
    code = _read_code(for_code)
    if from_report is not None and code is not None:
        raise UsageError("--from imports nothing, so it does not go with --for-code")

    def request_and_matrix() -> tuple[Request, Matrix]:
        """For when the plug-ins are loaded, since they add to what is valid."""
        site = None if matrix is None else read_site_matrix(os.fspath(matrix))
        choices = _words(require), _ids(only), _ids(skip), _ids(ignore)
        request = Request(quick, *choices, strict, build, _ids(for_gpu), matrix=site, code=code)
        tables = load_matrix(site)
        validate_requirements(request.require, tables)
        return with_drivers(request, () if for_driver is None else _ids(for_driver)), tables

    if from_report is not None:
        from envdoctor.inputs.replay import replay

        with plugins_loaded(probe_files, timeout):
            return _delivered(replay(os.fspath(from_report), request_and_matrix()[0]), deliver)

    given = None if python is None else os.fspath(python)
    interpreter = choose_interpreter(given, built_in_frameworks(), prefer_own=prefer_caller)
    start = partial(start_interpreter, interpreter, quick=quick, timeout=timeout)
    with contextlib.ExitStack() as registered, contextlib.ExitStack() as processes:
        # First, so that it starts up while the registry loads. Of a node's ranks, only one will need it.
        started = None if distributed else processes.enter_context(start())
        plugins = registered.enter_context(plugins_loaded(probe_files, timeout))
        request, tables = request_and_matrix()
        validate_targets(request, tables)
        if distributed and (quick or request.declares_a_build):
            raise UsageError(
                "--distributed runs collectives on this job's devices, so it does not go with --quick or a build"
            )

        def check_node() -> Facts:
            with processes:
                return examine(
                    started or processes.enter_context(start()),
                    make_facts(
                        request=request,
                        plugins=plugins.ids,
                        plugin_vendors=tuple(vendor.kind for vendor in vendors() if vendor.plugin),
                        runs=tuple(plugins.failures),
                    ),
                    tables,
                    observers=Observers(vendors(), frameworks(), install_readers(), importers()),
                    plugins=plugins.probes,
                    wanted=Selection(request, plugins.ids).needs,
                    progress=progress,
                )

        if distributed:
            return _check_cluster(interpreter, tables, timeout, check_node, deliver)
        return _delivered(judge(check_node(), tables), deliver)


def validate_timeout(timeout: float) -> None:
    if math.isnan(timeout) or not 0 < timeout <= _LONGEST_TIMEOUT:
        raise UsageError(f"--timeout must be above 0 and at most {_LONGEST_TIMEOUT} seconds")


def _check_cluster(
    python: str, matrix: Matrix, timeout: float, check_node: Callable[[], Facts], deliver: Callable[[Report], None]
) -> Report:
    from envdoctor.cluster.examination import ClusterExamination
    from envdoctor.cluster.launch import launch_of

    refusals: list[UsageError] = []

    def deliver_or_defer(judgement: Judgement) -> None:
        try:
            _delivered(judgement, deliver)
        except UsageError as refusal:  # A rank that left early would look like a network fault to the rest
            refusals.append(refusal)

    judgement = ClusterExamination(launch_of(os.environ), python, matrix, timeout, check_node, deliver_or_defer).run()
    if refusals:
        raise refusals[0]
    return Report.of(judgement)


def _delivered(judgement: Judgement, deliver: Callable[[Report], None]) -> Report:
    if reason := why_nothing_was_checked(judgement):
        raise UsageError(f"nothing was checked: {reason}")
    report = Report.of(judgement)
    deliver(report)
    return report


def _read_code(given: Path | Iterable[Path]) -> tuple[CodeImport, ...] | None:
    paths = [os.fspath(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)]
    if not paths:
        return None
    from envdoctor.inputs.code import read_code

    return read_code(paths)


def _words(given: Words) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _ids(given: Words) -> tuple[str, ...]:
    return tuple(id.strip() for word in _words(given) for id in word.split(","))
