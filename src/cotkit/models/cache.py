"""Keep replies on disk, as JSON in SQLite, so that no request is paid for twice."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dspy._vendor.lm15.serde import request_to_dict, response_from_dict, response_to_dict
from dspy.lm15 import Request, Response

from cotkit.errors import ModelError
from cotkit.files import digest


class ReplyCache:
    """DSPy's own cache is one for the whole process, pickles, and does not tell two servers apart."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "replies-v1.sqlite"
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    @staticmethod
    def key(source: str, request: Request, sample: Any) -> str:
        return digest([source, request_to_dict(request), sample])

    def get(self, key: str) -> Response | None:
        with self._database() as database:
            found = database.execute("SELECT reply FROM replies WHERE key = ?", (key,)).fetchone()
        return response_from_dict(json.loads(found[0])) if found else None

    def put(self, key: str, response: Response) -> None:
        reply = json.dumps(response_to_dict(response))
        with self._database() as database:
            database.execute("INSERT OR REPLACE INTO replies VALUES (?, ?)", (key, reply))

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                self._connection = self._connection or self._connect()
                yield self._connection
        except (sqlite3.Error, OSError) as error:
            raise ModelError(
                f"Cannot use the reply cache {self.path}: {error}. "
                "Free some space or delete the file, set COTKIT_CACHE_DIR, or pass --no-cache."
            ) from error

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(self.path, timeout=60, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL)")
        return connection
