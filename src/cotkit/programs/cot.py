"""Chain-of-thought prompting, after Kojima et al. (2022) and Wei et al. (2022), for any signature."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self, get_args

import dspy

from cotkit import answers
from cotkit.answers import AnswerType, Kind, Outputs
from cotkit.answers.replies import first_sentence
from cotkit.data import signature_for
from cotkit.errors import InputError, unknown
from cotkit.programs import signatures
from cotkit.programs.adapter import Ask, Call, Dialogue, Reply
from cotkit.programs.answer_formats import AnswerFormat, answer_format_for, fix_decimal_point
from cotkit.programs.logprobs import NegativeLogLikelihood
from cotkit.programs.predict import PlainPredict, warn_once
from cotkit.programs.presence import denied, is_asked_about, is_present
from cotkit.programs.saving import HEADER, part
from cotkit.programs.signatures import RATIONALE, Signature
from cotkit.programs.templates import AnswerField, PromptTemplate, Values, template_of

Layout = Literal["turns", "block"]


class _Typed(PlainPredict):
    """A program whose signature is the user's."""

    REASONS: ClassVar[bool]
    MIDDLING_SURPRISE: ClassVar[float]  # Nearly that of a usual reply, so that programs' confidences compare.

    def __init__(
        self, signature: Signature | str | None = None, *, kind: Kind | None = None, **config: Any
    ) -> None:
        super().__init__(self._completed(signatures.declared(signature, kind)), **config)
        for name in self.outputs.keys() & dir(dspy.Prediction):
            warn_once(f"prediction.{name} is a method of DSPy's. Read that output as prediction[{name!r}].")

    @property
    def outputs(self) -> dict[str, AnswerType]:
        return dict(template_of(self.signature).outputs)

    @property
    def task_signature(self) -> Signature:
        """The signature of the task that this program does: its own, without the fields that it added."""
        form = template_of(self.signature)
        fields = form.inputs | {name: self.signature.fields[name] for name in form.outputs}
        return signatures.as_declared(fields, self.signature.instructions, self.INSTRUCTIONS)

    @property
    def is_bare(self) -> bool:
        """Whether it is `question -> answer`, with the prompt of the papers."""
        return signatures.bare_kind(self.signature) is not None

    def signature_for_task(self, task: Signature) -> Signature:
        """Return the signature with which this program does a task whose answer is of another kind.

        Only a bare question of a stated kind is adapted. Any other program has the types that it declares.
        """
        if signatures.bare_kind(self.signature) not in answers.KINDS or list(task.output_fields) != [
            "answer"
        ]:
            return self.signature
        question = signature_for(None).delete("answer").with_instructions(self.signature.instructions)
        return self._completed(question.append("answer", task.fields["answer"]))

    def _completed(self, signature: Signature) -> Signature:
        return signatures.completed(signature, self.INSTRUCTIONS, reasons=self.REASONS)

    def _shown_demos(self, form: PromptTemplate, call: Call) -> list[Any]:
        def is_complete(demo: Mapping[str, Any]) -> bool:
            return bool(form.values_in(demo)) and (not self.REASONS or bool(demo.get(RATIONALE)))

        return self._complete_demos(call, list(form.outputs), is_complete)

    def _turns(self, form: PromptTemplate, call: Call) -> Iterator[tuple[str, str]]:
        """Yield the question and the reply of each demo."""
        conclusion = answer_format_for(form, call.inputs)
        for demo in self._shown_demos(form, call):
            rationale = str(demo[RATIONALE]).strip() if self.REASONS else ""
            yield form.question(demo), conclusion.shown(rationale, form.values_in(demo) or {})

    def _absences(
        self, call: Call, values: Values, surprise: NegativeLogLikelihood
    ) -> Generator[Ask, Reply, Values]:
        """Return None for each optional slot that the row has no value for, whatever the model gave."""
        form, absent = template_of(call.signature), dict[str, Any]()
        row = {name.replace("_", " "): text for name, text in form.shown(call.inputs).items()}
        instruction = "" if call.signature.instructions == self.INSTRUCTIONS else call.signature.instructions
        for slot in filter(is_asked_about, form.slots):
            if slot.name in values and values[slot.name] is None:
                continue
            # A plain `dspy.LM` may refuse to give log-probabilities, and would not be asked again without.
            scored = getattr(self.lm or dspy.settings.lm, "gives_logprobs", False)
            if not (yield from is_present(slot, row, instruction, surprise, scored=scored)):
                absent[slot.name] = None
        return absent

    def _settings(self) -> dict[str, Any]:
        kind = signatures.bare_kind(self.signature)
        if kind is None:
            return {"fields": signatures.dump_fields(self.signature)} | super()._settings()
        return {"kind": kind if kind in answers.KINDS else None} | super()._settings()

    @classmethod
    def _build(cls, settings: dict[str, Any], state: dict[str, Any], like: Any) -> Self:
        saved = state[HEADER]["settings"]
        is_typed = "fields" in saved
        signature = (
            signatures.load_fields(saved["fields"]) if is_typed else signature_for(part(saved, "kind"))
        )
        if like is not None and not like.is_bare:
            _check_same_fields(signature, like.signature)
            signature = like.signature  # It has the user's own Enums and models.
        program = super()._build(settings | {"signature": signature}, state, like)
        for name, answer_type in program.outputs.items():
            for demo in program.demos if answer_type.kind not in signatures.PLAIN_KINDS else ():
                if (value := answer_type.convert(demo.get(name))) is not None:
                    demo[name] = value
        return program


class CoT(_Typed):
    """Reason step by step, then answer: zero-shot without demos, and few-shot with them.

    >>> print(CoT(kind="number").prompt(question="What is 6 * 7?"))
    [user]
    Q: What is 6 * 7?
    A: Let's think step by step.

    A prediction has each output in its declared type, or None where the model gave none. It also has
    `rationale`, `confidence`, `cut_off`, the raw `reply`, and a thinking model's `thought`.

    Args:
        signature: a DSPy signature or its string. By default, `question -> answer`.
        kind: "number", "choice", "yes_no" or "text". By default each question and reply tells it.
        instructions: what to do with each row, in place of the signature's own.
        layout: demos as chat "turns", or as the paper's single "block".
        always_ask: ask for each output by its cue, even if the first reply marks it or is cut off.
        config: options for every request, such as `temperature`.
    """

    INSTRUCTIONS = "Reason step by step, then answer the question."
    REASONS = True
    OPENING = "A: Let's think step by step."
    MIDDLING_SURPRISE = 10.0
    SETTINGS = ("layout", "always_ask")

    def __init__(
        self,
        signature: Signature | str | None = None,
        *,
        kind: Kind | None = None,
        instructions: str | None = None,
        layout: Layout = "turns",
        always_ask: bool = False,
        **config: Any,
    ) -> None:
        super().__init__(signature, kind=kind, instructions=instructions, **config)
        if layout not in get_args(Layout):
            raise unknown("layout", str(layout), get_args(Layout))
        self.layout = layout
        self.always_ask = always_ask

    @property
    def requests(self) -> tuple[int, int]:
        slots = template_of(self.signature).slots
        return 1 + len(slots) * self.always_ask, 1 + _most_requests(slots)

    def _dialogue(self, call: Call) -> Dialogue:
        form = template_of(call.signature)
        ask = self._first_ask(form, call)
        reply = yield ask

        rationale, cut_off, surprise = self._reasoning_in(reply)
        conclusion = answer_format_for(form, call.inputs, rationale)
        values = {} if self.always_ask else conclusion.marked(rationale, cut_off=cut_off)
        raw = reply.text
        if rationale and (self.always_ask or conclusion.follows_cut_off or not cut_off):
            values |= yield from self._absences(call, values, surprise)
            greedy = replace(ask, options={"temperature": 0.0})
            for slot in [slot for slot in conclusion.slots if slot.name not in values]:
                cue, ending = yield from _fill(slot, values, conclusion, greedy, rationale)
                surprise.add(ending, first_sentence(ending.text))
                if type(values.get(slot.name)) in (int, float):
                    asked = f"{form.question(call.inputs)} {slot.name.replace('_', ' ')} {slot.description}"
                    mended = fix_decimal_point(values[slot.name], rationale, asked=asked, said=ending.text)
                    values[slot.name] = slot.type.convert(mended) or values[slot.name]
                raw = f"{raw}\n{cue} {ending.text}"
        rationale = f"{reply.thought}\n\n{rationale}".strip()
        return concluded(
            call, values, surprise, rationale=rationale, cut_off=cut_off, reply=raw, thought=reply.thought
        )

    def _reasoning_in(self, reply: Reply) -> tuple[str, bool, NegativeLogLikelihood]:
        """Return the first reply's own reasoning, whether that was cut off, and its surprise."""
        rationale = answers.trim_run_on(reply.text).strip()
        surprise = NegativeLogLikelihood(self.MIDDLING_SURPRISE)
        surprise.add(reply, rationale)
        # A model that ran on into a question of its own had finished with ours.
        return rationale, reply.cut_off and rationale == reply.text, surprise

    def _briefing(self, form: PromptTemplate) -> str:
        return form.briefing

    def _first_ask(self, form: PromptTemplate, call: Call) -> Ask:
        turns = [(f"{question}\n{self.OPENING}", said) for question, said in self._turns(form, call)]
        question, briefing = form.question(call.inputs), self._briefing(form)
        if self.layout == "turns":
            return Ask(self._chat(call, turns, f"{question}\n{self.OPENING}", briefing))
        # Left in the user's message, the cue is often all that a chat model says back.
        block = "".join(f"{asked} {said}\n\n" for asked, said in turns)
        return Ask(self._chat(call, [], f"{block}{question}", briefing), prefill=self.OPENING)


class Direct(_Typed):
    """Answer with no reasoning: the control that shows what reasoning adds. It takes `CoT`'s signatures."""

    INSTRUCTIONS = "Answer the question."
    REASONS = False
    MIDDLING_SURPRISE = 1.0

    @property
    def requests(self) -> tuple[int, int]:
        slots = template_of(self.signature).slots
        return len(slots), _most_requests(slots)

    def _dialogue(self, call: Call) -> Dialogue:
        form = template_of(call.signature)
        conclusion = answer_format_for(form, call.inputs)
        prompt = self._chat(call, self._turns(form, call), form.question(call.inputs), form.briefing)
        # Its only requests are cues, so its own options outrank their limits.
        ask = Ask(prompt, call.config)
        endings = []
        surprise = NegativeLogLikelihood(self.MIDDLING_SURPRISE)
        values = yield from self._absences(call, {}, surprise)
        cut_off = False
        for slot in [slot for slot in conclusion.slots if slot.name not in values]:
            _, ending = yield from _fill(slot, values, conclusion, ask, "")
            endings.append(ending.text)
            surprise.add(ending, first_sentence(ending.text))
            cut_off |= ending.cut_off and slot.name not in values
        return concluded(call, values, surprise, cut_off=cut_off, reply="\n".join(endings))


def _most_requests(slots: Sequence[AnswerField]) -> int:
    return len(slots) + sum(map(is_asked_about, slots))


def _fill(
    slot: AnswerField, values: Values, conclusion: AnswerFormat, ask: Ask, rationale: str
) -> Generator[Ask, Reply, tuple[str, Reply]]:
    """Ask for a slot by its cue, put what is read into `values`, and return the cue and its reply."""
    words = conclusion.cue(slot, rationale, values)
    reply = yield ask.followed_by(words, conclusion.limits(slot), slot.constraint)
    values |= conclusion.read(slot, reply)
    return words.rpartition("\n")[2], reply


def concluded(call: Call, values: Values, surprise: NegativeLogLikelihood, **remarks: Any) -> Outputs:
    """Return a prediction's outputs, and what it has beside them. A field of the user's keeps its name."""
    form = template_of(call.signature)
    row = form.shown(call.inputs)
    read = form.assembled(values | {slot.name: None for slot in form.slots if denied(slot, values, row)})
    remarks["confidence"] = surprise.confidence(answered=len(read) == len(form.outputs))
    taken = {*form.inputs, *form.outputs}
    return Outputs(form.outputs, read, {name: each for name, each in remarks.items() if name not in taken})


def _check_same_fields(saved: Signature, own: Signature) -> None:
    theirs, ours = (
        [
            *fields["inputs"],
            *((name, answers.outline(each["type"])) for name, each in fields["outputs"].items()),
        ]
        for fields in map(signatures.dump_fields, (saved, own))
    )
    if differing := [each for each in (*theirs, *ours) if each not in theirs or each not in ours]:
        name = differing[0] if isinstance(differing[0], str) else differing[0][0]
        raise InputError(
            f"The saved program and this one differ in the field {name!r}. "
            "Open the file with cotkit.load, or compile this program again."
        )
