"""Present results: a table in the terminal, and a page, figures and exported tables in the run folder."""

from cotkit.report.display import printable
from cotkit.report.terminal import print_demos, print_results
from cotkit.report.writing import write_report

__all__ = ["print_demos", "print_results", "printable", "write_report"]
