"""The claims in a channel's peers' logs: of each code, each write, each restart and each query."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from eovkit.checking.values import Value, format_value
from eovkit.forensics.text import one_line, plural
from eovkit.ledger.errors import InputError
from eovkit.logs.outcomes import events
from eovkit.logs.outcomes.claims import ANY, Breach, Claim, Claims, Node, Terms, breach, pair
from eovkit.logs.outcomes.events import Codes, Transaction, Version
from eovkit.logs.outcomes.history import ABSENT, NO_VERSION, History, Name, Row, name_of, results_of, row_of
from eovkit.logs.reading import Line, Stream, require_at_most
from eovkit.logs.script import function, sequence, set_of

MOST_KEYS_IN_A_TRANSACTION = 10_000
_LIFECYCLE, _CONFIG = "_lifecycle", Name("", "config")
_POLICY_CODES = "INVALID_CHAINCODE", "ENDORSEMENT_POLICY_FAILURE"


@dataclass
class Shared:
    """A transaction's code, where peers hold only some of the namespaces that decide it."""

    line: Line[Any]
    unheld: set[str]
    """Those that no peer who gave the code holds."""
    is_known: bool = False
    """Whether some log has more of it than its id."""
    refusals: list[Claim] = field(default_factory=list)
    """One of these must have a reason."""


class Chain:
    """What all the peers' logs say together."""

    def __init__(self, streams: Sequence[Stream]) -> None:
        self.starts: list[events.PeerStart] = [stream.lines[0].event for stream in streams]
        self.blocks: dict[int, Sequence[Transaction]] = {}
        self.bodies: dict[tuple[Version, str], Transaction] = {}
        self.codes: dict[Version, str] = {}
        self.shared: dict[Version, Shared] = {}
        self.is_sparse = any(start.namespaces is not None for start in self.starts)
        for event in (line.event for stream in streams for line in stream.lines):
            if isinstance(event, events.PeerBlock):
                self.blocks.setdefault(event.block, event.transactions or ())
                for slot, tx in enumerate(event.transactions or ()):
                    if parts_of(tx):
                        self.bodies.setdefault(((event.block, slot), tx.id), tx)
            elif isinstance(event, events.PeerCommit):
                for number, codes in event.codes_by_block().items():
                    self.codes.update({(number, slot): code for slot, code in enumerate(codes) if code})
        self.endorsed = any(tx.contract or tx.endorsers for tx in self.bodies.values())

    def origins(self, own: events.PeerStart) -> list[events.PeerStart]:
        """The first starts that hold all that this one does, from the earliest. It is among them."""
        wider = (
            start
            for start in self.starts
            if start.namespaces is None or (own.namespaces is not None and own.namespaces <= start.namespaces)
        )
        return sorted(wider, key=lambda start: (start.height, start.state is None))

    def filled(self, number: int, transactions: Iterable[Transaction]) -> list[Transaction]:
        """One that a sparse peer knows by its id alone, as others got it."""
        return [
            tx if parts_of(tx) else self.bodies.get(((number, slot), tx.id), tx)
            for slot, tx in enumerate(transactions)
        ]


def parts_of(tx: Transaction) -> frozenset[tuple[Hashable, ...]]:
    """All but its id, in no order and in a form to print."""
    parts: list[tuple[Hashable, ...]] = [("read", name_of(get), "as", seen_row(get)) for get in tx.reads or ()]
    for scan in tx.ranges or ():
        ends = f"to {scan.end!r}" if scan.exhausted else f"through {scan.end!r}"
        span = "scanned from", Name(scan.namespace, scan.start), ends
        parts += [span, *((*span, "and found", name, seen_row(one)) for name, one in results_of(scan).items())]
    parts += [("writes", name, repr(value)) for name, value in writes_of(tx).items()]
    parts += [("gives", name_of(one), "the policy", repr(one.policy)) for one in tx.policies or ()]
    named = [
        ("has the flaw", tx.flaw),
        ("calls", tx.contract),
        *(("is endorsed by", it) for it in tx.endorsers or ()),
    ]
    return frozenset([*parts, *(part for part in named if part[1])])


def writes_of(tx: Transaction) -> dict[Name, str]:
    return {name_of(put): put.value or "" for put in tx.writes or ()}


def seen_row(seen: events.Get | events.Found) -> Row:
    value = getattr(seen, "value", None)
    return Row(seen.version, value, None) if seen.version or value else ABSENT


def claim_peers(streams: Sequence[Stream], claims: Claims) -> Iterable[Shared]:
    chain = Chain(streams)
    for stream in streams:
        peer = Peer(stream, claims, chain)
        peer.read()
        if not any(events.shows_a_transaction(line.event) for line in stream.lines):
            claims.leave_unchecked("peers whose logs show no commit of a transaction", stream.lines[0])
        elif peer.excused and not peer.has_judged:
            claims.leave_unchecked("peers that refuse every transaction for its `flaw`", stream.lines[0])
    return chain.shared.values()


@dataclass
class Within:
    """What the transactions of a block have done so far, as in the Promise's past."""

    is_judged: bool
    changed: set[Name] = field(default_factory=set)
    contested: set[Name] = field(default_factory=set)
    made: dict[tuple[Name, Version], Row] = field(default_factory=dict)
    """Each write of a valid one. A delete has its version here."""


class Changes(NamedTuple):
    """A transaction's, to the keys that a peer holds."""

    writes: dict[Name, str]
    policies: dict[Name, str]
    left: dict[Name, Row]
    """What those keys hold after it."""


class Peer(Node):
    def __init__(self, stream: Stream, claims: Claims, chain: Chain) -> None:
        super().__init__(stream, claims)
        self.chain, self.namespaces = chain, self.line.event.namespaces
        self.blocks: dict[int, Sequence[Transaction]] = {}
        self.committed: dict[int, tuple[Codes, Within]] = {}
        self.is_lost = False
        """Its state is not known, until a start gives it."""
        self.excused = self.has_judged = False
        """Whether a code has been a transaction's flaw, which is taken on trust, and whether one has not."""
        for origin in chain.origins(self.line.event):
            self.taken, self.spent = set[str](), set[str]()
            self.take_state(origin)
            if self.catch_up(self.height):
                break
        self.take_ids(self.line.event)

    def holds(self, namespace: str) -> bool:
        common = self.chain.endorsed and namespace in (_LIFECYCLE, _CONFIG.namespace)
        return self.namespaces is None or namespace in self.namespaces or common

    def take(self, event: events.PeerOutcome) -> None:
        match event:
            case events.PeerStart():
                self.start(event)
            case events.PeerBlock():
                self.receive(event)
            case events.PeerSync():
                self.sync(event.height)
            case events.PeerCommit():
                self.commit(event)
            case events.PeerQuery() if self.is_lost:
                self.leave_lost()
            case events.PeerQuery():
                self.query(event)

    def leave_lost(self) -> None:
        self.claims.leave_unchecked("commits and queries after a commit that is in no log", self.line)

    def claim_row(self, name: Name, shown: Row, due: Row, promise: str, reason: str) -> None:
        """`reason` has a place for each of the first three."""
        terms = Terms()
        text = pair("shows", terms.row(shown), terms.row(due))
        self.claim(text, promise, lambda: reason.format(name=name, shown=shown, due=due), name)

    # Starts

    def start(self, event: events.PeerStart) -> None:
        if event.namespaces not in (None, self.namespaces):
            raise InputError(f"{self.line}: a peer keeps its `namespaces`. With others, log it as another node")
        unlogged = max(self.height, self.history.top)
        self.restart(event.height)
        if event.state is None and event.height > unlogged:
            if missing := next((n + 1 for n in range(unlogged, event.height) if n not in self.blocks), None):
                reason = f"it restarts at height {event.height} with no `state`, and never got block {missing - 1}"
                raise self.halt("Grows", reason)
            self.claims.leave_unchecked("restarts with commits that the peer did not log", self.line)
        self.is_lost = not self.catch_up(event.height)
        if not self.is_lost and event.state is not None:
            shown = {name_of(row): row_of(row) for row in event.state}
            reason = f"at height {event.height} it finds {{name}} as {{shown}}, and the chain leaves it {{due}}"
            for name in dict.fromkeys([*shown, *self.history.names(event.height)]):
                due = self.history.at(name, event.height)
                self.claim_row(name, shown.get(name, ABSENT), due, "Serializable", reason)
        elif event.state is not None:
            self.take_state(event)
            self.synced, self.is_lost = event.height, False
            self.claims.leave_unchecked("states that follow from no log's blocks and codes", self.line)

    def take_state(self, event: events.PeerStart) -> None:
        self.history = History(event.height, (row for row in event.state or () if self.holds(row.namespace)))
        self.take_ids(event)

    def take_ids(self, event: events.PeerStart) -> None:
        self.taken.update(event.used_ids or ())
        self.spent.update(event.used_ids or ())

    def catch_up(self, height: int) -> bool:
        """By the codes in other peers' logs, which their own claims answer for."""
        while (number := self.history.top) < height:
            if (known := self.blocks.get(number, self.chain.blocks.get(number))) is None:
                return False
            transactions = self.chain.filled(number, known)
            codes = tuple(self.chain.codes.get((number, slot)) for slot in range(len(transactions)))
            if any(not code and self.concerns(tx) for tx, code in zip(transactions, codes, strict=True)):
                return False
            self.run(number, transactions, codes, is_own=False)
        return True

    # Blocks and commits

    def receive(self, event: events.PeerBlock) -> None:
        number, transactions = event.block, event.transactions or ()
        self.say_block(number, tuple(tx.id for tx in transactions), event.hash)
        for slot, tx in enumerate(transactions):
            if (parts := parts_of(tx)) or self.namespaces is None:
                self.say(f"transaction {number}:{slot}", parts)
        self.blocks[number] = transactions if self.namespaces is None else self.chain.filled(number, transactions)

    def concerns(self, tx: Transaction) -> bool:
        changes: Iterable[events.Keyed] = (*(tx.writes or ()), *(tx.policies or ()))
        return self.namespaces is None or any(self.holds(one.namespace) for one in changes)

    def commit(self, event: events.PeerCommit) -> None:
        made: dict[tuple[Name, Version], Row] = {}
        for number, codes in event.codes_by_block().items():
            self.append(number, event.synced, "Grows")
            if (transactions := self.blocks.get(number)) is None:
                raise self.halt("Grows", f"it commits block {number}, which it never got")
            if len(codes) != len(transactions):
                counts = f"{plural(len(codes), 'code')} for the {plural(len(transactions), 'transaction')}"
                raise self.halt("Grows", f"it gives {counts} of block {number}")
            for slot, (tx, code) in enumerate(zip(transactions, codes, strict=True)):
                if code is not None:
                    self.say(f"the code of transaction {number}:{slot}", code, "Deterministic", "code")
                    self.excused |= code == tx.flaw
                    self.has_judged |= code != tx.flaw
                elif self.concerns(tx):
                    raise self.halt("Grows", f"transaction {number}:{slot} concerns this peer, and has no code")
            if self.is_lost:
                continue
            if number == self.history.top:
                self.run(number, transactions, codes, is_own=True)
            earlier, within = self.committed[number]
            if any(old and new and old != new for old, new in zip(earlier, codes, strict=False)):
                raise self.halt("Deterministic", f"it commits block {number} again, with other codes")
            if not within.is_judged:
                self.claims.leave_unchecked(
                    "commits of blocks that the peer had restarted with, unlogged", self.line
                )
            made |= within.made
        if self.is_lost:
            self.leave_lost()
        else:
            self.claim_writes(event, made)

    def run(self, number: int, transactions: Sequence[Transaction], codes: Codes, is_own: bool) -> None:
        history, within = self.history, Within(is_own)
        history.top = number + 1
        for slot, (tx, code) in enumerate(zip(transactions, codes, strict=True)):
            changes = self.changes_of(tx, (number, slot), code)
            if is_own and code is not None:
                self.claim_code(tx, (number, slot), code, within, changes)
            within.contested.update(changes.policies)
            if code in ("VALID", "MVCC_READ_CONFLICT", "PHANTOM_READ_CONFLICT", None):
                self.taken.add(tx.id)
            if code == "VALID":
                self.spent.add(tx.id)
                within.changed.update(changes.left)
                for name, row in changes.left.items():
                    within.made[name, (number, slot)] = row
                    history.write(name, row if row.value else ABSENT)
        self.taken.update(tx.id for tx in transactions)
        self.committed[number] = codes, within

    def changes_of(self, tx: Transaction, at: Version, code: str | None) -> Changes:
        writes = {name: value for name, value in writes_of(tx).items() if self.holds(name.namespace)}
        policies = {name_of(one): one.policy for one in tx.policies or () if self.holds(one.namespace)}
        left = {name: self.history.at(name, self.history.top) for name in [*writes, *policies]}
        for name, old in left.items() if code == "VALID" else ():
            value = writes.get(name, old.value)
            left[name] = Row(at, value, policies.get(name, old.policy) if value else "")
        return Changes(writes, policies, left)

    def claim_code(self, tx: Transaction, at: Version, code: str, within: Within, changes: Changes) -> None:
        """The transaction, with the part of the past that it touches."""
        history, line, terms = self.history, self.line, Terms(self.chain.endorsed)
        reads = [(name_of(get), get.version) for get in tx.reads or () if self.holds(get.namespace)]
        checks = [f"Get({terms.key(name)},{terms.version(version)})" for name, version in reads]
        for scan in (scan for scan in tx.ranges or () if self.holds(scan.namespace)):
            seen = {name: found.version for name, found in results_of(scan).items()}
            seen |= dict.fromkeys(history.missed(scan, seen, history.top))
            checks.append(f"Range({function((terms.key(name), terms.version(it)) for name, it in seen.items())})")
            reads += seen.items()
        now = {name: history.at(name, history.top) for name in [*dict(reads), *changes.left]}
        require_at_most(MOST_KEYS_IN_A_TRANSACTION, len(now), "keys in one transaction", line)

        contract, endorsers, start = ANY, [ANY], [(f"Definition({ANY})", f'Row(NoVersion,{ANY},"")')]
        if self.chain.endorsed:
            contracts = [tx.contract, *(name.namespace for name in changes.left)]
            consulted = [_CONFIG, *(Name(_LIFECYCLE, one) for one in contracts), *changes.left]
            start += terms.rows({name: history.at(name, at[0]) for name in consulted})
            endorsers += map(terms.text, tx.endorsers or ())
            contract = terms.text(tx.contract) if self.holds(tx.contract) else ANY
        body = [contract, set_of(endorsers), terms.text(tx.flaw), sequence(checks)]
        for texts in (changes.writes, changes.policies):
            body.append(function((terms.key(name), terms.text(text)) for name, text in texts.items()))
        past = [function(start), function(terms.rows(now))]
        past += [
            set_of(terms.key(key) for key in now if key in keys) for keys in (within.changed, within.contested)
        ]
        past += ["{1}" if tx.id in ids else "{}" for ids in (self.taken, self.spent)]
        verdict, left = f"{terms.version(at)},{terms.text(code)}", function(terms.rows(changes.left))
        text = f"Judged(Tx({','.join(body)}),{verdict},Past({','.join(past)}),{left})"

        def explain(promise: str, key: Value) -> Breach:
            fault, name = fault_of(
                tx, code, promise, terms.names.get(format_value(key).replace(" ", "")), reads, now
            )
            subject = "transaction {}:{} ({})".format(*at, one_line(tx.id))
            return breach(line, promise, f"{subject} is {one_line(code)}, but {fault}", name)

        claim = Claim(self.stream, line, text, explain)
        if self.chain.is_sparse:
            self.share(tx, at, code, claim)
        else:
            self.claims.add(claim)

    def share(self, tx: Transaction, at: Version, code: str, claim: Claim) -> None:
        deciding = {one.namespace for one in tx.reads or ()} | {scan.namespace for scan in tx.ranges or ()}
        if self.chain.endorsed:
            deciding |= {tx.contract, *(one.namespace for one in (*(tx.writes or ()), *(tx.policies or ())))}
        shared = self.chain.shared.setdefault(at, Shared(self.line, deciding))
        shared.unheld = {namespace for namespace in shared.unheld if not self.holds(namespace)}
        if code != "VALID":
            shared.refusals.append(claim)
        is_whole = self.namespaces is None or bool(parts_of(tx))
        if code == "VALID" or (is_whole and all(map(self.holds, deciding))):
            self.claims.add(claim)
        shared.is_known |= is_whole

    def claim_writes(self, event: events.PeerCommit, made: dict[tuple[Name, Version], Row]) -> None:
        listed: dict[Name, list[events.Written]] = {name: [] for name, _ in made}
        for write in event.writes or ():
            listed.setdefault(name_of(write), []).append(write)
        deleted = {name: at for (name, at), row in made.items() if not row.value}
        for name, writes in listed.items():
            due = self.history.at(name, self.height)
            if not writes:
                reason = "it does not write {name}, which stays {shown}, and the valid transactions leave it {due}"
                self.claim_row(name, self.history.at(name, event.block), due, "Serializable", reason)
                continue
            if all(write.version for write in writes):
                writes.sort(key=lambda write: write.version or NO_VERSION)
            reason = "it writes {name} as {shown}, and the valid transactions leave it {due}"
            self.claim_row(name, row_of(writes[-1]), due, "Serializable", reason)
            for write in writes[:-1] if writes[-1].value else writes:
                at = write.version or deleted.get(name, (event.block, 0))
                shown = Row(at, write.value or "", write.policy if write.value else "")
                deed = "writes {name} as {shown}" if write.value else "deletes {name}"
                reason = f"it {deed}, and no valid transaction of this commit does"
                self.claim_row(name, shown, made.get((name, at), ABSENT), "Serializable", reason)

    # Queries

    def query(self, event: events.PeerQuery) -> None:
        """Looks for a height that fits, from the highest down. TLC judges that, or else the nearest miss."""
        history = self.history
        lowest = max(event.min_height, event.height or 0, history.base)
        height = self.height if event.height is None else event.height
        if not lowest <= height <= self.height:
            limits = f"at height {lowest} or above" if event.height is None else f"at height {height}"
            allowed = f"from {max(event.min_height, history.base)} to {self.height}"
            raise self.halt("OneState", f"the query is {limits}, and the heights that it may see are {allowed}")
        heights = f"no one height from {lowest} to {height} fits it. At" if lowest < height else "at"
        scans = [(scan, results_of(scan)) for scan in event.ranges or ()]
        self.require_answerable(event, scans)
        found = [(name_of(get), seen_row(get)) for get in event.reads or ()]
        found += [(name, seen_row(one)) for _, results in scans for name, one in results.items()]

        def seen_at(height: int) -> Iterator[tuple[Name, Row]]:
            yield from found
            for scan, results in scans:
                yield from ((name, ABSENT) for name in history.missed(scan, results, height))

        def misfits(height: int) -> Iterator[tuple[Name, Row]]:
            return ((name, row) for name, row in seen_at(height) if not row.matches(history.at(name, height)))

        tried = [height]
        while (wrong := next(misfits(tried[-1]), None)) and (lower := history.before(*wrong, tried[-1])) >= lowest:
            tried.append(lower)
        height = min(tried, key=lambda one: len(list(misfits(one)))) if wrong else tried[-1]
        reason = f"{heights} height {height}, {{name}} is {{due}}, and the query saw it as {{shown}}"
        for name, row in seen_at(height):
            self.claim_row(name, row, history.at(name, height), "OneState", reason)
        if wrong:
            raise self.halt("OneState", "no one height fits the query", wrong[0])

    def require_answerable(
        self, event: events.PeerQuery, scans: Sequence[tuple[events.Scan, Mapping[Name, events.Found]]]
    ) -> None:
        """No state gives these answers, though each may agree with a state on what is absent."""
        asked = [*map(name_of, event.reads or ()), *(Name(scan.namespace, scan.start) for scan, _ in scans)]
        for name in asked:
            if not self.holds(name.namespace):
                raise self.halt("OneState", f"it answers for {name}, in a namespace that it does not hold", name)
        for name, found in (result for _, results in scans for result in results.items()):
            if name.stray:
                raise self.halt("OneState", f"a range gives {name}", name)
            if seen_row(found) == ABSENT:
                raise self.halt("OneState", f"a range gives {name} with no version or value, as if deleted", name)
        for earlier, later in (two for _, results in scans for two in pairwise(results)):
            if later < earlier:
                raise self.halt("OneState", f"a range gives {later} after {earlier}, out of order", later)


def fault_of(
    tx: Transaction,
    code: str,
    promise: str,
    name: Name | None,
    reads: Sequence[tuple[Name, Version | None]],
    now: Mapping[Name, Row],
) -> tuple[str, Name | None]:
    """In words, why a code breaks the promise at the key that TLC names."""
    if promise == "ValidOnce":
        return "its id was used before", None
    if promise == "Authorised" and tx.flaw:
        return f"it has the flaw {one_line(tx.flaw)}", None
    if promise == "Authorised":
        return f"it does not meet the policy of {name or 'its contract'}", name
    if code not in (*events.DECIDED_CODES, *_POLICY_CODES):
        return f"that is not its `flaw`, nor one of {', '.join(events.DECIDED_CODES)}", None
    if name:
        version = next(seen for read, seen in reads if read == name and (seen or NO_VERSION) != now[name].version)
        stale = f"it read {name} as {Row(version, None, None) if version else ABSENT}, which is now {now[name]}"
        return stale if promise == "Serializable" else f"the chain shows another reason: {stale}", name
    if reads and code.endswith("READ_CONFLICT"):
        return f"neither {reads[0][0]} nor any other key that it read has changed", reads[0][0]
    return "the chain shows no such reason", None
