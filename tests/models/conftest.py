import time
from types import SimpleNamespace

import pytest

from cotkit.models import retries


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that retries would have slept."""
    seconds = []
    monkeypatch.setattr(retries, "time", SimpleNamespace(sleep=seconds.append, monotonic=time.monotonic))
    return seconds
