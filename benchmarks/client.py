"""Measure the client against a server that replies at once, beside an earlier cotkit or beside other tools.

    python benchmarks/client.py --before PATH/TO/CHECKOUT
    python benchmarks/client.py --lm-eval PATH/TO/lm_eval

The first prints the CPU time that one more row adds to a whole `cotkit run`, and the requests that check the
weights after passing 503s. The second times whole commands that answer 5,000 rows. For it, install
`lm-eval[api]` in an environment of its own. Each tool keeps its replies on disk, as it would in use.
"""

import json
import sys
from argparse import ArgumentParser
from collections import defaultdict
from compileall import compile_dir
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from harness import (
    BUSY,
    CHECKOUT,
    CLASSIFY,
    COTKIT,
    MODEL,
    ZERO_SHOT,
    measured,
    server,
    spread,
    write_questions,
    write_tickets,
)

ROWS = 5000
IN_FLIGHT = 64
REPEATS = 3
FEW_ROWS, MANY_ROWS = 200, 2200
TURNS = 2
METHODS = {"classify": (write_tickets, CLASSIFY), "zero-shot": (write_questions, ZERO_SHOT)}

# One row in ten meets a 503, and is answered at its second try.
PASSING_REFUSALS = f"""
import sys, cotkit, requests
from cotkit.execution.parallel import parallel_map
lm = cotkit.connect(url=sys.argv[1])
lm.identity()
before = requests.get(sys.argv[1] + "/requests").json()
parallel_map(lm, [f"Row {{row}}. " + ({BUSY!r} if row % 10 == 0 else "") for row in range(300)], 4)
print(requests.get(sys.argv[1] + "/requests").json() - before - 330)
"""
DSPY_EVALUATE = f"""
import json, sys, dspy
dspy.configure(lm=dspy.LM("openai/{MODEL}", api_base=sys.argv[2], api_key="none", model_type="chat"))
rows = [dspy.Example(**json.loads(line)).with_inputs("question") for line in open(sys.argv[1])]
evaluate = dspy.Evaluate(devset=rows, metric=dspy.evaluate.answer_exact_match, num_threads={IN_FLIGHT})
print(evaluate(dspy.ChainOfThought("question -> answer")).score / 100)
"""
LM_EVAL_TASK = r"""
task: stalls
dataset_path: json
dataset_kwargs: {data_files: {test: DATA}}
test_split: test
output_type: generate_until
doc_to_text: "Q: {{question}}\nA: Let's think step by step."
doc_to_target: "{{answer}}"
generation_kwargs: {until: ["Q:"]}
filter_list: [{name: last, filter: [{function: regex, regex_pattern: '(\d+)', group_select: -1}, {function: take_first}]}]
metric_list: [{metric: exact_match}]
"""  # noqa: E501


def cotkit_run(data: str, url: str, folder: Path) -> tuple[float, float]:
    done = measured(
        [*COTKIT, "run", data, *ZERO_SHOT, "--url", url, "--concurrency", str(IN_FLIGHT), "--json"], folder
    )
    return done.seconds, json.loads(done.output)[0]["score"]


def dspy_evaluate(data: str, url: str, folder: Path) -> tuple[float, float]:
    done = measured([sys.executable, "-c", DSPY_EVALUATE, data, url], folder)
    return done.seconds, float(done.output.split()[-1])


def lm_eval(command: str, data: str, url: str, folder: Path) -> tuple[float, float]:
    (folder / "stalls.yaml").write_text(LM_EVAL_TASK.replace("DATA", data))
    model = f"model={MODEL},base_url={url}/chat/completions,num_concurrent={IN_FLIGHT}"
    flags = "--model local-chat-completions --tasks stalls --include_path . --apply_chat_template"
    keeping = "--use_cache replies --log_samples --output_path out"
    done = measured([command, *flags.split(), *keeping.split(), "--model_args", model], folder)
    results = json.loads(next(folder.glob("out/*/results_*.json")).read_text())
    return done.seconds, results["results"]["stalls"]["exact_match,last"]


def requests_for_checks(checkout: Path) -> int:
    with server() as url, TemporaryDirectory() as folder:
        return int(measured([sys.executable, "-c", PASSING_REFUSALS, url], Path(folder), checkout).output)


def cpu_seconds(method: str, rows: int, url: str, checkout: Path) -> float:
    write, options = METHODS[method]
    with TemporaryDirectory() as folder:
        command = [*COTKIT, "run", write(Path(folder), rows), *options, "--url", url, "--json"]
        done = measured([*command, "--concurrency", str(IN_FLIGHT)], Path(folder), checkout)
    [result] = json.loads(done.output)
    assert (result["score"], result["requests"], result["cached_requests"]) == (1, rows, 0)
    return done.cpu_seconds


def compare_with_checkout(before: Path) -> None:
    checkouts = {"before": before, "now": CHECKOUT}
    for checkout in checkouts.values():  # Or the first run would pay for it.
        compile_dir(checkout / "src", quiet=1)
    milliseconds: dict[tuple[str, str], list[float]] = defaultdict(list)
    with server(scores_text=True) as url:
        for _, method, name in product(range(TURNS), METHODS, checkouts):
            few, many = (cpu_seconds(method, rows, url, checkouts[name]) for rows in (FEW_ROWS, MANY_ROWS))
            milliseconds[method, name].append(1000 * (many - few) / (MANY_ROWS - FEW_ROWS))
    for method in METHODS:
        then, now = (milliseconds[method, name] for name in checkouts)
        print(
            f"{method}, CPU ms for each row: {spread(then, '.2f')} before, {spread(now, '.2f')} now. "
            f"Ratio {median(now) / median(then):.2f}."
        )
    counts = (f"{requests_for_checks(checkout)} {name}" for name, checkout in checkouts.items())
    print(f"Requests that check the weights after 30 passing 503s: {', '.join(counts)}.")


def compare_with_tools(lm_eval_command: str) -> None:
    tools = {
        "cotkit": cotkit_run,
        "dspy.Evaluate": dspy_evaluate,
        "lm-eval": partial(lm_eval, lm_eval_command),
    }
    times: dict[str, list[float]] = {name: [] for name in tools}
    with server() as url:
        for name, tool in list(tools.items()) * REPEATS:
            with TemporaryDirectory() as folder:
                seconds, accuracy = tool(write_questions(Path(folder), ROWS), url, Path(folder))
            assert accuracy == 1, f"{name} misread the replies"
            times[name].append(seconds)
    for name, each in times.items():
        print(
            f"{name}: {ROWS / median(each):.0f} rows a second ({min(each):.1f} to {max(each):.1f} s). "
            f"cotkit is {median(each) / median(times['cotkit']):.2f} times as fast."
        )


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    peer = parser.add_mutually_exclusive_group()
    peer.add_argument("--before", type=Path, help="a checkout of an earlier cotkit")
    peer.add_argument("--lm-eval", default="lm_eval", help="lm-evaluation-harness's command")
    options = parser.parse_args()
    if options.before:
        compare_with_checkout(options.before)
    else:
        compare_with_tools(options.lm_eval)
