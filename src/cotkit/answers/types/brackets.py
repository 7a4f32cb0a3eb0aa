"""Find the JSON in a reply, as models write it: in a fence, in Python's quotes, with a comma too many."""

import re
from typing import Any

import json_repair

_TOKEN = re.compile(
    r""" "(?:[^"\\]|\\.)*+" | (?<!\w)'[^']*+' | (?P<opens>[\[{]) | (?P<closes>[\]}]) """, re.VERBOSE
)
_LONGEST = 20_000
_DEEPEST = 32


def bracketed(text: str, opening: str) -> Any:
    """Return the first list or object of `text`. One that never closes was cut off, and gives None.

    >>> bracketed("So: ['a', 'b',].", "["), bracketed("[[1], [2", "[")
    (['a', 'b'], None)
    """
    start, depth = text.find(opening), 0
    for token in _TOKEN.finditer(text, start, start + _LONGEST) if start >= 0 else ():
        depth += bool(token["opens"]) - bool(token["closes"])
        if depth > _DEEPEST:
            break
        if not depth:
            return json_repair.loads(text[start : token.end()])
    return None
