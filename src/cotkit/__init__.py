"""Chain-of-thought prompting for open models, with no labels.

dspy.configure(lm=cotkit.connect())
solver = cotkit.PACoT(k=8).compile(cotkit.CoT(), trainset=questions)
solver(question="...").answer
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cotkit.errors import Error, InputError, ModelError, RequestError

if TYPE_CHECKING:
    from cotkit.answers import read_answer, read_factor_scores
    from cotkit.data import Task, load_task
    from cotkit.experiments.runner import run
    from cotkit.experiments.spec import Spec
    from cotkit.metrics import SimilarityMetric, answer_match
    from cotkit.models import connect
    from cotkit.programs import CoT, CoTSTS, FusedSTS, SelfConsistency, SoftSTS, load
    from cotkit.selectors import AutoCoT, Calibrate, PACoT, PACoTPlus, PACoTVote, Pool, explain

__version__ = "0.1.0"
__all__ = [
    "AutoCoT",
    "Calibrate",
    "CoT",
    "CoTSTS",
    "Error",
    "FusedSTS",
    "InputError",
    "ModelError",
    "PACoT",
    "PACoTPlus",
    "PACoTVote",
    "Pool",
    "RequestError",
    "SelfConsistency",
    "SimilarityMetric",
    "SoftSTS",
    "Spec",
    "Task",
    "answer_match",
    "connect",
    "explain",
    "load",
    "load_task",
    "read_answer",
    "read_factor_scores",
    "run",
]

# Each name is imported on first use, so that `cotkit --help` does not wait for DSPy.
_HOMES = {
    "answers": ("read_answer", "read_factor_scores"),
    "data": ("Task", "load_task"),
    "experiments.runner": ("run",),
    "experiments.spec": ("Spec",),
    "metrics": ("SimilarityMetric", "answer_match"),
    "models": ("connect",),
    "programs": ("CoT", "CoTSTS", "FusedSTS", "SelfConsistency", "SoftSTS", "load"),
    "selectors": ("AutoCoT", "Calibrate", "PACoT", "PACoTPlus", "PACoTVote", "Pool", "explain"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"cotkit.{home}"), name)
    raise AttributeError(f"module 'cotkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
