"""JSON-RPC over HTTP, which CometBFT and geth speak."""

from collections.abc import Sequence
from typing import Any

import urllib3

from eovkit.hybrids.layout import HOST
from eovkit.hybrids.rpc import Refused


class JsonRpc:
    def __init__(self, port: int) -> None:
        self._pool = urllib3.HTTPConnectionPool(HOST, port, timeout=60, maxsize=16, block=True, retries=False)

    def call(self, method: str, parameters: object = ()) -> Any:
        return _result(self._post(_request(0, method, parameters)))

    def batch(self, calls: Sequence[tuple[str, object]]) -> list[Any]:
        replies = self._post([_request(number, *call) for number, call in enumerate(calls)])
        return [_result(reply) for reply in sorted(replies, key=lambda reply: reply["id"])]

    def _post(self, body: object) -> Any:
        try:
            return self._pool.request("POST", "/", json=body).json()
        except (urllib3.exceptions.HTTPError, ValueError) as error:
            raise Refused("UNAVAILABLE", str(error)) from None


def _request(number: int, method: str, parameters: object) -> dict[str, object]:
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": parameters}


def _result(reply: Any) -> Any:
    if error := reply.get("error"):
        raise Refused("BY_ENGINE", error.get("data") or error["message"])
    return reply["result"]
