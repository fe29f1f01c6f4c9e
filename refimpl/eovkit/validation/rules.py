"""How Fabric judges one transaction. This is the twin of spec/validation/Rules.tla, in the same order.

A transaction was run before it was ordered, so it arrives with the versions that it read and the
values that it wants to write. Every peer must now decide, from the chain alone, whether those writes
count. `judge`, near the end, makes these checks, and the first that fails gives the code:

1. The form: it parses, its creator signed it, and no earlier block has its id.
2. The policies: enough of the right organisations endorsed it, for each key that it writes.
3. No earlier transaction of its own block got this far with the same id.
4. The reads: what it read is still what the ledger holds.

The serial peer and the pipeline both call `judge`, and differ only in how they come by the `View`.
A sparse peer holds only some of the keys, so it makes the same checks in parts: see sparse/votes.py.

The spec leaves out bytes and signatures, so it has no twin of `check_signatures` or `View.before_block`.
Nor has it one of `check_writes`, which only a peer with CouchDB makes, or of the last section. That is for a
check that eovkit cannot make, such as a custom plugin's: it takes the code that a peer recorded, or else gives
NOT_VALIDATED.
"""

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from eovkit.ledger.channel import LIFECYCLE_POLICY, ChannelConfig, Codec, Definition, Identity, Stranger
from eovkit.ledger.codes import Code
from eovkit.ledger.policy import OutOf, Policy, Reference, Role, SignedBy, Unusable
from eovkit.ledger.state import CONFIG_KEY, LIFECYCLE, MAX_BLOCK, Entry, Key, KeyRange, Position, is_reserved
from eovkit.ledger.transaction import Defect, Layer, RangeRead, RangeSummary, Read, Signature, Transaction
from eovkit.ledger.verdict import (
    Cause,
    DroppedEndorsement,
    Duplicate,
    Malformed,
    Phantom,
    PolicyJustChanged,
    StaleRead,
    UndefinedContract,
    UnmetPolicy,
    Unsupported,
    Verdict,
)
from eovkit.validation.policies import Evaluation, is_met, missing_principals

IMPLICIT_COLLECTION = "_implicit_org_"


class View(Struct, frozen=True):
    """All that the rules may ask about the ledger just before a transaction.

    There are two states, since Fabric checks the policies of a whole block first, and its reads after.
    Policies come from the `settled` state, and reads are compared with the `current` one. An entry with
    no value is absent or deleted.
    """

    codec: Codec
    block: int
    settled: Callable[[Key], Entry]
    """State at the end of the previous block."""
    current: Callable[[Key], Entry]
    """That state, with this block's valid transactions so far."""
    scan: Callable[[KeyRange], Iterable[tuple[Key, Entry]]]
    """A range of the current state, in key order, with the keys that this block has deleted."""
    written: Container[Key]
    """The keys that this block has changed."""
    repolicied: Mapping[Key, Position]
    """The keys whose policy this block has set, and who set it."""
    admitted: Mapping[str, Position]
    """The ids in this block that passed the policy stage."""
    used: Callable[[str], Position | None]
    """Where an earlier block used an id."""
    met: dict[tuple[int, tuple[Identity, ...]], Policy] = field(default_factory=dict)
    """Only to save time: the policies that some endorsers have met in this block, by `id` and those endorsers."""

    def config(self) -> ChannelConfig | None:
        """The configuration in force. There is none before the genesis block."""
        value = self.settled(CONFIG_KEY).value
        return self.codec.config(value) if value else None

    def definition(self, contract: str) -> Definition | None:
        """A contract's policy and collections. They are ordinary keys, so a change counts from the next block."""
        keys = self.codec.definition_keys(contract)
        return self.codec.definition(tuple([self.settled(key).value for key in keys]))

    def before_block(self) -> "View":
        """Without the block's own writes, which Fabric misses when a read lists a key in another namespace."""
        return replace(
            self,
            current=self.settled,
            scan=lambda keys: ((key, self.settled(key)) for key, _ in self.scan(keys)),
            written=(),
        )


class Failure(NamedTuple):
    """Why a transaction is not valid: Fabric's code, and the cause as data, for `explain` to put in words."""

    code: Code
    cause: Cause


# From signatures to identities


class Credentials(Struct, frozen=True):
    """Who stands behind a transaction, or why nobody does."""

    objection: Malformed | Unsupported | None = None
    endorsers: tuple[Identity, ...] = ()
    dropped: tuple[DroppedEndorsement, ...] = ()
    unknown_endorser: str = ""
    """Why an endorser cannot be checked, if one cannot."""


def check_signatures(transaction: Transaction, config: ChannelConfig | None) -> Credentials:
    """Find out who signed a transaction. This is most of the work of validation.

    It needs no state but the channel's configuration, so a driver may do it ahead of time, on any core.
    """
    if config is None:
        # The genesis block is trusted: nothing comes before it that could vouch for it.
        return Credentials(None if transaction.is_config else Unsupported("no configuration comes before it"))
    objection = check_creator(transaction.creator, config)
    if isinstance(objection, Malformed) or transaction.defect:
        return Credentials(objection)
    signers = accept_signers(transaction.endorsements, config)
    if signers.objection:
        return Credentials(objection, unknown_endorser=signers.objection.reason)
    return replace(signers, objection=objection) if objection else signers


def check_creator(signed: Signature | None, config: ChannelConfig) -> Malformed | Unsupported | None:
    """The client that sent a transaction must be a member of the channel, and must have signed it."""
    if signed is None:
        return Malformed("it has no creator in this channel")
    creator = config.identify(signed.signer)
    if isinstance(creator, Stranger):
        reason = f"its creator {creator.reason}"
        return Unsupported(reason) if creator.unsupported else Malformed(reason)
    if creator.problem:
        return Malformed(f"its creator {creator.name} {creator.problem}")
    if not creator.verifies(signed.message, signed.signature):
        return Malformed(f"the signature of its creator {creator.name} does not verify")
    return None


def accept_signers(signatures: Sequence[Signature], config: ChannelConfig) -> Credentials:
    """Keep each signer once, in order. A bad signature is dropped, and is never fatal."""
    accepted: dict[object, Identity] = {}
    dropped = []
    for index, signed in enumerate(signatures):
        signer = config.identify(signed.signer)
        if isinstance(signer, Stranger):
            if signer.unsupported:
                return Credentials(Unsupported(f"an endorser {signer.reason}"))
            dropped.append(DroppedEndorsement(index, f"the signer {signer.reason}"))
        elif signer.fingerprint in accepted:
            dropped.append(DroppedEndorsement(index, f"{signer.name} has signed already"))
        elif not signer.verifies(signed.message, signed.signature):
            dropped.append(DroppedEndorsement(index, f"the signature of {signer.name} does not verify"))
        else:
            accepted[signer.fingerprint] = signer
    return Credentials(None, tuple(accepted.values()), tuple(dropped))


# The policy stage


def checked_namespaces(transaction: Transaction) -> dict[str, list[Key]]:
    """Checked: the contract invoked and any other that is written to, each with its written keys.

    A namespace is one contract's keys. A contract that is only read from needs no endorsement.
    """
    if transaction.is_config:
        return {}
    namespaces: dict[str, list[Key]] = {transaction.contract: []}
    for key in transaction.written:
        namespaces.setdefault(key.namespace, []).append(key)
    return namespaces


def check_form(
    transaction: Transaction, credentials: Credentials, config: ChannelConfig | None, view: View
) -> Failure | None:
    """FormCode: the checks that come before any policy, in Fabric's order.

    The envelope is checked before its id, and its body after. So a transaction with a used id and a
    broken body is a duplicate. An id is used once any earlier block holds it, whatever its code there.
    """
    defect, objection = transaction.defect, credentials.objection
    if defect and defect.layer is Layer.HEADER:
        return failure_of(defect)
    if isinstance(objection, Malformed):
        return Failure(Code.BAD_CREATOR_SIGNATURE, objection)
    if objection and (failure := as_recorded(transaction, objection, {Code.BAD_CREATOR_SIGNATURE})):
        return failure
    if defect and defect.layer is Layer.PROPOSAL:
        return failure_of(defect)
    if transaction.is_config:
        return None
    if first_use := view.used(transaction.tx_id):
        return Failure(Code.DUPLICATE_TXID, Duplicate(first_use))
    if defect and config and config.unsupported:
        return as_recorded(transaction, Unsupported(config.unsupported), OLD_POLICY_CODES) or failure_of(defect)
    return failure_of(defect) if defect else None


def failure_of(defect: Defect) -> Failure:
    cause = Unsupported if defect.code is Code.NOT_VALIDATED else Malformed
    return Failure(defect.code, cause(defect.reason))


def check_policies(
    namespaces: Mapping[str, list[Key]], credentials: Credentials, config: ChannelConfig | None, view: View
) -> dict[str, Failure]:
    """The namespaces that fail. All are checked, since one that passes bars later writers whatever the rest do."""
    return {
        namespace: failure
        for namespace, written in namespaces.items()
        if config and (failure := check_namespace(namespace, written, credentials, config, view))
    }


def check_namespace(
    namespace: str, written: list[Key], credentials: Credentials, config: ChannelConfig, view: View
) -> Failure | None:
    """NamespaceCode: the endorsers must meet the policy of each key written in one namespace.

    With none written, the contract's policy applies. Policies are those from before the block. So if an
    earlier transaction of this block has set a key's policy, Fabric cannot know yet which policy will
    hold, and refuses every later write to that key.
    """
    if config.unsupported:
        return Failure(Code.NOT_VALIDATED, Unsupported(config.unsupported))
    definition = definition_of(namespace, config, view)
    if definition is None:
        return Failure(Code.INVALID_CHAINCODE, UndefinedContract(namespace))
    if definition.unsupported or is_reserved(namespace):
        reason = definition.unsupported or "has a name that Fabric's database uses for other keys"
        return Failure(Code.NOT_VALIDATED, Unsupported(f"contract {namespace} {reason}"))
    if credentials.unknown_endorser:
        return Failure(Code.NOT_VALIDATED, Unsupported(credentials.unknown_endorser))

    subjects: Sequence[Key | None] = [*written] or [None]
    for key in subjects:
        if key is not None and key in view.repolicied:
            return Failure(Code.ENDORSEMENT_POLICY_FAILURE, PolicyJustChanged(key, view.repolicied[key]))
        source, policy = policy_for(key, definition, config, view)
        if (id(policy), credentials.endorsers) in view.met:
            continue
        if isinstance(policy, Reference) and policy.path not in config.policies:
            policy = Unusable(f"the channel has no policy {policy.path}")
        reasons: list[Evaluation] = []
        if not is_met(policy, credentials.endorsers, config, reasons):
            missing = tuple(missing_principals(reasons))
            endorsers = tuple(endorser.name for endorser in credentials.endorsers)
            cause = UnmetPolicy(namespace, key, source, policy, missing, endorsers, credentials.dropped)
            return Failure(Code.ENDORSEMENT_POLICY_FAILURE, cause)
        view.met[id(policy), credentials.endorsers] = policy
    return None


def definition_of(namespace: str, config: ChannelConfig, view: View) -> Definition | None:
    """DefinitionOf: the contract that stores the definitions has none of its own, and follows the channel."""
    if namespace != LIFECYCLE:
        return view.definition(namespace)
    if LIFECYCLE_POLICY in config.policies:
        return Definition(Reference(LIFECYCLE_POLICY))
    members = tuple(SignedBy(Role(msp_id, "member")) for msp_id in sorted(config.organizations))
    return Definition(OutOf(len(members) // 2 + 1, members))


def policy_for(key: Key | None, definition: Definition, config: ChannelConfig, view: View) -> tuple[str, Policy]:
    """MayWrite: the first that exists of the key's policy, its collection's and its contract's."""
    if key is not None:
        # A key's policy does not outlive its collection, which goes when its organisation leaves.
        if (own := view.settled(key).policy) and has_collection(key.collection, definition, config):
            return "key", view.codec.key_policy(own)
        if key.collection and (shared := collection_policy(key.collection, definition, config)):
            return "collection", shared
    return "contract", definition.policy


def has_collection(collection: str, definition: Definition, config: ChannelConfig) -> bool:
    """The public keys count as the collection without a name."""
    if not collection or collection in definition.collections:
        return True
    return (
        collection.startswith(IMPLICIT_COLLECTION)
        and collection.removeprefix(IMPLICIT_COLLECTION) in config.organizations
    )


def collection_policy(collection: str, definition: Definition, config: ChannelConfig) -> Policy | None:
    """The policy of a collection of private data, or None if it leaves that to its contract.

    Each organisation also has an implicit collection, which nobody defines, and which it alone endorses.
    """
    if not collection.startswith(IMPLICIT_COLLECTION):
        known = definition.collections.get(collection)
        return known.policy if known else Unusable(f"there is no collection {collection}")
    msp_id = collection.removeprefix(IMPLICIT_COLLECTION)
    if msp_id not in config.organizations:
        return Unusable(f"the channel has no organisation {msp_id}")
    path = f"/Channel/Application/{config.organizations[msp_id]}/Endorsement"
    return Reference(path) if path in config.policies else SignedBy(Role(msp_id, "member"))


# The read stage


def check_writes(transaction: Transaction) -> Failure | None:
    """CouchDB cannot hold every key and value. A peer that uses it refuses those, just before it checks reads."""
    refused = transaction.on_couchdb and transaction.refused_write
    return Failure(Code.INVALID_WRITESET, refused) if refused else None


def check_reads(transaction: Transaction, view: View) -> Failure | None:
    """ReadCode, for each read in turn. The first that fails gives the code.

    This is what makes the ledger serializable. If every read still holds, then running the contract
    again at this place in the chain would give the same writes.
    """
    for index, read in enumerate(transaction.reads):
        seen = view.before_block() if read.is_aliased else view
        if isinstance(read, Read):
            if stale := check_get(index, read, seen):
                return Failure(Code.MVCC_READ_CONFLICT, stale)
        elif phantom := check_range(index, read, seen):
            return Failure(Code.PHANTOM_READ_CONFLICT, phantom)
    return None


def check_get(index: int, read: Read, view: View) -> StaleRead | None:
    """A get holds if its key still has the version that the endorser saw. Values are never compared.

    It fails after any write in its block, even one that leaves the key absent as it was read.
    """
    if read.key in view.written or view.current(read.key).live_version != read.version:
        return describe(index, read, view)
    return None


def check_range(index: int, scan: RangeRead, view: View) -> Phantom | None:
    """Run the range again. It must find the same keys and versions, so an insert or a delete fails it too.

    Changes that cancel, like a key that came and went, pass. For a long range the endorser recorded
    only a hash of the results, and then nobody can tell which key changed.
    """
    found = results_of(scan, view)
    if isinstance(scan.results, RangeSummary):
        same = view.codec.summarize(list(found), scan.results.degree) == scan.results
        return None if same else Phantom(index, scan, None)
    for recorded in scan.results:
        now = next(found, None)
        if now != recorded:
            inserted = now is not None and now.key < recorded.key
            first = Read(now.key, None) if now and inserted else recorded
            return Phantom(index, scan, describe(index, first, view))
    if extra := next(found, None):
        return Phantom(index, scan, describe(index, Read(extra.key, None), view))
    return None


def results_of(scan: RangeRead, view: View) -> Iterator[Read]:
    """What an endorser would record for a range now."""
    yield from (Read(key, entry.version) for key, entry in view.scan(scan.keys) if entry.value)
    if scan.last and (entry := view.current(scan.last)).value:
        yield Read(scan.last._replace(name=scan.end), entry.version)


def describe(index: int, read: Read, view: View) -> StaleRead:
    """The cause of a failed read: the version that was read, the one there now, and who wrote that."""
    entry = view.current(read.key)
    # Whether an earlier block's tombstone is still around depends on timing, so it names no winner.
    winner = entry.version if entry.version and entry.version.block == view.block else entry.live_version
    return StaleRead(index, read.key, read.version, entry.live_version, winner)


# A transaction


def judge(transaction: Transaction, position: Position, credentials: Credentials, view: View) -> Verdict:
    """Judge: one transaction's verdict. The first failure gives the code.

    A valid transaction's verdict holds its updates. An invalid one changes no key, but can still affect
    the rest of its block: if it passed the policy stage, then its id is `admitted`, and the keys whose
    policy it tried to set are `repolicied`.
    """
    config = view.config()
    if failure := check_form(transaction, credentials, config, view):
        return Verdict(*failure, taken=why_taken(transaction, credentials, [failure]))

    failures = check_policies(checked_namespaces(transaction), credentials, config, view)
    taken = why_taken(transaction, credentials, failures.values())
    failures = policies_as_recorded(transaction, failures, config) if taken else failures
    repolicied = tuple([key for key in transaction.repolicied if key.namespace not in failures])
    if failures:
        return replace(policy_verdict(failures, repolicied), taken=taken)

    if (first_use := view.admitted.get(transaction.tx_id)) and not (config and config.allows_repeats):
        failure = Failure(Code.DUPLICATE_TXID, Duplicate(first_use))
    else:
        failure = check_writes(transaction) or check_reads(transaction, view)
    if failure:
        return Verdict(*failure, admitted=True, repolicied=repolicied, taken=taken)
    return Verdict(Code.VALID, None, updates_of(transaction, position, view), True, repolicied, taken=taken)


def policy_verdict(failures: dict[str, Failure], repolicied: tuple[Key, ...]) -> Verdict:
    """PolicyCode: Fabric reports whichever failing namespace it happens to visit first. We go by name.

    Where another order would give another code, the verdict has that as its `alternative`.
    """
    by_name = [failures[namespace] for namespace in sorted(failures)]
    first = next((failure for failure in by_name if failure.code is Code.NOT_VALIDATED), by_name[0])
    other = next((failure.code for failure in by_name if failure.code is not first.code), None)
    return Verdict(*first, repolicied=repolicied, alternative=other)


def updates_of(transaction: Transaction, position: Position, view: View) -> dict[Key, Entry]:
    """Updates, in Ledger.tla: the entries that a valid transaction leaves. Their version is its position.

    A put keeps the key's policy and a delete removes it. A policy alone bumps the version, and is
    dropped if the key is absent.
    """
    updates = {}
    for key in transaction.written:
        old = view.current(key)
        if value := transaction.writes.get(key, old.value):
            last_block = expiry_of(key, position, view) if key.collection else None
            updates[key] = Entry(position, value, transaction.policies.get(key, old.policy), last_block)
        elif key in transaction.writes:
            updates[key] = Entry(position, b"")
    return updates


def expiry_of(key: Key, position: Position, view: View) -> int | None:
    """The last block to see a private key that is written now. Each write starts the count again."""
    definition = view.definition(key.namespace) if key.namespace != LIFECYCLE else None
    collection = definition and definition.collections.get(key.collection)
    if not collection or not collection.blocks_to_live or key.collection.startswith(IMPLICIT_COLLECTION):
        return None
    return min(position.block + collection.blocks_to_live + 1, MAX_BLOCK)


# The checks that eovkit cannot make

POLICY_CODES = frozenset({Code.ENDORSEMENT_POLICY_FAILURE, Code.INVALID_CHAINCODE, Code.INVALID_OTHER_REASON})
"""What the check of one namespace can give."""

OLD_POLICY_CODES = POLICY_CODES | {
    Code.EXPIRED_CHAINCODE,
    Code.CHAINCODE_VERSION_CONFLICT,
    Code.BAD_HEADER_EXTENSION,
    Code.BAD_CHANNEL_HEADER,
    Code.BAD_RESPONSE_PAYLOAD,
    Code.BAD_RWSET,
    Code.ILLEGAL_WRITESET,
}
"""Fabric 1.x checks the envelope, the id and the reads as later ones do. In between, it can give these."""


def as_recorded(transaction: Transaction, cause: Cause, codes: Container[Code]) -> Failure | None:
    """A check that could give one of `codes` has failed if a peer recorded one of them. Otherwise it has passed.

    So the record decides this one check, and the rules all others. Our own peers record NOT_VALIDATED for it.
    """
    code = Code.NOT_VALIDATED if transaction.recorded is None else transaction.recorded
    return Failure(code, cause) if code is Code.NOT_VALIDATED or code in codes else None


def policies_as_recorded(
    transaction: Transaction, failures: Mapping[str, Failure], config: ChannelConfig | None
) -> dict[str, Failure]:
    """The namespaces that still fail, once the record has decided for those that could not be checked."""
    codes = OLD_POLICY_CODES if config and config.unsupported else POLICY_CODES
    decided = {
        namespace: as_recorded(transaction, failure.cause, codes)
        if failure.code is Code.NOT_VALIDATED
        else failure
        for namespace, failure in failures.items()
    }
    return {namespace: failure for namespace, failure in decided.items() if failure}


def why_taken(transaction: Transaction, credentials: Credentials, failures: Collection[Failure]) -> str:
    """Why the record decides a check, if it does. Of several reasons, every engine gives the same."""
    if transaction.recorded is None or not (failures or credentials.objection):
        return ""
    causes = [credentials.objection, *(failure.cause for failure in failures)]
    return min((cause.reason for cause in causes if isinstance(cause, Unsupported)), default="")
