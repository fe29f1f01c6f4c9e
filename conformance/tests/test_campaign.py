"""`conform --fabric-peer`, on our own live peer: right, wrong and broken."""

import json
import os
import shlex
import subprocess
import sys
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest
from msgspec.structs import replace

from eovkit.campaign.chains import judged
from eovkit.campaign.conform import CHAIN_LENGTH, DEFAULT_TRANSACTIONS, totals_of
from eovkit.campaign.peer import Program, home_org
from eovkit.campaign.traffic import TRAITS, generated_chain
from eovkit.campaign.trials import disagreement_on, trial_of
from eovkit.checking.files import LEDGER
from eovkit.suite.forge import Forge
from eovkit.wire.blocks import record_of
from eovkit.wire.blocks.files import read_blocks
from eovkit.wire.ordering import metadata_slot

RECORDED = Path(__file__).with_name("ledgers") / "campaign.xz"


def script(folder, text):
    (path := folder / "peer").write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def our_peer(folder, behaviour):
    command = [sys.executable, str(Path(__file__).with_name("as_fabric_peer.py")), behaviour]
    return script(folder, f'exec {shlex.join(command)} "$@"')


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def default_campaign():
    return [generated_chain(0, number, CHAIN_LENGTH) for number in range(DEFAULT_TRANSACTIONS // CHAIN_LENGTH)]


# The chains


def test_a_seed_gives_the_same_bytes_in_any_process_and_a_longer_chain_begins_alike():
    program = (
        "from eovkit.campaign.traffic import generated_chain\n"
        "print(generated_chain(5, 0, 200).blocks[-1].raw.header_hash().hex())"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": "7"})
    hashes = [[block.raw.header_hash().hex() for block in generated_chain(seed, 0, 250).blocks] for seed in (5, 6)]
    assert printed.decode().strip() in hashes[0][:-1]
    assert set(hashes[0]).isdisjoint(hashes[1])


@pytest.mark.live
def test_the_default_campaign_has_every_trait_and_every_code(default_campaign):
    totals = totals_of([block for chain in default_campaign for block in chain.blocks[1:]])
    assert totals.codes.total() >= 10_000
    assert totals.odd >= totals.codes.total() / 10
    assert set(totals.traits) == TRAITS
    assert set(totals.codes) == {
        *("VALID", "BAD_PAYLOAD", "BAD_COMMON_HEADER", "BAD_CREATOR_SIGNATURE", "INVALID_ENDORSER_TRANSACTION"),
        *("UNSUPPORTED_TX_PAYLOAD", "BAD_PROPOSAL_TXID", "DUPLICATE_TXID", "ENDORSEMENT_POLICY_FAILURE"),
        *("MVCC_READ_CONFLICT", "PHANTOM_READ_CONFLICT", "BAD_HEADER_EXTENSION", "BAD_RESPONSE_PAYLOAD"),
        *("BAD_RWSET", "ILLEGAL_WRITESET", "INVALID_CHAINCODE", "INVALID_OTHER_REASON"),
    }


# Comparing answers


def with_slot(raw, index, value):
    return replace(raw, metadata=(*raw.metadata[:index], value, *raw.metadata[index + 1 :]))


def test_the_real_peers_answers_agree_and_no_altered_one_does():
    answers = list(read_blocks(RECORDED))
    blocks = list(judged(answers))
    assert [disagreement_on(*pair) for pair in zip(answers, blocks, strict=True)] == [None] * 96
    theirs, ours, codes = answers[3], blocks[3], answers[3].recorded_codes()
    altered = [
        ("code", with_slot(theirs, 2, codes[:-1] + b"\xc8")),
        ("block", with_slot(theirs, 2, codes[:-1])),
        ("block", with_slot(theirs, 2, codes + b"\0")),
        ("block", replace(theirs, envelopes=theirs.envelopes[::-1])),
        ("block", answers[2]),
        ("commit-hash", with_slot(theirs, 4, b"")),
        ("commit-hash", with_slot(theirs, 4, metadata_slot(answers[2].recorded_commit_hash()))),
    ]
    assert [disagreement_on(raw, ours).kind for _, raw in altered] == [kind for kind, _ in altered]


def test_a_saved_chain_is_served_without_its_answers():
    served = [block.raw for block in judged(list(read_blocks(RECORDED)))]
    assert {(raw.recorded_codes(), raw.recorded_commit_hash()) for raw in served} == {(b"", b"")}


# A right peer


def test_our_peer_conforms_and_is_kept_from_the_users_own_settings(eovkit, tmp_path, monkeypatch):
    monkeypatch.setenv("CORE_PEER_FILESYSTEMPATH", "/var/hyperledger/production")
    peer = our_peer(tmp_path, "serial")
    peer.write_text(peer.read_text().replace("exec", 'test -z "$CORE_PEER_FILESYSTEMPATH" && exec'))
    run = eovkit(
        "conform", "--fabric-peer", "./peer", "--transactions", 300, "--jobs", 1, "--json", "--junit", "j.xml"
    )
    assert (run.status, run.json["conforms"], run.json["failed"]) == (0, True, [])
    assert run.json["transactions"] == run.json["sent"] == sum(run.json["codes"].values()) >= 300
    assert run.err.splitlines()[-1].startswith(f"It conforms on {run.json['sent']} transactions")
    assert [case.get("name") for case in ElementTree.parse("j.xml").iter("testcase")] == ["campaign/seed-0/0"]


@pytest.mark.live
@pytest.mark.parametrize("engine", ["serial", "pipelined"])
def test_our_peer_conforms_on_the_recorded_chain_and_on_several_generated_ones(eovkit, tmp_path, engine):
    peer = our_peer(tmp_path, engine)
    recorded = eovkit("conform", "--fabric-peer", peer, RECORDED, "--json")
    assert (recorded.status, recorded.json["transactions"]) == (0, 467)
    run = eovkit("conform", "--fabric-peer", peer, "--seed", len(engine), "--transactions", 3_500, "--json")
    assert (run.status, run.json["chains"], run.json["left_out"]) == (0, 2, [])


# Wrong peers


@pytest.mark.live
@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("versions-by-block-alone", "code"),
        ("end-never-included", "code"),
        ("put-drops-policy", "code"),
        ("repeated-signer-counts", "code"),
        ("first-config-kept", "code"),
        ("high-s-accepted", "code"),
        ("copies-in-block-pass", "code"),
        ("deletes-not-hashed", "commit-hash"),
        ("versions-count-valid-only", "commit-hash"),
    ],
)
def test_the_default_campaign_catches_a_wrong_peer(default_campaign, tmp_path, fault, kind):
    trials = (trial_of(Program(str(our_peer(tmp_path, fault))), chain.blocks) for chain in default_campaign)
    assert next(trial.disagreement.kind for trial in trials if trial.disagreement) == kind


@pytest.mark.live
def test_a_disagreement_is_shrunk_and_saved_for_audit_explain_and_another_run(eovkit, tmp_path):
    peer = our_peer(tmp_path, "phantom-called-mvcc")
    run = eovkit("conform", "--fabric-peer", peer, "--transactions", 200, "--json", "--junit", "j.xml")
    (failure,) = run.json["failed"]
    smallest = failure["smallest"]
    assert (run.status, run.json["conforms"], failure["kind"]) == (1, False, "code")
    assert run.json["transactions"] < run.json["sent"]
    assert smallest["size"] <= 4
    assert smallest["message"].endswith("MVCC_READ_CONFLICT, and the rules give PHANTOM_READ_CONFLICT")
    assert smallest["repeat"] in run.err
    assert smallest["repeat"] in ElementTree.parse("j.xml").find(".//failure").text

    position = smallest["message"].split()[3]
    audit, explanation = eovkit("audit", smallest["file"]), eovkit("explain", smallest["file"], position)
    assert audit.status == 1
    assert position in audit.out
    assert "PHANTOM_READ_CONFLICT" in explanation.out

    _, *repeat = shlex.split(smallest["repeat"])
    again = eovkit(*repeat)
    assert (again.status, smallest["message"] in again.out) == (1, True)
    our_peer(tmp_path, "serial")
    assert eovkit(*repeat).status == 0


def known_file(**fields):
    lines = [f"{name} = {json.dumps(value)}" for name, value in fields.items()]
    Path("known.toml").write_text("\n".join(["version = 1", "[differences.ours]", 'why = "So."', *lines]))
    return "--known", "known.toml"


@pytest.mark.live
def test_a_known_trait_excuses_a_chain_only_if_it_passes_without_it(eovkit, tmp_path, monkeypatch):
    monkeypatch.setattr("eovkit.campaign.trials.MAX_TRIES", 0)
    command = "conform", "--fabric-peer", our_peer(tmp_path, "phantom-called-mvcc"), "--transactions", 200
    excused = eovkit(*command, "--jobs", 1, "--json", *known_file(trait="ranges"))
    assert (excused.status, excused.json["known"]) == (0, {"ours": 1})
    assert "ranges" not in excused.json["traits"]
    assert "but for its known differences" in excused.err
    assert f"Not compared: {excused.json['sent'] - excused.json['transactions']} transactions" in excused.err
    assert eovkit(*command, "--jobs", 1, *known_file(trait="ranges", vectors=["campaign/seed-0/0"])).status == 0
    # A failure that cannot be saved is still reported.
    Path("nowhere").symlink_to("gone/away")
    other = eovkit(*command, "--jobs", 1, "--out", "nowhere", *known_file(trait="redefinitions"))
    assert (other.status, "It could not be saved in nowhere" in other.out) == (1, True)


@pytest.mark.live
def test_a_listed_chain_must_fail(eovkit, tmp_path):
    command = "conform", "--fabric-peer", "./peer", RECORDED, "--json", *known_file(vectors=["campaign/campaign"])
    our_peer(tmp_path, "serial")
    assert [failure["kind"] for failure in eovkit(*command).json["failed"]] == ["stale"]
    our_peer(tmp_path, "phantom-called-mvcc")
    assert eovkit(*command).json["known"] == {"ours": 1}


# Broken peers


@pytest.fixture
def short_chains(monkeypatch):
    monkeypatch.setattr("eovkit.campaign.conform.CHAIN_LENGTH", 100)
    monkeypatch.setattr("eovkit.campaign.trials.MAX_TRIES", 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("yes 'no such flag' | head -c 9000000; exit 7", "`peer node start` ends with status 7"),
        ("sleep 3141 & sleep 3141", "the peer does not listen within 0.3 s"),
    ],
)
def test_a_peer_that_does_not_start_gets_a_short_report_for_each_chain(
    eovkit, tmp_path, short_chains, text, message
):
    timeout = 0.1 if "sleep" in text else 10
    arguments = "--transactions", 200, "--timeout", timeout, "--jobs", 1, "--json"
    run = eovkit("conform", "--fabric-peer", script(tmp_path, text), *arguments)
    assert (run.status, run.json["conforms"], run.json["transactions"]) == (1, False, 0)
    assert [(one["kind"], one["message"].splitlines()[0]) for one in run.json["failed"]] == [
        ("start", message)
    ] * 2
    assert len(run.out + run.err) < 3000
    sleepers = [one for one in psutil.process_iter(["cmdline"]) if one.info["cmdline"] == ["sleep", "3141"]]
    assert all(one.status() == psutil.STATUS_ZOMBIE for one in psutil.wait_procs(sleepers, timeout=10)[1])


def test_a_campaign_stops_after_ten_failures_and_says_how_many_chains_are_left(eovkit, tmp_path, monkeypatch):
    monkeypatch.setattr("eovkit.campaign.conform.CHAIN_LENGTH", 1)
    run = eovkit(
        "conform", "--fabric-peer", script(tmp_path, "exit 1"), "--transactions", 25, "--jobs", 1, "--json"
    )
    assert (run.status, len(run.json["failed"])) == (1, 10)
    assert run.json["stopped"] == "10 chains have failed, so 15 were not run"


@pytest.mark.live
@pytest.mark.parametrize(("first_run", "left_out"), [("node", False), ("channel", True)])
def test_only_a_refusal_to_join_spares_a_peer_the_newest_capability(eovkit, tmp_path, first_run, left_out):
    peer, flag = our_peer(tmp_path, "serial"), shlex.quote(str(tmp_path / "failed-once"))
    faults = f'test "$1" = version && exit 1; test "$1" = {first_run} && mkdir {flag} && exit 1; exec'
    peer.write_text(peer.read_text().replace("exec", faults))
    run = eovkit("conform", "--fabric-peer", peer, "--transactions", 20, "--jobs", 1, "--json")
    assert (run.status, "capability-v3" in run.json["left_out"]) == (0, left_out)


@pytest.mark.live
@pytest.mark.parametrize(("behaviour", "kind"), [("dies", "crash"), ("stalls", "hang")])
def test_after_a_breakdown_the_campaign_goes_on_and_nothing_excuses_it(
    eovkit, tmp_path, short_chains, behaviour, kind
):
    arguments = "--transactions", 200, "--timeout", 3, "--jobs", 1, "--json", *known_file(trait="ranges")
    run = eovkit("conform", "--fabric-peer", our_peer(tmp_path, behaviour), *arguments)
    assert (run.status, [failure["kind"] for failure in run.json["failed"]]) == (1, [kind] * 2)
    for failure in run.json["failed"]:
        assert "panic: a phantom" in failure["message"]
        assert len(failure["message"]) < 1000
        assert eovkit("audit", failure["smallest"]["file"]).status == 0


# Bad input


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--fabric-peer", "./nothing"], "./nothing: is no program that can be run"),
        (["--fabric-peer", "."], ".: is no program that can be run"),
        (["--fabric-peer", "./peer", LEDGER], "was not saved by a campaign"),
        (["--fabric-peer", "./peer", "empty"], "holds no chain that a campaign saved"),
        (["--fabric-peer", "./peer", "damaged"], "A.BLOCKS: block 1 "),
        (["--fabric-peer", "./peer", "elsewhere"], "or call other nodes"),
        (["--fabric-peer", "./peer", "--known", "stray.toml"], "there is no chain mvcc/rules"),
        (["--fabric-peer", "./peer", "peer"], "peer: at byte 0"),
        (["--fabric-peer", "./peer", "--out", "peer"], "peer: is a file"),
        (["--fabric-peer", "./peer", "--known", "known.toml"], "has the trait 'empty-value'. There are actions"),
        (["--fabric-peer", "./peer", "--adapter", "x"], "give either"),
        (["--fabric-peer", "./peer", "--cases", 5], "takes no"),
        (["--adapter", "x", "--transactions", 5], "--transactions is for"),
    ],
)
def test_unusable_input_is_refused_before_the_peer_runs(eovkit, tmp_path, arguments, cause):
    script(tmp_path, f"touch {shlex.quote(str(tmp_path / 'ran'))}")
    Path(known_file(vectors=["mvcc/rules"])[1]).rename("stray.toml")
    known_file(trait="empty-value")
    Path("empty").mkdir()
    Path("damaged").mkdir()
    genesis, first = islice(read_blocks(RECORDED), 2)
    Path("damaged/A.BLOCKS").write_bytes(
        record_of(genesis) + record_of(replace(first, envelopes=first.envelopes[1:]))
    )
    forge = Forge([home_org()])
    Path("elsewhere").write_bytes(
        record_of(forge.block(forge.config())) + record_of(forge.block(forge.invoke("kv")))
    )
    run = eovkit("conform", *arguments)
    assert (run.status, cause in run.err, Path("ran").exists()) == (2, True, False)
