"""Say whether an answer equals a gold one: as a number, as words, or as a formula."""

import math
import re
import unicodedata
from collections import deque
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

from cotkit.answers.markers import Answer
from cotkit.answers.markup import plain, with_carets
from cotkit.answers.numerals import as_number, numeral_at

# A value with this many significant digits is a non-terminating one, cut short by a float or a person.
_ENDLESS = 10
# Fewer decimals than this are too coarse to stand for such a value.
_MIN_DECIMALS = 2
# Not 007, which is a code, nor 2,5, which may be a list.
_ONE_NUMBER = re.compile(r"[-+]?(?!0\d)(?:\d{1,3}(?:,\d{3})+|\d*)(?:\.\d+)?|-?(?:\d+ )?\d+ ?/ ?\d+")
_SOLVED_FOR = re.compile(r"^[a-z] [=∈] (?!.*=)")


def format_answer(answer: Answer) -> str:
    """Return an answer as a demo or an answer file shows it: no exponent, and no trailing ".0".

    >>> format_answer(39.0), format_answer(1e-7), format_answer("007")
    ('39', '0.0000001', '007')
    """
    if not isinstance(answer, float):
        return str(answer)
    return format(Decimal(str(answer + 0.0)), "f").removesuffix(".0")  # adding 0.0 drops the sign of -0.0


def same_number(given: float, expected: float) -> bool:
    """Compare by value. A non-terminating gold also equals its rounding to two or more decimals.

    >>> same_number(0.667, 2 / 3), same_number(0.7, 2 / 3), same_number(12.3, 12.34)
    (True, False, False)
    """
    if any(isinstance(each, float) and not math.isfinite(each) for each in (given, expected)):
        return False
    answer, gold = (Fraction(each if isinstance(each, int) else str(each)) for each in (given, expected))
    if answer.denominator == gold.denominator == 1 or max(abs(answer), abs(gold)) > 10**15:
        return answer == gold
    # Floating-point noise, as in a gold of 0.30000000000000004, is not a difference.
    answer, gold = (Fraction(f"{float(value):.14g}") for value in (answer, gold))
    return answer == gold or _rounds(gold, to=answer)


def _rounds(exact: Fraction, to: Fraction) -> bool:
    """Say whether `to` is a non-terminating value rounded to two or more decimals."""
    exact_digits, rounded = (Decimal(str(as_number(value))).as_tuple() for value in (exact, to))
    decimals = max(-int(rounded.exponent), _MIN_DECIMALS)
    endless = len(exact_digits.digits) >= _ENDLESS and -int(exact_digits.exponent) > 2 * _MIN_DECIMALS
    precise = to.denominator > 1 and abs(to) * 10**decimals >= 10  # 0.01 says too little of 0.0133...
    return endless and precise and abs(exact - to) <= Fraction(1, 2 * 10**decimals)


def same_text(answer: str, gold: str) -> bool:
    """Say whether two texts are the same words, or the same formula. Dates must be spelt alike."""
    answer, gold = unwrapped(answer), unwrapped(gold)
    return bool(answer) and (same_words(answer, gold) or _same_maths(answer, gold))


@lru_cache(maxsize=4096)
def _same_maths(answer: str, gold: str) -> bool:
    texts = (answer, gold)
    if not any(map(str.isalnum, answer + gold)):
        return answer.replace(" ", "") == gold.replace(" ", "")
    # As plain text, 1/2 and 2/4 may be dates.
    value = None if "/" in answer and "/" in gold else _lone_value(answer)
    if value is not None and value == _lone_value(gold):
        return True
    first, second = map(_normalized_formula, texts)
    if first is None and second is None:
        return False
    if first is None or second is None:  # \text{odd} and odd
        return "\\" in answer + gold and same_words(*(unwrapped(plain(text)) for text in texts))
    return first == second or _SOLVED_FOR.sub("", first) == second or _SOLVED_FOR.sub("", second) == first


def _lone_value(text: str) -> Fraction | None:
    # Only the dollar sign goes, since it also fences formulas.
    text = text if re.search("[€£¥₹]", text) else plain(text).strip()
    numeral = numeral_at(text.removeprefix("+")) if _ONE_NUMBER.fullmatch(text) else None
    return numeral.value if numeral else None


_QUOTED = re.compile(
    r"""["“„«「]([^"“”«»]*)["”“»」] | ['‘](.*)' | `+([^`]*)`+ | \${1,2}([^$]+)\${1,2} | \*{1,2}([^*]+)\*{1,2}
      | \(([^(),;]*)\) | \[([^\W\d][\w ]+)\]     # not a tuple, an interval or the list [5]""",
    re.VERBOSE,
)
# The "!" of n! and the stop of \right. belong to the answer.
_CLOSING_STOP = re.compile(r"(?:(?<!\\right)(?<!\\)[.,;:。…]|(?<=[^\W\d]{2})[!?]{1,3})$")
# "A" is an article only at the start of a phrase, and before a word: not in "vitamin A" or "a + b".
_ARTICLE = re.compile(r"(?:(?<!\S)the|(?:^|(?<=\band )|(?<=\bo[fr] ))an?) (?!(?:and|or)\b)(?=[^\W_]{2})")
_JOINER = re.compile(r"(?<=[^\W_])\\?_(?=[^\W_])|(?<=[^\W\d]{2})-(?=[^\W\d]{2})")
# Its "A" is no article.
_NOTE = re.compile(r"A[ -](?:major|minor|flat|sharp|positive|negative)\b(?: m..or)?")
_LATIN = re.compile(r"LATIN SMALL LETTER (?:DOTLESS )?([A-Z])(?: WITH .*)?")


def unwrapped(text: str) -> str:
    """Return `text` without the quotes and the stop that stand around it and mean nothing.

    >>> unwrapped('"(B)."'), unwrapped("(2, 5)"), unwrapped("n!"), unwrapped("( )")
    ('B', '(2, 5)', 'n!', '( )')
    """
    text = " ".join(text.replace("’", "'").split())
    for _ in range(4 if any(map(str.isalnum, text)) else 0):
        quoted = _QUOTED.fullmatch(text)
        text = (quoted[quoted.lastindex or 0] if quoted else _CLOSING_STOP.sub("", text)).strip()
    return text


def same_words(first: str, second: str) -> bool:
    """Say whether two texts are the same words, whatever their case, spacing, articles and accents.

    A letter may lack its accent, but two accents differ. Only Latin letters can go without one.
    That makes "año" equal to "ano", which is the price of accepting "jalapeno" for "jalapeño".

    >>> same_words("the Bogota_river", "Bogotá River"), same_words("má", "mà"), same_words("мой", "мои")
    (True, False, False)
    """
    if _NOTE.fullmatch(first) or _NOTE.fullmatch(second):
        first, second = f"in {first}", f"in {second}"
    first, second = _folded(first), _folded(second)
    return first == second or (
        len(first) == len(second)
        and all(a in (b, _bare_letter(b)) or b == _bare_letter(a) for a, b in zip(first, second, strict=True))
    )


@lru_cache(maxsize=4096)
def _folded(text: str) -> str:
    text = unicodedata.normalize("NFKC", with_carets(text).replace("İ", "I").casefold()).casefold()
    text = re.sub(r"(?<=\d) ?([ap])\.?m\b\.?", r" \1m", text)
    return _ARTICLE.sub("", _JOINER.sub(" ", unicodedata.normalize("NFC", text)))


def _bare_letter(character: str) -> str:
    latin = _LATIN.fullmatch(unicodedata.name(character, ""))
    return latin[1].lower() if latin else character


# Bounds the depth of the recursion. A longer formula is compared as text.
_MAX_TOKENS = 200

_FUNCTION = re.compile(r"\\?(?:(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|log|ln|exp)")
_NAMES = rf"sqrt|pi|inf(?:ty|inity)?|{_FUNCTION.pattern}"
_TOKEN = re.compile(
    rf"""\\(?:begin|end)\{{\w+\*?\}} | \\[A-Za-z]+ | \\. | [<>!]= | \+/?- | \*\*
       | (?<![a-z])(?:{_NAMES})(?![a-z]) | \d+(?:\.\d+)? | \.\d+ | \S""",
    re.VERBOSE,
)
_IGNORED = re.compile(
    r"""\\(?: left | right | [bB]igg?[lr]? | displaystyle | q?quad | [,;:!\s()\[\]$] ) | \$""", re.VERBOSE
)
_STYLE = re.compile(r"\\(?:text\w*|math\w+|operatorname|mbox|boxed|boldsymbol)")
# The spellings of one sign stand together, the one that is kept first.
_SPELLINGS = r"""
    \frac,\dfrac,\tfrac,\cfrac  \binom,\dbinom,\tbinom  √,\sqrt,sqrt  *,\cdot,\times,×,·,⋅  /,\div,÷,⁄  -,−,–
    ^,**  ±,\pm,+-,+/-  %,\%  °,\circ,\degree  ∞,\infty,infty,infinity,inf  …,\ldots,\dots,\cdots
    ≤,\le,\leq,\leqslant,<=  ≥,\ge,\geq,\geqslant,>=  ≠,\ne,\neq,!=  <,\lt  >,\gt
    ∪,\cup  ∩,\cap  ∈,\in  ∅,\emptyset,\varnothing
    π,\pi,pi  α,\alpha  β,\beta  θ,\theta  λ,\lambda  μ,\mu  φ,\phi,\varphi  ω,\omega
    {,\{,\lbrace  },\},\rbrace  ⟨,\langle  ⟩,\rangle  |,\vert,\lvert,\rvert,\mid
    \begin{pmatrix},\begin{bmatrix}  \end{pmatrix},\end{bmatrix}
"""
_SPELLING = {each: group.split(",")[0] for group in _SPELLINGS.split() for each in group.split(",")}
_OPENS, _CLOSES = set("([{"), set(")]}")
_RELATIONS = {*",;=<>≤≥≠∈∪∩&:|", "\\\\"}
_WORD = re.compile(rf"(?<![\\a-z])(?!(?:{_NAMES})(?![a-z]))[a-z]{{3}}", re.IGNORECASE)
_SIGN_OF_MATHS = re.compile(rf"[^a-z\s]|\b(?:{_NAMES})\b", re.IGNORECASE)

# A formula is a run of terms, each a token or a bracket with its content already spelt.
_Terms = list[str]


def _normalized_formula(text: str) -> str | None:
    r"""Return the one spelling of a formula, or None when `text` is words.

    It may come in LaTeX, in Unicode or in ASCII. Nothing is computed or simplified, since "2-1" and "3-2"
    may be scores, and "ab" and "ba" words.

    >>> _normalized_formula(r"$\dfrac{1 + \sqrt2}{2}$") == _normalized_formula("(√2+1)/2")
    True
    >>> _normalized_formula("half a cup") is None
    True
    """
    if "\\" not in text and (_WORD.search(text) or not _SIGN_OF_MATHS.search(text)):
        return None
    text = re.sub(r"(?<=\d)(?:\{,\}|,\\!)(?=\d)", "", with_carets(text))
    text = re.sub(r"(\\[dtc]?frac ?)(\d)", r"\1{\2}", text)  # \frac12
    text = re.sub(r"(\\[dtc]?frac ?\{[^{}]*\}) ?(\d)", r"\1{\2}", text)
    tokens = [_SPELLING.get(each, each) for each in _TOKEN.findall(text) if not _IGNORED.fullmatch(each)]
    if len(tokens) > _MAX_TOKENS:
        return None
    queue = deque(tokens)
    terms = _run(queue)
    while queue:  # a bracket that was never opened
        terms += [queue.popleft(), *_run(queue)]
    return _spelt(terms).casefold().removesuffix(" °")


def _run(queue: deque[str]) -> _Terms:
    """Read up to the bracket that closes the present one."""
    terms: _Terms = []
    while queue and queue[0] not in _CLOSES:
        if queue[0] == "/":
            terms[-1:] = _numerator(terms[-1]) if terms else []
            terms += [queue.popleft(), _operand(queue)]
        elif queue[0] == "*" and len(queue) > 1 and terms and not queue[1][0].isdigit() and queue[1] != "-":
            queue.popleft()  # 2 * x is 2x
        elif queue[0] in ("^", "_"):
            script = queue.popleft() + _operand(queue)
            terms += ["°"] if script == "^°" else [(terms.pop() if terms else "") + script]
        else:
            terms += _term(queue)
    return terms


def _term(queue: deque[str]) -> _Terms:
    token = queue.popleft()
    if token == "\\frac":
        return [*_numerator(_operand(queue)), "/", _operand(queue)]
    if token == "√" or _FUNCTION.fullmatch(token):
        name = token.removeprefix("\\")
        while queue and queue[0] in ("^", "_", "["):  # a power, a base or the degree of a root
            name += "".join(_term(queue)) if queue[0] == "[" else queue.popleft() + _operand(queue)
        return [name + _operand(queue)]
    if _STYLE.fullmatch(token) and queue and queue[0] == "{":
        return _bracket(queue)[1]
    if token not in _OPENS:
        return [token.removeprefix("\\") if token[1:].isalpha() else token]
    queue.appendleft(token)
    opening, content, closing = _bracket(queue)
    members = _spelt(content).split(" , ")
    return [opening + " , ".join(sorted(members) if opening == "{" else members) + closing]


def _bracket(queue: deque[str]) -> tuple[str, _Terms, str]:
    """Any bracket closes any other, as in the interval [2, 5)."""
    return queue.popleft(), _run(queue), queue.popleft() if queue else ""


def _operand(queue: deque[str]) -> str:
    """Read what a root, a power or a fraction takes. It has round brackets if it needs any."""
    if not queue or queue[0] in _CLOSES:
        return ""
    terms = _bracket(queue)[1] if queue[0] in "({" else _term(queue)
    if terms == ["-"]:
        terms.append(_operand(queue))
    return terms[0] if len(terms) == 1 else f"({_spelt(terms)})"


def _numerator(term: str) -> _Terms:
    """Drop the brackets of a product, so that (3π)/4 is 3π/4."""
    product = re.fullmatch(r"\(((?:- )?[^-+±,()]+)\)", term)
    return product[1].split() if product else [term]


def _spelt(terms: _Terms) -> str:
    """Join the terms, with those that are added in sorted order."""
    sides: list[list[_Terms]] = [[[]]]
    for term in terms:
        if term in _RELATIONS:
            sides += [[[term]], [[]]]
        elif term in ("+", "-") and sides[-1][-1][-1:] != ["*"]:
            sides[-1].append([term])
        else:
            sides[-1][-1].append(term)
    return " ".join(filter(None, map(_sum, sides)))


def _sum(summands: list[_Terms]) -> str:
    written = [" ".join(each) for each in summands if each]
    # "A+" is a grade, and what is taken away keeps its order, since 2019-03-04 is a date.
    if "+" in written:
        return " ".join(written)
    added = sorted(each.removeprefix("+ ") for each in written if not each.startswith("-"))
    return " ".join(filter(None, [" + ".join(added), *(each for each in written if each.startswith("-"))]))
