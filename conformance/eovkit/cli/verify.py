"""`verify`."""

from eovkit.checking.models import HOLDS
from eovkit.checking.proofs import load_proofs
from eovkit.cli.audit import audit_fields
from eovkit.cli.models import describe_result, result_fields
from eovkit.cli.output import AS_EXPECTED, FINDING, note, print_json, say
from eovkit.cli.traces import replay_fields
from eovkit.forensics.wording import plural
from eovkit.replay import loop


def verify(as_json: bool, every_model: bool) -> int:
    done = loop.verify(every_model, lambda result: note(describe_result(result)), note)
    if as_json:
        print_json(
            {
                "problems": done.problems,
                "models": list(map(result_fields, done.checks)),
                "not_run": [proof.name for proof in load_proofs()],
                "replay": replay_fields(done.replay),
                "audits": {engine: audit_fields(report) for engine, report in done.audits.items()},
            }
        )
    elif done.problems:
        say(f"\nNOT VERIFIED: {plural(len(done.problems), 'problem')}")
        say("\n".join(f"  {problem}" for problem in done.problems[:20]))
    else:
        say(summary(done))
    return FINDING if done.problems else AS_EXPECTED


def summary(done: loop.Verification) -> str:
    holding = [result for result in done.checks if result.outcome == HOLDS]
    states = sum(result.distinct_states or 0 for result in holding)
    replay, audit = done.replay, done.audits["serial"]
    codes, hashes, peers = audit.compared_codes, audit.compared_hashes, len(done.audits["sparse"].peers)
    return f"""
Verified, in {done.seconds:.0f} s.

  Specs     {plural(len(holding), "model")} hold, in each of the {states:,} states within their bounds.
            {plural(len(done.checks) - len(holding), "model")} with a wrong rule fail, as they must.
  Python    The reference matches the specs after every one of {replay.steps:,} steps, in {replay.traces:,} traces.
            {plural(len(replay.forks), "counterexample")} go wrong in Python too, given the same wrong rule.
  Fabric    On a ledger written by Fabric v3.1.5, the serial peer, the pipelined peer and
            {peers} sparse peers together each give all {codes:,} codes and {hashes:,} commit hashes.
  Not run   Apalache's {len(load_proofs())} checks, its proofs among them: `eovkit check --checker apalache`.

Next: `eovkit models` lists the models, and `eovkit audit LEDGER` checks a ledger of yours."""
