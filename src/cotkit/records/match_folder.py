"""The folder of a match: a run folder with no cells, the work done so far, and the results."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cotkit.errors import InputError
from cotkit.files import atomic_write, check_format, read_json, write_json
from cotkit.matching import Scores, WorkCache
from cotkit.records.folder import RunFolder

FORMAT = 1


class StoredWork(WorkCache):
    """Work that outlasts a kill. `made_by` names all that decides it, and must be the same to carry on."""

    def __init__(self, folder: RunFolder, made_by: Mapping[str, str]) -> None:
        super().__init__()
        self.record = folder.path / "match.json"
        self._arrays = folder.path / "work"
        self._log = self._arrays / "scores.jsonl"
        if folder.manifest.cells:
            raise InputError(f"{folder.path} holds a run of cotkit run. Give --out a new or empty folder.")
        folder.save()
        if self.record.exists() or self._arrays.exists():
            self._check(made_by)
        else:
            write_json(self.record, {"format": FORMAT, "made_by": made_by})
        self._arrays.mkdir(exist_ok=True)
        if self._log.exists():
            self._read_scores()

    def keep_scores(self, scores: Scores) -> None:
        super().keep_scores(scores)
        with self._log.open("a", encoding="utf-8") as file:
            # The line break comes first, to end a line that a kill has torn.
            file.write("\n" + json.dumps([[*pair, score] for pair, score in scores.items()]))

    def array(self, name: str) -> NDArray[Any] | None:
        with suppress(FileNotFoundError, ValueError, EOFError):  # A damaged one is computed again.
            return np.load(self._arrays / f"{name}.npy", allow_pickle=False)
        return None

    def keep_array(self, name: str, array: NDArray[Any]) -> None:
        with atomic_write(self._arrays / f"{name}.npy") as draft:
            np.save(draft, array, allow_pickle=False)

    def _check(self, made_by: Mapping[str, str]) -> None:
        stored = read_json(self.record, "the record of a match")
        check_format(stored.get("format"), FORMAT, f"The match in {self.record.parent}")
        before = stored.get("made_by")
        changed = [
            name for name in made_by if not isinstance(before, dict) or before.get(name) != made_by[name]
        ]
        if changed:
            raise InputError(
                f"{self.record.parent} holds a match from before a change (of the {', '.join(changed)}). "
                "Undo the change, or give a new folder with --out."
            )

    def _read_scores(self) -> None:
        with self._log.open("rb") as file:
            for line in file:
                with suppress(ValueError, TypeError):  # Torn by a kill: its pairs are scored again.
                    self.scores |= {(text, other): score for text, other, score in json.loads(line)}
