"""The LM that `connect` returns. It is also DSPy's decision backend, with a `Classify` for each output."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from copy import copy
from functools import lru_cache
from typing import Any

import dspy

from cotkit.decisions import Decision, DecisionRequest, TakesDecisionRequests, decision_response
from cotkit.models import LM
from cotkit.programs.classify import Classify
from cotkit.programs.module_outputs import REMARK_FIELDS, outputs_in
from cotkit.programs.predict import warn_once

# A field of the user's with such a name would mean something else to `Classify`.
_TAKEN = REMARK_FIELDS | {"choices", "self"}


class DecisionLM(TakesDecisionRequests, LM):
    """Gives a `dspy.Predict` whose outputs are decisions the probabilities of their labels.

    A reply with no label is an `AdapterParseError`. With no log-probabilities, the label is read from words.
    """

    def __call__(self, prompt: Any = None, **options: Any) -> Any:
        if not (request := DecisionRequest.of(prompt)):
            return super().__call__(prompt, **options)
        with self._classifying():
            predictions = [classifier(**arguments) for classifier, arguments in _calls(request)]
        return self._response(request, predictions)

    async def acall(self, prompt: Any = None, **options: Any) -> Any:
        if not (request := DecisionRequest.of(prompt)):
            return await super().acall(prompt, **options)
        with self._classifying():
            calls = [classifier.acall(**arguments) for classifier, arguments in _calls(request)]
            return self._response(request, await asyncio.gather(*calls))

    def _classifying(self) -> AbstractContextManager[None]:
        """The classifiers are no steps of the user's program, so its optimizer must not see them."""
        return dspy.context(lm=self, adapter=None, trace=None)

    def _response(self, request: DecisionRequest, predictions: list[dspy.Prediction]) -> Any:
        evidence = {}
        for (name, decision), prediction in zip(request.decisions.items(), predictions, strict=True):
            outputs = outputs_in(prediction)
            if outputs.unread:
                signature, reply = prediction.completions.signature, prediction.get("reply", "")
                raise dspy.AdapterParseError("cotkit", signature, reply, f"No label for {name!r}.")
            if prediction.probabilities is None:
                warn_once(
                    f"{self.model} gives no log-probabilities, so decisions are read from its words, and "
                    "their probabilities only say which label it wrote."
                )
            [label] = outputs.read.values()
            evidence[name] = decision.evidence(label, prediction.probabilities)
        return decision_response(self.model, evidence)


connect = DecisionLM.connect


def _calls(request: DecisionRequest) -> Iterator[tuple[Classify, dict[str, Any]]]:
    """Yield a classifier for each decision, with its inputs and the demos that have its label."""
    inputs = tuple(request.descriptions.items())
    for name, decision in request.decisions.items():
        classifier = copy(_classifier(request.instructions, inputs, name, request.questions[name], decision))
        classifier.history = []  # The cached one would keep every row that it was asked.
        demos = [_renamed(demo) for demo in request.demos if name in demo]
        yield classifier, _renamed(request.inputs) | {"demos": demos}


@lru_cache(maxsize=256)
def _classifier(
    instructions: str, inputs: tuple[tuple[str, str], ...], output: str, question: str, decision: Decision
) -> Classify:
    # As in any `dspy.Predict`, an input may be left out.
    fields = {name: (Any, dspy.InputField(desc=description, default=None)) for name, description in inputs}
    fields[output] = decision.annotation, dspy.OutputField(desc=decision.described(question))
    return Classify(dspy.make_signature(_renamed(fields), instructions))


def _renamed(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A prompt shows a name without its last underscore."""
    return {f"{name}_" if name in _TAKEN else name: value for name, value in fields.items()}
