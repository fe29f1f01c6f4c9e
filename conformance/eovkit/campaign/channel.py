"""A generated channel: its organisations and their members, its policies, and changes to its configuration."""

from collections.abc import Callable, Collection
from functools import partial
from hashlib import sha256
from random import Random
from typing import Any, NamedTuple

from cryptography.hazmat.primitives.serialization import Encoding
from fabric_protos.common import configuration_pb2, policies_pb2
from fabric_protos.msp import msp_principal_pb2
from fabric_protos.msp.msp_principal_pb2 import MSPPrincipal

from eovkit.campaign.credentials import ODD_ORGS
from eovkit.campaign.peer import ORDERER_ADDRESS, home_org
from eovkit.campaign.transactions import Reconfiguration
from eovkit.ordering.blocks import BatchSize
from eovkit.suite.configs import application_group, capability, channel_config, group_of, orderer_group
from eovkit.suite.pki import ROLES, Authority, Org
from eovkit.wire.identity.signing import SigningIdentity

NEWEST_CAPABILITY = "V3_0"
_OLD_CAPABILITIES = ("", "V1_1", "V1_3", "V1_4_2", "V1_4_3")
"""They choose how an MSP reads roles. The empty one is Fabric 1.0's."""
_MOST_GUESTS = 2
"""With more, the plain organisations would be no majority."""
_BATCH_SIZE = BatchSize(1000, 2**21, 10 * 2**20)

CONFIG_TRAITS = (
    *("revocation", "tls-roots", "no-roles", "fourth-organisation", "endorsement-policies", "default-policies"),
    *("application-capability", "capability-v3", "old-capabilities"),
)


class Team(NamedTuple):
    """An organisation with a plain MSP, and members of each kind."""

    org: Org
    members: dict[str, SigningIdentity]
    """By role. Besides: a "second" peer, and a "spare" one, which may be revoked."""
    outsiders: list[SigningIdentity]

    @staticmethod
    def of(org: Org, random: Random) -> "Team":
        # Before V1_4_3 an admin must be listed, and be a client.
        org.admins = [org.enrol("client")]
        members = {role: org.enrol(role) for role in ROLES} | {
            name: org.enrol("peer") for name in ("second", "spare")
        }
        members |= {"listed": org.admins[0], "auditor": org.enrol("peer", "audit")}
        outsiders = [
            org.enrol(),
            org.enrol("peer", "client"),
            org.root.enrol(org.msp_id, "peer", days=1),
            org.root.enrol("Org2" if org.msp_id != "Org2" else "Org3", "peer"),
            org.root.enrol(org.msp_id.lower(), "peer"),
            Authority("root", random=random).enrol(org.msp_id, "peer"),
            SigningIdentity(org.msp_id, org.root.certificate, org.root.key, random),
        ]
        return Team(org, members, outsiders)


class Guest(NamedTuple):
    """An organisation with something odd in its MSP."""

    trait: str
    org: Org
    members: list[SigningIdentity]


class Channel:
    def __init__(self, random: Random, without: Collection[str]) -> None:
        """`without` are traits that it never takes on."""
        self.random, self.without = random, without
        others = (Org(f"Org{number}", Authority("root", random=random)) for number in (2, 3, 4))
        self.teams = [Team.of(org, random) for org in (home_org(), *others)]
        self.guests: list[Guest] = []
        self.former_guests: list[Guest] = []
        self._ordering = Org("Orderer", Authority("root", random=random), has_roles=False)
        self._ordering.admins, self._ordering.tls_roots = (
            [self._ordering.enrol("client")],
            [self._ordering.root.pem],
        )
        self.orderer = self._ordering.enrol("orderer")
        self.capability, self._level = "V2_0", "V2_5"
        self._policies: dict[tuple[str, str], Any] = {}
        """Those that differ from the samples', by organisation and name. None takes one away."""
        self._traits: set[str] = set()

    @property
    def present(self) -> list[Team]:
        return self.teams if "fourth-organisation" in self._traits else self.teams[:3]

    @property
    def is_old(self) -> bool:
        return self.capability in _OLD_CAPABILITIES

    def configuration(self) -> Reconfiguration:
        orgs = [team.org for team in self.present] + [guest.org for guest in self.guests]
        application = application_group(orgs, self._level)
        application.policies.MergeFrom(group_of({}, {"AnyPeer": "ANY Endorsement"}, {}).policies)
        for (msp_id, name), policy in self._policies.items():
            if msp_id and msp_id not in application.groups:
                continue
            policies = (application.groups[msp_id] if msp_id else application).policies
            if policy is None:
                del policies[name]
            else:
                policies[name].policy.CopyFrom(policy)

        consenter = {ORDERER_ADDRESS: self.orderer.certificate.public_bytes(Encoding.PEM)}
        ordering = orderer_group(self._ordering, consenter, [ORDERER_ADDRESS], _BATCH_SIZE, 2)
        config = channel_config(application, ordering, sparse_blocks=False)
        channel, values = config.channel_group, capability(self.capability) if self.capability else {}
        del channel.values["Capabilities"]
        if self.capability in _OLD_CAPABILITIES[:3]:
            del channel.groups["Orderer"].groups[self._ordering.msp_id].values["Endpoints"]
            values["OrdererAddresses"] = configuration_pb2.OrdererAddresses(addresses=[ORDERER_ADDRESS])
        channel.values.MergeFrom(group_of(values, {}, {}).values)
        admins = [org.admins[0] for org in (*(team.org for team in self.teams), self._ordering)]
        return Reconfiguration(config, admins, frozenset(self._traits.union(one.trait for one in self.guests)))

    def change(self) -> Reconfiguration:
        """One or two things change, and a channel with an old capability comes back from it."""
        if self.is_old:
            self._set_capability("V2_0")
        changes: list[tuple[int, Callable[[], object]]] = [
            (6, self._invite),
            (2, self._revoke),
            (1, self._add_tls_root),
            (1, self._switch_roles),
            (2, partial(self._traits.symmetric_difference_update, ["fourth-organisation"])),
            (3, self._change_policy),
            (1, self._switch_level),
            (3, self._change_capability),
        ]
        weights, actions = zip(*changes, strict=True)
        for action in self.random.choices(actions, weights, k=self.random.randint(1, 2)):
            action()
        return self.configuration()

    def _mark(self, trait: str, holds: object) -> None:
        (self._traits.add if holds else self._traits.discard)(trait)

    def _invite(self) -> None:
        if not self.is_old:
            trait = self.random.choice([trait for trait in ODD_ORGS if trait not in self.without])
            msp_id = f"Guest{len(self.guests) + len(self.former_guests) + 1}"
            self.guests.append(Guest(trait, *ODD_ORGS[trait](msp_id, self.random)))
            self.former_guests += self.guests[:-_MOST_GUESTS]
            del self.guests[:-_MOST_GUESTS]

    def _revoke(self) -> None:
        org, members, _ = self.random.choice(self.teams)
        org.revocations = [] if org.revocations else [org.root.revoke(members["spare"])]
        self._mark("revocation", any(team.org.revocations for team in self.teams))

    def _add_tls_root(self) -> None:
        """A root for TLS vouches for no member."""
        org = self.random.choice(self.teams).org
        org.tls_roots = [] if org.tls_roots else [self.random.choice(self.teams).org.root.pem]
        self._mark("tls-roots", any(team.org.tls_roots for team in self.teams))

    def _switch_roles(self) -> None:
        org = self.teams[-1].org
        org.has_roles = not org.has_roles
        self._mark("no-roles", not org.has_roles)

    def _switch_level(self) -> None:
        self._level = "V2_0" if self._level == "V2_5" else "V2_5"
        self._mark("application-capability", self._level == "V2_0")

    def _change_capability(self) -> None:
        if self.random.random() < 0.35:
            self.former_guests, self.guests = self.former_guests + self.guests, []
            self._set_capability(self.random.choice(_OLD_CAPABILITIES))
        elif "capability-v3" not in self.without:
            self._set_capability("V2_0" if self.capability == NEWEST_CAPABILITY else NEWEST_CAPABILITY)

    def _set_capability(self, name: str) -> None:
        self.capability = name
        self._mark("capability-v3", name == NEWEST_CAPABILITY)
        self._mark("old-capabilities", self.is_old)

    def _change_policy(self) -> None:
        random, policy = self.random, policies_pb2.Policy
        places = [("", "Endorsement"), ("", "Endorsement"), ("", "LifecycleEndorsement")]
        place = random.choice([*places, (random.choice(self.teams).org.msp_id, "Endorsement")])
        if place in self._policies:
            del self._policies[place]
        elif place != places[0] and random.random() < 0.7:
            self._policies[place] = None
        elif place[0] or random.random() < 0.3:
            self._policies[place] = policy(type=policy.SIGNATURE, value=self.policy().SerializeToString())
        else:
            part = random.choice(
                ["Endorsement", "Endorsement", "Readers", "/Channel/Application/Org1/Endorsement"]
            )
            summed = policies_pb2.ImplicitMetaPolicy(rule=random.randrange(3), sub_policy=part)
            self._policies[place] = policy(type=policy.IMPLICIT_META, value=summed.SerializeToString())
        self._mark("default-policies", None in self._policies.values())
        self._mark("endorsement-policies", any(one is not None for one in self._policies.values()))

    # Signature policies

    def policy(self) -> Any:
        """A SignaturePolicyEnvelope."""
        random, envelope = self.random, policies_pb2.SignaturePolicyEnvelope()

        # With few principals, two leaves often want the same signer.
        envelope.identities.extend(self._principal() for _ in range(random.randint(2, 5)))

        def fill(rule: Any, depth: int) -> None:
            if depth > 2 or random.random() < (0.1, 0.5, 0.85)[depth]:
                rule.signed_by = random.randrange(len(envelope.identities))
                return
            size = random.choice([1, 2, 2, 2, 2, 3, 4])
            usual = min(size, random.choice([1, 1, 2] if depth else [1, 2, 2, 2, 3]))
            rule.n_out_of.n = random.choice([-1, 0, 0, size + 1]) if random.random() < 0.1 else usual
            for _ in range(size):
                fill(rule.n_out_of.rules.add(), depth + 1)

        fill(envelope.rule, 0)
        return envelope

    def _principal(self) -> Any:
        random, kinds = self.random, msp_principal_pb2
        org, members, _ = random.choices(self.teams, [5, 5, 5, 1])[0]
        kind = random.choices(["role", "unit", "identity", "combined", "anonymity"], [40, 2, 2, 1, 1])[0]
        if kind == "role":
            role = random.choices(["PEER", "MEMBER", "ADMIN", "CLIENT", "ORDERER"], [12, 8, 1, 1, 1])[0]
            named = kinds.MSPRole(msp_identifier=org.msp_id, role=role)
            return MSPPrincipal(principal_classification=MSPPrincipal.ROLE, principal=named.SerializeToString())
        if kind == "identity":
            serialized = members[random.choice(["peer", "peer", "spare"])].serialized
            return MSPPrincipal(principal_classification=MSPPrincipal.IDENTITY, principal=serialized)
        if kind == "unit":
            # It fits the organisation's members only if the root's signature happens to have a low S.
            classification, message = (
                MSPPrincipal.ORGANIZATION_UNIT,
                kinds.OrganizationUnit(
                    msp_identifier=org.msp_id,
                    organizational_unit_identifier=random.choice(["peer", "audit"]),
                    certifiers_identifier=sha256(org.root.certificate.public_bytes(Encoding.DER)).digest(),
                ),
            )
        elif kind == "combined":
            parts = [self._principal() for _ in range(random.randint(0, 2))]
            classification, message = MSPPrincipal.COMBINED, kinds.CombinedPrincipal(principals=parts)
        else:
            anonymity = kinds.MSPIdentityAnonymity(anonymity_type=random.randrange(2))
            classification, message = MSPPrincipal.ANONYMITY, anonymity
        return MSPPrincipal(principal_classification=classification, principal=message.SerializeToString())
