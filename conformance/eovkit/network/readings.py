"""A running node's metrics."""

from collections import defaultdict

import urllib3
from prometheus_client import ProcessCollector
from prometheus_client.parser import text_string_to_metric_families

from eovkit.ledger.errors import ToolError
from eovkit.node.settings import NodeSettings


def readings(node: NodeSettings) -> defaultdict[str, float]:
    """By name, or by name and phase as in "eovkit_phase_seconds_sum validate". Other labels are added up."""
    try:
        text = urllib3.request("GET", f"http://{node.metrics_listen}/metrics", retries=False, timeout=10).data
    except urllib3.exceptions.HTTPError as error:
        raise ToolError(f"cannot read the metrics of {node.name}: {error}") from None
    totals = defaultdict[str, float](float)
    for family in text_string_to_metric_families(text.decode()):
        for sample in family.samples:
            totals[f"{sample.name} {sample.labels.get('phase', '')}".strip()] += sample.value
    return totals


def processor_seconds(pid: int) -> float:
    for family in ProcessCollector(pid=lambda: pid, registry=None).collect():
        if family.name == "process_cpu_seconds":
            return family.samples[0].value
    raise ToolError("a process's processor time is known only on Linux")
