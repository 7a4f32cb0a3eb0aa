"""Mark rows in the terminal, one at a time. All that is shown goes to standard error."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from string import ascii_uppercase

from prompt_toolkit import PromptSession, print_formatted_text
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import FormattedText
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output
from prompt_toolkit.validation import ValidationError, Validator

from cotkit.answers import AnswerType
from cotkit.answers.types import Label, ListOf
from cotkit.errors import InputError
from cotkit.records import Row, row_choices, row_key
from cotkit.report import display
from cotkit.report.display import TextPart
from cotkit.review.marking import GivenMark, Marking
from cotkit.review.parsing import RIGHT, WRONG, given_verdict
from cotkit.review.sheets import SheetCellError, ordered_inputs, shown_outputs

_SOURCE = "terminal"
_YES, _NO, _SKIP, _UNDO, _QUIT = "ynsuq"
_KEYS = {_YES: "right", _NO: "wrong", _SKIP: "skip", _UNDO: "undo", _QUIT: "quit"}
_DIGITS, _NONE = "123456789", "0"
_CHARACTERS = 4000  # Of one input or output: about a screen.
_ANSWER, _CORRECTED, _SPAN = "bold ansicyan", "bold ansigreen", "reverse ansicyan"


def check_terminal() -> None:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise InputError("--interactive needs a terminal. Run it in one, or leave it out and mark the sheet.")


def mark_in_terminal(marking: Marking, ids: Iterable[int], total: int, *, drawn: bool = False) -> None:
    """Ask about each row until the user quits. A mark is on the disk before the next row is shown.

    Args:
        ids: The next is taken only when it is needed, so it may depend on the marks so far.
        total: How many there will be, to show.
        drawn: Whether the rows were drawn at random.
    """
    terminal, done, undone = _Terminal(marking, drawn), list[Row](), list[Row]()
    coming = (row for row in map(marking.rows.__getitem__, ids) if _needs_a_mark(marking, row))
    try:
        while True:
            row = undone.pop() if undone else next(coming, None)
            if row:
                key = terminal.mark(row, f"{len(done) + 1} of {total}")
            elif done:
                key = terminal.read_key({_UNDO: "undo", _QUIT: "finish"}, "That was the last. ")
            else:
                return
            if key == _QUIT:
                return
            if key == _UNDO:
                undone += [row] if row else []
                if done:
                    marking.take_back(done[-1], _SOURCE)
                    undone.append(done.pop())
            elif row:
                done.append(row)
    except (KeyboardInterrupt, EOFError):
        return


def _needs_a_mark(marking: Marking, row: Row) -> bool:
    """A copy of it may just have been marked."""
    check = marking.marks().check(row)
    return check is None or check.right is None


class _Terminal:
    def __init__(self, marking: Marking, drawn: bool) -> None:
        self._marking, self._drawn, self._types = marking, drawn, marking.cell.types
        self._output = create_output(sys.stderr)

    def mark(self, row: Row, title: str) -> str:
        """Show a row, store what the user says of it, and return the key that they pressed."""
        self._print(f"\n{title}: row {row['id'] + 1}", "", "bold")
        for name, value in ordered_inputs(row, self._marking.cell).items():
            self._print_pieces(f"{name}: ", display.highlighted(value, row, name, _CHARACTERS), "")
        for name, text in shown_outputs(row, self._types).items():
            self._print(f"{name}: ", text, _ANSWER)

        key, given = self._read_verdict(row)
        if key not in (_SKIP, _UNDO, _QUIT):
            self._store(row, given)
        if key == _NO:
            values = {name: text for name in self._types if (text := self._read_value(row, name))}
            if values:
                self._store(row, values)
        return key

    def _read_verdict(self, row: Row) -> tuple[str, object]:
        """Return the last key, and what it says. Of a list of labels, a digit adds one or takes it away."""
        (name, declared), *others = self._types.items()
        output, is_list = _Labels(declared), declared.is_multilabel
        labels = {} if others else dict(zip(_DIGITS, output.likely(row, name), strict=False))
        shown = labels | ({_NONE: "(none)"} if labels and output.may_be_none else {})
        if shown:
            keys = "  ".join(f"[{digit}] {label}" for digit, label in shown.items())
            self._print("add or remove: " * is_list, keys, "")

        meanings: dict[str, object] = {_YES: RIGHT, _NO: WRONG, **labels}
        meanings[_NONE] = [] if is_list else None
        chosen = output.given(row)
        while (key := self.read_key(_KEYS, digits=shown)) in labels and is_list:
            if labels[key] in chosen:
                chosen.remove(labels[key])
            else:
                chosen.append(labels[key])
            meanings[_YES] = chosen
            self._print(f"{name}: ", ", ".join(chosen) or "(none)", _CORRECTED)
        return key, meanings.get(key)

    def read_key(self, keys: dict[str, str], opening: str = "", digits: Iterable[str] = ()) -> str:
        taken, bindings = {*keys, *digits}, KeyBindings()

        @bindings.add("<any>")
        @bindings.add("enter")
        def pressed(event: KeyPressEvent) -> None:
            if (key := event.data.lower()) in taken:
                event.current_buffer.text = key
                event.app.exit(result=key)

        # The lines of a pasted text are no keys.
        bindings.add("<bracketed-paste>")(lambda _: None)
        message = opening + "  ".join(f"[{key}] {words}" for key, words in keys.items())
        return PromptSession[str](f"{message} > ", key_bindings=bindings, output=self._output).prompt()

    def _read_value(self, row: Row, name: str) -> str:
        """Ask for an output's right value. A few letters name a label, and Tab lists those that fit."""
        labels = _Labels(self._types[name])

        def is_valid(typed: str) -> bool:
            """It raises the error itself, as `Validator.from_callable` has one message for every fault."""
            try:
                if text := typed.strip():
                    given_verdict({name: labels.completed(text)}, row, self._types, "", {})
            except SheetCellError as error:
                remedy = labels.hint(text) if labels.names else error.problem.partition(". ")[2]
                raise ValidationError(len(typed), display.one_line(remedy)) from None
            return True

        blank = "not known" if len(self._types) == 1 else "as it is"
        none = "; none: there is none" * labels.may_be_none
        session = PromptSession[str](
            display.one_line(f"The right {name} (Enter: {blank}{none})") + " > ",
            completer=labels if labels.names else None,
            validator=Validator.from_callable(is_valid),
            validate_while_typing=False,
            output=self._output,
        )
        text = session.prompt().strip()
        if text and (label := labels.completed(text)) != text:
            self._print(f"{name}: ", label, _CORRECTED)
            return label
        return text

    def _store(self, row: Row, given: object) -> None:
        drawn = [row_key(row)] if self._drawn else []
        self._marking.store([GivenMark(f"row {row['id'] + 1}", row, given)], _SOURCE, drawn=drawn)

    def _print(self, heading: str, text: str, style: str) -> None:
        self._print_pieces(heading, [TextPart(display.printable(display.clipped(text, _CHARACTERS)))], style)

    def _print_pieces(self, heading: str, pieces: Iterable[TextPart], style: str) -> None:
        """Further lines are indented, so that no row's text passes for another field or for the prompt."""
        parts = [(_SPAN if fields else style, text.replace("\n", "\n  ")) for text, fields in pieces]
        opening = (style or "ansibrightblack", display.printable(heading))
        print_formatted_text(FormattedText([opening, *parts]), output=self._output)


class _Labels(Completer):
    """The labels of an output, if it has any. It completes one, or each of a list with commas between."""

    def __init__(self, declared: AnswerType) -> None:
        self._declared, self._is_list = declared, isinstance(declared, ListOf)
        item = declared.item if isinstance(declared, ListOf) else declared
        self._type = item if isinstance(item, Label) else None
        self.names = list(map(self._type.write, self._type.values)) if self._type else []
        self.may_be_none = declared.optional or self._is_list

    def given(self, row: Row) -> list[str]:
        """Return those in the row's answer, if that is a list of labels."""
        answer = row["answer"]
        return list(map(self._type.write, answer)) if self._type and isinstance(answer, list) else []

    def likely(self, row: Row, output: str) -> Sequence[str]:
        """Return those that get a key: all, or where they are many, the given ones and the likeliest."""
        labels = self.names or list(ascii_uppercase[: len(row_choices(row, {output: self._declared}))])
        if len(labels) <= len(_DIGITS):
            return labels
        chances = row.get("probabilities", {})
        likeliest = sorted(chances.keys() & labels, key=lambda label: (-chances[label], label))
        return list(dict.fromkeys([*self.given(row), *likeliest]))

    def fitting(self, text: str) -> list[str]:
        """Return the labels whose words start with the typed ones, or else those that hold them.

        >>> _Labels(Label(("card_arrival", "card_linking", "discard"))).fitting("li ca")
        ['card_linking']
        """
        typed = [re.escape(word) for word in re.split(r"[\s_-]+", text.strip())]
        for start in (r"(?<![^\W_])", ""):
            patterns = [re.compile(start + word, re.IGNORECASE) for word in typed]
            if found := [name for name in self.names if all(each.search(name) for each in patterns)]:
                return found
        return []

    def completed(self, text: str) -> str:
        """Return the text with each name in full, where one label alone fits it."""
        if text.casefold() in ("none", display.ABSENT) and self.may_be_none:
            return text
        fitting = ((self.fitting(name), name) for name in self._typed(text) if name.strip())
        return ", ".join(labels[0] if len(labels) == 1 else name.strip() for labels, name in fitting)

    def hint(self, text: str) -> str:
        """Say what to do about the first name that is not yet a label."""
        typed = self._typed(self.completed(text))
        unfinished = next((name for name in typed if name.strip() not in self.names), text)
        fitting = display.listed(self.fitting(unfinished), 3)
        return f"Type more, or press Tab: {fitting}." if fitting else "No label has those letters."

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        last = self._typed(document.text_before_cursor)[-1].lstrip()
        for name in self.fitting(last):
            yield Completion(name, -len(last), display=display.one_line(name))

    def _typed(self, text: str) -> list[str]:
        """A label may hold a comma of its own."""
        if not (self._type and self._is_list):
            return [text]
        cuts = [-1, *(comma.start() for comma in re.finditer("[,;]", self._type.masked(text))), len(text)]
        return [text[start + 1 : end] for start, end in pairwise(cuts)]
