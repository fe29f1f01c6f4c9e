"""A chain in a few lines, for a person to read."""

from collections.abc import Iterable

from eovkit.suite.chain.values import Chain, Keyed, Row, Scan, Tx
from eovkit.suite.protocol import Version


def at(version: Version | None) -> str:
    return "{}:{}".format(*version) if version else "absent"


def key_text(keyed: Keyed) -> str:
    return f"{keyed.namespace}/{keyed.key}".removeprefix("/")


def row_text(row: Row) -> str:
    return f"{key_text(row)}={row.value}@{at(row.version)}" + (f" (policy {row.policy})" if row.policy else "")


def scan_text(scan: Scan) -> str:
    found = ", ".join(f"{one.key}@{at(one.version)}" for one in scan.results) or "nothing"
    return f"range {scan.namespace}/[{scan.start}, {scan.end}{')' if scan.exhausted else ']'} saw {found}"


def tx_text(tx: Tx) -> str:
    parts = [f"get {key_text(get)}@{at(get.version)}" for get in tx.reads]
    parts += map(scan_text, tx.ranges)
    parts += [
        f"delete {key_text(put)}" if put.value is None else f"put {key_text(put)}={put.value!r}"
        for put in tx.writes
    ]
    parts += [f"set the policy of {key_text(one)} to {one.policy or 'none'}" for one in tx.policies]
    who = (
        f"{tx.id} calls {tx.contract}, endorsed by {' and '.join(tx.endorsers) or 'nobody'}"
        if tx.contract
        else tx.id
    )
    return f"{who}{f', with {tx.flaw}' if tx.flaw else ''}: {'; '.join(parts) or 'nothing'}"


def transaction_lines(transactions: Iterable[tuple[Version, Tx]]) -> list[str]:
    return [f"{at(position)} {tx_text(tx)}" for position, tx in transactions]


def chain_lines(chain: Chain) -> list[str]:
    return [f"state: {', '.join(map(row_text, chain.state)) or 'empty'}", *transaction_lines(chain.transactions())]
