"""A certificate's alternative names, and the constraints that a CA puts on them, by Go's rules.

There are four kinds: DNS names, email addresses, URIs and IP addresses. Go passes over any other.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import unquote

from eovkit.wire.der import CONSTRUCTED, IMPLICIT, Reader

EMAIL, DNS, URI, ADDRESS = (IMPLICIT + number for number in (1, 2, 6, 7))

_DOMAIN = re.compile(r"(?:[!-\-/-~]+(?:\.[!-\-/-~]+)*)?")
_MAILBOX = re.compile(
    r'(?:"((?:[^\0\t\n\r"\\]|\\[^\0\n\r])*)"|((?:[\w!#$%&\'*+/=?^`{|}~.-]|\\.)+))@(.*)', re.ASCII | re.DOTALL
)
_URI = re.compile(r"(?:([A-Za-z][A-Za-z0-9+.-]*):)?([^?]*).*")
_BAD_ESCAPE = re.compile(r"%(?![0-9A-Fa-f]{2})")
_USER = re.compile(r"[\w.:~!$&'()*+,;=%@-]*", re.ASCII)
_HOST = re.compile(r"""[\w.:~!$&'()*+,;=%\[\]<>"-]*""", re.ASCII)
_BRACKETED = re.compile(r"\[([^%\[]*)(?:%25([^\[]+))?\](?::[0-9]*)?")
_IPV4_IN_IPV6 = bytes(10) + b"\xff\xff"


class AlternativeNames:
    def __init__(self, encoded: bytes) -> None:
        self.hosts: list[str] = []
        self.emails: list[str] = []
        self.uri_hosts: list[str] = []
        self.addresses: list[bytes] = []
        names = Reader(encoded).inside()
        while names:
            kind, value = names.any()
            if kind == DNS:
                self.hosts.append(value.decode("ascii"))
            elif kind == EMAIL:
                self.emails.append(value.decode("ascii"))
            elif kind == URI:
                self.uri_hosts.append(require_domain(host_of(value.decode("ascii"))))
            elif kind == ADDRESS:
                if len(value) not in (4, 16):
                    raise ValueError(f"it has an IP address of {len(value)} bytes")
                self.addresses.append(value)

    def has_known_kind(self) -> bool:
        return any((self.hosts, self.emails, self.uri_hosts, self.addresses))


def require_domain(name: str) -> str:
    if not _DOMAIN.fullmatch(name):
        raise ValueError(f"{name!r:.100} is no domain name")
    return name


def ip_version(text: str) -> int | None:
    try:
        return ip_address(text).version
    except ValueError:
        return None


def mailbox_of(email: str) -> tuple[str, str]:
    """The local part without its quoting, and the domain in lower case."""
    if match := _MAILBOX.fullmatch(email):
        quoted, bare, domain = match.groups()
        local = re.sub(r"(?s)\\(.)", r"\1", bare or quoted)
        if not bare or all(local.split(".")):
            return local, require_domain(domain).lower()
    raise ValueError(f"{email!r:.100} is no email address")


def host_of(uri: str) -> str:
    """A URI's host and port, if any. Raises ValueError where Go's net/url refuses any part of it."""
    located, _, fragment = uri.partition("#")
    if located.isprintable() and not _BAD_ESCAPE.search(fragment) and (match := _URI.fullmatch(located)):
        scheme, path = (match[1] or "").lower(), match[2]
        if scheme and not path.startswith("/"):
            return ""
        if not _BAD_ESCAPE.search(path) and ":" not in path.partition("/")[0]:
            has_host = path.startswith("//") and (scheme or not path.startswith("///"))
            user, _, host = path[2:].partition("/")[0].rpartition("@") if has_host else ("", "", "")
            if _USER.fullmatch(user) and is_host(host, scheme):
                return unquote(host)
    raise ValueError(f"{uri!r:.100} is no URI")


def is_host(host: str, scheme: str) -> bool:
    if not _HOST.fullmatch(host):
        return False
    if "[" in host:
        match = _BRACKETED.fullmatch(host)
        return bool(match and ip_version(match[1]) == 6 and _HOST.fullmatch(unquote(match[2] or "")))
    _, colon, port = host.partition(":") if scheme in ("http", "https") else host.rpartition(":")
    return (not colon or not port or port.isdigit()) and "%" not in host.replace("%25", "")


def domain_in(uri_host: str) -> str:
    """Raises ValueError for a host that cannot be held against a constraint."""
    domain, colon, port = uri_host.partition(":")
    if not uri_host or "[" in domain or ":" in port or (colon and "]" in domain) or ip_version(domain):
        raise ValueError("a URI has no domain")
    return require_domain(domain)


# Constraints. Each kind is kept sorted, so that many names under many constraints stay cheap.


class Domains:
    """Each covers itself and the names below it. One that starts with a dot covers only those below."""

    def __init__(self, domains: list[str], excludes: bool) -> None:
        self.keys: list[str] = []
        for key in sorted(map(self.key_of, domains)):
            if not self.keys or not self.is_under(key, self.keys[-1]):
                self.keys.append(key)
        # A wildcard is excluded if any name that it could stand for is.
        self.parents = {domain.lower().partition(".")[2] for domain in domains if excludes} - {""}

    @staticmethod
    def key_of(domain: str) -> str:
        """Sorts a domain just ahead of all that it covers."""
        return domain[::-1].lower().replace(".", "\0")

    @staticmethod
    def is_under(key: str, base: str) -> bool:
        return key == base or key.startswith(base if base[-1:] in ("", "\0") else f"{base}\0")

    def covers(self, domain: str) -> bool:
        key = self.key_of(domain)
        if (place := bisect_right(self.keys, key)) and self.is_under(key, self.keys[place - 1]):
            return True
        return domain.startswith("*") and domain.lower().partition(".")[2] in self.parents


class Network(NamedTuple):
    address: bytes
    mask: bytes

    @staticmethod
    def of(value: bytes) -> "Network":
        network = Network(value[: len(value) // 2], value[len(value) // 2 :])
        if len(value) not in (8, 32) or (free := network.free_bits()) & (free + 1):
            raise ValueError("it constrains IP addresses to a malformed range")
        return network

    def free_bits(self) -> int:
        return (1 << 8 * len(self.mask)) - 1 - int.from_bytes(self.mask)

    def contains(self, address: bytes) -> bool:
        own, other = (one.removeprefix(_IPV4_IN_IPV6) for one in (self.address, address))
        differing = int.from_bytes(own) ^ int.from_bytes(other)
        return len(own) == len(other) and not differing & int.from_bytes(self.mask)

    def includes(self, other: "Network") -> bool:
        last = (int.from_bytes(other.address) | other.free_bits()).to_bytes(len(other.address))
        return self.contains(other.address) and self.contains(last)


class Networks:
    def __init__(self, networks: Iterable[Network]) -> None:
        self.by_size: dict[int, list[Network]] = {4: [], 16: []}
        for network in sorted(networks):
            kept = self.by_size[len(network.address)]
            if not kept or not kept[-1].includes(network):
                kept.append(network)

    def covers(self, address: bytes) -> bool:
        kept = self.by_size[len(address)]
        place = bisect_left(kept, address, key=lambda network: network.address)
        if place < len(kept) and kept[place].address == address:
            return True
        return bool(kept) and kept[max(place - 1, 0)].contains(address)


class Subtrees:
    """The names that a CA permits, or those that it excludes."""

    def __init__(self, encoded: bytes, excludes: bool) -> None:
        domains: dict[int, list[str]] = {DNS: [], EMAIL: [], URI: []}
        networks, self.mailboxes, self.kinds = [], set[tuple[str, str]](), set[int]()
        for subtree in Reader(encoded).each():
            kind, value = subtree.any()
            self.kinds.add(kind)
            if kind == ADDRESS:
                networks.append(Network.of(value))
            elif kind == EMAIL and b"@" in value:
                self.mailboxes.add(mailbox_of(value.decode("ascii")))
            elif kind in domains:
                domain = value.decode("ascii")
                require_domain(f"any{domain}" if domain.startswith(".") else domain)
                if kind == URI and "%" not in domain and ip_version(domain):
                    raise ValueError("it constrains URIs to an IP address")
                domains[kind].append(domain)
        self.domains = {kind: Domains(listed, excludes) for kind, listed in domains.items()}
        self.networks, self.excludes = Networks(networks), excludes

    def allow(self, names: AlternativeNames) -> bool:
        """A kind of name that is not mentioned is free. Raises ValueError for a malformed name of any kind."""
        mailboxes = map(mailbox_of, names.emails)
        covered = {
            DNS: [self.domains[DNS].covers(require_domain(host)) for host in names.hosts],
            URI: [self.domains[URI].covers(domain_in(host)) for host in names.uri_hosts],
            EMAIL: [one in self.mailboxes or self.domains[EMAIL].covers(one[1]) for one in mailboxes],
            ADDRESS: [self.networks.covers(address) for address in names.addresses],
        }
        return all(one != self.excludes for kind in self.kinds & covered.keys() for one in covered[kind])


class NameConstraints:
    def __init__(self, encoded: bytes) -> None:
        outer = Reader(encoded)
        sides = outer.inside()
        permitted, excluded = sides.optional(CONSTRUCTED), sides.optional(CONSTRUCTED + 1)
        if outer or sides or not (permitted or excluded):
            raise ValueError("its name constraints are empty or malformed")
        self.sides = Subtrees(permitted, excludes=False), Subtrees(excluded, excludes=True)

    def has_unknown_kind(self) -> bool:
        return any(side.kinds - {DNS, EMAIL, URI, ADDRESS} for side in self.sides)

    def allow(self, names: AlternativeNames) -> bool:
        try:
            return all(side.allow(names) for side in self.sides)
        except ValueError:
            return False
