"""Know a model's special tokens by their shape, and tell what each does by the words in its name."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

Role = Literal["thought", "final", "stop", "box", "frame"]

BOX_OPENS, BOX_CLOSES = "<|begin_of_box|>", "<|end_of_box|>"

_THOUGHT = r"(?<![a-z])(?:think(?:ing)?|thoughts?|reasoning)(?![a-z])"
_TOKEN = re.compile(
    rf"""
    (?: (?=[<◁\[aHt]) | \A )  # rules out most places at once
    (?:
      # Tokens that take their name from the word beside them.
      <\|channel\|?> [a-z]{{1,12}} (?:[ ]?(?:to=|<\|constrain\|>)?[\w.]{{1,40}}){{0,2}}+ (?=<\|message\|>)
    | <\|channel\|?> (?:thought|analysis|final)
    | <\|(?:open|close)\|> [a-z]{{1,12}} <\|sep\|>
    | to=(?:self|user) <\|message\|>
    | <(?:\|(?:im_)?start\||\|turn|start_of_turn)> (?:assistant|model|user)
    | <\|start_header_id\|> [a-z]{{1,12}} <\|end_header_id\|>
      # No text has a bar inside its brackets, so these need no list.
    | <[|｜] [\w▁:/]{{3,40}} [|｜]?> | <\w{{3,40}}\|> | \[\|\w{{3,40}}\|\]
      # A plain tag may be a part of the answer, so its name must be known.
    | [<◁] (?i: [\w:|/]{{0,16}}? {_THOUGHT} [\w:]{{0,16}} ) [>▷] | (?i: \[/?think\] )
    | </?(?:response|(?:seed:)?[be]os|end_of_turn)> | </s> | \[(?:BEGIN|END)[ ]FINAL[ ]RESPONSE\]
      # What is left of gpt-oss's channels when the server drops the tokens, and Granite's headings.
    | \A\s{{0,4}} (?: analysis (?=[A-Z\d"'(]\S{{0,40}}+\s|\S{{0,40}}?assistantfinal) | final(?=[A-Z\d*]) )
    | assistant(?:analysis|commentary|final)
    | Here(?:[ ]is|'s)[ ]my[ ](?:thought[ ]process|response): )
    """,
    re.VERBOSE,
)
_HINTS = ("<", "◁", "[", "analysis", "final", "assistant", "Here")  # Each token holds one of these.
_THINKS = re.compile(rf"{_THOUGHT}|analysis|commentary|to=self")
_CLOSES = re.compile(r"/|(?<![a-z])(?:end|close)")
_ANSWERS = re.compile(r"final|my response|content_text|to=user|<channel\|>")
_STOPS = re.compile(
    r"(?<![a-z])(?:end(?!_header)|close|eo[mst]\b|eot_|return|(?<!=)user)|</(?:s|response)>|<turn\|>"
)
_GRANITE = re.compile(r"\s*Here(?: is|'s) my thought process:")


def special_tokens(text: str) -> Iterator[tuple[re.Match[str], Role]]:
    """Yield each special token, and whether it opens a thought or the final part, stops, or only frames.

    >>> [role for _, role in special_tokens("<|START_THINKING|>Hm<|END_THINKING|><|START_RESPONSE|>5</s>")]
    ['thought', 'final', 'frame', 'stop']
    """
    if not any(hint in text for hint in _HINTS):
        return
    # Other models write Granite's words too, and mean nothing by them.
    has_headings = _GRANITE.match(text) and re.search("Here(?: is|'s) my response:", text)
    for token in _TOKEN.finditer(text):
        if has_headings or not token[0].startswith("Here"):
            yield token, _role(token[0].lower())


@lru_cache(maxsize=256)
def _role(name: str) -> Role:
    if name in (BOX_OPENS, BOX_CLOSES):
        return "box"
    if _THINKS.search(name):
        return "final" if _CLOSES.search(name) else "thought"
    if _STOPS.search(name):
        return "stop"
    return "final" if _ANSWERS.search(name) else "frame"
