"""An idle OpenMP helper slows the embedded model, so none of cotkit's own work may leave one."""

from pathlib import Path

import numpy as np
import pytest
import torch

from cotkit.matching import WorkCache
from cotkit.matching.candidates import nearest
from cotkit.models import DEFAULT_EMBEDDER, embed
from cotkit.selectors.classify_plus import _mean_of_neighbours
from cotkit.selectors.clustering import cluster, concatenated

THREADS = Path("/proc/self/task")
TEXTS = [f"The committee met {n} times, and went over the accounts." for n in range(20)]
VECTORS = np.random.default_rng(0).standard_normal((600, 32), np.float32)
WORK = {
    "embedding": lambda: embed(TEXTS),
    "clustering": lambda: cluster(
        [(text,) for text in TEXTS], 3, join=concatenated, embedder=DEFAULT_EMBEDDER, seed=0
    ),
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
