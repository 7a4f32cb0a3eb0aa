"""Spell a formula one way, whether it came in LaTeX, in Unicode or in ASCII.

Nothing is computed, since "2-1" and "3-2" may be scores, and "ab" and "ba" words.
"""

import re
from collections import deque

from cotkit.answers.markup import with_carets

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
Terms = list[str]


def formula(text: str) -> str | None:
    r"""Return the one spelling of a formula, or None when `text` is words.

    >>> formula(r"$\dfrac{1 + \sqrt2}{2}$") == formula("(√2+1)/2"), formula("half a cup")
    (True, None)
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


def _run(queue: deque[str]) -> Terms:
    """Read up to the bracket that closes the present one."""
    terms: Terms = []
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


def _term(queue: deque[str]) -> Terms:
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


def _bracket(queue: deque[str]) -> tuple[str, Terms, str]:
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


def _numerator(term: str) -> Terms:
    """Drop the brackets of a product, so that (3π)/4 is 3π/4."""
    product = re.fullmatch(r"\(((?:- )?[^-+±,()]+)\)", term)
    return product[1].split() if product else [term]


def _spelt(terms: Terms) -> str:
    """Join the terms, with those that are added in sorted order."""
    sides: list[list[Terms]] = [[[]]]
    for term in terms:
        if term in _RELATIONS:
            sides += [[[term]], [[]]]
        elif term in ("+", "-") and sides[-1][-1][-1:] != ["*"]:
            sides[-1].append([term])
        else:
            sides[-1][-1].append(term)
    return " ".join(filter(None, map(_sum, sides)))


def _sum(summands: list[Terms]) -> str:
    written = [" ".join(each) for each in summands if each]
    # "A+" is a grade, and what is taken away keeps its order, since 2019-03-04 is a date.
    if "+" in written:
        return " ".join(written)
    added = sorted(each.removeprefix("+ ") for each in written if not each.startswith("-"))
    return " ".join(filter(None, [" + ".join(added), *(each for each in written if each.startswith("-"))]))
