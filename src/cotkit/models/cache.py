"""Keep replies on disk, as JSON in SQLite, so that no request is paid for twice.

DSPy's own cache is one for the whole process, pickles, and does not tell two servers apart. diskcache has a
layout of its own, and could not open the caches that users have.
"""

import json
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any

from dspy import lm15

from cotkit.errors import ModelError
from cotkit.files import cache_dir, digest
from cotkit.models.backend import Backend, Identity

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS weights (source TEXT, number INTEGER, identity TEXT, PRIMARY KEY (source, number));
CREATE TABLE IF NOT EXISTS unverified (source TEXT, number INTEGER, key TEXT);
"""
_PER_NAT = 1000  # A scored reply's log-probabilities are kept to three decimal places.
_LEAST_LOGPROB = -9999
_NOT_KEPT = ("provider_data", "adaptations")
_PARTS = {
    "text": lm15.TextPart,
    "thinking": lm15.ThinkingPart,
    "refusal": lm15.RefusalPart,
    "tool_call": lm15.ToolCallPart,
    "data": lm15.DataPart,
}


class ReplyCache:
    """The replies of one backend, kept apart for each set of weights that has answered there.

    The sets are numbered as they are met. The first also owns the replies of the releases that kept no
    identity. Those have no log-probabilities, and so give no confidence.
    """

    def __init__(self, backend: Backend) -> None:
        self.path = cache_dir() / "replies-v1.sqlite"
        self._source = f"{backend.url} {backend.weights}"
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def key(self, request: lm15.Request, sample: Any) -> str:
        return digest([self._source, request, sample], default=_as_json)

    def get(self, key: str, weights_id: int) -> lm15.Response | None:
        with self._database() as database:
            found = database.execute(
                "SELECT reply FROM replies WHERE key = ?", (_row_key(key, weights_id),)
            ).fetchone()
        return _from_stored(json.loads(found[0])) if found else None

    def put(self, key: str, weights_id: int, response: lm15.Response) -> None:
        key = _row_key(key, weights_id)
        reply = json.dumps(_to_stored(response), separators=(",", ":"), default=_as_json)
        with self._database() as database:
            database.execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", (key, reply))
            database.execute("INSERT INTO unverified VALUES (?, ?, ?)", (self._source, weights_id, key))

    def last_identity(self) -> Identity:
        with self._database() as database:
            return next(reversed(self._identities(database)), {})

    def register(self, identity: Identity, is_same: Callable[[Identity], bool]) -> tuple[int, Identity]:
        """Record the weights that now answer, unless they are known. Return their id and their record."""
        with self._database() as database:
            database.execute("BEGIN IMMEDIATE")  # Another process may be registering other weights.
            known = self._identities(database)
            weights_id = max((at for at, each in enumerate(known) if is_same(each)), default=len(known))
            row = (self._source, weights_id, json.dumps(identity))
            database.execute("INSERT OR IGNORE INTO weights VALUES (?, ?, ?)", row)
        self.forget_unverified(other_than=weights_id)
        return weights_id, [*known, identity][weights_id]

    def mark_verified(self, weights_id: int) -> None:
        with self._database() as database:
            database.execute(
                "DELETE FROM unverified WHERE source = ? AND number = ?", (self._source, weights_id)
            )

    def forget_unverified(self, other_than: int | None = None) -> None:
        """Drop the replies kept since their weights were last seen, as later weights may have given them."""
        doubtful, values = "FROM unverified WHERE source = ? AND number IS NOT ?", (self._source, other_than)
        with self._database() as database:
            database.execute(f"DELETE FROM replies WHERE key IN (SELECT key {doubtful})", values)
            database.execute(f"DELETE {doubtful}", values)

    def _identities(self, database: sqlite3.Connection) -> list[Identity]:
        rows = database.execute(
            "SELECT identity FROM weights WHERE source = ? ORDER BY number", (self._source,)
        )
        return [json.loads(identity) for (identity,) in rows]

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                self._connection = self._connection or self._connect()
                with self._connection as transaction:
                    yield transaction
        except (sqlite3.Error, OSError) as error:
            raise ModelError(
                f"Cannot use the reply cache {self.path}: {error}. "
                "Free some space or delete the file, set COTKIT_CACHE_DIR, or pass --no-cache."
            ) from error

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(self.path, timeout=60, check_same_thread=False)
        connection.executescript(_SCHEMA)
        return connection


def is_cacheable(request: lm15.Request, response: lm15.Response) -> bool:
    """A reply that lacks what was asked for must not outlive the server's fault."""
    parts = response.message.parts
    if any(part.type not in _PARTS for part in parts):
        return False
    if request.config.logprobs is not None:
        return bool(response.logprobs)
    return any(getattr(part, "text", "").strip() for part in parts)


def with_compact_logprobs(response: lm15.Response) -> lm15.Response:
    """Round a scored reply's log-probabilities as the cache will, so that fresh and kept are the same."""
    if _are_compact(tokens := response.logprobs or ()):
        return response
    logprobs = tuple(compact_logprob(each.token, each.logprob) for each in tokens)
    return replace(response, logprobs=logprobs, provider_data=None)


def compact_logprob(token: str, logprob: float) -> lm15.TokenLogprob:
    return lm15.TokenLogprob(token, _rounded(logprob))


def _rounded(logprob: float) -> float:
    return round(max(logprob, _LEAST_LOGPROB) * _PER_NAT) / _PER_NAT


def _are_compact(tokens: Sequence[lm15.TokenLogprob]) -> bool:
    return all(
        each.bytes is None
        and each.token_id is None
        and not each.top
        and each.logprob == _rounded(each.logprob)
        for each in tokens
    )


def _row_key(key: str, weights_id: int) -> str:
    return f"{key}/{weights_id}" if weights_id else key


# DSPy's functions for these two jobs are private, and pydantic overflows the stack on its recursive types.
def _as_json(value: Any) -> Any:
    """Return the fields that one of DSPy's objects has set. `json` comes back for the objects among them."""
    kind: type = type(value)
    if not (names := _field_names(kind)):
        return str(value)
    return {name: each for name in names if (each := getattr(value, name)) is not None and each != ()}


@cache
def _field_names(kind: type) -> list[str]:
    return [field.name for field in fields(kind)] if is_dataclass(kind) else []


def _to_stored(response: lm15.Response) -> dict[str, Any]:
    stored = {name: each for name, each in _as_json(response).items() if name not in _NOT_KEPT}
    if response.logprobs and _are_compact(response.logprobs):
        # As objects they would take ten times the room of the text.
        logprobs = stored.pop("logprobs")
        stored["tokens"] = [each.token for each in logprobs]
        stored["surprisals"] = [round(-each.logprob * _PER_NAT) for each in logprobs]
    return stored


def _from_stored(stored: dict[str, Any]) -> lm15.Response:
    parts = [_PARTS[part.pop("type")](**part) for part in stored["message"]["parts"]]
    logprobs = [
        lm15.TokenLogprob(**token | {"top": [lm15.TopLogprob(**top) for top in token.get("top", ())]})
        for token in stored.get("logprobs", ())
    ] or [
        lm15.TokenLogprob(token, -score / _PER_NAT)
        for token, score in zip(stored.get("tokens", ()), stored.get("surprisals", ()), strict=True)
    ]
    return lm15.Response(
        stored.get("id"),
        stored["model"],
        lm15.Message.assistant(parts),
        stored["finish_reason"],
        lm15.Usage(**stored.get("usage", {})),
        tuple(logprobs) or None,
    )
