"""Teleprompters that pick demos without labels, and one that calibrates a scorer with them."""

from cotkit.selectors.calibration import Calibrate
from cotkit.selectors.classify_plus import ClassifyPlus
from cotkit.selectors.confirmed import PACoTPlus, PACoTSums, PACoTVote
from cotkit.selectors.patterns import count_steps, operators
from cotkit.selectors.pool import Drawn, Pool, Shelf
from cotkit.selectors.published import AutoCoT, Baseline, PACoT
from cotkit.selectors.selection import Choice, Selection, explain
from cotkit.selectors.selector import Selector
from cotkit.selectors.traces import Trace
from cotkit.selectors.vocabulary import find_vocabulary

__all__ = [
    "AutoCoT",
    "Baseline",
    "Calibrate",
    "Choice",
    "ClassifyPlus",
    "Drawn",
    "PACoT",
    "PACoTPlus",
    "PACoTSums",
    "PACoTVote",
    "Pool",
    "Selection",
    "Selector",
    "Shelf",
    "Trace",
    "count_steps",
    "explain",
    "find_vocabulary",
    "operators",
]
