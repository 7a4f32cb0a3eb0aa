"""Read a number that is written in English words."""

import re
from fractions import Fraction

_SMALL_WORDS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen"""
_TENS_WORDS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINAL_WORDS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
SMALL = {word: value for value, word in enumerate(_SMALL_WORDS.split())}
_TENS = {word: 10 * value for value, word in enumerate(_TENS_WORDS.split(), 2)}
_ORDINALS = {word: value for value, word in enumerate(_ORDINAL_WORDS.split(), 1)}
_PARTS = {"half": 2, "quarter": 4} | {word: value for word, value in _ORDINALS.items() if value > 2}
SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
# Other spellings that follow digits, and mean one thing wherever they are used.
MAGNITUDES = SCALES | {
    word: 10**power
    for power, words in {
        3: "tsd", 5: "lakh lakhs", 6: "mn mln mio millions millionen millones", 7: "crore crores",
        9: "bn bln mrd billions milliard milliards milliarde milliarden", 12: "trn",
    }.items()
    for word in words.split()
}  # fmt: skip
# These may multiply a number too, but by how much depends on the language or the trade.
VAGUE_MAGNITUDE = r"""(?: mil[a-z]? | mill(?:e|ón|ion[a-z]+|iard[a-z]+) | milj[a-z]+ | mili(?:on|ard)[a-z]*
    | milh[a-zãõ]+ | bill | bil+(?:ion|ón|on|jo|h)[a-zãõ]* | mlrd | mld | mds? | tausend | tusen | thousands
    | grand(?![ ][a-z]) | lacs? | cr | [kmt](?:eur|usd|gbp|chf|sek|nok|dkk) | [mt]kr | тыс | млн | млрд )"""
_SMALL_ANY, _TENS_ANY, _SCALE_ANY, _PART_ANY = map("|".join, (SMALL, _TENS, SCALES, _PARTS))

_BELOW_100 = rf"(?: (?:{_TENS_ANY}) (?:[- ](?:{_SMALL_ANY})\b)? | {_SMALL_ANY} )\b"
SPELLED = rf"""
    \b(?: (?P<count>a|{_SMALL_ANY}) [- ] (?P<part>{_PART_ANY})s? (?=[ ]of\b|[ ]?[^\w ]|[ ]?$)
        | (?P<words> (?: {_BELOW_100} | a(?=[ ](?:{_SCALE_ANY}|dozen)\b) )
                     (?: [ ](?:{_SCALE_ANY})\b (?:,?[ ](?:and[ ])?{_BELOW_100})? ){{0,8}} (?:[ ]dozen\b)? )
          (?: (?P<and_half>[ ]and[ ]a[ ]half\b) | [ ]point (?P<decimals>(?:[ ](?:{_SMALL_ANY})\b){{1,9}}) )? )
"""
_LONE_WORD = re.compile(rf"(?:the )?(half|{'|'.join(_ORDINALS)})(?: (?:day|week|month|year|place))?\W*$")


def lone_word_value(text: str) -> Fraction | None:
    """Read "half" or "the third". Such words are numbers only when they are the whole answer."""
    match = _LONE_WORD.match(text.lower())
    if not match:
        return None
    return Fraction(1, 2) if match[1] == "half" else Fraction(_ORDINALS[match[1]])


def spelled_value(match: re.Match[str]) -> Fraction:
    """Return the value of what `SPELLED` matched."""
    if match["part"]:
        return Fraction(SMALL.get(match["count"].lower(), 1), _PARTS[match["part"].lower()])
    total = group = 0
    for word in re.findall(r"\w+", match["words"].lower()):
        if word in ("hundred", "dozen"):
            group *= SCALES.get(word, 12)
        elif word in SCALES:
            total, group = total + group * SCALES[word], 0
        elif word != "and":
            group += 1 if word == "a" else _TENS.get(word) or SMALL[word]
    decimals = "".join(str(SMALL[word]) for word in (match["decimals"] or "").lower().split())
    return total + group + Fraction(f"0.{decimals}0") + Fraction(bool(match["and_half"]), 2)
