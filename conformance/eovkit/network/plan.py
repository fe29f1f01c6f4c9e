"""What a network is to be: the options of `eovkit net up`, and the nodes that follow from them."""

from itertools import count, product
from typing import Annotated, Any, Literal

from fabric_protos.msp.msp_principal_pb2 import MSPRole
from msgspec import Meta, Struct, convert

from eovkit.contracts.lifecycle import CONTRACT_NAME, DEFAULT_POLICY
from eovkit.contracts.loading import SHIPPED
from eovkit.node.settings import ChaincodeServer, PeerEngine, Sparse
from eovkit.sparse.filters import Filter, balanced, directory_of
from eovkit.wire.config.loading import CHANNEL_NAME
from eovkit.wire.identity.policies import application_policy_from, signature_policy_from

MAX_NODES = 64
ORDERER_ORG = "Orderer"
LISTENERS = ("listen", "cluster_listen", "metrics_listen")
LAST_PORT = 65535
TEST_NETWORK_PORTS = {"orderer1": 7050, "peer1.org1": 7051, "peer1.org2": 9051, "peer1.org3": 11051}


class Plan(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """It is kept as network.json."""

    version: Literal[1] = 1
    orderers: Annotated[int, Meta(ge=1, le=MAX_NODES)] = 3
    orgs: Annotated[int, Meta(ge=1, le=MAX_NODES)] = 2
    peers: Annotated[int, Meta(ge=1, le=MAX_NODES)] | None = None
    committers: Annotated[int, Meta(ge=0, le=MAX_NODES)] = 0
    spares: Annotated[int, Meta(ge=0, le=MAX_NODES)] = 0
    channels: tuple[str, ...] = ("mychannel",)
    contracts: dict[str, str] = {}
    chaincodes: dict[str, str] = {}
    """Each one's server, as HOST:PORT."""
    policies: dict[str, str] = {}
    """By contract. The name "" stands for all the others."""
    block_size: Annotated[int, Meta(ge=1, le=2**16)] = 100
    block_seconds: Annotated[float, Meta(ge=0.001, le=3600)] = 0.1
    engines: tuple[PeerEngine, ...] = ()
    filters: tuple[tuple[str, ...], ...] = ()
    full_blocks: bool = False
    host: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9.-]+\Z", max_length=253)] = "127.0.0.1"
    ports: dict[str, int] = {}
    """By node, for its clients. The name "" gives the first of a run of ports for all else, or 0 for free ones."""
    test_network: bool = False
    """The MSP ids are those of Fabric's test network, and so are the ports that `ports` leaves open."""
    event_logs: bool = False
    couchdb: str | None = None
    couchdb_password_file: str | None = None
    tuning: dict[str, Any] = {}
    variant: str = ""
    store: str = ""
    """These two are MODULE:NAME, or empty for eovkit's own."""

    def __post_init__(self) -> None:
        for channel in self.channels:
            if not CHANNEL_NAME.fullmatch(channel):
                raise ValueError(f"{channel!r} is not a channel's name: a-z first, and then a-z, 0-9, . or -")
        if not self.channels or len(set(self.channels)) < len(self.channels):
            raise ValueError("a network needs a channel, and no two of one name")
        if self.couchdb_password_file and not self.couchdb:
            raise ValueError("a password file needs --couchdb")
        for name in self.contract_names:
            if not CONTRACT_NAME.fullmatch(name):
                raise ValueError(f"{name!r} is not a contract's name: letters and digits, joined by - or _")
        for name, address in self.chaincodes.items():
            self._check_chaincode(name, address)
        for name in {*self.policies, *(name for listed in self.filters for name in listed)} - {
            "",
            *self.contract_names,
        }:
            raise ValueError(f"there is no contract {name}, only {', '.join(self.contract_names)}")
        for policy in self.policies.values():
            self._check_policy(policy)
        if not self.has_sparse_peers and (self.filters or self.spares):
            raise ValueError("filters and spare peers need the sparse engine")
        if len(self.engines) > self.orgs or len(self.filters) > (self.peers or MAX_NODES):
            raise ValueError("there are more engines than organisations, or more filters than peers")
        if len(self.nodes) > MAX_NODES:
            raise ValueError(f"a network has at most {MAX_NODES} nodes")
        self._check_ports()

    def _check_ports(self) -> None:
        for name in self.ports.keys() - {"", *self.nodes}:
            raise ValueError(f"there is no node {name} to give a port, only {', '.join(self.nodes)}")
        users: dict[int, str] = {}
        for (name, listener), port in self.fixed_ports.items():
            user = name if listener == "listen" else f"{name}'s {listener}"
            if not 0 < port <= LAST_PORT:
                raise ValueError(f"{user} would get port {port}, and ports run from 1 to {LAST_PORT}")
            if users.setdefault(port, user) != user:
                raise ValueError(f"port {port} is given twice: to {users[port]} and to {user}")

    def _check_chaincode(self, name: str, address: str) -> None:
        if name in self.contracts:
            raise ValueError(f"{name} is given both as a contract and as a chaincode")
        try:
            convert({"address": address}, ChaincodeServer)
        except ValueError:
            raise ValueError(
                f"the chaincode {name} needs HOST:PORT, as in 127.0.0.1:9999, not {address!r}"
            ) from None

    def _check_policy(self, policy: str) -> None:
        known = [f"/Channel/Application/{path}Endorsement" for path in ("", *(f"{one}/" for one in self.msp_ids))]
        if policy.startswith("/") and policy not in known:
            raise ValueError(f"the channel has no policy {policy} for endorsers, only {', '.join(known)}")
        application_policy_from(policy)
        principals = [] if policy in known else signature_policy_from(policy).identities
        for name in {MSPRole.FromString(principal.principal).msp_identifier for principal in principals} - {
            *self.msp_ids
        }:
            raise ValueError(f"the policy names {name}, and the organisations are {', '.join(self.msp_ids)}")

    @property
    def org_names(self) -> list[str]:
        """Those with peers. An organisation's folder has its name."""
        return [f"Org{number}" for number in range(1, self.orgs + 1)]

    def msp_id_of(self, org: str) -> str:
        return f"{org}MSP" if self.test_network else org

    @property
    def msp_ids(self) -> list[str]:
        return list(map(self.msp_id_of, self.org_names))

    @property
    def nodes(self) -> dict[str, str]:
        """Each one's name and organisation."""
        return {name: org for org in (ORDERER_ORG, *self.org_names) for name in self.aliases_in(org)}

    def aliases_in(self, org: str) -> dict[str, str]:
        """Its nodes, each with the name that it would have in Fabric's test network."""
        if org != ORDERER_ORG:
            return {name: f"peer{place}.{domain_of(org)}" for place, name in enumerate(self.peers_of(org))}
        names = [f"orderer{number}" for number in range(1, self.orderers + 1)]
        return {name: f"{'orderer' if name == names[0] else name}.{domain_of(org)}" for name in names}

    @property
    def fixed_ports(self) -> dict[tuple[str, str], int]:
        """By node and listener. The others get whatever is free."""
        base = self.ports.get("")
        run = dict(zip(product(self.nodes, LISTENERS), count(base))) if base else {}
        named = (TEST_NETWORK_PORTS if self.test_network and base is None else {}) | self.ports
        return run | {(name, "listen"): named[name] for name in self.nodes if name in named}

    @property
    def modules(self) -> dict[str, str]:
        return {name: name for name in SHIPPED if name not in self.chaincodes} | self.contracts

    @property
    def contract_names(self) -> list[str]:
        return [*self.modules, *self.chaincodes]

    def policy_of(self, contract: str) -> str:
        return self.policies.get(contract) or self.policies.get("") or DEFAULT_POLICY

    def engine_of(self, org: str) -> PeerEngine:
        """The engines go to the organisations in turn, and the last to all the rest."""
        if not self.engines:
            return "sparse" if self.filters else "pipelined" if self.event_logs else "serial"
        return self.engines[min(self.org_names.index(org), len(self.engines) - 1)]

    @property
    def has_sparse_peers(self) -> bool:
        return any(self.engine_of(org) == "sparse" for org in self.org_names)

    def peers_of(self, org: str) -> dict[str, dict[str, Any]]:
        """Each peer's name, with the settings that set it apart."""
        if self.engine_of(org) != "sparse":
            roles: list[dict[str, Any]] = [{}] * (self.peers or 1) + [{"endorses": False}] * self.committers
        else:
            held = [
                {"sparse": Sparse(contracts=sorted(one.names), all_but=one.inverted)} for one in self._directory()
            ]
            roles = [*held, *[{"sparse": Sparse(from_snapshot=True)}] * self.spares]
            roles += [{"sparse": Sparse(all_but=True), "endorses": False}] * self.committers
        return {f"peer{number}.{org.lower()}": role for number, role in enumerate(roles, start=1)}

    def _directory(self) -> list[Filter]:
        """Without filters, the contracts are dealt out evenly. With them, the last peer is the catch-all."""
        peers = self.peers or max(len(self.filters), 2)
        if not self.filters:
            return list(balanced(dict.fromkeys(self.contract_names, 1), peers).values())
        listed = {str(place): self.filters[place] if place < len(self.filters) else () for place in range(peers)}
        return list(directory_of(listed, str(peers - 1)).values())


def domain_of(org: str) -> str:
    """As in Fabric's test network. It names folders and stands in certificates, and nothing looks it up."""
    return "example.com" if org == ORDERER_ORG else f"{org.lower()}.example.com"
