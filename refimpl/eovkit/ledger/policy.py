"""Endorsement policies, and the principals that they ask for."""

from typing import TypeAlias

from msgspec import Struct


class Role(Struct, frozen=True, tag=True):
    """Any identity of an organisation in a role: member, admin, client, peer or orderer."""

    msp_id: str
    role: str


class Unit(Struct, frozen=True, tag=True):
    """Any identity in an organisational unit, issued under the chain of CAs with this hash."""

    msp_id: str
    unit: str
    certifiers: bytes


class Individual(Struct, frozen=True, tag=True):
    """One serialized identity."""

    identity: bytes


class Combined(Struct, frozen=True, tag=True):
    """An identity that is each of these at once."""

    principals: tuple["Principal", ...]


class Anyone(Struct, frozen=True, tag=True):
    """Any identity that is not anonymous."""


class Nobody(Struct, frozen=True, tag=True):
    """A principal that no certificate can be: anonymous, or unreadable."""


Principal: TypeAlias = Role | Unit | Individual | Combined | Anyone | Nobody


class SignedBy(Struct, frozen=True, tag=True):
    principal: Principal


class OutOf(Struct, frozen=True, tag=True):
    """A gate of a signature policy. Its rules share the endorsers, and none counts twice."""

    needed: int
    rules: tuple["SignedBy | OutOf", ...]


class Gate(Struct, frozen=True, tag=True):
    """An OutOf within a DeepPolicy. Its `size` rules follow it."""

    needed: int
    size: int


class DeepPolicy(Struct, frozen=True, tag=True):
    """A signature policy that is too deep to walk by recursion, as a list: each gate, and then its rules."""

    steps: tuple[SignedBy | Gate, ...]


class Quorum(Struct, frozen=True, tag=True):
    """A channel's ANY, ALL or MAJORITY. Each of its policies sees all the endorsers."""

    needed: int
    policies: tuple["Policy", ...]


class Reference(Struct, frozen=True, tag=True):
    """A policy of the channel's configuration, by its full path."""

    path: str


class Unusable(Struct, frozen=True, tag=True):
    """A policy that is missing or cannot be read, and so is never met."""

    reason: str


Policy: TypeAlias = SignedBy | OutOf | DeepPolicy | Quorum | Reference | Unusable
