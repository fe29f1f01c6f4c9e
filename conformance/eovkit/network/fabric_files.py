"""What Fabric's own programs need to use a network: MSP folders, a core.yaml, and an environment to source.

The folders and variables have the names that Fabric's test network gives them, since applications hard-code those.
All of it follows from the network's other files, so it is written again at each start.
"""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from eovkit.network.plan import ORDERER_ORG, Plan, domain_of
from eovkit.node.settings import NodeSettings, OrdererSettings, PeerSettings, read_pem
from eovkit.suite.pki import ROLES

ENVIRONMENT_FILE = "env.sh"

_ROOT = Path("organizations")
_USERS = {"admin": "Admin", "client": "User1"}
_CORE = b"""\
# All that Fabric's `peer` command needs as a client, beside env.sh.
peer:
  BCCSP:
    Default: SW
    SW:
      Hash: SHA2
      Security: 256
"""
_LOGGING = 'export FABRIC_LOGGING_SPEC="${FABRIC_LOGGING_SPEC:-grpc=error:info}"\n'
"""Otherwise `peer` prints dozens of lines about each connection."""
_NODE_OUS = "NodeOUs:\n  Enable: true\n" + "".join(
    f"  {role.title()}OUIdentifier:\n    OrganizationalUnitIdentifier: {role}\n" for role in ROLES
)


def fabric_files(folder: Path, plan: Plan, nodes: Sequence[NodeSettings]) -> dict[Path, bytes]:
    """`nodes` are the network's, with an orderer and a peer of each organisation among them."""
    folder = folder.resolve()
    files = {_ROOT / "core.yaml": _CORE}
    for org in (ORDERER_ORG, *plan.org_names):
        files |= organisation_files(folder, plan, org)
        lines = [f"export {name}={shlex.quote(value)}\n" for name, value in variables(folder, plan, org, nodes)]
        header = f"# Source this to act as {org}. `eovkit net up` writes it again at each start.\n"
        files[Path(org, ENVIRONMENT_FILE)] = os.fsencode(header + "".join(lines) + _LOGGING)
    files[Path(ENVIRONMENT_FILE)] = files[Path(plan.org_names[0], ENVIRONMENT_FILE)]
    return {folder / path: content for path, content in files.items()}


def home_of(org: str) -> Path:
    return _ROOT / ("ordererOrganizations" if org == ORDERER_ORG else "peerOrganizations") / domain_of(org)


def user_msp(org: str, role: str) -> Path:
    return home_of(org) / "users" / f"{_USERS[role]}@{domain_of(org)}" / "msp"


def tls_ca_of(org: str) -> Path:
    return home_of(org) / "tlsca" / f"tlsca.{domain_of(org)}-cert.pem"


def organisation_files(folder: Path, plan: Plan, org: str) -> dict[Path, bytes]:
    """A network can run without some of its users' keys. What has been taken away is left out."""
    sources = {tls_ca_of(org): "tls-ca.pem"}
    msps = [home_of(org) / "msp"]
    for role in _USERS:
        msps.append(msp := user_msp(org, role))
        sources[msp / "signcerts" / f"{msp.parent.name}-cert.pem"] = f"{org}/{role}.pem"
        sources[msp / "keystore" / "priv_sk"] = f"{org}/{role}.key"
    for alias in plan.aliases_in(org).values():
        node = home_of(org) / ("orderers" if org == ORDERER_ORG else "peers") / alias
        msps.append(node / "msp")
        sources[node / "tls" / "ca.crt"] = "tls-ca.pem"
    for msp in msps:
        sources[msp / "cacerts" / f"ca.{domain_of(org)}-cert.pem"] = f"{org}/ca.pem"
        sources[msp / "tlscacerts" / tls_ca_of(org).name] = "tls-ca.pem"
    copies = {path: read_pem(folder / name) for path, name in sources.items() if (folder / name).exists()}
    return copies | {msp / "config.yaml": _NODE_OUS.encode() for msp in msps}


def variables(folder: Path, plan: Plan, org: str, nodes: Sequence[NodeSettings]) -> list[tuple[str, str]]:
    peers = {node.name: node for node in nodes if isinstance(node, PeerSettings)}
    gateway = min(peers.values(), key=lambda peer: peer.identity.msp_id != plan.msp_id_of(org))
    orderer = next(node for node in nodes if isinstance(node, OrdererSettings))
    values: dict[str, str | Path] = {
        "FABRIC_CFG_PATH": _ROOT,
        "CORE_PEER_LOCALMSPID": plan.msp_id_of(org),
        "CORE_PEER_MSPCONFIGPATH": user_msp(org, "admin"),
        "CORE_PEER_ADDRESS": gateway.listen,
        "CORE_PEER_TLS_ENABLED": "true",
        "CORE_PEER_TLS_ROOTCERT_FILE": tls_ca_of(org),
        "ORDERER_ADDRESS": orderer.listen,
        "ORDERER_CA": tls_ca_of(ORDERER_ORG),
    }
    for owner in plan.org_names:
        for place, name in enumerate(plan.peers_of(owner)):
            if name in peers:
                prefix = f"PEER{place}_{owner.upper()}"
                values |= {f"{prefix}_ADDRESS": peers[name].listen, f"{prefix}_CA": tls_ca_of(owner)}
    # Fabric's sample applications read these.
    values |= {
        "CHANNEL_NAME": plan.channels[0],
        "MSP_ID": plan.msp_id_of(org),
        "CRYPTO_PATH": home_of(org),
        "CERT_DIRECTORY_PATH": user_msp(org, "client") / "signcerts",
        "KEY_DIRECTORY_PATH": user_msp(org, "client") / "keystore",
        "TLS_CERT_PATH": tls_ca_of(org),
        "PEER_ENDPOINT": gateway.listen,
        # The certificates of a folder from an earlier release have no other name.
        "PEER_HOST_ALIAS": "localhost",
    }
    return [(name, str(folder / value) if isinstance(value, Path) else value) for name, value in values.items()]
