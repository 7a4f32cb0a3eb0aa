"""Count false alarms and misses of the check on a real server's weights.

    python benchmarks/weights.py URL record.json

The first call records the idle server's identity. Every call then compares the server with that record,
from several clients at once and beside a flood of other requests. Call it again after a restart, and again
with another model under the same name. Only the probe is compared, not what the server says that it serves.
"""

import json
import threading
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path

import cotkit
from cotkit.errors import ChangedModelError
from cotkit.models import differences


def flood(url: str, client: int, done: threading.Event) -> None:
    solver = cotkit.CoT("number", max_tokens=10 + client)
    solver.set_lm(cotkit.connect(url=url, cache=False))
    for turn in count():
        if done.is_set():
            return
        solver(
            question=f"Stall {turn} has {client} pears." + " It gets 3 more." * (client % 5) + " How many?"
        )


def check(url: str) -> tuple[dict[str, list[str]], bool]:
    """Return a new client's probes, and whether its next check passes."""
    lm = cotkit.connect(url=url, cache=False)
    probes = lm.identity(concurrency=3)["probes"]
    with suppress(ChangedModelError):
        lm.verify()
        return probes, True
    return probes, False


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("record", type=Path)
    parser.add_argument("--checks", type=int, default=20)
    parser.add_argument("--load", type=int, default=32, help="other requests in flight")
    options = parser.parse_args()

    if not options.record.exists():
        options.record.write_text(json.dumps(cotkit.connect(url=options.url, cache=False).identity()))
    recorded = json.loads(options.record.read_text())["probes"]
    finished = threading.Event()
    with ThreadPoolExecutor(options.load + options.checks) as threads:
        floods = [threads.submit(flood, options.url, client, finished) for client in range(options.load)]
        try:
            checks = list(threads.map(check, [options.url] * options.checks))
        finally:
            finished.set()
    for each in floods:
        each.result()

    changed = sum(bool(differences({"probes": recorded}, {"probes": probes})) for probes, _ in checks)
    alike = [reply in recorded[asked] for probes, _ in checks for asked in probes for reply in probes[asked]]
    print(f"Other weights than the record's: {changed} of {len(checks)} checks.")
    print(f"Alarms from verify(): {sum(not passed for _, passed in checks)} of {len(checks)}.")
    print(f"Replies that differ from the record's: {alike.count(False)} of {len(alike)}.")
