"""Measure how full `cotkit run` keeps a server that takes a second a reply, with the cache and tracking on.

python benchmarks/capacity.py
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import COTKIT, ZERO_SHOT, measured, server, write_questions

IN_FLIGHT = 128
ROUNDS = 20

if __name__ == "__main__":
    with TemporaryDirectory() as temporary, server(delay=1) as url:
        data = write_questions(Path(temporary), IN_FLIGHT * ROUNDS)
        command = [*COTKIT, "run", data, *ZERO_SHOT, "--url", url, "--concurrency", str(IN_FLIGHT), "--json"]
        [result] = json.loads(measured(command, Path(temporary)).output)
    assert (result["score"], result["requests"]) == (1, IN_FLIGHT * ROUNDS)
    print(f"{result['n']:,} rows in {result['seconds']:.1f} s: {ROUNDS / result['seconds']:.1%} of capacity")
