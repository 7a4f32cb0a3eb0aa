"""Score a run folder and present it: a table in the terminal, and a page, figures and exported tables."""

from cotkit.report.console import print_demos, print_preview, print_results, print_sentences
from cotkit.report.display import printable
from cotkit.report.notes import cut_off_hints, one_answer_warnings, review_sentences, round_sentences
from cotkit.report.page import report_files, write_report
from cotkit.report.results import Result, read_results

__all__ = [
    "Result",
    "cut_off_hints",
    "one_answer_warnings",
    "print_demos",
    "print_preview",
    "print_results",
    "print_sentences",
    "printable",
    "read_results",
    "report_files",
    "review_sentences",
    "round_sentences",
    "write_report",
]
