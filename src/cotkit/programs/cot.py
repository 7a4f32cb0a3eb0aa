"""Chain-of-thought prompting, after Kojima et al. (2022) and Wei et al. (2022), for any signature."""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self, get_args

import dspy

from cotkit import answers
from cotkit.answers import AnswerType, Kind, Outputs
from cotkit.answers.arithmetic import fix_decimal_point
from cotkit.answers.replies import first_sentence
from cotkit.data import signature_for
from cotkit.errors import unknown
from cotkit.programs import signatures
from cotkit.programs.adapter import Ask, Call, Dialogue, Reply
from cotkit.programs.answer_formats import AnswerFormat, answer_format_for
from cotkit.programs.logprobs import NegativeLogLikelihood
from cotkit.programs.predict import PlainPredict, warn_once
from cotkit.programs.presence import (
    ask_if_present,
    needs_presence_check,
    overlooked,
    ruled_out,
    without_denials,
)
from cotkit.programs.saving import HEADER, part
from cotkit.programs.signatures import RATIONALE, Signature
from cotkit.programs.templates import AnswerField, PromptTemplate, Values, template_of

Layout = Literal["turns", "block"]


class _Typed(PlainPredict):
    """A program whose signature is the user's."""

    REASONS: ClassVar[bool]
    TYPICAL_NLL: ClassVar[float]  # Nearly that of a usual reply, so that programs' confidences compare.

    def __init__(
        self, signature: Signature | str | None = None, *, kind: Kind | None = None, **config: Any
    ) -> None:
        super().__init__(self._with_program_fields(signatures.from_arguments(signature, kind)), **config)
        for name in self.outputs.keys() & dir(dspy.Prediction):
            warn_once(f"prediction.{name} is a method of DSPy's. Read that output as prediction[{name!r}].")

    @property
    def outputs(self) -> dict[str, AnswerType]:
        return dict(template_of(self.signature).outputs)

    @property
    def task_signature(self) -> Signature:
        """The signature of the task that this program does: its own, without the fields that it added."""
        template = template_of(self.signature)
        fields = template.inputs | {name: self.signature.fields[name] for name in template.outputs}
        task = signatures.without_program_text(fields, self.signature.instructions, self.INSTRUCTIONS)
        if name := signatures.reasoning_output(self.signature):
            note = signatures.description(self.signature.fields[RATIONALE])
            return task.prepend(name, dspy.OutputField(desc=note or f"${{{name}}}"), dspy.Reasoning)
        return task

    @property
    def is_bare(self) -> bool:
        """Whether it is `question -> answer`, with the prompt of the papers."""
        return signatures.bare_kind(self.signature) is not None

    def signature_for_task(self, task: Signature) -> Signature:
        """Return the signature with which this program does a task whose answer is of another kind.

        Only a bare question of a stated kind is adapted. Any other program has the types that it declares.
        """
        has_stated_kind = signatures.bare_kind(self.signature) in answers.KINDS
        if not has_stated_kind or list(task.output_fields) != ["answer"]:
            return self.signature
        question = signature_for(None).delete("answer").with_instructions(self.signature.instructions)
        return self._with_program_fields(question.append("answer", task.fields["answer"]))

    def _with_program_fields(self, signature: Signature) -> Signature:
        return signatures.with_program_fields(signature, self.INSTRUCTIONS, reasons=self.REASONS)

    def _shown_demos(self, template: PromptTemplate, call: Call) -> list[Any]:
        def is_complete(demo: Mapping[str, Any]) -> bool:
            return bool(template.demo_values(demo)) and (not self.REASONS or bool(demo.get(RATIONALE)))

        if name := signatures.reasoning_output(call.signature):
            call = replace(call, demos=[{RATIONALE: demo.get(name), **demo} for demo in call.demos])
        return self._complete_demos(call, list(template.outputs), is_complete)

    def _turns(self, template: PromptTemplate, call: Call) -> Iterator[tuple[str, str]]:
        """Yield the question and the reply of each demo."""
        answer_format = answer_format_for(template, call.inputs)
        for demo in self._shown_demos(template, call):
            rationale = str(demo[RATIONALE]).strip() if self.REASONS else ""
            yield template.question(demo), answer_format.write(rationale, template.demo_values(demo) or {})

    def _presence(self, call: Call, nll: NegativeLogLikelihood) -> Generator[Ask, Reply, dict[str, float]]:
        """Return, for each optional field, the log-odds that the row has a value for it."""
        template, log_odds = template_of(call.signature), {}
        row = {name.replace("_", " "): text for name, text in template.input_texts(call.inputs).items()}
        instruction = self._instruction(call)
        for field in filter(needs_presence_check, template.fields):
            # A plain `dspy.LM` may refuse to give log-probabilities, and would not be asked again without.
            scored = getattr(self.lm or dspy.settings.lm, "gives_logprobs", False)
            log_odds[field.name] = yield from ask_if_present(field, row, instruction, nll, scored=scored)
        return log_odds

    def _settings(self) -> dict[str, Any]:
        kind = signatures.bare_kind(self.signature)
        if kind is None:
            return {"fields": signatures.dump_fields(self.signature)} | super()._settings()
        return {"kind": kind if kind in answers.KINDS else None} | super()._settings()

    @classmethod
    def _build(cls, settings: dict[str, Any], state: dict[str, Any], like: Any) -> Self:
        saved = state[HEADER]["settings"]
        if "fields" in saved:
            signature = signatures.load_fields(saved["fields"])
        else:
            signature = signature_for(part(saved, "kind"))
        if like is not None and not like.is_bare:
            signatures.check_same_fields(signature, like.task_signature)
            signature = like.signature  # It has the user's own Enums and models.
        program = super()._build(settings | {"signature": signature}, state, like)
        for name, answer_type in program.outputs.items():
            for demo in () if answer_type.is_bare else program.demos:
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
    TYPICAL_NLL = 10.0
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
        fields = template_of(self.signature).fields
        checks = sum(map(needs_presence_check, fields))
        cues = len(fields) - checks if self.always_ask else 0
        return 1 + checks + cues, 1 + len(fields) + 2 * checks

    def _dialogue(self, call: Call) -> Dialogue:
        template = template_of(call.signature)
        ask = self._first_ask(template, call)
        reply = yield ask

        rationale, cut_off, nll = self._reasoning_in(reply)
        answer_format = answer_format_for(template, call.inputs, rationale)
        values = {} if self.always_ask else answer_format.read_marked(rationale, cut_off=cut_off)
        raw = reply.text
        if rationale and (self.always_ask or answer_format.follows_cut_off or not cut_off):
            presence = yield from self._presence(call, nll)
            values |= ruled_out(presence)
            greedy = replace(ask, options={"temperature": 0.0})
            for field in [field for field in answer_format.fields if field.name not in values]:
                cue, ending = yield from _fill(field, values, answer_format, greedy, rationale)
                nll.add(ending, first_sentence(ending.text))
                if type(values.get(field.name)) in (int, float):
                    wanted = f"{field.name.replace('_', ' ')} {field.description}"
                    asked = f"{template.question(call.inputs)} {wanted}"
                    mended = fix_decimal_point(values[field.name], rationale, asked=asked, said=ending.text)
                    values[field.name] = field.type.convert(mended) or values[field.name]
                raw = f"{raw}\n{cue} {ending.text}"
            values = without_denials(template.fields, values, template.input_texts(call.inputs))
            for field in overlooked(answer_format.fields, values, presence):
                # With neither the reasoning nor the offer of null, which would both bring the null back.
                cue = answer_format.cue(replace(field, optional=False), "", {})
                ending = yield greedy.followed_by(cue, answer_format.limits(field), field.constraint)
                values |= answer_format.read(field, ending)
                nll.add(ending, first_sentence(ending.text))
                raw = f"{raw}\n{field.name}: {ending.text}"
        rationale = f"{reply.thought}\n\n{rationale}".strip()
        return assemble_outputs(
            call, values, nll, rationale=rationale, cut_off=cut_off, reply=raw, thought=reply.thought
        )

    def _reasoning_in(self, reply: Reply) -> tuple[str, bool, NegativeLogLikelihood]:
        """Return the first reply's own reasoning, whether that was cut off, and how unlikely it was."""
        rationale = answers.trim_run_on(reply.text).strip()
        nll = NegativeLogLikelihood(self.TYPICAL_NLL)
        nll.add(reply, rationale)
        # A model that ran on into a question of its own had finished with ours.
        return rationale, reply.cut_off and rationale == reply.text, nll

    def _field_description(self, template: PromptTemplate) -> str:
        return template.field_description

    def _first_ask(self, template: PromptTemplate, call: Call) -> Ask:
        turns = [(f"{question}\n{self.OPENING}", said) for question, said in self._turns(template, call)]
        question, field_description = template.question(call.inputs), self._field_description(template)
        if self.layout == "turns":
            return Ask(self._chat(call, turns, f"{question}\n{self.OPENING}", field_description))
        # Left in the user's message, the cue is often all that a chat model says back.
        block = "".join(f"{asked} {said}\n\n" for asked, said in turns)
        return Ask(self._chat(call, [], f"{block}{question}", field_description), prefill=self.OPENING)


class Direct(_Typed):
    """Answer with no reasoning: the control that shows what reasoning adds. It takes `CoT`'s signatures."""

    INSTRUCTIONS = "Answer the question."
    REASONS = False
    TYPICAL_NLL = 1.0

    @property
    def requests(self) -> tuple[int, int]:
        fields = template_of(self.signature).fields
        return len(fields), len(fields) + sum(map(needs_presence_check, fields))

    def _dialogue(self, call: Call) -> Dialogue:
        template = template_of(call.signature)
        answer_format = answer_format_for(template, call.inputs)
        turns, question = self._turns(template, call), template.question(call.inputs)
        prompt = self._chat(call, turns, question, template.field_description)
        # Its only requests are cues, so its own options outrank their limits.
        ask = Ask(prompt, call.config)
        endings = []
        nll = NegativeLogLikelihood(self.TYPICAL_NLL)
        values = ruled_out((yield from self._presence(call, nll)))
        cut_off = False
        for field in [field for field in answer_format.fields if field.name not in values]:
            _, ending = yield from _fill(field, values, answer_format, ask, "")
            endings.append(ending.text)
            nll.add(ending, first_sentence(ending.text))
            cut_off |= ending.cut_off and field.name not in values
        return assemble_outputs(call, values, nll, cut_off=cut_off, reply="\n".join(endings))


def _fill(
    field: AnswerField, values: Values, answer_format: AnswerFormat, ask: Ask, rationale: str
) -> Generator[Ask, Reply, tuple[str, Reply]]:
    """Ask for a field by its cue, put what is read into `values`, and return the cue and its reply."""
    words = answer_format.cue(field, rationale, values)
    reply = yield ask.followed_by(words, answer_format.limits(field), field.constraint)
    values |= answer_format.read(field, reply)
    return words.rpartition("\n")[2], reply


def assemble_outputs(call: Call, values: Values, nll: NegativeLogLikelihood, **remarks: Any) -> Outputs:
    """Return a prediction's outputs, and what it has beside them. A field of the user's keeps its name."""
    template = template_of(call.signature)
    read = template.assemble(without_denials(template.fields, values, template.input_texts(call.inputs)))
    remarks["confidence"] = nll.confidence(answered=len(read) == len(template.outputs))
    if name := signatures.reasoning_output(call.signature):
        remarks[name] = dspy.Reasoning(content=remarks[RATIONALE])
    taken = {*template.inputs, *template.outputs}
    beside = {name: each for name, each in remarks.items() if name not in taken}
    return Outputs(template.outputs, read, beside)
