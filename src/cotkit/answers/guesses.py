"""Tell an option that the working arrives at from one that the model picks after missing them all."""

from collections.abc import Sequence
from string import ascii_uppercase

from cotkit.answers.markup import plain
from cotkit.answers.numerals import numerals, only_value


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
