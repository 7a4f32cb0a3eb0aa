"""Choose the demos and rows that the page quotes, within a size that does not grow with the run.

Among them are the rows on which a method and the baseline disagree.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from heapq import nlargest, nsmallest
from itertools import islice, zip_longest
from math import inf
from typing import Any

from cotkit.records import Cell, ChosenDemo, Compilation, RunFolder
from cotkit.records.rows import OutputTypes, Row, row_golds, row_grades, row_inputs, row_outputs, verdict
from cotkit.report import display
from cotkit.report.aggregates import TaskResults
from cotkit.report.display import TextPart
from cotkit.report.results import Result

# The outputs that were read of a row, and whether it is right, by the row's id.
Outcomes = dict[int, tuple[dict[str, Any], bool | None]]

_PAGE_ROWS = 300  # For each kind of listing.
_PAGE_CHARACTERS = 1_500_000
_LISTING_ROWS = 20
_LISTING_DEMOS = 32
_TEXT_CHARACTERS = 4000
_FEW_CELLS = 30  # Up to here, the demos of every seed are shown.
_SIMILARITY_GAP = 0.5  # Two scores nearer than this agree.


@dataclass(frozen=True)
class QuotedReply:
    answer: str
    text: str
    correct: bool | None = None
    method: str | None = None


@dataclass(frozen=True)
class QuotedRow:
    facts: list[str]
    inputs: list[list[TextPart]]
    replies: list[QuotedReply]


@dataclass(frozen=True)
class Listing:
    method: str
    title: str
    summary: str
    total: int
    items: list[QuotedRow]


class ListingBuilder:
    """Makes the listings of one task. The more cells the whole page has, the less each may quote."""

    def __init__(self, folder: RunFolder, group: TaskResults, page: Sequence[TaskResults]) -> None:
        self._folder, self._group = folder, group
        every_seed = sum(len(each.results) for each in page) <= _FEW_CELLS
        self._shown = group.results if every_seed else group.fullest_seed
        cells = sum(len(each.results if every_seed else each.fullest_seed) for each in page)
        self._rows = max(2, min(_LISTING_ROWS, _PAGE_ROWS // cells))
        # A cell quotes two texts for each of about eight demos, and three for each listed row.
        texts = cells * (16 + 3 * self._rows)
        self._characters = max(200, min(_TEXT_CHARACTERS, _PAGE_CHARACTERS // texts))

    def sections(self) -> dict[str, list[Listing]]:
        shown, methods = self._shown, self._group.methods
        # Failures are sought in every seed, and each method's first is listed.
        failing = [run for runs in methods.values() for run in [r for r in runs if r.failed][:1]]
        sections = {
            "Answers": [self._answers(r) for r in shown if not r.metric or len(methods) == 1],
            "Demos": [self._demos(r, r.compilation) for r in shown if r.compilation],
            "Where methods disagree": list(self._disagreements()),
            "Replies with no answer": [self._first(r, failed=False) for r in shown if r.unanswered],
            "Failed rows": [self._first(result, failed=True) for result in failing],
        }
        filled = {title: [each for each in listings if each.total] for title, listings in sections.items()}
        return {title: listings for title, listings in filled.items() if listings}

    def _listing(self, result: Result, summary: str, total: int, rows: list[QuotedRow]) -> Listing:
        return Listing(result.method, self._group.title(result), summary, total, rows)

    def _demos(self, result: Result, compilation: Compilation) -> Listing:
        demos = compilation.demos
        summary = display.counted(len(demos), "demo")
        if any(demo.correct is not None for demo in demos):
            summary += f", {sum(demo.correct is False for demo in demos)} wrong"
        if compilation.vocabulary:
            summary += f"; vocabulary: {self._clip(' '.join(compilation.vocabulary))}"
        return self._listing(result, summary, len(demos), list(map(self._quote_demo, demos[:_LISTING_DEMOS])))

    def _answers(self, result: Result) -> Listing:
        answered = (row for row in self._folder.rows(result.cell) if row["status"] == "answered")
        rows = nsmallest(self._rows, answered, key=_least_confident)
        total = result.n - result.failed - result.unanswered
        order = ", the least confident first" if any("confidence" in row for row in rows) else ""
        items = [self._quote_row(result.cell, {None: row}) for row in rows]
        return self._listing(result, display.counted(total, "answer") + order, total, items)

    def _first(self, result: Result, *, failed: bool) -> Listing:
        """List the first rows that failed, or else the first whose replies hold no answer."""
        total = result.failed if failed else result.unanswered
        log = self._folder.rows(result.cell)
        rows = (row for row in log if row["status"] != "answered" and (row["status"] == "failed") == failed)
        items = [self._quote_row(result.cell, {None: row}) for row in islice(rows, min(total, self._rows))]
        return self._listing(result, f"{total:,} of {display.counted(result.n, 'row')}", total, items)

    def _disagreements(self) -> Iterator[Listing]:
        results = self._group.fullest_seed
        if len(results) < 2:
            return
        names = {self._folder.manifest.baseline, *(result.baseline for result in results)}
        baseline = next((result for result in results if result.method in names), results[0])
        log = self._folder.rows(baseline.cell)
        expected, theirs = outcomes(baseline, log), log.by_id()
        for result in results:
            if result is baseline:
                continue
            log = self._folder.rows(result.cell)
            found = disagreements(outcomes(result, log), expected, result.cell.types)
            ours = log.by_id()
            items = [
                self._quote_row(result.cell, {baseline.method: theirs[at], result.method: ours[at]})
                for at in found.widest(self._rows)
            ]
            title = self._group.title(result, name=f"{result.method} against {baseline.method}")
            yield Listing(result.method, title, found.summary, found.total, items)

    def _quote_demo(self, demo: ChosenDemo) -> QuotedRow:
        facts = filter(None, [*display.demo_facts(demo), demo.note, demo.scored and "a scored question"])
        reply = QuotedReply(self._clip(display.answer(demo.answer)), self._clip(demo.rationale), demo.correct)
        return QuotedRow(list(map(self._clip, facts)), [[TextPart(self._clip(demo.question))]], [reply])

    def _quote_row(self, cell: Cell, rows: dict[str | None, Row]) -> QuotedRow:
        first, types = next(iter(rows.values())), cell.types
        facts = [f"id {first['id']}"]
        if golds := row_golds(first, types):
            facts.append(f"gold: {self._clip(display.fields(golds, types))}")
        method, spanned = next((each for each in reversed(rows.items()) if "spans" in each[1]), (None, first))
        if method:
            facts.append(f"highlights by {method}")
        inputs = row_inputs(first)
        shown = [
            [TextPart(f"{name}: ")] * (len(inputs) > 1)
            + display.highlighted(inputs[name], spanned, name, self._characters // len(inputs))
            for name in cell.inputs or inputs
            if name in inputs
        ]
        replies = [self._quote_reply(row, types, method) for method, row in rows.items()]
        return QuotedRow(facts, shown, replies)

    def _quote_reply(self, row: Row, types: OutputTypes, method: str | None) -> QuotedReply:
        if row["status"] == "failed":
            return QuotedReply("error", self._clip(row.get("error") or ""), method=method)
        answer, grades = [display.outputs(row_outputs(row, types))], row_grades(row, types)
        if len(types) > 1 and (wrong := [name for name, right in grades.items() if not right]):
            answer.append(f"wrong in {display.listed(wrong)}")
        if row.get("cut_off"):
            answer.append("cut off")
        if (confidence := row.get("confidence")) is not None:
            answer.append(f"confidence {confidence:.2f}")
        if source := row.get("source"):
            answer.append(f"by {source}")
        factors = [
            f"{name}: {display.UNREAD if score is None else display.answer(score)}"
            for name, score in (row.get("factors") or {}).items()
        ]
        sure = ", ".join(f"{name} {each:.2f}" for name, each in row.get("confidences", {}).items())
        parts = [display.reply(row).strip(), ", ".join(factors), sure and f"Confidence: {sure}"]
        body = "\n\n".join(filter(None, parts))
        return QuotedReply(self._clip(", ".join(answer)), self._clip(body), verdict(grades), method)

    def _clip(self, words: object) -> str:
        return display.clipped(display.printable(str(words).strip()), self._characters)


def _least_confident(row: Row) -> tuple[float, int]:
    confidence = row.get("confidence")
    return inf if confidence is None else confidence, row["id"]


@dataclass(frozen=True)
class Disagreements:
    gaps: dict[str, dict[int, float]]  # How far apart each row is, by the words that describe it.

    @property
    def total(self) -> int:
        return sum(map(len, self.gaps.values()))

    @property
    def summary(self) -> str:
        return "; ".join(f"{len(rows):,} {words}" for words, rows in self.gaps.items() if rows)

    def widest(self, most: int) -> list[int]:
        """Return row ids from each group in turn, so that losses show as well as gains."""
        tops = (nlargest(most, rows, key=rows.__getitem__) for rows in self.gaps.values())
        return [row_id for turn in zip_longest(*tops) for row_id in turn if row_id is not None][:most]


def outcomes(result: Result, rows: Iterable[Row]) -> Outcomes:
    """Leave out the failed rows: an error says nothing of what the method would have answered."""
    types, right = result.cell.types, {row_id: graded.right for row_id, graded in result.grades.items()}
    return {
        row["id"]: (row_outputs(row, types).read, right.get(row["id"]))
        for row in rows
        if row["status"] != "failed"
    }


def disagreements(method: Outcomes, baseline: Outcomes, types: OutputTypes) -> Disagreements:
    gaps: dict[str, dict[int, float]] = {"gained": {}, "lost": {}}
    for row_id, (ours, right) in method.items():
        if row_id not in baseline:
            continue
        theirs, was_right = baseline[row_id]
        if (right is None) != (was_right is None):
            continue  # Its mark taught one of the two.
        if right != was_right:
            gaps["gained" if right else "lost"][row_id] = 0
        elif not right and (found := _gap(ours, theirs, types, graded=right is not None)):
            words, gap = found
            gaps.setdefault(words, {})[row_id] = gap
    return Disagreements(gaps)


def _gap(
    ours: dict[str, Any], theirs: dict[str, Any], types: OutputTypes, *, graded: bool
) -> tuple[str, float] | None:
    """Describe the first output on which two rows part, and say how far."""
    for name, each in types.items():
        one, other = ours.get(name), theirs.get(name)
        if (one == other and (name in ours) == (name in theirs)) or each.same(one, other):
            continue
        if not each.is_score:
            return "wrong in different ways" if graded else "answered differently", 0
        if one is None or other is None:
            return "scored by one alone", 0
        if (gap := abs(one - other)) > _SIMILARITY_GAP:
            return f"differ by more than {_SIMILARITY_GAP}", gap
    return None
