"""A running peer as a ledger. Its blocks are fetched into a scratch file, which is then read like any other."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TypeAlias

from eovkit.wire.blocks import record_of


class Peer(NamedTuple):
    address: str
    connection: Path
    """The file that names the channel, an identity and the TLS authority."""

    def __str__(self) -> str:
        return self.address


Ledger: TypeAlias = Path | str | Peer


@contextmanager
def on_disk(ledger: Ledger, channel: str | None, first: int = 0) -> Iterator[Path]:
    """Of a peer, the blocks that it holds from `first` on. Any other ledger is on disk already."""
    if not isinstance(ledger, Peer):
        yield Path(ledger)
        return
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # or it logs each failed handshake, which our error tells of
    from eovkit.node.rpc.client import Client, load_connection  # gRPC is an extra, and slow to import

    settings = load_connection(ledger.connection, endpoint=ledger.address, channel=channel)
    with TemporaryDirectory(prefix="eovkit-") as scratch:
        path = Path(scratch) / "blockfile_000000"
        with closing(Client(settings)) as client, path.open("wb") as file:
            file.writelines(map(record_of, client.blocks(first or None)))
        yield path
