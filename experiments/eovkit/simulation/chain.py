"""A chain that a user builds by hand, and that any engine judges. It has no clock."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from eovkit.contracts.stub import Modification, as_bytes
from eovkit.drivers.engines import validate
from eovkit.drivers.sparse import SparsePeers
from eovkit.drivers.variant import REFERENCE, Variant
from eovkit.ledger.codes import Code
from eovkit.ledger.errors import InputError
from eovkit.ledger.state import CONFIG_KEY, Entry, Key, Position, StateReader, StateStore, require_store
from eovkit.ledger.transaction import Block, RangeRead, Transaction
from eovkit.ledger.verdict import BlockOutcome, Cause
from eovkit.simulation.cutting import Batcher
from eovkit.simulation.execution import (
    GENESIS,
    POLICY,
    LoadedState,
    NominalCodec,
    definition_key,
    endorsed,
    execute,
    policy_bytes,
    signatures_of,
    time_at,
)
from eovkit.simulation.setup import Engine
from eovkit.simulation.variants import alone_in_force, as_variant, require_engine, require_used
from eovkit.sparse.filters import balanced
from eovkit.storage.sparse_store import SparseStore
from eovkit.storage.state import MemoryStore
from eovkit.storage.tables import MemoryTable
from eovkit.validation.submission import Simulation
from eovkit.workloads.calls import Call
from eovkit.workloads.workload import Modules, Values, code_of, require_state

Item = TypeVar("Item")


class Outcome(NamedTuple):
    """What became of a transaction. One that the cutter dropped has no position and no code."""

    tx_id: str
    position: Position | None
    code: Code | None
    cause: Cause | None


class Chain:
    def __init__(
        self,
        state: Values | None = None,
        contracts: Modules | None = None,
        *,
        variant: Variant | str = REFERENCE,
        engine: Engine = "serial",
        policy: str = POLICY,
        store: StateStore | None = None,
        seed: int = 0,
    ) -> None:
        """Block 0 holds `state`, and defines each contract that it or `contracts` names, with this `policy`.

        The seed picks the order of a pipelined or sparse engine's steps. There is a sparse peer for each contract.
        """
        require_engine(engine)
        require_state(state or {}, contracts or {})
        self._first = {name: dict(values) for name, values in (state or {}).items()}
        self._code, self._names = code_of(contracts or {}), [*{**self._first, **(contracts or {})}]
        if not self._names:
            raise InputError('a chain needs a contract, as in Chain({"cars": {}})')
        self._variant, self._policy, self._seed = as_variant(variant), policy, seed
        require_used(self._variant, [engine])
        self._store = MemoryStore() if store is None else store
        require_store(self._store)
        if self._store.height:
            raise InputError(f"a chain starts on an empty store, and this one has the height {self._store.height}")
        self._cutter, self._numbers = self._variant.cutter(), count(1)
        self._outcomes: list[BlockOutcome] = []
        self._past: LoadedState | None = None
        genesis = self._genesis()
        with alone_in_force(self._variant):
            self._engine = sparse_peers(self._names, genesis) if engine == "sparse" else engine
        self._store.commit(genesis, {})

    def _genesis(self) -> dict[Key, Entry]:
        """It is stored as given. No rule judges it."""
        policy = Entry(GENESIS, policy_bytes(self._policy))
        return dict.fromkeys([CONFIG_KEY, *map(definition_key, self._names)], policy) | {
            key_of(contract, name): Entry(GENESIS, as_bytes(value))
            for contract, values in self._first.items()
            for name, value in values.items()
        }

    @property
    def height(self) -> int:
        """The number of blocks, block 0 included."""
        return self._store.height

    def state(self, contract: str, *, height: int | None = None) -> dict[str, bytes]:
        """A contract's keys and values, by default now."""
        everything = RangeRead(self._known(contract), b"", b"", exhausted=True, results=())
        return {key.name.decode(): entry.value for key, entry in self._at(height).scan(everything.keys)}

    def endorse(
        self,
        call: Call,
        *,
        height: int | None = None,
        endorsers: Iterable[str] | None = None,
        tx_id: str | None = None,
    ) -> Transaction:
        """Run a contract on the state at some height, by default now. Raises ContractError if it refuses."""
        if not isinstance(call, Call):
            raise InputError(f'`endorse` takes a Call, such as Call("kv", "add", "a", 1), and not {call!r:.100}')
        if call.contract not in self._code:
            raise InputError(f"the chain has no code for {call.contract}. Give its module in `contracts`")
        state = self._at(height)
        history = partial(self._history, state.height)
        with alone_in_force(self._variant):
            return signed(execute(self._code, call, self._id(tx_id), state, 0, history), endorsers)

    def transaction(
        self,
        contract: str,
        *,
        reads: Iterable[str] = (),
        ranges: Iterable[tuple[str, str]] = (),
        writes: Mapping[str, bytes | str | None] | None = None,
        policies: Mapping[str, str | None] | None = None,
        height: int | None = None,
        endorsers: Iterable[str] | None = None,
        tx_id: str | None = None,
    ) -> Transaction:
        """As if a contract had done this at some height, by default now. None deletes a key, or its policy."""
        simulation = Simulation(self._at(height))
        simulation.get(definition_key(self._known(contract)))
        try:
            with alone_in_force(self._variant):
                for name in listed(reads, "reads"):
                    simulation.get(key_of(contract, name))
                for bounds in listed(ranges, "ranges"):
                    if isinstance(bounds, str):
                        raise InputError('`ranges` is a list of pairs, such as [("a", "c")]')
                    start, end = bounds
                    simulation.scan(contract, as_bytes(start), as_bytes(end))
                for name, value in (writes or {}).items():
                    simulation.put(key_of(contract, name), b"" if value is None else as_bytes(value))
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"a transaction's reads, ranges or writes are unusable: {error}") from None
        for name, policy in (policies or {}).items():
            simulation.set_policy(key_of(contract, name), policy_bytes(policy) if policy else b"")
        return signed(endorsed(simulation, contract, self._id(tx_id)), endorsers)

    def commit(self, *batches: Sequence[Transaction]) -> list[Outcome]:
        """Each batch goes through the cutter, whose timer then fires. The engine gets all the blocks at once.

        Returns an outcome for each transaction, in the order in which they were given.
        """
        if not all(
            isinstance(one, Sequence) and all(isinstance(tx, Transaction) for tx in one) for one in batches
        ):
            raise InputError("`commit` takes a list of transactions for each block, as in commit([a, b], [c])")
        given = [transaction for batch in batches for transaction in batch]
        outcomes = [Outcome(transaction.tx_id, None, None, None) for transaction in given]
        with alone_in_force(self._variant):
            cuts = list(self._cut(batches))
            blocks = [Block(self.height + n, tuple([given[place] for place in cut])) for n, cut in enumerate(cuts)]
            judged = list(
                validate(blocks, self._store, NominalCodec(), self._engine, self._variant, seed=self._seed)
            )
        self._outcomes += judged
        for cut, outcome in zip(cuts, judged, strict=True):
            for slot, (place, verdict) in enumerate(zip(cut, outcome.verdicts, strict=True)):
                position = Position(outcome.block.number, slot)
                outcomes[place] = Outcome(given[place].tx_id, position, verdict.code, verdict.cause)
        return outcomes

    def _cut(self, batches: Sequence[Sequence[Transaction]]) -> Iterator[list[int]]:
        """Each block, as places among all the transactions."""
        places = count()
        for batch in batches:
            batcher = Batcher[int](self._cutter, len(batch))
            cuts = [cut for transaction in batch for cut in batcher.add(transaction, next(places))]
            while batcher.waiting and (more := batcher.time_out()):
                cuts += more
            if batcher.waiting:
                raise InputError(f"the variant's cutter never cuts {batcher.waiting} of a batch's transactions")
            yield from (cut.kept for cut in cuts if cut.kept)

    def _known(self, contract: str) -> str:
        if contract not in self._names:
            raise InputError(f"the chain has no contract {contract!r:.100}, only {', '.join(self._names)}")
        return contract

    def _id(self, wanted: str | None) -> str:
        return f"tx{next(self._numbers)}" if wanted is None else wanted

    def _at(self, height: int | None) -> StateReader:
        if height is None or height == self.height:
            return self._store
        if not isinstance(height, int) or not 1 <= height <= self.height:
            raise InputError(f"the chain has had the heights 1 to {self.height}, and not {height!r:.100}")
        if not self._past or self._past.height > height:
            self._past = LoadedState(self._first, self._policy)
        for outcome in self._outcomes[self._past.height - 1 : height - 1]:
            self._past.commit(outcome.updates, {})
        return self._past

    def _history(self, height: int, key: Key) -> Iterator[Modification]:
        for outcome in reversed(self._outcomes[: height - 1]):
            for transaction, code in zip(outcome.block.transactions[::-1], outcome.codes[::-1], strict=True):
                if code is Code.VALID and key in transaction.writes:
                    yield Modification(transaction.tx_id, time_at(0), transaction.writes[key] or None)


def sparse_peers(contracts: Sequence[str], genesis: Mapping[Key, Entry]) -> SparsePeers:
    disks = {}
    for name, wanted in balanced(dict.fromkeys(contracts, 1), len(contracts)).items():
        disks[name] = SparseStore(MemoryTable())
        disks[name].adopt(wanted, 1, [row for row in genesis.items() if wanted.holds(row[0].namespace)], ())
    return SparsePeers(disks)


def key_of(contract: str, name: str) -> Key:
    if not isinstance(name, str) or not name:
        raise InputError(f"a key is a string, and not an empty one or {name!r:.100}")
    return Key(contract, "", name.encode())


def listed(names: Iterable[Item], parameter: str) -> Iterable[Item]:
    """A string would pass for a list of its letters."""
    if isinstance(names, str):
        raise InputError(f"`{parameter}` is a list, such as [{names!r}]")
    return names


def signed(transaction: Transaction, endorsers: Iterable[str] | None) -> Transaction:
    if endorsers is None:
        return transaction
    return replace(transaction, endorsements=signatures_of(listed(endorsers, "endorsers")))
