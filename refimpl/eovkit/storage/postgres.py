"""A full peer's state in PostgreSQL. docs/reference/postgres.md has its format and limits."""

import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

import msgspec
import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg_pool import ConnectionPool, PoolTimeout

from eovkit.ledger.errors import InputError, StepError, ToolError
from eovkit.ledger.state import StateReader
from eovkit.storage.files import DurableFiles
from eovkit.storage.state import TableReader, TableStore

VARIABLE, DEED_FILE = "EOVKIT_POSTGRES", "postgres.json"
_PAGE, _SNAPSHOTS, _SECONDS = 256, 8, 10

Connection: TypeAlias = psycopg.Connection[tuple[Any, ...]]

# A B-tree refuses a row above 2,704 bytes, so a key is found by its hash, and ordered by its start.
_CREATE = """
CREATE TABLE {table} (digest bytea PRIMARY KEY, key bytea NOT NULL, value bytea NOT NULL);
CREATE INDEX ON {table} (substr(key, 1, 1000))
"""
_GET = "SELECT value FROM {table} WHERE digest = sha256(%b)"
_SCAN = f"""
SELECT key, value FROM {{table}}
WHERE substr(key, 1, 1000) BETWEEN substr(%(start)b, 1, 1000) AND substr(%(stop)b, 1, 1000)
    AND key >= %(start)b AND key < %(stop)b
ORDER BY substr(key, 1, 1000), key LIMIT {_PAGE}
"""
_WRITE = """
WITH changes AS (SELECT sha256(key) AS digest, * FROM unnest(%b::bytea[], %b::bytea[]) AS given (key, value)),
    deleted AS (DELETE FROM {table} WHERE digest = ANY (ARRAY (SELECT digest FROM changes WHERE value IS NULL)))
INSERT INTO {table} SELECT * FROM changes WHERE value IS NOT NULL
ON CONFLICT (digest) DO UPDATE SET value = excluded.value
"""
# A plan that is made while the table is small would go on reading all of it.
_SETTINGS = f"SET enable_seqscan = off; SET enable_bitmapscan = off; SET lock_timeout = '{_SECONDS}s'"


class Deed(msgspec.Struct, frozen=True):
    """Which table holds a folder's state."""

    version: Literal[1]
    table: Annotated[str, msgspec.Meta(pattern=r"\Aeovkit_[0-9a-f]{24}\Z")]
    folder: str


class PostgresTable:
    def __init__(self, connection: Connection, table: str) -> None:
        self.name, self._connection, self._table = f"the PostgreSQL table {table}", connection, table

    def ask(self, query: str, values: Mapping[str, bytes] | list[Any] | None = None) -> list[tuple[Any, ...]]:
        with reported():
            cursor = self._connection.execute(query.format(table=self._table), values, binary=bool(values))
            return cursor.fetchall() if cursor.description else []

    def get(self, key: bytes) -> bytes | None:
        return next((value for (value,) in self.ask(_GET, [key])), None)

    def scan(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]:
        while True:
            yield from (page := self.ask(_SCAN, {"start": start, "stop": stop}))
            if len(page) < _PAGE:
                return
            start = page[-1][0] + b"\0"

    def write(self, rows: Mapping[bytes, bytes | None]) -> None:
        self.ask(_WRITE, [[*rows], [*rows.values()]])


class SplitTable(PostgresTable):
    """It writes on a connection of its own, so that no read waits for a commit."""

    def __init__(self, reading: Connection, writing: PostgresTable, table: str) -> None:
        super().__init__(reading, table)
        self._writing = writing

    def write(self, rows: Mapping[bytes, bytes | None]) -> None:
        self._writing.write(rows)


class PostgresStore(TableStore):
    def __init__(self, folder: Path | str, url: str | None = None) -> None:
        """Open the folder's table, or make one. The server is by default the one in EOVKIT_POSTGRES."""
        server, table = server_at(url), table_of(Path(folder).resolve())
        with ExitStack() as resources:
            writing = PostgresTable(resources.enter_context(connect(server)), table)
            # The lock also waits for a commit that a killed peer had already sent.
            writing.ask("SELECT pg_advisory_lock(hashtextextended('{table}', 0))")
            if writing.ask("SELECT to_regclass('{table}')") == [(None,)]:
                writing.ask(_CREATE)
            super().__init__(SplitTable(resources.enter_context(connect(server)), writing, table))
            pool = ConnectionPool[Connection](
                server, min_size=0, max_size=_SNAPSHOTS, timeout=_SECONDS, configure=for_snapshots, open=False
            )
            self._snapshots, self._table_name = resources.enter_context(pool), table
            self.close = resources.pop_all().close

    @contextmanager
    def snapshot(self) -> Iterator[StateReader]:
        """The state as it is now, whatever is committed meanwhile."""
        with reported(), self._snapshots.connection() as connection:
            yield TableReader(PostgresTable(connection, self._table_name))

    @staticmethod
    def discard(root: Path, url: str | None = None) -> None:
        """Drop the tables of all the closed stores in this folder and below it."""
        for path in root.resolve().rglob(DEED_FILE):
            if (deed := read_deed(path)).folder == str(path.parent):
                with connect(server_at(url)) as connection:
                    PostgresTable(connection, deed.table).ask("DROP TABLE IF EXISTS {table}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def table_of(folder: Path) -> str:
    """A copy of a folder must not write to the original's table, so a folder in another place gets a new one."""
    path = folder / DEED_FILE
    if not path.exists() or read_deed(path).folder != str(folder):
        folder.mkdir(parents=True, exist_ok=True)
        DurableFiles().replace(path, msgspec.json.encode(Deed(1, f"eovkit_{secrets.token_hex(12)}", str(folder))))
    return read_deed(path).table


def read_deed(path: Path) -> Deed:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Deed)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: {error}") from None


def server_at(url: str | None) -> str:
    """No error repeats the URL, which may hold a password."""
    if not (url := url or os.environ.get(VARIABLE)):
        raise InputError(f"set {VARIABLE} to a server, as in postgresql://USER@127.0.0.1:5432/DATABASE")
    try:
        options = conninfo_to_dict(url)
    except psycopg.ProgrammingError:
        options = None
    # An unescaped @ or / in a password would put the rest of it into the errors about a host or a port.
    if options is None or "@" in f"{options.get('host')}{options.get('port')}{options.get('dbname')}":
        raise InputError(
            "PostgreSQL's URL must have the form postgresql://USER@HOST:PORT/DATABASE. "
            "Put a password in PGPASSWORD"
        )
    return make_conninfo(url, connect_timeout=options.get("connect_timeout", _SECONDS))


def connect(server: str) -> Connection:
    with reported():
        connection = psycopg.connect(server, autocommit=True)
        connection.execute(_SETTINGS)
    return connection


def for_snapshots(connection: Connection) -> None:
    connection.execute(_SETTINGS)
    connection.commit()
    connection.isolation_level, connection.read_only = psycopg.IsolationLevel.REPEATABLE_READ, True


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except PoolTimeout:
        raise StepError(f"none of the {_SNAPSHOTS} snapshots of PostgreSQL came free in {_SECONDS} s") from None
    except psycopg.errors.LockNotAvailable:
        raise InputError("another store has this folder's PostgreSQL table open") from None
    except psycopg.Error as error:
        raise ToolError(f"PostgreSQL: {' '.join(str(error).split())}") from None
