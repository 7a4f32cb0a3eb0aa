"""Write the page, its figures and the exported tables into the run folder."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path

from cotkit.files import atomic_write
from cotkit.records import RunFolder
from cotkit.report.exports import export_files
from cotkit.report.results import Result


def write_report(folder: RunFolder, results: Sequence[Result]) -> Path:
    """Write report.html, results.csv, results.md, results.tex and figures/, and return the page's path.

    No model and no network are used. `results` are the finished cells; the page names the rest.
    """
    from cotkit.report.page.render import render

    exports = export_files(results)
    for name, content in exports.items():
        _write(folder.path / name, content)

    page, charts = render(folder, results, exports)
    figures = {folder.path / "figures" / f"{chart.name}.png": chart.png for chart in charts}
    for path, png in figures.items():
        _write(path, png)
    report = folder.path / "report.html"
    for other in set(folder.path.glob("figures/*.png")) - figures.keys():
        # Only a figure of the last page is ours to remove.
        if report.exists() and b64encode(other.read_bytes()) in report.read_bytes():
            other.unlink(missing_ok=True)
    return _write(report, page.encode())


def report_files(folder: RunFolder) -> list[Path]:
    return [file for name in ("report.html", "results.*", "figures/*.png") for file in folder.path.glob(name)]


def _write(path: Path, content: bytes) -> Path:
    with atomic_write(path) as draft:
        draft.write_bytes(content)
    return path
