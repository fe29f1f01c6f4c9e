"""The `deferred-commit` profile: sparse peers on a faulty network must add up to one serial peer."""

from collections.abc import Iterator, Mapping
from random import Random
from typing import cast

from msgspec.structs import replace

from eovkit.suite.chain.comparing import require_code_for_each
from eovkit.suite.chain.engine import ledger_of
from eovkit.suite.chain.generator import ChainGenerator
from eovkit.suite.chain.smaller import smaller_chains
from eovkit.suite.chain.text import chain_lines
from eovkit.suite.chain.values import Judge
from eovkit.suite.profile import Profile, shortened
from eovkit.suite.protocol import Asked
from eovkit.suite.sparse import peer_values as values
from eovkit.suite.sparse.history import history_of, prefixes
from eovkit.suite.sparse.network import Network
from eovkit.suite.sparse.peer_values import UNLISTED, Deferring, NetworkStep, SerialHistory

_DIRECTORIES: list[dict[str, tuple[str, ...]]] = [
    {"p1": ("cc",), "p2": ("dd",)},
    {"p1": ("cc",), "p2": ("dd",), "p3": ("ee",)},
    {"p1": ("cc", "dd"), "p2": ("cc",)},
    {"p1": ("cc",), "p2": ("dd",), "p3": ("cc",)},
    {"p1": ("cc", "dd"), "p2": ("dd", "ee")},
    {"p1": ("cc", "ee"), "p2": ()},
]
_ODDS = {"block": 8, "pass": 7, "repeat": 1, "drop": 2, "timer": 2, "restart": 2, "query": 3}


class DeferredCommit(Profile[Deferring, SerialHistory]):
    def run(self, adapter: Asked, given: Deferring, expected: SerialHistory) -> None:
        Network(adapter, given, expected).play()

    def expect(self, given: Deferring) -> SerialHistory:
        return history_of(given.chain, [ledger_of(prefix) for prefix in prefixes(given.chain)])

    def generate(self, random: Random) -> Deferring:
        contracts = ("cc", "dd", "ee")[: random.choice([2, 2, 3])]
        chain = ChainGenerator(random, ranges=True, endorsed=True, contracts=contracts).chain()
        peers = random.choice(_DIRECTORIES)
        return Deferring(cast(Judge, chain), peers, random.choice(list(peers)), random_script(random, peers))

    def smaller(self, given: Deferring) -> Iterator[Deferring]:
        yield from (replace(given, script=fewer) for fewer in shortened(given.script))
        yield from (replace(given, chain=chain) for chain in smaller_chains(given.chain))
        for gone in (peer for peer in given.peers if peer != given.catch_all):
            yield replace(given, peers={peer: names for peer, names in given.peers.items() if peer != gone})

    def size(self, given: Deferring) -> int:
        return sum(map(len, given.chain.blocks))

    def describe(self, given: Deferring) -> list[str]:
        peers = [f"{peer} lists {', '.join(names) or 'nothing'}" for peer, names in given.peers.items()]
        return [
            f"{'; '.join(peers)}; {given.catch_all} is the catch-all",
            *chain_lines(given.chain),
            f"script: {'; '.join(map(step_text, given.script)) or 'empty'}",
        ]

    def require_fit(self, given: Deferring, expected: SerialHistory) -> None:
        require_code_for_each(given.chain.blocks, expected.codes)
        if len(expected.changes) != len(expected.codes):
            raise ValueError("`changes` must have a list for each block")

    def reseeded(self, given: Deferring, seed: int) -> Deferring:
        return replace(given, chain=replace(given.chain, seed=seed))


def random_script(random: Random, listed: Mapping[str, tuple[str, ...]]) -> tuple[NetworkStep, ...]:
    """Half of them hand contracts over. The donor mostly releases them a few steps later."""
    peers, script = list(listed), list[NetworkStep]()
    odds = _ODDS | {"adopt": random.choice([0, 3])}
    releases: list[NetworkStep] = []
    for kind in random.choices(list(odds), list(odds.values()), k=random.randint(4, 24)):
        peer = random.choice([*peers, ""] if kind == "query" else peers)
        if kind == "adopt":
            donor, heir = random.choice(list(listed)), random.choice([peer, f"p{len(peers) + 1}"])
            moved = tuple(name for name in (*listed[donor], UNLISTED) if random.random() < 0.7)
            script.append(NetworkStep("adopt", heir, random.choice([0, 0, 1]), donor, moved))
            releases.append(NetworkStep("release", donor, contracts=moved))
            peers = list(dict.fromkeys([*peers, heir]))
        else:
            pick = random.randrange(3) if kind in ("pass", "repeat", "drop") else 0
            script.append(NetworkStep(cast(values.StepKind, kind), peer, pick))
        if releases and random.random() < 0.3:
            script.append(releases.pop())
    return tuple(script)


def step_text(step: NetworkStep) -> str:
    parts = [step.do, step.peer, ",".join(step.contracts), step.donor and f"from {step.donor}"]
    return " ".join(filter(None, parts)) + (f" (pick {step.pick})" if step.pick else "")


PROFILES = [
    DeferredCommit(
        "deferred-commit",
        "Sparse peers give a serial peer's codes and states, through lost votes, restarts, splits and merges.",
        Deferring,
        SerialHistory,
        {
            values.Organise: values.Organised,
            values.PeerBlock: values.PeerProgress,
            values.PeerMessage: values.PeerProgress,
            values.PeerTimer: values.PeerProgress,
            values.PeerRestart: values.PeerProgress,
            values.PeerAdopt: values.PeerProgress,
            values.PeerRelease: values.PeerProgress,
            values.QueryState: values.QueryAnswer,
            values.AssembleBlock: values.AssembledBlock,
        },
    )
]
