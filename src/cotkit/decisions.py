"""Translate DSPy's decisions, `Choice`, `Noul` and `Score`, to and from plain labels.

They are experimental in DSPy, so this is the one module that knows their names, their requests and their
replies. To the rest of cotkit a `Choice` is a `Literal`, a `Noul` a `bool`, and a `Score` an `IntEnum` of its
levels. DSPy is imported where it is first needed, as reading a run folder needs none of it.
"""

import json
import logging
import re
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, lru_cache
from math import isclose
from typing import Annotated, Any, Literal, Self, get_args

from pydantic.fields import FieldInfo

from cotkit.errors import InputError

logger = logging.getLogger(__name__)

Probabilities = Mapping[Any, float]  # By plain label.

_MOST_LEVELS = 10  # DSPy's limit, which it reports only at a call.
_INPUT_HEADING = re.compile(r"^\d+\. `(\w+)` \(.*?\): ?", re.MULTILINE)


@dataclass(frozen=True)
class Decision:
    """The question that one of DSPy's types asks.

    >>> import dspy
    >>> from dspy.experimental import Score
    >>> signature = dspy.make_signature({"grade": (Score["poor", "good"], dspy.OutputField())})
    >>> list(Decision.of(signature.fields["grade"]).annotation)
    [<Level.poor: 0>, <Level.good: 1>]
    """

    kind: str  # "choice", "noul" or "score".
    values: tuple[Any, ...]  # A Score's are the numbers of its levels.
    criteria: tuple[str, ...]  # What each value means, if that is said.

    @classmethod
    def of(cls, field: FieldInfo, *, tuned: bool = False) -> Self | None:
        """Return the decision that an output declares. A `bool` or a `Literal` is one once it is `tuned`."""
        if not (tuned or any(map(_is_decision_type, (field.annotation, *field.metadata)))):
            return None
        from dspy.adapters.types.decision import Noul, Score, decision_type

        if not (declared := decision_type(field)):
            return None
        if issubclass(declared, Noul | Score):
            return cls._asking("noul" if issubclass(declared, Noul) else "score", declared.criteria())
        values = get_args(declared.model_fields["value"].annotation)
        return cls("choice", values, _as_lines(declared.criteria().values()))

    @classmethod
    def _asking(cls, kind: str, criteria: Any) -> Self:
        """Read criteria as a request has them, where the values of a Choice have become text."""
        if kind == "noul":
            return cls(kind, (True, False), _as_lines(map((criteria or {}).get, ("true", "false"))))
        if kind == "choice":
            values = tuple(None if name == "None" else name for name in criteria)
            return cls(kind, values, _as_lines(criteria.values()))
        if len(criteria) > _MOST_LEVELS:
            raise InputError(f"A Score has {len(criteria)} levels. DSPy takes {_MOST_LEVELS}, so merge some.")
        return cls(kind, tuple(range(len(criteria))), _as_lines(criteria))

    @property
    def annotation(self) -> Any:
        """The plain type that has the same values."""
        if self.kind == "score":
            return _levels(self._names)
        return bool if self.kind == "noul" else Literal[self.values]

    def described(self, question: str) -> str:
        """Return an output's description, followed by a line for each label that has criteria."""
        texts = zip(self._names, self.criteria, strict=True)
        lines = [f"{name}: {text}" for name, text in texts if text not in ("", name)]
        return "\n".join(filter(None, [question, *lines]))

    def evidence(self, label: Any, probabilities: Probabilities | None) -> dict[str, Any]:
        """Return what DSPy makes a decision from.

        A label that was read from words is twice as likely as each other, as `Classify` has it. A Score is a
        mean, which that would pull to the middle, so there such a level has all the probability.
        """
        from_words = {each: (1 + (each == label)) / (len(self.values) + 1) for each in self.values}
        chances = probabilities or from_words
        if self.kind == "noul":
            return {"noul": chances[True]}
        is_from_words = all(isclose(chances.get(each, 0), from_words[each]) for each in self.values)
        shares = {label: 1.0} if self.kind == "score" and is_from_words else chances
        return {
            "probabilities": {str(each): shares.get(each, 0.0) for each in self.values},
            "confidence": max(chances.values()),
        }

    @property
    def _names(self) -> tuple[str, ...]:
        """What a model writes for each value. A level's own words tell it more than the level's number."""
        if self.kind != "score":
            return ("Yes", "No") if self.kind == "noul" else tuple(map(str, self.values))
        # A bare number would be taken for that of another level, and an Enum keeps "mro" for itself.
        are_names = all(re.match(r"(?!mro$)(?:\d[\d .-]*)?[^\W\d_]", each) for each in self.criteria)
        if are_names and len(set(self.criteria)) == len(self.criteria):
            return self.criteria
        return tuple(f"level {number}" for number in self.values)


def with_criteria(field: FieldInfo, description: str) -> str:
    """Return an output's description, with the criteria of its decision if it is one."""
    return decision.described(description) if (decision := Decision.of(field)) else description


def plain_annotation(field: FieldInfo) -> Any:
    """Return an output's annotation, or the plain one that stands for it if it is a decision."""
    return decision.annotation if (decision := Decision.of(field)) else field.annotation


def plain_value(value: Any) -> Any:
    """Return the label of a decision, which for a Score is its level. Anything else is itself."""
    return stored_label(value.model_dump()) if _is_decision_type(type(value)) else value


def stored_label(value: Any) -> Any:
    """Return the label in a decision's JSON, as a saved demo has it. Anything else is itself.

    >>> stored_label({"value": 1.7, "level": 2, "confidence": 0.8}), stored_label("billing")
    (2, 'billing')
    """
    is_decision = isinstance(value, dict) and {"value", "confidence"} <= value.keys()
    return value.get("level", value["value"]) if is_decision else value


def dump_annotation(field: FieldInfo) -> dict[str, Any] | None:
    """Return JSON from which `load_annotation` rebuilds an output's type, if that is a decision."""
    if not (decision := Decision.of(field)):
        return None
    options = [list(pair) for pair in zip(decision.values, decision.criteria, strict=True)]
    return {"kind": decision.kind, "options": options, "plain": not _is_decision_type(field.annotation)}


def load_annotation(dumped: Mapping[str, Any]) -> Any:
    from dspy.experimental import Choice, Noul, Score

    options = tuple(map(tuple, dumped["options"]))
    decision = Decision(dumped["kind"], *zip(*options, strict=True))
    if decision.kind == "noul":
        described = tuple(option for option in options if option[1])
        declared = Noul[described] if described else Noul
    else:
        declared = Score[decision.criteria] if decision.kind == "score" else Choice[options]
    return Annotated[decision.annotation, declared] if dumped["plain"] else declared


# cotkit's own programs read plain labels, and hand them back in the declared types.


class DecidingAdapter:
    """An adapter that sees to decisions itself, so DSPy does not ask the model to write probabilities out."""

    def with_decisions(self, fields: Mapping[str, Any]) -> Self:
        if reworded := [name for name, each in fields.items() if each.keys() & {"criteria", "instructions"}]:
            raise InputError(
                f"cotkit's programs take the question and the criteria of {reworded[0]!r} from their "
                "signature. Put them there, or use dspy.Predict."
            )
        return self


def decisions_of(predictor: Any) -> dict[str, Decision]:
    """Return a predictor's decisions by output: those that it declares, and those that `ReAnchor` tunes."""
    import dspy

    if not isinstance(predictor, dspy.Predict):
        return {}
    outputs = predictor.signature.output_fields.items()
    found = {name: Decision.of(field, tuned=name in predictor.fields) for name, field in outputs}
    return {name: decision for name, decision in found.items() if decision}


def decided(predictor: Any, evidence: Mapping[str, Any]) -> Any:
    """Return a predictor's one output as DSPy decides it, with its threshold, cuts or weights.

    DSPy also shows the evidence to `ReAnchor`, which fits those to it.
    """
    import dspy
    from dspy.adapters.decision import DecisionAdapter
    from dspy.adapters.decision_state import DecisionState

    [name] = predictor.signature.output_fields
    # DSPy insists on a question, though none is sent from here.
    tuning = predictor.fields.get(name, {}) | {"instructions": name}
    state = DecisionState(predictor.signature, {name: tuning})
    adapter = DecisionAdapter(lambda _lm, **_request: [{name: evidence}], state, system_one=False)
    with dspy.context(send_stream=None):
        [outputs] = adapter(None, {}, predictor.signature, [], {})
    return outputs[name]


def stated(field: FieldInfo, label: Any, confidence: float | None) -> Any:
    """Return a label that was read from words in its output's type, with no probabilities."""
    declared: Any = field.annotation
    if not _is_decision_type(declared):
        return label
    level = {"level": int(label)} if "level" in declared.model_fields else {}
    return declared(value=label, confidence=confidence or 0.0, **level)


def load_tuning(predictor: Any, state: Mapping[str, Any]) -> None:
    """Give a predictor the thresholds, cuts and weights of its saved state, if they suit its outputs."""
    from dspy.adapters.decision_state import DecisionState

    DecisionState(predictor.signature, state.get("fields", {}))
    predictor.fields = deepcopy(state.get("fields", {}))


# A `dspy.Predict` sends all its decisions in one request, to an LM that says that it takes such requests.


class TakesDecisionRequests:
    """An LM that takes decision requests, beside the usual ones."""

    @property
    def supports_decision_requests(self) -> bool:
        """DSPy sends nothing else to an LM that says yes, so the answer depends on the predictor that asks.

        It is no where DSPy would refuse the predictor, or the request would hold more than text. DSPy then
        treats the model as any other. A `signature` or `config` that is given with one call is not seen.
        """
        import dspy
        from dspy.adapters.types.decision import decision_type

        predictor = (dspy.settings.caller_modules or [None])[-1]
        if isinstance(dspy.settings.adapter, DecidingAdapter) or not decisions_of(predictor):
            return False
        signature = predictor.signature
        has_media = any(
            media.extract_custom_type_from_annotation(field.annotation)
            for media in (dspy.Image, dspy.Audio, dspy.File)
            for field in signature.input_fields.values()
        )
        if has_media or predictor.config or not all(map(decision_type, signature.output_fields.values())):
            _warn_of_written_probabilities(signature.signature)
            return False
        return True


@dataclass(frozen=True)
class DecisionRequest:
    instructions: str
    descriptions: dict[str, str]  # Of every input, in the signature's order.
    inputs: dict[str, Any]
    demos: list[dict[str, Any]]
    decisions: dict[str, Decision]
    questions: dict[str, str]  # By output, as the decisions are.

    @classmethod
    def of(cls, request: Any) -> Self | None:
        """Read what an LM was called with, if that is a decision request."""
        from dspy.lm15 import DataPart, Request

        extensions = request.config.extensions if isinstance(request, Request) else None
        if not (asked := (extensions or {}).get("questions")):
            return None
        if not isinstance(part := request.messages[0].parts[0], DataPart):
            raise InputError("An input is no text. Declare its type, such as dspy.Image, in the signature.")
        state = part.value
        _, *described = _INPUT_HEADING.split(state["input_fields"])
        return cls(
            state["instructions"],
            dict(zip(described[::2], map(str.strip, described[1::2]), strict=True)),
            state["inputs"],
            state.get("demos", []),
            {name: Decision._asking(each["type"], each.get("criteria")) for name, each in asked.items()},
            {name: _as_text(each["instructions"]) for name, each in asked.items()},
        )


def decision_response(model: str, evidence: Mapping[str, Any]) -> Any:
    """Return the reply to a decision request, from the evidence for each output."""
    from dspy.lm15 import Message, Response, Usage

    return Response(
        id=None,
        model=model,
        message=Message.assistant(json.dumps(evidence, ensure_ascii=False)),
        finish_reason="stop",
        usage=Usage(),
        provider_data={"typesafe": {"answers": dict(evidence)}},
    )


def _is_decision_type(annotation: Any) -> bool:
    if not (isinstance(annotation, type) and hasattr(annotation, "criteria")):
        return False
    from dspy.experimental import Choice, Noul, Score

    return issubclass(annotation, Choice | Noul | Score)


@lru_cache(maxsize=256)
def _levels(names: tuple[str, ...]) -> Any:
    return IntEnum("Level", names, start=0)


def _as_text(description: Any) -> str:
    if isinstance(description, str | None):
        return description or ""
    return json.dumps(description, ensure_ascii=False)


def _as_lines(descriptions: Iterable[Any]) -> tuple[str, ...]:
    return tuple(" ".join(_as_text(each).split()) for each in descriptions)


@cache
def _warn_of_written_probabilities(signature: str) -> None:
    logger.warning(
        f"DSPy will ask the model to write out probabilities for {signature!r}, which are not its real ones. "
        "For those, give the decisions a dspy.Predict of their own, with text inputs and no options."
    )
