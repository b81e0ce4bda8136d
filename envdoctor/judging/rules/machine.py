"""The host and the environment: whether they can be read as a whole."""

from collections.abc import Iterator

from envdoctor.judging.outcomes import found, passed
from envdoctor.judging.runs import judge_breakage
from envdoctor.model.actions import by_hand
from envdoctor.model.context import Context
from envdoctor.model.findings import Fix, Outcome
from envdoctor.probes.interpreter import HALF_DONE_REPAIR
from envdoctor.registry.entries import rule
from envdoctor.registry.lookup import all_causes
from envdoctor.remedies.shell import python_word


@rule("host", "The system, its memory and its packages can be read", reads=("host",))
def host(context: Context) -> Iterator[Outcome]:
    broken = [
        run for probe in ("host", "packages", "binaries", "toolchain") for run in context.runs(probe) if run.broke
    ]
    for run in broken:
        yield judge_breakage(context, run, f"Reading the {run.probe}", "probe.failed")
    if context.facts.host and not broken:
        machine = context.host
        parts = (
            machine.distribution or machine.system,
            machine.glibc and f"glibc {machine.glibc}",
            machine.memory_bytes and f"{machine.memory_bytes / 2**30:.0f} GiB of memory",
            machine.builder or (machine.container and f"{machine.container} container"),
            machine.wsl and "WSL",
        )
        yield passed(", ".join(str(part) for part in parts if part))


@rule("package.repair", "No repair was left half done", reads=("interpreter",))
def repair(context: Context) -> Iterator[Outcome]:
    """Packages may be missing without a trace, and then nothing else would fail."""
    if context.facts.python and context.facts.python.is_half_repaired:
        cause = all_causes()["package.half-repaired"]
        fix = Fix(cause.advice, by_hand(f"envdoctor fix --undo --python {python_word(context)}"))
        yield found(context, "package.half-repaired", cause.meaning, [f"Its journal is in {HALF_DONE_REPAIR}"], fix)
