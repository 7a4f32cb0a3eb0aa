"""The method `auto`: choose one by a task's signature and its inputs. No gold is looked at.

A method replaces zero-shot only on the sorts of task where it has been seen to gain. No signature tells a
value to copy from one to work out, so `extract` is taken after a trial on rows of the pool.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import islice, permutations
from statistics import mean
from typing import Any

import dspy

from cotkit.answers import AnswerType, with_choices
from cotkit.answers.numerals import numerals
from cotkit.answers.types import Label, ListOf
from cotkit.data import Task, instruction_of
from cotkit.errors import InputError
from cotkit.execution.rows import ask_each
from cotkit.experiments.connections import Connections
from cotkit.experiments.job import Job, prepared
from cotkit.experiments.methods import AUTO, LABELS
from cotkit.experiments.progress import Progress
from cotkit.experiments.sampling import example_key, pool_examples
from cotkit.experiments.spec import Settings, Spec
from cotkit.programs import ByField, CoT, is_closed_choice
from cotkit.programs.extract import row_of
from cotkit.programs.quoting import is_copied
from cotkit.programs.spans import Piece
from cotkit.records import AutoChoice
from cotkit.selectors import count_steps

_FEWEST_FOR_DEMOS = 16  # Fewer rows make too small a pool, or would not repay the drawing of one.
_FEWEST_TO_EMBED = 200  # Fewer rows show the embeddings too little of the table's structure.
_ROWS_READ = 200
_CHARACTERS_READ = 2000
_WORDS_A_FIGURE = 20  # Word problems have a figure this often. Prose that mentions some does not.
_STEPS_OF_A_PUZZLE = 4  # A bare question of this many sentences needs working.

_ROWS_A_ROUND, _MOST_TRIED = 8, 24  # Further rounds are for files whose rows mostly state nothing.
_ENOUGH_VALUES, _FEWEST_VALUES = 8, 3
# A small model makes up or respells a third of what it should copy.
_COPIED_OF_ALL, _COPIED_OF_EACH = 0.6, 1 / 3
_FEW_WORDS, _MOST_WORDS = 4, 20
# A small model also copies a price where a total is asked for, so a few totals that it does compute decide.
_ENOUGH_COMPUTED, _MOST_OPERANDS = 2, 12


def choose_method(task: Task, settings: Settings, *, alone: bool, selecting: bool = False) -> AutoChoice:
    """Return the method for a task.

    A file of demos leads to `classify` or `manual`, unless there are other methods, which it is then meant
    for. Labels, a teacher and `cotkit select` all need a pool, so they lead to a method that picks demos.
    """
    rows = _Rows(task)
    if task.is_similarity:
        return AutoChoice("sts-plus", "the rows are pairs of sentences")
    if settings.demos and alone:
        return AutoChoice("classify" if rows.need_no_working else "manual", "demos are given")
    if settings.budget and LABELS.includes(task):
        return AutoChoice("classify-cascade", "the command gives a budget")
    choice = _by_answer(rows)
    plain, with_demos = (
        ("classify", "classify-plus") if rows.need_no_working else ("zero-shot", "pa-cot-plus")
    )
    if selecting or settings.labels or settings.has_teacher:
        return AutoChoice(with_demos, "the command asks for a pool") if choice.method == plain else choice
    if rows.need_a_label_and_a_sum:
        return AutoChoice("by-field", "the outputs are a label and a number to work out")
    if choice.method != plain and has_too_few_rows(task, settings):
        return AutoChoice(plain, f"fewer than {_FEWEST_FOR_DEMOS} rows are too few to pick demos for")
    are_many = min(len(task.examples), settings.limit or _FEWEST_TO_EMBED) >= _FEWEST_TO_EMBED
    if rows.have_labels and rows.need_no_working and are_many:
        return AutoChoice(
            "classify-cascade", "the answer is one of a fixed list of labels, and the rows are many"
        )
    return choice


def _by_answer(rows: "_Rows") -> AutoChoice:
    outputs = rows.task.outputs.values()
    has_number = any(each.is_number for each in outputs)
    if rows.have_labels and rows.need_no_working:
        return AutoChoice("classify-plus", "the answer is one of a fixed list of labels")
    if rows.need_no_working:
        return AutoChoice("classify-plus", "the answer is a choice that needs no working")
    if has_number and len(outputs) == 1:
        return AutoChoice("pa-cot-plus", "the answer is a number")
    if rows.hold_sums and rows.task.kind is None:
        return AutoChoice("pa-cot-plus", "the rows read as word problems")
    if rows.hold_sums and (rows.offer_amounts or has_number):
        return AutoChoice("pa-cot-plus", "the answer follows from a sum")
    if is_closed_choice(rows.task.signature):
        return AutoChoice("zero-shot", "the choice needs working, of a sort that demos have not helped")
    return AutoChoice("zero-shot", "demos have shown no gain on answers of this sort")


def with_choice(job: Job, choice: AutoChoice, spec: Spec) -> Job:
    """Beside other methods it goes by the name `auto`, as it may take one of them, or differ by task."""
    label = job.entry.label or (AUTO if spec.compares_methods else choice.method)
    entry = job.entry.model_copy(update={"name": choice.method})
    return prepared(replace(job, entry=entry, label=label, auto=choice))


def needs_trial(job: Job) -> bool:
    """Say whether `auto` could take `extract` for a job. A question's answer is never taken as copied."""
    task = job.task
    is_open = job.auto and job.auto.method in ("zero-shot", "pa-cot-plus", "by-field")
    is_typed = "question" not in task.signature.input_fields and any(map(is_copied, task.outputs.values()))
    return bool(is_open and is_typed) and len(task.examples) >= _ROWS_A_ROUND


def after_trials(
    jobs: list[Job], on_trial: list[Job], spec: Spec, connections: Connections, progress: Progress
) -> list[Job]:
    """Return the jobs with the methods that `auto` takes in the end. A task is tried on its first model."""
    choices: dict[str, AutoChoice | None] = {}
    for job in on_trial:
        if job.task_label not in choices:
            student, teacher = connections.models_for(job)
            # A teacher is the first to be loaded anyway, and two models may not fit in memory.
            with dspy.context(lm=teacher or student, disable_history=True), progress.phases(job.task_label):
                choices[job.task_label] = choice = _try_copying(job)
            progress.say(f"For {job.task_label}, auto takes {choice or job.auto}.")
    return [
        with_choice(job, choice, spec) if job in on_trial and (choice := choices[job.task_label]) else job
        for job in jobs
    ]


def _try_copying(job: Job) -> AutoChoice | None:
    """Have `CoT` answer rows of the pool, and return `extract` if its values stand in their rows.

    One output that does not, such as a summary or a computed total, keeps the whole task from `extract`.
    """
    task, program = job.task, CoT(job.task.signature)
    rows = [dict(each.inputs().items()) for each in pool_examples(task, job.scored, _MOST_TRIED, job.seed)]
    found, computed = defaultdict(list), Counter[str]()
    for start in range(0, len(rows), _ROWS_A_ROUND):
        asked = rows[start : start + _ROWS_A_ROUND]
        predictions = ask_each(
            lambda row: program(**row), asked, job.settings.concurrency, "a trial", program
        )
        for row, prediction in zip(asked, predictions, strict=True):
            piece = row_of(program.signature, row)
            for path, value, own in _values(prediction or {}, task.outputs):
                found[path].append(stands := _stands_in(piece, value, own))
                computed[path] += own.is_number and not stands and _is_computed(piece, value)
        if len(copied := [each for own in found.values() for each in own]) >= _ENOUGH_VALUES:
            break
    if len(copied) < _FEWEST_VALUES or mean(copied) < _COPIED_OF_ALL:
        return None
    if any(count >= _ENOUGH_COMPUTED for count in computed.values()):
        return None
    if any(len(own) >= _FEWEST_VALUES and mean(own) < _COPIED_OF_EACH for own in found.values()):
        return None
    return AutoChoice(
        "extract", f"{sum(copied)} of a trial's {len(copied)} values were copied from their rows"
    )


def _values(
    given: Mapping[str, Any], types: Mapping[str, AnswerType], prefix: str = ""
) -> Iterator[tuple[str, Any, AnswerType]]:
    """Yield each value that could have been copied, with its path and its type."""
    for name, own in types.items():
        if given.get(name) is None or not is_copied(own):
            continue
        if isinstance(own, ListOf):
            for item in given[name]:
                yield from _values({name: item}, {name: own.item}, prefix)
        elif own.parts:
            yield from _values(dict(given[name]), own.parts, f"{prefix}{name}.")
        else:
            yield prefix + name, given[name], own


def _stands_in(row: Piece, value: Any, answer_type: AnswerType) -> bool:
    """A small model may give whole sentences of the row for its summary. Those do not count."""
    half = sum(len(passage.text.split()) for passage in row) / 2
    is_short = len(str(value).split()) <= min(max(half, _FEW_WORDS), _MOST_WORDS)
    return is_short and any(passage.find_value(value, answer_type) for passage in row)


def _is_computed(row: Piece, value: float) -> bool:
    """Say whether a little arithmetic on the row's numbers gives this one. It seldom gives a guess."""
    stated = (each.value for passage in row for each in numerals(passage.text) if each.value)
    operands = list(islice(stated, _MOST_OPERANDS))
    results = [sum(operands, Fraction())] if operands else []
    for a, b in permutations(operands, 2):
        results += [a + b, a - b, a * b, a / b]
    results += [a * b + c for a, b, c in permutations(operands, 3)]
    return round(Fraction(value), 2) in {round(result, 2) for result in results}


def has_too_few_rows(task: Task, settings: Settings) -> bool:
    distinct: set[str] = set()
    for example in task.examples:
        distinct.add(example_key(example))
        if len(distinct) == _FEWEST_FOR_DEMOS:
            return (settings.limit or _FEWEST_FOR_DEMOS) < _FEWEST_FOR_DEMOS
    return True


@dataclass(frozen=True)
class _Rows:
    """What holds for most of a task's rows."""

    task: Task

    @property
    def have_labels(self) -> bool:
        first, *others = self.task.outputs.values()
        return (isinstance(first, Label) or first.is_multilabel) and not others

    @cached_property
    def need_no_working(self) -> bool:
        """Whether they ask for a label, or for a choice that is made at a glance."""
        signature = self.task.signature
        if not is_closed_choice(signature):
            return False
        # With an instruction or a second input, a long text is one to judge, and not a puzzle to follow.
        is_bare = len(signature.input_fields) == 1 and not instruction_of(signature)
        are_puzzles = is_bare and self._mostly(lambda row: count_steps(_stem(row)) >= _STEPS_OF_A_PUZZLE)
        return self.have_labels or not (are_puzzles or self.hold_sums)

    @property
    def need_a_label_and_a_sum(self) -> bool:
        """Whether they do, by a signature that can be asked for one output at a time."""
        outputs = self.task.outputs.values()
        if not (any(isinstance(each, Label) for each in outputs) and any(each.is_number for each in outputs)):
            return False
        try:
            ByField(self.task.signature)
        except InputError:
            return False
        return self.hold_sums

    @cached_property
    def hold_sums(self) -> bool:
        return self._mostly(lambda row: _holds_a_sum(_stem(row)))

    @property
    def offer_amounts(self) -> bool:
        """Whether their own options are amounts, which a date or a time is not."""
        return self._mostly(lambda row: _are_amounts(row.get("choices", ())))

    def _mostly(self, holds: Callable[[dspy.Example], bool]) -> bool:
        examples = self.task.examples
        spread = examples[:: len(examples) // _ROWS_READ + 1]
        return sum(map(holds, spread)) > len(spread) / 2


def _stem(row: dspy.Example) -> str:
    text = "\n".join(map(str, row.inputs().values()))
    return text.removesuffix(with_choices("", row.get("choices", ())))[:_CHARACTERS_READ]


def _holds_a_sum(text: str) -> bool:
    """Say whether a text has two numbers or more, and as many for its length as a word problem has.

    >>> _holds_a_sum("Ann has 3 pens and buys two more. How many?"), _holds_a_sum("Who won in 1966?")
    (True, False)
    """
    return len(list(numerals(text))) >= max(2, len(text.split()) / _WORDS_A_FIGURE)


def _are_amounts(options: Iterable[str]) -> bool:
    return sum(any(each.value is not None for each in numerals(str(option))) for option in options) > 1
