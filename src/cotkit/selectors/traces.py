"""A trace is one call of a predictor: what it was asked, how it reasoned and what it answered.

A `Reasoner` is the predictor's side of that: it asks a trace's question again, or makes a demo of it.
"""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import cached_property, lru_cache
from hashlib import blake2b
from itertools import islice
from typing import Any

import dspy
from dspy.clients.requests import build_request
from pydantic import PydanticUserError, TypeAdapter, ValidationError

from cotkit import answers
from cotkit.answers import ANY, AnswerType, Outputs, as_json
from cotkit.decisions import plain_value
from cotkit.errors import InputError, OutageError
from cotkit.execution.rows import compile_outage
from cotkit.models import LM
from cotkit.programs import outputs_in, outputs_of
from cotkit.programs.label_sets import label_key
from cotkit.programs.module_outputs import reasoning_field
from cotkit.programs.predict import PlainPredict
from cotkit.programs.signatures import is_required_input
from cotkit.programs.voting import sampling

_NUMERIC = re.compile(r"\s*[-+]?[$€£]?\.?\d[\d,.]*(?:e[-+]\d+|/\d+)?%?(?: [a-z]+){0,2}\.?\s*")
_CLOSING = re.compile(r"(?:\n|\. )(The answer is [-$\d,.]{1,30})\Z")
_LONGEST_CLOSING = 50
_LIKELIEST = 20  # The labels whose probabilities a trace keeps.
_TEMPERATURE = 0.7  # Of a sampled reply.

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Trace:
    """One call of a predictor. Its values have their declared types, or are plain JSON once it was stored."""

    inputs: dict[str, Any]
    rationale: str
    outputs: dict[str, Any]  # All but the rationale.
    cut_off: bool = False
    wrong: bool = False  # By its gold, which a pool sees only if the user asks for that.
    borrowed: bool = False  # From a teacher or a file, so the student might answer otherwise.
    # Of a classifier's likeliest labels, or of an extractor's outputs. Neither has a rationale.
    probabilities: dict[str, float] | None = None
    absent: Sequence[str] = ()  # The outputs whose None means "there is none". Any other None is unread.

    @classmethod
    def of_call(
        cls, predictor: dspy.Predict, reasoning: str, inputs: Mapping[str, Any], prediction: Mapping[str, Any]
    ) -> "Trace":
        signature = predictor.signature
        rationale = str(prediction.get(reasoning) or "")
        # Chat templates drop the thoughts of earlier turns, so a demo keeps only the final part.
        if "thought" not in signature.output_fields:
            rationale = rationale.removeprefix(prediction.get("thought") or "")
        likeliest = islice(
            (prediction.get("probabilities") or prediction.get("confidences") or {}).items(), _LIKELIEST
        )
        return cls(
            {name: inputs[name] for name in signature.input_fields if inputs.get(name) is not None},
            answers.trim_run_on(rationale).strip(),
            {
                name: plain_value(prediction.get(name))
                for name in signature.output_fields
                if name != reasoning
            },
            bool(prediction.get("cut_off")),
            probabilities=None if reasoning else {label_key(label): chance for label, chance in likeliest},
            absent=tuple(outputs_in(prediction, outputs_of(predictor)).absent),
        )

    @classmethod
    def written(
        cls, inputs: dict[str, Any], example: Mapping[str, Any], types: Mapping[str, AnswerType]
    ) -> "Trace":
        """Return the trace of an example that has a `rationale`, with an output for each of `types`.

        A lone output is read from the rationale. The example's own value is used only if it is no number
        and the rationale marks no answer. Several outputs are all taken from the example.
        """
        rationale = answers.final_part(str(example.get("rationale") or ""))
        trace = cls(inputs, rationale, {}, borrowed=True)
        for name, declared in types.items():
            answer_type = declared.among(trace.choices)
            if len(types) > 1:
                trace.outputs[name] = answer_type.convert(example.get(name))
            else:
                given = example.get(name, example.get("answer"))
                trace.outputs[name] = _conclusion(rationale, answer_type, given)
        absent = Outputs.of(types, example).absent
        return replace(trace, outputs=trace.outputs | dict.fromkeys(absent), absent=tuple(absent))

    def dump(self) -> dict[str, Any]:
        """Return plain JSON, from which `Trace(**dumped)` makes a trace that gives the same demo."""
        plain = asdict(replace(self, inputs=as_json(self.inputs), outputs=as_json(self.outputs)))
        return {name: value for name, value in plain.items() if value not in (None, (), [])}

    def typed(self, types: Mapping[str, AnswerType]) -> Outputs:
        return Outputs.of(types, self.outputs, unread=types.keys() - self.absent)

    @property
    def question(self) -> str:
        shown = [value for name, value in self.inputs.items() if name != "choices"]
        return "\n".join([value if type(value) is str else str(as_json(value)) for value in shown])

    @property
    def choices(self) -> Sequence[str]:
        """The options that came as data, or else those that the question lists."""
        return self.inputs.get("choices") or answers.listed_choices(self.question)

    @property
    def answer(self) -> Any:
        """The output named "answer", or else the last."""
        return self.outputs.get("answer", next(reversed(self.outputs.values()), None))

    @property
    def fault(self) -> str | None:
        """Why this trace cannot be a demo, or None if it can. An unfinished one teaches not to finish."""
        missing = any(value in (None, "") and name not in self.absent for name, value in self.outputs.items())
        if self.cut_off:
            return "cut off"
        if self.wrong and not missing:
            return "with a wrong answer"
        if not self.rationale and self.probabilities is None:
            return "with no reasoning"
        return "with no answer" if missing else None

    @property
    def unsound(self) -> bool:
        """Whether the rationale alone shows a mistake: a false equation, or an option that it guesses."""
        return bool(answers.false_equations(self.rationale)) or any(
            answers.is_guess(self.rationale, output, self.choices) for output in self.outputs.values()
        )


@dataclass(frozen=True)
class Reasoner:
    """A predictor that gets demos, as a selector sees it."""

    predictor: dspy.Predict
    reasoning: str  # The output that holds the rationale; empty for a classifier, which has none.

    @property
    def lm(self) -> dspy.BaseLM | None:
        return self.predictor.lm or dspy.settings.lm

    @cached_property
    def types(self) -> dict[str, AnswerType]:
        """The type of each output that follows from the rationale."""
        known = outputs_of(self.predictor)
        outputs = self.predictor.signature.output_fields
        return {name: known.get(name, ANY) for name in outputs if name != self.reasoning}

    def with_demos(self, demos: list[dspy.Example]) -> "Reasoner":
        predictor = self.predictor.deepcopy()
        predictor.demos = demos
        return replace(self, predictor=predictor)

    def adapted(self, trace: Trace) -> Trace:
        """Return a trace in this predictor's names and types, whichever one wrote it."""
        signature = self.predictor.signature
        inputs = _as_fields(trace.inputs, signature.input_fields, self._required_inputs)
        outputs = {name: signature.output_fields[name] for name in self.types}
        required = [name for name, field in outputs.items() if field.is_required()]
        return replace(trace, inputs=inputs, outputs=_as_fields(trace.outputs, outputs, required))

    def demo(self, trace: Trace) -> dspy.Example:
        own = self.adapted(trace)
        reasoning = {self.reasoning: own.rationale} if self.reasoning else {}
        return dspy.Example({**own.inputs, **reasoning, **own.outputs, "augmented": True})

    def ask(self, trace: Trace, *, sampled: bool = False) -> Trace:
        """Put a trace's question again. A reply that cannot be parsed has no answer."""
        inputs = self.adapted(trace).inputs
        with sampling(self.predictor, 0, _TEMPERATURE) if sampled else nullcontext(self.predictor) as asked:
            try:
                prediction = asked(**inputs)
            except dspy.AdapterParseError:
                prediction = {}
        return Trace.of_call(self.predictor, self.reasoning, inputs, prediction)

    def agreement(self, first: Trace, second: Trace) -> list[bool]:
        """Return, for each output, whether two traces of one question give the same."""
        ours, theirs = (self.adapted(trace).typed(self.types) for trace in (first, second))
        return [ours.agrees(theirs, name) for name in self.types]

    def limit_tokens(self, tokens: int | None = None) -> None:
        """Drop the longest demos until the rest fit `tokens`: by default, half the room beside the reply."""
        budget = tokens or self._half_the_room()
        if budget is None:
            return

        def length(demo: dspy.Example) -> int:
            trace = Trace.of_call(self.predictor, self.reasoning, demo, demo)
            return len(trace.question + trace.rationale)

        demos = self.predictor.demos
        count = len(demos)
        while demos and (self.prompt_tokens() or 0) > budget:
            demos.remove(max(demos, key=length))
        if len(demos) < count:
            logger.warning(
                "Using %d demos, not %d, to keep them within %d tokens. Raise demo_tokens for more.",
                len(demos),
                count,
                budget,
            )

    def prompt_tokens(self) -> int | None:
        """Return the length of the prompt for empty inputs, or None if the model cannot count."""
        predictor, lm = self.predictor, self.lm
        if not isinstance(lm, LM):
            return None
        try:
            if isinstance(predictor, PlainPredict):
                return predictor.prompt_tokens(lm, **dict.fromkeys(self._required_inputs, ""))
            adapter = dspy.settings.adapter or dspy.XMLAdapter()
            prompt = adapter.format(predictor.signature, predictor.demos, {})
            return lm.count_tokens(build_request(lm, prompt, predictor.config))
        except OutageError as error:
            raise compile_outage(error) from error

    def _half_the_room(self) -> int | None:
        lm = self.lm
        if not (isinstance(lm, LM) and lm.backend.context_length):
            return None
        reply = (lm.kwargs | self.predictor.config).get("max_tokens") or 0
        return max(lm.backend.context_length - reply, 0) // 2

    @property
    def _required_inputs(self) -> list[str]:
        return [
            name for name, field in self.predictor.signature.input_fields.items() if is_required_input(field)
        ]


def reasoners_of(program: dspy.Module, named: str | None = None) -> dict[str, Reasoner]:
    """Return those of a program's predictors that reason, by name."""
    return {
        name: Reasoner(predictor, reasoning)
        for name, predictor in program.named_predictors()
        if (reasoning := reasoning_field(predictor, named))
    }


def question_key(question: str) -> str:
    """Return what two spellings of one question have in common.

    Seeded samples are drawn by its hash, so a wider rule would change the rows of every stored run.
    """
    return " ".join(question.casefold().split())


def shuffled(traces: Iterable[Trace], seed: int) -> list[Trace]:
    return sorted(traces, key=lambda trace: shuffle_key(trace, seed))


def shuffle_key(trace: Trace, seed: int) -> bytes:
    """Return a key for an order that depends on the seed, and not on the pool's order or its storing."""
    return blake2b(ascii((seed, trace.question, trace.rationale, as_json(trace.answer))).encode()).digest()


def count_numeric(traces: Iterable[Trace]) -> int:
    """Count the answers that are numbers. Other programs give theirs as text, and often with a unit."""
    answers = Counter(str(as_json(trace.answer)) for trace in traces)
    return sum(count for answer, count in answers.items() if _NUMERIC.fullmatch(answer))


def _conclusion(rationale: str, answer_type: AnswerType, given: Any) -> Any:
    # The last mark decides, and reading a whole rationale takes longer than all else that selection does.
    may_be_number = answer_type.is_number or answer_type.is_free_text
    closing = may_be_number and _CLOSING.search(rationale[-_LONGEST_CLOSING:])
    if closing and (number := _closing_number(closing[1], answer_type)) is not None:
        return number
    answer_type = answer_type.settled_by(rationale)
    # A rationale always shows its number, but it can end with no word for yes, no or a label.
    if given is None or answer_type.is_number or answer_type.read_marked(rationale) is not None:
        return answer_type.read(rationale)
    return answer_type.convert(given)


@lru_cache(maxsize=8192)
def _closing_number(sentence: str, answer_type: AnswerType) -> float | None:
    value = answer_type.read_marked(sentence)
    return value if isinstance(value, int | float) else None


def _as_fields(values: dict[str, Any], fields: Mapping[str, Any], needed: list[str]) -> dict[str, Any]:
    """Return the values in the fields' types. A lone value of another name fills a lone missing field."""
    fitting = {name: value for name, value in values.items() if name in fields}
    missing = [name for name in needed if name not in values]
    spare = [value for name, value in values.items() if name not in fields and name != "choices"]
    if len(missing) == len(spare) == 1:
        fitting = {missing[0]: spare[0], **fitting}
    elif missing:
        raise InputError(
            f"The pool's traces have the fields {list(values)}, and the predictor needs {missing}. "
            "Write the pool with a program that has the same fields."
        )
    return {name: _typed(value, fields[name].annotation) for name, value in fitting.items()}


def _typed(value: Any, annotation: Any) -> Any:
    """Return the Enum, date or model of which `value` is the stored JSON. Any other stays as it is."""
    try:
        typed = TypeAdapter(annotation).validate_python(value, by_name=True)
    except (PydanticUserError, ValidationError):
        return value
    return typed if json.dumps(as_json(typed)) == json.dumps(as_json(value)) else value
