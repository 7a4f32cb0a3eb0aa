"""Turn a user's table into a task: questions or sentence pairs."""

import logging
import re
from collections.abc import Sequence
from statistics import fmean

from cotkit.answers import Kind, listed_choices, with_choices
from cotkit.data.catalog import TaskKind
from cotkit.data.cells import column_texts
from cotkit.data.choices import given_options
from cotkit.data.columns import Columns, annotator_columns
from cotkit.data.labels import infer_kind, label_texts, read_labels, without_placeholders
from cotkit.data.numerals import read_numbers
from cotkit.data.table import Table
from cotkit.data.task import Task, make_example
from cotkit.errors import InputError

_SUMMARY = re.compile(r"((grand|sub)[ -]?)?totals?:?|(sum|average|mean|count):?", re.IGNORECASE)

logger = logging.getLogger(__name__)


def table_task(name: str, table: Table, kind: TaskKind | None, columns: Columns) -> Task:
    """Return the task that has one example for each row of `table`."""
    if not table.rows:
        raise InputError(
            f"{table.origin} has no rows of data. Add a question, or a pair of sentences, a row."
        )
    if kind == "similarity" or (kind is None and columns.holds_pairs(table)):
        return _pairs(name, table, columns)
    return _questions(name, table, kind, columns)


def _questions(name: str, table: Table, kind: Kind | None, columns: Columns) -> Task:
    blanks = [""] * len(table.rows)
    question_column = columns.require(table, "question")
    questions = _required(table, question_column)
    if _SUMMARY.fullmatch(questions[-1]):
        logger.warning(
            "%s: %r is taken as a question. If the %s sums up the others, delete it.",
            table.place(-1, question_column),
            questions[-1],
            table.unit,
        )
    answer_column = columns.find(table, "answer")
    labels = label_texts(table, answer_column) if answer_column else blanks
    rationale_column = columns.find(table, "rationale")
    rationales = column_texts(table, rationale_column) if rationale_column else blanks

    options: list[list[str]] = [[] for _ in questions]
    if kind in (None, "choice"):
        given = given_options(table, columns)
        listed = [list(listed_choices(question)) for question in questions]
        if given or kind == "choice" or sum(map(bool, listed)) * 2 > len(listed):
            kind = "choice"
            options = [own or found for own, found in zip(given or listed, listed, strict=True)]
            if [] in options:
                raise table.error(
                    options.index([]),
                    question_column,
                    'the question has no options. List them as "(A) ... (B) ...", give them in a choices '
                    "column (--column choices=NAME), or pass another --kind.",
                )
            questions = [
                question if len(found) == len(row) else with_choices(question, row)
                for question, found, row in zip(questions, listed, options, strict=True)
            ]
    kind = kind or infer_kind(labels)

    answers: Sequence[object] = [None] * len(questions)
    if kind and answer_column:
        answers = read_labels(table, answer_column, labels, kind, options)
    examples = [
        make_example(question=question, choices=row or None, answer=answer, rationale=rationale or None)
        for question, row, answer, rationale in zip(questions, options, answers, rationales, strict=True)
    ]
    return Task(name, kind, examples, table=table)


def _pairs(name: str, table: Table, columns: Columns) -> Task:
    firsts = _required(table, columns.require(table, "sentence1"))
    seconds = _required(table, columns.require(table, "sentence2"))
    score_column = columns.find(table, "score")
    scores = _scores(table, score_column) if score_column else [None] * len(firsts)
    by_annotator = [_scores(table, column) for column in annotator_columns(table)]

    examples = []
    for position, (first, second, score) in enumerate(zip(firsts, seconds, scores, strict=True)):
        votes = [vote for column in by_annotator if (vote := column[position]) is not None]
        if score is None and votes:
            score = fmean(votes)
        # With one missing, a position in the list would no longer mean the same annotator in every row.
        annotators = votes if votes and len(votes) == len(by_annotator) else None
        examples.append(make_example(sentence1=first, sentence2=second, score=score, annotators=annotators))
    return Task(name, "similarity", examples, table=table)


def _required(table: Table, column: str) -> list[str]:
    texts = column_texts(table, column)
    if "" in texts:
        raise table.error(texts.index(""), column, f"the cell is empty. Fill it, or delete the {table.unit}.")
    return texts


def _scores(table: Table, column: str) -> list[float | None]:
    texts = without_placeholders(column_texts(table, column))
    remedy = "Correct or clear the cell, or name another column with --column score=NAME."
    return [None if score is None else float(score) for score in read_numbers(table, column, texts, remedy)]
