"""Measure how the time and memory of a run, its resumption and its report grow with ten times the rows.

python benchmarks/growth.py
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from harness import COTKIT, ZERO_SHOT, Done, measured, server, write_questions

ROWS = 3000


def stages(rows: int, url: str, folder: Path) -> dict[str, Done]:
    run = [
        *COTKIT,
        "run",
        write_questions(folder, rows),
        *ZERO_SHOT,
        "--url",
        url,
        "--out",
        "run",
        "--no-cache",
    ]
    first = measured(run, folder)
    [log] = folder.glob("run/cells/*/rows.jsonl")
    print(f"{rows:,} rows make a log of {log.stat().st_size / 1e6:.0f} MB")
    log.write_text("".join(log.read_text().splitlines(keepends=True)[: rows * 9 // 10]))
    return {
        "run": first,
        "resume at nine tenths": measured(run, folder),
        "report": measured([*COTKIT, "report", "run"], folder),
    }


if __name__ == "__main__":
    with server() as url, TemporaryDirectory() as one, TemporaryDirectory() as other:
        few, many = stages(ROWS, url, Path(one)), stages(10 * ROWS, url, Path(other))
    for stage, small in few.items():
        large = many[stage]
        print(
            f"{stage}: {small.seconds:.1f} s to {large.seconds:.1f} s ({large.seconds / small.seconds:.1f} "
            f"times); {small.peak_bytes / 1e6:.0f} MB to {large.peak_bytes / 1e6:.0f} MB"
        )
