"""How Fabric judges one transaction. Every engine calls `judge`; they differ only in the view."""

from eovkit.ledger.codes import Code
from eovkit.ledger.state import LIFECYCLE, MAX_BLOCK, Entry, Key, Position
from eovkit.ledger.transaction import Transaction
from eovkit.ledger.verdict import Duplicate, Unsupported, Verdict
from eovkit.validation.policy_stage import Failure, check_form, check_namespace, checked_namespaces
from eovkit.validation.read_stage import check_reads
from eovkit.validation.signatures import Credentials
from eovkit.validation.view import View


def judge(transaction: Transaction, position: Position, credentials: Credentials, view: View) -> Verdict:
    """The first failure gives the code: form, policies, an id repeated in the block, then reads."""
    config = view.config()
    if failure := check_form(transaction, credentials, config, view):
        return Verdict(*failure)

    # Every namespace is checked, since one that passes bars later writers whatever the others do.
    failures: dict[str, Failure] = {}
    for namespace, written in checked_namespaces(transaction).items():
        if config and (failure := check_namespace(namespace, written, credentials, config, view)):
            failures[namespace] = failure
    repolicied = tuple([key for key in transaction.policies if key.namespace not in failures])
    if failures:
        return policy_verdict(failures, repolicied)

    if first_use := view.admitted.get(transaction.tx_id):
        failure = Failure(Code.DUPLICATE_TXID, Duplicate(first_use))
    else:
        failure = check_reads(transaction, view) or check_writes(transaction)
    if failure:
        return Verdict(*failure, admitted=True, repolicied=repolicied)
    return Verdict(Code.VALID, None, updates_of(transaction, position, view), True, repolicied)


def check_writes(transaction: Transaction) -> Failure | None:
    """Fabric finds an odd write set valid. What it then writes is an accident of its code, which we lack."""
    return Failure(Code.NOT_VALIDATED, Unsupported(transaction.oddity)) if transaction.oddity else None


def policy_verdict(failures: dict[str, Failure], repolicied: tuple[Key, ...]) -> Verdict:
    """Fabric reports whichever failing namespace it happens to visit first. We go by name."""
    by_name = [failures[namespace] for namespace in sorted(failures)]
    first = next((failure for failure in by_name if failure.code is Code.NOT_VALIDATED), by_name[0])
    other = next((failure.code for failure in by_name if failure.code is not first.code), None)
    return Verdict(*first, repolicied=repolicied, alternative=other)


def updates_of(transaction: Transaction, position: Position, view: View) -> dict[Key, Entry]:
    """A put keeps the key's policy and a delete removes it.

    A policy alone bumps the version, and is dropped if the key is absent.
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
    if not collection or not collection.blocks_to_live:
        return None
    return min(position.block + collection.blocks_to_live + 1, MAX_BLOCK)
