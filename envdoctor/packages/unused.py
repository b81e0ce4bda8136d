"""With --for-code, a broken package that the code does not use is only a warning."""

import functools
from collections.abc import Callable, Iterator

from envdoctor.judging.outcomes import as_warning
from envdoctor.judging.rules.requirements import required_package_names
from envdoctor.model.context import Context
from envdoctor.model.findings import Outcome
from envdoctor.registry.entries import Judge

NOT_IMPORTED = "The code does not import it"


def unless_unused(package: str | None = None) -> Callable[[Judge], Judge]:
    """For a rule about whether packages can be imported: that one, or else those that its findings list."""

    def decorate(judge: Judge) -> Judge:
        @functools.wraps(judge)
        def judge_for_the_code(context: Context) -> Iterator[Outcome]:
            needed = {*context.facts.needed_by_code, *required_package_names(context)}
            for outcome in judge(context):
                # NumPy is listed as the other side, and nearly all code uses it.
                broken = {package} if package else set(outcome.finding.packages if outcome.finding else ()) - {"numpy"}
                is_unused = context.request.code is not None and broken and needed.isdisjoint(broken)
                yield as_warning(outcome, NOT_IMPORTED) if outcome.status == "fail" and is_unused else outcome

        return judge_for_the_code

    return decorate
