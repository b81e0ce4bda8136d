"""Puts the root cause first."""

from msgspec.structs import replace

from envdoctor.model.findings import Diagnosis, Fix, Outcome
from envdoctor.registry.lookup import layer_of


def ranked(problems: list[Outcome]) -> tuple[Diagnosis, ...]:
    """Failures first, then lower layers, then what was seen. Findings with one cause and one fix become one."""
    merged: dict[object, Diagnosis] = {}
    listed = [(outcome.finding, outcome.seen) for outcome in problems if outcome.finding]
    for finding, _ in sorted(listed, key=lambda pair: (pair[0].severity, layer_of(pair[0].cause), not pair[1])):
        if finding.cause == "gpu.absent" and any(other.cause == finding.cause for other in merged.values()):
            continue  # --require has made a failure of it
        key = finding.cause, finding.fix.text, finding.fix.actions
        first = merged.setdefault(key, finding)
        if first is not finding:
            also = [f"Also: {finding.summary}"] if finding.summary != first.summary else []
            evidence = tuple(dict.fromkeys([*first.evidence, *also, *finding.evidence]))
            packages = tuple(dict.fromkeys([*first.packages, *finding.packages]))
            fix, clash = _for_both(first.fix, finding.fix), first.clash or finding.clash
            merged[key] = replace(first, evidence=evidence, fix=fix, packages=packages, clash=clash)
    return tuple(merged.values())


def _for_both(one: Fix, other: Fix) -> Fix:
    """Of two fixes with the same actions, the one that stays needed if a package is replaced."""
    return one if one.fitted_to is None else other
