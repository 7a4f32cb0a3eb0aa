"""What the page says first: which method leads on a task, and whether that is more than noise.

With several tasks there is also an overview, with a row for each method and a column for each task.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from math import isclose
from statistics import mean
from typing import Literal

from cotkit.report import display
from cotkit.report.aggregates import TaskResults
from cotkit.report.notes import one_answer_warnings, review_sentences, round_sentences
from cotkit.report.results import Result

_ARROWS = {frozenset({"better"}): "▲", frozenset({"worse"}): "▼"}


@dataclass(frozen=True)
class Takeaway:
    headline: str
    evidence: str
    tone: Literal["clear", "unclear", "plain"] = "plain"


def takeaway(group: TaskResults) -> Takeaway:
    found = _leader(group)
    if not group.metric and any(one_answer_warnings(group.results)):
        found = replace(found, headline=f"{found.headline}, with nearly all answers alike", tone="unclear")
    failed = sum(result.failed for result in group.results)
    if failed and group.metric == "accuracy":
        warning = f" With {display.counted(failed, 'failed row')} counted as wrong, this is provisional."
        return replace(found, evidence=found.evidence + warning, tone="unclear")
    return found


def review_takeaways(group: TaskResults) -> list[Takeaway]:
    """Return what each review has found, unless that is the task's own takeaway."""
    return [
        Takeaway(f"Review of {group.title(result)}", " ".join(review_sentences(result.review)))
        for result in group.results
        if result.review and (group.metric or group.results[1:])
    ]


def _leader(group: TaskResults) -> Takeaway:
    means = group.means
    if not means:
        return _unscored(group)
    leaders = [method for method, score in means.items() if isclose(score, max(means.values()))]
    baseline = next((result.baseline for result in group.results if result.baseline), None)
    if baseline in leaders:
        return _baseline_leads(group, str(baseline))
    compared = [result for result in group.methods[leaders[0]] if result.difference]
    if not compared:
        return _alone(group, leaders[0])
    return _challenger_leads(group, leaders, compared)


def _unscored(group: TaskResults) -> Takeaway:
    if group.metric:
        return Takeaway("No method has a defined correlation", "The reasons are under the table.")
    if len(group.results) == 1 and (review := group.results[0].review):
        headline, *evidence = review_sentences(review)
        return Takeaway(headline.removesuffix("."), " ".join(evidence), "clear")
    if rounds := [result.round for result in group.results if result.round and result.round.checked]:
        headline, basis = round_sentences(rounds[-1])
        return Takeaway(headline.removesuffix("."), basis)
    answered = [result.n - result.failed - result.unanswered for result in group.results]
    who = "Each method" if len(group.methods) > 1 else group.results[0].method
    count = ("at least " if len(set(answered)) > 1 else "") + f"{min(answered):,}"
    return Takeaway(
        f"{who} answered {count} of {display.counted(group.results[0].n, 'row')}",
        "The data has no golds, so nothing is scored and no method can be called better. "
        "cotkit review tells how right the answers are, from a sample that you check.",
    )


def _alone(group: TaskResults, method: str) -> Takeaway:
    runs, metric = group.methods[method], group.metric
    evidence = f"That is the mean over {len(runs)} seeds."
    if len(runs) == 1 and (estimate := runs[0].estimate):
        rows = display.counted(runs[0].graded, "row")
        evidence = f"95% interval {display.interval(estimate, metric)}, on {rows}."
    if len(group.methods) > 1:
        evidence += " It could not be tested against a baseline."
    return Takeaway(f"{method} scores {_score(group, method)}", evidence)


def _baseline_leads(group: TaskResults, baseline: str) -> Takeaway:
    verdicts = {
        method: {result.difference.verdict for result in runs if result.difference}
        for method, runs in group.methods.items()
    }
    named = {"worse": "Worse, beyond noise", "within noise": "Within noise of it", "unproven": "Unproven"}
    groups = {
        words: [method for method, seen in verdicts.items() if seen == {verdict}]
        for verdict, words in named.items()
    }
    steady = set(chain(*groups.values()))
    groups["Varies with the seed"] = [name for name, seen in verdicts.items() if seen and name not in steady]
    evidence = [f"{words}: {display.listed(methods)}." for words, methods in groups.items() if methods]
    return Takeaway(
        f"No method beats the baseline, {baseline}",
        " ".join([f"It scores {_score(group, baseline)}.", *evidence]),
        "unclear" if any(seen - {"worse"} for seen in verdicts.values()) else "clear",
    )


def _challenger_leads(group: TaskResults, leaders: list[str], compared: list[Result]) -> Takeaway:
    leader, baseline, metric = leaders[0], compared[0].baseline, group.metric
    differences = [result.difference for result in compared if result.difference]
    gain = display.amount(mean(difference.value for difference in differences), metric, signed=True)
    unit = " points" if metric == "accuracy" else ""
    evidence = f"It scores {_score(group, leader)}, {gain}{unit} against {baseline}"
    if len(differences) == 1:
        (only,) = differences
        interval, p = display.interval(only, metric, signed=True), display.p_clause(only.p)
        evidence += f" on the same {display.counted(only.n, 'row')} (95% interval {interval}, {p})."
    else:
        evidence += f", as a mean over {len(differences)} seeds."
    if leaders[1:]:
        evidence += f" It ties with {display.listed(leaders[1:])}."
    if len(group.methods) > 2:
        evidence += " Methods are tested against the baseline, not against each other."

    verdicts = Counter(difference.verdict for difference in differences)
    if verdicts["better"] == len(differences):
        return Takeaway(f"{leader} leads, and beats {baseline} by more than noise", evidence, "clear")
    if verdicts["better"]:
        seeds = f"{verdicts['better']} of {display.counted(len(differences), 'seed')}"
        claim = f"and beats {baseline} by more than noise in {seeds}"
    elif verdicts["worse"]:
        claim = f"but does not beat {baseline} on the same rows"
    else:
        claim = f"but its gap to {baseline} is {'unproven' if verdicts['unproven'] else 'within noise'}"
    return Takeaway(f"{leader} leads, {claim}", evidence, "unclear")


def _score(group: TaskResults, method: str) -> str:
    score = display.score(group.means[method], group.metric)
    return f"r = {score}" if group.metric == "pearson" else score


@dataclass(frozen=True)
class OverviewCell:
    score: str = ""
    highest: bool = False
    arrow: str = ""


def overview(groups: Sequence[TaskResults], methods: Iterable[str]) -> dict[str, list[OverviewCell]]:
    return {
        method: [_overview_cell(group, method) for group in groups]
        for method in methods
        if any(method in group.methods for group in groups)
    }


def _overview_cell(group: TaskResults, method: str) -> OverviewCell:
    means = group.means
    if method not in means:
        return OverviewCell("undefined" if method in group.methods else "")
    verdicts = frozenset(run.difference.verdict for run in group.methods[method] if run.difference)
    highest = isclose(means[method], max(means.values()))
    return OverviewCell(display.score(means[method], group.metric), highest, _ARROWS.get(verdicts, ""))
