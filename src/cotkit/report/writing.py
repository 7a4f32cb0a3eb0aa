"""Write the page, its figures and the exported tables into the run folder."""

from collections.abc import Sequence
from pathlib import Path

from cotkit.files import write_bytes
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
        write_bytes(folder.path / name, content)
    write_bytes(page := folder.path / "report.html", render(folder, results, exports).encode())
    return page


def report_files(folder: RunFolder) -> list[Path]:
    return [file for name in ("report.html", "results.*", "figures/*.png") for file in folder.path.glob(name)]
