"""Cut a reply into its parts (thought, final part, sentences), and tell how it opens and ends."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

BOX_OPENS, BOX_CLOSES = "<|begin_of_box|>", "<|end_of_box|>"

_NEW_TURN = re.compile(
    r"""
    (?: (?=[QHU]) | ^ )  # rules out most places at once
    (?:
      (?: ^[ \t*\#]{0,8} | (?<=[.!?][ ]) ) (?P<sure> Q | Human | User ) \*{0,2} :
    | ^[ \t*\#]{0,8} (?:(?:Next|New)[ ])? (?: [Qq]uestion | [Pp]roblem | Q ) [ ]?\d{0,3} \*{0,2} :
    )
    """,
    re.VERBOSE | re.MULTILINE,
)
_HAS_RESULT = re.compile(r"answer(?: is\b|\**:)|\\boxed|#### ?-?\d|\btherefore\b|= ?\$?\d", re.IGNORECASE)

_SENTENCE_END = re.compile(
    r"""
      \n | (?<=[。！？])
    | (?<=[.!?]) (?<!\b[A-Z]\.[A-Z]\.) (?<!\b(?:Mr|Ms|Dr|St|Mt|Rs|vs|sq)\.) (?<!\bMrs\.)
      (?<!\b(?:Prof|Capt)\.) (?<!\b(?:i\.e|e\.g)\.) (?<!\bapprox\.) (?<!\\right\.)
      (?! (?<=\b(?:Jan|Feb|Mar|Apr|Aug|Sep|Oct|Nov|Dec)\.)[ ]\d | (?<=\bSept\.)[ ]\d | (?<=[ap]\.m\.)[ ][a-z]
        | (?:(?<=\b(?:Co|Jr|Sr|Rd)\.)|(?<=\b(?:Inc|Ltd|Pty|Ave)\.)|(?<=\b(?:Corp|Bros|Dept|Univ|Blvd)\.))
          [ ](?:[a-z&(]|(?:Inc|Ltd)\b)
        | (?<=!)[ ][-+*/=\\][ a-z] ) [ \t]
    | (?<=[.!?]\*\*) [ ]
    """,
    re.VERBOSE,
)

NAME_SUFFIX = "Inc|Ltd|Corp|Co|Bros|Jr|Sr|Esq"
# Also "D.C.", "Ph.D." and "4 p.m.", but not "vitamin C." or "Node.js."
_ABBREVIATION = re.compile(
    rf"""(?: \b(?: {NAME_SUFFIX} | INC | LTD | CORP | Pty | Ltda | Cie | Assn | Dept | Univ | Intl | Mfg
                 | St | Ave | Blvd | Rd | Dr | Ln | Hwy | Mrs? | Ms | Prof | etc | et[ ]al
                 | [^\W\d]{{1,2}}\.[ ]?[^\W\d] | [A-Z]\.[A-Z][a-z]{{1,3}} )
          | \d[ap]\.m | \\right ) $""",
    re.VERBOSE,
)

_REFUSAL = re.compile(
    r"""
      \b(?: can[ ]?not | can['’]t | could[ ]?n[o'’]t | unable[ ]to | (?:im|not[ ])possible[ ]to
          | no[ ]way[ ]to )
      [ ](?:\w{1,12}ly[ ])? (?:be[ ])?
      (?: determine | answer | solve | tell\b | say\b | calculate | compute | know | decide | conclude
        | work(?:ed)?[ ](?:\w{1,6}[ ])?out )
    | \bI(?:[ ]am|['’]m)?[ ](?: can[ ]?not | can['’]t | unable | not[ ](?:sure|able|certain)
                            | do[ ]?n[o'’]t[ ](?:know|have|understand)
                            | have[ ]no[ ]idea | need[ ]more )
    | (?: not[ ](?:\w{1,8}[ ])?enough | n['’]t[ ](?:\w{1,8}[ ])?enough | insufficient )
      [ ](?:information|data|details|context)
    | \b(?: no[ ](?:valid[ ]|unique[ ])?solution | unanswerable | please[ ](?:provide|clarify) )
    | 无法(?:确定|回答|计算)
    """,
    re.VERBOSE | re.IGNORECASE,
)

_NONE = re.compile(
    r"""\W*(?: null | none | n/a | unknown | unspecified
             | (?:not|none)[ ](?: available | applicable
                 | (?:mentioned|stated|specified|given|provided) (?:[ ]in[ ]th(?:e|is)[ ]\w+)? ) )
        [*`"'.)\]]* (?: [ ]*(?:\n|\Z|[(,;]|[-–—][ ]) | (?<=\.)[ ] )
      | [ ]*[-–—]{1,2}[ ]*(?:\n\n|\s*\Z)""",
    re.VERBOSE | re.IGNORECASE,
)
_DENIAL = re.compile(r"""[^\d,;(\["\n.]{0,80}?(?:\b(?:no|not)|n['’]t)[ ]""", re.IGNORECASE)

_LOOSE_END = re.compile(
    r"""(?: [+=×÷:({] | \d[ ][-*/x] | \\boxed\{[^{}]* | <\|begin_of_box\|>[^<]*
          | \b(?: [Tt]he | an | of | and | is | to | by | with | equals
              | [Ss]o,? | [Tt]herefore,? | In ) )\Z""",
    re.VERBOSE,
)

CONCLUSION = re.compile(r"=|\b(?:so|therefore|thus|hence|in total|altogether)\b", re.IGNORECASE)

_CUE = r"let(?:['’]s|[ ]us|[ ]me)[ ]think(?:[ ][a-z]{2,7}){0,2}?[ -]step[ -]by[ -]step"
_ECHO = re.compile(rf"{_CUE}[\W_]*$", re.VERBOSE | re.IGNORECASE)
_PREAMBLE = re.compile(
    rf"""\W*(?: (?:A:[ ])?{_CUE} | Q:[ ] | step[ ]1\b | 1[.)][ ].*\s+2[.)][ ]
              | (?:sure|okay|certainly|alright|of[ ]course)[,.!] )""",
    re.VERBOSE | re.IGNORECASE,
)
# Four words that give no reason for a value before them.
_STATEMENT = re.compile(r"(?!.*\b(?:because|since|which)\b)(?:\S+ ){3}\S|\W*[A-Z][a-z]+ \S+ \S")


@dataclass(frozen=True)
class Continuation:
    """What a model wrote after a cue, and what the server told of how that began and ended."""

    text: str
    cut_off: bool = False
    continues: bool = False  # It plainly goes on from the prefill, which some servers ignore with no word.
    may_be_stopped: bool = False  # By a stop string, which servers report as they do a natural end.


def split_thought(text: str) -> tuple[str, str]:
    """Return a reply's thought and its final part. A thought that never closes leaves no final part.

    >>> split_thought("<think>Perhaps 90.</think> There are 75.")
    ('Perhaps 90.', 'There are 75.')
    >>> split_thought("<think>The first tank takes")
    ('The first tank takes', '')
    """
    # Chat templates often put the opening tag in the prompt, so the closing one is enough.
    thoughts: list[str] = []
    said, position, thinking = [], 0, False
    for token, role in _special_tokens(text):
        said.append(text[position : token.start()])
        position = token.end()
        if role in ("thought", "final"):
            thoughts.append("".join(said))
            said, thinking = [], role == "thought"
        elif role == "box" or (role == "stop" and not thinking):
            said.append(token[0])
    rest = "".join([*said, text[position:]])
    thought = "\n".join(filter(None, [*thoughts, rest if thinking else ""]))
    return thought.strip(), "" if thinking else rest.strip()


def trim_run_on(text: str) -> str:
    r"""Cut off the next question that a model invents after answering. An opening echo stays.

    >>> trim_run_on("The answer is 40.\n\nQ: A ferry carries 30 cars.")
    'The answer is 40.'
    """
    stop = next((token for token, role in _special_tokens(text) if role == "stop"), None)
    text = text[: stop.start()].rstrip() if stop else text
    if ":" not in text:  # Each new turn has one, and most replies need no search.
        return text
    opening = len(text) - len(text.lstrip())
    concluded = _HAS_RESULT.search(text)
    for turn in _NEW_TURN.finditer(text):
        start = turn.start()
        # "Question:" also heads a restatement of the task, so it counts only after a result.
        after_result = concluded is not None and concluded.start() < start
        introduced = text[max(0, start - 8) : start].rstrip().endswith(":")
        if start > opening and (after_result or (turn["sure"] and not introduced)):
            return text[:start].rstrip()
    return text


def final_part(text: str) -> str:
    """Return the part of a reply that can hold its answer."""
    return trim_run_on(split_thought(text)[1])


def sentences(text: str) -> list[str]:
    """Return the sentences and lines of `text` that hold a letter or a digit."""
    return [piece.strip() for piece in _SENTENCE_END.split(text) if any(map(str.isalnum, piece))]


def first_sentence(text: str) -> str:
    """Return the first of `sentences`, or an empty string."""
    return next(iter(sentences(text)), "")


def last_sentence(text: str) -> str:
    return "".join(sentences(text)[-1:])


def whole_sentences(text: str) -> str:
    """Drop the unfinished end of a cut-off reply: its "12" may have been on the way to 125."""
    return text[: max((end.end() for end in re.finditer(r"[.!?](?=\s)|\n", text)), default=0)]


def without_stop(text: str) -> str:
    """Drop the stop that ends a sentence, and keep that of an abbreviation.

    >>> [without_stop(each) for each in ("Paris.", "Acme Inc.", "Washington, D.C.", "2.5.")]
    ['Paris', 'Acme Inc.', 'Washington, D.C.', '2.5']
    """
    bare = text.rstrip(".")
    return f"{bare}." if bare != text and _ABBREVIATION.search(bare, max(0, len(bare) - 12)) else bare


def breaks_off(text: str) -> bool:
    """Say whether `text` stops where no sentence can, so that its conclusion was still to come."""
    return _LOOSE_END.search(text.rstrip()[-40:]) is not None


def ends_with_cue(text: str) -> bool:
    """Say whether `text` ends in "Let's think step by step", which promises an answer and is none."""
    return _ECHO.search(text[-80:]) is not None


def has_preamble(text: str) -> bool:
    """Say whether `text` opens as a reply does, and as no answer can."""
    return _PREAMBLE.match(text[:600]) is not None


def is_working(text: str) -> bool:
    """Say whether `text` is several sentences, of which the first is more than a value."""
    first, *rest = sentences(text) or [""]
    return has_preamble(text) or bool(rest and _STATEMENT.match(first))


def concludes(sentence: str) -> bool:
    """Say whether a sentence draws a result, as opposed to stating a fact."""
    return bool(CONCLUSION.search(sentence) or re.search(r"\b(?:remains?|left)\W*$", sentence))


def refuses(text: str) -> bool:
    """Say whether the model declines to answer in `text`."""
    return _REFUSAL.search(text) is not None


def says_none(text: str) -> bool:
    """Say whether a text opens by giving no value, whatever reason follows.

    >>> [says_none(each) for each in ("null (it is dated 2025-02-03)", "Not mentioned.", "None of the above")]
    [True, True, False]
    """
    return bool(_NONE.match(text))


def opens_with_denial(text: str) -> bool:
    """Say whether a text denies something before it gives any value, which is then most likely another's.

    >>> [opens_with_denial(each) for each in ("No guests are named, only table 7", "7 and no more", "No. 7")]
    [True, False, False]
    """
    return bool(_DENIAL.match(text))


_Role = Literal["thought", "final", "stop", "box", "frame"]

# A special token is known by its shape, and the words in its name tell what it does.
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


def _special_tokens(text: str) -> Iterator[tuple[re.Match[str], _Role]]:
    """Yield each special token, and whether it opens a thought or the final part, stops, or only frames.

    >>> [role for _, role in _special_tokens("<|START_THINKING|>Hm<|END_THINKING|><|START_RESPONSE|>5</s>")]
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
def _role(name: str) -> _Role:
    if name in (BOX_OPENS, BOX_CLOSES):
        return "box"
    if _THINKS.search(name):
        return "final" if _CLOSES.search(name) else "thought"
    if _STOPS.search(name):
        return "stop"
    return "final" if _ANSWERS.search(name) else "frame"
