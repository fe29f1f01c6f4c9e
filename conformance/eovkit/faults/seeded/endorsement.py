"""Wrong readings of which policy applies and when, and of when an id is used up."""

from msgspec.structs import replace

from eovkit.faults.overriding import Right, faults_in, overriding
from eovkit.ledger.channel import ChannelConfig, Definition
from eovkit.ledger.codes import Code
from eovkit.ledger.policy import Policy, Quorum
from eovkit.ledger.state import Key, Position
from eovkit.ledger.transaction import Block, Read, Transaction
from eovkit.ledger.verdict import BlockOutcome, Verdict
from eovkit.validation.rules import (
    IMPLICIT_COLLECTION,
    Credentials,
    Failure,
    View,
    check_form,
    check_reads,
    checked_namespaces,
    judge,
    policy_for,
)
from eovkit.validation.serial import SerialValidator

Judge = Right[Verdict]
Namespaces = dict[str, list[Key]]
Chosen = tuple[str, Policy]


@overriding(judge, "endorsement")
def reads_before_policy(right: Judge, tx: Transaction, at: Position, who: Credentials, view: View) -> Verdict:
    """A stale read is reported ahead of an unmet policy."""
    verdict, stale = right(tx, at, who, view), check_reads(tx, view)
    return Verdict(*stale) if stale and verdict.code is Code.ENDORSEMENT_POLICY_FAILURE else verdict


@overriding(judge, "endorsement")
def undefined_is_unendorsed(right: Judge, tx: Transaction, at: Position, who: Credentials, view: View) -> Verdict:
    """A contract without a definition is a policy that is not met."""
    verdict = right(tx, at, who, view)
    return (
        replace(verdict, code=Code.ENDORSEMENT_POLICY_FAILURE)
        if verdict.code is Code.INVALID_CHAINCODE
        else verdict
    )


@overriding(judge, "endorsement")
def new_definition_at_once(right: Judge, tx: Transaction, at: Position, who: Credentials, view: View) -> Verdict:
    """A new contract policy applies to the rest of its own block."""
    return right(tx, at, who, replace(view, settled=view.current))


@overriding(View.config, "endorsement")
def first_config_kept(right: Right[ChannelConfig], view: View) -> object:
    """The configuration is read once, at the start."""
    return vars(view.codec).setdefault("first_config", right(view))


@overriding(checked_namespaces, "endorsement")
def read_contracts_checked(right: Right[Namespaces], tx: Transaction) -> Namespaces:
    """The policy of a contract that is only read applies too."""
    return {read.namespace: [] for read in tx.reads if not read.namespace.startswith("_")} | right(tx)


@overriding(checked_namespaces, "endorsement")
def called_contracts_unchecked(right: Right[Namespaces], tx: Transaction) -> Namespaces:
    """Only the invoked contract's policy applies."""
    return {namespace: keys for namespace, keys in right(tx).items() if namespace == tx.contract}


@overriding(checked_namespaces, "endorsement")
def read_only_unchecked(right: Right[Namespaces], tx: Transaction) -> Namespaces:
    """A contract that is not written to needs no endorsement."""
    return {namespace: keys for namespace, keys in right(tx).items() if keys}


@overriding(checked_namespaces, "endorsement")
def reads_need_key_policy(right: Right[Namespaces], tx: Transaction) -> Namespaces:
    """Reading a key calls for its policy."""
    gets = [read.key for read in tx.reads if isinstance(read, Read)]
    return {name: [*keys, *(key for key in gets if key.namespace == name)] for name, keys in right(tx).items()}


@overriding(checked_namespaces, "endorsement")
def first_key_decides(right: Right[Namespaces], tx: Transaction) -> Namespaces:
    """The first written key's policy stands for its namespace."""
    return {namespace: keys[:1] for namespace, keys in right(tx).items()}


@overriding(policy_for, "endorsement")
def key_policy_adds(
    right: Right[Chosen], key: Key, defined: Definition, config: ChannelConfig, view: View
) -> Chosen:
    """A key's policy applies on top of its contract's."""
    source, policy = right(key, defined, config, view)
    return source, Quorum(2, (policy, defined.policy))


@overriding(policy_for, "envelopes")
def collection_policy_ignored(
    right: Right[Chosen], key: Key, defined: Definition, config: ChannelConfig, view: View
) -> Chosen:
    """A private key has its contract's policy, whatever its collection says."""
    chosen = right(key, defined, config, view)
    named = chosen[0] == "collection" and not key.collection.startswith(IMPLICIT_COLLECTION)
    return ("contract", defined.policy) if named else chosen


@overriding(policy_for, "envelopes")
def approvals_need_majority(
    right: Right[Chosen], key: Key | None, defined: Definition, config: ChannelConfig, view: View
) -> Chosen:
    """An organisation's implicit collection has no policy of its own."""
    return right(None if key and key.collection.startswith(IMPLICIT_COLLECTION) else key, defined, config, view)


@overriding(judge, "endorsement")
def set_under_new_policy(right: Judge, tx: Transaction, at: Position, who: Credentials, view: View) -> Verdict:
    """Setting a key's policy is judged by the policy that is set."""
    ahead = replace(
        view, settled=lambda key: replace(old := view.settled(key), policy=tx.policies.get(key, old.policy))
    )
    return right(tx, at, who, ahead)


@overriding(judge, "endorsement")
def policy_update_bars_nobody(
    right: Judge, tx: Transaction, at: Position, who: Credentials, view: View
) -> Verdict:
    """After a policy update, the block's later writers are judged by the old policy."""
    return right(tx, at, who, replace(view, repolicied={}))


@overriding(judge, "endorsement")
def only_valid_updates_bar(right: Judge, tx: Transaction, at: Position, who: Credentials, view: View) -> Verdict:
    """A policy update bars later writers only if it is valid."""
    verdict = right(tx, at, who, view)
    return verdict if verdict.code is Code.VALID else replace(verdict, repolicied=())


@overriding(judge, "endorsement")
def any_update_bars(right: Judge, tx: Transaction, at: Position, who: Credentials, view: View) -> Verdict:
    """A policy update bars later writers even if it is not endorsed."""
    return replace(right(tx, at, who, view), repolicied=tuple(tx.policies))


@overriding(judge, "endorsement")
def only_changes_bar(right: Judge, tx: Transaction, at: Position, who: Credentials, view: View) -> Verdict:
    """Setting the policy that is there already bars nobody."""
    verdict = right(tx, at, who, view)
    changed = [key for key in verdict.repolicied if tx.policies[key] != view.settled(key).policy]
    return replace(verdict, repolicied=tuple(changed))


@overriding(judge, "endorsement")
def deletes_bar(right: Judge, tx: Transaction, at: Position, who: Credentials, view: View) -> Verdict:
    """Deleting a key that has a policy counts as a policy update."""
    verdict = right(tx, at, who, view)
    gone = [key for key, entry in verdict.updates.items() if not entry.value and view.settled(key).policy]
    return replace(verdict, repolicied=(*verdict.repolicied, *gone))


@overriding(judge, "endorsement")
def copies_in_block_pass(right: Judge, tx: Transaction, at: Position, who: Credentials, view: View) -> Verdict:
    """An id is looked for in earlier blocks alone."""
    return replace(right(tx, at, who, view), admitted=False)


@overriding(judge, "endorsement")
def any_copy_holds_id(right: Judge, tx: Transaction, at: Position, who: Credentials, view: View) -> Verdict:
    """In a block, a copy holds its id even if it fails its policy."""
    return replace(right(tx, at, who, view), admitted=True)


@overriding(judge, "endorsement")
def only_valid_copy_holds_id(right: Judge, tx: Transaction, at: Position, who: Credentials, view: View) -> Verdict:
    """In a block, a copy that fails on its reads gives its id back."""
    verdict = right(tx, at, who, view)
    return replace(verdict, admitted=verdict.code is Code.VALID)


@overriding(check_form, "endorsement")
def id_before_signature(
    right: Right[Failure | None], tx: Transaction, who: Credentials, config: ChannelConfig, view: View
) -> Failure | None:
    """An id is looked up before the creator's signature is checked."""
    return right(tx, Credentials() if view.used(tx.tx_id) else who, config, view)


@overriding(SerialValidator.commit, "endorsement")
def invalid_ids_free(right: Right[BlockOutcome], validator: SerialValidator) -> BlockOutcome:
    """Only a valid transaction uses up its id for later blocks."""
    outcome = right(validator)
    valid = {
        tx.tx_id for tx, code in zip(outcome.block.transactions, outcome.codes, strict=True) if code is Code.VALID
    }
    for tx_id in outcome.block.ids().keys() - valid:
        if (first := validator.first_use(tx_id)) and first.block == outcome.block.number:
            del vars(validator.store)["ids"][tx_id]
    return outcome


@overriding(Block.ids, "envelopes")
def empty_id_not_computed(right: Right[dict[str, Position]], block: Block) -> dict[str, Position]:
    """An envelope with an empty id uses up none."""
    return right(replace(block, transactions=tuple(tx for tx in block.transactions if not tx.id_omitted)))


FAULTS = faults_in(globals())
