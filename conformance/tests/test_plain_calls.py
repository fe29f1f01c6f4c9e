"""The short cut through decoding gives what the layers give, or gives up."""

from pathlib import Path
from random import Random

import pytest

from eovkit.api import Variant
from eovkit.checking.files import LEDGER
from eovkit.suite.forge import Forge
from eovkit.suite.pki import Org
from eovkit.wire.blocks.files import read_blocks
from eovkit.wire.envelopes import channel_of, decode_by_layers, decode_transaction
from eovkit.wire.envelopes.plain import decode_plain_call

CAMPAIGN = Path(__file__).with_name("ledgers") / "campaign.xz"


def takes(envelope, channel):
    short = decode_plain_call(envelope, channel)
    assert short is None or short == decode_by_layers(envelope, channel)
    return short is not None


@pytest.mark.parametrize("ledger", [LEDGER, CAMPAIGN], ids=["scripted", "campaign"])
def test_it_takes_most_envelopes_of_a_real_ledger_and_decodes_them_alike(ledger):
    raws = list(read_blocks(ledger))
    envelopes = [envelope for raw in raws for envelope in raw.envelopes]
    for channel in (channel_of(raws[0]), "another"):
        assert len(envelopes) / 2 < sum(takes(envelope, channel) for envelope in envelopes) < len(envelopes)


def test_a_change_to_any_byte_is_decoded_alike_or_left_to_the_layers():
    envelope, random = Forge([Org("Org1")]).invoke("cc"), Random(0)
    changed = [
        envelope[:place] + bytes([byte]) + envelope[place + 1 :]
        for place, right in enumerate(envelope)
        for byte in (right ^ 1, right ^ 8, random.randrange(256))
    ]
    assert {takes(one, "forged") for one in changed} == {True, False}


def test_it_goes_round_no_rule_that_a_variant_replaces():
    envelope = Forge([Org("Org1")]).invoke("cc")
    checked = []
    with Variant(functions={"eovkit.wire.envelopes.check_header": lambda *_: checked.append(True)}).in_force():
        decode_transaction(envelope, "forged")
    assert checked == [True]
