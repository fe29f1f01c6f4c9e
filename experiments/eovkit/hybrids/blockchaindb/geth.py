"""A private Clique chain for each shard, with a geth for each node.

The shard's first node is its only signer. With more, blocks can be undone, and with them acknowledged writes.
"""

import json
from collections.abc import Iterator, Mapping
from math import ceil
from typing import Any

from cryptography.hazmat.primitives.asymmetric import ec

from eovkit.hybrids import engines
from eovkit.hybrids.blockchaindb import contract
from eovkit.hybrids.layout import HOST, Layout, Service

PORTS = ("geth", "p2p")

GAS_A_TRANSACTION = 100_000
"""Ethereum limits a block by gas. Blocks of 100 then have the paper's 10,000,000."""

_FIRST_CHAIN_ID = 1337
_FORKS = "homestead eip150 eip155 eip158 byzantium constantinople petersburg istanbul berlin"
_DATA = ["--datadir", ".", "--db.engine", "leveldb", "--state.scheme", "hash", "--cache", "64"]
# An archive writes the state with every block, and can answer a verifier as of any.
_OPTIONS = [
    *("--config", "config.toml", "--syncmode", "full", "--gcmode", "archive", "--snapshot=false"),
    *(
        "--nodiscover",
        "--nat",
        "none",
        "--ipcdisable",
        "--authrpc.port",
        "0",
        "--pcscdpath",
        "",
        "--verbosity",
        "2",
    ),
    *("--http", "--http.addr", HOST, "--http.api", "eth,net", "--password", "password", "--allow-insecure-unlock"),
]


def chains(layout: Layout, rows: Mapping[str, str]) -> Iterator[Service]:
    program, design = engines.find("geth"), layout.design
    for shard in range(design.shards):
        members = design.members(shard)
        accounts = [new_account(layout, index) for index in members]
        enodes = [new_enode(layout, index) for index in members]
        held = {key: value for key, value in rows.items() if contract.shard_of(key, design.shards) == shard}
        genesis = json.dumps(genesis_of(layout, shard, accounts, held))
        for index, account in zip(members, accounts, strict=True):
            folder, signs = layout.folder(f"geth{index}"), index == shard
            (folder / "genesis.json").write_text(genesis)
            engines.run_once(program, *_DATA, "init", "genesis.json", folder=folder)
            # Both ends dial, since a geth waits 35 s before it tries again.
            peers = json.dumps(enodes[1:] if signs else enodes[:1])
            listen = f'ListenAddr = "{HOST}:{layout.ports[f"p2p{index}"]}"'
            (folder / "config.toml").write_text(
                f"[Node.P2P]\n{listen}\nStaticNodes = {peers}\nTrustedNodes = {peers}\n"
            )
            own = ["--http.port", str(layout.ports[f"geth{index}"]), "--unlock", account]
            own += ["--networkid", str(_FIRST_CHAIN_ID + shard)]
            # A geth starts to sync once it has 5 peers, or all that it may have.
            role = ["--mine", "--miner.etherbase", account] if signs else ["--maxpeers", "1"]
            gas = ["--miner.gaslimit", str(GAS_A_TRANSACTION * design.block_size), "--miner.gasprice", "1"]
            yield Service(
                f"geth{index}", [program, *_DATA, *_OPTIONS, *own, *role, *gas], index, 0 if signs else 1
            )


def new_account(layout: Layout, index: int) -> str:
    folder = layout.folder(f"geth{index}")
    (folder / "password").write_text("\n")
    making = ["account", "new", "--datadir", ".", "--lightkdf", "--password", "password"]
    engines.run_once(engines.find("geth"), *making, folder=folder)
    (keyfile,) = (folder / "keystore").iterdir()
    return f"0x{json.loads(keyfile.read_text())['address']}"


def new_enode(layout: Layout, index: int) -> str:
    key = ec.generate_private_key(ec.SECP256K1()).private_numbers()
    (folder := layout.folder(f"geth{index}") / "geth").mkdir()
    (folder / "nodekey").write_text(f"{key.private_value:064x}")
    return f"enode://{key.public_numbers.x:064x}{key.public_numbers.y:064x}@{HOST}:{layout.ports[f'p2p{index}']}"


def genesis_of(layout: Layout, shard: int, accounts: list[str], rows: Mapping[str, str]) -> dict[str, Any]:
    """The first rows stand here, since a block has room for only 13 new values of 1,000 bytes."""
    storage = {
        f"0x{slot:064x}": f"0x{word.hex()}"
        for key, value in rows.items()
        for slot, word in contract.slots_of(contract.setting(key, value)).items()
    }
    clique = {"period": ceil(layout.design.block_seconds), "epoch": 30_000}
    return {
        "config": {"chainId": _FIRST_CHAIN_ID + shard, "clique": clique}
        | {f"{one}Block": 0 for one in _FORKS.split()},
        "difficulty": "1",
        "gasLimit": str(GAS_A_TRANSACTION * layout.design.block_size),
        "extraData": f"0x{'00' * 32}{accounts[0].removeprefix('0x')}{'00' * 65}",
        "alloc": {
            **{account: {"balance": str(10**30)} for account in accounts},
            contract.ADDRESS: {"balance": "0", "code": f"0x{contract.assembled().hex()}", "storage": storage},
        },
    }
