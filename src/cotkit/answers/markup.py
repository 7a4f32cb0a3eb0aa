"""Turn LaTeX, Markdown and typographic characters into plain text."""

import re
import unicodedata

from cotkit.answers.replies import BOX_CLOSES, BOX_OPENS

_PARTS = "½⅓⅔¼¾⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"
_FRACTIONS = {ord(part): unicodedata.normalize("NFKC", part).replace("⁄", "/") for part in _PARTS}
_CHARACTERS = str.maketrans(
    {chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}  # full-width forms
    | dict.fromkeys("−–‐‑﹣", "-")
    | dict.fromkeys("×·⋅∗", "*")
    | dict.fromkeys("\t\r\u00a0\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B))), " ")
    | {"ʼ": "'", "٬": ",", "٫": ".", "‒": "-", "➖": "-"}
    | {"，": ", ", "→": "->", "⁄": "/", "—": " — ", "’": "'", "“": '"', "”": '"', "\u200b": ""}
    | dict.fromkeys("⩽≦", "≤")
    | dict.fromkeys("⩾≧", "≥")
)
_SYMBOLS = {
    command: symbol
    for symbol, commands in {
        "*": "times cdot", "÷": "div", "≈": "approx", "π": "pi", "√": "sqrt", "±": "pm mp", "∞": "infty",
        "<": "lt ll", ">": "gt gg", "≤": "le leq leqq leqslant lesssim", "≥": "ge geq geqq geqslant gtrsim",
        "≠": "ne neq", "⟨": "langle", "⟩": "rangle",
    }.items()
    for command in commands.split()
}  # fmt: skip
_SUPERSCRIPT = re.compile("[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+")

_STYLE = r"\\(?:text(?:bf|it|rm|tt|sf|normal)?|math(?:bf|rm|it|sf)|mbox|boxed|fbox|underline|emph|boldsymbol)"
_STYLED = re.compile(_STYLE + r" ?\{([^{}]*+)\}")
_EMPHASIS = re.compile(
    r"""
      (?!(?<=\b[a-z])\*\*\d)\*{2,}+ | _{2,}+ | `++ | (?<!\\)\\[()\[\]] | </?(?:b|i|u|p|em|strong|code|answer)>
    | (?<![\w*)}^])\*(?=\w) | (?<=[\w.])\*(?![ ]?[\w*($\\])     # italics, but not a product or a power
    """,
    re.VERBOSE,
)
_FENCE = re.compile(r"```[a-z]{1,12}\n")
_FRACTION = re.compile(r"\\[dtc]?frac ?(?:\{([^{}]*+)\}|(\d)) ?(?:\{([^{}]*+)\}|(\d))")
_ATOM = re.compile(r"-?[\d,.]+")
_COMMAND = re.compile(r"\\([A-Za-z]+)")
_CURRENCY_SIGN = r"(?:US|\bR(?=\$ \d)|\b[A-Z]{1,2}(?=\$\d))?\\?[$€£¥₹₩₽₺]"
_CURRENCY_CODE = r"(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|BRL|MXN|ZAR|(?:R[sp]|[Kk]r)\.?)"
CURRENCY = rf"(?:{_CURRENCY_SIGN}|(?<![A-Za-z]){_CURRENCY_CODE}(?![A-Za-z]))"
# Beside a currency these are magnitudes. Elsewhere they may be metres, bytes or litres.
_MONEY_LETTERS = {"k": "thousand", "l": "lakh", "m": "million", "b": "billion", "t": "trillion"}
_LETTERS = r"((?i: ?(?:k|mm?|b|tn)|(?<=\d)[lt]))\b"
# A second dollar sign closes a formula, as in $5m$.
_MONEY = re.compile(
    rf"({CURRENCY} ?-?\d[\d.,' ]{{0,20}}?){_LETTERS}(?![$^\\]|[-.][a-z]| ?[+*=] ?\d)"
    rf"|(\d){_LETTERS}(?= ?(?![$\\]){CURRENCY}(?! ?\d)| (?:dollars|euros|pounds)\b)"
)

# Applied in order, before the commands with arguments are unwrapped.
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"<<[^<>]*+>>", ""),  # GSM8K's calculator notes
        (r"(?<=\n) ?> ", ""),  # a quotation, not "greater than"
        ("&lt;", "<"),
        ("&gt;", ">"),
        (r"\{([^{}\\]*+)\\over\b([^{}]*+)\}", r"\\frac{\1}{\2}"),
        (r"\{([,.])\}", r"\1"),
        (r"\\!|\\left\b|\\right\b|\\displaystyle|\^\{?\\circ\}?", ""),
        (r"(?<!\\)\\[,;: ]|\\q?quad\b|&(?==)", " "),
        (r"\\([%{}])", r"\1"),
        (r"(?<=\d)€(?=\d\d\b)", "."),
        (rf"(?<=-)(?<![\w)]-){CURRENCY} (?=\d)", ""),
        (rf"{_CURRENCY_SIGN}|\b{_CURRENCY_CODE} ?(?=-?\d)|\bRs\.? ?", ""),
        (r"(?:(?<=\d)|(?<=\b[a-z]))\*\*(?=\d)", "^"),
        (r"\^\{(-?\d+)\}", r"^\1"),
        (r"(?<=[\d)])x(?=\d)|(?<=[\d)] )[xX](?= [\d(.])", "*"),
    ]
]


def strip_markup(text: str) -> str:
    r"""Return `text` without emphasis and LaTeX wrappers. Its characters are otherwise kept.

    >>> strip_markup(r"**Answer:** \(\textbf{\text{½ cup}}\)")
    'Answer: ½ cup'
    """
    text = text.replace(BOX_OPENS, "").replace(BOX_CLOSES, "")
    for _ in range(3):  # a fixed depth keeps endless nesting linear
        text = _STYLED.sub(r"\1", text)
    return _EMPHASIS.sub("", _FENCE.sub("\n", text))


def plain(text: str) -> str:
    r"""Return `text` with its mathematics written one way, and without currency signs.

    >>> plain(r"$3\frac{1}{2} \times \$4{,}620$")
    '3 1/2 * 4,620'
    """
    text = re.sub(r"(?<=\d)，(?=\d{3}(?!\d))", ",", with_carets(text)).translate(_CHARACTERS)
    text = with_magnitudes(text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    text = _FRACTION.sub(_slashed, strip_markup(text))
    text = _COMMAND.sub(lambda command: _SYMBOLS.get(command[1], command[0]), strip_markup(text))
    return re.sub(" {2,}", " ", text)


def with_carets(text: str) -> str:
    """Return `text` with powers and fractions in ASCII. NFKC alone would make 102 of 10², and 11/2 of 1½."""
    if text.isascii():
        return text
    text = _SUPERSCRIPT.sub(lambda power: "^" + unicodedata.normalize("NFKC", power[0]), text)
    return re.sub(rf"(?<=\w)(?=[{_PARTS}])", " ", text).translate(_FRACTIONS)


def with_magnitudes(text: str) -> str:
    """Spell out the letter that follows a sum of money.

    >>> with_magnitudes("$1.2M for 1.2m of cable")
    '$1.2 million for 1.2m of cable'
    """

    def spelt(money: re.Match[str]) -> str:
        amount, letters = filter(None, money.groups())
        return f"{amount} {_MONEY_LETTERS[letters.strip().casefold()[0]]}"

    return _MONEY.sub(spelt, text)


def _slashed(fraction: re.Match[str]) -> str:
    parts = [part.strip() for part in fraction.groups() if part is not None]
    slashed = "/".join(part if _ATOM.fullmatch(part) else f"({part})" for part in parts)
    after_whole_number = fraction.string[fraction.start() - 1 : fraction.start()].isdigit()
    return " " + slashed if after_whole_number else slashed
