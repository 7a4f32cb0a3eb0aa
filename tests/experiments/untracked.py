"""Leave out what takes most of a small run's time: the page, MLflow, and the waits before retries."""

from unittest.mock import MagicMock

from cotkit.experiments import improving, reviewing, runner
from cotkit.models import retries


def shorten(patch):
    tracker = MagicMock()
    tracker.return_value.__enter__.return_value.configure_mock(uri=None, how_to_open=None)
    patch(runner, "Tracker", tracker)
    patch(runner, "write_report", lambda folder, results: folder.path / "report.html")
    for module in (reviewing, improving):
        patch(module, "report_and_log", lambda folder, progress: None)
    patch(retries, "MAX_WAIT_SECONDS", 0.01)
