"""Score a run folder and present it: a table in the terminal, and a page, figures and exported tables."""

from cotkit.report.display import printable
from cotkit.report.glimpse import print_glimpse
from cotkit.report.notes import cut_off_hints, one_answer_warnings
from cotkit.report.results import Result
from cotkit.report.scoring import read_results
from cotkit.report.terminal import print_demos, print_results
from cotkit.report.writing import report_files, write_report

__all__ = [
    "Result",
    "cut_off_hints",
    "one_answer_warnings",
    "print_demos",
    "print_glimpse",
    "print_results",
    "printable",
    "read_results",
    "report_files",
    "write_report",
]
