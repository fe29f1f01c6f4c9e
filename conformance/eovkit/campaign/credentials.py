"""Odd identities and odd organisations, by trait. Fabric takes some forms of a trait and refuses others.

Nothing here says which, since that is for the peer and the reference to agree on. The same seed gives the same
bytes. Only the traits with `ed25519` in their names need Fabric v3.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from ipaddress import ip_address, ip_network
from random import Random
from typing import Any, Protocol, TypeAlias, TypeVar

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from fabric_protos.msp import identities_pb2, msp_config_pb2

from eovkit.campaign.certificates import (
    COMMON_NAME,
    END,
    START,
    TRUE,
    UNIT,
    CertificateDraft,
    Issuer,
    PrivateKey,
    algorithm_of,
    attribute,
    bit_string,
    elements_in,
    extension,
    member_signature,
    name_of,
    new_key,
    oid,
    pem_of,
    rsa_key,
    sequence,
    with_one_changed,
)
from eovkit.suite.pki import ROLES, Authority, Org
from eovkit.wire.der import (
    BIT_STRING,
    BMP,
    BOOLEAN,
    CONSTRUCTED,
    GENERALIZED_TIME,
    IA5,
    IMPLICIT,
    INTEGER,
    NULL,
    NUMERIC,
    OBJECT_ID,
    OCTET_STRING,
    PRINTABLE,
    SEQUENCE,
    SET,
    TELETEX,
    UTC_TIME,
    UTF8,
    Reader,
    big_endian,
    der,
    der_integer,
)
from eovkit.wire.identity.names import ADDRESS, DNS, EMAIL, URI
from eovkit.wire.identity.signing import SigningIdentity

Item = TypeVar("Item")


class Signer(Protocol):
    @property
    def serialized(self) -> bytes:
        """A SerializedIdentity."""

    def sign(self, message: bytes) -> bytes: ...


@dataclass(frozen=True)
class OddSigner:
    serialized: bytes
    signature_of: Callable[[bytes], bytes]

    def sign(self, message: bytes) -> bytes:
        return self.signature_of(message)


def signer_of(msp_id: str, pem: bytes, key: PrivateKey) -> Signer:
    serialized = identities_pb2.SerializedIdentity(mspid=msp_id, id_bytes=pem).SerializeToString()
    return OddSigner(serialized, partial(member_signature, key))


def some(random: Random, choices: Sequence[Item], least: int = 0, most: int = 2) -> list[Item]:
    return random.sample(choices, random.randint(least, most))


def either(random: Random) -> bool:
    return random.random() < 0.5


# A member, spelt another way


def pem_headers(encoded: bytes, random: Random) -> bytes:
    begin, *rest = pem_of(encoded).splitlines(keepends=True)
    headers = [
        b"Comment: x\n",
        b"Proc-Type: 4,ENCRYPTED\n",
        b":\n",
        b" a : b : c \r\n",
        b"K:\xff\n",
        b"no colon\n",
    ]
    place = random.choice([0, 0, 0, 0, 1, len(rest) - 1])
    gap = random.choice([b"", b"\n", b"\r\n", b" \n", b"\nLate: x\n", b" folded!\n"])
    return b"".join([begin, *rest[:place], *some(random, headers, 1), gap, *rest[place:]])


def pem_framing(encoded: bytes, random: Random) -> bytes:
    label = random.choice([b"CERTIFICATE"] * 4 + [b"", b"X509 CRL", b"certificate", b"A: B", b"A-----", b"\xff"])
    pem, broken = pem_of(encoded, label), b"-----BEGIN A-----\n!\n-----END A-----\n"
    before = [b"text\n", b"\n", b" ", b"\r", b"\xef\xbb\xbf", b"-----BEGIN A-----\n", b"-----END A-----\n", broken]
    before += [pem_of(b"other"), pem_of(b""), b"-----BEGIN A-----\nK: v\n-----END A-----\n", b"\n-----END "]
    return random.choice(
        [
            pem,
            random.choice(before) + pem,
            random.choice(before) + random.choice(before) + pem,
            pem + random.choice([b"text", b"\0", pem, broken]),
            pem[:-1] + random.choice([b"", b" \t", b"\r", b"\r\n", b" \r\n", b"\r \n", b"-\n", b" x\n", b"\f\n"]),
            pem.replace(b"-----\n", random.choice([b"----- \t\n", b"-----\r\r\n", b"----\n", b"-----"]), 1),
            pem.replace(b"\n-----END ", random.choice([b"-----END ", b"\n -----END ", b"\n-----END X"])),
            pem.replace(b"\n", random.choice([b"\r\n", b"\r", b"\n\n", b" \n"])),
        ]
    )


def pem_base64(encoded: bytes, random: Random) -> bytes:
    pem = pem_of(encoded, width=random.choice([1, 3, 63, 64, 76, 10_000]))
    start, end = pem.index(b"\n") + 1, pem.index(b"\n-----END")
    place, last = random.randint(start, end), len(pem[:end].rstrip(b"=\n")) - 1
    stray = random.choice([b" ", b"\t", b"\r", b"\n\n", b"\f", b"\v", b"\0", b"=", b"-", b"*", b"\xa0"])
    return random.choice(
        [
            pem,
            pem[:place] + stray + pem[place:],
            pem[:end] + random.choice([b"=", b"====", b"AAAA", b" \t"]) + pem[end:],
            pem.replace(b"=", random.choice([b"", b"\n=", b" ="])),
            pem.replace(b"+", b"-").replace(b"/", b"_"),
            # Before padding, this changes only bits that carry nothing.
            pem[:last] + bytes([pem[last] + 1]) + pem[last + 1 :],
        ]
    )


def loose_length(random: Random, tag: int, content: bytes) -> bytes:
    """Forms that BER allows. The one with no leading zero is DER too, if the content is long."""
    size = bytes(random.choice([0, 0, 1, 3])) + (big_endian(len(content)) or b"\0")
    return random.choice(
        [
            *[bytes([tag, 0x80 | len(size)]) + size + content] * 4,
            bytes([tag, 0x80]) + content + b"\0\0",
            bytes([tag | 0x1F, tag & 0x1F]) + der(tag, content)[1:],
        ]
    )


def der_lengths(encoded: bytes, random: Random) -> bytes:
    return pem_of(with_one_changed(encoded, partial(loose_length, random), random))


def outer_parts(encoded: bytes, random: Random) -> bytes:
    """The parts that the CA's signature does not cover. Half have the other S, which is as valid."""
    signed_part, algorithm, sealed = elements_in(Reader(encoded).content(SEQUENCE))
    r, s = decode_dss_signature(Reader(sealed).aligned_bits())
    signature = encode_dss_signature(r, ec.SECP256R1().group_order - s if either(random) else s)
    sound = sequence(signed_part, algorithm, bit_string(signature))
    forms = [
        sound + random.choice([b"\0", NULL]),
        sound[:-1],
        sequence(signed_part, sequence(algorithm[2:], NULL), bit_string(signature)),
        sequence(signed_part, sequence(oid("1.2.840.10045.4.3.3")), bit_string(signature)),
        sequence(signed_part, algorithm, bit_string(signature + b"\0")),
        sequence(signed_part, algorithm, bit_string(sequence(signature[2:], NULL))),
        sequence(signed_part, algorithm, der(OCTET_STRING, signature)),
    ]
    return pem_of(sound if either(random) else random.choice(forms))


def respelt(spell: Callable[[bytes, Random], bytes], org: Org, member: SigningIdentity, random: Random) -> Signer:
    return signer_of(org.msp_id, spell(member.certificate.public_bytes(Encoding.DER), random), member.key)


def signature_forms(org: Org, member: SigningIdentity, random: Random) -> Signer:
    assert isinstance(member.key, ec.EllipticCurvePrivateKey)
    order, seed = member.key.curve.group_order, random.getrandbits(64)

    def sign(message: bytes) -> bytes:
        plain, own = member_signature(member.key, message), Random(seed)
        r, s = decode_dss_signature(plain)
        first, second = der_integer(r), der_integer(s)
        longer = [plain + own.randbytes(own.randint(1, 200)), sequence(first, second, own.choice([NULL, b"\xff"]))]
        other = [
            sequence(first, der_integer(own.choice([order - s, s + order, s - order, -s, 0]))),
            sequence(der_integer(own.choice([r + order, r - order, 0])), second),
            sequence(der(INTEGER, b"\0" + first[2:]), second),
            with_one_changed(plain, partial(loose_length, own), own),
            own.choice(
                [b"", plain[:-1], sequence(first), der(SET, first + second), r.to_bytes(66) + s.to_bytes(66)]
            ),
        ]
        return own.choice(longer * 2 + other)

    return OddSigner(member.serialized, sign)


# A new member, with something odd that its CA has signed

SERVER, CLIENT, ANY_USAGE = "1.3.6.1.5.5.7.3.1", "1.3.6.1.5.5.7.3.2", "2.5.29.37.0"
POLICIES = ANY_POLICY, FIRST_POLICY, SECOND_POLICY, _ = "2.5.29.32.0", "1.2.3.1", "1.2.3.2", "1.2.3.3"

HOSTS = [b"a.example", b"b.a.example", b"C.B.A.Example", b"ba.example", b"*.a.example", b"z.test", b"example"]
BAD_HOSTS = [b"", b"a.example.", b".a.example", b"b..a.example", b"b c.a.example", b"\xe9.a.example"]
DOMAINS = [b"a.example", b".a.example", b"B.a.example", b"example", b"z.test", b""]
NAMES = {
    DNS: HOSTS * 3 + BAD_HOSTS,
    EMAIL: [
        *(b"me@" + host for host in HOSTS * 2 + BAD_HOSTS),
        *(local + b"@a.example" for local in (b"Me", b'"me"', b'"m e"', b"m\\e", b"m..e", b".me", b"", b"me@me")),
        b"me",
    ],
    URI: [
        *(b"https://" + host + b"/path" for host in HOSTS * 3 + BAD_HOSTS),
        *(
            b"spiffe://me:pw@a.example:80",
            b"//a.example",
            b"x://a.example:1:2",
            b"http://a.example:1:2",
            b"urn:a:b",
        ),
        *(b"x://10.0.0.1", b"x://[::1]:80", b"x://[fe80::1%25e]", b"x://[10.0.0.1]", b"x://a.example:port", b":x"),
        *(b"x://a.example/%zz", b"x://a.example?%zz", b"x://a.example#%zz", b"x://%61.example", b"x://m e@z.test"),
        *(b"1:x", b"a/b:c", b"x://a.example/\n", b"x://a.example:", b"x://:80", b"*"),
    ],
    ADDRESS: [
        *(ip_address(one).packed for one in ["10.0.0.1", "10.1.2.3", "192.0.2.1", "2001:db8::1", "::1"] * 2),
        bytes(5),
    ],
}
BASES = {
    DNS: DOMAINS,
    URI: DOMAINS,
    EMAIL: [*DOMAINS, b"me@a.example", b'"me"@A.example'],
    ADDRESS: [
        network.network_address.packed + network.netmask.packed
        for network in map(ip_network, ["10.0.0.0/8", "10.1.0.0/16", "192.0.2.1/32", "0.0.0.0/0", "2001:db8::/32"])
    ],
}
OTHER_NAMES = [der(CONSTRUCTED + 4, name_of()), der(IMPLICIT + 8, b"\x2a\x03"), der(CONSTRUCTED + 2, NULL)]


def key_usage(draft: CertificateDraft, random: Random) -> None:
    sound = [b"\x07\x80", b"\x05\x20", b"\x01\x06", b"\x00", b"\x00\x00", b"\x07\x00\x80", b"\x00\xff\xff\xff"]
    value = der(BIT_STRING, random.choice([*sound, b"", b"\x07\x81", b"\x08\x00", b"\x01"]))
    draft.extensions.append(extension(15, random.choice([value, value, value + NULL, NULL]), either(random)))


def extended_key_usage(draft: CertificateDraft, random: Random) -> None:
    usages = [SERVER, CLIENT, ANY_USAGE, "1.2.3.4", "1.3.6.1.4.1.311.10.3.3", f"1.2.{2**31 - 1}", f"1.2.{2**31}"]
    draft.extensions.append(extension(37, sequence(*map(oid, some(random, usages, 0, 3))), either(random)))


def basic_constraints(draft: CertificateDraft, random: Random) -> None:
    flag = random.choice([b"", b"", der(BOOLEAN, b"\0"), der(BOOLEAN, b"\0"), TRUE, der(BOOLEAN, b"\1")])
    limit = random.choice([b"", b"", NULL, *map(der_integer, (0, 5, -1, 2**63 - 1, 2**63))])
    draft.extensions.append(extension(19, sequence(flag, limit), either(random)))


def other_extensions(draft: CertificateDraft, random: Random) -> None:
    place = der(URI, b"http://a.example")
    values: dict[int | str, list[bytes]] = {
        14: [der(OCTET_STRING, b"id"), der(OCTET_STRING, b""), der(OCTET_STRING, b"id") + b"\xff"],
        35: [sequence(der(IMPLICIT, b"other")), sequence(), sequence(der(IMPLICIT + 2, b"\1"))],
        31: [
            sequence(sequence(der(CONSTRUCTED, der(CONSTRUCTED + form, place + tail))))
            for form, tail in ((0, b""), (0, b"\xff"), (0, b"\x86"), (1, b""))
        ],
        "1.3.6.1.5.5.7.1.1": [
            sequence(sequence(oid("1.3.6.1.5.5.7.48.1"), one)) for one in (place, NULL, b"\x86")
        ],
        18: [sequence(place)],
        "1.2.3.4.5.6.7.8.1": [b'{"attrs":{}}'],
    }
    for kind in random.choices(list(values), k=random.randint(1, 2)):
        value = random.choice(values[kind] * 3 + [b"", NULL])
        flag = random.choice([b""] * 6 + [der(BOOLEAN, b"\0"), TRUE, TRUE, der(BOOLEAN, b"\1")])
        identifier, content = elements_in(Reader(extension(kind, value)).content(SEQUENCE))
        draft.extensions.append(sequence(identifier, flag, content, random.choice([b"", b"", NULL])))


def alternative_names(draft: CertificateDraft, random: Random, kinds: Sequence[int] = tuple(NAMES)) -> None:
    names = [
        der(kind, random.choice(NAMES[kind])) for kind in random.choices(kinds, k=random.choice([0, 1, 1, 2]))
    ]
    draft.extensions.append(extension(17, sequence(*names, *some(random, OTHER_NAMES, 0, 1)), either(random)))


def subtrees(side: int, bases: Sequence[bytes]) -> bytes:
    return der(CONSTRUCTED + side, b"".join(map(sequence, bases))) if bases else b""


def name_constraints(draft: CertificateDraft, random: Random) -> None:
    """They bind nobody here, but must parse."""
    sound = [der(kind, base) for kind in BASES for base in BASES[kind]]
    odd = [
        der(kind, base) for kind in BASES for base in (b"a.", b"a..b", b".", b"10.0.0.1", b"@a", b"\xe9", b"::1")
    ]
    sides = (subtrees(side, some(random, sound * 3 + odd + OTHER_NAMES * 3)) for side in (0, 1))
    draft.extensions.append(extension(30, sequence(*sides), either(random)))


def listed_policies(policies: Sequence[str]) -> bytes:
    return extension(32, sequence(*(sequence(oid(policy)) for policy in policies)))


def policy_limits(random: Random, counts: Sequence[int]) -> list[bytes]:
    explicit, mapping = (der(IMPLICIT + side, der_integer(random.choice(counts))[2:]) for side in (0, 1))
    limits = extension(36, sequence(explicit * (random.random() < 0.8), mapping * either(random)), either(random))
    return [limits, *[extension(54, der_integer(random.choice(counts)), either(random))] * either(random)]


def policies(draft: CertificateDraft, random: Random) -> None:
    listed = random.choices([*POLICIES, f"1.2.{2**70}"], k=random.randint(0, 2))
    mapping = sequence(*map(oid, some(random, POLICIES, 1)), random.choice([b"", der(OBJECT_ID, b"")]))
    draft.extensions += [listed_policies(listed)] * either(random) + policy_limits(random, (0, 0, 1, 2, -1, 2**63))
    draft.extensions += [extension(33, sequence(mapping), either(random))] * (random.random() < 0.3)


def odd_names(draft: CertificateDraft, random: Random) -> None:
    tag = random.choice([UTF8, UTF8, PRINTABLE, TELETEX, IA5, NUMERIC, BMP, 0x1A, 0x1C, INTEGER])
    texts = [b"", b"12 3", b"name", b"a*&b", b"a@_b", b"\0a\0\0", "é名".encode(), b"\xff\xfe", b"\xed\xa0\x80"]
    kind = random.choice([COMMON_NAME, COMMON_NAME, UNIT, "2.5.4.6", "1.2.840.113549.1.9.1", "2.999.1"])
    added = attribute(kind, random.choice([*texts, b"\xd8\x3d\xde\x00", b"a\nb", b"x" * 300]), tag)
    group = random.choice([added, added, added + attribute("2.5.4.10", b"org"), b"", sequence(added[2:], NULL)])
    draft.subject = sequence(Reader(draft.subject).content(SEQUENCE), der(SET, group))


def odd_units(draft: CertificateDraft, random: Random) -> None:
    groups = elements_in(Reader(draft.subject).content(SEQUENCE))
    unit = Reader(groups[0]).inside(SET).inside()
    unit.whole()
    text, tag = unit.string(), random.choice([UTF8, PRINTABLE, TELETEX, IA5, BMP, BMP])
    text = random.choice([text] * 5 + [text.upper(), f"{text} ", f"{text}\0", f"{text}\0\0"])
    spelt = attribute(UNIT, text.encode("utf-16-be" if tag == BMP else "utf-8"), tag)
    others = [attribute(UNIT, one) for one in some(random, [b"sales", b"", b"Peer", b"x", b"client"], 0, 1)]
    together = either(random)
    draft.subject = sequence(
        *(der(SET, one) for one in ([b"".join([*others, spelt])] if together else [spelt, *others])), *groups[1:]
    )


def curves(draft: CertificateDraft, random: Random) -> None:
    known = [ec.SECP224R1(), ec.SECP384R1(), ec.SECP521R1()]
    draft.key = new_key(
        random, random.choice([*known, *known, ec.SECP256K1(), ec.SECP192R1(), ec.BrainpoolP256R1()])
    )


def key_forms(draft: CertificateDraft, random: Random) -> None:
    key = new_key(random)
    point = key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
    kind, curve, odd = oid("1.2.840.10045.2.1"), oid("1.2.840.10045.3.1.7"), point[-1] & 1
    algorithm, bits = sequence(kind, curve), bit_string(point)
    points = [
        bytes([2 + odd]) + point[1:33],
        bytes([6 + odd]) + point[1:],
        point[:-1] + bytes([point[-1] ^ 1]),
        b"\0",
    ]
    draft.key = key
    draft.public_key = random.choice(
        [
            sequence(algorithm, bits, NULL),
            sequence(sequence(kind, curve, NULL), bits),
            sequence(algorithm, der(BIT_STRING, b"\3" + (int.from_bytes(point) << 3).to_bytes(len(point)))),
            sequence(algorithm, bit_string(random.choice(points))),
            sequence(sequence(kind, random.choice([b"", NULL, oid("1.3.132.0.34")])), bits),
            sequence(sequence(oid(random.choice(["1.3.132.1.12", "1.2.840.10040.4.1"])), curve), bits),
        ]
    )


def ed25519_keys(draft: CertificateDraft, random: Random) -> None:
    draft.key = key = ed25519.Ed25519PrivateKey.from_private_bytes(random.randbytes(32))
    kind, point = oid("1.3.101.112"), key.public_key().public_bytes_raw()
    forms = [(kind, point)] * 5 + [(kind + NULL, point), (kind, point + b"\0"), (oid("1.3.101.110"), point)]
    algorithm, point = random.choice(forms)
    draft.public_key = sequence(sequence(algorithm), bit_string(point))


def rsa_keys(draft: CertificateDraft, random: Random) -> None:
    draft.key = rsa_key()


def odd_time(random: Random, years: Sequence[bytes]) -> bytes:
    year, short = random.choice(years), either(random)
    moment = random.choice([b"0101000000"] * 8 + [b"1231235959", b"0229120000", b"01010000", b"0101240000"])
    zone = random.choice([b"Z"] * 12 + [b"+0100", b"-0030", b"+2400", b"+0000", b"+0060", b".5Z", b"", b"z"])
    return der(UTC_TIME, year[2:] + moment + zone) if short else der(GENERALIZED_TIME, year + moment + zone)


def validity(draft: CertificateDraft, random: Random) -> None:
    start = odd_time(random, [b"2019", b"2020", b"2021", b"2024", b"2049", b"2050", b"2130", b"0000"])
    end = odd_time(random, [b"2020", b"2024", b"2049", b"2050", b"9999"])
    one_second = START + der(UTC_TIME, b"200101000001Z")
    draft.validity = random.choice(
        [start + END, START + end, start + end, random.choice([one_second, START * 2, START + END + NULL])]
    )


def serials(draft: CertificateDraft, random: Random) -> None:
    numbers = [0, 1, 128, -1, -(2**100), 2**160, 2**4000]
    draft.serial = random.choice([*map(der_integer, numbers), der(INTEGER, b""), der(INTEGER, b"\0\1")])


def versions(draft: CertificateDraft, random: Random) -> None:
    numbers = [der(CONSTRUCTED, der_integer(number)) for number in (0, 1, 1, 2, 2, 2, 2, 3, -1)]
    draft.version = random.choice([*numbers, b"", b"", der(CONSTRUCTED, der_integer(2) + NULL)])
    first, second = (der(IMPLICIT + side, random.choice([b"\0id", b"\0id", b"\x09", b""])) for side in (1, 2))
    draft.unique_ids = random.choice([b"", b"", first, second, first + second, second + first])
    draft.extensions += [extension(19, sequence())] * either(random)
    draft.tail = random.choice(
        [b"", b"", b"", NULL, b"\xff", der(INTEGER, b"\1"), der(CONSTRUCTED + 3, sequence())]
    )


def algorithms(draft: CertificateDraft, random: Random) -> None:
    draft.digest = random.choice(["sha1", "sha224", "sha256", "sha256", "sha384", "sha512"])
    parameters = random.choice([b"", b"", b"", NULL, oid("1.2.3"), NULL + NULL, b"\x05"])
    draft.algorithm = algorithm_of(draft.issuer.key, random.choice([draft.digest] * 7 + ["sha384"]), parameters)


def reshaped(random: Random, tag: int, content: bytes) -> bytes:
    whole = der(tag, content)
    longer = der(tag, content + random.choice([NULL, b"\0", b"\xff", der_integer(1)]))
    retagged = der(random.choice([tag ^ 0x20, tag ^ 0x80, tag ^ 1, PRINTABLE]), content)
    return random.choice(
        [longer, longer, whole + NULL, whole * 2, b"", der(tag, b""), retagged, loose_length(random, tag, content)]
    )


def member_draft(
    issuer: Issuer, units: Sequence[str], random: Random, name: bytes = b"odd member"
) -> CertificateDraft:
    subject = name_of(*(attribute(UNIT, unit.encode()) for unit in units), attribute(COMMON_NAME, name))
    return CertificateDraft(issuer, subject, new_key(random), der_integer(random.getrandbits(120)))


def issuer_of(authority: Authority) -> Issuer:
    return Issuer(authority.name.public_bytes(), authority.key)


def draft_like(org: Org, member: SigningIdentity, random: Random) -> CertificateDraft:
    units = member.certificate.subject.get_attributes_for_oid(x509.NameOID.ORGANIZATIONAL_UNIT_NAME)
    return member_draft(issuer_of([org.root, *org.intermediates][-1]), [str(unit.value) for unit in units], random)


def issued(
    change: Callable[[CertificateDraft, Random], None], org: Org, member: SigningIdentity, random: Random
) -> Signer:
    draft = draft_like(org, member, random)
    change(draft, random)
    return signer_of(org.msp_id, draft.pem(), draft.key)


def der_structure(org: Org, member: SigningIdentity, random: Random) -> Signer:
    draft = draft_like(org, member, random)
    draft.extensions += [extension(19, sequence(), critical=True), extension(37, sequence(oid(SERVER)))]
    encoded = draft.encoded(lambda signed_part: with_one_changed(signed_part, partial(reshaped, random), random))
    return signer_of(org.msp_id, pem_of(encoded), draft.key)


ODD_SIGNERS: Mapping[str, Callable[[Org, SigningIdentity, Random], Signer]] = {
    "pem-headers": partial(respelt, pem_headers),
    "pem-framing": partial(respelt, pem_framing),
    "pem-base64": partial(respelt, pem_base64),
    "der-lengths": partial(respelt, der_lengths),
    "outer-parts": partial(respelt, outer_parts),
    "signature-forms": signature_forms,
    "der-structure": der_structure,
    "key-usage": partial(issued, key_usage),
    "extended-key-usage": partial(issued, extended_key_usage),
    "basic-constraints": partial(issued, basic_constraints),
    "other-extensions": partial(issued, other_extensions),
    "alternative-names": partial(issued, alternative_names),
    "name-constraints": partial(issued, name_constraints),
    "certificate-policies": partial(issued, policies),
    "odd-names": partial(issued, odd_names),
    "odd-units": partial(issued, odd_units),
    "curves": partial(issued, curves),
    "key-forms": partial(issued, key_forms),
    "ed25519": partial(issued, ed25519_keys),
    "rsa-keys": partial(issued, rsa_keys),
    "validity": partial(issued, validity),
    "serials": partial(issued, serials),
    "versions": partial(issued, versions),
    "algorithms": partial(issued, algorithms),
}
"""Each takes an organisation and a plain member of it, and gives that member or a new one with its units."""


# Organisations


class Founding:
    """An organisation in the making. It has a plain root, and whatever a trait adds to its `settings`."""

    def __init__(self, msp_id: str, random: Random) -> None:
        self.random = random
        self.settings: Any = msp_config_pb2.FabricMSPConfig()
        self.org = Org(msp_id, Authority("root", random=random), settings=self.settings)
        self.members: list[SigningIdentity] = []

    def authority(
        self,
        parent: CertificateDraft | None = None,
        extensions: Sequence[bytes] = (),
        key: PrivateKey | None = None,
        path_limit: bytes = b"",
    ) -> CertificateDraft:
        """Another root, or an intermediate CA. The MSP knows nothing of it until it is `listed`."""
        name, key = (
            name_of(attribute(COMMON_NAME, b"ca %d" % self.random.getrandbits(32))),
            key or new_key(self.random),
        )
        marks = [extension(19, sequence(TRUE, path_limit), True), extension(14, der(OCTET_STRING, name[-8:]))]
        issuer = parent.as_issuer() if parent else Issuer(name, key)
        return CertificateDraft(
            issuer, name, key, der_integer(self.random.getrandbits(120)), extensions=[*marks, *extensions]
        )

    def listed(self, authority: CertificateDraft) -> CertificateDraft:
        is_root = authority.issuer.name == authority.subject
        (self.settings.root_certs if is_root else self.settings.intermediate_certs).append(authority.pem())
        return authority

    def draft(self, authority: CertificateDraft, *units: str, name: bytes = b"odd member") -> CertificateDraft:
        return member_draft(authority.as_issuer(), units or [self.random.choice(ROLES[:3])], self.random, name)

    def admit(self, draft: CertificateDraft, digest: hashes.HashAlgorithm | None = None) -> CertificateDraft:
        assert isinstance(draft.key, ec.EllipticCurvePrivateKey)
        certificate = x509.load_der_x509_certificate(draft.encoded())
        self.members.append(SigningIdentity(self.org.msp_id, certificate, draft.key, self.random, digest))
        return draft


def constrained_names(new: Founding, random: Random) -> None:
    kinds = some(random, list(BASES), 1)

    def constraints() -> list[bytes]:
        bases = [der(kind, base) for kind in kinds for base in BASES[kind]]
        sides = random.choice([(0,), (1,), (0, 1)])
        return [
            extension(30, sequence(*(subtrees(side, some(random, bases, 1, 3)) for side in sides)), either(random))
        ]

    authority = new.listed(new.authority(None, constraints()))
    if either(random):
        authority = new.listed(new.authority(authority, constraints() * either(random)))
    for _ in range(8):
        draft = new.draft(
            authority, name=random.choice([b"odd member", b"a.example", b"*.a", b"-a", b"a_:b.", b""])
        )
        if random.random() < 0.8:
            alternative_names(draft, random, kinds * 3 + list(NAMES))
        new.admit(draft)


def constrained_policies(new: Founding, random: Random) -> None:
    """Each CA has a policy that the one above it accepts, or the MSP would not load."""

    def marks(listed: list[str], mapped: Sequence[str]) -> list[bytes]:
        mapping = extension(33, sequence(sequence(*map(oid, mapped))))
        return [listed_policies(listed), *policy_limits(random, (0, 0, 1, 2)), *[mapping] * either(random)]

    authority = new.listed(new.authority(None, policy_limits(random, (0, 1)) * either(random)))
    upper = marks(some(random, [ANY_POLICY, FIRST_POLICY], 1), [FIRST_POLICY, SECOND_POLICY])
    authority = new.listed(new.authority(authority, upper))
    if either(random):
        lower = marks([FIRST_POLICY, SECOND_POLICY, *[ANY_POLICY] * either(random)], some(random, POLICIES, 2))
        authority = new.listed(new.authority(authority, lower))
    for _ in range(6):
        draft = new.draft(authority)
        draft.extensions += [
            listed_policies(some(random, POLICIES)),
            *policy_limits(random, (0, 1)) * either(random),
        ]
        new.admit(draft)


def intermediates(new: Founding, random: Random) -> None:
    """Only the last CA may be one that cannot issue."""
    depth = random.randint(1, 3)
    chain = [new.listed(new.authority(path_limit=der_integer(depth - random.randint(0, 1)) * either(random)))]
    for level in range(depth):
        usages = [b"\x01\x06", b"\x02\x04", b"\x00", *[b"\x07\x80"] * (level == depth - 1)]
        marks = [
            extension(15, der(BIT_STRING, random.choice(usages)), True),
            extension(37, sequence(*map(oid, random.choice([[], [ANY_USAGE], [CLIENT, SERVER]])))),
        ]
        chain.append(new.listed(new.authority(chain[-1], some(random, marks))))
    for authority in (*chain, chain[-1], chain[-1], new.authority(chain[-2])):
        new.admit(new.draft(authority))


def several_roots(new: Founding, random: Random) -> None:
    """The second may share the first one's name or key, or be its renewal."""
    first, second = new.listed(new.authority()), new.authority()
    second.subject = random.choice([first.subject, first.subject, second.subject])
    second.key = random.choice([first.key, second.key])
    second.issuer, second.validity = (
        second.as_issuer(),
        random.choice([START, der(UTC_TIME, b"300101000000Z")]) + END,
    )
    new.listed(second)
    new.members.append(new.org.enrol("client"))
    for authority in (first, first, second, second, new.authority()):
        draft = new.draft(authority)
        draft.validity = random.choice([START, der(UTC_TIME, b"310101000000Z")]) + END
        new.admit(draft)


def revocation_list(
    authority: CertificateDraft, revoked: Sequence[CertificateDraft], random: Random, key_id: bytes | None
) -> bytes:
    digest = random.choice(["sha1", "sha256", "sha384", "sha512"])
    algorithm = algorithm_of(authority.key, digest)
    times = [START, der(UTC_TIME, b"4901010000+0100"), der(GENERALIZED_TIME, b"20200101000000.5Z"), END]
    reasons = [b"", b"", sequence(extension(21, der(0x0A, b"\1"))), sequence(extension("1.2.3", b"", True))]
    serials = [der_integer(-1), *(draft.serial for draft in revoked)]
    entries = [sequence(serial, random.choice(times), random.choice(reasons)) for serial in serials]
    marks = some(random, [extension(20, der_integer(7)), extension("1.2.3", b"", True)])
    if key_id is not None:
        by_serial = (
            der(CONSTRUCTED + 1, der(CONSTRUCTED + 4, authority.issuer.name)) + b"\x82" + authority.serial[1:]
        )
        marks.append(extension(35, sequence(der(IMPLICIT, key_id) * bool(key_id), by_serial * either(random))))
    signed_part = sequence(
        random.choice([b"", der_integer(1), der_integer(1), der_integer(7)]),
        random.choice([algorithm, algorithm, sequence(oid("1.2.3"))]),
        random.choice([authority.subject, authority.subject, name_of(), name_of(sequence(oid(UNIT), TRUE))]),
        *some(random, times, 1),
        sequence(*entries) if revoked or either(random) else b"",
        der(CONSTRUCTED, sequence(*marks)) if marks else b"",
    )
    encoded = authority.as_issuer().seal(signed_part, algorithm, digest)
    return random.choice([encoded, pem_of(encoded, b"X509 CRL"), pem_of(encoded, b"X509 CRL", 76) + b"text"])


def revocations(new: Founding, random: Random, key: PrivateKey | None = None) -> None:
    root = new.listed(new.authority(key=key))
    authority = new.listed(new.authority(root, key=key)) if either(random) else root
    key_id = authority.subject[-8:]
    if random.random() < 0.2 and authority is root:
        key_id, root.extensions[1] = b"", extension(14, der(OCTET_STRING, b""))
        new.settings.root_certs[0] = root.pem()
    drafts = [new.admit(new.draft(authority)) for _ in range(5)]
    lists = [revocation_list(authority, some(random, drafts), random, key_id) for _ in range(random.randint(1, 2))]
    # A stranger's list revokes nobody. One that names no authority voids all, and loads only with no intermediate.
    lists.append(revocation_list(new.authority(), drafts, random, random.choice([key_id, b"other"])))
    if authority is root and random.random() < 0.15:
        lists.append(revocation_list(authority, [], random, None))
    new.org.revocations += lists


def authority_keys(new: Founding, random: Random) -> None:
    curve = random.choice([None, ec.SECP224R1(), ec.SECP384R1(), ec.SECP521R1()])
    key: PrivateKey = new_key(random, curve) if curve else rsa_key()
    revocations(new, random, key)
    authority = new.listed(new.authority(key=key))
    for digest in ("sha1", "sha224", "sha384", "sha512"):
        draft = new.draft(authority)
        draft.digest = digest
        new.admit(draft)
    new.admit(new.draft(new.authority(key=key)))


def ed25519_authority(new: Founding, random: Random) -> None:
    revocations(new, random, ed25519.Ed25519PrivateKey.from_private_bytes(random.randbytes(32)))


def hash_families(new: Founding, random: Random) -> None:
    chosen = new.settings.crypto_config
    chosen.signature_hash_family = random.choice(["", "SHA2", "SHA3", "SHA3", "SHA256", "sha2"])
    chosen.identity_identifier_hash_function = random.choice(["", "SHA256", "SHA384", "SHA3_256", "SHA3_384"])
    authority = new.listed(new.authority())
    for digest in (hashes.SHA256(), hashes.SHA3_256()) * 2:
        new.admit(new.draft(authority), digest)


def two_branches(new: Founding, random: Random) -> list[CertificateDraft]:
    root = new.listed(new.authority())
    return [new.listed(new.authority(root)), new.listed(new.authority(random.choice([root, None])))]


def required_units(new: Founding, random: Random) -> None:
    branches = two_branches(new, random)
    for unit in some(random, ["sales", "sales", "peer", ""], 1, 3):
        certificate = random.choice(branches).pem()
        new.settings.organizational_unit_identifiers.add(
            certificate=certificate, organizational_unit_identifier=unit
        )
    for authority in branches * 4:
        new.admit(new.draft(authority, random.choice(ROLES[:2]), *some(random, ["sales", "", "Sales"], 1)))


def role_certifiers(new: Founding, random: Random) -> None:
    branches = two_branches(new, random)
    for role in ROLES:
        unit = getattr(new.settings.fabric_node_ous, f"{role}_ou_identifier")
        unit.certificate = random.choice([b"", *(authority.pem() for authority in branches)])
        unit.organizational_unit_identifier = random.choice([role, role, role, "staff", "peer"])
    for authority in branches * 4:
        new.admit(new.draft(authority, *random.choices([*ROLES, "staff"], k=random.choice([1, 1, 1, 2]))))


def listed_admins(new: Founding, random: Random) -> None:
    authority, new.org.has_roles = new.listed(new.authority()), either(random)
    for role in ("client", "admin"):
        encoded = new.admit(new.draft(authority, role)).encoded()
        new.settings.admins.append(pem_of(encoded, random.choice([b"CERTIFICATE", b""]), random.choice([64, 76])))
    for units in (["client"], ["admin"], ["peer"], ["sales"], ["client", "peer"]):
        new.admit(new.draft(authority, *units))


Founded: TypeAlias = tuple[Org, list[SigningIdentity]]


def founded(trait: Callable[[Founding, Random], None], msp_id: str, random: Random) -> Founded:
    new = Founding(msp_id, random)
    trait(new, random)
    return new.org, new.members


ODD_ORGS: Mapping[str, Callable[[str, Random], Founded]] = {
    "constrained-names": partial(founded, constrained_names),
    "constrained-policies": partial(founded, constrained_policies),
    "intermediates": partial(founded, intermediates),
    "several-roots": partial(founded, several_roots),
    "revocations": partial(founded, revocations),
    "authority-keys": partial(founded, authority_keys),
    "ed25519-authority": partial(founded, ed25519_authority),
    "hash-families": partial(founded, hash_families),
    "required-units": partial(founded, required_units),
    "role-certifiers": partial(founded, role_certifiers),
    "listed-admins": partial(founded, listed_admins),
}
"""Each takes an MSP id, and gives an organisation that Fabric can load, with members that are worth trying."""
