"""Teleprompters that pick demos without labels, and one that calibrates a scorer with them."""

from cotkit.selectors.calibration import Calibrate
from cotkit.selectors.confirmed import PACoTPlus, PACoTVote
from cotkit.selectors.patterns import count_steps, operators
from cotkit.selectors.pool import Pool
from cotkit.selectors.published import AutoCoT, Baseline, PACoT
from cotkit.selectors.selection import explain
from cotkit.selectors.selector import Selector
from cotkit.selectors.traces import Trace
from cotkit.selectors.vocabulary import find_vocabulary

__all__ = [
    "AutoCoT",
    "Baseline",
    "Calibrate",
    "PACoT",
    "PACoTPlus",
    "PACoTVote",
    "Pool",
    "Selector",
    "Trace",
    "count_steps",
    "explain",
    "find_vocabulary",
    "operators",
]
