"""A node's own database: Redis, or SQLite for the comparison with SQL."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from threading import Lock
from typing import Any, Protocol

import redis
from redis.backoff import ConstantBackoff
from redis.retry import Retry

from eovkit.hybrids import engines
from eovkit.hybrids.layout import HOST, Layout, Service


class Tables(Protocol):
    def read(self, table: str, keys: Sequence[str]) -> list[bytes | None]: ...

    def scan(self, table: str) -> dict[str, bytes]: ...

    def write(self, changes: Mapping[str, Mapping[str, bytes]]) -> None:
        """By table. All or nothing."""


class RedisTables:
    def __init__(self, port: int) -> None:
        # Redis listens before it has loaded its file.
        retry = Retry(ConstantBackoff(0.1), 600, (redis.BusyLoadingError,))
        pool = redis.BlockingConnectionPool.from_url(f"redis://{HOST}:{port}", max_connections=8, retry=retry)
        self._redis: Any = redis.Redis(connection_pool=pool)

    def read(self, table: str, keys: Sequence[str]) -> list[bytes | None]:
        return list(self._redis.hmget(table, keys)) if keys else []

    def scan(self, table: str) -> dict[str, bytes]:
        return {key.decode(): value for key, value in self._redis.hgetall(table).items()}

    def write(self, changes: Mapping[str, Mapping[str, bytes]]) -> None:
        with self._redis.pipeline(transaction=True) as batch:
            for table, rows in changes.items():
                if rows:
                    batch.hset(table, mapping=rows)
            batch.execute()


class SqlTables:
    def __init__(self, path: Path) -> None:
        self._db, self._lock = sqlite3.connect(path, check_same_thread=False), Lock()
        self._db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "CREATE TABLE IF NOT EXISTS rows (name TEXT, key TEXT, value BLOB, PRIMARY KEY (name, key))"
        )

    def read(self, table: str, keys: Sequence[str]) -> list[bytes | None]:
        query = "SELECT (SELECT value FROM rows WHERE name = ? AND key = ?)"
        with self._lock:
            return [self._db.execute(query, (table, key)).fetchall()[0][0] for key in keys]

    def scan(self, table: str) -> dict[str, bytes]:
        with self._lock:
            return dict(self._db.execute("SELECT key, value FROM rows WHERE name = ?", (table,)))

    def write(self, changes: Mapping[str, Mapping[str, bytes]]) -> None:
        rows = [(table, key, value) for table, part in changes.items() for key, value in part.items()]
        with self._lock, self._db:
            self._db.executemany("REPLACE INTO rows VALUES (?, ?, ?)", rows)


def tables_of(layout: Layout, index: int) -> Tables:
    if layout.design.storage == "sql":
        return SqlTables(layout.folder(f"node{index}") / "tables.sqlite")
    return RedisTables(layout.ports[f"redis{index}"])


def databases(layout: Layout) -> Iterator[Service]:
    """Neither syncs at each commit. What a node loses, it gets again from the shared log."""
    for index in range(layout.design.nodes) if layout.design.storage == "redis" else ():
        options = [
            "--bind",
            HOST,
            "--port",
            str(layout.ports[f"redis{index}"]),
            "--appendonly",
            "yes",
            "--save",
            "",
        ]
        yield Service(f"redis{index}", [engines.find("Redis"), *options], index)
