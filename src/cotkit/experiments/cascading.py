"""Answer a table with a `Cascade`: embed it whole, and give the language model the rows that gain most."""

import time
from collections.abc import Sequence
from dataclasses import replace

import dspy

from cotkit.experiments.answering import Answerer
from cotkit.experiments.vectors import stored_vectors
from cotkit.programs.cascade import Blend, Cascade, row_text, text_key
from cotkit.records import RowLog, RunFolder
from cotkit.report.display import counted, duration
from cotkit.selectors.trainset import inputs_of, parameters_of

_LONG_RUN = 600  # Seconds.


def fill_by_cascade(
    answerer: Answerer,
    folder: RunFolder,
    log: RowLog,
    cascade: Cascade,
    positions: Sequence[int],
    title: str,
    budget: int | None = None,
) -> None:
    """Answer the rows that `log` lacks, and ask again about the embedder's, as far as `budget` now allows.

    `budget` is the most rows that the model answers in this log, those of earlier commands included.
    """
    blend, examples = cascade.blend, answerer.task.examples
    log.tidy()  # A kill may have left a row's answer from the embedder beside that from the model.
    by_model, by_embedder = _answered(log)
    waiting = [at for at in positions if at not in by_model]
    texts = {at: row_text(dict(examples[at].inputs().items())) for at in waiting}
    left = len(waiting) if budget is None else max(budget - (len(positions) - len(waiting)), 0)

    def is_settled(at: int) -> bool:
        if at not in by_embedder:
            return False
        return not left or (by_embedder[at] > blend.ask_below and text_key(texts[at]) not in blend.sampled)

    if all(map(is_settled, waiting)):  # Then no vectors need be read, or made again.
        return

    began, logits = time.monotonic(), {}
    wanted, sampled, sureness = waiting, [], {}
    if blend.probe and (budget is not None or not blend.is_model_alone):
        with answerer.progress.phases(title):
            vectors = stored_vectors(folder, list(texts.values()), blend.probe.embedder)
        matrix = blend.probe.logits(list(texts.values()), vectors)
        logits = dict(zip(waiting, matrix, strict=True))
        sureness = dict(zip(waiting, blend.confidences(matrix).tolist(), strict=True))
        is_sampled = {at: text_key(text) in blend.sampled for at, text in texts.items()}
        sampled = [at for at in waiting if is_sampled[at]][:left]
        doubtful = (at for at in waiting if not is_sampled[at] and sureness[at] <= blend.ask_below)
        wanted = sorted(doubtful, key=sureness.__getitem__)
    asked, passed_over = wanted[: left - len(sampled)], wanted[left - len(sampled) :]
    unasked = sorted({*waiting} - {*asked} - by_embedder.keys() | {*sampled})
    if not (asked or unasked):
        return

    answerer.progress.say(_outlook(title, blend, len(asked), len(positions), budget))
    if passed_over:
        answerer.progress.say(_cost_of_budget(blend, len(passed_over), sureness[passed_over[0]]))
    parameters, known = parameters_of(cascade), set(sampled)

    def without_model(at: int) -> dspy.Prediction:
        return cascade.without_asking(texts[at] if at in known else None, logits[at])

    def with_model(at: int) -> dspy.Prediction:
        return cascade.with_model(cascade.program(**inputs_of(examples[at], parameters)), logits.get(at))

    seconds = (time.monotonic() - began) / max(len(unasked), 1)
    replace(answerer, lm=None).add(log, without_model, unasked, f"{title}, by embedding", seconds)
    answerer.add(log, with_model, asked, title)


def _answered(log: RowLog) -> tuple[set[int], dict[int, float]]:
    """Return the ids of the rows that the model has answered, and the embedder's confidence in its own."""
    by_model, by_embedder = set(), {}
    for row in log:
        if row.get("source") == "embedding":
            by_embedder[row["id"]] = row.get("confidence", 0)
        elif row["status"] != "failed":
            by_model.add(row["id"])
    return by_model, by_embedder


def _outlook(title: str, blend: Blend, asked: int, rows: int, budget: int | None) -> str:
    said = f"{title}: the language model is to answer {asked:,} more of {counted(rows, 'row')}"
    if not (seconds := asked * blend.seconds):
        return f"{said}."
    said += f", which will take about {duration(seconds, rough=True)}."
    if seconds <= _LONG_RUN:
        return said
    enough = blend.spent + len(blend.sampled) + int(_LONG_RUN / blend.seconds)
    sooner = f"give --budget {enough}" if budget is None else "lower --budget"
    return f"{said} To finish sooner, stop and {sooner}: the embedder then answers the rest."


def _cost_of_budget(blend: Blend, rows: int, least_sure: float) -> str:
    said = f"The budget leaves {counted(rows, 'row')} to the embedder that would have gone to the model."
    if blend.sampled and blend.changed_at:
        share = sum(each >= least_sure for each in blend.changed_at) / len(blend.sampled)
        said += f" By the sample, asking it would change about {share:.0%} of all the answers."
    return f"{said} A larger --budget carries on from here."
