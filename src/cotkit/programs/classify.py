"""Answer one closed choice from the log-probabilities of its labels."""

import math
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import dspy
from dspy.adapters import Prompt

from cotkit import answers
from cotkit.answers import AnswerType, Outputs
from cotkit.answers.types import Label, ListOf, MultipleChoice, YesNo
from cotkit.errors import InputError
from cotkit.models import DEFAULT_EMBEDDER, LM
from cotkit.programs import signatures
from cotkit.programs.adapter import NO_THINKING, Ask, Call, Dialogue, Reply
from cotkit.programs.cot import Direct
from cotkit.programs.label_checks import check_prompt
from cotkit.programs.label_sets import SHORTLIST_SIZE, LabelSet, cosines, label_set_for, nearest
from cotkit.programs.label_tree import Branch, LabelTree, ranked
from cotkit.programs.logprobs import WITH_LOGPROBS, ask_yes_or_no, chance_of
from cotkit.programs.signatures import Signature
from cotkit.programs.templates import template_of

_MOST_REQUESTS = 12
_MOST_NEARNESS = 100
_ALL_CHECKED = 8
_MISSES = 2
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
    return is_lettered or isinstance(_one_of(output.type), Label)


def _one_of(declared: AnswerType) -> AnswerType:
    """Return the type of a plain list's items, or else the type itself."""
    if isinstance(declared, ListOf) and not (
        declared.optional or declared.item.optional or declared.rules.items
    ):
        return declared.item
    return declared


class Classify(Direct):
    """Choose one label by its probability, with no reasoning.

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

    Args:
        signature: one output, which is a `Literal`, an `Enum` or a `bool`. For any other, each call gives
            `choices=[...]`: a `str` is then one of them, and the answer to a bare question is its letter.
        instructions: what to do with each row, in place of the signature's own.
        embedder: finds the labels to show for a row, when there are too many to list.
        nearness: the log-odds that a label gains for a whole unit of cosine between it and the row.
            `ClassifyPlus` sets it where a long list of labels is better read with the embedder's help.
        config: options for every request.
    """

    INSTRUCTIONS = "Choose the label that fits best."
    SETTINGS = ("embedder", "nearness")

    def __init__(
        self,
        signature: Signature | str | None = None,
        *,
        embedder: str = DEFAULT_EMBEDDER,
        nearness: float = 0,
        **config: Any,
    ) -> None:
        super().__init__(signature, **config)
        if not (isinstance(nearness, int | float) and 0 <= nearness <= _MOST_NEARNESS):
            raise InputError(f"nearness is {nearness!r}. Give a number from 0 to {_MOST_NEARNESS}.")
        self.embedder = embedder
        self.nearness = nearness
        takes_choices = [_one_of(each).is_free_text for each in self.outputs.values()] == [True]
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
        return 1, 2 if len(set(starts)) == len(starts) else _MOST_REQUESTS

    @property
    def needs_embedder(self) -> bool:
        labels = label_set_for(self.signature, {})
        return bool(self.nearness or (labels and (labels.is_long or labels.multiple)))

    def label_set(self, row: Mapping[str, Any]) -> LabelSet:
        """Return the labels that a row chooses among."""
        return _required_labels(self.signature, row)

    def prompt_tokens(self, lm: LM, /, **inputs: Any) -> int | None:
        if not label_set_for(self.signature, inputs):  # A blank row, by which a selector measures the demos.
            inputs["choices"] = list(self.label_set(self.demos[0]).values) if self.demos else ["A", "B"]
        return super().prompt_tokens(lm, **inputs)

    def _with_program_fields(self, signature: Signature) -> Signature:
        own = super()._with_program_fields(signature)
        options = super()._with_program_fields(signatures.from_arguments(None, None)).fields["choices"]
        return own if "choices" in own.fields else own.append("choices", options, options.annotation)

    def _dialogue(self, call: Call) -> Dialogue:
        labels = _required_labels(call.signature, call.inputs)
        if labels.multiple:
            reading = yield from self._several(call, labels)
        else:
            reading = yield from self._one(call, labels)
            if labels.optional:
                reading = yield from self._one_or_none(call, labels, reading)
        types, read = template_of(call.signature).outputs, {}
        remarks: dict[str, Any] = {"probabilities": None, "confidence": None} | reading.remarks
        if reading.chances:
            value, remarks["confidence"] = labels.decide(reading.chances)
            read = dict.fromkeys(types, value)
            remarks["probabilities"] = reading.chances if reading.is_scored else None
            remarks["confidence"] = remarks["confidence"] if reading.is_scored else None
        # A field of the user's keeps its name.
        beside = {key: each for key, each in remarks.items() if key not in call.signature.fields}
        return Outputs(types, read, beside)

    def _one(self, call: Call, labels: LabelSet) -> Generator[Ask, Reply, "_Reading"]:
        requests = self._label_requests(call, labels)
        lm = self.lm or dspy.settings.lm
        tree = (yield from _explore(requests)) if getattr(lm, "gives_logprobs", True) else None
        if tree and not tree.is_a_guess:
            return _Reading(labels.by_value(self._with_nearness(tree.probabilities(), call, labels)))
        # A constraint would only pick the greatest of the shares that were too small to count.
        reply = yield requests.unconstrained() if tree else requests.constrained()
        if tree and getattr(lm, "continues", False) and not reply.thought:
            reply = (yield requests.constrained()) if labels.type.read_after_cue(reply) is None else reply
        name = labels.name_of(labels.type.read_after_cue(reply))
        remarks = {"reply": reply.text, "cut_off": reply.cut_off and not name}
        return _Reading(labels.by_value(_barely_ahead(name, labels)) if name else {}, bool(tree), remarks)

    def _one_or_none(
        self, call: Call, labels: LabelSet, one: "_Reading"
    ) -> Generator[Ask, Reply, "_Reading"]:
        """None stands to the likeliest label as No does to Yes, when the model is asked if that applies."""
        if not one.chances:
            has_none = _NO_LABEL.search(one.remarks["reply"])
            return _Reading({None: 1.0}, False, one.remarks | {"cut_off": False}) if has_none else one
        likeliest, chance = next(iter(one.chances.items()))
        log_odds = yield from self._check(call, labels, likeliest)
        if log_odds is None:
            return _Reading({}, remarks=one.remarks)
        applies = chance_of(log_odds)
        chances = {label: each * applies for label, each in one.chances.items()} | {
            None: chance * (1 - applies)
        }
        return _Reading(ranked(chances), one.is_scored and math.isfinite(log_odds), one.remarks)

    def _several(self, call: Call, labels: LabelSet) -> Generator[Ask, Reply, "_Reading"]:
        """Ask about each label. Of many, ask about the likeliest first, until a few in a row do not apply."""
        are_many = len(labels.values) > _ALL_CHECKED
        shares = dict.fromkeys(labels.outcomes, 1.0)
        if are_many:
            shares |= (yield from self._one(call, labels)).chances
            shares = self._nearer(shares, call, labels)
        found: dict[Any, float] = {}
        for label in islice(shares, SHORTLIST_SIZE):
            if (log_odds := (yield from self._check(call, labels, label))) is None:
                return _Reading({})
            found[label] = log_odds
            latest = list(found.values())[-_MISSES:]
            if are_many and len(latest) == _MISSES and max(latest) <= 0:
                break
        least = min(0, *found.values())
        rest = {each: least + math.log(shares[each] / shares[label]) for each in shares}
        chances = {each: chance_of(log_odds) for each, log_odds in (rest | found).items()}
        in_order = dict(sorted(chances.items(), key=lambda each: -each[1]))
        return _Reading(in_order, all(map(math.isfinite, found.values())))

    def _nearer(self, shares: dict[Any, float], call: Call, labels: LabelSet) -> dict[Any, float]:
        text = "\n".join(_input_texts(call.signature, call.inputs).values())
        near = zip(labels.values.values(), cosines(text, labels.entries, self.embedder).tolist(), strict=True)
        return ranked({label: shares[label] * math.exp(10 * cosine) for label, cosine in near})

    def _check(self, call: Call, labels: LabelSet, label: Any) -> Generator[Ask, Reply, float | None]:
        entries = dict(zip(labels.values.values(), labels.entries, strict=True))
        task = "" if call.signature.instructions == self.INSTRUCTIONS else call.signature.instructions
        prompt = check_prompt(task, [], _row_lines(call.signature, call.inputs, labels), entries[label])
        scored = getattr(self.lm or dspy.settings.lm, "gives_logprobs", True)
        return (yield from ask_yes_or_no(prompt, scored=scored))

    def _with_nearness(self, found: dict[str, float], call: Call, labels: LabelSet) -> dict[str, float]:
        if not (self.nearness and labels.has_words):
            return found
        text = "\n".join(_input_texts(call.signature, call.inputs).values())
        near = zip(labels.values, cosines(text, labels.entries, self.embedder).tolist(), strict=True)
        return ranked({name: found[name] * math.exp(self.nearness * cosine) for name, cosine in near})

    def _label_requests(self, call: Call, labels: LabelSet) -> "_LabelRequests":
        [output] = template_of(call.signature).outputs
        demos = list(self._labelled_demos(call, output))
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

    def _labelled_demos(self, call: Call, output: str) -> Iterator[tuple[Any, LabelSet, str]]:
        """Yield each demo that has one of its labels, with its label set and that label's name."""
        named = {}
        for demo in call.demos:
            labels = label_set_for(call.signature, demo) or label_set_for(call.signature, call.inputs)
            if labels and (name := labels.name_of(demo.get(output))):
                named[id(demo)] = demo, labels, name
        for demo in self._complete_demos(call, [output], lambda demo: id(demo) in named):
            yield named[id(demo)]


@dataclass(frozen=True)
class _Reading:
    """What the replies so far say of a row."""

    chances: dict[Any, float]  # Of each outcome, the likeliest first. With none, there is no answer.
    is_scored: bool = True  # If not, they were read from words, and only tell the answer.
    remarks: dict[str, Any] = field(default_factory=dict)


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
    inputs = template_of(signature).inputs.items()
    notes = [
        f"{info.title or _titled(name)}: {note}"
        for name, info in inputs
        if (note := signatures.description(info))
    ]
    request = f"Reply with one of these labels:{labels.listed()}" if lists else f"Reply with {labels.wanted}."
    return "\n".join(filter(None, [*notes, labels.note, request]))


def _row_lines(signature: Signature, row: Mapping[str, Any], labels: LabelSet) -> str:
    """Return a row's inputs, a line each, then the question and any options that it does not list."""
    inputs, shown = template_of(signature).inputs, _input_texts(signature, row)
    names = sorted(shown, key=lambda name: name == "question")
    lines = [f"{inputs[name].title or _titled(name)}: {shown[name]}" for name in names if shown[name]]
    options: Sequence[str] = labels.type.choices if isinstance(labels.type, MultipleChoice) else ()
    if options and not answers.listed_choices("\n".join(lines[-1:])):
        lines += [f"{letter}. {option}" for letter, option in zip(labels.values, options, strict=True)]
    return "\n".join(lines) or "(blank)"


def _input_texts(signature: Signature, row: Mapping[str, Any]) -> dict[str, str]:
    return {name: text for name, text in template_of(signature).input_texts(row).items() if name != "choices"}


def _titled(name: str) -> str:
    return name.strip("_").replace("_", " ").capitalize()
