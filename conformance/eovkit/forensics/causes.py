"""A verdict's cause, in one sentence."""

from eovkit.forensics.policy_tree import principal_text
from eovkit.ledger.policy import Unusable
from eovkit.ledger.state import Position
from eovkit.ledger.verdict import (
    Cause,
    Duplicate,
    Malformed,
    Phantom,
    PolicyJustChanged,
    StaleRead,
    UndefinedContract,
    UnmetPolicy,
    Unsupported,
)


def describe_cause(cause: Cause) -> str:
    match cause:
        case Malformed(reason) | Unsupported(reason):
            return reason
        case Duplicate(first_use):
            return f"transaction {first_use} used its id first"
        case UndefinedContract(contract):
            return f"the contract {contract!r} has no definition"
        case UnmetPolicy(policy=Unusable(reason)):
            return f"the {cause.source} policy of {cause.key or cause.contract} cannot be met: {reason}"
        case UnmetPolicy():
            signers = ", ".join(cause.endorsers) or "nobody"
            missing = ", ".join(dict.fromkeys(map(principal_text, cause.missing)))
            subject = cause.contract if cause.source == "contract" else cause.key
            lacking = f", and lacks {missing}" if missing else ""
            return f"the {cause.source} policy of {subject} is not met: it is endorsed by {signers}{lacking}"
        case PolicyJustChanged(key, winner):
            return f"transaction {winner} set the policy of {key} earlier in the block"
        case StaleRead():
            return describe_read(cause)
        case Phantom(change=change):
            return f"in a range, {describe_read(change)}" if change else "a long range's summary no longer matches"


def describe_read(stale: StaleRead) -> str:
    def state(version: Position | None) -> str:
        return f"at version {version}" if version else "absent"

    if stale.read == stale.found:
        return f"it read {stale.key}, which transaction {stale.winner} wrote earlier in the block"
    return f"it saw {stale.key} {state(stale.read)}, which is now {state(stale.found)}"
