"""Keep a table's embeddings in its run folder, so that no text is embedded twice."""

from collections.abc import Sequence
from contextlib import suppress
from hashlib import blake2b
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from cotkit.execution.phases import phase
from cotkit.files import atomic_write, digest
from cotkit.models import embed
from cotkit.models.encoders import embedder_identity
from cotkit.records import RunFolder

_TEXTS_A_FILE = 8192  # What a kill can lose. Texts of one length go together, so few are padded.


def stored_vectors(folder: RunFolder, texts: Sequence[str], embedder: str) -> NDArray[np.float32]:
    """Return a row for each text. The files are a cache: any that is lost or torn is made again."""
    place = folder.path / "vectors" / digest(embedder_identity(embedder))[:16]
    keys = {text: blake2b(text.encode(errors="surrogatepass"), digest_size=12).hexdigest() for text in texts}
    known: dict[str, NDArray[np.float32]] = {}
    for file in sorted(place.glob("*.npz")):
        with suppress(BadZipFile, EOFError, KeyError, OSError, ValueError), np.load(file) as stored:
            known.update(zip(stored["keys"].astype(str).tolist(), stored["vectors"], strict=True))
    lacking = sorted((text for text, key in keys.items() if key not in known), key=len)
    with phase("embedding the rows", len(lacking)) as advance:
        for start in range(0, len(lacking), _TEXTS_A_FILE):
            batch = lacking[start : start + _TEXTS_A_FILE]
            names, vectors = [keys[text] for text in batch], embed(batch, embedder)
            with atomic_write(place / f"{digest(names)[:16]}.npz") as draft, draft.open("wb") as archive:
                np.savez(archive, keys=np.array(names, dtype=bytes), vectors=vectors)
            known.update(zip(names, vectors, strict=True))
            advance(len(batch))
    return np.array([known[keys[text]] for text in texts])
