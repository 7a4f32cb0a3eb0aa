import pytest

from cotkit.data import TASKS
from cotkit.report.tables import published

CASES = {
    "the paper's other name": (
        "accuracy",
        "gsm8k",
        "pa-cot-concat",
        {"LLaMA-2-7b-chat": 28.05, "Qwen-7b-chat": 48.14},
    ),
    "one model alone": ("accuracy", "coin", "pa-cot-sep", {"LLaMA-2-7b-chat": 59.40}),
    "out of memory in the paper": ("accuracy", "aqua", "cot-complex", {}),
    "a correlation": ("pearson", "biosses", "cot-sts", {"ChatGPT-3.5": 0.72}),
    "a method of ours": ("accuracy", "gsm8k", "pa-cot-plus", {}),
    "a user's file": ("accuracy", None, "pa-cot", {}),
}


@pytest.mark.parametrize(("metric", "benchmark", "method", "expected"), CASES.values(), ids=CASES)
def test_published(metric, benchmark, method, expected):
    assert published(metric, benchmark, method) == expected


def test_the_papers_nine_tasks_go_by_their_built_in_names():
    assert sum(bool(published("accuracy", task, "zero-shot")) for task in TASKS) == 9
