"""Read an embedder from a folder, the Hub's cache or the Hub, as its authors saved it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from cotkit.errors import InputError
from cotkit.models.checkpoints import cached_folder, fingerprint
from cotkit.models.quiet import quiet_loading

_MODULES = "modules.json"
_SETTINGS = "config_sentence_transformers.json"
_DECISIVE_FILES = ("**/*.safetensors", "**/pytorch_model*.bin", "**/*.json", "**/vocab.txt", "**/*.model")


def embedder_identity(embedder: str) -> str:
    """Return a name that changes when the embedder's vectors would. One that is not here is fetched."""
    if not (folder := _folder(embedder)) or _flaw(folder):
        read_embedder(embedder)  # It mends a partial download, or says what is wrong.
    if Path(embedder).is_dir():
        return files_identity(embedder)
    return f"{_hub_id(embedder)} at {(_folder(embedder) or Path()).name}"


def files_identity(folder: str) -> str:
    return f"files {fingerprint(Path(folder), _DECISIVE_FILES)}"


def read_embedder(embedder: str) -> Any:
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

    # The cache comes first, so that an embedder once fetched never waits on the network, which the library
    # asks first. It also takes a modules.json that it cannot get for one that does not exist, and guesses.
    if try_to_load_from_cache(hub_id, _MODULES) is not None:
        with suppress(OSError, TypeError, ValueError):
            return SentenceTransformer(hub_id, local_files_only=True)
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
