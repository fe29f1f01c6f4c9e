"""The key-value contract, in EVM assembly so that it needs no compiler.

A call's first word is the hash of a table and a key. Alone, it gets the value. With a length and the value's words
after it, it sets it: the word at each offset of the call goes to the slot at the hash plus that offset.
"""

from hashlib import sha256

ADDRESS = "0x" + "4b56".rjust(40, "0")

_SOURCE = """
    32 CALLDATASIZE EQ @get JUMPI
    32
store:
    DUP1 CALLDATALOAD  DUP2 0 CALLDATALOAD ADD  SSTORE
    32 ADD
    DUP1 CALLDATASIZE GT @store JUMPI
    STOP
get:
    32
load:
    DUP1 0 CALLDATALOAD ADD SLOAD  DUP2 MSTORE
    32 ADD
    DUP1 32 MLOAD 64 ADD GT @load JUMPI
    32 MLOAD 64 RETURN
"""

_PUSH1, _JUMPDEST = 0x60, 0x5B
_OPCODES = {
    "STOP": 0x00,
    "ADD": 0x01,
    "GT": 0x11,
    "EQ": 0x14,
    "CALLDATALOAD": 0x35,
    "CALLDATASIZE": 0x36,
    "MLOAD": 0x51,
    "MSTORE": 0x52,
    "SLOAD": 0x54,
    "SSTORE": 0x55,
    "JUMPI": 0x57,
    "DUP1": 0x80,
    "DUP2": 0x81,
    "RETURN": 0xF3,
}
_PRESENT = b"="  # tells an empty value from none


def assembled() -> bytes:
    code, labels = list[int | str](), dict[str, int]()
    for word in _SOURCE.split():
        if word.endswith(":"):
            labels[f"@{word[:-1]}"] = len(code)
            code.append(_JUMPDEST)
        else:
            code += [_OPCODES[word]] if word in _OPCODES else [_PUSH1, int(word) if word.isdigit() else word]
    return bytes(labels[byte] if isinstance(byte, str) else byte for byte in code)


def getting(key: str) -> bytes:
    """A key is `table/name`."""
    return sha256(key.encode()).digest()


def setting(key: str, value: str) -> bytes:
    data = _PRESENT + value.encode()
    return getting(key) + len(data).to_bytes(32) + data + bytes(-len(data) % 32)


def value_in(result: bytes) -> str | None:
    return result.removeprefix(_PRESENT).decode(errors="replace") if result else None


def slots_of(call: bytes) -> dict[int, bytes]:
    """What a set leaves in storage."""
    return {(int.from_bytes(call[:32]) + at) % 2**256: call[at : at + 32] for at in range(32, len(call), 32)}


def gas_for(call: bytes) -> int:
    """Enough if every slot is new (Berlin's prices), with room for the loop."""
    return 30_000 + len(call) // 32 * (22_100 + 32 * 16 + 100)


def shard_of(key: str, shards: int) -> int:
    return int.from_bytes(getting(key)) % shards
