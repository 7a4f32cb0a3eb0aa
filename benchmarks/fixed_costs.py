"""Measure what a command costs beside its model, in turns with an earlier cotkit.

    python benchmarks/fixed_costs.py --before PATH/TO/CHECKOUT

The commands are a run of ten rows against a server that replies at once, the first review of a run after its
sheet is marked, and a dry run of a large file. Each is timed whole, from start to exit, in CPU seconds.
"""

import shutil
import sys
from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator
from compileall import compile_dir
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from growth import mark_right
from harness import (
    CHECKOUT,
    CLASSIFY,
    COTKIT,
    measured,
    server,
    spread,
    write_questions,
    write_tickets,
)

REVIEWED_ROWS = 5000
PLANNED_ROWS = 200_000
TURNS = 2
OPEN_MLFLOW = "import gc; gc.disable(); import mlflow; mlflow.MlflowClient(); gc.freeze()"


def prepare(checkout: Path, url: str, folder: Path) -> None:
    """Leave a run with a marked sheet in `folder`, and a copy of it all to start each turn from."""
    compile_dir(checkout / "src", quiet=1)
    folder.mkdir()
    run = [*COTKIT, "run", write_tickets(folder, REVIEWED_ROWS), *CLASSIFY, "--url", url, "--no-cache"]
    measured([*run, "--out", "run"], folder, checkout)
    measured([*COTKIT, "review", "run"], folder, checkout)
    mark_right(folder / "run" / "review.csv")
    folder.rename(folder.with_suffix(".marked"))


def turn(checkout: Path, url: str, folder: Path) -> Iterator[tuple[str, float]]:
    def seconds(*command: str) -> float:
        return measured(list(command), folder, checkout).cpu_seconds

    shutil.copytree(folder.with_suffix(".marked"), folder)
    short_run = [*COTKIT, "run", write_tickets(folder, 10), *CLASSIFY, "--url", url, "--no-cache"]
    yield f"a marked review of {REVIEWED_ROWS:,} rows", seconds(*COTKIT, "review", "run")
    yield "a run of ten rows", seconds(*short_run, "--out", "short")
    yield "of which importing MLflow and opening its store", seconds(sys.executable, "-c", OPEN_MLFLOW)
    (folder / "mlflow.db").unlink()
    yield "the same run, making the MLflow store", seconds(*short_run, "--out", "first")
    large = write_questions(folder, PLANNED_ROWS)
    yield f"a dry run of {PLANNED_ROWS:,} rows", seconds(*COTKIT, "run", large, "--dry-run")
    shutil.rmtree(folder)


def compare(before: Path) -> None:
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    checkouts = {"before": before, "now": CHECKOUT}
    with server() as url, TemporaryDirectory() as scratch:
        for name, checkout in checkouts.items():
            prepare(checkout, url, Path(scratch, name))
        for name, checkout in [*checkouts.items()] * TURNS:
            for work, seconds in turn(checkout, url, Path(scratch, name)):
                found[work][name].append(seconds)
    for work, times in found.items():
        then, now = times["before"], times["now"]
        ratio = median(now) / median(then)
        print(f"{work}: {spread(then, '.1f')} s before, {spread(now, '.1f')} s now; {ratio:.2f} times")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--before", type=Path, required=True, help="a checkout of an earlier cotkit")
    compare(parser.parse_args().before)
