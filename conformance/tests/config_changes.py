"""Changes to a forged channel's configuration, each with whether Fabric halts on it.

The verdicts are those of Fabric v3.1.5's own channelconfig and configtx packages, run on these very changes.
"""

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import Encoding
from fabric_protos.common import configtx_pb2, configuration_pb2, policies_pb2
from fabric_protos.msp import msp_config_pb2
from fabric_protos.orderer import configuration_pb2 as orderer_pb2

from eovkit.suite.configs import capability, organisation_group
from eovkit.suite.forge import all_of
from eovkit.suite.pki import Authority, Org
from eovkit.wire.config.updates import config_after, read_update, signed_update, update_between
from eovkit.wire.envelopes import open_envelope


def config_in(transaction):
    return open_envelope(transaction)[1].data


def edited(config, edit):
    envelope = configtx_pb2.ConfigEnvelope.FromString(config)
    edit(envelope.config.channel_group)
    return envelope


def update_for(config, edit, signers):
    return signed_update(update_between(config, edited(config, edit).config, "forged"), "forged", signers)


def ordered(config, update):
    """The ConfigEnvelope that an orderer would make of an update, if it checked neither consent nor content."""
    return config_after(config, read_update(config, update, "forged"))


def at(group, path):
    for name in filter(None, path.split("/")):
        group = group.groups[name]
        group.mod_policy = "Admins"
    return group


def value(path, name, message=b""):
    def edit(root):
        data = message if isinstance(message, bytes) else message.SerializeToString()
        at(root, path).values[name].value, at(root, path).values[name].mod_policy = data, "Admins"

    return edit


def policy(path, name, kind, data):
    def edit(root):
        element = at(root, path).policies[name]
        element.policy.type, element.policy.value, element.mod_policy = kind, data, "Admins"

    return edit


def without(path, name):
    return lambda root: at(root, path).values.pop(name)


def level(path, name):
    return value(path, "Capabilities", capability(name)["Capabilities"])


def both(*edits):
    return lambda root: [edit(root) for edit in edits]


def pem(identity):
    return identity.certificate.public_bytes(Encoding.PEM)


def joining(org, kind=0, **fields):
    """A new organisation, with some fields of its FabricMSPConfig replaced."""
    config = msp_config_pb2.FabricMSPConfig.FromString(org.msp_config().config)
    for name in fields:
        config.ClearField(name)
    config.MergeFrom(msp_config_pb2.FabricMSPConfig(**fields))

    def edit(root):
        at(root, "Application/New").CopyFrom(organisation_group(org, {"Admins": "admin"}, {}))
        value("Application/New", "MSP", msp_config_pb2.MSPConfig(type=kind, config=config.SerializeToString()))(
            root
        )

    return edit


def roles(enable=True, certificate=b"", names=("client", "peer", "admin", "orderer")):
    units = {name: {"organizational_unit_identifier": name, "certificate": certificate} for name in names}
    return {"enable": enable} | {f"{name}_ou_identifier": unit for name, unit in units.items()}


def timeout(text):
    return value("Orderer", "BatchTimeout", orderer_pb2.BatchTimeout(timeout=text))


def signature_policy(**fields):
    return policies_pb2.SignaturePolicyEnvelope(**fields).SerializeToString()


NEW = Org("New")
UPPER = Authority("upper", NEW.root)
LOWER = Authority("lower", UPPER)
STRANGER = Authority("stranger")
ADMIN, CLIENT, PEER = (NEW.enrol(role) for role in ("admin", "client", "peer"))
UNMARKED = NEW.root.certify(NEW.root.name, NEW.root.key, [x509.BasicConstraints(True, None)], 9)
_NOW = NEW.root.certificate.not_valid_before_utc
NAMELESS_LIST = x509.CertificateRevocationListBuilder(NEW.root.name, _NOW, _NOW).sign(
    NEW.root.key, hashes.SHA256()
)
NAMELESS = NAMELESS_LIST.public_bytes(Encoding.PEM)
ADDRESSES = value("", "OrdererAddresses", configuration_pb2.OrdererAddresses(addresses=["orderer:7050"]))
NO_ENDPOINTS = without("Orderer/Orderer", "Endpoints")
V1_3 = both(level("", "V1_3"), ADDRESSES, NO_ENDPOINTS)
VERSION_1 = all_of("Org1.peer")
VERSION_1.version = 1
UNIT = {"organizational_unit_identifier": "sales"}

REFUSED = {
    "application capability": (level("Application", "V1_8"), "application capability V1_8 is unknown"),
    "channel capability": (level("", "V2_5"), "channel capability V2_5 is unknown"),
    "no orderer capabilities": (without("Orderer", "Capabilities"), "/Channel/Orderer has none"),
    "unknown channel value": (value("", "Extra"), "/Channel/Extra is unknown"),
    "unknown application value": (value("Application", "BatchSize"), "/Channel/Application/BatchSize is unknown"),
    "unknown orderer value": (value("Orderer", "ACLs"), "/Channel/Orderer/ACLs is unknown"),
    "endpoints of a member": (value("Application/Org1", "Endpoints"), "Org1/Endpoints is unknown"),
    "anchors of an orderer": (value("Orderer/Orderer", "AnchorPeers"), "Orderer/AnchorPeers is unknown"),
    "garbled anchors": (value("Application/Org1", "AnchorPeers", b"\xff"), "AnchorPeers does not parse"),
    "garbled ACLs": (value("Application", "ACLs", b"\xff"), "ACLs does not parse"),
    "garbled capabilities": (value("", "Capabilities", b"\xff"), "Capabilities does not parse"),
    "unknown group": (lambda root: at(root, "Extra"), "/Channel/Extra is not allowed"),
    "group in an organisation": (lambda root: at(root, "Application/Org1/Sub"), "Org1/Sub is not allowed"),
    "no application": (lambda root: root.groups.pop("Application"), "/Channel/Application"),
    "no hashing algorithm": (without("", "HashingAlgorithm"), "HashingAlgorithm is ''"),
    "other hashing algorithm": (value("", "HashingAlgorithm", b"\n\x03MD5"), "HashingAlgorithm is 'MD5'"),
    "no width": (without("", "BlockDataHashingStructure"), "has width 0"),
    "other width": (value("", "BlockDataHashingStructure", b"\x08\x03"), "has width 3"),
    "old channel without addresses": (both(level("", "V1_3"), NO_ENDPOINTS), "no OrdererAddresses"),
    "old channel with endpoints": (both(level("", "V1_3"), ADDRESSES), "has Endpoints"),
    "V3 with addresses": (both(level("", "V3_0"), ADDRESSES), "V3_0 forbids"),
    "V3 without endpoints": (both(level("", "V3_0"), NO_ENDPOINTS), "has no Endpoints"),
    "early ACLs": (both(level("Application", "V1_1"), value("Application", "ACLs")), "there are ACLs"),
    "no batch size": (without("Orderer", "BatchSize"), "batch size has a zero"),
    **{
        f"timeout {text!r}": (timeout(text), "not a positive duration")
        for text in ("", "0s", "-1s", "2", "2 s", "1d", "0.1ns", "3000000h", "1s+", ".s")
    },
    "policy version": (policy("", "Extra", 1, VERSION_1.SerializeToString()), "its version is 1"),
    "policy without a rule": (policy("", "Extra", 1, b""), "/Channel/Extra is unusable"),
    "policy without its principal": (policy("", "Extra", 1, signature_policy(rule={"signed_by": 0})), "unusable"),
    "policy of another type": (policy("", "Extra", 2, b""), "unknown type 2"),
    "garbled implicit policy": (policy("", "Extra", 3, b"\xff"), "/Channel/Extra does not parse"),
    "implicit policy of a group": (policy("", "Extra", 3, b"\n\x10/Channel/Orderer"), "names a group"),
    "no MSP": (lambda root: at(root, "Application/New"), "no root certificate"),
    "MSP of another type": (joining(NEW, kind=2), "unknown type 2"),
    "Idemix without keys": (joining(NEW, kind=1), "/Channel/Application/New cannot be set up"),
    "no MSP id": (joining(NEW, name=""), "has no MSP id"),
    "second definition": (joining(NEW, name="Org1"), "a second, different definition"),
    "no admins": (joining(NEW, fabric_node_ous=roles(enable=False)), "it has no admins"),
    "no role for admins": (joining(NEW, fabric_node_ous=roles(names=("client", "peer"))), "it has no admins"),
    "a peer as admin": (joining(NEW, admins=[pem(PEER)]), "neither a client nor an admin"),
    "a CA as admin": (joining(NEW, admins=[NEW.root.pem]), "is a CA"),
    "a foreign admin": (joining(NEW, admins=[pem(STRANGER.enrol("New", "admin"))]), "no chains lead"),
    "an admin from an upper CA": (joining(NEW, admins=[pem(ADMIN)], intermediate_certs=[UPPER.pem]), "below it"),
    "a revoked admin without roles": (
        joining(NEW, admins=[pem(ADMIN)], revocation_list=[NEW.root.revoke(ADMIN)], fabric_node_ous={}),
        "is revoked",
    ),
    "an old channel's admin by role": (both(V1_3, joining(NEW, admins=[pem(ADMIN)])), "neither a client"),
    "an old channel without a peer role": (
        both(V1_3, joining(NEW, fabric_node_ous=roles(enable=False, names=("client",)))),
        "no unit for the role peer",
    ),
    "garbled root": (joining(NEW, root_certs=[b"root"]), "not in PEM form"),
    "a member as root": (joining(NEW, root_certs=[NEW.root.pem, pem(PEER)]), "not marked as a CA"),
    "a root without a key id": (joining(NEW, root_certs=[UNMARKED.public_bytes(Encoding.PEM)]), "key identifier"),
    "an intermediate as root": (joining(NEW, root_certs=[UPPER.pem]), "has not issued its own"),
    "an intermediate without its parent": (joining(NEW, intermediate_certs=[LOWER.pem]), "no chains lead"),
    "a revoked intermediate": (
        joining(NEW, intermediate_certs=[UPPER.pem], revocation_list=[NEW.root.revoke(UPPER)]),
        "'upper' is revoked",
    ),
    "an intermediate and a nameless list": (
        joining(NEW, intermediate_certs=[UPPER.pem], revocation_list=[NAMELESS]),
        "names no authority",
    ),
    "garbled revocation list": (joining(NEW, revocation_list=[b"list"]), "a revocation list is unusable"),
    "garbled TLS root": (joining(NEW, tls_root_certs=[b"root"]), "TLS CA is unusable"),
    "a member as TLS root": (joining(NEW, tls_root_certs=[pem(PEER)]), "not marked as a CA"),
    "a TLS intermediate without a root": (joining(NEW, tls_intermediate_certs=[UPPER.pem]), "no chains lead"),
    "a revoked TLS intermediate": (
        joining(
            NEW,
            tls_root_certs=[NEW.root.pem],
            tls_intermediate_certs=[UPPER.pem],
            revocation_list=[NEW.root.revoke(UPPER)],
        ),
        "the TLS CA 'upper' is revoked",
    ),
    "a unit without a CA": (joining(NEW, organizational_unit_identifiers=[UNIT]), "unusable"),
    "a unit of an unlisted CA": (
        joining(NEW, organizational_unit_identifiers=[UNIT | {"certificate": UPPER.pem}]),
        "not that of a listed CA",
    ),
    "roles of an upper CA": (
        joining(NEW, intermediate_certs=[UPPER.pem, LOWER.pem], fabric_node_ous=roles(certificate=UPPER.pem)),
        "intermediate CAs below it",
    ),
    "disabled roles of a foreign CA": (
        joining(NEW, admins=[pem(ADMIN)], fabric_node_ous=roles(False, STRANGER.pem)),
        "no chains lead",
    ),
    "unknown identifier hash": (
        joining(NEW, crypto_config={"identity_identifier_hash_function": "sha256"}),
        "unknown hash function",
    ),
    "a signer with a garbled key": (
        joining(NEW, signing_identity={"public_signer": pem(PEER), "private_signer": {"key_material": b"key"}}),
        "without a key",
    ),
    "a signer without a key": (joining(NEW, signing_identity={"public_signer": pem(PEER)}), "without a key"),
}
"""Fabric loads these neither as a genesis block nor after an update."""

REFUSED_AS_UPDATES = {
    "no orderers": (lambda root: root.groups.pop("Orderer"), "/Channel/Orderer is removed"),
    "consortiums": (lambda root: at(root, "Consortiums"), "/Channel/Consortiums is added"),
    "another MSP id": (value("Application/Org2", "MSP", NEW.msp_config()), "cannot change its MSP id"),
}

ACCEPTED = {
    "a new organisation": joining(NEW),
    "V3": level("", "V3_0"),
    "an old channel": V1_3,
    "an old channel's admin as a client": both(V1_3, joining(NEW, admins=[pem(CLIENT)])),
    "an old channel without admins": both(V1_3, joining(NEW, fabric_node_ous=roles(enable=False))),
    "SHA-3": value("", "HashingAlgorithm", b"\n\x08SHA3_256"),
    "known values": both(value("", "Consortium"), value("Orderer", "KafkaBrokers"), value("Application", "ACLs")),
    **{f"timeout {text!r}": timeout(text) for text in ("+1m30s", "1.5h", ".5s", "1.s", "1500µs")},
    "an implicit policy of nothing": policy("", "Extra", 3, b"\n\x07Nothing"),
    "a policy with a garbled principal": policy(
        "", "Extra", 1, signature_policy(rule={"signed_by": 0}, identities=[{"principal": b"\xff"}])
    ),
    "a client as admin": joining(NEW, admins=[pem(CLIENT)]),
    "a revoked admin with a role": joining(NEW, admins=[pem(ADMIN)], revocation_list=[NEW.root.revoke(ADMIN)]),
    "a listed admin without roles": joining(NEW, admins=[pem(PEER)], fabric_node_ous={}),
    "a revoked CA that is not listed": joining(NEW, revocation_list=[NEW.root.revoke(UPPER)]),
    "a CA revoked by a stranger": joining(
        NEW, intermediate_certs=[UPPER.pem], revocation_list=[STRANGER.revoke(UPPER)]
    ),
    "a nameless list": joining(NEW, revocation_list=[NAMELESS]),
    "an intermediate as TLS root": joining(NEW, tls_root_certs=[UPPER.pem]),
    "roles of the root": joining(NEW, intermediate_certs=[UPPER.pem], fabric_node_ous=roles(True, NEW.root.pem)),
    "an unknown signature hash": joining(NEW, crypto_config={"signature_hash_family": "MD5"}),
    "a root with PEM headers": joining(NEW, root_certs=[NEW.root.pem.replace(b"-\n", b"-\nNote: mine\n\n", 1)]),
}
