"""The parts of a trace's story that are particular to sparse peers."""

from collections import defaultdict

from eovkit.checking.values import State, Value
from eovkit.replay.symbols import NO_VERSION
from eovkit.sparse.filters import UNREADABLE


def describe_sparse_action(action: Value) -> str:
    words = [f"{action['peer']}:{action['name']}"]
    if action["at"] != NO_VERSION:
        words.append("{}:{}".format(*action["at"]))
    if action["contracts"]:
        words.append(f"({describe_contracts(action['contracts'])})")
    if action["height"]:
        words.append(f"as of block {action['height']}")
    return " ".join(words)


def describe_contracts(contracts: Value) -> str:
    return " ".join(
        "unlisted" if name == UNREADABLE else name for name in sorted(contracts, key=lambda n: (not n, n))
    )


def describe_filters(state: State) -> list[str]:
    peers = sorted(state.get("peers", {}).items())
    held = "; ".join(f"{name}: {describe_contracts(peer['filter']) or 'none'}" for name, peer in peers)
    return [f"filters   {held}"] if peers else []


def describe_codes(peers: Value, position: Value) -> tuple[str, set[str]]:
    """What each peer has made of a transaction, and the codes among that."""
    by_code = defaultdict(list)
    for name, peer in sorted(peers.items()):
        block = peer["blocks"].get(position[0])
        if outcome := peer["results"].get(position) or peer["outcomes"].get(position):
            by_code[outcome["code"]].append(name)
        elif block and position[1] in block["txs"]:
            by_code["undecided"].append(name)
    text = ", ".join(f"{code} on {' and '.join(names)}" for code, names in by_code.items())
    return text or "not received", by_code.keys() - {"undecided"}
