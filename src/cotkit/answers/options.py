"""Write a question's options into it, and find the ones that it lists."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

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
    announced = _ANNOUNCED.search(question)
    for label in _LABELS:
        for letters in (ascii_uppercase, ascii_uppercase.lower()):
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
