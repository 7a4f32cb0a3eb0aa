"""A result's figures as text, worded once for the terminal, the page, Markdown and LaTeX."""

from collections.abc import Sequence

from cotkit.report import display
from cotkit.report.contests import estimate_of
from cotkit.report.costs import scoring_cost
from cotkit.report.results import Result

Entry = dict[str, str]


def headings(results: Sequence[Result]) -> Entry:
    metrics = {result.metric for result in results if result.metric}
    return {
        "model": "model",
        "task": "task",
        "method": "method",
        "seed": "seed",
        "n": "n",
        "score": display.METRIC_NAMES[metrics.pop()] if len(metrics) == 1 else "score",
        "score_interval": "[95% CI]",
        "spearman": "Spearman",
        "spearman_interval": "[95% CI]",
        "difference": "vs baseline",
        "difference_interval": "[95% CI]",
        "p": "p (Holm)",
        "verdict": "verdict",
        "failed": "failed",
        "unanswered": "unanswered",
        "cut_off": "cut off",
        "requests": "requests",
        "prompt_tokens": "tokens in",
        "completion_tokens": "tokens out",
        "tokens": "tokens",
        "time": "time",
    }


def entries(results: Sequence[Result]) -> list[Entry]:
    """Return an entry for each result, with the keys of `headings`. What does not apply is empty."""
    baselines = {(r.model, r.task, r.seed, r.baseline) for r in results}
    blank = dict.fromkeys(headings(results), "")
    return [
        blank
        | {"verdict": "baseline" if (r.model, r.task, r.seed, r.method) in baselines else ""}
        | _counts(r)
        | _scores(r)
        for r in results
    ]


def _counts(result: Result) -> Entry:
    counts = ("failed", "unanswered", "cut_off", "requests", "prompt_tokens", "completion_tokens")
    partly_graded = result.metric and result.graded != result.n
    return {
        **{
            name: display.one_line(str(getattr(result, name))) for name in ("model", "task", "method", "seed")
        },
        **{name: f"{getattr(result, name):,}" for name in counts},
        "n": f"{result.graded:,} of {result.n:,}" if partly_graded else f"{result.n:,}",
        "tokens": f"{result.prompt_tokens + result.completion_tokens:,}",
        "time": display.time_taken(scoring_cost([result])),
    }


def _scores(result: Result) -> Entry:
    metric = result.metric
    entry = {"score": "undefined"} if metric else {}
    for name, estimate in (("score", estimate_of(result)), ("spearman", result.spearman)):
        if estimate:
            entry[name] = display.score(estimate.value, metric)
            entry[f"{name}_interval"] = display.interval(estimate, metric)
    if difference := result.difference:
        entry["difference"] = display.amount(difference.value, metric, signed=True)
        entry["difference_interval"] = display.interval(difference, metric, signed=True)
        entry["p"] = display.p_value(difference.p)
        entry["verdict"] = difference.verdict
    return entry
