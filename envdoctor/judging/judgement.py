"""Applies the rules to a machine's facts, so that one root cause comes first and its consequences are skips."""

from functools import partial

import msgspec
from msgspec.structs import replace

from envdoctor.judging.blocking import Blocking
from envdoctor.judging.of_nodes import of_the_nodes
from envdoctor.judging.outcomes import found, skipped, undetermined
from envdoctor.judging.overview import overview_of
from envdoctor.judging.ranking import ranked
from envdoctor.judging.runs import judge_site_probe
from envdoctor.judging.selection import Selection, is_ignored
from envdoctor.judging.targets import for_each_driver
from envdoctor.model.context import Context
from envdoctor.model.facts import Facts, Request
from envdoctor.model.findings import Check, Outcome
from envdoctor.model.matrix import Matrix
from envdoctor.model.report import Judgement, Verdict
from envdoctor.registry.entries import Rule
from envdoctor.registry.lookup import all_rules, envelope_sources, needs_first, vendors
from envdoctor.remedies.installers import with_how_it_lasts
from envdoctor.remedies.plan import plan
from envdoctor.remedies.shell import written

Outcomes = list[tuple[str, Outcome]]  # Each with the id of its check


def judge(facts: Facts, matrix: Matrix) -> Judgement:
    context = Context(facts, matrix)
    selection = Selection(facts.request, facts.plugins)
    rules = all_rules() | {id: Rule(id, id, partial(judge_site_probe, id)) for id in facts.plugins}
    checks: list[Check] = []
    problems = []
    applied = rules
    if facts.cluster:  # Each kind of node is judged by itself, and only the cluster's own rules are left
        reports = [
            judge(replace(group.facts, request=facts.request, redacted=facts.redacted), matrix)
            for group in facts.cluster.groups
        ]
        checks, of_nodes = of_the_nodes(facts.cluster, reports)
        problems = [Outcome(finding.severity, "", None, finding, seen=True) for finding in of_nodes]
        applied = {id: rule for id, rule in rules.items() if id.startswith("cluster.")}
    by_driver = {part.request.for_driver: _apply(applied, part, selection) for part in for_each_driver(context)}
    overview = overview_of(context)
    for id, outcome in (*_of_all_drivers(by_driver), *_errors_of_vendors(context)):
        if outcome.finding:
            problems.append(outcome)
        if id in selection.chosen or outcome.status == "fail":
            checks.append(Check(id, outcome.status, outcome.device, outcome.detail, outcome.reason, outcome.blocker))
    order = {id: index for index, id in enumerate(rules)}
    checks.sort(key=lambda check: order.get(check.id, len(order)))
    planned = plan(context, ranked(problems))
    findings = tuple(written(context, with_how_it_lasts(context, diagnosis)) for diagnosis in planned)
    verdict: Verdict = "fail" if any(finding.severity == "fail" for finding in findings) else "pass"
    envelope = tuple(row for source in envelope_sources() for row in source(context))
    return Judgement(verdict, findings, tuple(checks), facts, matrix, envelope, overview=overview, plan=planned)


def why_nothing_was_checked(report: Judgement) -> str | None:
    """None if some check had a result. A probe that broke gave none, so its report holds no verdict on the machine."""
    if any(check.status == "pass" for check in report.checks):
        return None
    request = report.facts.request
    # A finding that --ignore accepts is a result too, though its check is shown as a skip.
    unweighed = judge(replace(report.facts, request=replace(request, ignore=(), strict=False)), report.matrix)
    broken = [finding for finding in unweighed.findings if finding.cause == "probe.failed"]
    shown, of_broken = {check.id for check in report.checks}, {finding.summary for finding in broken}
    if any(
        check.id in shown and check.status != "skip" and check.detail not in of_broken for check in unweighed.checks
    ):
        return None
    if any(finding.severity == "fail" and finding.cause != "probe.failed" for finding in report.findings):
        return None
    if broken:
        return ": ".join([broken[0].summary, *broken[0].evidence[:1]])
    reason = report.checks[0].detail if report.checks else "none of those chosen applies here"
    return f"this selection leaves no check to run ({reason})"


def _apply(rules: dict[str, Rule], context: Context, selection: Selection) -> Outcomes:
    blocking = Blocking(context.building)
    outcomes = []
    for rule in needs_first(rules):
        blocking.begin(rule)
        for raw in _outcomes_of(rule, context) if selection.judges(rule.id) else ():
            outcome = _as_requested(blocking.weigh(rule, raw), context.request)
            if outcome.finding and raw.status == "fail":  # A warning blocks nothing, even under --strict
                blocking.note_failure(rule, outcome.device, outcome.finding)
            # A prerequisite that nobody chose is reported only when it is in the way.
            is_cpu_only = outcome.finding and outcome.finding.cause == "gpu.absent"
            if rule.id in selection.chosen or outcome.status == "fail" or is_cpu_only:
                outcomes.append((rule.id, outcome))
    return outcomes


def _outcomes_of(rule: Rule, context: Context) -> list[Outcome]:
    if lacking := [observation for observation in rule.reads if not context.observed(observation)]:
        return [undetermined(f"not observed: {', '.join(lacking)}")]
    if rule.plugin is None:
        return list(rule.judge(context))
    try:
        # Through plain data, so that every field is checked, down to the parts of its actions.
        return [msgspec.convert(msgspec.to_builtins(outcome), Outcome) for outcome in rule.judge(context)]
    except Exception as error:
        return [_broken_plugin(context, rule.plugin, f"{rule.id}: {type(error).__name__}: {error}")]


def _errors_of_vendors(context: Context) -> Outcomes:
    errors = dict.fromkeys(error for vendor in vendors() for error in vendor.errors)
    return [
        (f"plugin.{plugin}", _as_requested(_broken_plugin(context, plugin, message), context.request))
        for plugin, message in errors
    ]


def _broken_plugin(context: Context, plugin: str, error: str) -> Outcome:
    return found(context, "probe.failed", f"The plug-in {plugin} failed", [error], severity="warn")


def _as_requested(outcome: Outcome, request: Request) -> Outcome:
    """An outcome in the light of --ignore and --strict."""
    if outcome.finding and is_ignored(request, outcome.finding.cause, outcome.finding.packages):
        return skipped(f"{outcome.finding.cause} is ignored: {outcome.detail}", outcome.device, "ignored")
    if outcome.finding and request.strict:
        return outcome._replace(status="fail", finding=replace(outcome.finding, severity="fail"))
    return outcome


def _of_all_drivers(by_driver: dict[str | None, Outcomes]) -> Outcomes:
    """Each outcome once. A finding names its drivers, unless it is the same with all of them."""
    if len(by_driver) == 1:
        return next(iter(by_driver.values()))
    merged = []
    for id, outcome in dict.fromkeys(each for outcomes in by_driver.values() for each in outcomes):
        drivers = [driver for driver, outcomes in by_driver.items() if (id, outcome) in outcomes]
        named = [driver for driver in drivers if driver]
        if outcome.finding and named and len(drivers) < len(by_driver):
            summary = f"With driver {' or '.join(named)}: {outcome.finding.summary}"
            outcome = outcome._replace(detail=summary, finding=replace(outcome.finding, summary=summary))
        merged.append((id, outcome))
    return merged
