"""--only, --skip and --ignore."""

import re
from collections.abc import Iterable, Sequence

from envdoctor.errors import UsageError
from envdoctor.model.facts import Request
from envdoctor.model.findings import covers
from envdoctor.probes.packages.requirement import canonical
from envdoctor.registry.lookup import all_causes, all_rules, frameworks, vendors


class Selection:
    def __init__(self, request: Request, plugins: Sequence[str] = ()) -> None:
        rules = all_rules()
        ids = [*rules, *plugins]
        for option, prefixes in (("--only", request.only), ("--skip", request.skip)):
            for prefix in prefixes:
                if not any(covers(prefix, id) for id in ids):
                    raise unknown(option, "check", prefix, [*ids, *(id.rpartition(".")[0] for id in ids)])
        for cause, colon, subject in (given.partition(":") for given in request.ignore):
            if colon and not re.fullmatch(r"[A-Za-z0-9][\w.-]*", subject, re.ASCII):
                raise UsageError(f"--ignore: after {cause}: comes the name of one package, not {subject!r}")
            if cause not in all_causes() and not any(cause.split(".")[0] == id.split(".")[0] for id in plugins):
                raise unknown("--ignore", "cause", cause, all_causes())
        allowed = {id for id in ids if not any(covers(prefix, id) for prefix in request.skip)}
        self.chosen = {id for id in allowed if not request.only or any(covers(p, id) for p in request.only)}
        if not self.chosen:
            raise UsageError("--only and --skip leave no check to run")
        if request.require:
            self.chosen.update(id for id in rules if covers("require", id))
        self._needed = set(self.chosen)
        pending = list(self.chosen & rules.keys())
        for id in pending:
            pending += set(rules[id].needs) - self._needed
            self._needed.update(rules[id].needs)
        self._judged = (self._needed | {"cluster.nodes"}) & allowed  # No selection passes a node that never answered
        self._judged |= self.chosen
        for vendor in vendors():
            if vendor.kind in request.require:  # A required accelerator must be usable, whatever the selection
                self._judged.update(vendor.essential_checks)
                self._judged.update(id for framework in frameworks() for id in framework.essential_checks(vendor.id))
        if any(covers("cluster", id) for id in self.chosen) and request.only:  # The nodes must be fit to take part
            alone = Selection(Request(only=("collective.broadcast",)))
            self._needed |= alone._needed
            self._judged |= alone._needed & allowed

    def needs(self, id: str) -> bool:
        """Whether a check's probe must run, for its own sake or for a chosen check's."""
        return id in self._needed

    def judges(self, id: str) -> bool:
        """A chosen check's prerequisites are judged too, or `--only kernel` would pass with no torch at all."""
        return id in self._judged


def is_ignored(request: Request, cause: str, packages: Iterable[str]) -> bool:
    """Whether --ignore accepts a cause, as a whole or for one of these packages."""
    subjects = {canonical(given.partition(":")[2]) for given in request.ignore if given.partition(":")[0] == cause}
    return not subjects.isdisjoint(("", *packages))


def unknown(option: str, kind: str, given: str, known: Iterable[str]) -> UsageError:
    from difflib import get_close_matches

    nearest = get_close_matches(given, list(known), 1)
    hint = f"did you mean {nearest[0]}?" if nearest else "see `envdoctor list`"
    return UsageError(f"{option}: there is no {kind} {given!r}; {hint}")
