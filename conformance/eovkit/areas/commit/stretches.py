"""The edge cases of `deferred-commit`. Each is a scene that a mistake at its edge would spoil, and then a vector.

A scene has blocks, contracts and a script of its own, and its codes are evident from how it is made. It ends with
all decided and no message on its way, so the vector's script provokes the same race as it does alone. In a scene
the peer p1 holds the contract `near`, and p2 holds `far`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace as with_fields
from random import Random
from typing import Any, cast

from msgspec.structs import replace

from eovkit.areas.commit.requests import (
    MOST_TIMES,
    Deferring,
    NetworkStep,
    SerialHistory,
    State,
    StepKind,
    first_state,
    net_changes,
    steps_of,
)
from eovkit.areas.validation.chains import (
    HIGHEST_FIRST_BLOCK,
    Chain,
    Get,
    Judge,
    Ledger,
    Name,
    Put,
    ReportedRow,
    Row,
    Scan,
    SetPolicy,
    Tx,
)
from eovkit.areas.validation.profile_chains import near_names
from eovkit.areas.validation.stretches_chains import (
    CONTRACT_NAME,
    ID_PAIRS,
    KEY_PAIRS,
    NAMESPACE_PAIRS,
    PHANTOM,
    STALE,
    UNENDORSED,
)
from eovkit.areas.validation.stretching import SYSTEM, Decided, Filler, in_turn, same, shifted
from eovkit.suite.adapter import Version
from eovkit.suite.edges import LONGEST, MOST_EXACT, Halves, Pair, Stretch, name_pairs, numbers, powers, sizes

NEAR, FAR = "near", "far"
DUPLICATE = "DUPLICATE_TXID"


def history_from(chain: Chain, codes: tuple[tuple[str, ...], ...]) -> SerialHistory:
    """It judges nothing: it applies the writes of those transactions that the codes call valid."""
    state, changes = first_state(chain), []
    for number, (block, its_codes) in enumerate(zip(chain.blocks, codes, strict=True), chain.first_block):
        written: State = {}
        for slot, tx in enumerate(block):
            if its_codes[slot] == "VALID":
                write(tx, (number, slot), state, written)
        changes.append(net_changes(state, written.values()))
    return SerialHistory(codes, tuple(changes))


def write(tx: Tx, position: Version, state: State, written: State) -> None:
    for put in tx.writes:
        old = written.get(put.name) or state.get(put.name)
        written[put.name] = ReportedRow(
            *put.name, put.value or "", position, old.policy if old and old.value else ""
        )
    for one in tx.policies:
        if row := written.get(one.name) or state.get(one.name):
            written[one.name] = replace(row, version=position, policy=one.policy)


def objection(contract: str) -> Get:
    """A read that fails, which only the peer of that contract can tell."""
    return Get(contract, "absent", (0, 0))


def is_odd_one(number: int) -> bool:
    """Adding a higher power of two changes it, so a slot that wraps shows."""
    return bool(number.bit_count() % 2)


class Scene(Filler):
    NAMESPACE = NEAR

    def __init__(self, like: Chain) -> None:
        super().__init__(like)
        self.peers: dict[str, list[str]] = {"p1": [NEAR], "p2": [FAR]}
        self.steps: list[NetworkStep] = []
        self.received: dict[str, int] = {}

    def cross(
        self, *parts: Get | Scan | Put | SetPolicy, valid: bool = True, far: str = FAR, **fields: Any
    ) -> None:
        """A transaction that waits for the vote on `far`. Its other parts hold."""
        vote = Get(far, "absent", None) if valid else objection(far)
        self.add(
            *sorted([vote, *parts], key=lambda part: part.namespace), code="VALID" if valid else STALE, **fields
        )

    def play(self, text: str) -> None:
        self.steps += steps_of(text)

    def repeat(self, do: StepKind, peer: str, times: int = MOST_TIMES) -> None:
        self.steps += [NetworkStep(do, peer, times=times)] if times else []

    def deliver(self, *peers: str) -> None:
        """Each gets all the blocks so far."""
        self.cut()
        for peer in peers:
            self.repeat("block", peer, len(self.blocks) - 1 - self.received.get(peer, 0))
            self.received[peer] = len(self.blocks) - 1

    def settle(self) -> None:
        self.cut()
        self.steps.append(NetworkStep("settle", "", len(self.blocks) - 1))
        self.received = dict.fromkeys(self.peers, len(self.blocks) - 1)

    def race(self) -> None:
        """p1 defers, and restarts. Its votes reach p2 before the blocks do, and p2's are lost the first time."""
        self.deliver("p1")
        self.play("timer p1; query p1")
        self.repeat("pass", "p2")
        self.deliver("p2")
        self.play("timer p2; restart p1; query; restart p2")
        self.repeat("drop", "p1")
        self.settle()

    def hand_over(self, heir: str, *contracts: str, donor: str = "p1", behind: int = 0) -> None:
        self.play(f"adopt {heir} {','.join(contracts)} {donor} {behind}; query {heir}")
        self.play(f"release {donor} {','.join(contracts)}")


def staged(scene: Scene, given: Deferring, vector: Decided) -> Halves:
    scene.settle()
    for peer in given.peers:
        scene.repeat("drop", peer)
    chain, ledger = in_turn([scene.done(), vector])
    peers = {
        peer: (*given.peers.get(peer, ()), *scene.peers.get(peer, ())) for peer in {**given.peers, **scene.peers}
    }
    script = (*scene.steps, *given.script)
    return Deferring(cast(Judge, chain), peers, given.catch_all, script), history_from(chain, ledger.codes)


def suits(given: Deferring) -> bool:
    """The scene's contracts must keep no peer from retiring, and its peers must have no part in the vector."""
    written = {put.namespace for _, tx in given.chain.transactions() for put in tx.writes}
    return (
        all(given.peers.get(peer) for peer in ("p1", "p2"))
        and given.chain.first_block == 1
        and not written.intersection(SYSTEM)
        and all(step.do not in ("adopt", "release") for step in given.script)
    )


# Numbers


def across_a_height(scene: Scene, power: int) -> None:
    """Its third block has that number. Each waits for the one before, and a snapshot reaches back past it."""
    name = (NEAR, "a")
    for value in "1234":
        scene.cross(scene.get(name), Put(*name, value))
        scene.add(Put(NEAR, "overtakes", value))
        scene.cut()
    scene.add(Get(*name, (1, 0)), code=STALE)
    scene.race()
    scene.hand_over("heir", NEAR, behind=4)


def with_large_versions(scene: Scene, most: int) -> None:
    """They go through the state of a deferred transaction, an older state, and a snapshot."""
    indexes = [power for power in (*powers(most), most) if power > most >> 11]
    rows = [Row(NEAR, f"k{number:02}", "v", (0, min(index + 1, most))) for number, index in enumerate(indexes)]
    for row in rows:
        scene.store(row)
    scene.cross(*(scene.get(row.name) for row in rows), Put(NEAR, "a", "v"))
    for row, index in zip(rows, indexes, strict=True):
        scene.add(Get(*row.name, (0, 1)), code=STALE)
        scene.add(Get(*row.name, (0, min(index, most - 1))), code=STALE)
    scene.add(*(Put(*row.name, None) for row in rows))
    scene.race()
    scene.hand_over("heir", NEAR, behind=1)


def at_a_slot(scene: Scene, slot: int) -> None:
    """Its vote differs from those on the block's first slot, the one before it, and the next block's first."""
    scene.cross(Put(NEAR, "a", "first"), valid=False)
    for _ in range(slot - 2):
        scene.add()
    scene.cross(Put(NEAR, "a", "before"), valid=False)
    scene.cross(Put(NEAR, "a", "v"))
    scene.add(Get(NEAR, "a", None), code=STALE)
    scene.cut()
    scene.cross(Put(NEAR, "a", "next"), valid=False)
    scene.add(scene.get((NEAR, "a")), Put(NEAR, "b", "v"))
    scene.race()


def at_joined_positions(scene: Scene, block: int) -> None:
    """1:10 and 11:0 are equal once their numbers are joined, and so are 1:11 and 11:1."""
    for number in range(1, block + 1):
        for _ in range(12 if number == 1 else 2):
            scene.cross(Put(NEAR, f"k{scene.count}", "v"), valid=number == 1)
        scene.cut()
    scene.race()


def with_failing_read(scene: Scene, place: int) -> None:
    """One peer's read fails just before that place, and the other's at it. The first gives the code."""
    for holder, other in ((FAR, NEAR), (NEAR, "other")):
        holding = [Get(holder, f"k{number:04}", None) for number in range(place - 1)]
        scene.store(Row(holder, "z", "v", (0, 0)))
        scene.add(*holding, Scan(holder, "z", "", True, ()), objection(other), code=PHANTOM)
    scene.peers["p2"].append("other")
    scene.deliver("p1")


# Long lists


def with_many_deferred(scene: Scene, count: int) -> None:
    for number in range(count):
        scene.cross(Put(NEAR, f"k{number:04}", "v"), valid=is_odd_one(number))
    scene.race()


def with_dominoes(scene: Scene, count: int) -> None:
    """Each fails if the one before it was valid, so all wait for the first. Then an heir must know every id."""
    scene.cross(Put(NEAR, "k0", "v"))
    for number in range(1, count + 1):
        scene.add(
            Get(NEAR, f"k{number - 1}", None), Put(NEAR, f"k{number}", "v"), code=STALE if number % 2 else "VALID"
        )
    scene.race()
    scene.hand_over("heir", NEAR)
    for number in (1, count):
        scene.add(id=f"f{number}", code=DUPLICATE)


def with_many_waiting(scene: Scene, count: int) -> None:
    """They all wait for one transaction, and a writer waits for them all."""
    scene.cross(Put(NEAR, "a", "v"), valid=False)
    for _ in range(count):
        scene.add(Get(NEAR, "a", None), Get(NEAR, "b", None))
    scene.add(Put(NEAR, "b", "v"))
    scene.race()


def with_zigzag(scene: Scene, count: int) -> None:
    """A transaction's vote on one peer needs the other's vote on the one before."""
    for number in range(count):
        name = ((NEAR, FAR)[number % 2], "a")
        scene.add(scene.get(name), Put(FAR, "a", f"v{number}"), Put(NEAR, "a", f"v{number}"))
        scene.cut()
    scene.race()


def with_blocks_waiting(scene: Scene, count: int) -> None:
    scene.cross(Put(NEAR, "a", "v"))
    for number in range(count):
        scene.cut()
        scene.add(scene.get((NEAR, "a")), Put(NEAR, "a", f"v{number}"))
    scene.race()


def with_blocks_between(scene: Scene, distance: int) -> None:
    """So many blocks overtake a deferred transaction, and lie between a vote and its block, a query and the newest
    state, a snapshot and its donor, and a vote and the request for it."""
    scene.store(Row(NEAR, "count", "v", (0, 0)))
    scene.cross(Put(NEAR, "a", "v"), id="early")
    for number in range(1, distance):
        scene.cut()
        scene.add(Put(NEAR, "count", f"v{number}"))
    scene.cut()
    scene.cross(Put(NEAR, "b", "v"), valid=False)
    scene.add(scene.get((NEAR, "a")), scene.get((NEAR, "b")))
    scene.add(id="early", contract=FAR, code=DUPLICATE)
    scene.race()
    scene.hand_over("heir", NEAR, behind=distance + 1)


def with_many_keys(scene: Scene, count: int) -> None:
    """A deferred write of the last key holds up a range over them all. Other writes overtake both."""
    names = [(NEAR, f"k{number:04}") for number in range(count)]
    for slot, name in enumerate(names):
        scene.store(Row(*name, "v", (0, slot)))
    seen = scene.scan(NEAR)
    scene.cross(*(Put(*name, "w") for name in names))
    scene.add(seen, code=PHANTOM)
    scene.cut()
    scene.add(seen := scene.scan(NEAR))
    scene.cross(Put(*names[-1], None))
    scene.add(seen, code=PHANTOM)
    scene.deliver("p1")
    scene.play("restart p1; query p1")
    scene.settle()
    scene.hand_over("heir", NEAR, behind=1)


def with_keys_overtaking(scene: Scene, count: int) -> None:
    """A query must undo every one of them."""
    names = [(NEAR, f"k{number:04}") for number in range(count)]
    for name in names[::2]:
        scene.store(Row(*name, "v", (0, 0)))
    scene.cross(Put(NEAR, "a", "v"))
    scene.add(*(Put(*name, "w" if number % 4 else None) for number, name in enumerate(names)))
    scene.deliver("p1")
    scene.play("timer p1; query p1")


def with_copies(scene: Scene, count: int) -> None:
    """Only the last but one copy of an id is endorsed, so the last must hear of them all."""
    for number in range(count):
        scene.add(id="copy", contract=(NEAR, FAR)[number % 2], endorsers=(), code=UNENDORSED)
    scene.add(id="copy", contract=FAR)
    scene.add(Put(NEAR, "a", "v"), id="copy", code=DUPLICATE)
    scene.race()


def with_many_peers(scene: Scene, count: int) -> None:
    """One peer objects, and its vote comes after all the others. Of very many peers, a few share a transaction."""
    others = [f"p{number}" for number in range(4, count + 2)]
    scene.peers |= {peer: [f"of-{peer}"] for peer in others}
    voters = others if count <= _MOST_VOTERS else [*others[:2], *others[-3:]]
    for late in (voters[-1], "p2"):
        early = [peer for peer in ("p2", *voters) if peer != late]
        reads = [Get(scene.peers[peer][0], "absent", None) for peer in early]
        scene.cross(*reads, Put(NEAR, "a", "v"), valid=False, far=scene.peers[late][0])
        scene.deliver("p1", *early)
        scene.repeat("pass", "p1")
        scene.settle()
    for peer in others[-2:]:
        scene.cross(Put(NEAR, "a", peer), Put(f"of-{peer}", "a", "v"))


def with_many_contracts(scene: Scene, count: int) -> None:
    """In a filter, a transaction, a query and a hand-over."""
    contracts = [f"c{number:04}" for number in range(count)]
    scene.peers["p1"] += contracts
    writes = [Put(contract, "a", "v") for contract in contracts]
    scene.cross(*writes)
    scene.cross(*(replace(put, value="w") for put in writes), valid=False)
    scene.race()
    scene.hand_over("heir", *contracts)
    scene.cross(scene.get(writes[-1].name), Put(NEAR, "a", "v"))
    scene.add(objection(contracts[-1]), contract=FAR, code=STALE)


def with_many_faults(scene: Scene, times: int) -> None:
    """However often a vote comes, or a question is lost, or a peer restarts, the missing vote still decides."""
    scene.peers["late"] = ["late"]
    scene.cross(Get(FAR, "absent", None), Put(NEAR, "a", "v"), valid=False, far="late")
    scene.cross(Put(NEAR, "b", "v"), far="late")
    scene.deliver("p1", "p2")
    scene.play("timer p2")
    for do in ("restart", "repeat", "timer"):
        scene.repeat(do, "p1", times)
    scene.deliver("late")
    for peer in scene.peers:
        scene.repeat("drop", peer)


def with_hand_overs(scene: Scene, times: int) -> None:
    """A contract goes to and fro, and finds nothing of its earlier stay."""
    for number in range(times):
        donor, heir = ("p1", "p2") if number % 2 == 0 else ("p2", "p1")
        scene.cross(
            scene.get((NEAR, f"k{number}")), Put(NEAR, f"k{number}", None), Put(NEAR, f"k{number + 1}", "v")
        )
        scene.settle()
        scene.play(f"adopt {heir} {NEAR} {donor}; release {donor} {NEAR}")


def with_long_value(scene: Scene, length: int) -> None:
    scene.store(Row(NEAR, "a", "a".rjust(length, "v"), (0, 0)))
    scene.cross(Put(NEAR, "b", "b".rjust(length, "v")))
    scene.add(Put(NEAR, "a", None))
    scene.race()


# Near-equal names


def add_twins(scene: Scene, first: Name, second: Name, values: tuple[str, str] = ("v", "w")) -> None:
    """Each has a deferred write while the other is read and written, and only one of those writes is valid."""
    scene.store(Row(*first, values[0], (0, 0)))
    scene.cross(Put(*first, values[1]))
    scene.add(scene.get(second), Put(*second, values[0]))
    scene.cut()
    scene.cross(Put(*second, None), valid=False)
    scene.add(
        *map(scene.get, (first, second)), scene.scan(first[0], first[1], second[1] * (first[0] == second[0]))
    )


def with_keys(scene: Scene, pair: Pair) -> None:
    add_twins(scene, (NEAR, pair.first), (NEAR, pair.second), (pair.first, pair.second))
    scene.race()
    scene.hand_over("heir", NEAR, behind=1)


def with_contracts(scene: Scene, pair: Pair) -> None:
    """Both are on one peer, and then one is handed over. The vote on either says nothing of the other."""
    _, first, second = pair
    scene.peers["p1"] += [first, second]
    add_twins(scene, (first, "a"), (second, "a"))
    scene.race()
    scene.hand_over("heir", first)
    for own, other in ((first, second), (second, first)):
        scene.cross(Put(own, "b", "v"), valid=False, far=other, contract=own)
        scene.add(scene.get((own, "a")), Put(own, "c", "v"), contract=own)
    scene.deliver("p1")


def with_unlisted_contract(scene: Scene, pair: Pair) -> None:
    """One is listed, and the other falls to the catch-all peer, whichever that is."""
    scene.peers["other"] = [pair.first]
    scene.cross(Put(pair.first, "a", "v"), valid=False, far=pair.second, contract=pair.first)
    scene.add(Put(pair.second, "a", "v"), contract=pair.second)
    scene.add(Get(pair.second, "a", None), Put(pair.first, "a", "v"), contract=pair.first, code=STALE)
    scene.deliver("other")


def with_joined_names(scene: Scene, pair: Pair) -> None:
    """Two pairs of a contract and a key are equal once joined. So are two contracts and a third."""
    _, left, right = pair
    scene.peers["p1"] += ["a", "b", "xa", f"x{left}"]
    scene.peers["p2"].append(left)
    add_twins(scene, ("xa", right), (f"x{left}", "c"))
    scene.cross(Put("a", "k", "v"), Put("b", "k", "v"), valid=False, far=left, contract="a")
    scene.race()
    scene.hand_over("heir", "xa")


def with_ids(scene: Scene, pair: Pair) -> None:
    """On different peers: in two blocks, and with a letter before them, in one."""
    scene.cross(Put(NEAR, "a", "v"), id=pair.first)
    scene.cut()
    scene.add(id=pair.second, contract=FAR)
    scene.add(id=f"x{pair.first}", contract=FAR)
    scene.cross(Put(NEAR, "b", "v"), id=f"x{pair.second}")
    scene.cut()
    scene.add(id=pair.first, contract=FAR, code=DUPLICATE)
    scene.add(id=pair.second, code=DUPLICATE)
    scene.race()


def with_peers(scene: Scene, pair: Pair) -> None:
    """Each of the two objects once, after the other has voted."""
    names = (pair.first, pair.second)
    scene.peers |= {peer: [f"of-{number}"] for number, peer in enumerate(names)}
    for early, late in (names, names[::-1]):
        scene.cross(
            Put(scene.peers[early][0], "a", "v"), Put(NEAR, "a", "v"), valid=False, far=scene.peers[late][0]
        )
        scene.deliver("p1", early)
        scene.repeat("pass", "p1")
        scene.settle()


def near_an_edge(given: Deferring, random: Random) -> Deferring:
    """Some random cases have a high first block, and near-equal keys, ids and organisations."""
    if random.random() < 0.7:
        return given
    chain = with_fields(near_names(given.chain.blocks, given.chain.state, random), namespaces=same).chain(
        given.chain
    )
    first_block = random.choice(numbers(HIGHEST_FIRST_BLOCK, 1))
    return replace(given, chain=shifted(Decided(chain, Ledger()), first_block).chain)


def stretch(
    name: str,
    about: str,
    make: Callable[[Scene, Any], None],
    edges: Sequence[Any],
    first_block: Callable[[Any], int] = lambda edge: 1,
) -> Stretch[Any]:
    def apply(given: Deferring, expected: SerialHistory, edge: Any, _: Random) -> Halves | None:
        if not suits(given):
            return None
        vector = shifted(Decided(given.chain, Ledger(expected.codes)), first_block(edge))
        make(scene := Scene(vector.chain), edge)
        return staged(scene, given, vector)

    return Stretch(name, about, edges, apply)


def with_few_cuts(pairs: Sequence[Pair]) -> list[Pair]:
    """A program that cuts names at any length takes the longest pair for one."""
    cuts = [pair for pair in pairs if pair.kind.startswith("cut-at-") and pair.kind != "cut-at-nul"]
    return [pair for pair in pairs if pair not in cuts[:-1]]


_MOST_VOTERS = 17
_SIZES = [size for size in sizes(256) if size >= 8]
_HOST_NAME_PAIRS = name_pairs(lambda name: CONTRACT_NAME.fullmatch(name) and len(name) < 254)
_JOINED = [Pair(f"by-{one.encode().hex() or 'nothing'}", f"a{one}b", f"b{one}c") for one in ("", "-", "_")]

STRETCHES = [
    stretch(
        "height",
        "Votes, queries and snapshots are the same at any height.",
        across_a_height,
        [*powers(HIGHEST_FIRST_BLOCK)[1:]],
        first_block=lambda power: power - 2,
    ),
    stretch(
        "versions", "A version is kept exactly.", with_large_versions, [2**11, 2**22, 2**33, 2**44, MOST_EXACT]
    ),
    stretch("slot", "A vote counts for its own slot alone.", at_a_slot, [*_SIZES, 1000, 1024, 2048]),
    stretch("joined-positions", "A position is a block and a slot.", at_joined_positions, [11]),
    stretch(
        "read-place", "The first read to fail gives the code.", with_failing_read, [10, 16, 100, 128, 256, 1024]
    ),
    stretch("deferred", "Any number of transactions may be deferred.", with_many_deferred, [17, 65, 257]),
    stretch("dominoes", "A transaction may wait through any number of others.", with_dominoes, [17, 257, 1025]),
    stretch("waiting", "Any number of transactions may wait for one.", with_many_waiting, [16, 256]),
    stretch("zigzag", "Peers may wait for each other any number of times.", with_zigzag, [9, 65]),
    stretch("blocks-waiting", "Any number of blocks may be open.", with_blocks_waiting, [17, 257]),
    stretch(
        "blocks-between", "A peer may be any number of blocks behind.", with_blocks_between, [8, 16, 64, 256, 1024]
    ),
    stretch(
        "keys", "Writes, ranges, queries and snapshots have any length.", with_many_keys, [16, 100, 256, 2050]
    ),
    stretch("keys-overtaking", "A query undoes any number of writes.", with_keys_overtaking, [17, 257, 513]),
    stretch("copies", "An id may have any number of copies.", with_copies, [9, 65]),
    stretch("peers", "Every peer's vote counts, among any number.", with_many_peers, [5, 9, 11, 17, 33, 65]),
    stretch("contracts", "A peer may hold any number of contracts.", with_many_contracts, [8, 16, 32, 64, 256]),
    stretch("faults", "No number of faults stands for a vote.", with_many_faults, [16, 256]),
    stretch("hand-overs", "A contract may be handed over any number of times.", with_hand_overs, [3, 33]),
    stretch("long-value", "A deferred value is kept whole.", with_long_value, [257, LONGEST + 1, 2**16 + 1]),
    stretch("near-keys", "Keys and values go by their bytes.", with_keys, with_few_cuts(KEY_PAIRS)),
    stretch(
        "near-contracts", "Contracts go by their whole names.", with_contracts, with_few_cuts(NAMESPACE_PAIRS)
    ),
    stretch(
        "unlisted", "A filter lists only its very names.", with_unlisted_contract, with_few_cuts(NAMESPACE_PAIRS)
    ),
    stretch("joined-names", "Names that are equal once joined still differ.", with_joined_names, _JOINED),
    stretch("near-ids", "Ids that are nearly equal differ.", with_ids, with_few_cuts(ID_PAIRS)),
    stretch("near-peers", "Peers go by their whole names.", with_peers, with_few_cuts(_HOST_NAME_PAIRS)),
]
