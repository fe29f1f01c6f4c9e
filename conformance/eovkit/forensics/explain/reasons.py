"""From a verdict's cause to an explanation: who won, which policy applied, and whether a retry can help."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from eovkit.forensics.explain.explanation import Explanation, Party, PolicyNode, Reason, Retry, Scanned, Signer
from eovkit.forensics.explain.glossary import GLOSSARY
from eovkit.forensics.explain.history import Actor, LedgerHistory, Moment
from eovkit.forensics.explain.inference import change_behind_summary, inferred_cause, read_text, unknowns_of
from eovkit.forensics.explain.simulation import (
    can_be_endorsed,
    clash_in,
    config_that_set,
    may_predate,
    policy_failures,
)
from eovkit.forensics.text import (
    describe_cause,
    exact_name,
    key_text,
    name_text,
    one_line,
    principal_text,
    range_text,
)
from eovkit.ledger.channel import ChannelConfig, Stranger
from eovkit.ledger.policy import (
    DeepPolicy,
    OutOf,
    Policy,
    Principal,
    Quorum,
    Reference,
    SignedBy,
    Unusable,
)
from eovkit.ledger.state import BEFORE_SNAPSHOT, LIFECYCLE, Key, Position
from eovkit.ledger.transaction import RangeSummary, Read, RefusedWrite, Signature
from eovkit.ledger.verdict import (
    Cause,
    Duplicate,
    Phantom,
    PolicyJustChanged,
    StaleRead,
    UndefinedContract,
    UnmetPolicy,
    Unsupported,
)
from eovkit.validation.policies import Evaluation, is_met
from eovkit.validation.rules import IMPLICIT_COLLECTION, accept_signers
from eovkit.wire.codec import definition_field
from eovkit.wire.envelopes import signer_name

MAX_NODES = 200
_POLICY_FAILURE = "ENDORSEMENT_POLICY_FAILURE"
_TOLD_BY_CODE = ("MVCC_READ_CONFLICT", "PHANTOM_READ_CONFLICT", "DUPLICATE_TXID")
"""The codes whose advice is the same whatever the cause."""
_UNMET = "Its endorsements do not meet a policy that applies."


def explanation_of(moment: Moment, past: LedgerHistory) -> Explanation:
    actor, verdict = party_of(moment.actor), moment.verdict
    cause = verdict.cause if verdict else inferred_cause(moment, past)
    reason = reason_for(cause, moment, past) if cause else None
    stale = cause.change if isinstance(cause, Phantom) else cause
    if reason and isinstance(stale, StaleRead):
        reason = with_clash(reason, Read(stale.key, stale.read), moment, past)
    elif not reason and actor.code == _POLICY_FAILURE:
        reason = presumed_policy(moment, past)
    elif not reason and actor.code not in ("VALID", None):
        reason = Reason("unknown", "These blocks do not show the cause.", actor.contract or None)
    is_computed = verdict is not None and not (verdict.taken and isinstance(cause, Unsupported | None))
    return Explanation(
        *(actor.position, actor.tx_id, actor.code, moment.recorded, is_computed),
        *(actor.contract, actor.function, actor.creator),
        cause=reason,
        retry=retry_for(moment, reason, past) if reason else None,
        unknown=tuple(unknowns_of(moment, cause, reason, past)),
    )


def party_of(actor: Actor) -> Party:
    call = actor.call
    function = name_text(call.function) if call.function else ""
    return Party(str(actor.position), actor.tx_id, actor.code, call.contract, function, call.creator)


def reason_for(cause: Cause, moment: Moment, past: LedgerHistory) -> Reason:
    contract = moment.actor.call.contract or None
    match cause:
        case StaleRead():
            return with_change(
                Reason("stale-read", "A key that it read was written before its turn came."), cause, past
            )
        case Phantom(index, scan, change):
            if moment.verdict and isinstance(scan.results, RangeSummary):
                change = change_behind_summary(index, scan, past)
            scanned = Scanned(scan.start.decode(), scan.end.decode(), scan.exhausted, range_text(scan))
            reason = Reason(
                "phantom", "A range that it read no longer gives the same results.", scan.namespace, range=scanned
            )
            return with_change(reason, change, past) if change else reason
        case UnmetPolicy():
            return unmet_policy(cause.contract, cause.key, cause.source, cause.policy, moment, past)
        case PolicyJustChanged(key):
            summary = "It writes a key whose policy was set earlier in the block, which no endorsement allows."
            return won_by(about(Reason("policy-just-changed", summary), key), past.barred[key])
        case RefusedWrite(key):
            return about(Reason("refused-write", f"{describe_cause(cause)}. LevelDB would take the write."), key)
        case Unsupported(reason):
            return Reason(
                "unknown", f"The check that it failed cannot be made again, because {one_line(reason)}.", contract
            )
        case Duplicate(first_use) if first_use == BEFORE_SNAPSHOT:
            return Reason("duplicate", "Its id had been used already, before the snapshot.", contract)
        case Duplicate(first_use):
            first = next(use for use in past.uses(moment.actor.tx_id) if use.position == first_use)
            return won_by(Reason("duplicate", "Its id had been used already.", contract), first)
        case UndefinedContract():
            return Reason(
                "undefined", "It uses a contract that had no definition when its block began.", cause.contract
            )
    return Reason("malformed", f"The envelope is unsound: {one_line(cause.reason)}.", contract)


def about(reason: Reason, key: Key) -> Reason:
    return replace(
        reason,
        contract=key.namespace,
        key=exact_name(key),
        collection=key.collection or None,
        key_text=key_text(key),
    )


def won_by(reason: Reason, winner: Actor) -> Reason:
    return replace(reason, winner=str(winner.position), winning=party_of(winner))


def with_change(reason: Reason, stale: StaleRead, past: LedgerHistory) -> Reason:
    """Nobody wins where a key has expired, or where the version that was read was never written."""
    read, found = (str(version) if version else None for version in (stale.read, stale.found))
    reason, last = replace(about(reason, stale.key), read=read, found=found), past.last_change(stale.key)
    if last and last.exists and not found:
        return replace(
            reason, change="expired", summary="A private key that it read expired before its turn came."
        )
    if not last or (stale.read and last.by.position < stale.read):
        return replace(reason, change="unwritten", summary="It read a version that this ledger never had.")
    reason = won_by(reason, last.by)
    if last.purges and not found:
        return replace(reason, change="purged")
    return replace(
        reason,
        change="rewritten" if read == found else "changed" if read and found else "came" if found else "went",
    )


def with_clash(reason: Reason, failed: Read, moment: Moment, past: LedgerHistory) -> Reason:
    """A conflict is ordinary only if the reads were all true at some time."""
    if not (clash := clash_in(moment, failed, past)):
        return reason
    return replace(
        reason,
        summary="No state of this chain gives its reads, so its endorser's state is wrong, or they are made up.",
        impossible=tuple(map(read_text, dict.fromkeys(clash))),
        signers=PolicyTree(past.config, moment.transaction.endorsements).signers(),
    )


def unmet_policy(
    contract: str, key: Key | None, source: str, policy: Policy, moment: Moment, past: LedgerHistory
) -> Reason:
    tree, block = PolicyTree(past.config, moment.transaction.endorsements), moment.actor.position.block
    reason, root = Reason("unmet-policy", _UNMET, contract), tree.root_of(policy)
    if key and source == "key":
        setter = change.by if (change := past.last_policy_change(key, block)) else None
    else:
        of_channel = contract == LIFECYCLE or (key and key.collection.startswith(IMPLICIT_COLLECTION))
        holder = definition_field(contract, "Collections" if source == "collection" else "ValidationInfo")
        setter = change.by if not of_channel and (change := past.last_change(holder, block)) else None
        setter = config_that_set(policy, setter, block, past) or setter
    return replace(
        about(reason, key) if key else reason,
        policy=root,
        policy_source=source,
        policy_set_by=party_of(setter) if setter else None,
        signers=tree.signers(),
        missing=tuple(dict.fromkeys(missing_in(root))),
    )


def presumed_policy(moment: Moment, past: LedgerHistory) -> Reason:
    """Without the state, a policy is shown if these blocks hold it, and unless it is met."""
    contract = moment.transaction.contract
    for cause in policy_failures(moment, moment.actor.position.block, past) or ():
        if isinstance(cause, UnmetPolicy):
            return reason_for(cause, moment, past)
    values = tuple(past.settled(key) for key in past.codec.definition_keys(contract))
    if not past.config and (definition := past.codec.definition(values)):
        return unmet_policy(contract, None, "contract", definition.policy, moment, past)
    signers = PolicyTree(past.config, moment.transaction.endorsements).signers()
    return Reason("unmet-policy", _UNMET, contract, signers=signers)


def retry_for(moment: Moment, reason: Reason, past: LedgerHistory) -> Retry | None:
    """There is no advice where these blocks do not show enough to give it."""
    code, uses = moment.actor.code, past.uses(moment.actor.tx_id)
    if valid := next((use for use in uses if use.code == "VALID"), None):
        return Retry(False, f"Transaction {valid.position} has its id and is valid, so the call has taken effect.")
    if reason.kind == "policy-just-changed":
        advice = "Run it again as a new transaction, endorsed as the key's policy now asks."
        return Retry(True, advice) if moment.verdict else None
    # A snapshot does not say whether the use of an id before it was valid.
    if reason.kind == "duplicate" and moment.verdict and moment.verdict.cause != Duplicate(BEFORE_SNAPSHOT):
        return Retry(True, "Run it again as a new transaction, with a new id. No use of this one had any effect.")
    if reason.impossible:
        return Retry(False, "Not on the same endorser. Check that peer's state with `eovkit audit --state`.")
    if reason.kind == "unmet-policy":
        return retry_for_policy(moment, reason, past)
    if reason.kind == "unknown" and code not in _TOLD_BY_CODE:
        return None
    return GLOSSARY[code].retry if code in GLOSSARY else None


def retry_for_policy(moment: Moment, reason: Reason, past: LedgerHistory) -> Retry | None:
    """A client picks endorsers by the policy of its day, so it is not at fault if that has changed since."""
    if not reason.policy or reason.policy.met is None:
        return None
    change = reason.policy_set_by and past.actor_at(Position(*map(int, reason.policy_set_by.position.split(":"))))
    if change and change.position.block and may_predate(moment, change, past):
        before = policy_failures(moment, change.position.block, past)
        if before == [] and can_be_endorsed(moment, past):
            met = f"Its endorsements met the policy until block {change.position.block} changed that"
            again = "Run it again as a new transaction, endorsed as the policy now asks."
            return Retry(True, f"{met}, and may be older than the change. {again}")
        if not moment.verdict and not any(isinstance(cause, UnmetPolicy) for cause in before or ()):
            return None
    return GLOSSARY[_POLICY_FAILURE].retry


class PolicyTree:
    """Shows the evaluation of a policy, with the signer that each leaf took."""

    def __init__(self, config: ChannelConfig | None, endorsements: Sequence[Signature]) -> None:
        """Without a configuration no signer can be checked, and so nothing is marked."""
        self.config, self.endorsements, self.nodes_left = config, endorsements, MAX_NODES
        self.credentials = accept_signers(endorsements, config) if config else None
        self.endorsers = self.credentials.endorsers if self.credentials else ()

    def signers(self) -> tuple[Signer, ...]:
        dropped = {one.index: one.reason for one in self.credentials.dropped} if self.credentials else {}
        signers = []
        for index, signed in enumerate(self.endorsements[:MAX_NODES]):
            identity = self.config.identify(signed.signer) if self.config else Stranger("")
            # Fabric keeps such a signer in the list, where it then fits no principal.
            void = (
                not isinstance(identity, Stranger) and identity.problem and f"{identity.name} {identity.problem}"
            )
            why = dropped.get(index) or void
            signers.append(
                Signer(one_line(signer_name(signed.signer)) or "nobody", one_line(why) if why else None)
            )
        return tuple(signers)

    def root_of(self, policy: Policy) -> PolicyNode:
        reasons: list[Evaluation] = []
        if self.config:
            is_met(policy, self.endorsers, self.config, reasons)
        return self.node_of(policy, next(iter(reasons), None))

    def node_of(self, policy: Policy, found: Evaluation | None) -> PolicyNode:
        self.nodes_left -= 1
        met, of_parts = (found.met, iter(found.parts)) if found else (None, iter(()))
        match policy:
            case SignedBy(principal):
                return PolicyNode(principal_text(principal), met, self.note_on(principal, found))
            case Unusable(reason):
                return PolicyNode(one_line(reason), False)
            case DeepPolicy(steps):
                return PolicyNode(f"a policy of {len(steps):,} rules, nested too deep to show", met)
            case Reference(path):
                return PolicyNode(
                    one_line(path), met, parts=tuple(self.node_of(one.policy, one) for one in of_parts)
                )
            case OutOf(1, (only,)) | Quorum(1, (only,)):
                return self.node_of(only, next(of_parts, None))
        parts, rules = list[PolicyNode](), policy.rules if isinstance(policy, OutOf) else policy.policies
        for rule in rules:
            if self.nodes_left <= 0:
                parts.append(PolicyNode(f"and {len(rules) - len(parts):,} more", None))
                break
            parts.append(self.node_of(rule, next(of_parts, None)))
        needed = "all" if policy.needed == len(rules) > 0 else "any" if policy.needed == 1 else policy.needed
        return PolicyNode(f"{needed} of", met, parts=tuple(parts), needed=policy.needed)

    def note_on(self, principal: Principal, found: Evaluation | None) -> str:
        if found and found.signer:
            return one_line(found.signer.name)
        taken = next((one for one in self.endorsers if one.satisfies(principal)), None)
        return f"{one_line(taken.name)} fits, but an earlier part has taken it" if taken else ""


def missing_in(node: PolicyNode) -> Iterator[str]:
    """The unmet leaves that matter: none under a gate that is met without it."""
    if node.met is False:
        yield from [text for part in node.parts for text in missing_in(part)] if node.parts else [node.text]
