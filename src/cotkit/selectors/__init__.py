"""Teleprompters that pick demos without labels, and one that calibrates a scorer with them."""

from cotkit.selectors import phases
from cotkit.selectors.calibration import Calibrate
from cotkit.selectors.cascade import ClassifyCascade
from cotkit.selectors.classify_plus import ClassifyPlus
from cotkit.selectors.extract_plus import ExtractPlus
from cotkit.selectors.pa_cot import AutoCoT, Baseline, PACoT
from cotkit.selectors.pa_cot_plus import PACoTPlus, PACoTSums, PACoTVote
from cotkit.selectors.patterns import count_steps, find_vocabulary, operators
from cotkit.selectors.pool import Pool, PoolRow, PoolStore
from cotkit.selectors.selection import Choice, Selection, explain
from cotkit.selectors.selector import Selector
from cotkit.selectors.traces import Trace

__all__ = [
    "AutoCoT",
    "Baseline",
    "Calibrate",
    "Choice",
    "ClassifyCascade",
    "ClassifyPlus",
    "ExtractPlus",
    "PACoT",
    "PACoTPlus",
    "PACoTSums",
    "PACoTVote",
    "Pool",
    "PoolRow",
    "PoolStore",
    "Selection",
    "Selector",
    "Trace",
    "count_steps",
    "explain",
    "find_vocabulary",
    "operators",
    "phases",
]
