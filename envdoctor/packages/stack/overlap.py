"""Judges distributions that own the same files."""

from collections.abc import Iterable, Iterator

from envdoctor.judging.outcomes import found, passed
from envdoctor.model.context import Context
from envdoctor.model.findings import Fix, Outcome
from envdoctor.model.versions import public, release
from envdoctor.packages.stack.file_facts import Overlap, Release, StackFileFacts
from envdoctor.packages.tables import PackageTables, Variant
from envdoctor.packages.unused import unless_unused
from envdoctor.registry.entries import rule
from envdoctor.remedies.packages import install, uninstall

_NAMED_MODULES = 4


@rule("package.overlap", "No package has harmed another by overwriting its files", reads=("packages", "files"))
@unless_unused()
def overlap(context: Context) -> Iterator[Outcome]:
    for each in _overlaps(context):
        if lacking := _what_is_lost(context, each):
            yield _loss(context, each, lacking)
        elif each.mixed_in and each.winner.name == each.loser.name and each.winner.version != each.loser.version:
            yield _mix(context, each, f"The files of {each.winner.name} are a mix of two releases")
        else:
            whose = f"those of {_named(each.winner)} won" if each.won else "no copy differs"
            yield passed(f"{_named(each.loser)} shares files with {_named(each.winner)}, and {whose}")


def overlap_of(context: Context, package: str) -> Outcome | None:
    """The failure to give when a package cannot be imported and its files are a mix of two distributions."""
    for each in _overlaps(context):
        # Two builds of one release have the same Python code, whichever won.
        is_a_mix = (each.mixed_in or each.left_over) and not _are_one_release(each)
        if is_a_mix and package in (each.winner.name, each.loser.name):
            summary = f"{package} cannot be imported: {_named(each.winner)} and {_named(each.loser)} share its files"
            return _mix(context, each, summary)._replace(seen=True)
    return None


def _overlaps(context: Context) -> tuple[Overlap, ...]:
    return StackFileFacts.of(context.facts).overlaps or ()


def _named(package: Release) -> str:
    return f"{package.name} {package.version}"


def _are_one_release(overlap: Overlap) -> bool:
    return public(overlap.winner.version) == public(overlap.loser.version)


def _what_is_lost(context: Context, overlap: Overlap) -> str | None:
    """What the loser was installed for, and the winner's native code lacks."""
    if not overlap.replaced_libraries or overlap.winner.name == overlap.loser.name:
        return None
    if variant := _lost_variant(context, overlap):
        return variant.provides
    if overlap.stranded_libraries:
        return "its GPU code"
    # Between two releases, modules come and go by design.
    return "some of its modules" if overlap.lost_modules and _are_one_release(overlap) else None


def _loss(context: Context, overlap: Overlap, lacking: str) -> Outcome:
    winner, loser, modules = overlap.winner.name, overlap.loser.name, overlap.lost_modules
    more = f" and {len(modules) - _NAMED_MODULES} more" if len(modules) > _NAMED_MODULES else ""
    evidence = [
        f"{overlap.replaced_libraries[0]} is now that of {winner}",
        *(f"{path} is still there, but {winner} was built without it" for path in overlap.stranded_libraries[:1]),
        f"Only {loser} has {', '.join(modules[:_NAMED_MODULES])}{more}" if modules else None,
    ]
    summary = f"{_named(overlap.winner)} has overwritten {_named(overlap.loser)}, and lacks {lacking}"
    return _failure(context, overlap, summary, evidence)


def _lost_variant(context: Context, overlap: Overlap) -> Variant | None:
    """What the loser's name says that it adds, where the file that would show it is overwritten."""
    for row in PackageTables.of(context.matrix).variants:
        is_kept = row.covers(overlap.winner.name) or (row.device_code and overlap.winner_has_device_code)
        if row.covers(overlap.loser.name) and not is_kept:
            return row
    return None


def _mix(context: Context, overlap: Overlap, summary: str) -> Outcome:
    example = (*overlap.mixed_in, *overlap.left_over)[0]
    evidence = f"Most are those of {_named(overlap.winner)}, but {example} is that of {_named(overlap.loser)}"
    return _failure(context, overlap, summary, [evidence])


def _failure(context: Context, overlap: Overlap, summary: str, evidence: Iterable[str | None]) -> Outcome:
    winner, loser = overlap.winner, overlap.loser
    shared = f"{_named(winner)} and {_named(loser)} both list {overlap.shared} of the same files"
    fix = _fix(context, overlap)
    return found(context, "package.overlap", summary, [shared, *evidence], fix, packages=[loser.name, winner.name])


def _fix(context: Context, overlap: Overlap) -> Fix:
    winner, loser = overlap.winner, overlap.loser
    if winner.name == loser.name:
        kept = max(winner, loser, key=lambda each: release(each.version))
        text = f"Uninstall {kept.name} twice, since an installer may remove one release at a time. Then install it."
        removals = (*uninstall(kept.name), *uninstall(kept.name))
    else:
        kept = _richest(context, overlap)
        text = (
            f"Uninstall all that share these files, since removing one deletes the others'. Then install {kept.name}."
        )
        removals = uninstall(*sorted({each.name for each in _sharing(context, overlap)}))
    return Fix(text, (*removals, *install(f"{kept.name}=={public(kept.version)}", alone=True)))


def _sharing(context: Context, overlap: Overlap) -> list[Release]:
    """The two, and any others that share files with either: OpenCV comes in four."""
    pair = {overlap.winner, overlap.loser}
    related = (each for each in _overlaps(context) if pair & {each.winner, each.loser})
    return sorted({package for each in related for package in (each.winner, each.loser)}, key=_named)


def _richest(context: Context, overlap: Overlap) -> Release:
    """The one to keep: one that has what another lacks, or else the newest."""
    deprived = [each.loser for each in _overlaps(context) if _what_is_lost(context, each)]
    variants = PackageTables.of(context.matrix).variants

    def worth(package: Release) -> tuple[bool, tuple[int, ...]]:
        return package in deprived or any(row.covers(package.name) for row in variants), release(package.version)

    return max(_sharing(context, overlap), key=worth)
