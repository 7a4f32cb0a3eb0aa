"""Time `cotkit improve` on rows that are already embedded, with 100 marks.

    python benchmarks/improving_speed.py [--rows 10000] [--labels 77]

The rows are made up, and a server that replies at once has answered them all. Start-up is what the same
command takes on 200 rows with the five labels that the server knows.
"""

import csv
import json
import random
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import COTKIT, LABELS, Done, measured, server

FEWEST_ROWS = 200
WORDS = [
    a + b + c
    for a in "bcdfghjklmnprstvw"
    for b in ("a", "e", "i", "o", "u", "ea", "ou")
    for c in "dgklmnprst"
]


def second_round(rows: int, count: int, url: str) -> Done:
    """The first round embeds the rows."""
    rng, labels = random.Random(0), [*LABELS, *(f"team {at}" for at in range(count))][:count]
    topics = {label: rng.sample(WORDS, 12) for label in labels}
    golds = {
        " ".join(rng.sample(topics[label], 4) + rng.sample(WORDS, 8)): label
        for label in rng.choices(labels, k=rows)
    }
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "rows.jsonl").write_text("".join(json.dumps({"question": text}) + "\n" for text in golds))
        task = [
            "rows.jsonl",
            "--method",
            "classify",
            "--instruction",
            "Route it.",
            "--choices",
            ",".join(labels),
        ]
        measured([*COTKIT, "run", *task, "--url", url, "--no-cache", "--out", "run"], folder)
        measured([*COTKIT, "review", "run", "--rows", "60"], folder)
        for sheet in ("review.csv", "improve.csv"):
            mark(folder / "run" / sheet, golds)
            done = measured([*COTKIT, "improve", "run", "--json"], folder)
    assert json.loads(done.output)["marks"] == 100
    return done


def mark(sheet: Path, golds: dict[str, str]) -> None:
    lines = list(csv.DictReader(sheet.read_text(encoding="utf-8-sig").splitlines()))
    with sheet.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(lines[0]))
        writer.writeheader()
        writer.writerows(line | {"correction": golds[line["question"]]} for line in lines)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--labels", type=int, default=77)
    options = parser.parse_args()
    with server() as url:
        start_up = second_round(FEWEST_ROWS, len(LABELS), url)
        whole = second_round(options.rows, options.labels, url)
    print(
        f"{options.rows:,} rows, {options.labels} labels: {whole.cpu_seconds - start_up.cpu_seconds:.1f} CPU "
        f"seconds beyond a start-up of {start_up.cpu_seconds:.1f}; {whole.peak_bytes / 1e6:.0f} MB"
    )


if __name__ == "__main__":
    main()
