"""Whether a ledger keeps the promise in Promise.tla: above all, whether its valid transactions are serializable.

This is a second opinion on any validator, so it imports nothing from eovkit's. It keeps no current
state: it lists every key's versions first, and then asks what each read should have seen.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

Name: TypeAlias = tuple[str, bytes]
"""A key: any label for its table, and its bytes, which give the order."""

Stamp: TypeAlias = tuple[int, int]
"""A place in the commit order."""


@dataclass(frozen=True)
class Scan:
    table: str
    low: bytes
    high: bytes | None
    high_included: bool
    found: Mapping[bytes, Stamp]

    def covers(self, name: bytes) -> bool:
        below = self.high is None or name < self.high or (self.high_included and name == self.high)
        return self.low <= name and below


@dataclass(frozen=True)
class Committed:
    """A "touch" gives a key a new version if it exists, as a policy update does."""

    stamp: Stamp
    gets: Mapping[Name, Stamp | None] = field(default_factory=dict)
    scans: Sequence[Scan] = ()
    writes: Mapping[Name, Literal["put", "delete", "touch"]] = field(default_factory=dict)


@dataclass(frozen=True)
class Anomaly:
    kind: Literal["stale read", "phantom"]
    reader: Stamp
    key: Name
    saw: Stamp | None
    should_see: Stamp | None


def find_anomalies(history: Sequence[Committed]) -> list[Anomaly]:
    """Every read that a run of the transactions one at a time, in order, would not have made."""
    stamps: defaultdict[Name, list[Stamp]] = defaultdict(list)
    deletions: set[tuple[Name, Stamp]] = set()

    def visible(key: Name, reader: Stamp) -> Stamp | None:
        earlier = stamps.get(key, [])
        count = bisect_left(earlier, reader)
        return earlier[count - 1] if count and (key, earlier[count - 1]) not in deletions else None

    for transaction in sorted(history, key=lambda transaction: transaction.stamp):
        for key, kind in transaction.writes.items():
            if kind != "touch" or visible(key, transaction.stamp):
                stamps[key].append(transaction.stamp)
            if kind == "delete":
                deletions.add((key, transaction.stamp))

    anomalies = []
    for transaction in history:
        reader = transaction.stamp
        for key, saw in transaction.gets.items():
            if saw != visible(key, reader):
                anomalies.append(Anomaly("stale read", reader, key, saw, visible(key, reader)))
        for scan in transaction.scans:
            ever_inside = {name for table, name in stamps if table == scan.table and scan.covers(name)}
            for name in sorted(ever_inside | scan.found.keys()):
                key, saw = (scan.table, name), scan.found.get(name)
                if saw != visible(key, reader):
                    anomalies.append(Anomaly("phantom", reader, key, saw, visible(key, reader)))
    return anomalies


# The whole promise, of a chain in the terms of Values.tla

Record: TypeAlias = Mapping[str, Any]
SpecKey: TypeAlias = tuple[str, str]

_ABSENT: Record = {"version": (-1, -1), "value": "", "policy": ""}
_CONFIG, _LIFECYCLE = ("", "config"), "_lifecycle"
_PAST_THE_POLICIES = ("VALID", "MVCC_READ_CONFLICT", "PHANTOM_READ_CONFLICT")


class Breach(NamedTuple):
    claim: Literal["Serializable", "Authorised", "ValidOnce", "Justified"]
    what: str


class Chain:
    """A chain with the codes that a peer gave it. Each question is answered by looking back through it."""

    def __init__(
        self, genesis: Mapping[SpecKey, Record], blocks: Sequence[Sequence[Record]], codes: Sequence[Sequence[str]]
    ) -> None:
        self.genesis, self.end = genesis, (len(codes) + 1, 0)
        self.judged = [
            ((number, slot), tx, code)
            for number, block in enumerate(codes, start=1)
            for slot, (tx, code) in enumerate(zip(blocks[number - 1], block, strict=True))
        ]
        self.writers: defaultdict[SpecKey, list[tuple[Stamp, Record]]] = defaultdict(list)
        for at, tx, code in self.judged:
            for key in changes_of(tx) if code == "VALID" else ():
                self.writers[key].append((at, tx))

    def breaches(self, state: Mapping[SpecKey, Record]) -> Iterator[Breach]:
        """Each way in which the codes, and the peer's state after them, break the promise."""
        for index, (at, tx, code) in enumerate(self.judged):
            name, reasons = f"transaction {at[0]}:{at[1]} is {code}", self.reasons(index)
            if code != "VALID":
                if code not in reasons:
                    yield Breach("Justified", f"{name}, and the chain shows no reason for that")
                continue
            if any(self.has_moved(read, at) for read in tx["reads"]):
                yield Breach("Serializable", f"{name}, but did not read what the last valid writers left")
            if tx["flaw"] in reasons or not all(self.approves(tx, one, at) for one in contracts_of(tx)):
                yield Breach("Authorised", f"{name}, but lacks a signature that it needs")
            copies = [old for _, other, old in self.judged[:index] if other["id"] == tx["id"]]
            if "VALID" in copies and _CONFIG not in tx["writes"]:
                yield Breach("ValidOnce", f"{name}, and so is an earlier one with its id")
        for key in sorted({*state, *self.genesis, *self.writers}):
            if state.get(key, _ABSENT) != self.left(key, self.end):
                yield Breach("Serializable", f"the key {key[0]}/{key[1]} is not as the valid transactions left it")

    def reasons(self, index: int) -> set[str]:
        """The codes with which a transaction may be refused."""
        at, tx, _ = self.judged[index]
        earlier, found = self.judged[:index], set[str]()
        if tx["flaw"] == "BAD_CREATOR_SIGNATURE" or (tx["flaw"] and _CONFIG not in tx["writes"]):
            found.add(tx["flaw"])
        if any(
            one["id"] == tx["id"] and (was[0] < at[0] or code in _PAST_THE_POLICIES) for was, one, code in earlier
        ):
            found.add("DUPLICATE_TXID")
        if any(not self.terms(contract, at) for contract in contracts_of(tx)):
            found.add("INVALID_CHAINCODE")
        contested = any(was[0] == at[0] and changes_of(tx) & one["policies"].keys() for was, one, _ in earlier)
        if contested or not all(self.approves(tx, contract, at) for contract in contracts_of(tx)):
            found.add("ENDORSEMENT_POLICY_FAILURE")
        for read in tx["reads"]:
            rewritten = any((at[0], 0) <= was < at for key in read["seen"] for was, _ in self.writers[key])
            if self.has_moved(read, at) or (read["kind"] == "get" and rewritten):
                found.add("MVCC_READ_CONFLICT" if read["kind"] == "get" else "PHANTOM_READ_CONFLICT")
        return found

    def left(self, key: SpecKey, before: Stamp) -> Record:
        """What the last valid writer before a position left, unless that was private data and has expired."""
        earlier = [(at, tx) for at, tx in self.writers[key] if at < before]
        entry = self.genesis.get(key, _ABSENT)
        if earlier:
            at, tx = earlier[-1]
            old = self.left(key, at)
            value, policy = tx["writes"].get(key, old["value"]), tx["policies"].get(key, old["policy"])
            entry = {"version": at, "value": value, "policy": policy} if value else _ABSENT
        if entry["value"] and "$$" in key[1]:
            lives = re.search(r"lives (\d+)", self.collection(key, (max(entry["version"][0], 1), 0)) or "")
            if lives and before[0] > entry["version"][0] + int(lives[1]) + 1:
                return _ABSENT
        return entry

    def has_moved(self, read: Record, at: Stamp) -> bool:
        return any(self.left(key, at)["version"] != version for key, version in read["seen"].items())

    def terms(self, contract: str, at: Stamp) -> str:
        """A contract's definition, as the block before left it."""
        return "channel" if contract == _LIFECYCLE else str(self.left((_LIFECYCLE, contract), (at[0], 0))["value"])

    def collection(self, key: SpecKey, at: Stamp) -> str | None:
        """What its contract's definition says of a private key's collection, if it has that."""
        found = re.search(rf"; {re.escape(key[1].partition('$$')[0])}: ?([^;]*)", self.terms(key[0], at))
        return found and found[1]

    def approves(self, tx: Record, contract: str, at: Stamp) -> bool:
        fallback, needed = self.terms(contract, at).partition(";")[0], []
        for key in (key for key in changes_of(tx) if key[0] == contract):
            if (shared := self.collection(key, at) if "$$" in key[1] else "") is None:
                return False
            needed.append(self.left(key, (at[0], 0))["policy"] or shared.partition(", lives")[0] or fallback)
        channel = self.left(_CONFIG, (at[0], 0))["value"]
        policies = [channel if policy == "channel" else policy for policy in needed or [fallback]]
        return bool(fallback) and all(is_enough(tx["endorsers"], policy) for policy in policies)


def changes_of(tx: Record) -> set[SpecKey]:
    return {*tx["writes"], *tx["policies"]}


def contracts_of(tx: Record) -> set[str]:
    return set() if _CONFIG in tx["writes"] else {tx["contract"], *(key[0] for key in changes_of(tx))}


def is_enough(endorsers: frozenset[str], policy: str) -> bool:
    """A gate read as plain logic, from the innermost outwards. A gate that is met becomes a "+"."""

    def decided(gate: re.Match[str]) -> str:
        return "+" if sum(part in {"+", *endorsers} for part in gate[2].split(", ")) >= int(gate[1]) else "-"

    while (simpler := re.sub(r"OutOf\((\d+), ([^()]*)\)", decided, policy)) != policy:
        policy = simpler
    return policy in {"+", *endorsers}
