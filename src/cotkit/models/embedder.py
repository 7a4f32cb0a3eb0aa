"""Turn texts into unit vectors with sentence-transformers."""

import re
import threading
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cotkit.errors import RequestError
from cotkit.models.embedder_files import embedder_identity, read_embedder

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"

# Tokenizers are not safe to share between threads.
_lock = threading.Lock()


def embed(
    texts: Sequence[str], embedder: str = DEFAULT_EMBEDDER, *, truncate: bool = False
) -> NDArray[np.float32]:
    """Return one row for each text. `embedder` is a Hub id or a folder, loaded on first use.

    A text that is too long for it is embedded in pieces and averaged, or with `truncate` loses its end.
    """
    with _lock:
        model = _model(embedder)
        pieces = [[text] if truncate else _pieces(text, model) for text in texts]
        flat = [piece for each in pieces for piece in each]
        vectors = model.encode(flat, normalize_embeddings=True, show_progress_bar=False)
    if len(flat) == len(texts):
        return vectors
    rows = np.split(vectors, np.cumsum([len(each) for each in pieces])[:-1])
    return np.stack([_averaged(*text) for text in zip(rows, pieces, strict=True)])


def cosine(first: str, second: str, embedder: str = DEFAULT_EMBEDDER) -> float:
    """Return how alike two texts are, from -1 to 1, or raise `RequestError` if the embedder cannot tell."""
    with _lock:
        tokenizer = _model(embedder).tokenizer
        (read, unread), (other_read, other_unread) = (_reading(text, tokenizer) for text in (first, second))
    mostly_unread = len(unread) > len(read) or len(other_unread) > len(other_read)
    if unread != other_unread and (read == other_read or mostly_unread):
        raise RequestError(
            f"The embedder {embedder} cannot read {(unread or other_unread)[:20]!r}, which is not in its "
            "vocabulary, so it cannot compare these texts. Choose one that can with --embedder, such as "
            "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2."
        )
    one, other = embed([first, second], embedder)
    return float(one @ other)


def _pieces(text: str, model: Any) -> list[str]:
    """Halve a text, between words where it has any, until the embedder reads each piece to its end."""
    prompt = model.prompts.get(model.default_prompt_name) or ""
    limit = model.max_seq_length or np.inf
    # No tokenizer makes more tokens than there are bytes, but for a few that frame the text.
    if len(text) < 2 or len((prompt + text).encode(errors="replace")) + 4 <= limit:
        return [text]
    if len(model.tokenizer(prompt + text, verbose=False)["input_ids"]) <= limit:
        return [text]
    middle = len(text) // 2
    cut = space if (space := text.rfind(" ", middle // 2 + 1, middle + 1)) > 0 else middle
    return _pieces(text[:cut], model) + _pieces(text[cut:], model)


def _averaged(vectors: NDArray[np.float32], pieces: list[str]) -> NDArray[np.float32]:
    if len(pieces) == 1:
        return vectors[0]
    mean = np.average(vectors, axis=0, weights=[len(piece) for piece in pieces])
    return (mean / np.linalg.norm(mean)).astype(np.float32)


def _reading(text: str, tokenizer: Any) -> tuple[str, str]:
    """Return the letters and digits that the tokenizer knows, and all that it does not."""
    if not getattr(tokenizer, "is_fast", False):  # It cannot say where in the text a token stands.
        return text, ""
    found = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    read = unread = ""
    for token, (start, end) in zip(found["input_ids"], found["offset_mapping"], strict=True):
        if token == tokenizer.unk_token_id:
            unread += text[start:end]
        else:
            read += text[start:end].lower()
    return re.sub(r"[\W_]", "", read), unread


def _model(embedder: str) -> Any:
    return _load(embedder, embedder_identity(embedder) if Path(embedder).is_dir() else None)


@lru_cache(maxsize=4)
def _load(embedder: str, _version: str | None) -> Any:
    return read_embedder(embedder)
