"""When a transaction was run by its endorsers, as far as its reads tell, and what the state was then.

An endorser runs a contract on the state at the end of some block. The newest version that was read gives the
earliest such block, and the first write to outdate a read gives the latest.
"""

from collections.abc import Iterator
from itertools import islice, takewhile

from eovkit.forensics.explain.history import Actor, LedgerHistory, Moment
from eovkit.ledger.policy import OutOf, Policy, Quorum, Reference, Role, SignedBy, Unit, Unusable
from eovkit.ledger.state import CONFIG_KEY, Entry, Key, Position
from eovkit.ledger.transaction import Read, Transaction
from eovkit.ledger.verdict import Cause, UnmetPolicy
from eovkit.validation.rules import View, accept_signers, check_policies, checked_namespaces

MAX_CHANGES_SEARCHED, MAX_CONFIGS_SEARCHED = 1000, 100
_SECONDS_TO_COMMIT = 2
"""How long after its own proposal a change may still be unknown to an endorser: Fabric's usual batch timeout."""


def versions_read(transaction: Transaction) -> Iterator[Read]:
    for read in (read for read in transaction.reads if not read.is_aliased):
        yield from [read] if isinstance(read, Read) else read.results if isinstance(read.results, tuple) else ()


def newest_read(moment: Moment) -> tuple[Read, Position] | None:
    """A version from the transaction's own block, or a later one, is made up, and dates nothing."""
    block = moment.actor.position.block
    dated = ((read, at) for read in versions_read(moment.transaction) if (at := read.version) and at.block < block)
    return max(dated, key=lambda pair: pair[1], default=None)


def clash_in(moment: Moment, failed: Read, past: LedgerHistory) -> tuple[Read, ...]:
    """A read of a version that never was, or two reads that were never true together. Empty if there are none.

    `failed` is the read that gave the code. A range lists no absent keys, so only that one of them is tried.
    """
    if moment.verdict and (version := failed.version) and version.block >= (past.first_block or 0):
        then = (
            past.last_change(failed.key, version.block + 1)
            if version.block < moment.actor.position.block
            else None
        )
        if not then or then.version != version:
            return (failed,)
    if past.has_gaps or not moment.actor.code or not (newest := newest_read(moment)):
        return ()
    earliest, latest, absent = newest[1].block, moment.actor.position.block - 1, []
    for read in dict.fromkeys([failed, *versions_read(moment.transaction)]):
        then = past.last_change(read.key, earliest + 1)
        if read.version is None:
            # Private data may also have expired.
            absent += [(read, then)] if then and then.exists and not read.key.collection else []
        elif then and then.by.position > read.version:
            return read, newest[0]
        elif outdating := next(past.changes_after(read.key, read.version), None):
            latest = min(latest, outdating.by.position.block - 1)
    for read, then in absent:
        later = islice(past.changes_after(read.key, then.by.position), MAX_CHANGES_SEARCHED)
        meanwhile = [*takewhile(lambda change: change.by.position.block <= latest, later)]
        if len(meanwhile) < MAX_CHANGES_SEARCHED and all(change.exists for change in meanwhile):
            return read, newest[0]
    return ()


def may_predate(moment: Moment, change: Actor, past: LedgerHistory) -> bool:
    """Whether it may have been endorsed before a change. Where its reads do not tell, the times claimed do."""
    block = change.position.block
    if (newest := newest_read(moment)) and newest[1].block >= block:
        return False
    for read in versions_read(moment.transaction):
        if read.version and (then := past.last_change(read.key, block + 1)) and then.by.position > read.version:
            return True
    return moment.actor.call.time <= change.call.time + _SECONDS_TO_COMMIT


def policy_failures(moment: Moment, block: int, past: LedgerHistory) -> list[Cause] | None:
    """Its signers, as they count now, under the policies in force in `block`. None if no config is known."""

    def settled(key: Key) -> Entry:
        last, set_last = past.last_change(key, block), past.last_policy_change(key, block)
        if not last or not set_last:
            return Entry(None, last.value if last else b"")
        since = takewhile(lambda change: change.by.position > set_last.by.position, past.changes(key, block))
        kept = set_last.exists and all(change.exists for change in islice(since, MAX_CHANGES_SEARCHED))
        return Entry(None, last.value, set_last.policy or b"" if kept else b"")

    view = View(past.codec, block, settled, settled, lambda keys: (), (), {}, {}, lambda tx_id: None)
    if not past.config or not (config := view.config()):
        return None
    credentials = accept_signers(moment.transaction.endorsements, past.config)
    failures = check_policies(checked_namespaces(moment.transaction), credentials, config, view)
    return [failures[namespace].cause for namespace in sorted(failures)]


def can_be_endorsed(moment: Moment, past: LedgerHistory) -> bool:
    """Not if a policy that it fails is broken, or needs an organisation that the channel lacks."""
    config = past.config

    def can_be_met(policy: Policy) -> bool:
        match policy:
            case SignedBy(Role(msp_id, _) | Unit(msp_id, _, _)):
                return bool(config and msp_id in config.organizations)
            case OutOf(needed, parts) | Quorum(needed, parts):
                return sum(map(can_be_met, parts)) >= needed
            case Reference(path):
                return bool(config and path in config.policies and can_be_met(config.policies[path]))
        return not isinstance(policy, Unusable)

    causes = policy_failures(moment, moment.actor.position.block, past) or ()
    return all(can_be_met(cause.policy) for cause in causes if isinstance(cause, UnmetPolicy))


def config_that_set(policy: Policy, after: Actor | None, block: int, past: LedgerHistory) -> Actor | None:
    """The last config to change what a policy refers to, if that came `after` the policy itself was set.

    With no `after`, the channel itself sets the policy, and its first config known does so too.
    """

    def meaning(value: bytes) -> object:
        config = past.codec.config(value)
        return config.policies.get(policy.path) if isinstance(policy, Reference) else config.organizations.keys()

    if after and not isinstance(policy, Reference):
        return None
    newer = None
    for searched, older in enumerate(past.changes(CONFIG_KEY, block)):
        if newer and meaning(newer.value) != meaning(older.value):
            return newer.by
        if searched == MAX_CONFIGS_SEARCHED or (after and older.by.position < after.position):
            return None
        newer = older
    return newer.by if newer and not after else None
