"""eovkit's public Python API. These names keep working from release to release; no others are promised.

A name's module is imported when the name is first used, so a contract that wants `Stub` loads no model checker.
"""

import ast
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from eovkit.checking.check import CheckResult, check_model
    from eovkit.checking.itf import Trace, read_trace
    from eovkit.checking.models import Model, load_models
    from eovkit.checking.smt.proving import TheoremResult, check_theorems
    from eovkit.checking.smt.theorems import Theorem, load_theorems
    from eovkit.checking.traces import generate_traces
    from eovkit.contracts.stub import ContractError, Stub
    from eovkit.drivers.hooks import Rules
    from eovkit.drivers.user_code import open_postgres
    from eovkit.drivers.variant import Replayed, Variant
    from eovkit.forensics.advise import Advice, advise
    from eovkit.forensics.audit import audit_ledger
    from eovkit.forensics.audit.report import AuditReport, BlockReport
    from eovkit.forensics.diff import Comparison, diff
    from eovkit.forensics.explain import explain
    from eovkit.forensics.explain.explanation import Explanation
    from eovkit.forensics.explain.writes import KeyHistory, history
    from eovkit.forensics.reading.peers import Peer
    from eovkit.ledger.channel import ChannelConfig, Codec, Definition, Identity
    from eovkit.ledger.codes import Code
    from eovkit.ledger.errors import EovkitError, InputError, ToolError
    from eovkit.ledger.policy import OutOf, Policy, SignedBy
    from eovkit.ledger.state import Entry, Key, KeyRange, Position, StateReader, StateStore
    from eovkit.ledger.transaction import Block, RangeRead, Read, Transaction
    from eovkit.ledger.verdict import BlockOutcome, Malformed, StaleRead, Verdict
    from eovkit.ordering.blocks import BatchSize, CutBlock, Cutter, Envelope, LogEntry, Message, StoredBlock
    from eovkit.ordering.blocks import Snapshot as RaftSnapshot
    from eovkit.ordering.orderer import Orderer
    from eovkit.replay.player import Mismatch, ReplayReport, replay_paths, replay_traces
    from eovkit.simulation.chain import Chain
    from eovkit.simulation.costs import Costs
    from eovkit.simulation.setup import Node
    from eovkit.sparse.blocks import Header, RejectedBlock, SparseBlock, Tip
    from eovkit.sparse.blocks import Reader as BodyReader
    from eovkit.sparse.deferral import Organisation
    from eovkit.sparse.filters import Excerpt, Filter, Label
    from eovkit.sparse.peer import Batch as SparseCommit
    from eovkit.sparse.peer import PeerDisk, PeerState, SparsePeer
    from eovkit.sparse.snapshots import Snapshot
    from eovkit.sparse.votes import Ballot, Vote
    from eovkit.storage.state import LevelDbStore, MemoryStore
    from eovkit.studies.results import StudyResult
    from eovkit.studies.runs import bench, run_study, simulate, sweep
    from eovkit.suite.adapter import Adapter, Nonconforming
    from eovkit.suite.conform import ConformReport, conform
    from eovkit.suite.stores import StoreReport, check_store
    from eovkit.suite.vectors import Vector, load_vectors
    from eovkit.validation.dependencies import DependencyGraph, Footprint
    from eovkit.validation.pipeline import Job, Pipeline
    from eovkit.validation.policies import Evaluation
    from eovkit.validation.rules import Credentials, Failure
    from eovkit.validation.rules import View as LedgerView
    from eovkit.validation.serial import SerialValidator
    from eovkit.validation.submission import Simulation
    from eovkit.viewer.inputs import view
    from eovkit.viewer.page import View
    from eovkit.workloads.calls import Call
    from eovkit.workloads.workload import Workload
else:
    # Python skips the imports above, and reads them here instead, so it agrees with editors on each name.
    _MODULES = {
        alias.asname or alias.name: (node.module, alias.name)
        for node in ast.walk(ast.parse(Path(__file__).read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("eovkit")
        for alias in node.names
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module, own_name = _MODULES[name]
        return getattr(import_module(module), own_name)

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Adapter",
    "Advice",
    "AuditReport",
    "Ballot",
    "BatchSize",
    "Block",
    "BlockOutcome",
    "BlockReport",
    "BodyReader",
    "Call",
    "Chain",
    "ChannelConfig",
    "CheckResult",
    "Code",
    "Codec",
    "Comparison",
    "ConformReport",
    "ContractError",
    "Costs",
    "Credentials",
    "CutBlock",
    "Cutter",
    "Definition",
    "DependencyGraph",
    "Entry",
    "Envelope",
    "EovkitError",
    "Evaluation",
    "Excerpt",
    "Explanation",
    "Failure",
    "Filter",
    "Footprint",
    "Header",
    "Identity",
    "InputError",
    "Job",
    "Key",
    "KeyHistory",
    "KeyRange",
    "Label",
    "LedgerView",
    "LevelDbStore",
    "LogEntry",
    "Malformed",
    "MemoryStore",
    "Message",
    "Mismatch",
    "Model",
    "Node",
    "Nonconforming",
    "Orderer",
    "Organisation",
    "OutOf",
    "Peer",
    "PeerDisk",
    "PeerState",
    "Pipeline",
    "Policy",
    "Position",
    "RaftSnapshot",
    "RangeRead",
    "Read",
    "RejectedBlock",
    "ReplayReport",
    "Replayed",
    "Rules",
    "SerialValidator",
    "SignedBy",
    "Simulation",
    "Snapshot",
    "SparseBlock",
    "SparseCommit",
    "SparsePeer",
    "StaleRead",
    "StateReader",
    "StateStore",
    "StoreReport",
    "StoredBlock",
    "Stub",
    "StudyResult",
    "Theorem",
    "TheoremResult",
    "Tip",
    "ToolError",
    "Trace",
    "Transaction",
    "Variant",
    "Vector",
    "Verdict",
    "View",
    "Vote",
    "Workload",
    "advise",
    "audit_ledger",
    "bench",
    "check_model",
    "check_store",
    "check_theorems",
    "conform",
    "diff",
    "explain",
    "generate_traces",
    "history",
    "load_models",
    "load_theorems",
    "load_vectors",
    "open_postgres",
    "read_trace",
    "replay_paths",
    "replay_traces",
    "run_study",
    "simulate",
    "sweep",
    "view",
]
