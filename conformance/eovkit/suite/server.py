"""Serves the reference, or a wrong variant of it, as an adapter."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import IO

import msgspec

from eovkit.areas.table import PROFILES
from eovkit.drivers.engines import Engine
from eovkit.drivers.variant import REFERENCE, Variant
from eovkit.suite.adapter import PROTOCOL, Greeting, Hello, Reply, Request, decode_reply
from eovkit.suite.profile import Handlers


@dataclass(frozen=True)
class Setup:
    variant: Variant = REFERENCE
    engine: Engine = "serial"
    profiles: Sequence[str] = tuple(PROFILES)


class Server:
    def __init__(self, setup: Setup) -> None:
        name = f"eovkit, {setup.engine}" + ("" if setup.variant is REFERENCE else ", with a fault")
        self.handlers: Handlers = {Hello: lambda hello: Greeting(PROTOCOL, name, list(setup.profiles))}
        for profile in setup.profiles:
            self.handlers = {**self.handlers, **PROFILES[profile].handlers(setup.variant, setup.engine)}
        self.decoder = msgspec.json.Decoder(reduce(or_, self.handlers))

    def answer(self, line: bytes) -> bytes:
        try:
            request = self.decoder.decode(line)
            return msgspec.json.encode(self.handlers[type(request)](request)) + b"\n"
        except Exception as error:  # a wrong variant may raise anything
            return msgspec.json.encode({"error": f"{type(error).__name__}: {error}"}) + b"\n"

    def ask(self, request: Request, reply: type[Reply]) -> Reply:
        """The same protocol, without a second process."""
        return decode_reply(self.answer(msgspec.json.encode(request)), reply)


def serve(setup: Setup, requests: Iterable[bytes], replies: IO[bytes]) -> None:
    with setup.variant.in_force():
        server = Server(setup)
        for line in filter(bytes.strip, requests):
            replies.write(server.answer(line))
            replies.flush()
