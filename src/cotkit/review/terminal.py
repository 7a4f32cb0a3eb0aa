"""Mark rows in the terminal, one at a time. All that is shown goes to standard error."""

import re
import sys
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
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
from cotkit.records import Row, row_choices
from cotkit.report import display
from cotkit.report.display import Piece
from cotkit.review.marking import Marking
from cotkit.review.marks import Judgement, given_verdict
from cotkit.review.sheets import SheetCellError, ordered_inputs, shown_outputs

_SOURCE = "terminal"
_RIGHT, _WRONG, _SKIP, _UNDO, _QUIT = "ynsuq"
_KEYS = {_RIGHT: "right", _WRONG: "wrong", _SKIP: "skip", _UNDO: "undo", _QUIT: "quit"}
_DIGITS, _NONE = "123456789", "0"
_CHARACTERS = 4000  # Of one input or output: about a screen.
_ANSWER, _CORRECTED, _SPAN = "bold ansicyan", "bold ansigreen", "reverse ansicyan"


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
        for name, value in ordered_inputs(row, self._marking.cell).items():
            self._print_pieces(f"{name}: ", display.highlighted(value, row, name, _CHARACTERS), "")
        for name, text in shown_outputs(row, self._types).items():
            self._print(f"{name}: ", text, _ANSWER)

        key, given = self._read_verdict(row)
        if key not in (_SKIP, _UNDO, _QUIT):
            self._store(row, given)
        if key == _WRONG:
            values = {name: text for name in self._types if (text := self._read_value(row, name))}
            if values:
                self._store(row, values)
        return key

    def _read_verdict(self, row: Row) -> tuple[str, object]:
        """Return the last key, and what it says. Of a list of labels, a digit adds one or takes it away."""
        (name, declared), *others = self._types.items()
        labels = {} if others else dict(zip(_DIGITS, _likely_labels(row, name, declared), strict=False))
        is_list = declared.is_multilabel
        shown = labels | ({_NONE: "(none)"} if labels and _may_be_none(declared) else {})
        if shown:
            keys = "  ".join(f"[{digit}] {label}" for digit, label in shown.items())
            self._print("add or remove: " * is_list, keys, "")

        meanings: dict[str, object] = {_RIGHT: Judgement.RIGHT, _WRONG: Judgement.WRONG, **labels}
        meanings[_NONE] = [] if is_list else None
        chosen = _given_labels(row, declared)
        while (key := self.read_key(_KEYS, digits=shown)) in labels and is_list:
            if labels[key] in chosen:
                chosen.remove(labels[key])
            else:
                chosen.append(labels[key])
            meanings[_RIGHT] = chosen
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
        """Ask for an output's right value. Of a label, a few letters do."""
        labels = _LabelCompleter(declared := self._types[name])

        def problem(text: str) -> str | None:
            try:
                given_verdict({name: labels.completed(text)}, row, self._types, "", {})
            except SheetCellError as fault:
                if not labels.names:
                    return fault.problem.partition(". ")[2]
                fitting = display.listed(labels.fitting(labels.unfinished(text)), 3)
                return f"Type more, or press Tab: {fitting}." if fitting else "No label has those letters."
            return None

        blank = "not known" if len(self._types) == 1 else "as it is"
        none = "; none: there is none" * _may_be_none(declared)
        session = PromptSession[str](
            display.one_line(f"The right {name} (Enter: {blank}{none})") + " > ",
            completer=labels if labels.names else None,
            validator=_Validator(problem),
            validate_while_typing=False,
            output=self._output,
        )
        text = session.prompt().strip()
        if text and (label := labels.completed(text)) != text:
            self._print(f"{name}: ", label, _CORRECTED)
            return label
        return text

    def _store(self, row: Row, given: object) -> None:
        self._marking.store([(f"row {row['id'] + 1}", row, given)], _SOURCE, drawn=self._drawn)

    def _print(self, heading: str, text: str, style: str) -> None:
        self._print_pieces(heading, [Piece(display.printable(display.clipped(text, _CHARACTERS)))], style)

    def _print_pieces(self, heading: str, pieces: Iterable[Piece], style: str) -> None:
        """Further lines are set in, so that no row's text passes for another field or for the prompt."""
        parts = [(_SPAN if fields else style, text.replace("\n", "\n  ")) for text, fields in pieces]
        opening = (style or "ansibrightblack", display.printable(heading))
        print_formatted_text(FormattedText([opening, *parts]), output=self._output)


def _may_be_none(declared: AnswerType) -> bool:
    return declared.optional or isinstance(declared, ListOf)


def _label_type(declared: AnswerType) -> Label | None:
    item = declared.item if isinstance(declared, ListOf) else declared
    return item if isinstance(item, Label) else None


def _label_names(declared: AnswerType) -> list[str]:
    return list(map(label.write, label.values)) if (label := _label_type(declared)) else []


def _given_labels(row: Row, declared: AnswerType) -> list[str]:
    """Return those in the row's answer, if that is a list of labels."""
    label = _label_type(declared)
    return list(map(label.write, row["answer"])) if label and isinstance(row["answer"], list) else []


def _likely_labels(row: Row, name: str, declared: AnswerType) -> Sequence[str]:
    """Return those that get a key: all, or where they are many, the given ones and the likeliest."""
    labels = _label_names(declared) or list(ascii_uppercase[: len(row_choices(row, {name: declared}))])
    if len(labels) <= len(_DIGITS):
        return labels
    chances = row.get("probabilities", {})
    likeliest = sorted(chances.keys() & labels, key=lambda label: (-chances[label], label))
    return list(dict.fromkeys([*_given_labels(row, declared), *likeliest]))


class _LabelCompleter(Completer):
    """Completes a label, or each of a list of labels with commas between them."""

    def __init__(self, declared: AnswerType) -> None:
        self._declared, self.names = declared, _label_names(declared)

    def fitting(self, text: str) -> list[str]:
        """Return the labels whose words start with the typed ones, or else those that hold them.

        >>> _LabelCompleter(Label(("card_arrival", "card_linking", "discard"))).fitting("li ca")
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
        """Return the text with each name in full, where one label alone fits it."""
        if text.casefold() in ("none", display.ABSENT) and _may_be_none(self._declared):
            return text
        fitting = ((self.fitting(name), name) for name in self._typed(text) if name.strip())
        return ", ".join(labels[0] if len(labels) == 1 else name.strip() for labels, name in fitting)

    def unfinished(self, text: str) -> str:
        """Return the first name that is not yet a label."""
        typed = self._typed(self.completed(text))
        return next((name for name in typed if name.strip() not in self.names), text)

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        last = self._typed(document.text_before_cursor)[-1].lstrip()
        for name in self.fitting(last):
            yield Completion(name, -len(last), display=display.one_line(name))

    def _typed(self, text: str) -> list[str]:
        """A label may hold a comma of its own."""
        label = _label_type(self._declared)
        if not (label and isinstance(self._declared, ListOf)):
            return [text]
        cuts = [-1, *(comma.start() for comma in re.finditer("[,;]", label.masked(text))), len(text)]
        return [text[start + 1 : end] for start, end in pairwise(cuts)]


class _Validator(Validator):
    """`Validator.from_callable` has one message for every fault."""

    def __init__(self, problem: Callable[[str], str | None]) -> None:
        self._problem = problem

    def validate(self, document: Document) -> None:
        if document.text.strip() and (problem := self._problem(document.text.strip())):
            raise ValidationError(len(document.text), display.one_line(problem))
