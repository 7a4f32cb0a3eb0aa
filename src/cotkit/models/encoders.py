"""The models of sentence-transformers, which compare texts.

An embedder turns each text into a unit vector. A cross-encoder reads two texts together, and says how alike
they are, or whether one implies the other. Each is a Hub id or a folder, and is loaded on first use.
"""

import json
import math
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cotkit.answers.replies import sentences
from cotkit.errors import InputError, RequestError
from cotkit.models.checkpoints import cached_folder, folder_identity, quiet_loading
from cotkit.models.threads import map_on_cores, on_free_cores, releasing_openmp_threads

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_CROSS_ENCODER = "cross-encoder/stsb-roberta-base"
DEFAULT_ENTAILER = "cross-encoder/nli-deberta-v3-small"

TextPair = tuple[str, str]

_BATCH = 32
_MODULES = "modules.json"
_SETTINGS = "config_sentence_transformers.json"
_DECISIVE_FILES = ("**/*.safetensors", "**/pytorch_model*.bin", "**/*.json", "**/vocab.txt", "**/*.model")
# Cross-encoders learnt from single sentences, and overlook a "not" in a page that they have room for.
_PASSAGE_TOKENS = 128
_FRAMING_TOKENS = 4
# These only call their linear layers. Others may read a layer's weight, which a packed one lacks.
_PACKABLE = ("bert", "deberta-v2", "roberta", "xlm-roberta")

# Tokenizers are not safe to share between threads, nor are two models safe to load at once.
_lock = threading.Lock()


class Entailment(NamedTuple):
    """The chances that a second text follows from a first, and that it contradicts it."""

    follows: float
    contradicts: float


def embed(
    texts: Sequence[str], embedder: str = DEFAULT_EMBEDDER, *, truncate: bool = False
) -> NDArray[np.float32]:
    """Return one row for each text.

    A text that is too long is halved until each piece fits, and the pieces' vectors are averaged by length.
    With `truncate` it loses its end, as in the papers' selectors.
    """
    with _encoder_lock():
        model = _embedder(embedder)
        pieces = [[text] if truncate else _split_to_fit(text, partial(_fits, model=model)) for text in texts]
        flat = [piece for each in pieces for piece in each]
        encode = partial(model.encode, normalize_embeddings=True, show_progress_bar=False)
        vectors = _in_batches(encode, flat, model.device.type)
    if len(flat) == len(texts):
        return vectors
    rows = np.split(vectors, np.cumsum([len(each) for each in pieces])[:-1])
    return np.stack([_averaged(*text) for text in zip(rows, pieces, strict=True)])


def cosines(pairs: Sequence[TextPair], embedder: str = DEFAULT_EMBEDDER) -> list[float]:
    """Return how alike the texts of each pair are, from -1 to 1, or NaN where the embedder cannot tell.

    It cannot if the texts differ only in what is outside its vocabulary, or if most of one is outside it.
    """
    if not (texts := list(dict.fromkeys(text for pair in pairs for text in pair))):
        return []
    vectors = dict(zip(texts, embed(texts, embedder), strict=True))
    with _encoder_lock():
        tokenizer = _embedder(embedder).tokenizer
        doubtful = _with_unknown_tokens(texts, tokenizer)
        return [
            math.nan
            if doubtful.intersection(pair) and _differ_in_unknown(*pair, tokenizer)
            else float(vectors[pair[0]] @ vectors[pair[1]])
            for pair in pairs
        ]


def cosine(first: str, second: str, embedder: str = DEFAULT_EMBEDDER) -> float:
    """Return how alike two texts are, from -1 to 1, or raise `RequestError` if the embedder cannot tell."""
    [value] = cosines([(first, second)], embedder)
    if math.isnan(value):
        raise unreadable_error(first, second, embedder)
    return value


def unreadable_error(first: str, second: str, embedder: str) -> RequestError:
    """Return the error that says why this pair has no cosine."""
    with _encoder_lock():
        _, unread = _known_and_unknown(f"{first} {second}", _embedder(embedder).tokenizer)
    return RequestError(
        f"The embedder {embedder} cannot read {unread[:20]!r}, which is not in its "
        "vocabulary, so it cannot compare these texts. Choose one that can with --embedder, such as "
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2."
    )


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

    with _encoder_lock():
        labels = {name.lower(): int(at) for at, name in _cross_encoder(entailer).config.id2label.items()}
    if not {"entailment", "contradiction"} <= labels.keys():
        raise InputError(
            f"The entailer {entailer!r} has the labels {list(labels)[:5]}, and needs entailment and "
            f"contradiction. Give one that was trained on inference, such as {DEFAULT_ENTAILER}."
        )
    chances = softmax(_logits(pairs, entailer), axis=1)
    return [Entailment(*row) for row in chances[:, [labels["entailment"], labels["contradiction"]]].tolist()]


def passages(text: str, *encoders: str) -> list[str]:
    """Return a short text whole, and a long one as sentences that these cross-encoders can read in pairs."""
    with _encoder_lock():
        models = [_cross_encoder(name) for name in encoders]
        room = min(_PASSAGE_TOKENS, *((model.max_seq_length - _FRAMING_TOKENS) // 2 for model in models))

        def fits(piece: str) -> bool:
            return all(len(model.tokenizer.tokenize(piece, verbose=False)) <= room for model in models)

        if fits(text):
            return [text]
        return [piece for sentence in sentences(text) or [text] for piece in _split_to_fit(sentence, fits)]


def embedder_identity(embedder: str) -> str:
    """Return a name that changes when the embedder's vectors would. One that is not here is fetched."""
    if not (folder := _folder(embedder)) or _flaw(folder):
        _read_embedder(embedder)  # It mends a partial download, or says what is wrong.
    if Path(embedder).is_dir():
        return folder_identity(Path(embedder), _DECISIVE_FILES)
    return f"{_hub_id(embedder)} at {(_folder(embedder) or Path()).name}"


def cross_encoder_identity(name: str) -> str:
    """Return a name that changes when the model's scores would. One that is not here is fetched."""
    if Path(name).is_dir():
        return folder_identity(Path(name), _DECISIVE_FILES)
    if not cached_folder(name):
        with _encoder_lock():
            _cross_encoder(name)
    return f"{name} at {(cached_folder(name) or Path()).name}"


@contextmanager
def _encoder_lock() -> Iterator[None]:
    """Let the encoders run one at a time, and leave nothing behind that would slow the language model."""
    with _lock, releasing_openmp_threads():
        yield


def _in_batches(encode: Callable[[list[Any]], NDArray[Any]], inputs: list[Any], device: str) -> NDArray[Any]:
    """Return an encoder's row for each input. On a CPU, the cores take a batch each."""
    if device != "cpu" or len(inputs) <= _BATCH:
        with on_free_cores():
            return encode(inputs)
    # Each is padded to the longest of its batch. The long batches go first, so that the cores end together.
    order = np.argsort([-len(str(each)) for each in inputs], kind="stable")
    parts = np.array_split(order[:-1], 2 * math.ceil(len(order) / (2 * _BATCH)))
    # A first call sets the tokenizer's options, which threads cannot do at once.
    shortest = _in_batches(encode, [inputs[order[-1]]], device)
    others = map_on_cores(encode, [[inputs[at] for at in part] for part in parts])
    return np.concatenate([*others, shortest])[order.argsort()]


def _split_to_fit(text: str, fits: Callable[[str], bool]) -> list[str]:
    """Halve a text, between words where it has any, until each piece fits.

    >>> _split_to_fit("one two three four", lambda piece: len(piece) < 12)
    ['one two', ' three four']
    """
    if len(text) < 2 or fits(text):
        return [text]
    middle = len(text) // 2
    cut = space if (space := text.rfind(" ", middle // 2 + 1, middle + 1)) > 0 else middle
    return _split_to_fit(text[:cut], fits) + _split_to_fit(text[cut:], fits)


def _logits(pairs: Sequence[TextPair], name: str) -> NDArray[np.float64]:
    from torch.nn import Identity

    distinct = list(dict.fromkeys(pairs))
    with _encoder_lock():
        model = _cross_encoder(name)
        # Without this, the scale follows whichever activation the model's config names.
        predict = partial(model.predict, activation_fn=Identity(), show_progress_bar=False)
        logits = _in_batches(predict, distinct, model.device.type)
    rows = dict(zip(distinct, logits, strict=True))
    return np.array([rows[pair] for pair in pairs], dtype=float).reshape(len(pairs), model.num_labels)


def _fits(text: str, model: Any) -> bool:
    text = (model.prompts.get(model.default_prompt_name) or "") + text
    limit = model.max_seq_length or np.inf
    # No tokenizer makes more tokens than there are bytes, but for a few that frame the text.
    return (
        len(text.encode(errors="replace")) + _FRAMING_TOKENS <= limit
        or len(model.tokenizer(text, verbose=False)["input_ids"]) <= limit
    )


def _averaged(vectors: NDArray[np.float32], pieces: list[str]) -> NDArray[np.float32]:
    if len(pieces) == 1:
        return vectors[0]
    mean = np.average(vectors, axis=0, weights=[len(piece) for piece in pieces])
    return (mean / np.linalg.norm(mean)).astype(np.float32)


def _with_unknown_tokens(texts: list[str], tokenizer: Any) -> set[str]:
    if not getattr(tokenizer, "is_fast", False):  # It cannot say where in the text a token stands.
        return set()
    unknown = tokenizer.unk_token_id
    tokens = tokenizer(texts, add_special_tokens=False, verbose=False)["input_ids"]
    return {text for text, ids in zip(texts, tokens, strict=True) if unknown in ids}


def _differ_in_unknown(first: str, second: str, tokenizer: Any) -> bool:
    (read, unread), (other_read, other_unread) = (
        _known_and_unknown(text, tokenizer) for text in (first, second)
    )
    mostly_unread = len(unread) > len(read) or len(other_unread) > len(other_read)
    return unread != other_unread and (read == other_read or mostly_unread)


def _known_and_unknown(text: str, tokenizer: Any) -> tuple[str, str]:
    """Return the letters and digits that the tokenizer knows, and all that it does not."""
    found = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    read = unread = ""
    for token, (start, end) in zip(found["input_ids"], found["offset_mapping"], strict=True):
        if token == tokenizer.unk_token_id:
            unread += text[start:end]
        else:
            read += text[start:end].lower()
    return re.sub(r"[\W_]", "", read), unread


def _embedder(name: str) -> Any:
    return _loaded(_read_embedder, name, embedder_identity(name) if Path(name).is_dir() else None)


def _cross_encoder(name: str) -> Any:
    return _loaded(_read_cross_encoder, name, cross_encoder_identity(name) if Path(name).is_dir() else None)


@lru_cache(maxsize=8)
def _loaded(read: Callable[[str], Any], name: str, _folder_identity: str | None) -> Any:
    """Keep a model in memory, and read it again if its folder has changed."""
    return read(name)


def _read_cross_encoder(name: str) -> Any:
    from sentence_transformers import CrossEncoder
    from transformers import AutoConfig

    from cotkit.models.embedded.kernels import pack

    def read(**where: bool) -> Any:
        # The library would give any other model a head of random weights.
        if "ForSequenceClassification" not in str(AutoConfig.from_pretrained(name, **where).architectures):
            raise ValueError("it has no head that scores a pair.")
        encoder = CrossEncoder(name, **where)
        if encoder.config.model_type in _PACKABLE:
            pack(encoder.model.requires_grad_(False))
        return encoder

    try:
        with quiet_loading():
            with suppress(OSError):  # The cache comes first, so that a model once fetched needs no network.
                return read(local_files_only=True)
            return read()
    except (OSError, TypeError, ValueError) as error:
        flaw = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot use the cross-encoder {name!r}: {flaw} Give the Hub id or the folder of one."
        ) from error


def _read_embedder(embedder: str) -> Any:
    """Read an embedder from a folder, the Hub's cache or the Hub, as its authors saved it."""
    from sentence_transformers import SentenceTransformer

    try:
        with quiet_loading():
            model = SentenceTransformer(embedder) if Path(embedder).is_dir() else _from_hub(_hub_id(embedder))
        flaw = _flaw(folder) if (folder := _folder(embedder)) else None
    except (OSError, TypeError, ValueError) as error:
        flaw = str(error).strip().partition("\n")[0]
    if flaw:
        raise InputError(
            f"Cannot use the embedder {embedder!r}: {flaw} Give a sentence-transformers Hub id or folder."
        )
    return model


def _from_hub(hub_id: str) -> Any:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache
    from sentence_transformers import SentenceTransformer

    # The library asks the network first. We try the cache, so that an embedder once fetched never waits.
    if try_to_load_from_cache(hub_id, _MODULES) is not None:
        with suppress(OSError, TypeError, ValueError):
            return SentenceTransformer(hub_id, local_files_only=True)
    # If the library cannot reach modules.json, it assumes that there is none, and guesses how to pool.
    try:
        with suppress(errors.RemoteEntryNotFoundError):
            hf_hub_download(hub_id, _MODULES)
    except errors.LocalEntryNotFoundError:
        raise OSError(f"its {_MODULES} is not in the Hub's cache, and the Hub cannot be reached.") from None
    return SentenceTransformer(hub_id)


def _flaw(folder: Path) -> str | None:
    """The library makes an embedder of any model, by dropping its head and averaging its tokens."""
    kind = _json(folder / _SETTINGS).get("model_type", "SentenceTransformer")
    if not (folder / _MODULES).exists():
        if not (folder / "config.json").exists():
            return "it holds no model."
        if (folder / "1_Pooling").exists():
            return f"it lacks its {_MODULES}, which says how to pool."
        if "ForSequenceClassification" in str(_json(folder / "config.json").get("architectures")):
            kind = "CrossEncoder"
    if kind == "CrossEncoder":
        return "it is a cross-encoder, which scores pairs and gives no vectors."
    return None if kind == "SentenceTransformer" else f"it is a {kind}, which gives other vectors."


def _folder(embedder: str) -> Path | None:
    return Path(embedder) if Path(embedder).is_dir() else cached_folder(_hub_id(embedder))


def _hub_id(embedder: str) -> str:
    if "/" in embedder:
        return embedder
    from sentence_transformers.util import ORIGINAL_TRANSFORMER_MODELS

    return (
        embedder if embedder.lower() in ORIGINAL_TRANSFORMER_MODELS else f"sentence-transformers/{embedder}"
    )


def _json(path: Path) -> dict[str, Any]:
    with suppress(OSError, TypeError, ValueError):  # Loading the model says what is wrong with it.
        return dict(json.loads(path.read_bytes()))
    return {}
