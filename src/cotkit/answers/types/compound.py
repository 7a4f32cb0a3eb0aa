"""What lists and records share: they are asked for, written and read as JSON."""

import json
import re
from dataclasses import dataclass
from typing import Any

import json_repair

from cotkit.answers.types.base import LONG_TOKENS, AnswerType, as_json

_STRING = r""" "(?:[^"\\]|\\.)*+" | (?<!\w)'[^']*+' """
_TOKEN = re.compile(rf"{_STRING} | (?P<opens>[\[{{]) | (?P<closes>[\]}}])", re.VERBOSE)
_SPACED = re.compile(rf"{_STRING} | (\d,\s+[-$€£¥₹]*\d)", re.VERBOSE)
_ANOTHER = re.compile(r"(?:,| or\b| and\b) ?(?:\w+ ){0,2}[\[{]")
_LONGEST = 20_000
_DEEPEST = 32


def _bare(thousands: str) -> re.Pattern[str]:
    """Match the strings, to pass over them, and the values and items that lack quotes."""
    start = r"""(?=[^\s"'/\#])"""
    return re.compile(
        rf"""{_STRING}
           | (?<=:) [ ]*+ {start} (?P<value> (?: [^,"\[\]{{}}\n] | ,(?=\d) | ,(?=[ ]\d{{4}}\b) ){{1,400}}+ )
             (?=[,}}\n])
           | (?<=[\[,\n]) [ ]*+ {start}
             (?P<item> (?: {thousands} | [^,:"\[\]{{}}\n] | (?<=\d):(?=\d) ){{1,400}}+ ) (?=[,\]\n])""",
        re.VERBOSE,
    )


# [101,102] is two items, but [1,000] is one, and so is each number of [1,200, 3,400].
_BARE = _bare(r"(?<![\d.]) (?:[$€£¥₹]\d{1,3}|[1-9]\d{0,2}(?=(?:,\d{3}){0,4},0)) (?:,\d{3})++ (?!\d)")
_BARE_AMONG_SPACED = _bare(
    r"(?<![\d.]) (?: [1-9]\d{0,2} (?:,\d\d){0,4} (?:,\d{3})++ (?!\d) | (?<!\d,) \d++,\d\d? (?!,?[\d.]) )"
)
# What JSON reads and writes back as it stands, and what has a comment.
_LEFT_BARE = re.compile(
    r"(?i:true|false|null|none)|0|-?[1-9]\d{0,99}|-?(?:0|[1-9]\d?)\.\d{0,9}[1-9]|.* (?://|#).*"
)


@dataclass(frozen=True)
class CompoundType(AnswerType):
    is_compound = is_multiline = True
    max_tokens = LONG_TOKENS

    @property
    def constraint(self) -> dict[str, Any]:
        return {"json": self.schema}

    def write(self, value: Any) -> str:
        return json.dumps(as_json(value), ensure_ascii=False)

    def _opens_with(self, text: str, value: Any) -> bool:
        return value is not None


def find_json(text: str, opening: str, *, as_written: bool = True) -> Any:
    """Return the first list or object of `text`. One that never closes, or has a rival, gives None.

    It may be as models write it: in a fence, in Python's quotes, with a comma too many.
    A value such as 02134 or $1.2M is kept `as_written`, for its type to read.

    >>> find_json("So: ['a', 02134, 5,].", "["), find_json("[[1], [2", "["), find_json("[1] or [2]", "[")
    (['a', '02134', 5], None, None)
    """
    start, depth = text.find(opening), 0
    for token in _TOKEN.finditer(text, start, start + _LONGEST) if start >= 0 else ():
        depth += bool(token["opens"]) - bool(token["closes"])
        if depth > _DEEPEST:
            break
        if not depth:
            found = text[start : token.end()]
            bare = _BARE_AMONG_SPACED if any(each[1] for each in _SPACED.finditer(found)) else _BARE
            rival = _ANOTHER.match(text, token.end())
            if rival and rival[0].endswith(opening):
                break
            return json_repair.loads(bare.sub(_quoted, found) if as_written else found)
    return None


def _quoted(found: re.Match[str]) -> str:
    bare = (found["value"] or found["item"] or "").strip()
    return json.dumps(bare, ensure_ascii=False) if bare and not _LEFT_BARE.fullmatch(bare) else found[0]
