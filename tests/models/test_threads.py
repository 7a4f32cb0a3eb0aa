"""Threads go where the cores are free, a program's own setting stands, and no idle helper is left behind."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from cotkit.matching import WorkCache
from cotkit.matching.candidates import nearest
from cotkit.models import DEFAULT_EMBEDDER, embed, threads
from cotkit.models.encoders import similarities
from cotkit.selectors.classify_plus import _mean_of_neighbours
from cotkit.selectors.pa_cot import cluster

THREADS = Path("/proc/self/task")
TEXTS = [f"The committee met {n} times, and went over the accounts." for n in range(20)]
VECTORS = np.random.default_rng(0).standard_normal((600, 32), np.float32)
WORK = {
    "embedding": lambda: embed(TEXTS),
    "clustering": lambda: cluster([(text,) for text in TEXTS], 3, embedder=DEFAULT_EMBEDDER, seed=0),
    "relabelling": lambda: _mean_of_neighbours(VECTORS, VECTORS),
    "matching": lambda: nearest(VECTORS, VECTORS, 5, WorkCache()),
}


@pytest.mark.skipif(not THREADS.exists(), reason="only Linux lists a process's threads")
@pytest.mark.parametrize("work", WORK.values(), ids=WORK)
def test_no_helper_is_left(work, monkeypatch):
    usual = torch.get_num_threads()
    monkeypatch.setenv("OMP_NUM_THREADS", "2")  # Or scikit-learn takes no more than the cores.
    torch.set_num_threads(2)
    try:
        work()
        before = set(THREADS.iterdir())
        torch.ones(10**6).exp()
        started = set(THREADS.iterdir()) - before
    finally:
        torch.set_num_threads(usual)
    assert started, "a helper was still there, and was used again"


@pytest.fixture
def four_cores(monkeypatch):
    """torch as it starts on a machine of four cores."""
    usual = torch.get_num_threads()
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(threads, "_our_cores", lambda: set(range(4)))
    monkeypatch.setattr(torch, "get_num_interop_threads", lambda: 4)
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(usual)


# The busy cores, what the program has set, the items; and the threads that each item then has.
TEAMS = {
    "idle": (0, None, 1, [4]),
    "a busy core is left alone": (1, None, 1, [3]),
    "every core is busy": (4, None, 1, [1]),
    "items share the cores": (0, None, 2, [2, 2]),
    "more items than cores": (1, None, 5, [1] * 5),
    "the program's number of threads": (3, 2, 2, [2, 2]),
    "the program's variable": (3, "OMP_WAIT_POLICY", 2, [4, 4]),
}


@pytest.mark.usefixtures("four_cores")
@pytest.mark.parametrize(("busy", "setting", "items", "expected"), TEAMS.values(), ids=TEAMS)
def test_teams(busy, setting, items, expected, monkeypatch):
    monkeypatch.setattr(threads, "busy_cores", lambda: busy)
    if isinstance(setting, str):
        monkeypatch.setenv(setting, "passive")
    elif setting:
        torch.set_num_threads(setting)
    before = torch.get_num_threads()
    assert threads.map_on_cores(lambda _: torch.get_num_threads(), range(items)) == expected
    assert torch.get_num_threads() == before


def test_another_process_counts_as_load():
    before = threads._sample()
    subprocess.run([sys.executable, "-c", "import time\nwhile time.process_time() < 0.3: pass"], check=True)
    assert threads._sample().others - before.others > 0.2


@pytest.mark.usefixtures("four_cores")
def test_batches_on_several_cores_come_back_in_order():
    texts = [f"{n} " + "ships " * (n * 7 % 11) for n in range(100)]
    some = [0, 41, 99]
    np.testing.assert_allclose(embed(texts)[some], embed([texts[at] for at in some]), atol=1e-5)
    pairs = [(text, "3 ships") for text in texts[:70]]
    np.testing.assert_allclose(similarities(pairs)[::33], similarities(pairs[::33]), atol=1e-4)
