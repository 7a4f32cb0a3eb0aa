"""A linear classifier over a text's embedding and its words, which is saved as plain JSON."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cotkit.errors import InputError

Matrix = NDArray[np.floating[Any]]

# Thai, Japanese and Chinese are written with no spaces, so each of their characters stands for a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W{_UNSPACED}]+|\S")
_DECIMALS = 4


def text_terms(text: str) -> list[str]:
    """Return a text's distinct words and pairs of words. Its start pairs with the first word.

    >>> text_terms("Who won?")
    ['who', 'won', '?', ' who', 'who won', 'won ?']
    """
    words = _WORD.findall(text.casefold())
    return list(dict.fromkeys([*words, *map(" ".join, pairwise(["", *words]))]))


@dataclass(frozen=True, eq=False)
class Probe:
    """Scores labels by `vectors @ weights.T + bias`, plus the weights of the text's terms.

    `terms` gives a word or a pair of words a weight for each label. Their sum is divided by the square root
    of the number of terms in the text. With `multiple`, each label has its own sigmoid in place of a softmax.
    `corrections` says how a language model errs: see `correction`.
    """

    labels: tuple[str, ...]
    embedder: str
    weights: Matrix
    bias: Matrix
    terms: Mapping[str, Matrix] = field(default_factory=dict)
    multiple: bool = False
    corrections: Matrix | None = None

    def logits(self, texts: Sequence[str], vectors: Matrix) -> Matrix:
        """Return a row for each text and a column for each label. `vectors` are from `self.embedder`."""
        if vectors.shape[1] != self.weights.shape[1]:
            raise InputError(
                f"The program learned from vectors of {self.weights.shape[1]} numbers, but the embedder "
                f"{self.embedder} now gives {vectors.shape[1]}. Restore that embedder, or compile again."
            )
        logits: Matrix = np.asarray(vectors @ self.weights.T + self.bias, dtype=float)
        if self.terms:
            for row, terms in zip(logits, map(text_terms, texts), strict=True):
                if known := [self.terms[term] for term in terms if term in self.terms]:
                    row += np.sum(known, axis=0) / math.sqrt(len(terms))
        return logits

    def correction(self, model: Matrix) -> Matrix:
        """Return the logits to add for rows that the language model has answered with these probabilities.

        `corrections` has a row for each label that it may say, and a last row that counts whatever it says.
        """
        if self.corrections is None:
            return np.zeros_like(model)
        return np.asarray(model @ self.corrections[:-1] + self.corrections[-1])

    def dump(self) -> dict[str, Any]:
        return {
            "labels": list(self.labels),
            "embedder": self.embedder,
            "multiple": self.multiple,
            "weights": [_written(row) for row in self.weights],
            "bias": _written(self.bias),
            "terms": {term: _written(row) for term, row in self.terms.items()},
            "corrections": None if self.corrections is None else [_written(row) for row in self.corrections],
        }

    @classmethod
    def load(cls, saved: Any) -> Self:
        try:
            labels = tuple(map(str, saved["labels"]))
            weights = np.array([_read(row) for row in saved["weights"]])
            bias = _read(saved["bias"])
            terms = {term: _read(row) for term, row in saved["terms"].items()}
            if weights.ndim != 2 or any(len(row) != len(labels) for row in (weights, bias, *terms.values())):
                raise ValueError(f"its weights are not for {len(labels)} labels")
            corrections = None
            if saved["corrections"] is not None:
                rows = [_read(row) for row in saved["corrections"]]
                corrections = np.reshape(rows, (len(labels) + 1, len(labels)))
            return cls(
                labels, str(saved["embedder"]), weights, bias, terms, bool(saved["multiple"]), corrections
            )
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"The saved program's probe is damaged ({error!r}). Save it again.") from error


def _written(numbers: Matrix) -> str:
    """One string, as DSPy's indented JSON would give each number of a list its own line."""
    return " ".join(map(str, np.round(np.asarray(numbers, dtype=float), _DECIMALS).tolist()))


def _read(written: str) -> Matrix:
    numbers = np.array(written.split(), dtype=float)
    if not np.isfinite(numbers).all():
        raise ValueError("a weight is not a number")
    return numbers
