"""Mark rows in the terminal, one at a time. All that is shown goes to standard error."""

import re
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from string import ascii_uppercase

from prompt_toolkit import PromptSession, print_formatted_text
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.formatted_text import FormattedText
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output
from prompt_toolkit.validation import ValidationError, Validator

from cotkit.answers.types import Label
from cotkit.errors import InputError
from cotkit.records import Row, row_choices
from cotkit.report import display
from cotkit.review.marking import Marking
from cotkit.review.marks import Judgement, given_verdict
from cotkit.review.sheets import SheetCellError, shown_inputs, shown_outputs

_SOURCE = "terminal"
_RIGHT, _WRONG, _SKIP, _UNDO, _QUIT = "ynsuq"
_KEYS = {_RIGHT: "right", _WRONG: "wrong", _SKIP: "skip", _UNDO: "undo", _QUIT: "quit"}
_DIGITS = "123456789"
_CHARACTERS = 4000  # Of one input or output: about a screen.


def check_terminal() -> None:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise InputError("--interactive needs a terminal. Run it in one, or leave it out and mark the sheet.")


def mark_in_terminal(marking: Marking, ids: Iterable[int], total: int, *, drawn: Container[str] = ()) -> None:
    """Ask about each row until the user quits. A mark is on the disk before the next row is shown.

    Args:
        ids: The next is taken only when it is needed, so it may depend on the marks so far.
        total: How many there will be, to show.
        drawn: The keys of the rows that were drawn at random.
    """
    terminal, done, undone = _Terminal(marking, drawn), list[Row](), list[Row]()
    coming = (row for row in map(marking.rows.__getitem__, ids) if _needs_a_mark(marking, row))
    try:
        while True:
            row = undone.pop() if undone else next(coming, None)
            if row:
                key = terminal.mark(row, f"{len(done) + 1} of {total}")
            else:
                key = (
                    terminal.read_key({_UNDO: "undo", _QUIT: "finish"}, "That was the last. ")
                    if done
                    else _QUIT
                )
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
    def __init__(self, marking: Marking, drawn: Container[str]) -> None:
        self._marking, self._drawn, self._types = marking, drawn, marking.cell.types
        self._output = create_output(sys.stderr)

    def mark(self, row: Row, title: str) -> str:
        """Show a row, store what the user says of it, and return the key that they pressed."""
        self._print(f"\n{title}: row {row['id'] + 1}", "", "bold")
        for name, text in shown_inputs(row, self._marking.cell).items():
            self._print(f"{name}: ", text, "")
        for name, text in shown_outputs(row, self._types).items():
            self._print(f"{name}: ", text, "bold ansicyan")
        labels = dict(zip(_DIGITS, self._likely_labels(row), strict=False))
        if labels:
            self._print("", "  ".join(f"[{digit}] {label}" for digit, label in labels.items()), "")

        key = self.read_key(_KEYS, digits=labels)
        if key in labels:
            self._store(row, labels[key])
        elif key == _RIGHT:
            self._store(row, Judgement.RIGHT)
        elif key == _WRONG:
            self._store(row, Judgement.WRONG)
            if values := {name: text for name in self._types if (text := self._read_value(row, name))}:
                self._store(row, values)
        return key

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
        """Ask for an output's right value. Of a label, a few letters do."""
        labels = _LabelCompleter(self._labels(row, name))

        def problem(text: str) -> str | None:
            try:
                given_verdict({name: labels.completed(text)}, row, self._types, "", {})
            except SheetCellError as fault:
                if not labels.names:
                    return fault.problem.partition(". ")[2]
                fitting = display.listed(labels.fitting(text), 3)
                return f"Type more, or press Tab: {fitting}." if fitting else "No label has those letters."
            return None

        blank = "not known" if len(self._types) == 1 else "as it is"
        session = PromptSession[str](
            display.one_line(f"The right {name} (Enter: {blank})") + " > ",
            completer=labels if labels.names else None,
            validator=_Validator(problem),
            validate_while_typing=False,
            output=self._output,
        )
        text = session.prompt().strip()
        if text and (label := labels.completed(text)) != text:
            self._print(f"{name}: ", label, "bold ansigreen")
            return label
        return text

    def _labels(self, row: Row, name: str) -> list[str]:
        declared = self._types[name]
        return list(map(declared.write, declared.values)) if isinstance(declared, Label) else []

    def _likely_labels(self, row: Row) -> Sequence[str]:
        """Return those that get a key: all, or where they are many, the model's likeliest."""
        name, *others = self._types
        if others:
            return []
        labels = self._labels(row, name) or list(ascii_uppercase[: len(row_choices(row, self._types))])
        if len(labels) <= len(_DIGITS):
            return labels
        return [label for label in row.get("probabilities", {}) if label in labels]

    def _store(self, row: Row, given: object) -> None:
        self._marking.store([(f"row {row['id'] + 1}", row, given)], _SOURCE, drawn=self._drawn)

    def _print(self, heading: str, text: str, style: str) -> None:
        """Further lines are set in, so that no row's text passes for another field or for the prompt."""
        shown = display.printable(display.clipped(text, _CHARACTERS)).replace("\n", "\n  ")
        parts = [(style or "ansibrightblack", display.printable(heading)), (style, shown)]
        print_formatted_text(FormattedText(parts), output=self._output)


class _LabelCompleter(Completer):
    def __init__(self, names: Sequence[str]) -> None:
        self.names = names

    def fitting(self, text: str) -> list[str]:
        """Return the labels whose words start with the typed ones, or else those that hold them.

        >>> _LabelCompleter(["card_arrival", "card_linking", "discard"]).fitting("li ca")
        ['card_linking']
        """
        typed = [re.escape(word) for word in re.split(r"[\s_-]+", text.strip())]
        for start in (r"(?<![^\W_])", ""):
            if found := [
                name for name in self.names if all(re.search(start + word, name, re.I) for word in typed)
            ]:
                return found
        return []

    def completed(self, text: str) -> str:
        """Return the one label that fits, or else the text."""
        fitting = self.fitting(text)
        return fitting[0] if len(fitting) == 1 else text

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        for name in self.fitting(document.text):
            yield Completion(name, -document.cursor_position, display=display.one_line(name))


class _Validator(Validator):
    """`Validator.from_callable` has one message for every fault."""

    def __init__(self, problem: Callable[[str], str | None]) -> None:
        self._problem = problem

    def validate(self, document: Document) -> None:
        if document.text.strip() and (problem := self._problem(document.text.strip())):
            raise ValidationError(len(document.text), display.one_line(problem))
