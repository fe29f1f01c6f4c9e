"""The contract that every workload calls. It may be deployed under several names."""

import json

from eovkit.contracts.loading import Contract
from eovkit.contracts.stub import ContractError, Stub

_SMALLBANK = Contract("smallbank")


def read(stub: Stub, *keys: str) -> bytes:
    return b"".join(stub.get(key) or b"" for key in keys)


def write(stub: Stub, value: bytes, *keys: str) -> None:
    for key in keys:
        stub.put(key, value)


def update(stub: Stub, value: bytes, *keys: str) -> None:
    """Read the keys, and then write them."""
    read(stub, *keys)
    write(stub, value, *keys)


def amend(stub: Stub, key: str, field: str, value: str) -> None:
    """Change one field of a JSON document."""
    if (stored := stub.get(key)) is None:
        raise ContractError(f"there is no document {key}")
    stub.put(key, json.dumps(json.loads(stored) | {field: value}))


def bank(stub: Stub, *call: bytes) -> bytes:
    """One of Smallbank's functions, with its arguments."""
    return _SMALLBANK.run(stub, call)


def together(stub: Stub, own: str, *others: str) -> None:
    """Several calls as one transaction. Each is a JSON list, and the others start with their contract."""
    _ITSELF.run(stub, [part.encode() for part in json.loads(own)])
    for call in others:
        stub.call(*json.loads(call))


_ITSELF = Contract(__name__)
