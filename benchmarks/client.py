"""Time whole commands that answer 5,000 rows from a server that replies at once.

    python benchmarks/client.py --lm-eval PATH/TO/lm_eval

Install `lm-eval[api]` in an environment of its own. Each tool keeps its replies on disk, as it would in use.
"""

import json
import sys
from argparse import ArgumentParser
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from harness import COTKIT, MODEL, ZERO_SHOT, measured, server, write_questions

ROWS = 5000
IN_FLIGHT = 64
REPEATS = 3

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


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--lm-eval", default="lm_eval", help="lm-evaluation-harness's command")
    options = parser.parse_args()

    tools = {
        "cotkit": cotkit_run,
        "dspy.Evaluate": dspy_evaluate,
        "lm-eval": partial(lm_eval, options.lm_eval),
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
