"""What the logs of pipelined and sparse peers have in common.

`SpecTerms` writes keys, entries and transactions in the terms of Ledger.tla and LoggedRules.tla. The trace specs
drop the settled prefix of a run, to keep their states small, so `SettledState` and `DeliveredBlocks` remember it
for them.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from eovkit.ledger import state
from eovkit.ledger import transaction as ledger
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import CONFIG_KEY, LIFECYCLE
from eovkit.ledger.symbolic import SymbolicCodec
from eovkit.ledger.transaction import RangeRead, Read
from eovkit.logs.reading import (
    MOST_CONTRACTS,
    MOST_KEYS_IN_A_RANGE,
    Line,
    Stream,
    require_at_most,
    transactions_in,
)
from eovkit.logs.script import Symbols, Tla, UnmetCondition, function, joined, record, sequence, set_of, word
from eovkit.node.events import describing
from eovkit.node.events import peer_events as events
from eovkit.node.events.log import LARGEST
from eovkit.node.events.peer_events import Entry, Key, Position, Transaction
from eovkit.validation.dependencies import Footprint, footprint_of

CONFIG = describing.key(CONFIG_KEY)

LOGGED_RULES = {
    "Definition": "FirstDefinitionKey",
    "Consulted": "ConsultedWithDefinitions",
    "FormCode": "LoggedFormCode",
    "Meets": "MetUnlessLogged",
    "NamespaceCode": "LoggedNamespaceCode",
    "ReadCode": "LoggedReadCode",
}


def written_by(transaction: Transaction) -> list[Key]:
    return [key for key, _ in (*transaction.writes, *transaction.policies)]


def key_of(key: Key) -> state.Key:
    return state.Key(key.namespace, key.collection, key.name.encode())


@dataclass
class LoggedCodec(SymbolicCodec):
    definitions: events.Definitions

    def definition_keys(self, contract: str) -> tuple[state.Key, ...]:
        return tuple(map(key_of, self.definitions.get(contract, ())))


def logged_footprint(logged: Transaction, definitions: events.Definitions) -> Footprint:
    """The reference's footprint of a logged transaction. Names become UTF-8, which keeps their order."""

    reads = [
        Read(key_of(read.key), None)
        if isinstance(read, events.Get)
        else RangeRead(read.namespace, read.start.encode(), (read.end or "").encode(), True, ())
        for read in logged.reads
    ]
    writes = dict.fromkeys(map(key_of, written_by(logged)), b"")
    return footprint_of(
        ledger.Transaction(logged.id, logged.contract, reads=tuple(reads), writes=writes), LoggedCodec(definitions)
    )


def namespaces_in(event: object) -> Iterator[str]:
    for _, transaction in transactions_in(event):
        yield transaction.contract
        yield from (key.namespace for key in written_by(transaction))
        yield from (
            one.key.namespace if isinstance(one, events.Get) else one.namespace for one in transaction.reads
        )
    if isinstance(event, events.DeliverExcerpt):
        yield from (contract for label in event.labels for contract in label.contracts)
    elif isinstance(event, events.SparseStart):
        yield from event.contracts


class SpecTerms:
    def __init__(self, lines: Sequence[Line[Any]], other_keys: Iterable[Key] = ()) -> None:
        """`other_keys` may be in the peer's state, though no transaction in its log writes them."""
        self.symbols = Symbols()
        self.symbols.fix("c", "", "")
        self.symbols.fix("c", LIFECYCLE, LIFECYCLE)
        self.symbols.fix("k", CONFIG, "config", "config")
        self._keys: dict[Key, Tla] = {}
        self.definitions: events.Definitions = {}
        """Each contract's keys, as the log first gives them."""
        self._added: set[Key] = set()
        """Keys that a later run counts among those too, as a newer release of the peer may."""
        names, written = {"", LIFECYCLE}, set(other_keys)
        for line in lines:
            names.update(namespaces_in(line.event))
            require_at_most(MOST_CONTRACTS, len(names) - 2, "contracts", line)
            for _, transaction in transactions_in(line.event):
                if transaction.irregular:
                    raise InputError(
                        f"{line}: a transaction has odd names or repeated writes, which the specs leave out"
                    )
                written.update(written_by(transaction))
                self._learn_definitions(line, transaction)
        self.namespaces = sorted(names)
        self._public_keys = sorted(key for key in written if not key.collection)

    def _learn_definitions(self, line: Line[Any], transaction: Transaction) -> None:
        written = written_by(transaction)
        named = set() if CONFIG in written else {transaction.contract, *(key.namespace for key in written)}
        for contract in named - {LIFECYCLE}:
            keys = line.event.definitions.get(contract)
            if not keys or not set(self.definitions.setdefault(contract, keys)) <= set(keys):
                raise InputError(f"{line}: `definitions` must give keys for {contract!r}, the same each time")
            self._added.update(set(keys).difference(self.definitions[contract]))

    def constants(self) -> dict[str, Tla | int]:
        """The stand-in for a sparse peer's foreign transaction may name a contract that it has no keys for."""
        defined = {name: self.definitions.get(name, (CONFIG,)) for name in self.namespaces}
        return {
            "Namespaces": sequence(map(self.contract, self.namespaces)),
            "Definitions": function(
                (self.contract(c), sequence(map(self.key, keys))) for c, keys in defined.items()
            ),
            "Requests": "{}",
            "Starts": set_of([record(genesis="<<>>", chain="<<>>")]),
        }

    def footprint(self, transaction: Transaction, line: Line[Any]) -> set[Key]:
        """The keys that the spec can look up for it."""
        named = logged_footprint(transaction, self.definitions).keys
        keys = {Key(namespace, collection, name.decode()) for namespace, collection, name in named}
        return keys.union(
            *(self._inside(read, line) for read in transaction.reads if isinstance(read, events.Range))
        )

    def _inside(self, scan: events.Range, line: Line[Any]) -> list[Key]:
        """A range is a set of keys to the spec. Only those that are ever written can matter."""
        end = Key(scan.namespace, "\0", "") if scan.end is None else Key(scan.namespace, "", scan.end)
        keys = self._public_keys
        inside = keys[bisect_left(keys, Key(scan.namespace, "", scan.start)) : bisect_left(keys, end)]
        require_at_most(MOST_KEYS_IN_A_RANGE, len(inside), "keys in a range", line)
        return inside

    def position(self, at: Position | None) -> Tla:
        """The specs number blocks from 1. A version that no block can have stays one that none has."""
        if at is None:
            return "NoVersion"
        return self.symbols.share(f"<<{min(at[0], LARGEST) + 1},{min(at[1], LARGEST)}>>")

    def positions(self, some: Iterable[Position]) -> Tla:
        return set_of(map(self.position, some))

    def contract(self, name: str) -> Tla:
        return self.symbols.of("c", name)

    def contracts(self, names: Iterable[str]) -> Tla:
        return self.symbols.share(set_of(sorted(map(self.contract, names))))

    def id(self, tx_id: str) -> Tla:
        return self.symbols.of("t", tx_id)

    def key(self, key: Key) -> Tla:
        if (known := self._keys.get(key)) is None:
            name = self.symbols.of("k", key, "/".join(filter(None, key)))
            known = self._keys[key] = self.symbols.share(f"<<{self.contract(key.namespace)},{name}>>")
        return known

    def digest(self, text: str) -> Tla:
        return self.symbols.of("v", text) if text else '""'

    def entries(self, entries: Iterable[Entry]) -> Tla:
        parts = sorted(map(self._entry, entries))
        return self.symbols.share(joined(parts)) if parts else "<<>>"

    def looked_up(self, entries: Iterable[Entry], transaction: Transaction, line: Line[Any]) -> Tla:
        """Entries that a peer read for a transaction. The spec knows only the first keys of a definition."""
        unknown = self._added and self._added - self.footprint(transaction, line)
        return self.entries(entry for entry in entries if entry.key not in unknown)

    def _entry(self, entry: Entry) -> Tla:
        key, at, value, policy = entry
        fields = record(version=self.position(at), value=self.digest(value), policy=self.digest(policy))
        return self.symbols.share(function([(self.key(key), fields)]))

    def unmet(self, codes: Iterable[tuple[str, str]]) -> Tla:
        return function([(self.contract(name), word(code)) for name, code in codes])

    def trusted(self, trusted: events.Trusted) -> Tla:
        if trusted == events.ALL_WELL:
            return "AllWell"
        unmet = self.unmet(trusted.unmet)
        return record(refused=word(trusted.refused or ""), unmet=unmet, stale_summary=trusted.stale_summary)

    def transaction(self, transaction: Transaction, line: Line[Any]) -> Tla:
        return record(
            id=self.id(transaction.id),
            contract=self.contract(transaction.contract),
            flaw=word(transaction.malformed or ""),
            reads=sequence([self._read(read, place, line) for place, read in enumerate(transaction.reads, 1)]),
            writes=function([(self.key(key), self.digest(value)) for key, value in transaction.writes]),
            policies=function([(self.key(key), self.digest(policy)) for key, policy in transaction.policies]),
        )

    def _read(self, read: events.Get | events.Range, place: int, line: Line[Any]) -> Tla:
        if isinstance(read, events.Get):
            get = record(kind='"get"', seen=function([(self.key(read.key), self.position(read.version))]))
            return self.symbols.share(get)
        require_at_most(MOST_KEYS_IN_A_RANGE, len(read.results or ()), "keys in a range", line)
        found = [(Key(read.namespace, "", name), at) for name, at in read.results or ()]
        inside = self._inside(read, line)
        seen = dict.fromkeys(map(self.key, inside), "NoVersion")
        seen |= {self.key(key): self.position(at) for key, at in found}
        # A key that nobody writes keeps an empty range in its namespace. It also fails one whose
        # results no scan could give, which a set of keys cannot express.
        possible = [key for key, _ in found] == sorted({key for key, at in found if at} & set(inside))
        seen[f'<<{self.contract(read.namespace)},"range">>'] = "NoVersion" if possible else "<<0,0>>"
        summary = {} if read.results is not None else {"summary": place}
        return record(kind='"range"', seen=self.symbols.share(function(seen.items())), **summary)


class SettledState:
    """Takes only updates that TLC has agreed with, since a check ends at the first that it has not."""

    def __init__(self) -> None:
        self.entries: dict[Key, Entry] = {}
        self.ids: dict[str, int] = {}
        """The block that first used each."""
        self._last_blocks: dict[Key, int] = {}

    def look_up(self, keys: Iterable[Key]) -> list[Entry]:
        return [self.entries[key] for key in keys if key in self.entries]

    def write(self, updates: Iterable[Entry]) -> None:
        for entry in updates:
            if entry.value:
                self.entries[entry.key] = entry
            else:
                self.entries.pop(entry.key, None)

    def use(self, ids: Iterable[str], number: int) -> None:
        for tx_id in ids:
            self.ids.setdefault(tx_id, number)

    def note_expiry(self, event: events.Apply | events.Decide) -> None:
        for entry in event.updates if self._last_blocks else ():
            self._last_blocks.pop(entry.key, None)
        self._last_blocks.update(event.expires)

    def require_unexpired(self, keys: Iterable[Key], number: int, line: Line[Any]) -> None:
        if self._last_blocks and any(self._last_blocks.get(key, number) < number for key in keys):
            raise InputError(f"{line}: the transaction touches expired private data, which the specs leave out")


class DeliveredBlocks:
    """A channel's blocks, as they first appear in its peers' logs. Every peer must get the same, each time."""

    def __init__(self, streams: Iterable[Stream]) -> None:
        self.ids: dict[int, list[str]] = {}
        self._transactions: dict[tuple[int, int], events.Transaction] = {}
        self._first: dict[int, Line[Any]] = {}
        for line in (line for stream in streams for line in stream.lines):
            if isinstance(event := line.event, events.Deliver | events.DeliverExcerpt):
                self._first.setdefault(event.block, line)
                self.ids.setdefault(event.block, ids_in(event))
                for slot, transaction in transactions_in(event):
                    self._transactions.setdefault((event.block, slot), transaction)

    def require_same(self, line: Line[events.Deliver | events.DeliverExcerpt]) -> None:
        event, number = line.event, line.event.block
        same = all(self._transactions[number, slot] == transaction for slot, transaction in transactions_in(event))
        if not same or ids_in(event) != self.ids[number]:
            raise UnmetCondition(
                line, "Deliver", f"block {number} is the same each time (see {self._first[number]})"
            )


def ids_in(event: events.Deliver | events.DeliverExcerpt) -> list[str]:
    return [one.id for one in (event.transactions if isinstance(event, events.Deliver) else event.labels)]
