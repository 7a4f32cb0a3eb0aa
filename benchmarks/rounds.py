"""Time `cotkit improve` on a large table that is already embedded, in turns with a small one.

    python benchmarks/rounds.py

The rows are Banking77's training messages, with its 77 labels, and the model is a server that replies at
once. Each run has 100 marks: 60 random and 40 chosen. The small table's time stands for start-up, as both
commands load the same libraries, write a report and open MLflow. Times are CPU seconds, from start to exit.
"""

import shutil
from argparse import ArgumentParser
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import pandas as pd
from harness import COTKIT, LABELS, measured, server, spread

import cotkit

SIZES = (200, 10_000)
TURNS = 3


def prepare(table: pd.DataFrame, labels: list[str], url: str, folder: Path) -> None:
    """Leave a marked and embedded run in `folder`."""
    folder.mkdir()
    table[["text"]].to_csv(folder / "rows.csv", index=False)
    options = ["--method", "classify", "--choices", ",".join(labels), "--url", url, "--no-cache"]
    measured([*COTKIT, "run", "rows.csv", *options, "--out", "run"], folder)
    run = cotkit.Run(folder / "run", quiet=True)
    for choose, count in ((run.to_review, 60), (run.to_improve, 40)):
        run.mark(table.gold[choose(count).index])


def main(data_dir: Path | None) -> None:
    examples = cotkit.load_task("banking77", split="train", data_dir=data_dir).examples
    rows = pd.DataFrame(
        [(*each.inputs().values(), each.answer) for each in examples], columns=["text", "gold"]
    )
    labels = [LABELS[0], *rows.gold.unique()]  # The server says that one.
    times: dict[int, list[float]] = {size: [] for size in SIZES}
    with server() as url, TemporaryDirectory() as scratch:
        for size in SIZES:
            prepare(
                rows.sample(size, random_state=0, ignore_index=True), labels, url, Path(scratch, str(size))
            )
        for size in SIZES * TURNS:
            folder = Path(scratch, str(size))
            shutil.copytree(folder / "run", folder / "turn")
            times[size].append(measured([*COTKIT, "improve", "turn"], folder).cpu_seconds)
            shutil.rmtree(folder / "turn")
    for size, seconds in times.items():
        print(f"{size:,} rows: {spread(seconds, '.1f')} s")
    small, large = (median(each) for each in times.values())
    print(f"Beyond start-up: {large - small:.1f} s, or {large / small:.2f} times the small table's time.")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path)
    main(parser.parse_args().data_dir)
