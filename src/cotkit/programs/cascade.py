"""Label a row from its embedding, and ask the language model only if that leaves doubt."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from heapq import nlargest
from typing import Any, Self, get_type_hints

import dspy
import numpy as np
from dspy.predict.parameter import Parameter
from pydantic import FiniteFloat, TypeAdapter, ValidationError

from cotkit.answers import AnswerType, Outputs, as_json
from cotkit.errors import InputError
from cotkit.files import digest
from cotkit.models import embed
from cotkit.programs.label_sets import label_key
from cotkit.programs.module_outputs import as_prediction, outputs_in, outputs_of, requests_of
from cotkit.programs.predict import PlainPredict, with_decision_types
from cotkit.programs.probe import Matrix, Probe
from cotkit.programs.saving import SavedModule, from_state, part

Chances = Mapping[str, float]  # By `label_key`.

_LABELS_KEPT = 5
_LEAST_CHANCE = 1e-4


def row_text(inputs: Mapping[str, Any]) -> str:
    """Return what the embedder reads of a row, in whatever order its inputs come."""
    shown = (inputs[name] for name in sorted(inputs) if name != "choices" and inputs[name] is not None)
    return "\n".join([value if type(value) is str else str(as_json(value)) for value in shown])


def likeliest(chances: Mapping[Any, float]) -> dict[str, float]:
    """Return the probabilities that are worth storing: the greatest few, and any that is over a half."""
    count = max(_LABELS_KEPT, sum(chance >= 0.5 for chance in chances.values()))
    kept = nlargest(count, chances, key=chances.__getitem__)
    return {label_key(label): round(chances[label], 4) for label in kept}


def as_certain(answer: Any) -> dict[str, float]:
    """Return the probabilities of a bare answer: 1 for its label, or for each label of its list."""
    return dict.fromkeys(map(label_key, answer if isinstance(answer, list) else [answer]), 1.0)


def model_matrix(labels: Sequence[str], answers: Iterable[Chances | None], multiple: bool = False) -> Matrix:
    """Return the logits of each answer, a column for each label. A row with no answer is all zeros.

    >>> model_matrix(["a", "b", "c"], [{"a": 0.8}, None]).round(1).tolist()
    [[-0.2, -2.3, -2.3], [0.0, 0.0, 0.0]]
    """
    rows = []
    for chances in answers:
        if chances is None:
            rows.append([0.5 if multiple else 1.0] * len(labels))
            continue
        rest = 0 if multiple else (1 - sum(chances.values())) / max(len(labels) - len(chances), 1)
        rows.append([chances.get(label, rest) for label in labels])
    found = np.array(rows, dtype=float).reshape(-1, len(labels)).clip(_LEAST_CHANCE)
    return np.log(found / (1 - found).clip(_LEAST_CHANCE) if multiple else found)


def probabilities(logits: Matrix, multiple: bool = False) -> Matrix:
    """Return the softmax of each row, or with `multiple` each label's own sigmoid."""
    if multiple:
        return np.exp(-np.logaddexp(0, -logits))
    raised = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return raised / raised.sum(axis=-1, keepdims=True)


def confidences(chances: Matrix, multiple: bool = False) -> Matrix:
    """Return the probability of each row's whole answer."""
    return np.maximum(chances, 1 - chances).prod(axis=-1) if multiple else chances.max(axis=-1)


@dataclass(eq=False)
class Blend(Parameter):
    """What a cascade has learned. As a DSPy parameter, it is saved with any program that holds it.

    Attributes:
        probe: answers from the embedding. With none, the language model answers every row.
        trust: the weight of the language model's logits.
        probe_trust: the weight of the probe's, in a row that both have answered. At 0 the model's stands.
        ask_below: the language model is asked where the probe's confidence is at most this.
        sampled: the model's probabilities for the rows that the compile asked about, by `text_key`.
        spent: how many other rows the compile asked about, which count against a budget too.
        seconds: that the model took for a row of the sample.
        changed_at: the probe's confidence in each row of the sample whose answer the model changed.
        note: says in a sentence how far each of the two is trusted.
    """

    probe: Probe | None = None
    trust: FiniteFloat = 1.0
    probe_trust: FiniteFloat = 1.0
    ask_below: FiniteFloat = 1.0
    sampled: dict[str, dict[str, FiniteFloat]] = field(default_factory=dict)
    spent: int = 0
    seconds: FiniteFloat = 0.0
    changed_at: list[float] = field(default_factory=list)
    note: str = ""

    def combined(self, probe_logits: Matrix, model_logits: Matrix) -> Matrix:
        """Return the logits of rows that both have answered."""
        assert self.probe
        correction = self.probe.correction(probabilities(model_logits, self.probe.multiple))
        return self.probe_trust * probe_logits + self.trust * model_logits + correction

    @property
    def is_model_alone(self) -> bool:
        """Whether the probe has no say in any row, unless a budget keeps the model from some."""
        return self.ask_below >= 1 and not self.probe_trust

    @property
    def is_multilabel(self) -> bool:
        return bool(self.probe and self.probe.multiple)

    def confidences(self, probe_logits: Matrix) -> Matrix:
        """Return how sure the probe is of each row."""
        return confidences(probabilities(probe_logits, self.is_multilabel), self.is_multilabel)

    def asks(self, text: str, probe_logits: Matrix) -> bool:
        return bool(self.confidences(probe_logits) <= self.ask_below) and text_key(text) not in self.sampled

    def reset(self) -> None:
        """Keep all of it, as DSPy's optimizers reset a program to pick new demos."""

    def dump_state(self, json_mode: bool = True) -> dict[str, Any]:
        return vars(self) | {"probe": self.probe and self.probe.dump()}

    def load_state(self, state: dict[str, Any]) -> None:
        plain = {name: hint for name, hint in get_type_hints(Blend).items() if name != "probe"}
        try:
            loaded = {
                name: TypeAdapter(hint).validate_python(part(state, name)) for name, hint in plain.items()
            }
        except ValidationError as error:
            flaw = error.errors()[0]["msg"]
            raise InputError(f"The saved cascade is damaged ({flaw}). Save it again.") from error
        self.__dict__.update(loaded, probe=part(state, "probe") and Probe.load(state["probe"]))


def text_key(text: str) -> str:
    return digest(text)[:16]


class Cascade(SavedModule):
    """A program of labels behind a classifier on embeddings. `ClassifyCascade` and `improve` make one.

    A prediction has the label, its `probabilities` and `confidence`, and the `source`: "embedding", or
    "model" if the program was asked too. Its own opinion is then in `model_probabilities`.
    A call that narrows the labels with `choices=` is left to the program.
    """

    def __init__(self, program: dspy.Module, blend: Blend | None = None) -> None:
        super().__init__()
        self.program = program
        self.blend = blend or Blend()
        self._types = outputs_of(program)
        if len(self._types) != 1:
            raise InputError(
                f"A cascade needs one output of labels, and this program has {list(self._types)}. "
                "Give it a signature with one Literal, Enum or bool."
            )
        [(self._field, self._type)] = self._types.items()
        self._labels: dict[str, Any] = {}  # By key.

    @property
    def outputs(self) -> dict[str, AnswerType]:
        return self._types

    @property
    def requests(self) -> tuple[int, int]:
        """The fewest and the most for a row that goes to the language model."""
        return requests_of(self.program)

    @property
    def embedder(self) -> str | None:
        return self.blend.probe.embedder if self.blend.probe else None

    def forward(self, *values: Any, **inputs: Any) -> dspy.Prediction:
        text, logits = self._screened(values, inputs)
        if logits is not None and not self.blend.asks(text, logits):
            return self.without_asking(text, logits)
        return self.with_model(self.program(*values, **inputs), logits)

    async def aforward(self, *values: Any, **inputs: Any) -> dspy.Prediction:
        text, logits = await asyncio.to_thread(self._screened, values, inputs)
        if logits is not None and not self.blend.asks(text, logits):
            return self.without_asking(text, logits)
        return self.with_model(await self.program.acall(*values, **inputs), logits)

    def without_asking(self, text: str | None, logits: Matrix) -> dspy.Prediction:
        """Return the answer of the probe's `logits`, and of the model too if the row was in the sample."""
        if text is not None and (chances := self.blend.sampled.get(text_key(text))) is not None:
            return self._blended(logits, chances, {})
        return self._prediction(logits, {"source": "embedding"})

    def with_model(self, said: dspy.Prediction, logits: Matrix | None) -> dspy.Prediction:
        """Return the answer of both. With no `logits`, or none that count, what the program `said` stands."""
        outputs = outputs_in(said, self._types)
        if logits is not None and self.blend.probe_trust:
            return self._blended(logits, self.chances_in(said), outputs.remarks)
        return self._with_remarks(outputs, {"source": "model"})

    def chances_in(self, said: dspy.Prediction) -> dict[str, float] | None:
        """Return the program's probabilities as a row stores them, or else certainty of its bare answer."""
        outputs = outputs_in(said, self._types)
        if isinstance(chances := outputs.remarks.get("probabilities"), Mapping):
            return likeliest(chances)
        return None if outputs.unread else as_certain(self._type.convert(outputs.read[self._field]))

    def dump_state(self, json_mode: bool = True) -> dict[str, Any]:
        parts = {"program": self.program.dump_state(json_mode), "blend": self.blend.dump_state()}
        return self._header() | parts

    @classmethod
    def _build(cls, settings: dict[str, Any], state: dict[str, Any], like: Any) -> Self:
        blend, saved = Blend(), part(state, "program")
        blend.load_state(part(state, "blend"))
        return cls(from_state(saved, like and like.program), blend)

    def _screened(self, values: Sequence[Any], inputs: Mapping[str, Any]) -> tuple[str, Matrix | None]:
        """Return a row's text, and the probe's logits unless they would be of no use."""
        probe = self.blend.probe
        if not probe or self.blend.is_model_alone or inputs.get("choices"):
            return "", None
        if isinstance(self.program, PlainPredict):
            self.program.prompt(*values, **inputs)  # A missing input is refused, whoever answers.
            inputs = {name: inputs[name] for name in self.program.signature.input_fields if name in inputs}
        text = row_text({**{str(at): value for at, value in enumerate(values)}, **inputs})
        return text, probe.logits([text], embed([text], probe.embedder))[0]

    def _blended(self, logits: Matrix, chances: Chances | None, remarks: dict[str, Any]) -> dspy.Prediction:
        """Where no label could be read from the model's reply, the probe's stands."""
        probe = self.blend.probe
        assert probe
        if chances is not None:
            logits = self.blend.combined(logits, model_matrix(probe.labels, [chances], probe.multiple)[0])
        return self._prediction(logits, remarks | {"source": "model", "model_probabilities": chances or {}})

    def _prediction(self, logits: Matrix, remarks: dict[str, Any]) -> dspy.Prediction:
        multiple = self.blend.is_multilabel
        found = probabilities(logits, multiple)
        values = found.tolist()
        keys = self.blend.probe.labels if self.blend.probe else ()
        chances = {self._label(keys[at]): values[at] for at in np.argsort(-found, kind="stable").tolist()}
        answer = [label for label in chances if chances[label] > 0.5] if multiple else next(iter(chances))
        remarks |= {"probabilities": chances, "confidence": float(confidences(found, multiple))}
        return self._with_remarks(Outputs(self._types, {self._field: answer}), remarks)

    def _label(self, key: str) -> Any:
        """Return the label of a key, in its declared type."""
        if key and key not in self._labels:
            multiple = self.blend.is_multilabel
            label = self._type.convert([key] if multiple else key)
            if label is None or label == []:
                raise InputError(f"The cascade's program has no label {key!r:.60}. Compile it again.")
            self._labels[key] = label[0] if multiple else label
        return self._labels.get(key)

    def _with_remarks(self, outputs: Outputs, remarks: dict[str, Any]) -> dspy.Prediction:
        outputs = replace(outputs, remarks=outputs.remarks | remarks)
        return as_prediction(with_decision_types(self.program, outputs))
