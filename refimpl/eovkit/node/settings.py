"""A node's configuration file, and the keys and certificates that it names.

docs/reference/nodes.md explains each field.
"""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import msgspec
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from msgspec import Meta, Struct, field

from eovkit.ledger.errors import InputError
from eovkit.storage.text import read_text, read_toml
from eovkit.validation.pipeline import DEFAULT_WINDOW
from eovkit.wire.config import IDENTITY_CACHE_SIZE
from eovkit.wire.identity.signing import SigningIdentity

FORMAT = 1
PASSWORD_VARIABLE = "EOVKIT_COUCHDB_PASSWORD"

Address: TypeAlias = Annotated[str, Meta(pattern=r"\A([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\]):[0-9]{1,5}\Z")]
Name: TypeAlias = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9_.-]*\Z", max_length=200)]
Count: TypeAlias = Annotated[int, Meta(ge=0, le=10**6)]
Positive: TypeAlias = Annotated[int, Meta(ge=1, le=10**6)]
Seconds: TypeAlias = Annotated[float, Meta(gt=0, le=3600)]
PeerEngine: TypeAlias = Literal["serial", "pipelined", "sparse"]


Document = TypeVar("Document")


class Section(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    pass


class Identity(Section, frozen=True):
    msp_id: Name
    certificate: Path
    private_key: Path


class Tls(Section, frozen=True):
    certificate: Path
    private_key: Path
    trusted: Path


class Limits(Section, frozen=True):
    message_bytes: Annotated[int, Meta(ge=1024, le=2**28)] = 16 * 2**20
    connections: Annotated[int, Meta(ge=1, le=4096)] = 1024
    requests: Positive = 4096
    streams_per_client: Positive = 64


class NodeSettings(Section, frozen=True, kw_only=True):
    version: int
    name: Name
    listen: Address
    cluster_listen: Address
    metrics_listen: Address | None = None
    data: Path
    genesis_blocks: Annotated[list[Path], Meta(min_length=1)]
    event_log: Path | None = None
    variant: str = ""
    identity: Identity
    tls: Tls
    limits: Limits = field(default_factory=Limits)
    address_overrides: dict[Address, Address] = {}


class OrdererSettings(NodeSettings, frozen=True, kw_only=True):
    consenter: Address
    election_seconds: Seconds = 1.0
    snapshot_entries: Positive = 200


class Tuning(Section, frozen=True):
    validator_pool_size: Annotated[int, Meta(ge=1, le=256)] = 2
    identity_cache_size: Count = IDENTITY_CACHE_SIZE
    block_cache_size: Count = 16
    bulk_size: Positive = 1000
    window: Positive = DEFAULT_WINDOW
    contract_seconds: Seconds = 30.0


class CouchDb(Section, frozen=True):
    url: Annotated[str, Meta(pattern=r"\Ahttps?://")]
    user: str = ""
    password: str = ""
    password_file: Path | None = None
    suffix: Annotated[str, Meta(pattern=r"\A[a-z0-9]{0,16}\Z")] = ""
    """Ends the names of its databases, to keep a copy of the peer out of the original's."""

    def find_password(self) -> str:
        if self.password_file:
            return read_text(self.password_file).strip("\n")
        return self.password or os.environ.get(PASSWORD_VARIABLE, "")


class Sparse(Section, frozen=True):
    contracts: list[Name] = []
    all_but: bool = False
    from_snapshot: bool = False


def require_tls_pair(certificate: Path | None, key: Path | None) -> None:
    if (certificate is None) != (key is None):
        raise ValueError("`tls_certificate` and `tls_private_key` must be given together")


class ChaincodeServer(Section, frozen=True):
    address: Address
    tls_ca: Path | None = None
    """Without it, the connection is not encrypted."""
    tls_certificate: Path | None = None
    tls_private_key: Path | None = None
    server_name: str | None = None

    def __post_init__(self) -> None:
        if not 0 < int(self.address.rpartition(":")[2]) < 2**16:
            raise ValueError(f"{self.address} has no port from 1 to 65535")
        require_tls_pair(self.tls_certificate, self.tls_private_key)
        if (self.tls_certificate or self.server_name) and not self.tls_ca:
            raise ValueError("TLS needs `tls_ca`")


class OtherPeer(Section, frozen=True):
    msp_id: Name
    address: Address


class PeerSettings(NodeSettings, frozen=True, kw_only=True):
    advertise: Address
    orderers: Annotated[list[Address], Meta(min_length=1)]
    engine: PeerEngine = "serial"
    endorses: bool = True
    contracts: dict[Name, str] = {}
    chaincodes: dict[Name, ChaincodeServer] = {}
    peers: list[OtherPeer] = []
    tuning: Tuning = field(default_factory=Tuning)
    sparse: Sparse | None = None
    couchdb: CouchDb | None = None
    store: str = ""

    def __post_init__(self) -> None:
        if (self.engine == "sparse") != (self.sparse is not None):
            raise ValueError('a peer has a [sparse] table exactly if its engine is "sparse"')
        if both := self.contracts.keys() & self.chaincodes.keys():
            raise ValueError(f"{min(both)} is both in [contracts] and in [chaincodes]")
        if self.couchdb and self.sparse:
            raise ValueError("a sparse peer keeps its state in LevelDB, not CouchDB")
        if self.store and (self.couchdb or self.sparse):
            raise ValueError("a store of your own goes with neither CouchDB nor the sparse engine")
        if self.event_log and self.engine == "serial":
            raise ValueError("the serial engine writes no event log")


Settings = TypeVar("Settings", bound=NodeSettings)


def convert_fields(path: Path, fields: Any, kind: type[Document]) -> Document:
    """The paths in a file are relative to its folder."""
    return msgspec.convert(fields, kind, dec_hook=lambda _, relative: path.parent / relative)


def load_settings(path: Path, kind: type[Settings]) -> Settings:
    try:
        fields = read_toml(path)
        if fields.get("version") != FORMAT:
            raise ValueError(f"it needs `version = {FORMAT}`, and has {fields.get('version')!r}")
        return convert_fields(path, fields, kind)
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None


def read_pem(path: Path) -> bytes:
    return read_text(path).encode()


def read_certificates(path: Path) -> bytes:
    try:
        x509.load_pem_x509_certificates(pem := read_pem(path))
    except ValueError:
        raise InputError(f"{path}: holds no certificate in PEM") from None
    return pem


def load_identity(msp_id: str, certificate_path: Path, key_path: Path) -> SigningIdentity:
    certificate = x509.load_pem_x509_certificate(read_certificates(certificate_path))
    try:
        key = load_pem_private_key(read_pem(key_path), password=None)
    except (ValueError, TypeError):
        raise InputError(f"{key_path}: holds no unencrypted private key in PEM") from None
    if not isinstance(key, ec.EllipticCurvePrivateKey | ed25519.Ed25519PrivateKey):
        raise InputError(f"{key_path}: is neither an ECDSA nor an Ed25519 key")
    if key.public_key() != certificate.public_key():
        raise InputError(f"{key_path}: is not the key of {certificate_path}")
    return SigningIdentity(msp_id, certificate, key)
