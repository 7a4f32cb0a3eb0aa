"""Multiple choice: write a question's lettered options, find those it lists, and read which a reply picks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from string import ascii_uppercase
from typing import Annotated, Any

from cotkit.answers.markers import MAX_ANSWER_LENGTH, UNDECIDED, Marker, Reading
from cotkit.answers.markup import plain
from cotkit.answers.numerals import as_number, numerals, only_value
from cotkit.answers.replies import breaks_off, first_sentence, refuses, sentences
from cotkit.answers.types.base import AnswerType, ScalarType
from cotkit.answers.types.number import Number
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
# Each of those forms has this at its second option. Most questions have none, and are spared the search.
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


@dataclass(frozen=True)
class MultipleChoice(ScalarType):
    """The letter of one of a row's own options. A reply may also name it by its text or its value."""

    choices: tuple[str, ...] = ()

    kind = "choice"
    takes_choices = True

    @property
    def annotation(self) -> Any:
        return Annotated[str, self]

    def among(self, choices: Sequence[str]) -> AnswerType:
        return MultipleChoice(tuple(map(str, choices))) if choices else self

    def cue(self, name: str = "answer") -> str:
        letters = ascii_uppercase[: len(self.choices)]
        return f"among A through {letters[-1]}, {super().cue(name)}" if letters else super().cue(name)

    def reading_at(self, marker: Marker) -> Reading:
        """A letter outweighs the text beside it, and an option's text outweighs its value."""
        text = plain(marker.text)
        sentence = _FILLER.sub("", first_sentence(text), count=1)
        sentence = re.sub(r"^([A-Za-z])'(?!\w)", r"\1", sentence)
        whole = [letter for letter, option in self._texts.items() if option == _folded(sentence)]
        if whole and len(_folded(sentence)) > 1:
            return whole[0]
        if _SEVERAL.fullmatch(sentence) and set(filter(str.isupper, sentence)) <= set(self._letters):
            return UNDECIDED
        if lead := _letter_at(sentence, 0):
            if _opens_a_list(text):
                return None
            link = _LIST_LINK.match(sentence, self._end_of_option(sentence, lead))
            other = link and _letter_at(sentence, link.end())
            if other and not _REJECTED_AFTER.match(sentence, other.end()):
                return UNDECIDED
            if not _rejected_at_once(sentence, lead.end()):
                return _letter(lead) if _letter(lead) in self._letters else UNDECIDED
        if marker.style == "label" and len(sentences(text.strip().partition("\n\n")[0])) > 1:
            return None  # "Answer:" heads the working
        return self._picked(sentence) or self._by_value(marker)

    @property
    def _letters(self) -> str:
        return ascii_uppercase[: len(self.choices) or None]

    @cached_property
    def _texts(self) -> dict[str, str]:
        """Each option's text by its letter, in the form in which replies are compared with it."""
        pairs = zip(ascii_uppercase, self.choices, strict=False)
        return {letter: option for letter, text in pairs if (option := _folded(plain(text)))}

    def _read_unmarked(self, text: str) -> Reading:
        """Return the letter that a reply without a marker opens with, or else the last one it settles on."""
        text = _without_listing(plain(text)).lstrip().removeprefix("A: ")
        opening = _OPENING.match(text)
        lists_options = re.match(r"\(?A\).{1,80}\bB\)", text)
        if opening and not _rejected_at_once(text, opening.end()) and not lists_options:
            letter = opening[1].upper()
            return letter if letter in self._letters else None
        parts = sentences(text)
        chosen = list(filter(_CHOOSES.search, parts))
        if breaks_off(text) and not chosen:
            return None
        for sentence in dict.fromkeys(reversed(parts + chosen)):
            if picked := self._picked(sentence[-MAX_ANSWER_LENGTH:]):
                return UNDECIDED if sentence.endswith("?") else picked
        return self._by_value(Marker(parts[0][:MAX_ANSWER_LENGTH], "phrase")) if len(parts) == 1 else None

    def _end_of_option(self, sentence: str, lead: re.Match[str]) -> int:
        """Return where a letter ends, with its option's text if that follows, as in "B) zinc"."""
        text = self._texts.get(_letter(lead))
        named = text and re.match(rf"[).]? \(?{re.escape(text)}", sentence[lead.end() :], re.IGNORECASE)
        return lead.end() + (named.end() if named else 0)

    def _picked(self, sentence: str) -> Reading:
        """Return the one option that a sentence names without rejecting it."""
        for clause in (_CLAUSE.split(sentence)[-1], sentence):
            letters = [(_letter(match), *match.span()) for match in _LETTER.finditer(clause)]
            letters = [each for each in letters if each[0] in self._letters]
            if not letters and _NO_OPTION.search(clause):
                return next((key for key, text in self._texts.items() if text.startswith("none")), UNDECIDED)
            named = self._named(clause)
            # "Cannot be determined" may itself be an option.
            if refuses(clause) and not any(refuses(clause[start:end]) for _, start, end in named):
                return UNDECIDED
            for mentions in (letters, named):
                if kept := {letter for letter, *span in mentions if not _is_rejected(clause, *span)}:
                    return kept.pop() if len(kept) == 1 else UNDECIDED
                if mentions:
                    return None
        return None

    def _named(self, clause: str) -> list[tuple[str, int, int]]:
        """Find the options' texts in a clause. The longest wins, so "sea lion" is not "sea"."""
        letters = {option: letter for letter, option in reversed(self._texts.items())}
        if not letters:
            return []
        texts = "|".join(map(re.escape, sorted(letters, key=len, reverse=True)))
        pattern = rf"(?<![\w-])(?<!\d[.,/])({texts})(?:(?<=[a-z]{{3}})s)?(?!\w|[.,/]\d)"
        return [(letters[match[1]], *match.span()) for match in re.finditer(pattern, clause.lower())]

    def _by_value(self, marker: Marker) -> Reading:
        """Match a bare number to the one option that has its value, as 18 to "18 minutes"."""
        value = Number().reading_at(marker)
        values = ((letter, only_value(option)) for letter, option in self._texts.items())
        matching = [letter for letter, each in values if each is not None and as_number(each) == value]
        return matching[0] if len(matching) == 1 else None

    def _equal(self, answer: Any, other: Any) -> bool:
        # Some questions list the right option twice, and either letter will do.
        options = dict(zip(ascii_uppercase, self.choices, strict=False))
        return bool(answer == other or options.get(answer, 0) == options.get(other))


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


def _letter_at(sentence: str, position: int) -> re.Match[str] | None:
    return _LETTER.match(sentence, position) or _LOWER_CASE.match(sentence, position)


def _letter(match: re.Match[str]) -> str:
    return match[match.lastindex or 0].upper()


def _folded(text: str) -> str:
    return re.sub(r"^(?:the|an?) ", "", text.lower().strip(" .!\"'"))


def _opens_a_list(text: str) -> bool:
    letters = [line[1] for line in _LISTED.finditer(text)]
    return letters[:2] == ["A", "B"] and bool(_LISTED.match(text.lstrip()))


def _without_listing(text: str) -> str:
    """Drop the lines that go through the options one by one, but for any that is called correct."""
    if not {"A", "B"} <= {line[1] for line in _LISTED.finditer(text)}:
        return text
    return _LISTED.sub(lambda line: f"So ({line[1]})." if _APPROVED.search(line[0]) else "", text)


def _rejected_at_once(text: str, end: int) -> bool:
    """Tell "(A) is wrong" from "(A), as the others are wrong"."""
    return _REJECTED_AFTER.match(text[end : end + 14]) is not None


def _is_rejected(clause: str, start: int, end: int) -> bool:
    before = clause[max(0, start - 30) : start]
    return bool(_REJECTED_BEFORE.search(before) or _REJECTED_AFTER.match(clause, end))
