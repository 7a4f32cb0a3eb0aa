"""Learning from marks, on tables whose embeddings are made up: a cloud of rows around each label's centre."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from cotkit.programs.cascade import Blend, model_matrix, probabilities
from cotkit.programs.probe import Probe
from cotkit.selectors import experts
from cotkit.selectors.experts import Prior, fit_mix, unit
from cotkit.selectors.stacking import Stacker, rows_to_mark

DIMENSIONS = 24


@dataclass(frozen=True)
class Setting:
    labels: tuple[str, ...] = ("a", "b", "c", "d")
    rows: int = 400
    shares: tuple[float, ...] | None = None
    noise: float = 0.25  # Of the embeddings. At 100 they say nothing.
    named: bool = True
    worded: bool = False  # Whether a word of the text gives the label away.
    model: float = 0.6  # The share of rows that it gets right.
    shift: int = 0  # It says the label that is so many places on.
    bare: bool = False
    asked: float = 1.0
    multiple: bool = False


class Table:
    def __init__(self, setting, start=None):
        rng, count, rows = np.random.default_rng(0), len(setting.labels), setting.rows
        self.setting, self.labels = setting, np.array(setting.labels)
        self.centres = unit(rng.normal(size=(count, DIMENSIONS)))
        if setting.multiple:
            self.golds = rng.random((rows, count)) < 0.25
            said = self.golds ^ (rng.random((rows, count)) > setting.model ** (1 / count))
        else:
            right = rng.choice(count, rows, p=setting.shares)
            slips = (rng.random(rows) > setting.model) * rng.integers(1, max(count, 2), rows)
            self.golds, said = np.eye(count, dtype=bool)[[right, (right + slips + setting.shift) % count]]
        self.vectors = unit(self.golds @ self.centres + setting.noise * rng.normal(size=(rows, DIMENSIONS)))
        self.texts = [
            f"row{at} of w{rng.integers(20)} " + setting.worded * " ".join(self.labels[gold])
            for at, gold in enumerate(self.golds)
        ]
        sure = 1.0 if setting.bare else 0.85
        self.answers = [
            dict.fromkeys(self.labels[each], sure) if at < setting.asked * rows else None
            for at, each in enumerate(said)
        ]
        names = self.centres if setting.named else unit(1 + rng.normal(size=self.centres.shape) / 10)
        self.stacker = Stacker(
            setting.labels,
            self.texts,
            self.vectors,
            names,
            self.answers,
            embedder="made/up",
            multiple=setting.multiple,
            start=start and start(self),
        )

    def marks(self, rows):
        return {at: list(self.labels[self.golds[at]]) for at in rows}

    def right(self, chances):
        ours = chances > 0.5 if self.setting.multiple else chances == chances.max(axis=1, keepdims=True)
        return (ours == self.golds).all(axis=1)


# A setting, its marks, and the least accuracy on the other rows.
LESSONS = {
    "topics behind a weak model": (Setting(), 60, 0.92),
    "a method with no probabilities": (Setting(bare=True), 60, 0.9),
    "a budget that left most rows to the embedder": (Setting(asked=0.1), 60, 0.92),
    "no answer from the model at all": (Setting(asked=0), 20, 0.9),
    "a strong model is not overruled": (Setting(model=0.97, noise=1), 60, 0.95),
    "nor is one that gives bare answers": (Setting(model=0.97, noise=100, bare=True), 60, 0.95),
    "nor by one mark": (Setting(model=0.97, noise=100), 1, 0.95),
    "codes that the model guesses at": (Setting(model=0.25, named=False), 40, 0.9),
    "codes that the model has swapped": (Setting(model=0.97, shift=1, named=False, noise=100), 60, 0.95),
    "labels that only the words tell": (Setting(model=0.25, noise=100, worded=True), 60, 0.95),
    "one label has most rows": (Setting(shares=(0.85, 0.05, 0.05, 0.05), noise=0.3), 60, 0.92),
    "yes and no": (Setting(labels=("True", "False"), named=False, model=0.7), 30, 0.95),
    "none is a label": (Setting(labels=("a", "b", "")), 40, 0.93),
    "several labels": (Setting(multiple=True, noise=0.15), 60, 0.85),
    "several, behind a strong model": (Setting(multiple=True, model=0.97, noise=100), 60, 0.95),
    "more labels than marks": (Setting(labels=tuple(map(str, range(30))), noise=0.15, model=0.4), 20, 0.85),
    "a single label": (Setting(labels=("a",)), 3, 1),
}


@pytest.mark.parametrize(("setting", "marked", "least"), LESSONS.values(), ids=LESSONS)
def test_marks_teach(setting, marked, least):
    table = Table(setting)
    stacked = table.stacker.fit(table.marks(range(marked)))
    assert table.right(stacked.probabilities)[marked:].mean() >= least

    # The saved blend gives the unmarked rows the same probabilities.
    blend = Blend()
    blend.load_state(stacked.blend.dump_state())
    alone = blend.probe.logits(table.texts, table.vectors)
    both = blend.combined(alone, model_matrix(setting.labels, table.answers, setting.multiple))
    logits = np.where([[answer is not None] for answer in table.answers], both, alone)
    assert not blend.is_model_alone
    assert np.allclose(
        probabilities(logits, setting.multiple)[marked:], stacked.probabilities[marked:], atol=2e-3
    )


def test_marks_too_many_for_one_solve_still_teach(monkeypatch):
    monkeypatch.setattr(experts, "_ROWS_A_SOLVE", 50)
    table = Table(Setting(model=0.25, noise=100, worded=True))
    assert table.right(table.stacker.fit(table.marks(range(200))).probabilities).mean() >= 0.98


@pytest.mark.parametrize("marked", [1, 2, 40])
def test_a_mark_has_no_say_in_its_own_row(marked):
    table = Table(Setting(rows=100))
    marks = table.marks(range(marked))
    first, second = (table.stacker.fit(marks | {0: [label]}).probabilities for label in "ab")
    assert np.array_equal(first[0], second[0])
    assert not np.array_equal(first[-1], second[-1])


def test_a_mark_has_no_say_in_a_copy_of_its_row():
    table = Table(Setting(rows=100))
    table.texts[1] = table.texts[0]
    marks = table.marks(range(40))
    first, second = (table.stacker.fit(marks | {0: [label]}).probabilities for label in "ab")
    assert np.array_equal(first[1], second[1])


def test_one_mark_keeps_what_the_start_knew():
    def start(table):
        probe = Probe(table.setting.labels, "made/up", 20 * table.centres, np.zeros(4))
        return Blend(probe, trust=0.1)

    setting = Setting(model=0.3, named=False)
    without, begun = (
        table.right(table.stacker.fit(table.marks([0])).probabilities).mean()
        for table in (Table(setting), Table(setting, start))
    )
    assert without < 0.4
    assert begun > 0.93


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_a_tiny_table_of_blank_rows(rows):
    vectors = np.ones((rows, 4), np.float32) / 2
    stacker = Stacker(["a", "b"], [""] * rows, vectors, np.eye(2, 4), [{"a": 0.9}] * rows, embedder="made/up")
    stacked = stacker.fit({0: ["a"]})
    assert (stacked.probabilities[:, 0] > 0.8).all()
    assert sorted(rows_to_mark(stacker, stacked, {0: ["a"]}, 40)) == list(range(1, rows))


def test_the_mix_finds_the_weights_that_made_the_labels():
    rng = np.random.default_rng(0)
    scores, offsets = rng.normal(size=(3, 3000, 3)), np.array([[0.5, 0, -0.5]])
    targets = probabilities(2 * scores[0] - scores[1] + scores[2] + offsets)
    priors = [Prior(0, 5), Prior(0, 5), Prior(1, 0)]
    weights, found = fit_mix(
        scores[::2],
        probabilities(2 * scores[0] + scores[2] + offsets),
        priors[::2],
        covariates=np.ones((3000, 1)),
        multiple=False,
    )
    assert weights == pytest.approx([2, 1], abs=0.02)
    assert found == pytest.approx(offsets, abs=0.02)
    assert fit_mix(scores, targets, priors, multiple=False)[0][1:] == pytest.approx([0, 1])


def chosen(table, marks, count, skip=()):
    stacked = table.stacker.fit(marks)
    return rows_to_mark(table.stacker, stacked, marks, count, skip), stacked


@pytest.mark.parametrize("multiple", [False, True])
def test_chosen_rows_are_those_that_go_wrong(multiple):
    table = Table(Setting(multiple=multiple, noise=0.3))
    rows, stacked = chosen(table, table.marks(range(30)), 30)
    wrong = ~table.right(stacked.probabilities)
    assert wrong[rows].mean() > 1.5 * wrong[30:].mean()


@pytest.mark.parametrize("count", [0, 10, 250, 1000])
def test_no_row_is_chosen_twice_or_marked_or_skipped(count):
    table = Table(Setting())
    rows, _ = chosen(table, table.marks(range(30)), count, skip=range(30, 100))
    assert len(rows) == len(set(rows)) == min(count, 300)
    assert all(at >= 100 for at in rows)


def test_chosen_rows_are_unlike_each_other():
    table = Table(Setting())
    marks = table.marks(range(30))
    [first], stacked = chosen(table, marks, 1)
    twins = [at for at in range(100, 120) if at != first]
    table.stacker.features.vectors[twins] = table.stacker.features.vectors[first]
    stacked.probabilities[[first, *twins]] = 0.25
    assert len({first, *twins} & set(rows_to_mark(table.stacker, stacked, marks, 10))) == 1


def test_a_label_with_no_mark_is_reached_though_its_rows_are_not_in_doubt():
    table = Table(Setting(shares=(0.33, 0.33, 0.33, 0.01)))
    rare = table.golds[:, 3]
    marks = table.marks(np.flatnonzero(~rare)[:30].tolist())
    stacked = table.stacker.fit(marks)
    sure = replace(stacked, probabilities=np.where(rare[:, None], table.golds, stacked.probabilities))
    assert rare[rows_to_mark(table.stacker, sure, marks, 10)].any()
