"""Every invalid transaction of the real ledgers has a cause, and an independent search finds the same.

The search takes Fabric's recorded codes on trust, and looks back through the valid transactions.
"""

import json
import re
from collections import Counter
from functools import cache

import pytest
from msgspec.structs import replace

from eovkit.checking.files import LEDGER
from eovkit.cli.ledgers.explain import told
from eovkit.forensics.audit import judged_in_order
from eovkit.forensics.explain import explain
from eovkit.forensics.explain.history import LedgerHistory
from eovkit.forensics.explain.reasons import explanation_of
from eovkit.forensics.reading import opened_ledger
from eovkit.ledger.transaction import RangeSummary, Read
from eovkit.wire.blocks.files import read_blocks
from eovkit.wire.envelopes import channel_of, decode_block
from eovkit.wire.envelopes.rwsets import summarize
from ledger_files import records_in, save

VALID, DUPLICATE, UNENDORSED, STALE, PHANTOM = 0, 9, 10, 11, 12


@cache
def explanations(path):
    with opened_ledger(path, None) as source, judged_in_order(reader := source.reader()) as blocks:
        past = LedgerHistory(reader.codec)
        moments = (moment for block in blocks for moment in past.moments(block))
        return {str(moment.actor.position): explanation_of(moment, past) for moment in moments}


def text(position):
    return position and "{}:{}".format(*position)


def named(key):
    return key.namespace, key.collection or None, key.name.hex() if key.collection else key.name.decode()


class Search:
    def __init__(self):
        self.earlier, self.versions, self.writers, self.guards = [], {}, {}, {}
        self.block_ends = []

    def check(self, at, tx, code, cause):
        check = {DUPLICATE: self.duplicate, UNENDORSED: self.policy, STALE: self.stale, PHANTOM: self.phantom}
        if code in check:
            check[code](at, tx, cause)
        else:
            assert cause.kind in ("malformed", "undefined")

    def names(self, cause, key, read):
        assert (cause.contract, cause.collection, cause.key) == named(key)
        assert (cause.read, cause.found) == (text(read), text(self.versions.get(key)))
        assert cause.winner == text(self.writers[key]) == cause.winning.position

    def stale(self, at, tx, cause):
        gets = [read for read in tx.reads if isinstance(read, Read)]
        first = next(
            r for r in gets if r.version != self.versions.get(r.key) or self.writers.get(r.key, (0,))[0] == at[0]
        )
        self.names(cause, first.key, first.version)

    def phantom(self, at, tx, cause):
        def within(versions, scan):
            public = (key for key in versions if key[:2] == (scan.namespace, "") and key.name >= scan.start)
            ends = (key for key in public if not scan.end or key.name < scan.end + b"\0" * (not scan.exhausted))
            return {key: versions[key] for key in sorted(ends)}

        def seen_by(scan):
            if not isinstance(scan.results, RangeSummary):
                return {read.key: read.version for read in scan.results}
            states = (within(versions, scan) for versions in reversed(self.block_ends))
            return next(s for s in states if summarize([Read(*row) for row in s.items()], 50) == scan.results)

        scans = (
            (scan, seen_by(scan), within(self.versions, scan)) for scan in tx.reads if not isinstance(scan, Read)
        )
        scan, seen, now = next(one for one in scans if one[1] != one[2])
        key = min(key for key, _ in seen.items() ^ now.items())
        self.names(cause, key, seen.get(key))
        assert cause.change == ("changed" if key in seen and key in now else "came" if key in now else "went")
        assert (cause.range.start, cause.range.end) == (scan.start.decode(), scan.end.decode())

    def duplicate(self, at, tx, cause):
        uses = [(place, code) for place, other, code in self.earlier if other.tx_id == tx.tx_id]
        assert cause.winner == text(next(p for p, code in uses if p[0] < at[0] or code in (VALID, STALE, PHANTOM)))

    def policy(self, at, tx, cause):
        key = next(
            (key for key in tx.written if named(key) == (cause.contract, cause.collection, cause.key)), None
        )
        if cause.kind == "policy-just-changed":
            assert cause.winner in [
                text(p) for p, other, _ in self.earlier if p[0] == at[0] and key in other.policies
            ]
            return
        assert (key is None) == all(other.namespace != cause.contract for other in tx.written)
        guard = self.settled_guards.get(key)
        assert (cause.policy_source == "key") == bool(guard)
        assert not guard or cause.policy_set_by.position == text(guard)
        assert len(cause.signers) == len(tx.endorsements)
        assert cause.policy.met is False
        assert cause.missing
        good = [signer.name for signer in cause.signers if not signer.dropped]
        for leaf in leaves_checked(cause.policy):
            assert not leaf.met or (leaf.note in good and leaf.note.startswith(leaf.text.split(".")[0]))

    def begin_block(self):
        self.block_ends.append(dict(self.versions))
        self.settled_guards = dict(self.guards)

    def apply(self, at, tx, code):
        self.earlier.append((at, tx, code))
        for key in tx.written if code == VALID else ():
            if tx.writes.get(key) == b"":
                self.writers[key] = at
                self.versions.pop(key, None)
                self.guards.pop(key, None)
            elif key in tx.writes or key in self.versions:
                self.versions[key] = self.writers[key] = at
                if key in tx.policies:
                    self.guards[key] = at if tx.policies[key] else None


def leaves_checked(node):
    """Each gate's mark must follow from those of its parts."""
    assert not node.parts or node.met == (sum(part.met for part in node.parts) >= node.needed)
    return [leaf for part in node.parts for leaf in leaves_checked(part)] if node.parts else [node]


def checked_codes(path):
    search, codes = Search(), Counter()
    taken_effect = {one.tx_id for one in explanations(path).values() if one.recorded == "VALID"}
    for raw in (record.raw for record in records_in(path)):
        search.begin_block()
        for slot, (tx, code) in enumerate(
            zip(decode_block(raw, channel_of(raw)).transactions, raw.recorded_codes(), strict=True)
        ):
            at, explanation = (raw.number, slot), explanations(path)[f"{raw.number}:{slot}"]
            assert (explanation.cause is None) == (explanation.retry is None) == (code == VALID)
            assert explanation.code == explanation.recorded
            if code != VALID:
                search.check(at, tx, code, explanation.cause)
                assert explanation.unknown == ()
                codes[code] += 1
                assert not explanation.retry.helps or tx.tx_id not in taken_effect
            search.apply(at, tx, code)
    return codes


def test_scripted():
    assert checked_codes(LEDGER).total() == 507 - 330


def test_random(more_ledgers):
    codes = checked_codes(more_ledgers / "random")
    assert codes.total() > 900
    assert min(codes[code] for code in (DUPLICATE, UNENDORSED, STALE, PHANTOM)) > 0


def test_without_genesis_it_names_no_write_that_did_not_happen(tmp_path, more_ledgers):
    blocks, search, named_winners = list(read_blocks(more_ledgers / "random/blockfile_000000.xz")), Search(), 0
    partial = explanations(save(tmp_path / "later", blocks[12:]))
    for raw in blocks:
        for slot, tx in enumerate(decode_block(raw, channel_of(raw)).transactions):
            cause = (found := partial.get(f"{raw.number}:{slot}")) and found.cause
            if cause and cause.change:
                (key,) = [
                    key for key in search.writers if named(key) == (cause.contract, cause.collection, cause.key)
                ]
                assert (cause.winner, cause.found) == (text(search.writers[key]), text(search.versions.get(key)))
                named_winners += 1
            search.apply((raw.number, slot), tx, raw.recorded_codes()[slot])
    assert named_winners > 250


def test_the_winners_and_signers_are_those_that_the_scenarios_name():
    peers = {f"{n}{b}": f"Org{n}MSP:peer{int(bool(b))}.org{n}.test" for n in "123" for b in ("", "b")}
    checked = Counter()
    for scenario in json.loads(LEDGER.with_name("scenarios.json").read_text()):
        own = {f"{tx['block']}:{tx['index']}": tx for tx in scenario["txs"]}
        for position, tx in own.items():
            cause = explanations(LEDGER)[position].cause
            if cause and cause.winner and cause.contract != "_lifecycle":
                winner = own[cause.winner]
                assert cause.winning.tx_id == winner["tx_id"] or not winner["tx_id"]
                assert "ops" not in winner or "crafted" in winner or cause.winning.contract == winner["chaincode"]
                assert cause.winning.creator.startswith("Org")
                checked["winners"] += 1
            if cause and cause.kind == "unmet-policy" and "revokes" not in scenario["name"]:
                sound = dict.fromkeys(name for name in tx["endorsers"] if not re.search(r"[!^]|as", name))
                signed = [signer.name for signer in cause.signers if not signer.dropped]
                assert len(signed) == len(sound)
                assert [name for name in signed if ":peer" in name] == [peers[n] for n in sound if n in peers]
                checked["signers"] += 1
    assert min(checked["winners"], checked["signers"]) > 40


@pytest.mark.parametrize(
    ("tx", "lines"),
    [
        ("26:0", ["Key s008/a, which was deleted", "Found absent", "Winner 25:0,"]),
        ("144:1", ["Range car(red, *)", "Key car(red, 2), which was created"]),
        ("130:2", ["Transaction 130:2 is PHANTOM_READ_CONFLICT", "Winner 130:1,"]),
        ("150:1", ["✗ /Channel/Application/Endorsement", "Missing Org2MSP.peer or Org3MSP.peer", "Retry No."]),
        ("159:0", ["Policy the key's, set by 158:0", "fits, but an earlier part has taken it"]),
        ("270:0", ["Policy the contract's, from the config in block 269", "Retry Yes."]),
        ("217:0", ["Missing Org9MSP.peer", "Retry No."]),
        ("175:0", ["Policy the key's, set by 174:0", "Retry Yes."]),
        ("273:1", ["Dropped Org2MSP:peer1.org2.test is revoked", "Missing Org2MSP.peer"]),
        ("224:0", ["Policy the collection's, set by 2:0, _lifecycle.CommitChaincodeDefinition", "Key strict/#"]),
        ("268:2", ["Contract _lifecycle", "Winner 267:1, _lifecycle.CommitChaincodeDefinition"]),
    ],
)
def test_what_it_says(tx, lines):
    said = " ".join(told(explanations(LEDGER)[tx]).split())
    assert [line for line in lines if line not in said] == []


@pytest.mark.parametrize("tx", ["26:0", "130:2", "159:0"])
def test_one_question_remembers_less_and_answers_the_same(tx):
    answers = [replace(one, reads=(), writes=()) for one in explain(LEDGER, tx)]
    assert answers == [explanations(LEDGER)[tx]]


@pytest.mark.parametrize("first", [1, 57, 172, 269])
def test_without_genesis_it_finds_the_same_winner_or_says_that_it_cannot(tmp_path, first):
    whole, found = explanations(LEDGER), 0
    for position, partial in explanations(save(tmp_path / "later", list(read_blocks(LEDGER))[first:])).items():
        right = whole[position].cause
        assert (partial.code, partial.computed, partial.cause is None) == (
            whole[position].code,
            False,
            right is None,
        )
        if right and partial.cause.winner:
            assert (partial.cause.kind, partial.cause.key, partial.cause.winner) == (
                right.kind,
                right.key,
                right.winner,
            )
        elif right and right.winner:
            assert int(right.winner.split(":")[0]) < first or "only as a hash" in partial.unknown[0]
            assert len(partial.unknown) > 1
        found += bool(right and (partial.cause.winner or partial.cause.signers))
    assert found > 0
