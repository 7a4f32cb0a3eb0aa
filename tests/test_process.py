"""What cotkit does to the process that it runs in."""

from pathlib import Path

from tests.questions import sums, write_csv

LEAVES_A_FILE_OPEN = """
import dspy

log = open("log.txt", "w")
log.write("imported")

class Say(dspy.Module):
    def forward(self, question):
        return dspy.Prediction(answer=3)
"""
DRY_RUN = """
import gc, sys
before = gc.get_threshold()
from cotkit.cli import main
from cotkit.experiments import runner
from cotkit.metrics.stats import holm, roc_auc, wilson
wilson(1, 2), roc_auc([0, 1], [False, True]), holm([0.5])
print(gc.get_threshold() == before)
try:
    main()
finally:
    assert gc.get_threshold() == before, "The user's code is collected as usual."
    print(sorted({"matplotlib", "mlflow", "pandas", "scipy.stats", "sklearn", "torch"} & set(sys.modules)))
"""


def test_the_command_imports_little_and_its_quick_exit_loses_nothing(python):
    Path("mine.py").write_text(LEAVES_A_FILE_OPEN)
    table = write_csv("sums.csv", sums(2))
    Path("spec.toml").write_text(f'tasks = ["{table}"]\nmethods = [{{program = "mine:Say"}}]')
    library_left_gc_alone, *_, heavy = python(DRY_RUN, "run", "spec.toml", "--dry-run").splitlines()
    assert (library_left_gc_alone, heavy, Path("log.txt").read_text()) == ("True", "[]", "imported")
