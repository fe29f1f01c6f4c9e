"""Draws the drafts of a chain from a seed. Most are ordinary, and contend for a few keys.

Each kind of transaction has traits, which are names for what is special in it. A failure lists those of its
transaction, and a known difference may name one.
"""

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from hashlib import sha256
from random import Random
from typing import Any, NamedTuple, get_args

from fabric_protos.msp import identities_pb2
from fabric_protos.peer import collection_pb2, policy_pb2
from fabric_protos.peer.lifecycle import db_pb2
from msgspec.structs import replace

from eovkit.campaign.chains import MAX_LAG, Chain
from eovkit.campaign.channel import CONFIG_TRAITS, Channel
from eovkit.campaign.credentials import ODD_ORGS, ODD_SIGNERS, Signer
from eovkit.campaign.encodings import ODD_ENCODINGS, odd_envelope
from eovkit.campaign.flaws import FLAWS, LAYERS
from eovkit.campaign.transactions import (
    STEP_TRAITS,
    AnyDraft,
    Draft,
    Edit,
    Get,
    Put,
    RangeSkew,
    Scan,
    SetMetadata,
    Skew,
    Step,
)
from eovkit.ledger.state import LIFECYCLE, Key
from eovkit.suite.forge import all_of
from eovkit.validation.rules import IMPLICIT_COLLECTION
from eovkit.wire.codec import definition_field, definition_rows
from eovkit.wire.identity.policies import signature_policy_from
from eovkit.wire.protobuf import unmarshal

ODD_TRAITS = frozenset({*ODD_ENCODINGS, *ODD_SIGNERS, *ODD_ORGS, "envelope-fields", "odd-keys", "odd-namespaces"})
"""Those that count as odd bytes."""
TRAITS = ODD_TRAITS.union(
    CONFIG_TRAITS,
    (flaw.trait for flaw in FLAWS),
    STEP_TRAITS,
    ("redefinitions", "partial-definitions", "repeated-ids", "outsiders"),
)

_APPLICATION = "/Channel/Application"
_CHANGING = ("kv", "kv2", "KV", "vault")
"""Contracts with the everyday traffic, whose definitions change. The last has collections."""
_GATED = "gated"
"""A contract whose policy is any tree of gates, and changes often."""
_FIXED = {
    "anyone": f"{_APPLICATION}/Readers",
    "any-peer": f"{_APPLICATION}/AnyPeer",
    "any-writer": f"{_APPLICATION}/Writers",
    "pair": "OutOf(2, 'Org2.member', 'Org2.member')",
    "table": "OR('Org1.member', 'Org2.member', 'Org3.member')",
}
"""On the first four, a single signer decides the code. The last holds long ranges."""
_REFERENCES = (
    *(f"{_APPLICATION}/Endorsement",) * 3,
    *("Application/Endorsement", f"{_APPLICATION}/Org2/Endorsement", f"{_APPLICATION}/Org4/Endorsement"),
    *(f"{_APPLICATION}/Nothing", "/Channel/Readers", "/Application/Endorsement", "/Channel_Application/Readers"),
)
_COLLECTIONS = {"lasting": 0, "brief": 1, "brief2": 3, "late": 2, "later": 2**64 - 1}
"""With their blocks to live. A definition keeps all that the one before it had, as Fabric's lifecycle demands."""
_HOT_KEYS = [*(f"k{number}" for number in range(12)), "k", "k1\0", "\0pair\0a\0", "\0pair\0b\0", "é"]
_ODD_KEYS = ["", "\0", "\1", "\x7f", " k1", "K1", "e\u0301", "\uffff", "\U00010000", "\U0010ffff", "_k", "k" * 300]
_BOUNDS = ["", "\1", "k", "k1", "k10", "k2", "k5", "k9", "l", "\0pair\0", "\0pair\0\U0010ffff", "é"]
_KEY_POLICY = "VALIDATION_PARAMETER"


class Respelt(NamedTuple):
    """A signer whose SerializedIdentity has another encoding."""

    serialized: bytes
    sign: Callable[[bytes], bytes]


def generated_chain(seed: int, number: int, transactions: int, without: Collection[str] = ()) -> Chain:
    """A chain with at least so many. A shorter one of the same seed and number is its beginning."""
    traffic = Traffic(Random(f"{seed}/{number}"), number, without)
    chain, blocks = Chain(f"seed{seed}-chain{number}", traffic.channel.orderer), traffic.blocks()
    while chain.transactions < transactions:
        chain.add(next(blocks))
    return chain


class Traffic:
    def __init__(self, random: Random, number: int, without: Collection[str]) -> None:
        """Of four chains in a row, one has many small blocks, one has large ones, and one has a long table."""
        self.random, self.channel = random, Channel(random, without)
        self._sizes = [(1, 3, 8, 20, 40), (1, 2, 4, 8, 16), (1, 5, 20, 40), (1, 3, 8, 20, 40)][number % 4]
        self._has_large_block, self._rows = number % 4 == 2, 2_700 if number % 4 == 3 else 130
        self._sequences, self._collections = Counter[str](), 3
        self._recent: deque[Draft] = deque(maxlen=200)
        self._copies: list[Draft] = []
        self._marks: set[str] = set()
        """The traits that the next draft has come by."""
        self._focus = Key("kv", "", b"k")

    def blocks(self) -> Iterator[list[AnyDraft]]:
        random, channel = self.random, self.channel
        yield [channel.configuration()]
        yield [self._definition(contract) for contract in (*_CHANGING, _GATED, *_FIXED)]
        rows = [Put(row_key(number), b"row") for number in range(0, 2 * self._rows, 2)]
        rows += [Put(Key("table", "", name.encode()), b"row") for name in _ODD_KEYS]
        yield [self._draft("table", rows, self._peers())]
        since_change, stories = 0, self._policy_stories()
        while True:
            size = random.randint(1, random.choice(self._sizes))
            if self._has_large_block and random.random() < 0.05:
                size, self._has_large_block = random.randint(260, 300), False
            if random.random() < size / 30:
                self._move_focus()
            drafts = [draft for _ in range(size) for draft in self._next()]
            place = random.randint(0, len(drafts))
            yield [*drafts[:place], *(next(stories) if size > 2 else ()), *drafts[place:]]
            since_change += size
            if since_change > (25 if channel.is_old else 70):
                since_change = 0
                yield [channel.change()]

    def _next(self) -> list[Draft]:
        kinds = {
            self._ordinary: 28,
            self._on_focus: 20,
            self._on_gates: 8,
            self._on_table: 4,
            self._stale_in_many_ways: 1.5,
            self._any_definition: 1.5,
            self._repeated: 2.5,
            self._flawed: 8,
            self._by_one_signer: 4,
            self._by_odd_signer: 6,
            self._by_guest: 5 * bool(self.channel.guests),
            self._oddly_encoded: 7,
        }
        draft = self.random.choices(list(kinds), list(kinds.values()))[0]()
        self._recent.append(draft)
        # A sound copy after a flawed one, in its block or a later one, tries which of them holds the id.
        if draft.edits and self._chance(0.5 if "ids" in draft.traits else 0.08):
            self._copies.append(replace(draft, edits=(), marks=draft.marks | {"repeated-ids"}))
        return [draft, self._copies.pop()] if self._copies and self._chance(0.15) else [draft]

    def _chance(self, share: float, trait: str = "") -> bool:
        if (happens := self.random.random() < share) and trait:
            self._marks.add(trait)
        return happens

    def _draft(
        self, contract: str, steps: list[Any], endorsers: list[Any], creator: Signer | None = None
    ) -> Draft:
        random = self.random
        creator = creator or random.choice(self.channel.present).members["client"]
        marks, self._marks, in_order = frozenset(self._marks), set(), random.random() < 0.9
        return Draft(
            random.getrandbits(64), contract, tuple(steps), creator, tuple(endorsers), (), marks, in_order
        )

    # Signers

    def _peers(self) -> list[Signer]:
        return [team.members["peer"] for team in self.channel.present]

    def _anyone(self) -> Signer:
        team = self.random.choice(self.channel.teams)
        if self._chance(0.25, "outsiders"):
            return self.random.choice(team.outsiders)
        return self.random.choice([*team.members.values(), team.members["spare"]])

    def _endorsers(self) -> list[Signer]:
        random, endorsers = self.random, self._peers()
        random.shuffle(endorsers)
        if self._chance(0.2):
            del endorsers[: random.choice([1, 1, 1, 2, 2, 4])]
        while self._chance(0.2):
            extra = random.choice(endorsers) if endorsers and self._chance(0.3) else self._anyone()
            endorsers.insert(random.randint(0, len(endorsers)), extra)
        return endorsers

    # Ordinary transactions

    def _ordinary(self) -> Draft:
        random = self.random
        contract = "ghost" if self._chance(0.03) else random.choice(["kv", "kv", "vault", *_CHANGING])
        steps: list[Step] = [Get(definition_field(contract, "Sequence"), self._lag())] if self._chance(0.3) else []
        for _ in range(random.choice([1, 1, 1, 2, 2, 3, 5])):
            other = self._chance(0.08)
            steps += self._steps(random.choice([*_CHANGING, "ghost"]) if other else contract)
        return self._draft(contract, steps, self._endorsers(), self._anyone() if self._chance(0.04) else None)

    def _steps(self, namespace: str) -> list[Step]:
        random = self.random
        if self._chance(0.13):
            bounds = _ODD_KEYS + _BOUNDS if self._chance(0.1, "odd-keys") else _BOUNDS
            start, end = sorted(random.choices(bounds, k=2), reverse=self._chance(0.1))
            return [self._scan(namespace, start.encode(), b"" if self._chance(0.15) else end.encode())]
        key = self._key(namespace)
        if self._chance(0.09):
            return [self._write(key)] * self._chance(0.4) + [self._metadata(key)]
        if self._chance(0.01):
            return [self._write(key) for _ in range(random.choice([2, 2, 3, 4, 5, 8, 9]))]
        if self._chance(0.02):
            return [Get(key, self._lag(), spelt=self._other_spelling(key))]
        get = Get(key, self._lag(), random.choice(get_args(Skew)) if self._chance(0.12) else "")
        return random.choice([[get], [get], [get, self._write(key)], [self._write(key)], [self._write(key)]])

    def _key(self, namespace: str) -> Key:
        random = self.random
        name = random.choice(_ODD_KEYS if self._chance(0.03, "odd-keys") else _HOT_KEYS).encode()
        if not self._chance(0.6 if namespace == "vault" else 0.05):
            return Key(namespace, "", name if self._chance(0.85) else b"k%d" % random.randrange(60))
        implicit = [IMPLICIT_COLLECTION + one for one in ("Org1", "Org2", "Org3", "Org4")]
        named = [*_COLLECTIONS, "lasting", "brief", "brief2"] * 2 if namespace == "vault" else ["lasting"]
        # Nothing checks that a hash is one, and a short one can also be spelt as a public key.
        name = random.choice([b"h1", b"h2", sha256(b"1").digest(), sha256(b"2").digest()])
        return Key(namespace, random.choice(named + implicit), name)

    def _other_spelling(self, key: Key) -> Key:
        namespace, collection, name = key
        if collection and name.isalnum():
            return Key(f"{namespace}$$h{collection}", "", name)
        if not collection and b"\0" in name:
            before, _, after = name.partition(b"\0")
            return Key(f"{namespace}\0{before.decode()}", "", after)
        return key._replace(namespace=self.random.choice(["", namespace + "$", namespace + "\0", namespace + "é"]))

    def _lag(self) -> int:
        return self.random.randint(1, MAX_LAG) if self._chance(0.15) else 0

    def _write(self, key: Key, deletes: bool = False) -> Put:
        random = self.random
        value, is_delete = random.choice([b"same", random.randbytes(random.choice([1, 4, 20, 200]))]), False
        if deletes or self._chance(0.15):
            value, is_delete = random.choice([(b"", True), (b"", True), (value, True), (b"", False)])
        if not key.collection:
            return Put(key, value, is_delete)
        digest = sha256(value).digest() if value or self._chance(0.5) else b""
        return Put(key, digest, is_delete, is_delete and self._chance(0.3))

    def _metadata(self, key: Key) -> SetMetadata:
        random, policy = self.random, self.channel.policy()
        if self._chance(0.6):
            policy = all_of(f"{random.choice(self.channel.teams[:3]).org.msp_id}.peer")
        own = _KEY_POLICY, self._spelt(policy, 0.1)
        forms = [
            (own,),
            ((_KEY_POLICY, b""),),
            (),
            (("other", b"x"),),
            (("other", b"x"), own),
            (own, (_KEY_POLICY, b"")),
        ]
        return SetMetadata(key, random.choices(forms, [12, 4, 2, 1, 1, 1])[0])

    def _spelt(self, message: Any, odd_share: float) -> bytes:
        if not self._chance(odd_share):
            return bytes(message.SerializeToString())
        self._marks.add(trait := self.random.choice(list(ODD_ENCODINGS)))
        return ODD_ENCODINGS[trait](message, self.random)

    def _scan(self, namespace: str, start: bytes, end: bytes) -> Scan:
        random = self.random
        limit = random.choice([1, 2, 3, 5, 50, 51, 101]) if self._chance(0.3) else None
        degree = random.randint(2, 4) if self._chance(0.3) else 50
        skew: RangeSkew = random.choice(get_args(RangeSkew)) if self._chance(0.12) else ""
        return Scan(namespace, start, end, limit, degree, self._lag(), skew)

    def _move_focus(self) -> None:
        """Most often to a new key, since an old one may have come by a policy that nobody meets."""
        key = self._key(self.random.choice(["kv", "vault", "vault"]))
        name = key.name if self._chance(0.3) else b"k%d" % self.random.randrange(10_000)
        self._focus = key._replace(name=name)

    def _on_focus(self) -> Draft:
        """For a few blocks many do one thing to the same key, so that every short story of a key comes up."""
        random, key = self.random, self._focus
        skew: Skew = random.choice(["last", "last", "absent", "own-block"]) if self._chance(0.3) else ""
        get, put, delete = Get(key, self._lag(), skew), self._write(key), self._write(key, deletes=True)
        start, end = random.choice([(b"k", key.name), (key.name, b"l"), (key.name, key.name + b"\0"), (b"k", b"")])
        stories: list[list[Step]] = [[get], [get], [get], [put], [put], [get, put], [delete]]
        if self._chance(0.25):
            stories = [[self._metadata(key), *steps] for steps in ([], [], [], [put], [get], [delete])]
        elif not key.collection and self._chance(0.4):
            stories = [[self._scan(key.namespace, start, end)]]
        endorsers = random.sample(self._peers(), random.randint(1, 2)) if self._chance(0.25) else self._peers()
        return self._draft(key.namespace, random.choice(stories), endorsers)

    def _policy_stories(self) -> Iterator[list[Draft]]:
        """One block's part at a time. No hash covers a key's policy, so each ends by trying who may write."""
        random = self.random
        while True:
            name = b"s%d" % random.getrandbits(32)
            key = random.choice([Key("anyone", "", name), Key("vault", random.choice(["lasting", "brief"]), name)])
            put, delete = Put(key, sha256(name).digest()), Put(key, b"", is_delete=True)
            own, other, none = (
                SetMetadata(key, ((_KEY_POLICY, policy),))
                for policy in (
                    all_of("Org1.peer").SerializeToString(),
                    all_of("Org2.peer").SerializeToString(),
                    b"",
                )
            )
            changes: list[list[Step]] = [
                [put],
                [put],
                [delete],
                [delete],
                [other],
                [none],
                [put, other],
                [delete, other],
            ]
            yield [self._draft(key.namespace, [put, own], self._peers())]
            yield [
                self._draft(key.namespace, steps, self._peers())
                for steps in random.choices(changes, k=random.randint(1, 3))
            ]
            peers = self._peers()
            yield [
                self._draft(key.namespace, [put], peers[:left_out] + peers[left_out + 1 :]) for left_out in (0, 1)
            ]

    def _on_gates(self) -> Draft:
        random = self.random
        if self._chance(0.2):
            return self._definition(_GATED)
        if self._chance(0.5):
            return self._plain(_GATED, random.sample(self._peers(), random.choice([0, 1, 2, 2, 3, 3])))
        teams = random.choices(self.channel.teams, [4, 4, 4, 1], k=random.randint(1, 6))
        roles = ["peer"] * 5 + ["second"] * 3 + list(self.channel.teams[0].members)
        return self._plain(_GATED, [team.members[random.choice(roles)] for team in teams])

    def _stale_in_many_ways(self) -> Draft:
        """The first read to fail gives the code."""
        reads: list[Step] = []
        for namespace in ("anyone", "kv", "vault"):
            keys = (Key(namespace, collection, b"k") for collection in ("", f"{IMPLICIT_COLLECTION}Org1"))
            reads += [*(Get(key, skew="next-block") for key in keys), Scan(namespace, b"k", b"l", skew="more")]
        return self._draft("anyone", self.random.sample(reads, self.random.randint(2, 3)), self._peers()[:1])

    def _on_table(self) -> Draft:
        """Rows have even numbers at first, so there is room between any two."""
        random, rows = self.random, 2 * self._rows
        if self._chance(0.55):
            number = random.choice([random.randrange(260), random.randrange(rows)])
            return self._draft("table", [self._write(row_key(number))], self._peers()[:1])
        if self._chance(0.25, "odd-keys"):
            start, end = (bound.encode() for bound in sorted(random.choices([*_ODD_KEYS, "s"], k=2)))
            return self._draft("table", [self._scan("table", start, end * self._chance(0.7))], self._peers()[:1])
        first = random.randrange(40)
        last = first + 2 * random.choice([5, 49, 50, 51, 52, 101, 102, 103] + [2_551, 2_601] * self._chance(0.3))
        scan = self._scan("table", row_key(first).name, row_key(last).name)
        return self._draft("table", [replace(scan, lag=random.randint(0, MAX_LAG))], self._peers()[:1])

    def _repeated(self) -> Draft:
        """It has an earlier one's id. Its reads are fresh, and its body may be another."""
        earlier = (
            self._recent[-self.random.randint(1, self.random.choice([3, len(self._recent)]))]
            if len(self._recent) > 2
            else self._ordinary()
        )
        draft = earlier if self._chance(0.5) else self.random.choice([self._ordinary, self._flawed])()
        return replace(
            draft, seed=earlier.seed, creator=earlier.creator, marks=draft.marks | earlier.marks | {"repeated-ids"}
        )

    def _flawed(self) -> Draft:
        """With several flaws, the order of the checks decides."""
        flaws = self.random.sample(FLAWS, self.random.choice([1, 1, 1, 2, 3]))
        draft = self._ordinary() if self._chance(0.5) else self._plain()
        return replace(draft, edits=tuple(flaws))

    # Definitions

    def _any_definition(self) -> Draft:
        if self._chance(0.25, "partial-definitions"):
            rows = definition_rows("ghost", 1, self._contract_policy().SerializeToString())
            del rows[definition_field("ghost", "Sequence")]
            steps = [Put(key, value * self._chance(0.6)) for key, value in rows.items()]
            return self._draft(LIFECYCLE, steps, self._peers())
        if self._chance(0.2):
            approval = Key(
                LIFECYCLE, f"{IMPLICIT_COLLECTION}Org{self.random.randint(1, 4)}", sha256(b"1").digest()
            )
            return self._draft(LIFECYCLE, [self._write(approval)], self._endorsers()[:2])
        return replace(self._definition(self.random.choice(_CHANGING)), endorsers=tuple(self._endorsers()))

    def _definition(self, contract: str) -> Draft:
        if self._sequences[contract]:
            self._marks.add("redefinitions")
        self._sequences[contract] += 1
        if text := _FIXED.get(contract):
            policy = application_policy(text if text.startswith("/") else signature_policy_from(text))
        elif contract == _GATED:
            is_reference = self._chance(0.25)
            policy = application_policy(self.random.choice(_REFERENCES) if is_reference else self.channel.policy())
        else:
            policy = self._contract_policy()
        rows = definition_rows(
            contract, self._sequences[contract], self._spelt(policy, 0.2 * (contract == _GATED))
        )
        if contract == "vault":
            self._collections += self._chance(0.5) and self._sequences[contract] > 1
            package = db_pb2.StateData(Bytes=self._collection_package().SerializeToString())
            rows[definition_field(contract, "Collections")] = package.SerializeToString()
        steps = [Get(definition_field(contract, "Sequence")), *(Put(*row) for row in rows.items())]
        return self._draft(LIFECYCLE, steps, self._peers())

    def _contract_policy(self) -> Any:
        """Most are met by the three peers, so that the checks after the policy have their turn."""
        random = self.random
        if self._chance(0.25):
            return application_policy(_REFERENCES[0])
        needed = random.choice([1, 1, 2, 2, 3])
        text = f"OutOf({needed}, 'Org1.peer', 'Org2.member', 'Org3.peer')"
        return application_policy(self.channel.policy() if self._chance(0.1) else signature_policy_from(text))

    def _collection_package(self) -> Any:
        package = collection_pb2.CollectionConfigPackage()
        for name, blocks_to_live in list(_COLLECTIONS.items())[: self._collections]:
            config = package.config.add().static_collection_config
            config.name, config.block_to_live, config.maximum_peer_count = name, blocks_to_live, 1
            holder = "Org1.member" if name == "brief" else "Org2.member"
            config.member_orgs_policy.signature_policy.CopyFrom(all_of(holder))
            if self._chance(0.5):
                config.endorsement_policy.CopyFrom(self._contract_policy())
        return package

    # Transactions whose code rests on one thing

    def _plain(
        self, contract: str = "anyone", endorsers: list[Any] | None = None, creator: Signer | None = None
    ) -> Draft:
        """It meets no other transaction, but for a few."""
        key = Key(contract, "", b"p%d" % self.random.randrange(500))
        hashed = Key(contract, f"{IMPLICIT_COLLECTION}Org1", sha256(key.name).digest())
        steps = [Get(key), Put(key, b"1")]
        if endorsers is None and self._chance(0.5):
            steps += [Get(hashed), Put(hashed, hashed.name)]
        return self._draft(contract, steps, self._peers()[:1] if endorsers is None else endorsers, creator)

    def _resting_on(self, signer: Signer) -> Draft:
        if self._chance(0.4):
            return self._plain(creator=signer)
        return self._plain(self.random.choice(["anyone", "any-peer", "any-writer"]), [signer])

    def _by_one_signer(self) -> Draft:
        if self._chance(0.8):
            return self._resting_on(self._anyone())
        members = list(self.channel.teams[1].members.values())
        return self._plain("pair", self.random.choices(members[:3], k=2))

    def _by_guest(self) -> Draft:
        channel = self.channel
        guest = self.random.choice(channel.guests * 6 + channel.former_guests[-1:])
        self._marks.add(guest.trait)
        return self._resting_on(self.random.choice(guest.members))

    def _by_odd_signer(self) -> Draft:
        random, (org, members, _) = self.random, self.channel.teams[1]
        plain = members[random.choice(["peer", "peer", "client", "spare"])]
        signer: Signer
        if self._chance(0.15):
            signer = Respelt(
                self._spelt(unmarshal(identities_pb2.SerializedIdentity, plain.serialized), 1), plain.sign
            )
        else:
            self._marks.add(trait := random.choice(list(ODD_SIGNERS)))
            signer = ODD_SIGNERS[trait](org, plain, random)
        return (
            self._plain("pair", random.sample([signer, plain], 2))
            if self._chance(0.25)
            else self._resting_on(signer)
        )

    def _oddly_encoded(self) -> Draft:
        random, trait = self.random, self.random.choice(list(ODD_ENCODINGS))
        edit = Edit(trait, random.choice([*LAYERS, "KVRWSet", "KVRWSet"]), ODD_ENCODINGS[trait])
        if self._chance(0.04):
            edit = Edit("envelope-fields", "Envelope", odd_envelope)
        return replace(self._ordinary() if self._chance(0.4) else self._plain(), edits=(edit,))


def row_key(number: int) -> Key:
    return Key("table", "", b"row%05d" % number)


def application_policy(policy: Any) -> Any:
    """From a path in the channel's configuration, or a SignaturePolicyEnvelope."""
    field = "channel_config_policy_reference" if isinstance(policy, str) else "signature_policy"
    return policy_pb2.ApplicationPolicy(**{field: policy})
