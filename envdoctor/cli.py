"""The command line. Each command imports what it needs when it runs, so that the others start fast."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any

import click

from envdoctor import __version__
from envdoctor.errors import UsageError

if TYPE_CHECKING:
    from envdoctor.api import Report
    from envdoctor.registry.plugins import LoadedPlugins

_PLUGIN_TIMEOUT = 30.0
_FORMATS = {".json": "json", ".md": "markdown", ".markdown": "markdown", ".txt": "text"}
_FILE = click.Path(readable=False, allow_dash=True)  # For shell completion; the readers give the errors


def _complete(_context: click.Context, option: click.Parameter, typed: str) -> list[str]:
    from envdoctor.registry.lookup import all_causes, all_rules, vendors
    from envdoctor.registry.matrix_file import load_matrix

    matrix = load_matrix()
    cards = dict.fromkeys(
        name.replace(" ", "") for vendor in vendors() for name in vendor.target_names(matrix).values()
    )
    kinds = [vendor.kind for vendor in vendors()]
    words = {"ignore": list(all_causes()), "for_gpu": list(cards), "require": [*kinds, "gpus="]}
    return [word for word in words.get(option.name or "", all_rules()) if word.lower().startswith(typed.lower())]


_with_plugins = click.option(
    "--probe", "probes", type=_FILE, multiple=True, metavar="FILE", help="A Python file with your own probes and rules."
)


_WHAT_IS_JUDGED = (
    click.option(
        "--python", type=_FILE, metavar="PATH", help="The interpreter to examine, or its venv or conda folder."
    ),
    click.option("--build", is_flag=True, help="An image build: expect no GPU now, and say which ones will work."),
    click.option(
        "--for-gpu",
        multiple=True,
        metavar="NAME",
        shell_complete=_complete,
        help="Judge for this GPU, such as H100, sm_90, gaudi2, or A100@535 with its driver. Repeats.",
    ),
    click.option(
        "--for-driver",
        multiple=True,
        metavar="VERSION",
        help="Judge for this driver, such as 535.104.05 or 580. Repeats.",
    ),
    click.option(
        "--for-code",
        type=_FILE,
        multiple=True,
        metavar="PATH",
        help="A script, notebook or folder, whose imports must work. It is read, never run. Repeats.",
    ),
    click.option(
        "--require",
        multiple=True,
        metavar="WHAT",
        shell_complete=_complete,
        help="Fail without it: cuda, hpu, gpus=8 or a package.",
    ),
    click.option(
        "--skip",
        multiple=True,
        metavar="ID",
        shell_complete=_complete,
        help="Leave out the checks with this id or prefix.",
    ),
    click.option(
        "--ignore",
        multiple=True,
        metavar="CAUSE[:PACKAGE]",
        shell_complete=_complete,
        help="Accept the findings with this cause, or only those of one package.",
    ),
    click.option("--strict", is_flag=True, help="Fail on warnings too."),
    click.option("--timeout", type=float, metavar="SECONDS", help="The deadline for each probe.  [default: 120]"),
    click.option("--matrix", type=_FILE, metavar="FILE", help="Your site's additions to the compatibility matrix."),
    _with_plugins,
)


def _with_what_is_judged(command: Callable[..., int]) -> Callable[..., int]:
    """The options that `check` and `fix` share."""
    for option in reversed(_WHAT_IS_JUDGED):
        command = option(command)
    return command


class _Command(click.Command):
    """Refuses a second value for an option that takes one, where click would silently keep the last."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option in () if ctx.resilient_parsing else given:
            if isinstance(option, click.Option) and not (option.multiple or option.is_flag) and given.count(option) > 1:
                raise UsageError(f"{option.opts[0]} takes one value, and was given {given.count(option)} times")
        return super().parse_args(ctx, args)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, message="envdoctor %(version)s")
def cli() -> None:
    """Says whether this machine's GPU or Gaudi stack really works and, if not, names the cause and the cure."""


cli.command_class = _Command


@cli.command()
@_with_what_is_judged
@click.option("--quick", is_flag=True, help="Read files and the driver only: import nothing, run no kernel.")
@click.option(
    "--only",
    multiple=True,
    metavar="ID",
    shell_complete=_complete,
    help="Run only the checks with this id or prefix.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--markdown", "as_markdown", is_flag=True, help="Print the report as Markdown.")
@click.option(
    "--output",
    "-o",
    "outputs",
    type=_FILE,
    multiple=True,
    metavar="FILE",
    help="Also save the report, as .json, .md or .txt. Repeats.",
)
@click.option("--no-redact", is_flag=True, help="Keep names and paths in JSON, Markdown and saved reports.")
@click.option("--from", "from_report", type=_FILE, metavar="REPORT", help="Judge a saved JSON report again.")
@click.option("--distributed", is_flag=True, help="Under torchrun or srun: check every node and the links between.")
def check(as_json: bool, as_markdown: bool, outputs: tuple[str, ...], no_redact: bool, **options: Any) -> int:
    """Examine the environment, run real kernels and give a verdict.

    Exits 0 on pass, 1 on fail, and 2 when it was called wrongly or could not examine anything.
    """
    from envdoctor import api
    from envdoctor.render.progress import live_progress
    from envdoctor.render.terminal import Screen, render_report
    from envdoctor.textfiles import ensure_writable, write_atomically

    shown = _format(as_json, as_markdown)
    files = {output: _format_of_file(output, shown) for output in outputs}
    if options["distributed"]:
        from envdoctor.cluster.launch import launch_of

        files = files if launch_of(os.environ).rank == 0 else {}  # The other nodes may lack the folder, or share it
    else:  # A rank that left early would look like a network fault to the rest
        for output in files:
            ensure_writable(output)
    unsaved: list[UsageError] = []

    def rendered(report: "Report", form: str, screen: Screen, *, redact: bool) -> str:
        if form == "text":
            return render_report(report.redacted() if redact else report, screen)
        return report.to_json(redact=redact) if form == "json" else report.to_markdown(redact=redact)

    def deliver(report: "Report") -> None:
        showing.close()
        for output, form in files.items():
            try:
                ensure_writable(output)
                write_atomically(output, rendered(report, form, Screen(), redact=not no_redact))
            except UsageError as error:  # The report is still shown, and the other ranks still hear the verdict
                unsaved.append(error)
        _print(rendered(report, shown, Screen.of(sys.stdout), redact=shown != "text" and not no_redact))

    with contextlib.ExitStack() as showing:
        progress = None if options["distributed"] else showing.enter_context(live_progress())
        given = {name: value for name, value in options.items() if value is not None}
        passed = api.check(**given, prefer_caller=False, progress=progress, deliver=deliver).passed
    if unsaved:
        raise unsaved[0]
    return 0 if passed else 1


@cli.command()
@_with_what_is_judged
@click.option("--dry-run", is_flag=True, help="Find and prove a plan, show it, and change nothing.")
@click.option(
    "--yes", "-y", is_flag=True, help="Do not ask. Without a terminal, nothing is changed unless this is given."
)
@click.option("--undo", is_flag=True, help="Take the last repair back.")
def fix(python: str | None, dry_run: bool, yes: bool, undo: bool, **options: Any) -> int:
    """Find one plan for all the package faults, prove it aside, ask, apply it and check again.

    Exits 0 when the environment passes afterwards (with --dry-run: would pass), 1 when not, and 2 on a wrong call.
    """
    if sys.platform == "win32":
        raise UsageError("`fix` does not run on Windows; `check` prints the commands that it knows")
    from envdoctor.render.terminal import Screen
    from envdoctor.repair.dialogue import Dialogue
    from envdoctor.repair.procedure import repair

    given = {name: value for name, value in options.items() if value is not None}
    dialogue = Dialogue(_print, Screen.of(sys.stdout), agrees=yes, dry_run=dry_run)
    return 0 if repair(python, given, dialogue, undo=undo) else 1


def _with_formats(command: Callable[..., None]) -> Callable[..., None]:
    command = click.option("--no-redact", is_flag=True, help="Keep names and paths in JSON and Markdown.")(command)
    command = click.option("--markdown", "as_markdown", is_flag=True, help="Print Markdown.")(command)
    return click.option("--json", "as_json", is_flag=True, help="Print JSON.")(command)


@cli.command()
@click.argument("files", nargs=-1, required=True, type=_FILE, metavar="FILE...")
@_with_formats
@_with_plugins
def explain(files: tuple[str, ...], probes: tuple[str, ...], as_json: bool, as_markdown: bool, no_redact: bool) -> None:
    """Name the root cause in a log or a pasted ticket. - is stdin."""
    from envdoctor.inputs.logs.explanation import explain_files
    from envdoctor.render import explanation

    with _plugins(probes):
        _print_as(
            _format(as_json, as_markdown), explanation, lambda redact: explain_files(files, redact=redact), no_redact
        )


@cli.command()
@click.argument("a", type=_FILE)
@click.argument("b", type=_FILE)
@_with_formats
def diff(a: str, b: str, as_json: bool, as_markdown: bool, no_redact: bool) -> None:
    """Show what differs between two saved reports, the likely culprits first."""
    from envdoctor.diff import diff as compare
    from envdoctor.render import differences

    with _plugins(()):
        _print_as(_format(as_json, as_markdown), differences, lambda redact: compare(a, b, redact=redact), no_redact)


def _print_as(form: str, renderer: ModuleType, make: Callable[[bool], object], no_redact: bool) -> None:
    from envdoctor.inputs.report_file import as_json
    from envdoctor.render.terminal import Screen

    result = make(form != "text" and not no_redact)
    if form == "text":
        _print(renderer.as_text(result, Screen.of(sys.stdout)))
    else:
        _print(as_json(result) if form == "json" else renderer.as_markdown(result))


@cli.command("list")
@_with_plugins
def list_ids(probes: tuple[str, ...]) -> None:
    """List the checks and the causes."""
    from envdoctor.registry.lookup import all_rules, causes_by_layer

    with _plugins(probes) as plugins:
        titles = {id: rule.title for id, rule in all_rules().items()} | {
            probe.id: probe.title for probe in plugins.probes
        }
        lines = ["Checks (for --only and --skip)", *(f"  {id:<28} {title}" for id, title in titles.items()), ""]
        lines += ["Causes (for --ignore)", *(f"  {id:<28} {cause.meaning}" for id, cause in causes_by_layer().items())]
    _print("\n".join(lines) + "\n")


@contextlib.contextmanager
def _plugins(files: tuple[str, ...]) -> Iterator["LoadedPlugins"]:
    """Loads the plug-ins for a command whose output has no place for one that is broken."""
    from envdoctor.registry.plugins import plugins_loaded
    from envdoctor.render.summary import inert

    with plugins_loaded(files, _PLUGIN_TIMEOUT) as plugins:
        for run in plugins.failures:
            click.echo(f"envdoctor: {run.probe} could not be loaded: {inert(run.note)}", err=True)
        yield plugins


def _format(as_json: bool, as_markdown: bool) -> str:
    if as_json and as_markdown:
        raise UsageError("choose one of --json and --markdown; --output can save the other")
    return "json" if as_json else "markdown" if as_markdown else "text"


def _format_of_file(output: str, shown: str) -> str:
    form = _FORMATS.get(os.path.splitext(output)[1].lower())
    if form is None and shown == "text":
        raise UsageError(f"--output: the name {output} must end in .json, .md or .txt, which chooses the format")
    return form or shown


def _print(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    try:
        click.echo(text.encode(encoding, "replace").decode(encoding), nl=False)
    except BrokenPipeError:  # `| head` has seen enough, which does not change the verdict
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        raise UsageError(f"cannot print the report: {error.strerror}") from error
