"""Multiple choice: write a question's lettered options, find those it lists, and read which a reply picks."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

from cotkit.answers.markers import MAX_ANSWER_LENGTH, UNDECIDED, Marker, Reading
from cotkit.answers.markup import plain
from cotkit.answers.numerals import as_number, numerals, only_value
from cotkit.answers.readers.number import marked_number
from cotkit.answers.replies import breaks_off, first_sentence, refuses, sentences
from cotkit.errors import InputError

_HEADING = " Answer Choices:"
_ANNOUNCED = re.compile(r"\b(?:options|choices)\**:", re.IGNORECASE)
# The ways to write an option's letter, the least ambiguous first.
_LABELS = (
    r"(?<!\S)\({}\)",
    r"^[ \t*-]{{0,8}}\(?{}[.):]\*{{0,2}}(?!\w\.)",
    r"(?<!\S)\[{}\]",
    r"(?<![^\s,;'\"\[]){}\)",
    r"(?<!\S)(?:(?<=[?:.] )|(?![Aa])){}[.:](?= )",  # not "from A. Ann walks from B. When"
)
# What each of them has at a second option. Most questions have none, and are spared the search.
_SECOND_LETTER = re.compile(r"[Bb](?<!\w.)[.):\]]")


def with_choices(question: str, choices: Sequence[str]) -> str:
    """Return the question with its options, in the form of Kojima et al. (2022).

    >>> with_choices("Which is a metal?", ["iron", "oak"])
    'Which is a metal? Answer Choices: (A) iron (B) oak'
    """
    if len(choices) > len(ascii_uppercase):
        raise InputError(f"A question has {len(choices)} options, but the letters A to Z allow at most 26.")
    listed = "".join(f" ({letter}) {text}" for letter, text in zip(ascii_uppercase, choices, strict=False))
    return question + _HEADING + listed if listed else question


def listed_choices(question: str) -> tuple[str, ...]:
    r"""Return the options that a question lists, or () when it lists none.

    >>> listed_choices("Which is a metal?\nA. iron\nB. oak")
    ('iron', 'oak')
    """
    _, heading, listed = question.rpartition(_HEADING + " (A) ")
    if heading:
        return _split_inline(listed)
    seconds = {found[0] for found in _SECOND_LETTER.findall(question)}
    if not seconds:
        return ()
    announced = _ANNOUNCED.search(question)
    for label in _LABELS:
        for letters in (each for each in (ascii_uppercase, ascii_uppercase.lower()) if each[1] in seconds):
            options = _split_at_labels(question, label, letters)
            # "(a) How far? (b) How long?" are the parts of a problem.
            are_parts = not announced and any(text.endswith("?") for text in options[:-1])
            if len(options) > 1 and all(options) and not are_parts:
                return options
    return ()


def _split_inline(listed: str) -> tuple[str, ...]:
    """Undo `with_choices`. An option may cite others, as in "both (A) and (B)"."""
    options = []
    for letter in ascii_uppercase[1:]:
        label = f" ({letter}) "
        places = [match.start() for match in re.finditer(f"(?={re.escape(label)})", listed)]
        labels = [place for place in places if not _is_citation(listed, place, place + len(label))]
        if not labels:
            break
        options.append(listed[: labels[0]])
        listed = listed[labels[0] + len(label) :]
    return tuple(text.strip() for text in [*options, listed])


def _is_citation(listed: str, start: int, end: int) -> bool:
    before, after = listed[max(0, start - 12) : start], listed[end : end + 12]
    return bool(
        re.search(r"\([A-Z]\),? (?:and|n?or)$|\([A-Z]\),$|\b(?:[Ss]ee|[Oo]ption|[Ss]ame as)$", before)
        or re.match(r"(?:and|n?or) \([A-Z]\)(?: \(|$)", after)
    )


def _split_at_labels(question: str, label: str, letters: str) -> tuple[str, ...]:
    def pattern(letter: str) -> re.Pattern[str]:
        return re.compile(label.format(letter), re.MULTILINE)

    # The stem may mention "(A)" too, so the list opens at the last first letter before a second.
    seconds = list(pattern(letters[1]).finditer(question))
    firsts = list(pattern(letters[0]).finditer(question, 0, seconds[-1].start())) if seconds else []
    for first in reversed(firsts[-3:]):
        labels = [first]
        for letter in letters[1:]:
            if not (found := pattern(letter).search(question, labels[-1].end())):
                break
            labels.append(found)
        if not any(_is_citation(question, each.start() - 1, each.end() + 1) for each in labels[1:2]):
            ends = [each.start() for each in labels[1:]] + [len(question)]
            texts = [question[each.end() : end].strip() for each, end in zip(labels, ends, strict=True)]
            return tuple(text.partition("\n")[0].strip().rstrip(",;") for text in texts)
    return ()


_LETTER = re.compile(
    r"""
      (?<![A-Za-z\d]) [(\[] ([A-Za-z]) [)\]]
    | \b(?i:option|choice|letter) :?[ ] (?! a[ ] | I[ ][a-z] ) ([A-Za-z]) \b(?!')
    | (?<![A-Za-z\d'°^.-]) (?<![a-z\dN]/) (?<![Vv]itamin[ ])
      (?: ([B-HJ-Z])
          # A and I are words, unless what follows could not follow the article or the pronoun.
        | ([AI]) (?= [ ]?(?:[^\w ]|$) | [ ](?:because|since|as|is|and|or|but|which|seems|fits)\b )
        | (A) (?= [ ](?:would|must|should)\b )
        | (?: (?<=\b(?:pick|with)[ ]) | (?<=\b(?:choose|select)[ ]) ) (A) )
      (?! [A-Za-z\d'] | [.-][A-Za-z] | [ ]?[=+*] )
    """,
    re.VERBOSE,
)
_LOWER_CASE = re.compile(r"([a-z])(?=[).,:\"']| ?$| ?/ ?[a-z]\b| (?:because|since|or|and)\b)(?!\.\w)")
_FILLER = re.compile(
    r"""(?: [\s:"'{>,*-] | \.{2,}+
          | (?: therefore | thus | then | probably | (?:most[ ])?likely | clearly | definitely | actually
              | indeed | either | both | the(?=[ ](?:option|choice|letter)) )\b )*+""",
    re.VERBOSE | re.IGNORECASE,
)
_LIST_LINK = re.compile(
    r"\)?(?:,? (?:and/or|or|and|nor) (?:maybe |perhaps |possibly )?| ?[/&,;|] ?)", re.IGNORECASE
)
_SEVERAL = re.compile(r"([A-Z])(?:[ +-]{0,3}(?!\1)[A-Z]){1,3}\W*")
_REJECTED_BEFORE = re.compile(
    r"""(?: \bnot | n't | cannot | \bn?either | \bnor | rather[ ]than | instead[ ]of | unlike | except
          | eliminat\w{1,3} | rul\w{1,3}[ ]out ) [ ](?:be[ ])? (?:(?:the|an?|option)[ ])? $""",
    re.VERBOSE | re.IGNORECASE,
)
_REJECTED_AFTER = re.compile(
    r"""[^,;.]{0,30}? \b(?: (?:is|are|seems)[ ](?:\w+ly[ ]|also[ ])?(?:wrong|incorrect|false|too|not|out)
                        | (?:is|are|does|do|ca|would|wo)n't | does[ ]not | cannot | fails
                        | (?:ruled[ ]out|eliminated) )\b""",
    re.VERBOSE | re.IGNORECASE,
)
_NO_OPTION = re.compile(
    r"\bnone of (?:the|these)\b|\bnot (?:one of|among|in|listed in) the (?:\w+ )?(?:options|choices)",
    re.IGNORECASE,
)
_LISTED = re.compile(r"^[ *-]{0,8}(?:Option )?\(?([A-Z])[.):].*", re.MULTILINE)
_APPROVED = re.compile(r"(?<!not )\bcorrect\b|[✓✔✅]", re.IGNORECASE)
_OPENING = re.compile(r"\s*+\(?([A-Za-z])(?:[.):](?:\s|$)|\n|$)")
_CHOOSES = re.compile(r"\bI(?:'d|'ll| would| will)? (?:choose|pick|select|go with)\b")
_CLAUSE = re.compile(r"\b(?:so|therefore|thus|hence|leav(?:es|ing))\b", re.IGNORECASE)


def marked_choice(marker: Marker, choices: Sequence[str]) -> Reading:
    """Return the letter of the option that a marker points at. A letter outweighs the text beside it."""
    text = plain(marker.text)
    sentence = first_sentence(text)
    filler = _FILLER.match(sentence)
    sentence = re.sub(r"^([A-Za-z])'(?!\w)", r"\1", sentence[filler.end() if filler else 0 :])
    whole = [letter for letter, option in _lettered(choices) if option == _folded(sentence)]
    if whole and len(_folded(sentence)) > 1:
        return whole[0]
    if _SEVERAL.fullmatch(sentence) and set(filter(str.isupper, sentence)) <= set(_letters(choices)):
        return UNDECIDED
    if lead := _LETTER.match(sentence) or _LOWER_CASE.match(sentence):
        if _opens_a_list(text):
            return None
        link = _LIST_LINK.match(sentence, _end_of_option(sentence, lead, choices))
        other = link and (_LETTER.match(sentence, link.end()) or _LOWER_CASE.match(sentence, link.end()))
        if other and not _REJECTED_AFTER.match(sentence, other.end()):
            return UNDECIDED
        if not _rejected_at_once(sentence, lead.end()):
            return _letter(lead) if _letter(lead) in _letters(choices) else UNDECIDED
    if marker.style == "label" and len(sentences(text.strip().partition("\n\n")[0])) > 1:
        return None  # "Answer:" heads the working
    return _picked(sentence, choices) or _by_value(marker, choices)


def unmarked_choice(text: str, choices: Sequence[str]) -> Reading:
    """Return the letter that a reply without a marker opens with, or else the last one it settles on."""
    text = _without_listing(plain(text)).lstrip().removeprefix("A: ")
    opening = _OPENING.match(text)
    if opening and not _rejected_at_once(text, opening.end()) and not re.match(r"\(?A\).{1,80}\bB\)", text):
        letter = opening[1].upper()
        return letter if letter in _letters(choices) else None
    parts = sentences(text)
    chosen = list(filter(_CHOOSES.search, parts))
    if breaks_off(text) and not chosen:
        return None
    for sentence in dict.fromkeys(reversed(parts + chosen)):
        if picked := _picked(sentence[-MAX_ANSWER_LENGTH:], choices):
            return UNDECIDED if sentence.endswith("?") else picked
    return _by_value(Marker(parts[0][:MAX_ANSWER_LENGTH], "phrase"), choices) if len(parts) == 1 else None


def is_guess(rationale: str, letter: object, choices: Sequence[str]) -> bool:
    """Return whether the chosen option is a number that the rationale has only where it quotes the option.

    >>> is_guess("The speed is 540 / 60 = 9. The answer is (B) 600.", "B", ["9", "600"])
    True
    >>> is_guess("The speed is 540 / 60 = 9. The answer is (A) 9.", "A", ["9", "600"])
    False
    """
    options = dict(zip(ascii_uppercase, choices, strict=False))
    option = plain(str(options.get(str(letter), "")))
    if (value := only_value(option)) is None:
        return False
    working = plain(rationale).replace(f"{letter}) {option}", "")
    return all(numeral.value != value for numeral in numerals(working))


def _letters(choices: Sequence[str]) -> str:
    return ascii_uppercase[: len(choices) or None]


def _letter(match: re.Match[str]) -> str:
    return match[match.lastindex or 0].upper()


def _folded(text: str) -> str:
    return re.sub(r"^(?:the|an?) ", "", text.lower().strip(" .!\"'"))


def _lettered(choices: Sequence[str]) -> list[tuple[str, str]]:
    pairs = zip(ascii_uppercase, choices, strict=False)
    return [(letter, option) for letter, text in pairs if (option := _folded(plain(str(text))))]


def _end_of_option(sentence: str, lead: re.Match[str], choices: Sequence[str]) -> int:
    """Return where a letter ends, with its option's text if that follows, as in "B) zinc"."""
    text = dict(_lettered(choices)).get(_letter(lead))
    named = text and re.match(rf"[).]? \(?{re.escape(text)}", sentence[lead.end() :], re.IGNORECASE)
    return lead.end() + (named.end() if named else 0)


def _opens_a_list(text: str) -> bool:
    return [line[1] for line in _LISTED.finditer(text)][:2] == ["A", "B"] and bool(
        _LISTED.match(text.lstrip())
    )


def _without_listing(text: str) -> str:
    """Drop the lines that go through the options one by one, but for any that is called correct."""
    if not {"A", "B"} <= {line[1] for line in _LISTED.finditer(text)}:
        return text
    return _LISTED.sub(lambda line: f"So ({line[1]})." if _APPROVED.search(line[0]) else "", text)


def _picked(sentence: str, choices: Sequence[str]) -> Reading:
    """Return the one option that a sentence names without rejecting it."""
    for clause in (_CLAUSE.split(sentence)[-1], sentence):
        letters = [(_letter(match), *match.span()) for match in _LETTER.finditer(clause)]
        letters = [each for each in letters if each[0] in _letters(choices)]
        if not letters and _NO_OPTION.search(clause):
            return next((key for key, text in _lettered(choices) if text.startswith("none")), UNDECIDED)
        named = _named(clause, choices)
        # "Cannot be determined" may itself be an option.
        if refuses(clause) and not any(refuses(clause[start:end]) for _, start, end in named):
            return UNDECIDED
        for mentions in (letters, named):
            if kept := {letter for letter, start, end in mentions if not _is_rejected(clause, start, end)}:
                return kept.pop() if len(kept) == 1 else UNDECIDED
            if mentions:
                return None
    return None


def _rejected_at_once(text: str, end: int) -> bool:
    """Tell "(A) is wrong" from "(A), as the others are wrong"."""
    return _REJECTED_AFTER.match(text[end : end + 14]) is not None


def _is_rejected(clause: str, start: int, end: int) -> bool:
    before = clause[max(0, start - 30) : start]
    return bool(_REJECTED_BEFORE.search(before) or _REJECTED_AFTER.match(clause, end))


def _named(clause: str, choices: Sequence[str]) -> list[tuple[str, int, int]]:
    """Find the options' texts in a clause. The longest wins, so "sea lion" is not "sea"."""
    letters = {option: letter for letter, option in reversed(_lettered(choices))}
    if not letters:
        return []
    texts = "|".join(map(re.escape, sorted(letters, key=len, reverse=True)))
    found = re.finditer(
        rf"(?<![\w-])(?<!\d[.,/])({texts})(?:(?<=[a-z]{{3}})s)?(?!\w|[.,/]\d)", clause.lower()
    )
    return [(letters[match[1]], *match.span()) for match in found]


def _by_value(marker: Marker, choices: Sequence[str]) -> Reading:
    """Match a bare number to the one option that has its value, as 18 to "18 minutes"."""
    value = marked_number(marker)
    values = ((letter, only_value(option)) for letter, option in _lettered(choices))
    matching = [letter for letter, each in values if each is not None and as_number(each) == value]
    return matching[0] if len(matching) == 1 else None
