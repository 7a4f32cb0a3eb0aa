"""Drawing the page and logging to MLflow take most of a small run, so a test asks for them: `reported`."""

import pytest

from cotkit.experiments import runner


class _Untracked:
    uri = how_to_open = None

    def __init__(self, *_folder_and_progress, **_options):
        self.log = self.finish = lambda *_results: None

    def __enter__(self):
        return self

    def __exit__(self, *_error):
        pass


@pytest.fixture
def reported():
    """The test's runs end as a user's do."""


@pytest.fixture(autouse=True)
def unreported(request, monkeypatch):
    if "reported" not in request.fixturenames and request.path.stem != "test_tracking":
        monkeypatch.setattr(runner, "Tracker", _Untracked)
        monkeypatch.setattr(runner, "write_report", lambda folder, results: folder.path / "report.html")
