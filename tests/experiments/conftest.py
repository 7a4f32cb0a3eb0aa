import pytest

from tests.experiments.untracked import shorten


@pytest.fixture
def reported():
    """Have the test's runs end as a user's do, with the page and MLflow."""


@pytest.fixture(autouse=True)
def shortened(request, monkeypatch):
    if "reported" not in request.fixturenames:
        shorten(monkeypatch.setattr)
