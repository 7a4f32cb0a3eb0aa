"""The words of a classifier's prompt.

Answer one closed choice from the log-probabilities of its labels.
"""

import math
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dspy
from dspy.adapters import Prompt

from cotkit import answers
from cotkit.answers import Outputs
from cotkit.answers.types import Label, MultipleChoice, YesNo
from cotkit.errors import InputError
from cotkit.models import DEFAULT_EMBEDDER, LM
from cotkit.programs import signatures
from cotkit.programs.adapter import NO_THINKING, Ask, Call, Dialogue, Reply
from cotkit.programs.answer_formats import read_after_cue
from cotkit.programs.cot import Direct
from cotkit.programs.label_sets import SHORTLIST_SIZE, LabelSet, cosines, label_set_for, nearest
from cotkit.programs.label_tree import Branch, LabelTree, ranked
from cotkit.programs.signatures import Signature
from cotkit.programs.templates import template_of


def briefing_for(signature: Signature, menu: LabelSet, *, lists: bool) -> str:
    inputs = template_of(signature).inputs.items()
    notes = [
        f"{field.title or titled(name)}: {note}"
        for name, field in inputs
        if (note := signatures.description(field))
    ]
    request = f"Reply with one of these labels:{menu.listed()}" if lists else f"Reply with {menu.wanted}."
    return "\n".join(filter(None, [*notes, menu.note, request]))


def row_lines(signature: Signature, row: Mapping[str, Any], menu: LabelSet) -> str:
    """Return a row's inputs, a line each, then the question and any options that it does not list."""
    form, shown = template_of(signature), shown_inputs(signature, row)
    names = sorted(shown, key=lambda name: name == "question")
    lines = [f"{form.inputs[name].title or titled(name)}: {shown[name]}" for name in names if shown[name]]
    options: Sequence[str] = menu.type.choices if isinstance(menu.type, MultipleChoice) else ()
    if options and not answers.listed_choices("\n".join(lines[-1:])):
        lines += [f"{letter}. {option}" for letter, option in zip(menu.values, options, strict=True)]
    return "\n".join(lines) or "(blank)"


def shown_inputs(signature: Signature, row: Mapping[str, Any]) -> dict[str, str]:
    return {name: text for name, text in template_of(signature).shown(row).items() if name != "choices"}


def titled(name: str) -> str:
    return name.strip("_").replace("_", " ").capitalize()


_MOST_REQUESTS = 12
_MOST_NEARNESS = 100
_SCORED = {"temperature": 0.0, "logprobs": True, "top_logprobs": 20}
_SPARE_TOKENS = 16  # For the words around a label.


def is_closed_choice(signature: Signature) -> bool:
    """Say whether a signature's one output is a label, a row's option, or yes or no.

    >>> [is_closed_choice(dspy.Signature(f"text -> {each}")) for each in ("spam: bool", "topic", "a, b")]
    [True, False, False]
    """
    slot, *others = template_of(signature).slots
    is_whole = not (others or slot.optional) and slot.name in signature.output_fields
    return is_whole and isinstance(slot.type, Label | MultipleChoice | YesNo)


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
        takes_choices = [each.kind for each in self.outputs.values()] in (["text"], ["any"])
        if not (is_closed_choice(self.signature) or takes_choices):
            raise InputError(
                f"Classify needs one output that always has a label, and {self.task_signature.signature} "
                "has not. Declare it as a Literal, an Enum or a bool, or use cotkit.CoT."
            )
        label_set_for(self.signature, {})  # A label that cannot be said is refused before any request.

    @property
    def requests(self) -> tuple[int, int]:
        menu = label_set_for(self.signature, {})
        starts = [name[:3].casefold() for name in menu.values] if menu else []
        # A second request follows a quote or a bracket that the model puts first.
        return 1, 2 if len(set(starts)) == len(starts) else _MOST_REQUESTS

    @property
    def needs_embedder(self) -> bool:
        menu = label_set_for(self.signature, {})
        return bool(self.nearness or (menu and menu.is_long))

    def menu(self, row: Mapping[str, Any]) -> LabelSet:
        """Return the labels that a row chooses among."""
        return _needed_menu(self.signature, row)

    def prompt_tokens(self, lm: LM, /, **inputs: Any) -> int | None:
        if not label_set_for(self.signature, inputs):  # A blank row, by which a selector measures the demos.
            inputs["choices"] = list(self.menu(self.demos[0]).values) if self.demos else ["A", "B"]
        return super().prompt_tokens(lm, **inputs)

    def _completed(self, signature: Signature) -> Signature:
        own = super()._completed(signature)
        options = super()._completed(signatures.declared(None, None)).fields["choices"]
        return own if "choices" in own.fields else own.append("choices", options, options.annotation)

    def _dialogue(self, call: Call) -> Dialogue:
        [output] = template_of(call.signature).outputs
        menu = _needed_menu(call.signature, call.inputs)
        asking = self._asking(call, menu)
        lm = self.lm or dspy.settings.lm
        tree = (yield from _explored(asking)) if getattr(lm, "gives_logprobs", True) else None
        remarks: dict[str, Any] = {"probabilities": None, "confidence": None}
        if tree and not tree.is_a_guess:
            found = self._weighed(tree.probabilities(), call, menu)
            name = next(iter(found))
        else:
            # A constraint would only pick the greatest of the shares that were too small to count.
            reply = yield asking.freely() if tree else asking.firmly()
            if tree and getattr(lm, "continues", False) and not reply.thought:
                reply = (yield asking.firmly()) if read_after_cue(menu.type, reply) is None else reply
            name = menu.name_of(read_after_cue(menu.type, reply)) or ""
            remarks |= {"reply": reply.text, "cut_off": reply.cut_off and not name}
            found = _barely_ahead(name, menu) if tree and name else {}
        if found:
            remarks["probabilities"] = {menu.values[each]: chance for each, chance in found.items()}
            remarks["confidence"] = found[name]
        # A field of the user's keeps its name.
        beside = {key: each for key, each in remarks.items() if key not in call.signature.fields}
        return Outputs.of(template_of(call.signature).outputs, beside | {output: menu.values.get(name)})

    def _weighed(self, found: dict[str, float], call: Call, menu: LabelSet) -> dict[str, float]:
        if not (self.nearness and menu.has_words):
            return found
        text = "\n".join(shown_inputs(call.signature, call.inputs).values())
        near = zip(menu.values, cosines(text, menu.entries, self.embedder).tolist(), strict=True)
        return ranked({name: found[name] * math.exp(self.nearness * cosine) for name, cosine in near})

    def _asking(self, call: Call, menu: LabelSet) -> "_Asking":
        form = template_of(call.signature)
        [output] = form.outputs
        demos = list(self._labelled_demos(call, output))
        # A list that every turn would repeat stands once, in the prefix that all rows share.
        is_shared = menu.has_words and not menu.is_long
        is_shared = is_shared and all(own.values.keys() == menu.values.keys() for _, own, _ in demos)

        def turn(row: Mapping[str, Any], own: LabelSet) -> str:
            lines = row_lines(call.signature, row, own)
            if not own.has_words or is_shared or (own.is_long and row is not call.inputs):
                return lines
            likely = nearest(lines, own.entries, SHORTLIST_SIZE, self.embedder) if own.is_long else None
            return f"Labels:{own.listed(likely)}\n\n{lines}"

        cue = "Label:" if output == "answer" and menu.has_words else f"{titled(output)}:"
        turns = [(turn(demo, own), name) for demo, own, name in demos]
        question, briefing = turn(call.inputs, menu), briefing_for(call.signature, menu, lists=is_shared)
        return _Asking(
            cue,
            self._chat(call, [(asked, f"{cue} {name}") for asked, name in turns], question, briefing),
            self._chat(call, [(f"{asked}\n{cue}", name) for asked, name in turns], question, briefing),
            menu,
            call.config,
        )

    def _labelled_demos(self, call: Call, output: str) -> Iterator[tuple[Any, LabelSet, str]]:
        """Yield each demo that has one of its labels, with its menu and that label's name."""
        named = {}
        for demo in call.demos:
            menu = label_set_for(call.signature, demo) or label_set_for(call.signature, call.inputs)
            if menu and (name := menu.name_of(demo.get(output))):
                named[id(demo)] = demo, menu, name
        for demo in self._complete_demos(call, [output], lambda demo: id(demo) in named):
            yield named[id(demo)]


@dataclass(frozen=True)
class _Asking:
    """The requests for one row. Where no message can be continued, the cue ends the user's turn."""

    cue: str
    continued: Prompt
    afresh: Prompt
    menu: LabelSet
    config: dict[str, Any]  # The program's own options, which outrank these.

    def about(self, branch: Branch, tokens: int) -> Ask:
        begun = branch.written.strip()
        hint = f'The label starts with "{begun}".\n' if any(map(str.isalnum, begun)) else ""
        afresh = Ask(self.afresh, _SCORED | self._whole_label | self.config, hint + self.cue, NO_THINKING)
        options = _SCORED | {"max_tokens": tokens} | self.config
        return Ask(self.continued, options, self.cue + branch.written, NO_THINKING, instead=afresh.reworded())

    def freely(self) -> Ask:
        """Ask with room for a model that thinks first."""
        return Ask(self.afresh, prefill=self.cue, vllm_options=NO_THINKING).reworded()

    def firmly(self) -> Ask:
        constraint = Label(tuple(self.menu.values)).constraint
        limits = NO_THINKING | self._whole_label
        return Ask(self.continued, self.config, self.cue, limits, constraint, self.freely())

    @property
    def _whole_label(self) -> dict[str, Any]:
        # No token is shorter than a byte.
        return {"max_tokens": _SPARE_TOKENS + max(len(name.encode()) for name in self.menu.values)}


def _explored(asking: _Asking) -> Generator[Ask, Reply, LabelTree | None]:
    """Ask about the labels' branches, and return their tree, or None if the server gives no chances."""
    tree = LabelTree(list(asking.menu.values))
    for asked in range(_MOST_REQUESTS):
        if not (branch := tree.take()):
            break
        ask = asking.about(branch, tree.tokens_to_part(branch))
        reply = yield ask
        if not (asked or reply.logprobs):
            return None
        if tree.is_ignored(branch, reply):
            reply = yield ask.reworded()
        tree.follow(branch, reply)
    return tree


def _barely_ahead(name: str, menu: LabelSet) -> dict[str, float]:
    """This label was read from words, so the others are half as likely, like any unlisted one."""
    others = dict.fromkeys(menu.values, 1 / (len(menu.values) + 1))
    return {name: 2 * others.pop(name)} | others


def _needed_menu(signature: Signature, row: Mapping[str, Any]) -> LabelSet:
    if menu := label_set_for(signature, row):
        return menu
    raise InputError(
        f"Classify has no labels to choose {', '.join(signature.output_fields)} from. "
        "Pass choices=[...], or declare the output as a Literal, an Enum or a bool."
    )
