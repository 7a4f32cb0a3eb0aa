"""The sentences under a table of results, a review's among them. Each appears only where it applies."""

from collections.abc import Iterator, Sequence
from statistics import mean, stdev

from cotkit.models import Cost
from cotkit.records.reviews import MOST_MORE_CHECKS, Findings
from cotkit.records.rounds import Round
from cotkit.report import aggregates, display
from cotkit.report.aggregates import TotalOverTasks, grouped, result_name, totals_over_tasks, varying_axes
from cotkit.report.results import Result, SourceScore, total_cost

_SMALL_SAMPLE = 100
_MOST_NAMED = 6
_QUOTED_CHARACTERS = 400
_REMEDY = "Ask for less with --accuracy, or try another model or method."


def all_notes(results: Sequence[Result]) -> list[str]:
    return [display.one_line(note) for note in (*_details(results), *cautions(results))]


def _details(results: Sequence[Result]) -> Iterator[str]:
    """Yield the figures that have no column. The page has tables and charts for them instead."""
    axes = varying_axes(results)
    for runs in aggregates.with_several_seeds(results):
        name = result_name(runs[0], [axis for axis in axes if axis != "seed"])
        scores, metric = aggregates.scores(runs), runs[0].metric
        yield (
            f"{name}: mean {display.score(mean(scores), metric)}, "
            f"standard deviation {display.amount(stdev(scores), metric)} over {len(runs)} seeds."
        )
    for total in totals_over_tasks(results):
        name = result_name(total.first, [axis for axis in axes if axis != "task"])
        yield f"{name} over {display.listed(total.tasks, _MOST_NAMED)}: {_outcome(total)}."
    for result in results:
        yield from _details_of(result, result_name(result, axes))
    for teacher, pool in aggregates.pool_costs(results).items():
        if pool.requests:
            yield f"Apart from the table, answering the pool{display.taught_by(teacher)} took {_spent(pool)}."
    if (selection := aggregates.selection_cost(results)).requests or selection.seconds >= 0.05:
        yield f"Apart from the table, {aggregates.selection_name(results)} took {_spent(selection)}."


def _details_of(result: Result, name: str) -> Iterator[str]:
    several_outputs = len(result.cell.types) > 1
    if result.sources:
        each = (f"{source} {_share_of(score)}" for source, score in result.sources.items())
        yield f"{name}, source by source: {'; '.join(each)}."
    if result.fields and several_outputs:
        each = (f"{output} {display.accuracy(score)}" for output, score in result.fields.items())
        yield f"{name}, field by field: {'; '.join(each)}."
    if any(result.annotators):
        each = (display.amount(r.value, "pearson") if r else "undefined" for r in result.annotators)
        yield f"{name}: r against each annotator is {', '.join(each)}."
    figures = [
        f"macro-F1{f' of {output}' if several_outputs else ''} {display.percent(f1)}"
        for output, confusion in result.labels.items()
        if (f1 := confusion.macro_f1) is not None
    ]
    if result.micro_f1 is not None:
        figures.append(f"micro-F1 {display.percent(result.micro_f1)}")
    if result.confidence_auc:
        figures.append(f"area under the confidence's ROC curve {display.decimal(result.confidence_auc)}")
    if figures:
        yield f"{name}: {'; '.join(figures)}."
    if result.round:
        yield f"{name}: {' '.join(round_sentences(result.round))}"
    if result.review:
        yield f"{name}, by its review: {' '.join(review_sentences(result.review))}"


def cautions(results: Sequence[Result]) -> Iterator[str]:
    """Yield what a reader must know before quoting the figures."""
    axes = varying_axes(results)
    for auto, alike in grouped(results, lambda result: result.cell.auto).items():
        if auto:
            tasks = f" for {display.listed((r.task for r in alike), _MOST_NAMED)}" if "task" in axes else ""
            yield f"auto took {auto.method}{tasks}: {auto.reason.rstrip('.')}."
    yield from one_answer_warnings(results)
    for reason, alike in grouped(results, lambda result: result.undefined).items():
        if reason:
            yield f"The correlation is undefined for {_names(alike, axes)}: {reason}."
    if partial := [r for r in results if r.metric == "pearson" and 0 < r.graded < r.n]:
        yield f"Pairs with no answer or no gold score are not in the correlation of {_names(partial, axes)}."
    if failing := [result for result in results if result.failed]:
        error = display.clipped(failing[0].first_error or "none was recorded", _QUOTED_CHARACTERS)
        yield (
            f"{display.counted(sum(result.failed for result in failing), 'row')} failed; repeat the run "
            f"to retry. The first error, in {result_name(failing[0], axes)}: {error}"
        )
    yield from cut_off_hints(results)
    if any(result.fields and len(result.cell.types) > 1 for result in results):
        yield "A row is right when all its graded fields are."
    if unseen := {r.baseline for r in results if r.baseline} - {r.method for r in results}:
        yield f"The baseline is {display.listed(sorted(unseen))}, which an earlier command ran."
    compared: list[Result | TotalOverTasks] = [*results, *totals_over_tasks(results)]
    if any(each.difference and each.difference.verdict == "unproven" for each in compared):
        yield (
            "A difference is unproven where its interval leaves out 0 but the test does not: "
            "the test is stricter, and allows for the number of methods compared."
        )
    yield from _scored_demos(results, axes)
    if taught := [result for result in results if result.taught]:
        yield (
            f"Rows whose marks taught are not in the score of {_names(taught, axes)}. They may be the harder "
            "ones, so go by the difference from the baseline, which is on the same rows."
        )
    for result in results:
        if (compilation := result.compilation) and compilation.note:
            outcome = "" if compilation.demos or result.sources else " used no demos"
            yield f"{result_name(result, axes)}{outcome}: {compilation.note.rstrip('.')}."
    if helped := [result for result in results if result.cell.settings.get("labels")]:
        yield f"The pool's labels were shown to {_names(helped, axes)}."
    spent = total_cost(result.cost for result in results)
    if 0 < spent.cached_requests < spent.requests:
        yield (
            f"{spent.cached_requests:,} of {spent.requests:,} replies came from the cache, "
            "so times are not comparable."
        )
    elif spent.cached_requests:
        yield "The model was asked nothing for these rows: all replies came from the cache, and have no time."
    if small := [r.graded for r in results if r.score is not None and r.graded < _SMALL_SAMPLE]:
        rows = display.counted(min(small), "row")
        unproved = any(r.difference and not r.difference.is_significant for r in results)
        advice = "it is too few to prove a gain, or to rule one out" if unproved else "mind the intervals"
        yield f"A sample as small as {rows} proves little: {advice}."


def one_answer_warnings(results: Sequence[Result]) -> Iterator[str]:
    """Yield a warning for each closed choice in which nearly all rows got one answer."""
    axes = varying_axes(results)
    for result in results:
        for output, confusion in result.confusions.items():
            if (label := confusion.overused) is not None:
                share = display.percent(confusion.scores[label].share)
                yield (
                    f"Warning: in {result_name(result, axes)}, nearly all rows ({share}) got one {output}, "
                    f"{display.clipped(label, _QUOTED_CHARACTERS)!r}. If they should not, reword the "
                    "instruction, describe the labels, or try a larger model."
                )


def cut_off_hints(results: Sequence[Result]) -> Iterator[str]:
    """Yield a remedy for the methods whose replies mostly reached the token limit."""
    mostly = [result for result in results if 2 * result.cut_off > result.n - result.failed]
    for limit, alike in grouped(mostly, lambda result: result.cell.settings.get("max_tokens")).items():
        where = f"max_tokens={limit}" if limit else "the token limit"
        share = "All" if all(result.all_cut_off for result in alike) else "Most"
        yield (
            f"{share} replies of {_names(alike, varying_axes(results))} were cut off at {where}. "
            "Raise --max-tokens, in a new folder; a model that thinks first may need --no-thinking."
        )


def review_sentences(found: Findings) -> list[str]:
    """Return a headline, and then what it rests on and which rows to trust. Some row must be marked."""
    rows = display.counted(found.rows, "row")
    accuracy, low, high = (display.percent(each or 0) for each in (found.accuracy, found.low, found.high))
    if found.checked + found.unanswered == found.rows:
        headline = f"{accuracy} of the {rows} are right. Every answer is checked."
    else:
        headline = f"About {accuracy} of the {rows} are right (95% interval: {low} to {high})."
    basis = [f"Marked right: {found.right:,} of {display.counted(found.checked, 'checked row')}."]
    if found.unanswered:
        basis.append(f"With no answer, and so wrong: {display.counted(found.unanswered, 'row')} of the run.")
    if found.if_blanks_wrong is not None:
        basis.append(
            f"Left blank: {found.blank:,}, taken to be like the rest. "
            f"If those are all wrong, the accuracy is about {display.percent(found.if_blanks_wrong)}."
        )
    return [headline, " ".join(basis), _threshold_sentence(found)]


def round_sentences(record: Round) -> list[str]:
    """Return a headline for a round of improving, and then what it rests on."""
    marks, (before, after) = display.counted(record.marks, "mark"), record.estimates
    kept = f"Learning from {marks} did not help, so the earlier answers stay."
    if not (before and after):
        headline = f"It learned from {marks}." if record.adopted else kept
        return [headline, "None was drawn at random, so the gain is not known. cotkit review draws some."]
    basis = (
        f"On {display.counted(record.checked, 'random mark')}, each scored by a program that did not learn "
        f"from it: {display.accuracy(before)} before, and {display.accuracy(after)} after."
    )
    if record.unknown:
        basis += f" The interval allows for {display.counted(record.unknown, 'answer')} that no mark judges."
    if not record.adopted:
        return [kept, basis]
    change = f"from {display.percent(before.value)} to {display.percent(after.value)}"
    return [f"With {marks}, the accuracy went {change}.", basis]


def _threshold_sentence(found: Findings) -> str:
    wanted = f"{100 * found.wanted:g}%"
    if found.threshold is not None and found.covered:
        return (
            f"Answers with a confidence of {found.threshold} or more are at least {wanted} right, with 95% "
            f"certainty. That is {display.counted(found.covered, 'row')}, "
            f"{display.percent(found.covered / found.rows)} of the run."
        )
    if not found.has_confidence:
        return "The answers have no confidence, so there is no threshold to trust them from."
    if found.more_checks:
        return (
            f"No confidence is yet shown to give {wanted}. It would take about "
            f"{display.counted(found.more_checks, 'more check')}, if they go as these did."
        )
    if found.checked + found.unanswered == found.rows:
        return f"No confidence gives {wanted}. {_REMEDY}"
    return (
        f"No confidence is shown to give {wanted}, and these marks do not suggest that up to "
        f"{MOST_MORE_CHECKS:,} more would find one. {_REMEDY}"
    )


def _scored_demos(results: Sequence[Result], axes: list[str]) -> Iterator[str]:
    shares = [
        f"{scored} of {len(result.compilation.demos)} in {result_name(result, axes)}"
        for result in results
        if result.compilation and (scored := sum(demo.scored for demo in result.compilation.demos))
    ]
    if shares:
        yield f"Some demos are also scored questions: {display.listed(shares, _MOST_NAMED)}."


def _outcome(total: TotalOverTasks) -> str:
    difference = total.difference
    tokens = f", for {total.token_ratio:.2f} times the generated tokens" if total.token_ratio else ""
    return (
        f"{display.accuracy(total.accuracy)} of {difference.n:,}, {display.gain(difference)} "
        f"against {total.first.baseline} at {display.accuracy(total.baseline_accuracy)} "
        f"({difference.verdict}){tokens}"
    )


def _share_of(source: SourceScore) -> str:
    parts = [display.counted(source.rows, "row")]
    if source.accuracy:
        parts.append(f"{display.accuracy(source.accuracy)} right")
    if source.rows:
        parts.append(f"for {_spent(source.cost)}")
    return ", ".join(parts)


def _spent(cost: Cost) -> str:
    if not cost.requests:
        return display.duration(cost.seconds)
    requests = display.counted(cost.requests, "request")
    tokens = display.counted(cost.prompt_tokens + cost.completion_tokens, "token")
    if cost.cached_requests == cost.requests:
        return f"{requests} and {tokens}, all from the cache"
    cached = f" ({cost.cached_requests:,} from the cache)" if cost.cached_requests else ""
    return f"{requests}{cached}, {tokens} and {display.time_taken(cost)}"


def _names(results: Sequence[Result], axes: list[str]) -> str:
    return display.listed((result_name(result, axes) for result in results), _MOST_NAMED)
