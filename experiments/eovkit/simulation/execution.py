"""Runs a call on the real contract, with no certificates, in a state whose first keys need no loading.

A signer is the name of an organisation, and stands for one of its peers. Policies are Fabric's own.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from typing import NamedTuple, cast

from msgspec.structs import replace

from eovkit.contracts.loading import Contract
from eovkit.contracts.stub import MAX_CALL_DEPTH, ContractError, Host, Modification, Stub, as_bytes
from eovkit.ledger.channel import ChannelConfig, Definition
from eovkit.ledger.errors import InputError
from eovkit.ledger.policy import OutOf, Policy, Role, SignedBy
from eovkit.ledger.state import ABSENT, CONFIG_KEY, LIFECYCLE, Entry, Key, KeyRange, Position, StateReader
from eovkit.ledger.symbolic import GOOD, NominalIdentity, SymbolicCodec
from eovkit.ledger.transaction import Signature, Transaction
from eovkit.sparse.filters import Excerpt, Filter
from eovkit.sparse.peer import Batch, Standing
from eovkit.validation.indexes import KeyIndex, overlaid
from eovkit.validation.submission import Simulation
from eovkit.wire.identity.policies import decode_signature_policy, signature_policy_from
from eovkit.workloads.calls import Call
from eovkit.workloads.workload import Values

CLIENT = "Org1"
POLICY = f"OR('{CLIENT}.peer')"
"""Every contract's in the simulator, where a transaction's other signatures are only paid for."""

GENESIS = Position(0, 0)
EPOCH = datetime(2000, 1, 1, tzinfo=UTC)


@lru_cache(maxsize=256)
def policy_bytes(text: str) -> bytes:
    return bytes(signature_policy_from(text).SerializeToString())


policy_in = lru_cache(maxsize=256)(decode_signature_policy)


def organisations_in(policy: Policy) -> set[str]:
    if isinstance(policy, OutOf):
        return {name for rule in policy.rules for name in organisations_in(rule)}
    named = isinstance(policy, SignedBy) and policy.principal
    return {named.msp_id} if isinstance(named, Role) else set()


class NominalCodec(SymbolicCodec):
    """The configuration, a definition and a key's policy are each one of Fabric's signature policies."""

    def config(self, value: bytes) -> ChannelConfig:
        return ChannelConfig(lambda name: NominalIdentity(name.decode(), name.decode(), "peer"), {})

    def definition(self, values: tuple[bytes, ...]) -> Definition | None:
        return Definition(policy_in(values[0])) if values[0] else None

    def key_policy(self, value: bytes) -> Policy:
        return policy_in(value)


def definition_key(contract: str) -> Key:
    return Key(LIFECYCLE, "", contract.encode())


class LoadedState:
    """After the genesis block, in which every contract was defined. It holds only what has changed since."""

    def __init__(self, first: Values, policy: str = POLICY) -> None:
        self.height = 1
        self.ids: dict[str, Position] = {}
        self._first, self._policy = first, Entry(GENESIS, policy_bytes(policy))
        self._changed: KeyIndex[Entry] = KeyIndex()
        self._names_in = cache(lambda namespace: sorted(name.encode() for name in first.get(namespace, ())))

    def get(self, key: Key) -> Entry:
        if entry := self._changed.get(key):
            return entry if entry.value else ABSENT
        if key.namespace in (LIFECYCLE, CONFIG_KEY.namespace):
            return self._policy
        values = None if key.collection else self._first.get(key.namespace)
        value = None if values is None else values.get(key.name.decode(errors="surrogateescape"))
        return Entry(GENESIS, as_bytes(value)) if value else ABSENT

    def scan(self, keys: KeyRange) -> Iterator[tuple[Key, Entry]]:
        def first() -> Iterator[tuple[Key, Entry]]:
            names = self._names_in(keys.start.namespace)
            for place in range(bisect_left(names, keys.start.name), len(names)):
                if (key := keys.start._replace(name=names[place])) >= keys.end:
                    return
                yield key, self.get(key)

        return ((key, entry) for key, entry in overlaid(self._changed.within(keys), first()) if entry.value)

    def first_use(self, tx_id: str) -> Position | None:
        return self.ids.get(tx_id)

    def update(self, updates: Mapping[Key, Entry]) -> None:
        for key, entry in updates.items():
            self._changed[key] = entry

    def commit(self, updates: Mapping[Key, Entry], ids: Mapping[str, Position]) -> None:
        self.update(updates)
        self.ids.update(ids)
        self.height += 1


class LoadedDisk:
    """As much of a sparse peer's disk as a peer needs that never restarts, and is never asked again."""

    def __init__(self, first: Values, wanted: Filter) -> None:
        self.state = LoadedState(first)
        self.get, self.scan, self.first_use = self.state.get, self.state.scan, self.state.first_use
        self.standing = Standing(wanted, base=0, decided=1, height=1)

    @property
    def height(self) -> int:
        return self.state.height

    def open_blocks(self) -> list[Excerpt]:
        return []

    def commit(self, batch: Batch) -> None:
        for outcome in batch.outcomes.values():
            self.state.update(outcome.verdict.updates)
        if batch.block:
            self.state.commit({}, batch.block.ids())
        self.standing = replace(self.standing, decided=batch.decided, height=self.height)


class ScatteredState(NamedTuple):
    """The state of several peers, each of which holds some contracts."""

    holder: Callable[[str], StateReader]
    height: int = 0

    def get(self, key: Key) -> Entry:
        return self.holder(key.namespace).get(key)

    def scan(self, keys: KeyRange) -> Iterator[tuple[Key, Entry]]:
        return self.holder(keys.start.namespace).scan(keys)

    def first_use(self, tx_id: str) -> Position | None:
        return None


class Execution(NamedTuple):
    """The contracts of one call, as an endorser runs them."""

    code: Mapping[str, Contract]
    simulation: Simulation
    tx_id: str
    seconds: float
    transient: Mapping[str, bytes]
    history: Callable[[Key], Iterator[Modification]]
    depth: int = 0

    def call(self, contract: str, arguments: Sequence[bytes]) -> bytes:
        if self.depth >= MAX_CALL_DEPTH:
            raise ContractError(f"contracts call each other more than {MAX_CALL_DEPTH} deep")
        if contract not in self.code:
            raise ContractError(f"there is no contract {contract[:100]!r}, only {', '.join(self.code)}")
        self.simulation.get(definition_key(contract))
        try:
            return self.code[contract].run(BareStub(self._replace(depth=self.depth + 1), contract), arguments)
        except (ContractError, NoCertificate):
            raise
        except Exception as error:  # the user's code may raise anything
            raise ContractError(f"{contract} raised {type(error).__name__}: {error}") from error


class NoCertificate(InputError):
    """It is no refusal by the contract, which a live network would run."""


class BareStub(Stub):
    """It has no signed proposal behind it."""

    def __init__(self, execution: Execution, contract: str) -> None:
        self._host, self._simulation, self._contract = cast(Host, execution), execution.simulation, contract
        self.tx_id, self.transient, self._seconds = execution.tx_id, execution.transient, execution.seconds
        self.event, self.channel, self.msp_id = None, "mychannel", CLIENT

    @property
    def timestamp(self) -> datetime:
        return time_at(self._seconds)

    @property
    def certificate(self) -> bytes:
        raise NoCertificate(f"{self._contract} reads `stub.certificate`, and only a live network has certificates")


def time_at(seconds: float) -> datetime:
    return EPOCH + timedelta(seconds=seconds)


def execute(
    code: Mapping[str, Contract],
    call: Call,
    tx_id: str,
    state: StateReader,
    seconds: float = 0,
    history: Callable[[Key], Iterator[Modification]] = lambda key: iter(()),
) -> Transaction:
    """Raises ContractError if the contract refuses."""
    simulation = Simulation(state)
    execution = Execution(code, simulation, tx_id, seconds, call.transient, history)
    execution.call(call.contract, [*map(as_bytes, call.arguments)])
    return endorsed(simulation, call.contract, tx_id)


def endorsed(simulation: Simulation, contract: str, tx_id: str) -> Transaction:
    """Like a gateway, it gets an endorsement from each organisation that the transaction's policies name."""
    state, written = simulation.state, [*simulation.writes, *simulation.policies]
    policies = frozenset([state.get(definition_key(contract)).value, *(state.get(key).policy for key in written)])
    (creator,), signers = signatures_of([CLIENT]), signers_for(policies)
    return Transaction(tx_id, contract, creator, signers, simulation.reads, simulation.writes, simulation.policies)


@lru_cache(maxsize=256)
def signers_for(policies: frozenset[bytes]) -> tuple[Signature, ...]:
    return signatures_of(sorted({name for one in policies if one for name in organisations_in(policy_in(one))}))


def signatures_of(organisations: Iterable[str]) -> tuple[Signature, ...]:
    return tuple([Signature(name.encode(), b"", GOOD) for name in organisations])


def value_bytes(writes: Mapping[Key, bytes]) -> int:
    return sum(map(len, writes.values()))
