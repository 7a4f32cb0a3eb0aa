"""Build run folders as the runner leaves them, with no model."""

import io
import random
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Literal

from rich.console import Console

from cotkit.answers import Outputs, answer_type, type_of_kind
from cotkit.files import digest
from cotkit.metrics import wilson
from cotkit.models import Cost
from cotkit.records import Cell, ChosenDemo, Compilation, RunFolder, make_row, row_inputs
from cotkit.records.rounds import Round, save_round
from cotkit.report import print_results, read_results

COST = {"requests": 1, "cached_requests": 0, "prompt_tokens": 100, "completion_tokens": 20, "seconds": 0.5}


def question(at: int, correct: bool | None, **more) -> dict:
    """Return a row for a sum; `correct` is None where there is no label."""
    answer = at + (3 if correct is False else 2)
    row = {
        "id": at,
        "question": f"What is {at} plus 2?",
        "status": "answered",
        "answer": answer,
        "rationale": f"We add them. {at} + 2 = {answer}.",
    }
    return row | ({} if correct is None else {"gold": at + 2, "correct": correct}) | COST | more


def questions(right: int, n: int, **more) -> list[dict]:
    return [question(at, at < right, **more) for at in range(n)]


def failed(at: int, error: str = "The server answered 503.") -> dict:
    return question(at, False, status="failed", answer=None, rationale="", error=error)


def pairs(n: int, noise: float, *, sign: int = 1, annotators: int = 0, labelled: bool = True) -> list[dict]:
    rng = random.Random(n)
    rows = []
    for at in range(n):
        gold = 4 * at / (n - 1)
        score = min(4, max(0, 2 + sign * (gold - 2) + rng.gauss(0, noise)))
        row = {"id": at, "sentence1": f"Cat {at} sleeps.", "sentence2": "A dog naps.", "status": "answered"}
        row |= {"answer": score, "reply": f"Score: {score:.1f}"} | COST | ({"gold": gold} if labelled else {})
        if annotators:
            row["annotators"] = [gold + rng.gauss(0, 0.4) for _ in range(annotators)]
        rows.append(row)
    return rows


TICKET = {
    "status": answer_type(Literal["open", "closed"]),
    "due": answer_type(date),
    "tags": answer_type(list[Literal["bug", "bill"]]),
}
TICKET_CELL = {
    "kind": "fields",
    "inputs": ("subject", "id"),
    "outputs": {name: each.dump() for name, each in TICKET.items()},
}
TICKET_GOLDS = {"status": "open", "due": date(2024, 3, 1), "tags": ["bug", "bill"]}


def ticket(at: int, golds: Mapping = TICKET_GOLDS, **outputs) -> dict:
    """Return a row of two inputs and three outputs, which is right but for `outputs`."""
    inputs = {"subject": f"Ticket {at}", "id": f"T-{at}"}
    outputs = TICKET_GOLDS | {"tags": ["bill", "bug"]} | outputs
    return make_row(
        at, inputs, Outputs.of(TICKET, outputs), golds, (), Cost(**COST), "answered", rationale="So it is."
    )


BOOKING = {"name": answer_type(str | None), "guests": answer_type(int | None)}


def booking(at: int, read: Mapping, golds: Mapping | None = None, types: Mapping = BOOKING) -> dict:
    """Return a row of optional outputs. One that `read` lacks is unread."""
    outputs = Outputs(types, dict(read))
    status = "no_answer" if outputs.unread else "answered"
    return make_row(at, {"message": f"Message {at}"}, outputs, golds or {}, (), Cost(**COST), status)


def cell_of(types: Mapping) -> dict:
    optional = tuple(name for name, each in types.items() if each.optional)
    return {
        "kind": "fields",
        "outputs": {name: each.dump() for name, each in types.items()},
        "optional": optional,
    }


def compilation(pool: str | None = "pool-a", **demo) -> Compilation:
    first = {"question": "What is 1 plus 1?", "rationale": "1 + 1 = 2.", "answer": 2, "correct": True}
    return Compilation(
        demos=[
            ChosenDemo(**first | {"pattern": "1 +", "cluster": 0, "cluster_size": 5} | demo),
            ChosenDemo("What is 2 times 3?", "2 * 3 = 5.", 5, "1 *", 1, 2, correct=False),
        ],
        cost=Cost(seconds=1.5),
        pool_cost=Cost(requests=64, prompt_tokens=3000, completion_tokens=4000, seconds=30),
        pool=pool,
        points=[(0.0, 0.1, 0, 4, True), (0.2, 0.0, 0, 1, False), (0.9, 0.8, 1, 2, True)],
    )


def add(
    path: Path,
    methods: Mapping[str, Sequence[dict]],
    compilations: Mapping[str, Compilation] | None = None,
    **cell_fields,
) -> RunFolder:
    """Add a cell for each method to the folder at `path`. The first method is the baseline."""
    with RunFolder.writing(path, "a trial") as folder:
        for method, rows in methods.items():
            kind = "similarity" if rows and "sentence1" in rows[0] else "number"
            defaults = {"model": "org/tiny", "task": "sums", "seed": 0, "kind": kind, "n": len(rows)}
            only = type_of_kind(cell_fields.get("kind", kind)) if "outputs" not in cell_fields else None
            defaults["outputs"] = only and {"score" if only.is_score else "answer": only.dump()}
            cell = Cell(method=method, **defaults | {"settings": {"temperature": 0.0}} | cell_fields)
            folder.admit([cell])
            write_rows(folder, cell, rows)
            if compilations and method in compilations:
                folder.record_compilation(cell, compilations[method])
    return folder


def add_round(path: Path, rows: Sequence[dict], marks: int, right: int, **record) -> RunFolder:
    """Add a round that the first `marks` rows taught. Of 20 random marks, 10 were right, and now `right`."""
    first, *earlier = RunFolder.open(path).manifest.cells
    method, settings = f"{first.method}-round-{len(earlier) + 1}", first.settings | {"improves": first.name}
    folder = add(path, {method: rows}, kind=first.kind, outputs=first.outputs, settings=settings)
    scores = {"number": len(earlier) + 1, "marks": marks, "checked": 20, "adopted": right >= 10}
    for name, share in (("before", wilson(10, 20)), ("after", wilson(right, 20))):
        scores |= {name: share.value, f"{name}_low": share.low, f"{name}_high": share.high}
    taught = [digest(row_inputs(row)) for row in rows[:marks]]
    save_round(folder, folder.manifest.cells[-1], Round(**scores | record, taught=taught))
    return folder


def cascaded(rows: Sequence[dict], asked: int) -> list[dict]:
    """Give all but the first `asked` rows to the embeddings."""
    free = dict.fromkeys(COST, 0) | {"seconds": 0.25, "source": "embedding"}
    return [*rows[:asked], *(row | free for row in rows[asked:])]


def span(text: str, value: str, name: str = "message") -> dict:
    start = text.index(value)
    return {"input": name, "start": start, "end": start + len(value), "confidence": 0.9}


def write_rows(folder: RunFolder, cell: Cell, rows: Iterable[dict]) -> None:
    log = folder.rows(cell)
    log.path.parent.mkdir(parents=True, exist_ok=True)
    for row in rows:
        log.append(row)


def printed(folder: RunFolder, width: int = 100, **console) -> str:
    out = io.StringIO()
    print_results(read_results(folder), Console(file=out, width=width, **console))
    return out.getvalue()


def unanswered(row: dict, **more) -> dict:
    return (
        row
        | {"status": "no_answer", "answer": None}
        | ({"correct": False} if "correct" in row else {})
        | more
    )


def unlabelled(n: int, **more) -> list[dict]:
    return [question(at, None, **more) for at in range(n)]


def constant(rows: list[dict]) -> list[dict]:
    return [row | {"answer": 3.0} for row in rows]


def label_cell(labels: Sequence[str]) -> dict:
    return {"kind": "label", "outputs": {"answer": answer_type(Literal[tuple(labels)]).dump()}}


def labelled(golds: Iterable, answers: Iterable, **more) -> list[dict]:
    """Return a row for each gold and answer. None is no gold, or no answer."""
    return [
        {"id": at, "question": f"Ticket {at}", "answer": answer, "gold": gold}
        | {"status": "no_answer" if answer is None else "answered"}
        | COST
        | more
        for at, (gold, answer) in enumerate(zip(golds, answers, strict=True))
    ]
