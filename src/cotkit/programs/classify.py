"""Answer one closed choice from the log-probabilities of its labels."""

import math
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self

import dspy
from dspy.adapters import Prompt

from cotkit import answers
from cotkit.answers import Outputs
from cotkit.answers.types import Label, ListOf, MultipleChoice, YesNo
from cotkit.errors import InputError
from cotkit.models import DEFAULT_EMBEDDER, LM
from cotkit.programs import signatures
from cotkit.programs.adapter import NO_THINKING, Ask, Call, Dialogue, Reply, request_for
from cotkit.programs.cot import Direct
from cotkit.programs.label_checks import (
    MISSES,
    MOST_ALL_CHECKED,
    SELF_LABELLED,
    Chances,
    FitQuestion,
    fit_prompt,
    one_or_none,
    several,
)
from cotkit.programs.label_sets import (
    SHORTLIST_SIZE,
    LabelSet,
    cosines,
    label_set_for,
    label_type,
    nearest,
    nearest_other,
)
from cotkit.programs.label_tree import Branch, LabelTree, ranked
from cotkit.programs.logprobs import WITH_LOGPROBS, ask_yes_or_no
from cotkit.programs.saving import HEADER
from cotkit.programs.signatures import Signature
from cotkit.programs.templates import template_of

_MOST_REQUESTS = 12
_MOST_NEARNESS = 100
# A label that the model passes over is never checked, so the embedder helps to find those worth a question.
_NEARNESS_WITH_NONE, _NEARNESS_OF_SEVERAL = 10, 20
_NEARNESS_OF_A_FIT = 5
_NO_LABEL = re.compile(r"\b(?:none|null|neither)\b", re.IGNORECASE)
_SPARE_TOKENS = 16  # For the words around a label.


def is_closed_choice(signature: Signature) -> bool:
    """Say whether a signature's one output is a label or None, several, a row's option, or yes or no.

    >>> [is_closed_choice(dspy.Signature(f"text -> {each}")) for each in ("spam: bool", "topic", "a, b")]
    [True, False, False]
    """
    output, *others = template_of(signature).fields
    if others or output.name not in signature.output_fields:
        return False
    is_lettered = isinstance(output.type, MultipleChoice | YesNo) and not output.optional
    return is_lettered or isinstance(label_type(output.type), Label)


class Classify(Direct):
    """Choose a label by its probability, with no reasoning.

    >>> print(Classify("ticket -> team: Literal['billing', 'sales']").prompt("Refund me."))
    [system]
    Reply with one of these labels: billing, sales
    <BLANKLINE>
    [user]
    Ticket: Refund me.
    <BLANKLINE>
    [assistant]
    Team:

    A prediction has the output in its declared type, `probabilities` for every label with the likeliest
    first, and the greatest of them as `confidence`. Both are None if the server has no log-probabilities.
    Where the output may be None, so may a key. In a list each label has a probability of its own, and
    `confidence` is that of the whole list.

    Args:
        signature: one output: a `Literal` or an `Enum`, perhaps optional or in a list, or a `bool`. For any
            other, each call gives `choices=[...]`: a `str` is then one of them, and the answer to a bare
            question is its letter.
        instructions: what to do with each row, in place of the signature's own.
        embedder: finds the labels to show for a row, when there are too many to list.
        nearness: the log-odds that a label gains for a whole unit of cosine between it and the row.
            `ClassifyPlus` sets it where a long list of labels is better read with the embedder's help.
            By default it is 0 for one label, 10 if there may be none, and 20 for a list.
        midpoint: for none or several, the cosine from which nearness speaks for a label's fit, and below
            which against it. `ClassifyPlus` sets it. Without one, the model alone says what fits.
        config: options for every request.
    """

    INSTRUCTIONS = "Choose the label that fits best."
    SETTINGS = ("embedder", "nearness")

    def __init__(
        self,
        signature: Signature | str | None = None,
        *,
        embedder: str = DEFAULT_EMBEDDER,
        nearness: float | None = None,
        midpoint: float | None = None,
        **config: Any,
    ) -> None:
        super().__init__(signature, **config)
        output, *others = self.outputs.values()
        if nearness is None:
            is_list = isinstance(output, ListOf)
            nearness = _NEARNESS_OF_SEVERAL if is_list else _NEARNESS_WITH_NONE if output.optional else 0
        if not (isinstance(nearness, int | float) and 0 <= nearness <= _MOST_NEARNESS):
            raise InputError(f"nearness is {nearness!r}. Give a number from 0 to {_MOST_NEARNESS}.")
        if not (midpoint is None or (isinstance(midpoint, int | float) and -1 <= midpoint <= 1)):
            raise InputError(f"midpoint is {midpoint!r}. Give a cosine, from -1 to 1.")
        self.embedder = embedder
        self.nearness = nearness
        self.midpoint = midpoint
        takes_choices = label_type(output).is_free_text and not others
        if not (is_closed_choice(self.signature) or takes_choices):
            raise InputError(
                f"Classify needs one output that holds labels, and {self.task_signature.signature} has not. "
                "Declare it as a Literal, an Enum or a bool, as Literal[...] | None, or as "
                "list[Literal[...]]. Otherwise use cotkit.CoT."
            )
        label_set_for(self.signature, {})  # A label that cannot be said is refused before any request.

    @property
    def requests(self) -> tuple[int, int]:
        labels = label_set_for(self.signature, {})
        starts = [name[:3].casefold() for name in labels.values] if labels else []
        # A second request follows a quote or a bracket that the model puts first.
        choosing = 2 if len(set(starts)) == len(starts) else _MOST_REQUESTS
        if not (labels and labels.multiple):
            return (2, choosing + 1) if labels and labels.optional else (1, choosing)
        if len(starts) <= MOST_ALL_CHECKED:
            return len(starts), len(starts)
        return 1 + MISSES, choosing + min(len(starts), SHORTLIST_SIZE)

    @property
    def needs_embedder(self) -> bool:
        labels = label_set_for(self.signature, {})
        return bool(self.nearness or self.midpoint is not None or (labels and labels.is_long))

    def label_set(self, row: Mapping[str, Any]) -> LabelSet:
        """Return the labels that a row chooses among."""
        return _required_labels(self.signature, row)

    def prompt_tokens(self, lm: LM, /, **inputs: Any) -> int | None:
        """A check shows a demo once for each label, so it may be longer than the first request."""
        if not label_set_for(self.signature, inputs):  # A blank row, by which a selector measures the demos.
            inputs["choices"] = list(self.label_set(self.demos[0]).values) if self.demos else ["A", "B"]
        first, labels = super().prompt_tokens(lm, **inputs), self.label_set(inputs)
        call = Call(self.signature, self.demos, inputs, self.config)
        if not (first and labels.is_checked and (demos := list(self._fit_demos(call)))):
            return first
        check = fit_prompt(demos, self._fit_question(call, inputs, labels, next(iter(labels.values))))
        return max(first, lm.count_tokens(request_for(lm, Ask(check), self.config)) or 0)

    def _with_program_fields(self, signature: Signature) -> Signature:
        own = super()._with_program_fields(signature)
        options = super()._with_program_fields(signatures.from_arguments(None, None)).fields["choices"]
        return own if "choices" in own.fields else own.append("choices", options, options.annotation)

    def _settings(self) -> dict[str, Any]:
        return super()._settings() | ({} if self.midpoint is None else {"midpoint": self.midpoint})

    @classmethod
    def _build(cls, settings: dict[str, Any], state: dict[str, Any], like: Any) -> Self:
        return super()._build(settings | {"midpoint": state[HEADER]["settings"].get("midpoint")}, state, like)

    def _dialogue(self, call: Call) -> Dialogue:
        labels = _required_labels(call.signature, call.inputs)
        row = _Row(call, labels, self.embedder)
        if labels.multiple:
            reading = yield from self._several(row)
        else:
            reading = yield from (self._one_or_none(row) if labels.optional else self._one(row))
        types, read = template_of(call.signature).outputs, {}
        remarks: dict[str, Any] = {"probabilities": None, "confidence": None} | reading.remarks
        if reading.chances:
            answer, confidence = labels.decide(reading.chances)
            read = dict.fromkeys(types, answer)
            if reading.is_scored:
                remarks |= {"probabilities": reading.chances, "confidence": confidence}
        # A field of the user's keeps its name.
        beside = {key: each for key, each in remarks.items() if key not in call.signature.fields}
        return Outputs(types, read, beside)

    @property
    def _is_scored(self) -> bool:
        return getattr(self.lm or dspy.settings.lm, "gives_logprobs", True)

    def _one(self, row: "_Row") -> Generator[Ask, Reply, "_Reading"]:
        labels, requests = row.labels, self._label_requests(row.call, row.labels)
        tree = (yield from _explore(requests)) if self._is_scored else None
        if tree and not tree.is_a_guess:
            return _Reading(self._with_nearness(labels.by_value(tree.probabilities()), row))
        # A constraint would only pick the greatest of the shares that were too small to count.
        reply = yield requests.unconstrained() if tree else requests.constrained()
        if tree and getattr(self.lm or dspy.settings.lm, "continues", False) and not reply.thought:
            reply = (yield requests.constrained()) if labels.type.read_after_cue(reply) is None else reply
        name = labels.name_of(labels.type.read_after_cue(reply))
        remarks = {"reply": reply.text, "cut_off": reply.cut_off and not name}
        return _Reading(labels.by_value(_barely_ahead(name, labels)) if name else {}, bool(tree), remarks)

    def _one_or_none(self, row: "_Row") -> Generator[Ask, Reply, "_Reading"]:
        one = yield from self._one(row)
        if one.remarks.get("cut_off"):
            return one
        if not one.chances and _NO_LABEL.search(one.remarks["reply"]):
            return _Reading({None: 1.0}, False, one.remarks)
        shares = one.chances or self._shares_in_words(one.remarks["reply"], row)
        chances, is_scored = yield from one_or_none(shares, partial(self._check, row))
        return _Reading(chances, one.is_scored and is_scored, one.remarks)

    def _several(self, row: "_Row") -> Generator[Ask, Reply, "_Reading"]:
        shares = dict.fromkeys(row.labels.outcomes, 1.0)
        if len(shares) > MOST_ALL_CHECKED:
            one = yield from self._one(row)
            shares = self._shares_in_words(one.remarks["reply"], row) if one.remarks else one.chances
        return _Reading(*(yield from several(shares, partial(self._check, row))))

    def _shares_in_words(self, reply: str, row: "_Row") -> Chances:
        """Put the labels that a reply names first, and then the nearest."""
        even = ranked(dict.fromkeys(row.labels.values.values(), 1.0))
        named = dict.fromkeys(row.labels.mentioned_in(reply), 1.0)
        return ranked(named | self._with_nearness(even, row) | named)

    def _with_nearness(self, shares: Chances, row: "_Row") -> Chances:
        if not (self.nearness and row.labels.has_words):
            return shares
        return ranked(
            {label: shares[label] * math.exp(self.nearness * row.cosines[label]) for label in row.cosines}
        )

    def _check(self, row: "_Row", label: Any) -> Generator[Ask, Reply, float | None]:
        """Return the log-odds that a label fits the row."""
        question = self._fit_question(row.call, row.call.inputs, row.labels, row.labels.type.write(label))
        prompt = fit_prompt(self._fit_demos(row.call), question)
        log_odds = yield from ask_yes_or_no(prompt, scored=self._is_scored)
        if log_odds is None or self.midpoint is None:
            return log_odds
        return log_odds + _NEARNESS_OF_A_FIT * (row.cosines[label] - self.midpoint)

    def _fit_question(self, call: Call, row: Mapping[str, Any], labels: LabelSet, name: str) -> FitQuestion:
        own = [] if call.signature.instructions == self.INSTRUCTIONS else [call.signature.instructions]
        task = "\n".join([*own, *_notes(call.signature, labels)])
        return FitQuestion(
            task, _row_lines(call.signature, row, labels), name, labels.described.get(name, "")
        )

    def _fit_demos(self, call: Call) -> Iterator[tuple[FitQuestion, bool]]:
        """Yield a Yes for each label of a demo, and a No for the nearest of the others."""
        for demo, labels, names in self._labelled_demos(call):
            if not demo.get(SELF_LABELLED):
                rival = nearest_other(_text(call.signature, demo), labels, names, self.embedder)
                for name in (*names, *rival):
                    yield self._fit_question(call, demo, labels, name), name in names

    def _label_requests(self, call: Call, labels: LabelSet) -> "_LabelRequests":
        [output] = template_of(call.signature).outputs
        demos = [(demo, own, names[0]) for demo, own, names in self._labelled_demos(call) if names]
        # A list that every turn would repeat stands once, in the prefix that all rows share.
        is_shared = labels.has_words and not labels.is_long
        is_shared = is_shared and all(own.values.keys() == labels.values.keys() for _, own, _ in demos)

        def turn(row: Mapping[str, Any], own: LabelSet) -> str:
            lines = _row_lines(call.signature, row, own)
            if not own.has_words or is_shared or (own.is_long and row is not call.inputs):
                return lines
            likely = nearest(lines, own.entries, SHORTLIST_SIZE, self.embedder) if own.is_long else None
            return f"Labels:{own.listed(likely)}\n\n{lines}"

        cue = "Label:" if output == "answer" and labels.has_words else f"{_titled(output)}:"
        turns = [(turn(demo, own), name) for demo, own, name in demos]
        question = turn(call.inputs, labels)
        system = _field_description(call.signature, labels, lists=is_shared)
        continued = self._chat(call, [(asked, f"{cue} {name}") for asked, name in turns], question, system)
        afresh = self._chat(call, [(f"{asked}\n{cue}", name) for asked, name in turns], question, system)
        return _LabelRequests(cue, continued, afresh, labels, call.config)

    def _labelled_demos(self, call: Call) -> Iterator[tuple[Any, LabelSet, list[str]]]:
        """Yield each demo that has an answer, with its label set and the names of the labels in that."""
        [output] = template_of(call.signature).outputs
        named = {}
        for demo in call.demos:
            labels = label_set_for(call.signature, demo) or label_set_for(call.signature, call.inputs)
            if labels and output in demo and (names := labels.names_of(demo[output])) is not None:
                named[id(demo)] = demo, labels, names
        for demo in self._complete_demos(call, [output], lambda demo: id(demo) in named):
            yield named[id(demo)]


@dataclass(frozen=True)
class _Row:
    call: Call
    labels: LabelSet
    embedder: str

    @cached_property
    def cosines(self) -> dict[Any, float]:
        found = cosines(_text(self.call.signature, self.call.inputs), self.labels.entries, self.embedder)
        return dict(zip(self.labels.values.values(), found.tolist(), strict=True))


@dataclass(frozen=True)
class _Reading:
    """What the replies so far say of a row."""

    chances: Chances  # With none, there is no answer.
    is_scored: bool = True  # If not, they were read from words, and only tell the answer.
    remarks: dict[str, Any] = field(default_factory=dict)  # Only of a reply in words.


@dataclass(frozen=True)
class _LabelRequests:
    """The requests for one row. Where no message can be continued, the cue ends the user's turn."""

    cue: str
    continued: Prompt
    afresh: Prompt
    labels: LabelSet
    config: dict[str, Any]  # The program's own options, which outrank these.

    def scoring(self, branch: Branch, tokens: int) -> Ask:
        begun = branch.written.strip()
        hint = f'The label starts with "{begun}".\n' if any(map(str.isalnum, begun)) else ""
        whole = WITH_LOGPROBS | self._room_for_a_label | self.config
        afresh = Ask(self.afresh, whole, hint + self.cue, NO_THINKING).without_prefill()
        options = WITH_LOGPROBS | {"max_tokens": tokens} | self.config
        return Ask(self.continued, options, self.cue + branch.written, NO_THINKING, fallback=afresh)

    def unconstrained(self) -> Ask:
        """Ask with room for a model that thinks first."""
        return Ask(self.afresh, prefill=self.cue, vllm_options=NO_THINKING).without_prefill()

    def constrained(self) -> Ask:
        constraint = Label(tuple(self.labels.values)).constraint
        limits = NO_THINKING | self._room_for_a_label
        return Ask(self.continued, self.config, self.cue, limits, constraint, self.unconstrained())

    @property
    def _room_for_a_label(self) -> dict[str, Any]:
        # No token is shorter than a byte.
        return {"max_tokens": _SPARE_TOKENS + max(len(name.encode()) for name in self.labels.values)}


def _explore(requests: _LabelRequests) -> Generator[Ask, Reply, LabelTree | None]:
    """Ask about the labels' branches, and return their tree, or None if the server gives no chances."""
    tree = LabelTree(list(requests.labels.values))
    for asked in range(_MOST_REQUESTS):
        if not (branch := tree.take()):
            break
        ask = requests.scoring(branch, tree.tokens_to_part(branch))
        reply = yield ask
        if not (asked or reply.logprobs):
            return None
        if tree.is_ignored(branch, reply):
            reply = yield ask.without_prefill()
        tree.follow(branch, reply)
    return tree


def _barely_ahead(name: str, labels: LabelSet) -> dict[str, float]:
    """This label was read from words, so the others are half as likely, like any unlisted one."""
    others = dict.fromkeys(labels.values, 1 / (len(labels.values) + 1))
    return {name: 2 * others.pop(name)} | others


def _required_labels(signature: Signature, row: Mapping[str, Any]) -> LabelSet:
    if labels := label_set_for(signature, row):
        return labels
    raise InputError(
        f"Classify has no labels to choose {', '.join(signature.output_fields)} from. "
        "Pass choices=[...], or declare the output as a Literal, an Enum or a bool."
    )


def _field_description(signature: Signature, labels: LabelSet, *, lists: bool) -> str:
    request = f"Reply with one of these labels:{labels.listed()}" if lists else f"Reply with {labels.wanted}."
    return "\n".join([*_notes(signature, labels), request])


def _notes(signature: Signature, labels: LabelSet) -> list[str]:
    """Return what the signature says of its inputs, and of its output as a whole."""
    inputs = template_of(signature).inputs.items()
    notes = [
        f"{info.title or _titled(name)}: {note}"
        for name, info in inputs
        if (note := signatures.description(info))
    ]
    return [*notes, labels.note] if labels.note else notes


def _row_lines(signature: Signature, row: Mapping[str, Any], labels: LabelSet) -> str:
    """Return a row's inputs, a line each, then the question and any options that it does not list."""
    inputs, shown = template_of(signature).inputs, _input_texts(signature, row)
    names = sorted(shown, key=lambda name: name == "question")
    lines = [f"{inputs[name].title or _titled(name)}: {shown[name]}" for name in names if shown[name]]
    options: Sequence[str] = labels.type.choices if isinstance(labels.type, MultipleChoice) else ()
    if options and not answers.listed_choices("\n".join(lines[-1:])):
        lines += [f"{letter}. {option}" for letter, option in zip(labels.values, options, strict=True)]
    return "\n".join(lines) or "(blank)"


def _text(signature: Signature, row: Mapping[str, Any]) -> str:
    """Return what the embedder reads of a row."""
    return "\n".join(_input_texts(signature, row).values())


def _input_texts(signature: Signature, row: Mapping[str, Any]) -> dict[str, str]:
    return {name: text for name, text in template_of(signature).input_texts(row).items() if name != "choices"}


def _titled(name: str) -> str:
    return name.strip("_").replace("_", " ").capitalize()
