"""The calls whose answers on a real Fabric peer are recorded."""

import lzma
from pathlib import Path

from msgspec import msgpack

from chaincode_servers import script
from eovkit.wire.identity.policies import signature_policy_from

RECORDING = Path(__file__).with_name("chaincodes") / "on-fabric.msgpack.xz"
TRANSIENT = {"secret": b"kept off the ledger"}
POLICY = signature_policy_from("OR('Org1MSP.member')").SerializeToString().hex()


def recorded_steps():
    return msgpack.decode(lzma.decompress(RECORDING.read_bytes()))["steps"]


def on_two(*steps):
    return ["call", "two", script(*steps)]


SCRIPTS = [
    # Keys
    ["put b 1", "put a 1", "get a", "put a 2", "put é ü", "get nothing", "delete nothing"],
    ["get b", "get a", "get b", ["put", "b", ""], "put _c {}"],
    ["delete a", "put a 3", "put d 1", "delete d"],
    [["get", ""]],
    [],
    # Ranges, either side of a summary and of a batch
    ["fill n 250", "putComposite owns ann car", "putComposite owns ann hat", "putComposite owns bob car"],
    *([["range", "n", f"n{count:03}", -1]] for count in (0, 1, 50, 51, 100, 101, 200, 201)),
    *([["range", "n", "o", taken]] for taken in (0, 99, 101, 201)),
    [["range", "", "", 3], ["range", "x", "", -1], "range z a -1"],
    ["range a c -1", "range n n002 -1", "range a c -1", "range n o 1", "range n p 1", "put e 1"],
    ["partial owns", "partial owns ann", "partial owns ann hat", "partial owns eve"],
    # Pages
    [["page", 2, "", "n", "o"], "page 2 n002 n o", "page 2 n248 n o", "page 5 n248 n o", "page 2 x n o"],
    [["page", 120, "", "", ""], "page 0 n245 n o", "page -1 n245 n o", ["page", 0, "", "n245", "o"]],
    [["partialPage", 1, "", "owns", "ann"], ["partialPage", 1, "\0owns\0ann\0hat\0", "owns", "ann"]],
    ["put f 1", "page 1 n n o"],
    ["page 1 n n o", "put f 2", "delete f", ["setPolicy", "f", POLICY]],
    ["query {}", "get f"],
    # Key policies
    ["put g 1", ["setPolicy", "g", POLICY], "getPolicy g", ["setPolicy", "nothing", POLICY]],
    ["getPolicy g", "getPolicy nothing", "put g 2"],
    [["setPolicy", "g", ""]],
    ["getPolicy g"],
    # History
    ["history a", "history b", "history d", "history g", "history never"],
    # The proposal, events and responses
    ["whoami", "transient secret", "transient other"],
    ["event first 1", "event last 2"],
    [["event", "empty", ""], "put h 1", "respond 399 noted"],
    ["put i 1", "event lost 1", "respond 400 refused"],
    ["get h", "respond 500 failed"],
    # Calls
    ["get a", on_two("put a 9", "fill m 60", "event inner 1", "whoami", "transient secret"), "put j 1"],
    ["event outer 1", on_two("get a", "range m n -1", "history a"), on_two("get a", "delete a")],
    [on_two("put k 1", "respond 500 failed"), on_two("respond 201 made")],
    [["call", "two:9/mychannel", script("get k")]],
    [["call", "nosuch", script()]],
    [["call", "one", script("get a")], on_two(["call", "one", script("get a")])],
    ["put l 1", on_two("page 1 m m n")],
    [on_two("page 1 m m n"), "put l 2"],
    ["page 1 n n o", on_two("put l 3")],
    [on_two("put l 4"), "page 1 n n o"],
]
SCRIPTED_CALLS = [("one", script(*steps)) for steps in SCRIPTS] + [("one",)]


def sample_calls(call):
    """On fabric-samples' chaincodes. The last four are refused."""
    call("basic", "CreateAsset", "kite", "red", "3", "Ann", "20")
    call("basic", "CreateAsset", "drum", "black", "9", "Bob", "75")
    call("basic", "UpdateAsset", "kite", "green", "4", "Ann", "25")
    call("basic", "TransferAsset", "kite", "Bob")
    call("basic", "ReadAsset", "kite")
    call("basic", "GetAllAssets")
    call("basic", "DeleteAsset", "drum")
    call("basic", "AssetExists", "drum")

    call("sbe", "CreateAsset", "kite", "20", "Ann")
    call("sbe", "CreateAsset", "drum", "75", "Ann")
    call("sbe", "UpdateAsset", "kite", "25")
    call("sbe", "ReadAsset", "kite")
    call("sbe", "DeleteAsset", "drum")
    call("sbe", "TransferAsset", "kite", "Bob", "Org2MSP")

    call("token", "Initialize", "marks", "M", "2")
    call("token", "Mint", "500")
    minter = call("token", "ClientAccountID").payload.decode()
    spender = call("token", "ClientAccountID", user="admin").payload.decode()
    call("token", "Transfer", spender, "40")
    call("token", "Approve", spender, "100")
    call("token", "TransferFrom", minter, spender, "60", user="admin")
    call("token", "Allowance", minter, spender)
    call("token", "Burn", "50")
    call("token", "BalanceOf", spender)
    call("token", "TotalSupply")

    call("basic", "CreateAsset", "kite", "red", "3", "Ann", "20")
    call("basic", "NoSuchFunction")
    call("sbe", "ReadAsset", "drum")
    call("token", "Transfer", spender, "9999")
