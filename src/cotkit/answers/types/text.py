"""Free text: its type, and how to cut it out of the words and markup around it."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cotkit.answers.equivalence import format_answer, same_text
from cotkit.answers.markers import MAX_ANSWER_LENGTH, UNDECIDED, Marker, Reading, find_markers
from cotkit.answers.markup import strip_markup
from cotkit.answers.replies import (
    Continuation,
    breaks_off,
    ends_with_cue,
    has_preamble,
    refuses,
    sentences,
    without_stop,
)
from cotkit.answers.types.base import FEW_WORDS, ScalarType, as_json
from cotkit.answers.types.field_constraints import LENGTHS, SPELLING

_FENCED = r"""
      \*\*(?P<bold>[^*\n]{1,200})\*\* | `(?P<code>[^`\n]{1,200})`
    | ["“](?P<double>[^"“”\n]{1,200})["”] | (?<!\w)['‘](?P<single>[^\n]{1,200}?)['’](?!\w)
"""
_OPENS_FENCED = re.compile(
    rf"(?:the[ ]\w{{1,12}}[ ])? (?:{_FENCED}) (?![ ](?:and|or)\b|,[ ][\"'*])", re.VERBOSE
)
_ENDS_FENCED = re.compile(rf"(?:{_FENCED}) [.!]? $", re.VERBOSE)
_LEAD = re.compile(r"(?:\n *> |[-=]> |[\s:：,]|\*\*(?=[\s:])|- |\.{3}|(?:therefore|thus)\b)*+")
_FORMULA = re.compile(
    r"""(?: \$\$?(?P<dollars>[^$]+)\$\$? | \\[(\[](?P<brackets>(?:[^\\]|\\[^)\]])++)\\[)\]]
          | (?P<environment>\\begin\{\w+\}[^$]*?\\end\{\w+\}) ) (?=[.,]?(?:[ ]*(?:\n|$))|\.[ ])""",
    re.VERBOSE,
)
_SYMBOLS = re.compile(
    r"""(?:\*\*)? (?:[:：](?:\*\*)?(?=\s))? \s*+ (?:```\w*\n)?
        (?P<symbols>(?:[^\w\n]|_)+?)
        (?: (?P<stop>\.(?:\*\*)?(?:\s|$)|,?[ ](?:because|since|which)\b) | [ ]*(?:\n|$) )""",
    re.VERBOSE,
)
_SET_APART = re.compile(r"(\*\*|`+|\"|'|\$)(.+)\1|\\\((.+)\\\)")
# What is left of a reply that was cut off, a blank to be filled in, or a rule across the page.
_DEBRIS = re.compile(r"[\s.…:：,?_$`\"'—]*|[*#-]{2,}|\\[(\[]?|[-=]>")
_EXPLANATION = re.compile(
    r",? (?:because|since(?! \d))\b|, (?:which|as|so)\b| \((?:i\.e\.|since|because)| — "
)
_INITIAL = re.compile(r"(?:[A-Z]\w* )?[A-Z]\.")
_NO_ANSWER = re.compile(r"unknown|unclear|n/a|not .*|correct|as follows|<\w[^>]*>|\.+", re.IGNORECASE)
# The "!" of n! is no exclamation.
_CLOSING = re.compile(r"(?:(?<!\\)[,;。]|(?<=[^\W\d]{2})!{1,3}|(?<=[\"'”])!)$")
_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’", "$": "$", "*": "*", "_": "_", "「": "」"}
# An unmarked line with more words than this is a part of the reasoning.
_SHORT = 5
# A blank line, or a field that the model has made up.
_PARAGRAPH_END = re.compile(r"\n(?:\n|[\w. ]{1,30}(?:\(.*\))?: )")


@dataclass(frozen=True)
class Text(ScalarType):
    kind = "text"
    is_free_text = is_multiline = True
    python_type = str
    rule_names = (*LENGTHS, "pattern", *SPELLING)

    @property
    def constraint(self) -> dict[str, Any] | None:
        """A stop or a new line may follow. Otherwise the model would go on with what the pattern allows."""
        return {"regex": rf" ({regex})\.?\n?"} if (regex := self.rules.regex) else None

    @property
    def schema(self) -> dict[str, Any]:
        return {"type": "string"} | ({"pattern": f"^({regex})$"} if (regex := self.rules.regex) else {})

    def read_line(self, reply: Continuation) -> Any:
        """Return the first paragraph whole, and with it the rest if it is only an opening, as in a letter."""
        if reply.text.startswith('"'):
            with suppress(ValueError):
                return self.convert(str(json.loads(reply.text.partition("\n")[0].rstrip(",."))))
        text, *rest = _PARAGRAPH_END.split(reply.text, maxsplit=1)
        if text.endswith((",", ":")):
            text, rest = reply.text, []
        if (reply.cut_off and not rest) or ends_with_cue(text):
            return None
        if len(text.split()) <= FEW_WORDS:
            text = without_stop(text.strip("*"))
        return self.convert(text or None)

    def reading_at(self, marker: Marker) -> Reading:
        """Return the words that a marker points at, without quotes, markup, a reason or a full stop."""
        if marker.style == "value":
            answer = _bare(marker.text) if _has_words(marker.text) else _symbols(f" `{marker.text.strip()}`")
        elif symbols := _symbols(marker.text):
            return symbols
        else:
            text = _LEAD.sub("", marker.text, count=1)
            if has_preamble(text) and (ends_with_cue(_first_statement(text)) or len(sentences(text)) > 1):
                return None
            if fenced := _FORMULA.match(text):
                return self.reading_at(Marker(fenced[fenced.lastindex or 0], "value"))
            fenced = _OPENS_FENCED.match(text)
            if fenced and fenced["code"]:
                return fenced["code"].strip() or None
            answer = _bare(fenced[fenced.lastindex or 0] if fenced else _first_statement(strip_markup(text)))
        if refuses(answer) or answer.lower() == "unknown":
            return UNDECIDED
        return None if not answer or (marker.style == "phrase" and _NO_ANSWER.fullmatch(answer)) else answer

    def convert(self, value: Any) -> Any:
        if value is None:
            return None
        text = format_answer(as_json(value))
        kept = self.rules.validate(text)
        # A stop that is all that breaks the pattern was the sentence's.
        return self.rules.validate(text.removesuffix(".")) if kept is None else kept

    def _read_unmarked(self, text: str) -> Reading:
        """Return what a reply without a marker sets apart at its end, or the reply if it is one sentence."""
        if not (parts := sentences(text)):
            return _symbols(text[:MAX_ANSWER_LENGTH]) or None
        if len(parts[-1]) > MAX_ANSWER_LENGTH or refuses(parts[-1]) or parts[-1].endswith("?"):
            return None
        last = parts[-1]
        # A marker that is left in it points at nothing.
        if last.endswith(":") or (" " in last and breaks_off(last)) or any(find_markers(last)):
            return None
        if fenced := _ENDS_FENCED.search(last):
            return _bare(fenced[fenced.lastindex or 0]) or None
        on_own_line = last == text.strip("`\n ").rpartition("\n")[2].strip() and not last.endswith((".", "!"))
        if len(parts) == 1 or (on_own_line and len(last.split()) <= _SHORT):
            return _bare(last) or None
        return None

    def _cast(self, reading: Any) -> Any:
        return None if self.is_absent(reading) else self.convert(reading)

    def _needs_quotes(self, text: str) -> bool:
        """Quotes are needed if the text would not be read back as it stands."""
        seems_absent = bool(text.strip()) and self.is_absent(text)
        return "\n" in text or seems_absent or self.read_line(Continuation(text)) != text

    def _equal(self, answer: Any, other: Any) -> bool:
        return same_text(answer, other)


def _has_words(text: str) -> bool:
    return any(map(str.isalnum, text))


def _symbols(text: str) -> str:
    """Return an answer such as ") ]" or "%". What could be debris must be set apart, or end a sentence."""
    if not (found := _SYMBOLS.match(text)):
        return ""
    symbols, meant = found["symbols"].strip(), bool(found["stop"])
    if not _SET_APART.fullmatch(symbols) and len(symbols) > 2:
        symbols = symbols.removesuffix("**")
    for _ in range(2):
        if (inner := _SET_APART.fullmatch(symbols)) and len(set(symbols)) > 1:
            symbols, meant = inner[inner.lastindex or 0].strip(), True
    leads_in = len(symbols) == 1 and symbols not in ")]}>" and _has_words(text)  # as "{" or "→" does
    if symbols.startswith(("..", "__")) or (not meant and (leads_in or _DEBRIS.fullmatch(symbols))):
        return ""
    return re.sub(r"\\([%$&#_{}])", r"\1", symbols.replace("\\ ", " ")).strip()


def _first_statement(text: str) -> str:
    statement = ""
    for sentence in sentences(text.strip().partition("\n")[0]):
        statement = f"{statement} {sentence}".strip()
        if not _INITIAL.fullmatch(sentence):  # "John F. Kennedy" goes on
            break
    return _EXPLANATION.split(statement)[0]


def _bare(text: str) -> str:
    text = re.sub(r"(?<!\\)\\ |(?<=\S)  (?=\S)", " ", strip_markup(text))
    for _ in range(3):  # a full stop may stand inside the quotes or outside
        text = without_stop(_CLOSING.sub("", text.strip()))
        if len(text) > 1 and _QUOTES.get(text[0]) == text[-1] and text[0] not in text[1:-1]:
            text = text[1:-1]
    return text.strip() if text.strip("$*\\ ") else ""
