"""Carries a gRPC connection over Python's own TLS, since gRPC's cannot shake hands with an Ed25519 key.

gRPC speaks in the clear to a socket in a folder that only this user can enter.
"""

import asyncio
import socket
import ssl
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

_CHUNK_BYTES = 2**16


class Tunnel:
    def __init__(self, address: str, server_name: str | None, context: ssl.SSLContext) -> None:
        host, _, port = address.rpartition(":")
        self._host, self._port, self._name, self._context = host.strip("[]"), int(port), server_name, context
        self.failure = ""
        """Why the last connection ended. gRPC sees only that it did."""
        self._folder = TemporaryDirectory(prefix="eovkit-")
        self.path = Path(self._folder.name) / "socket"
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(self.path))
        listener.listen()
        self._loop, self._closed = asyncio.new_event_loop(), asyncio.Event()
        self._thread = Thread(target=self._run, args=(listener,), daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._closed.set)
        self._thread.join()
        self._folder.cleanup()

    def _run(self, listener: socket.socket) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            server = runner.run(asyncio.start_unix_server(self._carry, sock=listener))
            runner.run(self._closed.wait())
            server.close()

    async def _carry(self, near_in: asyncio.StreamReader, near_out: asyncio.StreamWriter) -> None:
        try:
            far_in, far_out = await asyncio.open_connection(
                self._host, self._port, ssl=self._context, server_hostname=self._name or self._host
            )
            await asyncio.gather(self._copy(near_in, far_out), self._copy(far_in, near_out))
        except (OSError, asyncio.CancelledError) as error:
            self.failure = str(error)
            near_out.close()

    async def _copy(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        try:
            while data := await source.read(_CHUNK_BYTES):
                sink.write(data)
                await sink.drain()
        except OSError as error:
            self.failure = str(error)
        finally:
            sink.transport.abort()
