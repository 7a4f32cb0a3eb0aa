"""Chain-of-thought prompting, after Kojima et al. (2022) and Wei et al. (2022), for any signature."""

import math
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, Self, get_args

import dspy

from cotkit import answers
from cotkit.answers import AnswerType, Kind, Outputs
from cotkit.answers.arithmetic import fix_decimal_point
from cotkit.answers.replies import first_sentence
from cotkit.answers.types import Label, Text, YesNo
from cotkit.data import signature_for
from cotkit.errors import unknown
from cotkit.programs import signatures
from cotkit.programs.adapter import Ask, Call, Dialogue, Reply, Turn, chat
from cotkit.programs.closed_questions import IS_GIVEN, ask_yes_or_no, spaced_words
from cotkit.programs.predict import PlainPredict, warn_once
from cotkit.programs.saving import HEADER, part
from cotkit.programs.signatures import RATIONALE, Signature, reasoning_output
from cotkit.programs.templates import AnswerField, AnswerFormat, Values, template_of

# Log-odds of Yes. Where the model doubts, what it writes for the field stands.
_ABSENT_BELOW = -0.25
# From here a Yes outweighs a null of the model's own, as it may have reasoned itself out of a plain value.
_PRESENT_FROM = 0.25
_LONGEST_DENIAL = 200
_NEGATION = re.compile(r"\b(?:no|not|none|cannot)\b|n['’]t\b", re.IGNORECASE)

DemoLayout = Literal["turns", "block"]


class PartialAnswer:
    """Collects a row's `values` from the replies, and how unlikely those replies were.

    The confidence is m / (m + s), where s is minus the log-probability of all the replies, and m is that of a
    typical row. A total ranks rows better than the mean for a token, as each further step is one more chance
    to slip. It is 0 with no answer, and None if a reply has no log-probabilities.
    """

    def __init__(self, call: Call, typical_nll: float) -> None:
        self.values: Values = {}
        self._call = call
        self._texts = call.template.input_texts(call.inputs)
        self._typical_nll = typical_nll
        self._nlls: list[float | None] = []
        self._surely_present: set[str] = set()

    def count(self, reply: Reply, used: str) -> None:
        """Count a reply up to the end of `used`. What the model ran on with says nothing of its answer."""
        tokens = list(reply.logprobs)
        unused = len(reply.text.partition(used)[2]) if used else 0
        while len(tokens) > 1 and 0 < len(tokens[-1].token) <= unused:  # From the end: a thought comes first.
            unused -= len(tokens.pop().token)
        if tokens or reply.text:
            self._nlls.append(sum(-each.logprob for each in tokens if each.logprob < 0) if tokens else None)

    def check_presence(self, instruction: str) -> Generator[Ask, Reply, None]:
        """Ask of each optional field whether the row has a value for it. After a No it is absent."""
        for field in filter(needs_presence_check, self._call.template.fields):
            prompt = IS_GIVEN.prompt(field, self._texts, instruction)
            log_odds = yield from ask_yes_or_no(prompt, scored=self._call.gives_logprobs)
            if log_odds is None:
                continue
            if math.isfinite(log_odds):  # The likelier of the two words counts as a reply.
                self._nlls.append(math.log1p(math.exp(-abs(log_odds))))
            if log_odds < _ABSENT_BELOW:
                self.values[field.name] = None
            elif log_odds >= _PRESENT_FROM:
                self._surely_present.add(field.name)

    def fill(
        self, field: AnswerField, answer_format: AnswerFormat, ask: Ask, cue: str
    ) -> Generator[Ask, Reply, Reply]:
        """Have the model go on from a field's cue, and keep the value that it gives."""
        reply = yield ask.followed_by(cue, answer_format.limits(field), field.constraint)
        self.values |= answer_format.read(field, reply)
        self.count(reply, first_sentence(reply.text))
        return reply

    def missing(self, fields: Sequence[AnswerField]) -> list[AnswerField]:
        return [field for field in fields if field.name not in self.values]

    def drop_denials(self) -> None:
        """Make a text absent if it only says, in the model's own words, that there is no value."""
        for field in self._call.template.fields:
            if _is_denial(field, self.values.get(field.name), self._texts):
                self.values[field.name] = None

    def overlooked(self, fields: Sequence[AnswerField]) -> list[AnswerField]:
        """Return the fields that the model called absent, though the row most likely has them."""
        absent = {name for name, value in self.values.items() if value is None}
        return [field for field in fields if field.name in absent & self._surely_present]

    def outputs(self, **remarks: Any) -> Outputs:
        self.drop_denials()
        template = self._call.template
        read = template.assemble(self.values)
        remarks["confidence"] = self._confidence(answered=len(read) == len(template.outputs))
        if name := reasoning_output(self._call.signature):
            remarks[name] = dspy.Reasoning(content=remarks[RATIONALE])
        return template.result(read, **remarks)

    def _confidence(self, *, answered: bool) -> float | None:
        if None in self._nlls or not self._nlls:
            return None
        total = sum(filter(None, self._nlls))
        return round(self._typical_nll / (self._typical_nll + total), 4) if answered else 0.0


def needs_presence_check(field: AnswerField) -> bool:
    """A label or a verdict is judged, not given, so models deny that it is there. Its cue offers null."""
    return field.optional and not isinstance(field.type, Label | YesNo)


def _is_denial(field: AnswerField, text: Any, row: Mapping[str, str]) -> bool:
    """Say whether the text that was read for a field speaks of the field, and is no value of it.

    >>> from cotkit.answers import answer_type
    >>> field = AnswerField("date", answer_type(str), True, "the day of the visit")
    >>> row = {"message": "Not on Monday."}
    >>> texts = ("The day of the visit", "The message gives no date.", "Not on Monday", "not before 3 May")
    >>> [_is_denial(field, text, row) for text in texts]
    [True, True, False, False]
    """
    if not (field.optional and isinstance(field.type, Text) and text and len(text) <= _LONGEST_DENIAL):
        return False
    said, name = spaced_words(text), spaced_words(field.name.rpartition(".")[2])
    if any(said in spaced_words(each) for each in row.values()):
        return False
    subjects = {name, *filter(str.strip, [spaced_words(field.description)])}
    return said in subjects or bool(_NEGATION.search(text) and any(each in said for each in subjects))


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

    def _shown_demos(self, call: Call) -> list[Any]:
        def is_complete(demo: Mapping[str, Any]) -> bool:
            return bool(call.template.demo_values(demo)) and (not self.REASONS or bool(demo.get(RATIONALE)))

        if name := signatures.reasoning_output(call.signature):
            call = replace(call, demos=[{RATIONALE: demo.get(name), **demo} for demo in call.demos])
        return self._complete_demos(call, list(call.template.outputs), is_complete)

    def _turns(self, call: Call) -> Iterator[Turn]:
        """Yield the question and the reply of each demo."""
        template, answer_format = call.template, call.template.answer_format(call.inputs)
        for demo in self._shown_demos(call):
            rationale = str(demo[RATIONALE]).strip() if self.REASONS else ""
            yield template.question(demo), answer_format.write(rationale, template.demo_values(demo) or {})

    def _settings(self) -> dict[str, Any]:
        """A bare question is saved as its "kind", and any other signature as its "fields"."""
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

    Each output that the reasoning does not give is asked for by a cue, which continues the model's own reply.
    If the reasoning is cut off, a lone `answer` is None unless a finished sentence gave it, and other outputs
    are still asked for. An output named `rationale`, or typed as `dspy.Reasoning`, is the reasoning itself.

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
        layout: DemoLayout = "turns",
        always_ask: bool = False,
        **config: Any,
    ) -> None:
        super().__init__(signature, kind=kind, instructions=instructions, **config)
        if layout not in get_args(DemoLayout):
            raise unknown("layout", str(layout), get_args(DemoLayout))
        self.layout = layout
        self.always_ask = always_ask

    @property
    def requests(self) -> tuple[int, int]:
        fields = template_of(self.signature).fields
        checks = sum(map(needs_presence_check, fields))
        cues = len(fields) - checks if self.always_ask else 0
        return 1 + checks + cues, 1 + len(fields) + 2 * checks

    def _dialogue(self, call: Call) -> Dialogue:
        ask, answer = self._first_ask(call), PartialAnswer(call, self.TYPICAL_NLL)
        reply = yield ask

        rationale, cut_off = self._reasoning_in(reply, answer)
        answer_format, said = call.template.answer_format(call.inputs, rationale), [reply.text]
        if not self.always_ask:
            answer.values = answer_format.read_marked(rationale, cut_off=cut_off)
        if rationale and (self.always_ask or answer_format.follows_cut_off or not cut_off):
            yield from answer.check_presence(self._instruction(call))
            greedy = replace(ask, options={"temperature": 0.0})
            said += yield from _ask_for_the_rest(call, answer, answer_format, greedy, rationale)
        rationale, raw = f"{reply.thought}\n\n{rationale}".strip(), "\n".join(said)
        return answer.outputs(rationale=rationale, cut_off=cut_off, reply=raw, thought=reply.thought)

    def _reasoning_in(self, reply: Reply, answer: PartialAnswer) -> tuple[str, bool]:
        """Count the first reply, and return its own reasoning, and whether that was cut off."""
        rationale = answers.trim_run_on(reply.text).strip()
        answer.count(reply, rationale)
        # A model that ran on into a question of its own had finished with ours.
        return rationale, reply.cut_off and rationale == reply.text

    def _field_description(self, call: Call) -> str:
        return call.template.field_description

    def _first_ask(self, call: Call) -> Ask:
        turns = [(f"{question}\n{self.OPENING}", said) for question, said in self._turns(call)]
        question = call.template.question(call.inputs)
        system = self._instruction(call), self._field_description(call)
        if self.layout == "turns":
            return Ask(chat(turns, f"{question}\n{self.OPENING}", *system))
        # Left in the user's message, the cue is often all that a chat model says back.
        block = "".join(f"{asked} {said}\n\n" for asked, said in turns)
        return Ask(chat([], f"{block}{question}", *system), prefill=self.OPENING)


def _ask_for_the_rest(
    call: Call, answer: PartialAnswer, answer_format: AnswerFormat, ask: Ask, rationale: str
) -> Generator[Ask, Reply, list[str]]:
    """Cue each field that the reasoning has not given. Return a line for each cue, with the reply to it."""
    lines = []
    for field in answer.missing(answer_format.fields):
        cue = answer_format.cue(field, rationale, answer.values)
        ending = yield from answer.fill(field, answer_format, ask, cue)
        value: Any = answer.values.get(field.name)
        if type(value) in (int, float):
            wanted = f"{field.name.replace('_', ' ')} {field.description}"
            asked = f"{call.template.question(call.inputs)} {wanted}"
            mended = fix_decimal_point(value, rationale, asked=asked, said=ending.text)
            answer.values[field.name] = field.type.convert(mended) or value
        last_line = cue.rpartition("\n")[2]
        lines.append(f"{last_line} {ending.text}")
    answer.drop_denials()
    for field in answer.overlooked(answer_format.fields):
        # With neither the reasoning nor the offer of null, which would both bring the null back.
        cue = answer_format.cue(replace(field, optional=False), "", {})
        ending = yield from answer.fill(field, answer_format, ask, cue)
        lines.append(f"{field.name}: {ending.text}")
    return lines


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
        template, answer = call.template, PartialAnswer(call, self.TYPICAL_NLL)
        answer_format, instruction = template.answer_format(call.inputs), self._instruction(call)
        question = template.question(call.inputs)
        prompt = chat(self._turns(call), question, instruction, template.field_description)
        # Its only requests are cues, so its own options outrank their limits.
        ask = Ask(prompt, call.config)
        yield from answer.check_presence(instruction)
        said, cut_off = [], False
        for field in answer.missing(answer_format.fields):
            cue = answer_format.cue(field, "", answer.values)
            ending = yield from answer.fill(field, answer_format, ask, cue)
            said.append(ending.text)
            cut_off |= ending.cut_off and field.name not in answer.values
        return answer.outputs(cut_off=cut_off, reply="\n".join(said))
