"""The claims in a channel's orderers' logs, and that its peers got the orderers' blocks."""

from collections.abc import Sequence
from functools import partial

from eovkit.forensics.text import one_line
from eovkit.logs.outcomes import events
from eovkit.logs.outcomes.claims import Claim, Claims, Node, breach, kept, pair
from eovkit.logs.reading import Stream

_HINT = "If an orderer's log is not given, name it in `nodes`"


class Service:
    """What all the orderers' logs say together."""

    def __init__(self, streams: Sequence[Stream]) -> None:
        self.submitted: dict[str, set[str]] = {}
        """For each envelope, the orderers that got it from a client."""
        self.stored: set[int] = set()
        self.hashed: set[int] = set()
        self.highest_start = 0
        named: set[str] = set()
        for node, event in ((stream.node, line.event) for stream in streams for line in stream.lines):
            match event:
                case events.OrdererStart():
                    named.update(event.nodes or ())
                    self.highest_start = max(self.highest_start, event.height)
                case events.OrdererSubmit():
                    self.submitted.setdefault(event.id, set()).add(node)
                case events.OrdererLead(leader=str(leader)):
                    named.add(leader)
                case events.OrdererStore():
                    self.stored.add(event.block)
                    if event.hash is not None:
                        self.hashed.add(event.block)
        self.missing = one_line(", ".join(sorted(named - {stream.node for stream in streams})))
        """The orderers whose logs are not given."""


def claim_orderers(orderers: Sequence[Stream], peers: Sequence[Stream], claims: Claims) -> None:
    service = Service(orderers)
    for stream in orderers:
        Orderer(stream, claims, service).read()
        if not service.stored or all(isinstance(line.event, events.OrdererStart) for line in stream.lines):
            claims.leave_unchecked("orderers whose logs show nothing", stream.lines[0])
    if service.missing:
        claims.notes.append(f"{orderers[0].channel}: there is no log of {service.missing}")
    for stream in peers:
        claim_ordered(stream, service, claims)


def claim_ordered(peer: Stream, service: Service, claims: Claims) -> None:
    """What is in the blocks is compared with all else that the nodes must agree on."""
    for line in peer.lines:
        if not isinstance(line.event, events.PeerBlock):
            continue
        number = line.event.block
        if number in service.stored or not (service.missing or number < service.highest_start):
            found = breach(line, "SameChain", f"no orderer stored block {number}. {_HINT}")
            claims.add(Claim(peer, line, kept(number in service.stored), partial(lambda it, *_: it, found)))
        elif number:  # nobody orders the genesis
            claims.leave_unchecked("peers' blocks that are in no orderer's log", line)


class Orderer(Node):
    def __init__(self, stream: Stream, claims: Claims, service: Service) -> None:
        super().__init__(stream, claims)
        self.service = service
        self.first = self.top = self.height
        """The height at which its log began, and the highest that it has reached."""
        self.links = any(getattr(line.event, "previous", None) for line in stream.lines)
        self.submitted: set[str] = set()
        """To it, so far. Only its own lines have an order in time."""

    def take(self, event: events.OrdererOutcome) -> None:
        match event:
            case events.OrdererStart():
                self.start(event)
            case events.OrdererSubmit():
                self.submitted.add(event.id)
            case events.OrdererLead():
                leader = self.stream.node if event.leader is None else event.leader
                self.say(f"the leader of term {event.term}", leader, "OneLeader", "leader")
            case events.OrdererStore():
                self.store(event)
            case events.OrdererSync():
                self.sync(event.height)
        self.top = max(self.top, self.height)

    def start(self, event: events.OrdererStart) -> None:
        self.restart(event.height)
        if event.last_hash is not None:
            self.say(f"the hash of block {event.height - 1}", event.last_hash)
        if event.height > self.top and (event.last_hash is None or event.height - 1 not in self.service.hashed):
            self.claims.leave_unchecked("restarts with blocks that the orderer did not log", self.line)

    def store(self, event: events.OrdererStore) -> None:
        number, envelopes = event.block, event.envelopes or ()
        self.append(number, event.synced, "Linked")
        self.claim_submitted(number, envelopes)
        self.say_block(number, envelopes, event.hash)
        if event.hash and event.hash == event.previous:
            raise self.halt("Linked", f"block {number} has the same hash as the block before")
        if self.links and (event.previous is not None or number > self.first):
            self.say(f"the hash of block {number - 1}", event.previous or "", "Linked", "link")
            if number > self.first and number - 1 not in self.service.hashed:
                self.claims.leave_unchecked("links to blocks whose hash is in no log", self.line)

    def claim_submitted(self, number: int, envelopes: Sequence[str]) -> None:
        service = self.service
        if not envelopes:
            self.claim(pair("envelopes", "<<>>", "{}"), "OnlySubmitted", lambda: f"block {number} is empty")
        for envelope in envelopes:
            known = envelope in self.submitted or bool(service.submitted.get(envelope, set()) - {self.stream.node})
            if known or (service.submitted and not service.missing):
                reason = "block {} has {}, which nobody had submitted. {}".format
                text = pair("envelopes", "<<1>>", "{1}" if known else "{}")
                self.claim(text, "OnlySubmitted", partial(reason, number, one_line(envelope), _HINT))
            else:
                why = f"there is no log of {service.missing}" if service.missing else "no log has a submission"
                self.claims.leave_unchecked(
                    f"stored envelopes that may not have been submitted, as {why}", self.line
                )
