"""Cut a rationale down to the steps that compute. A model copies the length of its demos."""

import re
from typing import Any

from cotkit.answers import read_answer, same_answer
from cotkit.answers.replies import sentences
from cotkit.selectors.patterns import operators

_LIST_MARK = re.compile(r"^[\s#>*•-]*(?:(?:step )?\d{1,2}[.:)](?:\*\*)?(?:\s+|$))?", re.IGNORECASE)
_RESULT = re.compile(r"=\s*[-$€£]*\d")
_PHRASE = re.compile(r"[^\W\d]{2,} [^\W\d]{2,}")


def shorten(rationale: str, answer: Any) -> str:
    """Return the steps that hold an equation, or the whole rationale if those do not reach its answer.

    >>> shorten("Let's see.\\n1. First, count the pens.\\n2. She has 3 * 12 = 36 pens.\\nThat is all.", 36)
    'She has 3 * 12 = 36 pens.'
    """
    steps = [step for piece in sentences(rationale) if (step := _LIST_MARK.sub("", piece).strip())]
    kept: list[str] = []
    for before, step in zip(["", *steps], steps, strict=False):
        if _RESULT.search(step) and operators(step):
            # A bare equation means little without the words that lead up to it.
            kept += [step] if _PHRASE.search(step) else [before, step]
    kept = list(dict.fromkeys(filter(None, kept)))
    if not kept or not _gives(kept[-1], answer):
        return rationale
    return " ".join(step if step.endswith((".", ":", "!", "?")) else f"{step}." for step in kept)


def _gives(equation: str, answer: Any) -> bool:
    result = equation.rpartition("=")[2]
    return not operators(result) and same_answer(read_answer(result, "number"), answer, "number")
