"""What an orderer reads in its channel's last config block."""

from cryptography import x509
from fabric_protos.common import configtx_pb2
from fabric_protos.orderer import configuration_pb2
from fabric_protos.orderer.etcdraft import configuration_pb2 as raft_configuration_pb2

from eovkit.ledger.errors import InputError
from eovkit.wire.config import decode_config
from eovkit.wire.config.loading import nanoseconds_in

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
    seconds = nanoseconds_in(duration) / 10**9
    if seconds < _SHORTEST_BATCH:
        raise InputError(f"the batch timeout {duration[:100]!r} is not a duration of 1ms or more, such as 2s")
    return seconds
