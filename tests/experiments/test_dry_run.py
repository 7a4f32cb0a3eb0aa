"""A dry run's estimate of the time, which the seconds of the stored rows decide."""

import json
import shutil
from pathlib import Path
from statistics import fmean

import pytest

from cotkit.files import cache_dir
from cotkit.records import RunFolder
from tests.fake_vllm import Refuses, solver
from tests.questions import sums, write_csv


@pytest.fixture
def line(server):
    write_csv("sums.csv", sums(20))
    return f"run sums.csv --url {server.url}"


def log_of(path):
    folder = RunFolder.open(Path(path))
    return folder.rows(folder.manifest.cells[0])


def pace(path):
    return fmean(row["seconds"] for row in log_of(path))


def estimate(cli, line):
    return cli(line, "--dry-run", "--json").json["seconds"]


# What the second command adds, and for how many rows' time it is estimated.
AFTER_A_TRIAL = {
    "all the rows": ("--method zero-shot", 20),
    "the trial itself": ("--method zero-shot --limit 5 --out trial", 0),
    "a pool too": ("--method random --k 2 --limit 8 --pool-size 6", 14),
    "two methods": ("--method zero-shot,random --k 2 --limit 8 --pool-size 6", 22),
    "no reasoning": ("--method direct", None),
    "another model": ("--method zero-shot --model org/other", None),
    "another concurrency": ("--method zero-shot --concurrency 1", None),
    "a teacher's pool": ("--method random --k 2 --teacher org/other", None),
}


def test_the_speed_is_that_of_an_earlier_run_of_the_same_sort(cli, server, serve, line):
    assert estimate(cli, f"{line} --method zero-shot") is None
    cli(f"{line} --method zero-shot --limit 5 --out trial")
    asked = len(server.keys)
    found = {name: estimate(cli, f"{line} {more}") for name, (more, _) in AFTER_A_TRIAL.items()}
    wanted = {name: rows and rows * pace("trial") for name, (_, rows) in AFTER_A_TRIAL.items()}
    assert found == pytest.approx(wanted, abs=0.001)
    assert estimate(cli, f"run sums.csv --method zero-shot --url {serve().url}") is None
    assert len(server.keys) == asked


def test_cached_replies_say_nothing_of_speed(cli, line):
    cli(f"{line} --method zero-shot --limit 5 --out first")
    shutil.rmtree(cache_dir() / "speeds")
    cli(f"{line} --method zero-shot --limit 5 --out cached")
    assert estimate(cli, f"{line} --method zero-shot") is None


@pytest.mark.parametrize("stored", ["", "[]", '{"seconds": "soon", "rows": 999}'])
def test_a_folders_own_rows_tell_the_speed_and_take_no_time(cli, server, line, stored):
    server.reply = lambda body: Refuses(400) if "Add 3 and" in json.dumps(body) else solver(body)
    cli(line := f"{line} --method zero-shot --out run")
    log_of("run").rewrite(lambda row: row | {"seconds": 99 if row["status"] == "failed" else 2})
    [file] = (cache_dir() / "speeds").iterdir()
    file.write_text(stored)
    write_csv("sums.csv", sums(26)[::-1][:-2])
    assert estimate(cli, line) == 2 * (6 + 1)


def test_a_few_rows_do_not_replace_a_longer_measurement(cli, server, line):
    cli(f"{line} --method zero-shot --limit 10 --out long")
    cli(f"{line} --method zero-shot --limit 1 --out short --no-cache")
    assert estimate(cli, f"{line} --method zero-shot") == pytest.approx(20 * pace("long"), abs=0.001)


def test_the_time_is_printed_only_where_it_is_known(cli, line):
    assert "time" not in cli(f"{line} --method zero-shot --dry-run").out
    cli(f"{line} --method zero-shot --limit 5")
    assert "what is left takes about" in cli(f"{line} --method zero-shot --dry-run").out
    partly = cli(f"{line} --method zero-shot,direct --dry-run").out
    assert ("unknown" in partly, " s " in partly, "takes about" in partly) == (True, True, False)
