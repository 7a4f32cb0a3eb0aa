"""Review a run, and carry what the marks show into its report and MLflow."""

from pathlib import Path
from typing import Any, NamedTuple

from cotkit.experiments.progress import Progress
from cotkit.experiments.tracking.tracker import Tracker
from cotkit.records import RunFolder
from cotkit.report import read_results, write_report
from cotkit.review.reviewing import Review, review


class Published(NamedTuple):
    """A review, and where its marks now show. Until a row is marked, that is nowhere."""

    review: Review
    report: Path | None = None
    mlflow_ui: str | None = None


def review_and_publish(path: Path, **settings: Any) -> Published:
    name = RunFolder.open(path).manifest.name  # `writing` would start a folder where there is none.
    with RunFolder.writing(path, name) as folder:
        done = review(folder, **settings)
        if not (done.findings.checked or done.was_marked):
            return Published(done)
        results = read_results(folder)
        report = write_report(folder, results)
        with Tracker(folder, Progress()) as tracker:
            tracker.log(results)
            tracker.finish()
    return Published(done, report, tracker.how_to_open)
