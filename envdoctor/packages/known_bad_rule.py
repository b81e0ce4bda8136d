"""The check for the combinations that the matrix lists as faulty."""

from collections.abc import Iterator

from msgspec.structs import replace

from envdoctor.frameworks.torch.installed import binaries_of, torch_cuda
from envdoctor.frameworks.torch.remedies.builds import replacement_build
from envdoctor.frameworks.torch.remedies.libraries import for_torchs_libraries, library_version, wheel_of
from envdoctor.frameworks.torch.rules.libraries import NAMES
from envdoctor.judging.outcomes import found, passed
from envdoctor.model.actions import Install
from envdoctor.model.context import Context
from envdoctor.model.findings import Fix, Outcome
from envdoctor.model.specifiers import exact_version, satisfies
from envdoctor.packages.known_bad import holds
from envdoctor.packages.tables import KnownBad, PackageTables
from envdoctor.registry.entries import rule
from envdoctor.remedies.choices import choices_of
from envdoctor.remedies.packages import install, owned_by_conda
from envdoctor.vendors.nvidia.machine import gpu_cards


@rule(
    "library.known-bad",
    "No combination here is known to be faulty",
    needs=("torch.driver",),
    reads=("packages", "files"),
    order=1,
)
def known_bad(context: Context) -> Iterator[Outcome]:
    faults, notes = [], []
    for row in PackageTables.of(context.matrix).known_bad:
        cards = [card for card in (*gpu_cards(context), None) if holds(row, context, card)]
        if not cards or row.cause != "library.known-bad":
            continue
        if row.detail_only:
            notes.append(f"{_culprits(context, row)}: {row.effect} {row.advice}")
            continue
        on_card = f" on the {cards[0].name}" if cards[0] else ""
        summary = f"{_culprits(context, row)} has a known fault{on_card}"
        evidence = [row.effect, f"Source: {row.source}"]
        fix = _fix(context, row)
        faults.append(found(context, row.cause, summary, evidence, fix, severity=row.severity, packages=row.packages))
    if faults:
        yield from faults
    elif notes:
        yield passed(f"no fault in ordinary work. {' '.join(notes)}")
    elif gpu_cards(context) and torch_cuda(context):
        yield passed("no known-bad combination")


def _fix(context: Context, row: KnownBad) -> Fix:
    again = any(wheel_of(context, name) in binaries_of(context).overwritten for name in row.libraries)
    fix = Fix(row.advice, install(*row.install, reinstall=again, alone=again, with_urls=True) if row.install else ())
    if row.libraries:
        if owned_by_conda(context, "torch"):  # It loads conda's libraries, and no wheel's
            fix = Fix(f"{row.advice} Take it from conda, as torch was.")
        return for_torchs_libraries(context, _with_broken_pins_said(context, fix))
    if "torch" not in row.packages or not (build := replacement_build(context)):
        return fix
    # With the new torch, the same packages may have this fault, another one or none.
    later = (
        other
        for other in PackageTables.of(context.matrix).known_bad
        if other.packages.keys() == row.packages.keys() and not other.detail_only
        for card in (*gpu_cards(context), None)
        if holds(other, context, card, {"torch": build.release.version})
    )
    left = next(later, None)
    if left == row:
        return fix
    refitted = Fix(left.advice, install(*left.install, with_urls=True)) if left else None
    return replace(fix, fitted_to="torch", refitted=refitted)


def _with_broken_pins_said(context: Context, fix: Fix) -> Fix:
    pins = binaries_of(context).pins
    choices = [choice for action in fix.actions if isinstance(action, Install) for choice in choices_of(action)]
    broken = [
        f"{choice.package}=={pinned}"
        for choice in choices
        if (pinned := exact_version(pins.get(choice.package, ""))) and not satisfies(pinned, choice.versions)
    ]
    if not broken:
        return fix
    note = (
        f"The command breaks torch's pin, {' and '.join(broken)}: the installer will report a conflict, and a later "
        "install of anything that needs torch can put the faulty release back."
    )
    return replace(fix, text=f"{fix.text} {note}")


def _culprits(context: Context, row: KnownBad) -> str:
    built_cuda = torch_cuda(context)
    names = [f"{NAMES[name]} {library_version(context, name)}" for name in row.libraries]
    names += [f"{name} {context.version(name)}" for name in row.packages]
    return " with ".join(names) or (f"CUDA {built_cuda}" if built_cuda in row.cuda else "This driver")
