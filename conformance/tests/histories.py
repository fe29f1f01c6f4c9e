"""Random chains in the specs' terms, so that TLC and the reference can be given the same ones."""

from hypothesis import strategies as st

from eovkit.areas.validation.replay import NO_VERSION, ValidationDriver
from eovkit.drivers.variant import REFERENCE
from eovkit.ledger.symbolic import CONFIG

CC = [("cc", name) for name in "abc"]
DATA = [*CC, ("dd", "d"), ("ee", "e")]
EVERYONE = frozenset({"Org1", "Org2"})

# The texts that Values.tla gives a meaning.
SECRET, LASTING = ("cc", "secret$$s"), ("cc", "kept$$k")
WITH_SECRETS = "Org1; secret: Org2, lives 1; kept:"
GATES = ["OutOf(2, Org1, Org2, Org3)", "OutOf(1, OutOf(2, Org1, Org2), OutOf(2, Org1, Org3))"]


def mostly(usual, *unusual):
    return st.sampled_from([usual] * 6 + list(unusual))


def read(kind, keys):
    return {"kind": kind, "seen": dict.fromkeys(keys, NO_VERSION)}


def request(contract, reads=(), writes=None, policies=None):
    return {"contract": contract, "reads": tuple(reads), "writes": writes or {}, "policies": policies or {}}


policies = st.sampled_from(["Org1", "Org2", "channel"])
spans = st.sampled_from([CC[:1], CC[:2], CC[1:], CC, DATA[3:4]])


@st.composite
def calls(draw, contracts):
    """Given `contracts`, a call mostly keeps to the keys of one, so that sparse peers have work of their own."""
    contract = draw(mostly("cc", "dd", "ee") if contracts is None else contracts)
    own = [key for key in DATA if key[0] == contract]
    keys = st.sampled_from([*CC, *CC, *DATA] if contracts is None else draw(st.sampled_from([own, own, DATA])))
    gets = draw(st.sets(keys, max_size=2)) | draw(mostly({("_lifecycle", contract)}, set()))
    reads = [read("get", [key]) for key in sorted(gets)]
    reads += [read("range", span) for span in draw(st.lists(spans, max_size=1))]
    reads.sort(key=lambda one: min(one["seen"])[0])  # by namespace, with its gets before its ranges
    writes = draw(st.dictionaries(keys, st.sampled_from(["v", "v", ""]), max_size=2))
    guarded = draw(mostly(None, *CC[:2]))
    return request(contract, reads, writes, guarded and {guarded: draw(policies | st.just(""))})


@st.composite
def requests(draw, contracts):
    match draw(st.sampled_from(["call"] * 12 + ["define", "configure"])):
        case "define":
            key = ("_lifecycle", draw(st.sampled_from(["cc", "ee"])))
            body = request("_lifecycle", draw(mostly([read("get", [key])], [])), {key: draw(policies)})
        case "configure":
            body = request("", writes={CONFIG: draw(st.sampled_from(sorted(EVERYONE)))})
        case _:
            body = draw(calls(contracts))
    endorsers = draw(mostly(EVERYONE, frozenset({"Org1"}), frozenset({"Org2"})))
    flaw = draw(st.sampled_from([""] * 20 + ["BAD_CREATOR_SIGNATURE", "BAD_RWSET"]))
    return body | {"endorsers": endorsers, "flaw": flaw}


@st.composite
def private_or_gated(draw):
    key = draw(st.sampled_from([SECRET, SECRET, LASTING, CC[0], DATA[3]]))
    reads = draw(st.sampled_from([[], [read("get", [key])]]))
    writes = draw(st.sampled_from([{}, {key: "v"}, {key: "w"}, {key: ""}]))
    guard = draw(mostly({}, *({key: policy} for policy in ["Org1", *GATES])))
    endorsers = draw(mostly(EVERYONE, *map(frozenset, [{"Org1"}, {"Org2"}, {"Org1", "Org3"}, {"Org2", "Org3"}])))
    return request(key[0], reads, writes, guard) | {"endorsers": endorsers, "flaw": ""}


@st.composite
def histories(draw, contracts=None, longest=14, rich=False):
    """A driver that holds an ordered chain and has committed none of it. Endorsers lag by up to 2 blocks.

    A `rich` chain also has private data and N-out-of policies.
    """
    values = {CONFIG: "Org1", ("_lifecycle", "cc"): "Org1", ("_lifecycle", "dd"): "channel"}
    values |= dict.fromkeys(sorted(draw(st.sets(st.sampled_from(DATA[:4])))), "v")
    if rich:
        values |= {
            ("_lifecycle", "cc"): WITH_SECRETS,
            ("_lifecycle", "dd"): draw(st.sampled_from(GATES)),
            SECRET: "v",
        }
    genesis = {key: {"version": (0, 0), "value": value, "policy": ""} for key, value in values.items()}
    driver = ValidationDriver({"genesis": genesis, "chain": ()}, {}, REFERENCE)
    for number in range(1, draw(st.integers(3, longest)) + 1):
        body = draw(requests(contracts) | private_or_gated() if rich else requests(contracts))
        # Fabric lets no upgrade take a collection away.
        if rich and ("_lifecycle", "cc") in body["writes"]:
            body["writes"] = {("_lifecycle", "cc"): WITH_SECRETS}
        alone = CONFIG in body["writes"]
        if alone and driver.batch:
            driver.cut()
        tx_id = max(1, number - draw(mostly(0, 0, 0, 1, 3)))
        driver.endorse(body | {"id": tx_id}, max(0, len(driver.blocks) - draw(mostly(0, 1, 1, 2))))
        if alone or draw(st.integers(0, 2)) == 2:
            driver.cut()
    if driver.batch:
        driver.cut()
    return driver
