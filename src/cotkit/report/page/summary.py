"""Say in a sentence which method leads a contest, and whether that is more than noise.

One model's scores with a row for each method and a column for each task.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from math import isclose
from statistics import mean
from typing import Literal

from cotkit.report import display
from cotkit.report.aggregates import TaskResults, estimate_of, label, place, varying
from cotkit.report.notes import one_answer_warnings, review_sentences
from cotkit.report.results import Result


@dataclass(frozen=True)
class Takeaway:
    headline: str
    evidence: str
    tone: Literal["clear", "unclear", "plain"] = "plain"


def finding(contest: TaskResults) -> Takeaway:
    found = _standing(contest)
    if not contest.metric and any(one_answer_warnings(contest.results)):
        found = replace(found, headline=f"{found.headline}, with nearly all answers alike", tone="unclear")
    failed = sum(result.failed for result in contest.results)
    if failed and contest.metric == "accuracy":
        warning = f" With {display.counted(failed, 'failed row')} counted as wrong, this is provisional."
        return replace(found, evidence=found.evidence + warning, tone="unclear")
    return found


def _standing(contest: TaskResults) -> Takeaway:
    means = contest.means
    if not means:
        return _unscored(contest)
    leaders = [method for method, score in means.items() if isclose(score, max(means.values()))]
    baseline = next((result.baseline for result in contest.results if result.baseline), None)
    if baseline in leaders:
        return _baseline_leads(contest, str(baseline))
    compared = [result for result in contest.methods[leaders[0]] if result.difference]
    if not compared:
        return _alone(contest, leaders[0])
    return _challenger_leads(contest, leaders, compared)


def _unscored(contest: TaskResults) -> Takeaway:
    if contest.metric:
        return Takeaway("No method has a defined correlation", "The reasons are under the table.")
    if len(contest.results) == 1 and (review := contest.results[0].review):
        headline, *evidence = review_sentences(review)
        return Takeaway(headline.removesuffix("."), " ".join(evidence), "clear")
    answered = [result.n - result.failed - result.unanswered for result in contest.results]
    who = "Each method" if len(contest.methods) > 1 else contest.results[0].method
    count = ("at least " if len(set(answered)) > 1 else "") + f"{min(answered):,}"
    return Takeaway(
        f"{who} answered {count} of {display.counted(contest.results[0].n, 'row')}",
        "The data has no golds, so nothing is scored and no method can be called better. "
        "cotkit review tells how right the answers are, from a sample that you check.",
    )


def reviews(contest: TaskResults) -> list[Takeaway]:
    """Return what each review has found, unless that is the contest's own finding."""
    axes = varying(contest.results)
    return [
        Takeaway(
            f"Review of {label(result.method, place(result, axes))}",
            " ".join(review_sentences(result.review)),
        )
        for result in contest.results
        if result.review and (contest.metric or contest.results[1:])
    ]


def _alone(contest: TaskResults, method: str) -> Takeaway:
    runs, metric = contest.methods[method], contest.metric
    evidence = f"That is the mean over {len(runs)} seeds."
    if len(runs) == 1 and (estimate := estimate_of(runs[0])):
        evidence = (
            f"95% interval {display.interval(estimate, metric)}, on {display.counted(runs[0].graded, 'row')}."
        )
    if len(contest.methods) > 1:
        evidence += " It could not be tested against a baseline."
    return Takeaway(f"{method} scores {_score(contest, method)}", evidence)


def _baseline_leads(contest: TaskResults, baseline: str) -> Takeaway:
    verdicts = {
        method: {result.difference.verdict for result in runs if result.difference}
        for method, runs in contest.methods.items()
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
        " ".join([f"It scores {_score(contest, baseline)}.", *evidence]),
        "unclear" if any(seen - {"worse"} for seen in verdicts.values()) else "clear",
    )


def _challenger_leads(contest: TaskResults, leaders: list[str], compared: list[Result]) -> Takeaway:
    leader, baseline, metric = leaders[0], compared[0].baseline, contest.metric
    differences = [result.difference for result in compared if result.difference]
    gain = display.amount(mean(difference.value for difference in differences), metric, signed=True)
    unit = " points" if metric == "accuracy" else ""
    evidence = f"It scores {_score(contest, leader)}, {gain}{unit} against {baseline}"
    if len(differences) == 1:
        (only,) = differences
        interval, p = display.interval(only, metric, signed=True), display.p_value(only.p)
        relation = p.replace("<", "< ") if "<" in p else f"= {p}"
        evidence += f" on the same {display.counted(only.n, 'row')} (95% interval {interval}, p {relation})."
    else:
        evidence += f", as a mean over {len(differences)} seeds."
    if leaders[1:]:
        evidence += f" It ties with {display.listed(leaders[1:])}."
    if len(contest.methods) > 2:
        evidence += " Methods are tested against the baseline, not against each other."

    verdicts = Counter(difference.verdict for difference in differences)
    if verdicts["better"] == len(differences):
        return Takeaway(f"{leader} leads, and beats {baseline} by more than noise", evidence, "clear")
    if verdicts["within noise"] == len(differences):
        return Takeaway(f"{leader} leads, but its gap to {baseline} is within noise", evidence, "unclear")
    if not any(difference.is_significant for difference in differences):
        return Takeaway(f"{leader} leads, but its gap to {baseline} is unproven", evidence, "unclear")
    if not verdicts["better"]:
        return Takeaway(f"{leader} leads, but does not beat {baseline} on the same rows", evidence, "unclear")
    seeds = f"{verdicts['better']} of {display.counted(len(differences), 'seed')}"
    return Takeaway(
        f"{leader} leads, and beats {baseline} by more than noise in {seeds}", evidence, "unclear"
    )


def _score(contest: TaskResults, method: str) -> str:
    return ("r = " if contest.metric == "pearson" else "") + display.score(
        contest.means[method], contest.metric
    )


_MARKS = {frozenset({"better"}): "▲", frozenset({"worse"}): "▼"}


@dataclass(frozen=True)
class OverviewCell:
    score: str = ""
    highest: bool = False
    mark: str = ""


def overview(contests: Sequence[TaskResults], methods: Iterable[str]) -> dict[str, list[OverviewCell]]:
    return {
        method: [_overview_cell(contest, method) for contest in contests]
        for method in methods
        if any(method in contest.methods for contest in contests)
    }


def _overview_cell(contest: TaskResults, method: str) -> OverviewCell:
    means = contest.means
    if method not in means:
        return OverviewCell("undefined" if method in contest.methods else "")
    verdicts = frozenset(run.difference.verdict for run in contest.methods[method] if run.difference)
    highest = isclose(means[method], max(means.values()))
    return OverviewCell(display.score(means[method], contest.metric), highest, _MARKS.get(verdicts, ""))
