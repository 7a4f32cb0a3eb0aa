"""Public data and recorded cases that live beside the checkout, not in it."""

import os
from pathlib import Path

import pytest

SHARED = Path(os.environ.get("COTKIT_TEST_DATA", Path(__file__).parents[2] / "shared"))


def shared(relative):
    """Return a path in the shared folder, or skip the test when it is not there."""
    path = SHARED / relative
    if not path.exists():
        pytest.skip(f"needs {relative} in the folder that COTKIT_TEST_DATA names")
    return path
