"""Time compiling `classify-plus`, its pool included, against an earlier checkout, on development rows.

python benchmarks/compiling_labels.py trec banking77 --before CHECKOUT --data-dir DATA/tasks
"""

import sys
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import CHECKOUT, measured

# Loading is not timed, and each checkout draws the pool that it would in a run.
COMPILE = """
import sys, time, dspy, cotkit
from cotkit.experiments.sampling import pool_examples
from cotkit.models import embed, metered

dspy.configure(lm=cotkit.connect(cache=False))
dspy.settings.lm.backend.load()
embed(["Ready?"])
task = cotkit.load_task(sys.argv[1], data_dir=sys.argv[2])
pool = pool_examples(task, range(len(task.examples)), cotkit.ClassifyPlus.pool_size(task.signature), seed=0)
with metered() as cost:
    started = time.process_time()
    cotkit.ClassifyPlus().compile(cotkit.Classify(task.signature), trainset=pool)
print(time.process_time() - started, cost.requests)
"""

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--before", type=Path, required=True)
    parser.add_argument("--data-dir", type=Path, required=True)
    options = parser.parse_args()

    with TemporaryDirectory() as folder:
        for task in options.tasks:
            command = [sys.executable, "-c", COMPILE, task, str(options.data_dir.resolve())]
            (before, asked), (now, asks) = (
                map(float, measured(command, Path(folder), checkout).output.split())
                for checkout in (options.before, CHECKOUT)
            )
            print(
                f"{task}: {now:.0f} CPU seconds and {asks:.0f} requests, against {before:.0f} and "
                f"{asked:.0f}: {now / before:.2f} times as long",
                flush=True,
            )
