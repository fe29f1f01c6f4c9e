"""Our readers of PEM, certificates, chains and revocation lists against Go's own, on seeded mutants."""

import json
import re
import subprocess
from base64 import b64encode
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from random import Random

import pytest
from fabric_protos.msp.identities_pb2 import SerializedIdentity
from fabric_protos.msp.msp_config_pb2 import FabricMSPConfig

from eovkit.campaign import credentials
from eovkit.campaign.certificates import elements_in, new_key, pem_of, rsa_key, with_one_changed
from eovkit.campaign.credentials import ODD_ORGS, ODD_SIGNERS, Founding, reshaped, revocation_list
from eovkit.wire.der import SEQUENCE, FieldReader, Reader, der
from eovkit.wire.identity import chains, names, pem
from eovkit.wire.identity.certificates import Certificate
from eovkit.wire.identity.chains import Authorities
from eovkit.wire.identity.revocations import RevocationList

pytestmark = pytest.mark.live

TELLING_BYTES = b'\0\1\x1f\x30\x7f\x80\x81\xa0\xff.@:/%[]*"\\ +-Z09\n\r='
ODDITIES = [
    credentials.key_usage,
    credentials.extended_key_usage,
    credentials.basic_constraints,
    credentials.other_extensions,
    credentials.alternative_names,
    credentials.name_constraints,
    credentials.policies,
    credentials.odd_names,
    credentials.validity,
    credentials.versions,
]


def with_bytes_changed(data, random):
    place = random.randint(0, len(data))
    added = random.choice([b"", random.randbytes(1), *[bytes([random.choice(TELLING_BYTES)])] * 3])
    return data[:place] + added + data[place + random.choice([0, 1, 1]) :]


def mutated(signed_part, random):
    """Most keep the lengths around the change right, so that a parser gets as far as the change."""
    if random.random() < 0.15:
        return with_bytes_changed(signed_part, random)
    if random.random() < 0.3:
        return with_one_changed(signed_part, partial(reshaped, random), random)
    return with_one_changed(
        signed_part, lambda tag, content: der(tag, with_bytes_changed(content, random)), random
    )


def text_of(signer):
    return SerializedIdentity.FromString(signer.serialized).id_bytes


def authorities_of(org):
    config = FabricMSPConfig.FromString(org.msp_config().config)
    return {"roots": [*config.root_certs], "intermediates": [*config.intermediate_certs]}


def odd_signers(random):
    org = Founding("Org", random).org
    member, listed = org.enrol("peer"), authorities_of(org)
    for make in [*ODD_SIGNERS.values()] * 100:
        yield listed | {"certificate": text_of(make(org, member, random))}


def odd_orgs(random):
    constrained = [ODD_ORGS["constrained-names"], ODD_ORGS["constrained-policies"]]
    for make in [*ODD_ORGS.values()] * 5 + constrained * 100:
        org, members = make("Org", random)
        yield from (authorities_of(org) | {"certificate": text_of(member)} for member in members)


def mutated_texts(random):
    org = Founding("Org", random).org
    member = org.enrol("peer")
    for trait in ["pem-headers", "pem-framing", "pem-base64", "signature-forms"] * 600:
        text = text_of(ODD_SIGNERS[trait](org, member, random))
        # The lines at the two ends matter most.
        start = random.choice([0, random.randrange(len(text)), len(text) - 40])
        blank = random.choice([b" ", b"\t", b"\r", b"\n", b":\n"])
        part, place = text[start : start + 40], random.randint(0, 40)
        changed = random.choice([with_bytes_changed(part, random), part[:place] + blank + part[place:]])
        yield {"certificate": text[:start] + changed + text[start + 40 :]}


def mutated_certificates(random):
    new = Founding("Org", random)
    root = new.authority()
    listed = {"roots": [root.pem()]}
    for oddity in ODDITIES * 400:
        draft = new.draft(root)
        oddity(draft, random)
        encoded = draft.encoded(partial(mutated, random=random))
        yield listed | {"certificate": pem_of(encoded)}


def mutated_authorities(random):
    new = Founding("Org", random)
    root = new.authority()
    for oddity in [*ODDITIES, *[credentials.name_constraints] * 5] * 80:
        authority = new.authority(root)
        oddity(authority, random)
        member = new.draft(authority)
        random.choice([credentials.alternative_names] * 3 + [credentials.policies])(member, random)
        encoded = authority.encoded(random.choice([bytes, partial(mutated, random=random)]))
        yield {"roots": [root.pem()], "intermediates": [pem_of(encoded)], "certificate": member.pem()}


def mutated_lists(random):
    new = Founding("Org", random)
    for key in (new_key(random), rsa_key()):
        root = new.authority(key=key)
        listed, revoked = {"roots": [root.pem()]}, [new.draft(root), new.draft(root)]
        for _ in range(1000):
            data = revocation_list(root, revoked, random, random.choice([b"id", b"", None]))
            if data[0] == SEQUENCE:
                signed_part, algorithm, _ = elements_in(Reader(data).content(SEQUENCE))
                changed = mutated(signed_part, random)
                # A change to its own length would shift the signature, which Fabric reads and Go does not.
                with suppress(ValueError):
                    if Reader(changed).whole() == changed:
                        data = root.as_issuer().seal(changed, algorithm)
            else:
                data = with_bytes_changed(data[:40], random) + data[40:]
            yield listed | {"list": data}


def parsed(text):
    try:
        return Certificate.from_pem(text)
    except ValueError:
        return None


def our_answer(question):
    if "list" in question:
        try:
            listed = RevocationList(question["list"])
        except ValueError:
            return None
        signed = listed.seal.is_by(parsed(question["roots"][0]).public_key)
        return {"serials": {f"{serial:x}": True for serial in listed.serials}, "signed": signed}
    if not (certificate := parsed(question["certificate"])):
        return None
    pools = (filter(None, map(parsed, question.get(kind, ()))) for kind in ("roots", "intermediates"))
    return {
        "serial": f"{certificate.serial:x}",
        "names": [certificate.common_name, *certificate.units],
        "validity": [certificate.not_before, certificate.not_after],
        "is_ca": certificate.is_ca,
        "chains": len(Authorities(*pools).chains(certificate)),
    }


@pytest.fixture(scope="module")
def answered_by_go(tmp_path_factory):
    program = tmp_path_factory.mktemp("go") / "go_x509"
    source = Path(__file__).with_name("go_x509")
    subprocess.run(["go", "build", "-buildvcs=false", "-o", program, "."], cwd=source, check=True)

    @cache
    def answered(family, seed):
        questions = list(family(Random(seed)))
        lines = "\n".join(json.dumps(one, default=lambda data: b64encode(data).decode()) for one in questions)
        output = subprocess.run([program], input=lines.encode(), capture_output=True, check=True).stdout
        return list(zip(questions, map(json.loads, output.splitlines()), strict=True))

    return answered


def disagreements(answered):
    return ((question, theirs, ours) for question, theirs in answered if (ours := our_answer(question)) != theirs)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 10))])
@pytest.mark.parametrize(
    "family", [odd_signers, odd_orgs, mutated_texts, mutated_certificates, mutated_authorities, mutated_lists]
)
def test_each_mutant_is_read_as_go_reads_it(answered_by_go, family, seed):
    answered = answered_by_go(family, seed)
    assert next(disagreements(answered), None) is None
    decisive = "chains" if family in (odd_orgs, mutated_authorities) else None
    taken = [bool(theirs and theirs.get(decisive, True)) for _, theirs in answered]
    assert 0.1 < sum(taken) / len(taken) < 0.9


@pytest.mark.parametrize(
    ("family", "owner", "name", "wrong"),
    [
        (mutated_texts, pem, "after_headers", lambda text, start: start),
        (odd_signers, Reader, "end", lambda reader: None),
        (mutated_certificates, names, "_DOMAIN", re.compile("(?s).*")),
        (odd_orgs, chains, "policies_hold", lambda chain: True),
        (odd_orgs, names.Networks, "covers", lambda networks, address: True),
        (mutated_authorities, chains, "usages_hold", lambda chain: chain[0].extended_usages == frozenset()),
        (mutated_lists, FieldReader, "_generalized_time", Reader._generalized_time),
    ],
)
def test_a_wrong_reader_is_caught(answered_by_go, monkeypatch, family, owner, name, wrong):
    answered = answered_by_go(family, 0)
    monkeypatch.setattr(owner, name, wrong)
    assert next(disagreements(answered), None)
