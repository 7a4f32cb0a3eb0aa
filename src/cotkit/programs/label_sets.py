"""The labels that a row chooses among: their names and descriptions, and a shortlist of a long list."""

import math
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from string import ascii_uppercase
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from cotkit.answers import AnswerType, as_json
from cotkit.answers.types import Label, ListOf, MultipleChoice, Text, YesNo
from cotkit.errors import InputError
from cotkit.models import embed
from cotkit.programs.templates import AnswerField, template_of

# Such a list takes about half of a context of 4,096 tokens, and leaves the rest to demos and the row.
_MOST_LISTED = 200
_MOST_BYTES = 8000
SHORTLIST_SIZE = 20  # The labels that a row is shown of a longer list.

# Without it, every row in flight would index the labels for itself.
_lock = threading.Lock()


@dataclass(frozen=True)
class LabelSet:
    """A row has one of these labels; one or none if it is `optional`; any number if it is `multiple`."""

    type: AnswerType  # Of one label.
    values: Mapping[str, Any]  # Each label in its declared type, by the name that the model writes.
    described: Mapping[str, str] = field(default_factory=dict)
    note: str = ""  # What the output's description says of no one label.
    optional: bool = False
    multiple: bool = False

    @property
    def is_checked(self) -> bool:
        """Whether a row gets a label only after a check: a yes-or-no question on whether that label fits."""
        return self.optional or self.multiple

    @property
    def outcomes(self) -> list[Any]:
        """The keys of a prediction's `probabilities`: the labels, and then None if that is an answer."""
        return [*self.values.values(), *[None] * self.optional]

    def by_value(self, by_name: Mapping[str, float]) -> dict[Any, float]:
        return {self.values[name]: chance for name, chance in by_name.items()}

    def decide(self, probabilities: Mapping[Any, float]) -> tuple[Any, float]:
        """Return the answer that these probabilities give, and the chance that all of it is right.

        >>> tags = LabelSet(Label(("bug", "bill")), {"bug": "bug", "bill": "bill"}, multiple=True)
        >>> tags.decide({"bug": 0.75, "bill": 0.25})
        (['bug'], 0.5625)
        """
        if not self.multiple:
            return max(probabilities.items(), key=lambda each: each[1])
        chosen = [label for label in self.values.values() if probabilities.get(label, 0) > 0.5]
        return chosen, math.prod(max(chance, 1 - chance) for chance in probabilities.values())

    @property
    def has_words(self) -> bool:
        """Whether it is a list of labels, and not the letters of a row's options, or yes and no."""
        return isinstance(self.type, Label)

    @property
    def wanted(self) -> str:
        """What a prompt asks for."""
        if self.has_words:
            return "one of the labels"
        return "Yes or No" if isinstance(self.type, YesNo) else "the best option's letter"

    @cached_property
    def entries(self) -> list[str]:
        return [f"{name}: {self.described[name]}" if name in self.described else name for name in self.values]

    @cached_property
    def is_long(self) -> bool:
        """Whether it is too long for a prompt."""
        count = len(self.entries)
        return count > _MOST_LISTED or (count > SHORTLIST_SIZE and len(self.listed().encode()) > _MOST_BYTES)

    def listed(self, positions: Iterable[int] | None = None) -> str:
        """Return the labels, or those at these positions, as they follow a colon."""
        entries = self.entries if positions is None else [self.entries[at] for at in positions]
        if self.described or any("," in entry for entry in entries):
            return "".join(f"\n- {entry}" for entry in entries)
        return f" {', '.join(entries)}"

    def name_of(self, value: Any) -> str | None:
        """Return the name of the label that a demo or a trace holds, if it is one of these."""
        if isinstance(value, list | tuple):  # One of several right answers.
            value = next(iter(value), None)
        label = self.type.convert(value)
        return None if label is None else self._names.get(label)

    def names_of(self, value: Any) -> list[str] | None:
        """Return the names of all the labels in an answer, or None if it is no answer of this kind."""
        if self.multiple:
            labels = ListOf(self.type).convert(value)
            return None if labels is None else [self._names[label] for label in labels]
        if name := self.name_of(value):
            return [name]
        return [] if replace(self.type, optional=self.optional).is_absent(value) else None

    def mentioned_in(self, text: str) -> list[Any]:
        """Return the labels that a reply in words names, in its order."""
        assert isinstance(self.type, Label)
        named = (self.type.named(mention[0]) for mention in self.type.mentions(text))
        return [label for label in named if label is not None]

    @cached_property
    def _names(self) -> dict[Any, str]:
        return {value: name for name, value in self.values.items()}


def label_key(label: Any) -> str:
    """Return the key under which a label's probability is stored. None has "", as no label can be blank."""
    return "" if label is None else str(as_json(label))


def label_set_for(signature: Any, row: Mapping[str, Any]) -> LabelSet | None:
    """Return the signature's labels, else the row's `choices`, else None."""
    template, given = template_of(signature), row.get("choices") or ()
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise InputError(f"choices is {given!r:.60}. Give a list, with an item for each.")
    [output] = template.fields
    if declared := _declared_labels(signature):
        return _narrowed(declared, list(given), output) if given else declared
    choices = [str(choice) for choice in given] or template.choices(row)
    if not choices:
        return None
    if not isinstance(output.type, Text | ListOf) and len(choices) <= len(ascii_uppercase):
        values = {letter: letter for letter in ascii_uppercase[: len(choices)]}
        return LabelSet(MultipleChoice(tuple(choices)), values, note=output.description)
    return _of_labels(Label(tuple(dict.fromkeys(choices))), output)


@lru_cache(maxsize=256)
def _declared_labels(signature: Any) -> LabelSet | None:
    [output] = template_of(signature).fields
    if isinstance(labels := label_type(output.type), Label):
        return _of_labels(labels, output)
    if isinstance(output.type, YesNo):
        values = {name: output.type.convert(name) for name in ("Yes", "No")}
        return LabelSet(output.type, values, note=output.description)
    return None


def label_type(declared: AnswerType) -> AnswerType:
    """Return the type of one label of an output: that of a plain list's items, or else its own."""
    if isinstance(declared, ListOf):
        is_plain = not (declared.optional or declared.item.optional or declared.rules.items)
        return declared.item if is_plain else declared
    is_literal = declared.optional and declared.annotation == YesNo.python_type
    return Label(get_args(declared.annotation), optional=True) if is_literal else declared


def _narrowed(label_set: LabelSet, choices: Sequence[Any], output: AnswerField) -> LabelSet:
    if not isinstance(label_set.type, Label):
        return label_set
    labels = [label_set.type.named(label_set.type.write(choice)) for choice in choices]
    if None in labels:
        stranger = choices[labels.index(None)]
        raise InputError(
            f"The choice {stranger!r:.60} is not a label of {output.name!r}. Add it, or leave it out."
        )
    narrow = _of_labels(Label(tuple(dict.fromkeys(labels))), output)
    return replace(narrow, note=label_set.note)


def _of_labels(labels: Label, output: AnswerField) -> LabelSet:
    """A line of the output's description that opens with a label and a colon describes that label."""
    values = {labels.write(value): value for value in labels.values}
    if not all(map(str.strip, values)):
        raise InputError(f"One label of {output.name!r} is blank, and a model cannot say it. Give it a name.")
    described, notes = {}, []
    for line in output.description.splitlines():
        parts = line.strip().removeprefix("- ").split(": ")
        # A label may hold a colon of its own.
        names = [name for end in range(1, len(parts)) if (name := ": ".join(parts[:end])) in values]
        if names:
            described[names[-1]] = ": ".join(parts).removeprefix(f"{names[-1]}: ")
        else:
            notes.append(line)
    note = "\n".join(notes).strip()
    return LabelSet(labels, values, described, note, output.optional, isinstance(output.type, ListOf))


def label_vectors(entries: Sequence[str], embedder: str) -> NDArray[np.float32]:
    """Return a unit vector for each label, with its description if it has one."""
    with _lock:
        return _meanings(tuple(entries), embedder)


def cosines(text: str, entries: Sequence[str], embedder: str) -> NDArray[np.float32]:
    return label_vectors(entries, embedder) @ embed([text], embedder)[0]


def nearest(text: str, entries: Sequence[str], count: int, embedder: str) -> list[int]:
    """Return the positions of the `count` nearest entries by meaning and by spelling, the nearest first."""
    with _lock:
        speller, spellings = _spellings(tuple(entries))
    # An embedder hardly tells codes and numbers apart, or words of a language that it has not learnt.
    alike = (spellings @ speller.transform([text]).T).toarray().ravel()
    closeness = cosines(text, entries, embedder) + alike
    return np.argsort(-closeness.round(4), kind="stable")[:count].tolist()


def nearest_other(text: str, labels: LabelSet, names: Sequence[str], embedder: str) -> list[str]:
    """Return the name of the label nearest to a demo that is not among its own `names`, if there is one."""
    in_order = list(labels.values)
    nearest_first = _nearest_first(text, tuple(labels.entries), len(names) + 1, embedder)
    return [in_order[at] for at in nearest_first if in_order[at] not in names][:1]


_nearest_first = lru_cache(maxsize=1024)(nearest)  # Every row has the same demos.


@lru_cache(maxsize=8)
def _meanings(entries: tuple[str, ...], embedder: str) -> NDArray[np.float32]:
    return embed([entry.replace("_", " ") for entry in entries], embedder)


@lru_cache(maxsize=8)
def _spellings(entries: tuple[str, ...]) -> tuple[Any, Any]:
    from sklearn.feature_extraction.text import TfidfVectorizer

    speller = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4))
    return speller, speller.fit_transform(entries)
