"""Score Extract on restaurants8k: with no labels, after marks, and beside CoT, dspy.Predict and LangExtract.

    pip install --target PEERS langextract==1.7.1
    PYTHONPATH=PEERS python benchmarks/extraction.py
    python benchmarks/extraction.py extract marks --split train --limit 20    # some parts, on other rows

F1 is over fields, and a value is right if it shares half its words with the gold (Dice). Exact F1 asks for
the gold's very characters. Each part has a run folder, so repeat the command to carry on after a stop.
"""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dspy
import numpy as np

import cotkit
from cotkit.experiments.sampling import labelled_pool, scored_positions
from cotkit.metrics.stats import bootstrap
from cotkit.models import DEFAULT_MODEL
from cotkit.records import RUNS, RunFolder
from cotkit.selectors.extract_plus import with_marks

TASK = "restaurants8k"
ROWS, PEER_ROWS, MARKS, SEED = 300, 100, 60, 0  # The 100 rows are among the 300.
LARGER_MODEL = "HuggingFaceTB/SmolLM3-3B"
# LangExtract refuses to run with no examples. These are model-written.
LANGEXTRACT_EXAMPLES = {
    "A table for four people on Friday at 7pm, for Maria Costa.": {
        "people": "four people", "date": "Friday", "time": "7pm", "first_name": "Maria", "last_name": "Costa",
    },
    "Do you have a car park?": {},
    "Can we move it to 8:30?": {"time": "8:30"},
}  # fmt: skip

Rows = dict[int, dict[str, Any]]  # As they are stored, by their position in the task.


class LangExtract(dspy.Module):
    """LangExtract's own prompt, parser and aligner, on the run's model. Unaligned values are dropped."""

    def __init__(self, signature: type[dspy.Signature]) -> None:
        self.task = dspy.Predict(signature)  # Never called. A run connects no model to a program without one.

    def forward(self, message: str) -> dspy.Prediction:
        import langextract as lx
        from langextract.core.base_model import BaseLanguageModel
        from langextract.core.types import ScoredOutput
        from langextract.prompt_validation import PromptValidationLevel

        lm, signature = dspy.settings.lm, self.task.signature

        class Model(BaseLanguageModel):
            def infer(self, batch_prompts: list[str], **_: Any) -> Iterator[list[ScoredOutput]]:
                return ([ScoredOutput(1.0, lm(prompt)[0])] for prompt in batch_prompts)

        fields = [
            f"{name}: {field.json_schema_extra['desc']}" for name, field in signature.output_fields.items()
        ]
        examples = [
            lx.data.ExampleData(text, [lx.data.Extraction(*each) for each in values.items()])
            for text, values in LANGEXTRACT_EXAMPLES.items()
        ]
        description = "\n".join([signature.instructions, *fields])
        options = {"model": Model(), "use_schema_constraints": False, "show_progress": False}
        # Its check of the examples fails on one that has no value.
        options["prompt_validation_level"] = PromptValidationLevel.OFF
        found = lx.extract(message, description, examples, **options).extractions
        values = {
            each.extraction_class: each.extraction_text for each in reversed(found) if each.char_interval
        }
        return dspy.Prediction({name: values.get(name) for name in signature.output_fields})


def predict(signature: type[dspy.Signature]) -> dspy.Module:
    return dspy.Predict(signature)


def answered(name: str, method: Any, rows: int, options: Namespace, model: str | None = None) -> RunFolder:
    model, limit = model or options.model, min(rows, options.limit)
    out = RUNS / f"extraction-{name}-{model.rpartition('/')[2]}-{options.split}-{limit}"
    task = {"name": TASK, "split": options.split, "data_dir": options.data_dir}
    cotkit.run({"tasks": [task], "methods": [method], "models": [model], "limit": limit, "out": out})
    return RunFolder.open(out)


def extract(options: Namespace) -> RunFolder:
    return answered("extract", "extract", ROWS, options)


def marks(options: Namespace) -> RunFolder:
    """Teach it as `improve` does, from the golds of random rows that are not scored."""
    folder, task = extract(options), cotkit.load_task(TASK, split=options.split, data_dir=options.data_dir)
    [cell] = folder.manifest.cells
    marked = labelled_pool(task, scored_positions(task, cell.n, SEED), MARKS, SEED)
    with dspy.context(lm=cotkit.connect(options.model)):
        taught = with_marks(cotkit.load(folder.program(cell)), marked)
    taught.save(saved := folder.path / "taught.json")
    return answered("marks", {"program": str(saved), "label": "marks"}, ROWS, options)


PARTS: dict[str, Callable[[Namespace], RunFolder]] = {
    "extract": extract,
    "cot": lambda options: answered("cot", "zero-shot", ROWS, options),
    "marks": marks,
    "predict": lambda options: answered("predict", {"program": predict}, PEER_ROWS, options),
    "langextract": lambda options: answered("langextract", {"program": LangExtract}, PEER_ROWS, options),
    "larger": lambda options: answered("extract", "extract", PEER_ROWS, options, options.larger_model),
}


def shares_half(value: str, gold: str) -> bool:
    ours, theirs = (set(re.findall(r"\w+", each.casefold())) for each in (value, gold))
    return 4 * len(ours & theirs) >= len(ours) + len(theirs)


def counts(rows: Rows, is_right: Callable[[str, str], bool]) -> np.ndarray:
    """Return two columns by row: twice its right values, and its values and golds together."""
    table = []
    for row in rows.values():
        values, golds = _stated(row["answer"]), _stated(row.get("gold"))
        right = sum(is_right(values[name], golds[name]) for name in values.keys() & golds.keys())
        table.append((2 * right, len(values) + len(golds)))
    return np.array(table).T


def f1(right: np.ndarray, total: np.ndarray) -> np.ndarray:
    return 100 * right.sum(axis=-1) / np.maximum(total.sum(axis=-1), 1)


def summary(name: str, rows: Rows, ours: Rows) -> str:
    """Return a row of the table. The difference is from Extract with no labels, on the same rows."""
    loose = counts(rows, shares_half)
    base = counts({at: ours[at] for at in rows}, shares_half)
    estimates = [
        bootstrap(f1, *loose)[0],
        bootstrap(lambda *columns: f1(*columns[:2]) - f1(*columns[2:]), *loose, *base)[0],
        bootstrap(f1, *counts(rows, str.__eq__))[0],
    ]
    values = [(value, row) for row in rows.values() for value in _stated(row["answer"]).values()]
    strays = sum(value.casefold() not in row["inputs"]["message"].casefold() for value, row in values)
    scores = [f"{each.value:.1f} ({each.low:.1f} to {each.high:.1f})" for each in estimates]
    cells = [name, len(rows), *scores, f"{strays} of {len(values)}", _seconds_a_row(rows)]
    return f"| {' | '.join(map(str, cells))} |"


def _seconds_a_row(rows: Rows) -> str:
    """After a stop, a few replies come from the cache, and are allowed for. With many, there is no time."""
    seconds, requests, cached = (
        sum(row[key] for row in rows.values()) for key in ("seconds", "requests", "cached_requests")
    )
    return f"{seconds / len(rows) / (1 - cached / requests):.1f}" if cached < requests / 4 else ""


def _stated(values: dict[str, Any] | None) -> dict[str, str]:
    return {name: str(value) for name, value in (values or {}).items() if value is not None}


def _rows(folder: RunFolder) -> Rows:
    return {row["id"]: row for row in folder.rows(folder.manifest.cells[0])}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=f"any of: {', '.join(PARTS)}")
    parser.add_argument("--split", default="test")
    parser.add_argument("--limit", type=int, default=ROWS)
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--larger-model", default=LARGER_MODEL)
    options = parser.parse_args()
    ours = _rows(extract(options))
    lines = [summary(name, _rows(PARTS[name](options)), ours) for name in options.parts]
    print("| Part | Rows | F1 | Difference | Exact F1 | Values not in the row | Seconds a row |")
    print("|---" * 7 + "|", *lines, sep="\n")


if __name__ == "__main__":
    main()
