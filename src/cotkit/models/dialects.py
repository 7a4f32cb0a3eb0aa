"""Write vLLM's `structured_outputs` as the grammar that llama.cpp takes."""

import json
import re
from collections.abc import Mapping
from typing import Any

# A grammar writes sets, groups and repeats as a regular expression does, and quotes everything else.
_ATOM = re.compile(
    r"""(?P<same>\[(?:\\n|[^\\\[\]])+\] | \{\d+(?:,\d*)?\}(?![?+]) | [?*+](?![?+]) | \((?!\?) | [)|])
    | (?P<newline>\\n) | \\(?P<escaped>\W) | (?P<plain>[^\\\[\]{}().^$?*+])""",
    re.VERBOSE,
)


def as_grammar(constraint: Mapping[str, Any]) -> str | None:
    """Return the grammar of a choice or of a simple pattern, and None for any other constraint.

    llama.cpp holds a whole message to a JSON schema, and so would refuse the cue that it goes on from.

    >>> print(as_grammar({"choice": [" Yes", " No"]}))
    root ::= " Yes" | " No"
    >>> print(as_grammar({"regex": r"[0-3](\\.[0-9])?|4"}))
    root ::= [0-3] ( "." [0-9] ) ? | "4"
    """
    if list(constraint) == ["choice"]:
        return "root ::= " + " | ".join(map(_quoted, constraint["choice"]))
    if list(constraint) != ["regex"] or _ATOM.sub("", constraint["regex"]):
        return None
    atoms = _ATOM.finditer(constraint["regex"])
    return "root ::= " + " ".join(
        atom["same"] or _quoted(atom["escaped"] or atom["plain"] or "\n") for atom in atoms
    )


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
