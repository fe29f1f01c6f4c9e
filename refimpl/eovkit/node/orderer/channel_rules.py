"""What an orderer reads in its channel's last config block."""

import re

from cryptography import x509
from fabric_protos.common import configtx_pb2
from fabric_protos.orderer import configuration_pb2
from fabric_protos.orderer.etcdraft import configuration_pb2 as raft_configuration_pb2

from eovkit.ledger.errors import InputError
from eovkit.wire.config import decode_config

_UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}
_TERM = r"(\d+\.?\d*|\.\d+)(ns|us|ms|s|m|h)"
_SHORTEST_BATCH = 0.001


class ChannelRules:
    def __init__(self, envelope: bytes) -> None:
        """From a ConfigEnvelope."""
        self.envelope = envelope
        self.config = decode_config(self.envelope)
        values = (
            configtx_pb2.ConfigEnvelope.FromString(self.envelope).config.channel_group.groups["Orderer"].values
        )
        self.batch_seconds = seconds_in(
            configuration_pb2.BatchTimeout.FromString(values["BatchTimeout"].value).timeout
        )
        consensus = configuration_pb2.ConsensusType.FromString(values["ConsensusType"].value)
        consenters = raft_configuration_pb2.ConfigMetadata.FromString(consensus.metadata).consenters
        try:
            self.tls_certificates = {
                f"{one.host}:{one.port}": x509.load_pem_x509_certificate(one.client_tls_cert) for one in consenters
            }
        except ValueError:
            raise InputError("a consenter in the channel's configuration has no TLS certificate") from None


def seconds_in(duration: str) -> float:
    """A duration as Go writes it, such as 2s or 1m30s."""
    seconds = sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_TERM, duration[:100]))
    if not re.fullmatch(f"({_TERM})+", duration[:100]) or seconds < _SHORTEST_BATCH:
        raise InputError(f"the batch timeout {duration[:100]!r} is not a duration of 1ms or more, such as 2s")
    return seconds
