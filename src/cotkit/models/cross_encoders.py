"""Read two texts together with a cross-encoder: how alike they are, and whether one implies the other."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cotkit.answers.replies import sentences
from cotkit.errors import InputError
from cotkit.models.checkpoints import cached_folder, quiet_loading
from cotkit.models.embedder import TextPair, encoder_folder_identity, encoder_lock, in_batches, split_to_fit

DEFAULT_CROSS_ENCODER = "cross-encoder/stsb-roberta-base"
DEFAULT_ENTAILER = "cross-encoder/nli-deberta-v3-small"

# These models learnt from single sentences, and overlook a "not" in a page that they have room for.
_PASSAGE_TOKENS = 128
_FRAMING_TOKENS = 4
# These only call their linear layers. Others may read a layer's weight, which a packed one lacks.
_PACKABLE = ("bert", "deberta-v2", "roberta", "xlm-roberta")


class Entailment(NamedTuple):
    """The chances that a second text follows from a first, and that it contradicts it."""

    follows: float
    contradicts: float


def similarities(pairs: Sequence[TextPair], cross_encoder: str = DEFAULT_CROSS_ENCODER) -> list[float]:
    """Return how alike the texts of each pair are, from 0 to 1. Each text must be one of `passages`."""
    from scipy.special import expit

    logits = _logits(pairs, cross_encoder)
    if logits.shape[1] != 1:
        raise InputError(
            f"The cross-encoder {cross_encoder!r} gives {logits.shape[1]} labels, not one score. "
            f"Give one that was trained on similarity, such as {DEFAULT_CROSS_ENCODER}."
        )
    return expit(logits[:, 0]).tolist()


def entailments(pairs: Sequence[TextPair], entailer: str = DEFAULT_ENTAILER) -> list[Entailment]:
    """Return what each pair's first text implies of its second. Each text must be one of `passages`."""
    from scipy.special import softmax

    with encoder_lock():
        labels = {name.lower(): int(at) for at, name in _model(entailer).config.id2label.items()}
    if not {"entailment", "contradiction"} <= labels.keys():
        raise InputError(
            f"The entailer {entailer!r} has the labels {list(labels)[:5]}, and needs entailment and "
            f"contradiction. Give one that was trained on inference, such as {DEFAULT_ENTAILER}."
        )
    chances = softmax(_logits(pairs, entailer), axis=1)
    return [Entailment(*row) for row in chances[:, [labels["entailment"], labels["contradiction"]]].tolist()]


def passages(text: str, *encoders: str) -> list[str]:
    """Return a short text whole, and a long one as sentences that these cross-encoders can read in pairs."""
    with encoder_lock():
        models = [_model(name) for name in encoders]
        room = min(_PASSAGE_TOKENS, *((model.max_seq_length - _FRAMING_TOKENS) // 2 for model in models))

        def fits(piece: str) -> bool:
            return all(len(model.tokenizer.tokenize(piece, verbose=False)) <= room for model in models)

        if fits(text):
            return [text]
        return [piece for sentence in sentences(text) or [text] for piece in split_to_fit(sentence, fits)]


def cross_encoder_identity(name: str) -> str:
    """Return a name that changes when the model's scores would. One that is not here is fetched."""
    if Path(name).is_dir():
        return encoder_folder_identity(name)
    if not cached_folder(name):
        with encoder_lock():
            _model(name)
    return f"{name} at {(cached_folder(name) or Path()).name}"


def _logits(pairs: Sequence[TextPair], name: str) -> NDArray[np.float64]:
    from torch.nn import Identity

    distinct = list(dict.fromkeys(pairs))
    with encoder_lock():
        model = _model(name)
        # Without this, the scale follows whichever activation the model's config names.
        predict = partial(model.predict, activation_fn=Identity(), show_progress_bar=False)
        logits = in_batches(predict, distinct, model.device.type)
    rows = dict(zip(distinct, logits, strict=True))
    return np.array([rows[pair] for pair in pairs], dtype=float).reshape(len(pairs), model.num_labels)


def _model(name: str) -> Any:
    return _load(name, encoder_folder_identity(name) if Path(name).is_dir() else None)


@lru_cache(maxsize=4)
def _load(name: str, _version: str | None) -> Any:
    try:
        with quiet_loading():
            with suppress(OSError):  # The cache comes first, so that a model once fetched needs no network.
                return _read(name, local_files_only=True)
            return _read(name)
    except (OSError, TypeError, ValueError) as error:
        flaw = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot use the cross-encoder {name!r}: {flaw} Give the Hub id or the folder of one."
        ) from error


def _read(name: str, **where: bool) -> Any:
    from sentence_transformers import CrossEncoder
    from transformers import AutoConfig

    from cotkit.models.embedded.kernels import pack

    # The library would give any other model a head of random weights.
    if "ForSequenceClassification" not in str(AutoConfig.from_pretrained(name, **where).architectures):
        raise ValueError("it has no head that scores a pair.")
    encoder = CrossEncoder(name, **where)
    if encoder.config.model_type in _PACKABLE:
        pack(encoder.model.requires_grad_(False))
    return encoder
