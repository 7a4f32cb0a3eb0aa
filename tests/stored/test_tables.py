"""The copy of a DataFrame, and the record of its final table, in format 1."""

import shutil
from pathlib import Path

import pandas as pd

import cotkit


def test_the_frame_comes_back_and_its_file_is_known_to_be_untouched():
    shutil.copytree(Path(__file__).with_name("tables"), "run")
    run = cotkit.Run("run")
    run.mark({"T-2": "shipping"})
    own = {"size": pd.Categorical(["S", "L", None]), "count": pd.array([1, None, None])}
    expected = pd.DataFrame(own, index=pd.Index(["T-1", "T-2", "T-3"], name="id"))
    pd.testing.assert_frame_equal(run.table[list(own)], expected)
    assert run.table.tags.tolist() == [["a"], [], None]
    [final] = Path("run").glob("answers*")
    assert pd.read_csv(final, index_col="id").answer.dropna().to_dict() == {
        "T-1": "billing",
        "T-2": "shipping",
    }
