"""Measure how the time and memory of each step of a job grow with ten times the rows.

python benchmarks/growth.py [--rows 10000]

The steps are a run, its resumption, its report, 100 more rows, and a review with 60 marks. Start-up is what
the same step takes on 100 rows, and growth is the ratio of what the two sizes take beyond it.
"""

import csv
import json
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import CLASSIFY, COTKIT, Done, measured, server, write_tickets

FEWEST, ADDED, MARKED = 100, 100, 60


def steps(rows: int, url: str, folder: Path) -> dict[str, Done]:
    file = folder / "tickets.jsonl"
    lines = (folder / write_tickets(folder, rows + ADDED)).read_text().splitlines(keepends=True)
    run = [*COTKIT, "run", file.name, *CLASSIFY, "--url", url, "--out", "run", "--no-cache", "--json"]
    review = [*COTKIT, "review", "run", "--rows", str(MARKED), "--json"]

    file.write_text("".join(lines[:rows]))
    done = {"run": measured(run, folder)}
    [log] = folder.glob("run/cells/*/rows.jsonl")
    log.write_text("".join(log.read_text().splitlines(keepends=True)[: rows * 9 // 10]))
    done["resume at nine tenths"] = measured(run, folder)
    done["report"] = measured([*COTKIT, "report", "run"], folder)

    file.write_text("".join([*lines[rows:], *lines[:rows]]))  # At the top, so that every row moves.
    done[f"add {ADDED} rows"] = grown = measured(run, folder)
    assert json.loads(grown.output)[0]["n"] == rows + ADDED
    assert f"Kept {rows:,} answers" in (folder / "errors.txt").read_text()

    done[f"draw {MARKED} rows"] = measured(review, folder)
    mark_right(folder / "run" / "review.csv")
    done[f"mark {MARKED} rows"] = marked = measured(review, folder)
    assert json.loads(marked.output)["checked"] == MARKED
    return done


def mark_right(sheet: Path) -> None:
    lines = list(csv.DictReader(sheet.read_text(encoding="utf-8-sig").splitlines()))
    with sheet.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(lines[0]))
        writer.writeheader()
        writer.writerows(line | {"right": "y"} for line in lines)


def steps_apart(rows: int, url: str) -> dict[str, Done]:
    with TemporaryDirectory() as folder:
        return steps(rows, url, Path(folder))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000, help="the smaller size")
    sizes = [rows := parser.parse_args().rows, 10 * rows]
    with server() as url:
        start_up, few, many = (steps_apart(size, url) for size in (FEWEST, *sizes))
    print(f"| CPU seconds | start-up | {sizes[0]:,} rows, beyond it | {sizes[1]:,} rows | growth | MB |")
    print("|---" * 6 + "|")
    for step, fixed in start_up.items():
        small, large = (each[step].cpu_seconds - fixed.cpu_seconds for each in (few, many))
        memory = " to ".join(f"{each[step].peak_bytes / 1e6:.0f}" for each in (few, many))
        # Next to nothing at the smaller size is noise, and no ratio can be taken from it.
        growth = f"{large / small:.1f} times" if small > 0.5 else ""
        print(f"| {step} | {fixed.cpu_seconds:.1f} | {small:.1f} | {large:.1f} | {growth} | {memory} |")


if __name__ == "__main__":
    main()
