"""Answer one closed choice from the log-probabilities of its labels."""

import math
import re
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar, NamedTuple

from cotkit import answers
from cotkit.answers.types import Label, ListOf, MultipleChoice, YesNo
from cotkit.errors import InputError
from cotkit.models import DEFAULT_EMBEDDER, LM
from cotkit.programs import signatures
from cotkit.programs.adapter import NO_THINKING, Ask, Call, Dialogue, Reply, Turn, chat, count_tokens
from cotkit.programs.closed_questions import WITH_LOGPROBS, ask_yes_or_no, chance_of, fit_prompt, fit_question
from cotkit.programs.cot import Direct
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
from cotkit.programs.signatures import Signature
from cotkit.programs.templates import template_of

# Set in a demo that no one else has confirmed. In a check it would only harden the model's own habits.
SELF_LABELLED = "self_labelled"
MOST_ALL_CHECKED = 8  # Of more labels, the likeliest are checked until `_MISSES` in a row do not fit.
_MISSES = 2
# Log-odds. Half of a check's examples say Yes, and fewer than half of a task's labels fit a row.
_PRIOR_OF_SEVERAL = -0.5

_MOST_REQUESTS = 12
_MOST_NEARNESS = 100
# A label that the model passes over is never checked, so the embedder helps to find those worth a question.
_NEARNESS_WITH_NONE, _NEARNESS_OF_SEVERAL = 10, 20
_NEARNESS_OF_A_FIT = 5
_NO_LABEL = re.compile(r"\b(?:none|null|neither)\b", re.IGNORECASE)
_SPARE_TOKENS = 16  # For the words around a label.


def is_closed_choice(signature: Signature) -> bool:
    """Say whether a signature's one output is a label or None, several, a row's option, or yes or no.

    >>> import dspy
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

    For none or several, the model is also asked of one label at a time whether it fits. That is a check.

    Args:
        signature: one output: a `Literal` or an `Enum`, perhaps optional or in a list, or a `bool`. For any
            other, each call gives `choices=[...]`: a `str` is then one of them, and the answer to a bare
            question is its letter.
        instructions: what to do with each row, in place of the signature's own.
        embedder: finds the labels to show for a row, when there are too many to list. Any of the others can
            still be the answer.
        nearness: the log-odds that a label gains for a whole unit of cosine between it and the row.
            `ClassifyPlus` sets it where a long list of labels is better read with the embedder's help.
            By default it is 0 for one label, 10 if there may be none, and 20 for a list.
        midpoint: for none or several, the cosine from which nearness speaks for a label's fit, and below
            which against it. `ClassifyPlus` sets it. Without one, the model alone says what fits.
        config: options for every request.
    """

    INSTRUCTIONS = "Choose the label that fits best."
    SETTINGS = ("embedder", "nearness")
    OPTIONAL_SETTINGS: ClassVar = {"midpoint": None}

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
        return 1 + _MISSES, choosing + min(len(starts), SHORTLIST_SIZE)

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
        first = super().prompt_tokens(lm, **inputs)
        row = self._row(Call(self.signature, self.demos, inputs, self.config, lm))
        if not (first and row.labels.is_checked and row.check_turns):
            return first
        check = fit_prompt(row.check_turns, row.check(inputs, row.labels, next(iter(row.labels.values))))
        return max(first, count_tokens(row.call, Ask(check)) or 0)

    def _with_program_fields(self, signature: Signature) -> Signature:
        """Any call may give `choices`, as that of a bare question may."""
        own = super()._with_program_fields(signature)
        options = super()._with_program_fields(signatures.from_arguments(None, None)).fields["choices"]
        return own if "choices" in own.fields else own.append("choices", options, options.annotation)

    def _row(self, call: Call) -> "_Row":
        labels, [output] = _required_labels(call.signature, call.inputs), call.template.outputs
        labelled = {}
        for demo in call.demos:
            own = label_set_for(call.signature, demo) or labels
            if output in demo and (names := own.names_of(demo[output])) is not None:
                labelled[id(demo)] = _Demo(demo, own, names)
        complete = self._complete_demos(call, [output], lambda demo: id(demo) in labelled)
        demos = [labelled[id(demo)] for demo in complete]
        return _Row(call, labels, demos, self._instruction(call), self.embedder)

    def _dialogue(self, call: Call) -> Dialogue:
        row, template = self._row(call), call.template
        if row.labels.multiple:
            reading = yield from self._several(row)
        else:
            reading = yield from (self._one_or_none(row) if row.labels.optional else self._one(row))
        read, remarks = {}, {"probabilities": None, "confidence": None} | reading.remarks
        if reading.chances:
            answer, confidence = row.labels.decide(reading.chances)
            read = dict.fromkeys(template.outputs, answer)
            if reading.is_scored:
                remarks |= {"probabilities": reading.chances, "confidence": confidence}
        return template.result(read, **remarks)

    def _one(self, row: "_Row") -> Generator[Ask, Reply, "_Reading"]:
        """Read the labels' probabilities, or else the label that the model gives in words."""
        labels, requests = row.labels, _LabelRequests(row)
        tree = (yield from requests.explore()) if row.is_scored else None
        if tree and not tree.is_a_guess:
            return _Reading(self._with_nearness(labels.by_value(tree.probabilities()), row))
        # A constraint would only pick the greatest of the shares that were too small to count.
        reply = yield requests.unconstrained() if tree else requests.constrained()
        if tree and getattr(row.call.lm, "continues", False) and not reply.thought:
            reply = (yield requests.constrained()) if labels.type.read_after_cue(reply) is None else reply
        name = labels.name_of(labels.type.read_after_cue(reply))
        remarks = {"reply": reply.text, "cut_off": reply.cut_off and not name}
        return _Reading(labels.by_value(_barely_ahead(name, labels)) if name else {}, bool(tree), remarks)

    def _one_or_none(self, row: "_Row") -> Generator[Ask, Reply, "_Reading"]:
        """Check the likeliest label. The chance of None is to that label's as the chance of No is to Yes."""
        one = yield from self._one(row)
        if one.remarks.get("cut_off"):
            return one
        if not one.chances and _NO_LABEL.search(one.remarks["reply"]):
            return _Reading({None: 1.0}, False, one.remarks)
        shares = one.chances or self._shares_in_words(one.remarks["reply"], row)
        likeliest = next(iter(shares))
        if (log_odds := (yield from self._check(row, likeliest))) is None:
            return _Reading({}, False, one.remarks)
        chances = {label: share * chance_of(log_odds) for label, share in shares.items()}
        chances[None] = shares[likeliest] * chance_of(-log_odds)
        return _Reading(ranked(chances), one.is_scored and math.isfinite(log_odds), one.remarks)

    def _several(self, row: "_Row") -> Generator[Ask, Reply, "_Reading"]:
        """Check the labels in turn, to give each a chance of its own."""
        shares = dict.fromkeys(row.labels.outcomes, 1.0)
        if len(shares) > MOST_ALL_CHECKED:
            one = yield from self._one(row)
            shares = self._shares_in_words(one.remarks["reply"], row) if one.remarks else one.chances
        checked: dict[Any, float] = {}
        misses = 0
        for label in islice(shares, SHORTLIST_SIZE):
            if (log_odds := (yield from self._check(row, label))) is None:
                return _Reading({}, False)
            checked[label] = log_odds + _PRIOR_OF_SEVERAL
            misses = 0 if checked[label] > 0 else misses + 1
            if misses == _MISSES and len(shares) > MOST_ALL_CHECKED:
                break
        # An unchecked label gets the lowest odds that were found, lowered further in proportion to its share.
        least, last = min(_PRIOR_OF_SEVERAL, *checked.values()), min(map(shares.__getitem__, checked))
        every = {label: least + math.log(min(share / last, 1)) for label, share in shares.items()} | checked
        chances = {label: chance_of(every[label]) for label in sorted(every, key=lambda label: -every[label])}
        return _Reading(chances, all(map(math.isfinite, checked.values())))

    def _shares_in_words(self, reply: str, row: "_Row") -> dict[Any, float]:
        """Put the labels that a reply names first, and then the nearest."""
        even = ranked(dict.fromkeys(row.labels.values.values(), 1.0))
        named = dict.fromkeys(row.labels.mentioned_in(reply), 1.0)
        return ranked(named | self._with_nearness(even, row) | named)

    def _with_nearness(self, shares: dict[Any, float], row: "_Row") -> dict[Any, float]:
        if not (self.nearness and row.labels.has_words):
            return shares
        return ranked(
            {label: shares[label] * math.exp(self.nearness * row.cosines[label]) for label in row.cosines}
        )

    def _check(self, row: "_Row", label: Any) -> Generator[Ask, Reply, float | None]:
        """Return the log-odds that a label fits the row."""
        question = row.check(row.call.inputs, row.labels, row.labels.type.write(label))
        log_odds = yield from ask_yes_or_no(fit_prompt(row.check_turns, question), scored=row.is_scored)
        if log_odds is None or self.midpoint is None:
            return log_odds
        return log_odds + _NEARNESS_OF_A_FIT * (row.cosines[label] - self.midpoint)


@dataclass(frozen=True)
class _Reading:
    """What the replies so far say of a row."""

    chances: dict[Any, float]  # By label, the likeliest first. With none, there is no answer.
    is_scored: bool = True  # If not, they were read from words, and only tell the answer.
    remarks: dict[str, Any] = field(default_factory=dict)  # Only of a reply in words.


class _Demo(NamedTuple):
    example: Any
    labels: LabelSet  # Those that it chose among.
    names: list[str]  # Of the labels in its answer.


@dataclass(frozen=True)
class _Row:
    """A row to label, and how the model and the embedder are shown it and the demos."""

    call: Call
    labels: LabelSet
    demos: list[_Demo]
    instruction: str
    embedder: str

    @property
    def is_scored(self) -> bool:
        """Labels are read from log-probabilities, so even a plain `dspy.LM` is asked for them."""
        return getattr(self.call.lm, "gives_logprobs", True)

    @cached_property
    def cosines(self) -> dict[Any, float]:
        found = cosines(self._embedded_text(self.call.inputs), self.labels.entries, self.embedder)
        return dict(zip(self.labels.values.values(), found.tolist(), strict=True))

    @cached_property
    def check_turns(self) -> list[Turn]:
        """A Yes for each label of a demo, and a No for the nearest of the others."""
        turns = []
        for example, labels, names in self.demos:
            if not example.get(SELF_LABELLED):
                rival = nearest_other(self._embedded_text(example), labels, names, self.embedder)
                turns += [(self.check(example, labels, name), "Yes") for name in names]
                turns += [(self.check(example, labels, name), "No") for name in rival]
        return turns

    def check(self, inputs: Mapping[str, Any], labels: LabelSet, name: str) -> str:
        task = "\n".join(filter(None, [self.instruction, *self.notes(labels)]))
        return fit_question(task, self.lines(inputs, labels), name, labels.described.get(name, ""))

    def notes(self, labels: LabelSet) -> list[str]:
        """Return what the signature says of its inputs, and of its output as a whole."""
        inputs = self.call.template.inputs.items()
        described = ((info.title or _titled(name), signatures.description(info)) for name, info in inputs)
        notes = [f"{title}: {note}" for title, note in described if note]
        return [*notes, labels.note] if labels.note else notes

    def lines(self, inputs: Mapping[str, Any], labels: LabelSet) -> str:
        """Return the inputs, a line each, then the question and any options that it does not list."""
        fields, shown = self.call.template.inputs, self._texts(inputs)
        names = sorted(shown, key=lambda name: name == "question")
        lines = [f"{fields[name].title or _titled(name)}: {shown[name]}" for name in names if shown[name]]
        options: Sequence[str] = labels.type.choices if isinstance(labels.type, MultipleChoice) else ()
        if options and not answers.listed_choices("\n".join(lines[-1:])):
            lines += [f"{letter}. {option}" for letter, option in zip(labels.values, options, strict=True)]
        return "\n".join(lines) or "(blank)"

    def _embedded_text(self, inputs: Mapping[str, Any]) -> str:
        return "\n".join(self._texts(inputs).values())

    def _texts(self, inputs: Mapping[str, Any]) -> dict[str, str]:
        texts = self.call.template.input_texts(inputs)
        return {name: text for name, text in texts.items() if name != "choices"}


class _LabelRequests:
    """Asks for a row's label. Where no message can be continued, the cue ends the user's turn instead."""

    def __init__(self, row: _Row) -> None:
        labels, [output] = row.labels, row.call.template.outputs
        demos = [demo for demo in row.demos if demo.names]
        # A list that every turn would repeat stands once, in the prefix that all rows share.
        is_shared = labels.has_words and not labels.is_long
        is_shared = is_shared and all(demo.labels.values.keys() == labels.values.keys() for demo in demos)

        def turn(inputs: Mapping[str, Any], own: LabelSet) -> str:
            lines = row.lines(inputs, own)
            if not own.has_words or is_shared or (own.is_long and inputs is not row.call.inputs):
                return lines
            likely = nearest(lines, own.entries, SHORTLIST_SIZE, row.embedder) if own.is_long else None
            return f"Labels:{own.listed(likely)}\n\n{lines}"

        cue = "Label:" if output == "answer" and labels.has_words else f"{_titled(output)}:"
        turns = [(turn(demo.example, demo.labels), demo.names[0]) for demo in demos]
        question = turn(row.call.inputs, labels)
        wanted = f"one of these labels:{labels.listed()}" if is_shared else f"{labels.wanted}."
        system = row.instruction, "\n".join([*row.notes(labels), f"Reply with {wanted}"])
        self._continued = chat([(asked, f"{cue} {name}") for asked, name in turns], question, *system)
        self._afresh = chat([(f"{asked}\n{cue}", name) for asked, name in turns], question, *system)
        self._cue = cue
        self._names = tuple(labels.values)
        self._config = row.call.config  # The program's own options, which outrank those here.
        # No token is shorter than a byte.
        self._room = {"max_tokens": _SPARE_TOKENS + max(len(name.encode()) for name in self._names)}

    def explore(self) -> Generator[Ask, Reply, LabelTree | None]:
        """Ask about the labels' branches, and return their tree, or None if the server gives no chances."""
        tree = LabelTree(self._names)
        for asked in range(_MOST_REQUESTS):
            if not (branch := tree.take()):
                break
            ask = self._scoring(branch, tree.tokens_to_part(branch))
            reply = yield ask
            if not (asked or reply.logprobs):
                return None
            if tree.is_ignored(branch, reply):
                reply = yield ask.without_prefill()
            tree.follow(branch, reply)
        return tree

    def unconstrained(self) -> Ask:
        """Ask with room for a model that thinks first."""
        return Ask(self._afresh, prefill=self._cue, vllm_options=NO_THINKING).without_prefill()

    def constrained(self) -> Ask:
        limits, constraint = NO_THINKING | self._room, Label(self._names).constraint
        return Ask(self._continued, self._config, self._cue, limits, constraint, self.unconstrained())

    def _scoring(self, branch: Branch, tokens: int) -> Ask:
        begun = branch.written.strip()
        hint = f'The label starts with "{begun}".\n' if any(map(str.isalnum, begun)) else ""
        whole = WITH_LOGPROBS | self._room | self._config
        afresh = Ask(self._afresh, whole, hint + self._cue, NO_THINKING).without_prefill()
        options = WITH_LOGPROBS | {"max_tokens": tokens} | self._config
        return Ask(self._continued, options, self._cue + branch.written, NO_THINKING, fallback=afresh)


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


def _titled(name: str) -> str:
    return name.strip("_").replace("_", " ").capitalize()
