"""Improve a run of labels from its marks, its rows' embeddings and words, and the model's stored opinions.

The language model is asked nothing, neither for a round nor for the rows that a round later gains.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from cotkit.answers import Outputs, as_json
from cotkit.errors import InputError
from cotkit.experiments.progress import Progress
from cotkit.experiments.stored_jobs import cell_signature
from cotkit.experiments.vectors import stored_vectors
from cotkit.files import digest, read_json, write_json
from cotkit.models import DEFAULT_EMBEDDER, Cost
from cotkit.programs import Classify, is_closed_choice, signatures
from cotkit.programs.cascade import Blend, Cascade, Chances, likeliest, model_matrix, probabilities, row_text
from cotkit.programs.label_sets import LabelSet, label_key, label_set_for
from cotkit.programs.saving import HEADER, from_state
from cotkit.records import (
    Cell,
    OutputTypes,
    Row,
    RunFolder,
    row_grades,
    row_inputs,
    row_key,
    row_outputs,
    verdict,
)
from cotkit.records.marks import Marks, marked_answer
from cotkit.review.marking import Marking, least_sure
from cotkit.review.sample import taught_inputs
from cotkit.selectors.stacking import Stacked, Stacker, rows_to_mark

_OF_THE_OLD_ANSWER = ("rationale", "thought", "reply", "cut_off")


class LabelLearner:
    """It learns on the distinct rows, as a copy would give a held-out mark away."""

    def __init__(self, original: Marking, labels: LabelSet, progress: Progress) -> None:
        self._folder, self._cell, self._rows = original.folder, original.cell, original.rows
        self._labels, self._types, self._progress = labels, original.cell.types, progress
        [self._output] = self._types
        self._keys = {at: row_key(row) for at, row in original.rows.items()}
        self._distinct = {self._keys[at]: row for at, row in reversed(original.rows.items())}
        # A row that has left the file, or lies beyond the limit, still teaches.
        marks = original.marks()
        self._inputs = {key: marks.history(key)[0].inputs for key in marks}
        self._inputs |= {key: row_inputs(row) for key, row in self._distinct.items()}
        self._inputs = dict(sorted(self._inputs.items()))  # So that sorting the file changes nothing.
        self._places = {key: place for place, key in enumerate(self._inputs)}
        self._fitted: tuple[dict[int, list[str]], Stacked] | None = None

    def completed(self, marks: Marks) -> Marks:
        """Where marks rule out all the labels of a row but one, that one is its right answer."""
        if self._labels.multiple:
            return marks
        history = []
        for key in marks:
            *earlier, last = marks.history(key)
            answers = ({self._output: as_json(each)} for each in self._labels.outcomes)
            left = [each for each in answers if marks.verdict(key, each) is not False]
            history += [*earlier, replace(last, outputs=last.outputs or left[0]) if len(left) == 1 else last]
        return Marks(history, marks.types)

    def held_out(self, marks: Marks, new: Cell) -> dict[int, Row]:
        marked = (row for at, row in self._rows.items() if self._keys[at] in marks)
        return {row["id"]: row for row in self._answered(marked, self._fit(marks))}

    def save(self, marks: Marks, new: Cell) -> None:
        stacked = self._fit(marks)
        self._folder.rows(new).write(self._answered(self._rows.values(), stacked))
        program, old = _saved_parts(self._folder, self._cell)
        learned = replace(
            stacked.blend, ask_below=old.ask_below, sampled=old.sampled, spent=old.spent, seconds=old.seconds
        )
        # A user's own module cannot be rebuilt here, so its state is passed on as it is.
        state = Cascade(Classify(_signature(self._folder, self._cell)), learned).dump_state()
        write_json(self._folder.program(new), state | {"program": program})

    def rows_to_mark(self, marks: Marks, count: int, skip: Collection[int] = ()) -> list[Row]:
        if not (known := self._right_labels(marks)):
            return least_sure(self._rows, marks, count, skip)
        stacked, keys, skipped = self._fit(marks), list(self._inputs), {self._keys[at] for at in skip}
        others = [place for key, place in self._places.items() if key not in self._distinct or key in skipped]
        places = rows_to_mark(self._stacker, stacked, known, count, others)
        return list(self._answered((self._distinct[keys[place]] for place in places), stacked))

    def _right_labels(self, marks: Marks) -> dict[int, list[str]]:
        answers = {key: mark.outputs for key in marks if (mark := marks.answered_by(key)) and mark.outputs}
        return {
            self._places[key]: _keys_of(outputs[self._output], self._labels)
            for key, outputs in answers.items()
            if key in self._places
        }

    def _fit(self, marks: Marks) -> Stacked:
        known = self._right_labels(marks)
        if not self._fitted or self._fitted[0] != known:
            self._fitted = known, self._stacker.fit(known)
        return self._fitted[1]

    @cached_property
    def _stacker(self) -> Stacker:
        labels, (_, start) = self._labels, _saved_parts(self._folder, self._cell)
        embedder = (
            start.probe.embedder if start.probe else self._cell.settings.get("embedder", DEFAULT_EMBEDDER)
        )
        texts = list(map(row_text, self._inputs.values()))
        names = [name.replace("_", " ") for name in (*labels.entries, *["none"] * labels.optional)]
        with self._progress.phases():
            vectors = stored_vectors(self._folder, [*texts, *names], embedder)
        # The model is right on its own demos, which says nothing of it.
        demos = taught_inputs(self._folder, self._cell)
        rows = (
            None if demos and digest(inputs) in demos else self._distinct.get(key)
            for key, inputs in self._inputs.items()
        )
        return Stacker(
            list(map(label_key, labels.outcomes)),
            texts,
            vectors[: len(texts)],
            vectors[len(texts) :],
            [row and _model_chances(row, self._types, labels) for row in rows],
            embedder=embedder,
            multiple=labels.multiple,
            start=start,
        )

    def _answered(self, rows: Iterable[Row], stacked: Stacked) -> Iterator[Row]:
        for row in rows:
            chances = stacked.probabilities[self._places[self._keys[row["id"]]]]
            yield _with_probabilities(row, chances.tolist(), self._types, self._labels)


def labels_of(folder: RunFolder, cell: Cell) -> LabelSet | None:
    """Return the labels that all of a cell's rows choose among, if that is its one output."""
    if len(cell.types) > 1 or any("choices" in row for row in folder.rows(cell).spread(1)):
        return None
    signature = _signature(folder, cell)
    return label_set_for(signature, {}) if is_closed_choice(signature) else None


def carry_on(folder: RunFolder, original: Cell, improved: Cell, labels: LabelSet) -> None:
    """Answer the rows that a round lacks, or that the model has answered since a larger budget let it."""
    log, types, taught = folder.rows(improved), original.types, taught_inputs(folder, improved)
    known = {row["id"]: "model_probabilities" in row for row in log if row["status"] != "failed"}

    def is_due(row: Row) -> bool:
        if row["id"] not in known:
            return True
        is_news = not known[row["id"]] and _model_chances(row, types, labels) is not None
        return is_news and digest(row_inputs(row)) not in taught

    if not (rows := list(filter(is_due, folder.rows(original)))):
        return
    _, blend = _saved_parts(folder, improved)
    assert blend.probe
    texts = [row_text(row_inputs(row)) for row in rows]
    logits = blend.probe.logits(texts, stored_vectors(folder, texts, blend.probe.embedder))
    opinions = [_model_chances(row, types, labels) for row in rows]
    both = blend.combined(logits, model_matrix(blend.probe.labels, opinions, labels.multiple))
    logits = np.where([[each is not None] for each in opinions], both, logits)
    for row, chances in zip(rows, probabilities(logits, labels.multiple).tolist(), strict=True):
        log.append(_with_probabilities(row, chances, types, labels))
    log.tidy()


def _saved_parts(folder: RunFolder, cell: Cell) -> tuple[dict[str, Any], Blend]:
    """Return the state of the program that asks the language model, and what a cascade puts around it."""
    state, blend = read_json(folder.program(cell), "a saved program"), Blend()
    if state.get(HEADER, {}).get("program") != Cascade.__name__:
        return state, blend
    blend.load_state(state["blend"])
    return state["program"], blend


def _signature(folder: RunFolder, cell: Cell) -> signatures.Signature:
    """Only the saved program has the labels' descriptions, and a user's own module does not show them."""
    try:
        return from_state(_saved_parts(folder, cell)[0]).predictors()[0].task_signature
    except (InputError, AttributeError, IndexError):
        return cell_signature(cell)


def _keys_of(answer: Any, labels: LabelSet) -> list[str]:
    names = labels.names_of(answer) or []
    return [label_key(labels.values[name]) for name in names] or [label_key(None)] * (not labels.multiple)


def _model_chances(row: Row, types: OutputTypes, labels: LabelSet) -> Chances | None:
    """Return the language model's own probabilities, or else certainty of its bare answer, if it gave one."""
    if row.get("source") == "embedding":
        return None
    if chances := row.get("model_probabilities") or row.get("probabilities"):
        return chances
    answers = marked_answer(row, types).values()
    return next((dict.fromkeys(_keys_of(each, labels), 1.0) for each in answers), None)


def _with_probabilities(row: Row, shares: Sequence[float], types: OutputTypes, labels: LabelSet) -> Row:
    """A failed row stays so, to be asked again. Reasoning that led to another answer goes."""
    if row["status"] == "failed":
        return cast(Row, row | vars(Cost()))
    chances = dict(zip(labels.outcomes, shares, strict=True))
    answer, confidence = labels.decide(chances)
    [(output, declared)] = types.items()
    outputs, was = Outputs(types, {output: answer}), row_outputs(row, types)
    stale = () if was.agrees(outputs, output) else _OF_THE_OLD_ANSWER
    new = cast(Row, {name: each for name, each in row.items() if name not in stale} | vars(Cost()))
    new |= {"status": "answered", "answer": as_json(answer), "confidence": confidence}
    new["probabilities"] = likeliest(chances)
    if declared.optional:
        new["absent"] = outputs.absent
    if (opinion := _model_chances(row, types, labels)) is None:
        new["source"] = "embedding"
    else:
        new["model_probabilities"] = dict(opinion)
    if (correct := verdict(row_grades(new, types))) is not None:
        new["correct"] = correct
    return new
