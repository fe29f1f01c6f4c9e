"""The live peer behind the three commands of Fabric's `peer` that a campaign runs.

Only starting and joining are replaced. It fetches, verifies, judges and serves blocks as it always does.
The first argument is an engine, a seeded fault, or a way to break down.
"""

import json
import os
import signal
import socket
import sys
import threading
from pathlib import Path

BREAKDOWNS = {"dies": lambda: os.kill(os.getpid(), signal.SIGKILL), "stalls": lambda: threading.Event().wait()}


def start(behaviour, core, address):
    """Ours takes its genesis block at the start, so it starts once it is joined."""
    with socket.create_server(address) as server:
        while not (genesis := server.accept()[0].makefile().read()):
            pass

    from eovkit.node.peer.services import start_peer
    from eovkit.node.process import run_node
    from eovkit.node.settings import PeerSettings, convert_fields

    (override,), msp = core["deliveryclient"]["addressOverrides"], core["mspConfigPath"]
    tls = {"certificate": "cert", "private_key": "key", "trusted": "rootcert"}
    fields = {
        "version": 1,
        "name": core["id"],
        "listen": core["listenAddress"],
        "cluster_listen": core["chaincodeListenAddress"],
        "advertise": core["chaincodeAddress"],
        "data": core["fileSystemPath"],
        "genesis_blocks": [genesis],
        "orderers": [override["to"]],
        "engine": "pipelined" if behaviour == "pipelined" else "serial",
        "tls": {ours: core["tls"][theirs]["file"] for ours, theirs in tls.items()},
        "identity": {
            "msp_id": core["localMspId"],
            "certificate": f"{msp}/signcerts/cert.pem",
            "private_key": f"{msp}/keystore/priv_sk",
        },
    }
    settings = convert_fields(Path("core.yaml").absolute(), fields, PeerSettings)
    with variant_for(behaviour).in_force():
        run_node(lambda: start_peer(settings), until_eof=False)


def variant_for(behaviour):
    from eovkit.drivers.variant import REFERENCE, Variant
    from eovkit.validation.rules import check_range

    def breaking(*arguments):
        if phantom := check_range(*arguments):
            print("panic: a phantom", *["goroutine 1 " * 100] * 100, sep="\n", flush=True)
            BREAKDOWNS[behaviour]()
        return phantom

    if behaviour in ("serial", "pipelined"):
        return REFERENCE
    if behaviour in BREAKDOWNS:
        return Variant(functions={"eovkit.validation.rules.check_range": breaking})
    from eovkit.areas.table import SEEDED_FAULTS

    return SEEDED_FAULTS[behaviour].variant


def main(behaviour, *command):
    if command == ("version",):
        return print("peer:\n Version: 3.1-eovkit")
    core = json.loads((Path(os.environ["FABRIC_CFG_PATH"]) / "core.yaml").read_text())["peer"]
    host, port = core["listenAddress"].split(":")
    if command == ("node", "start"):
        return start(behaviour, core, (host, int(port)))
    with socket.create_connection((host, int(port))) as connection:
        return connection.sendall(os.fsencode(Path(command[-1]).absolute()))


if __name__ == "__main__":
    main(*sys.argv[1:])
