"""Every wrong variant, by the name that models.toml gives it."""

import importlib
import sys
from pathlib import Path

from eovkit.drivers.variant import REFERENCE, Variant
from eovkit.faults import buffers, deferral, edges, fate, orderers, serial_rules, snapshots, sparse_blocks
from eovkit.ledger.errors import InputError
from eovkit.validation.dependencies import EDGE_KINDS

VARIANTS = {
    "published": Variant(fate.Published),
    "fate-by-key": Variant(fate.FateByKey),
    "fate-by-version": Variant(fate.FateByVersion),
    "fate-where-certain": Variant(fate.FateWhereCertain),
    "last-writer-only": Variant(fate.LastWriterWithFate),
    "edges-by-version": Variant(edges.EdgesByVersion),
    "pr-by-create-or-delete": Variant(edges.PrByCreateOrDelete),
    "ranges-without-gaps": Variant(edges.RangesWithoutGaps),
    "self-edge": Variant(edges.SelfEdge),
    **{f"without-{kind}": Variant(edges.without_edges(kind)) for kind in EDGE_KINDS},
    "clean-up-by-key": Variant(buffers.CleanUpByKey),
    "leaked-tombstones": Variant(buffers.LeakedTombstones),
    "no-tombstones": Variant(buffers.NoTombstones),
    "store-first": Variant(buffers.StoreFirst),
    "versions-alone": Variant(buffers.VersionsAlone),
    "dirty-policies": Variant(buffers.DirtyPolicies),
    "no-pending-ids": Variant(buffers.NoPendingIds),
    "first-copy-wins": Variant(buffers.FirstCopyWins),
    "results-by-id": Variant(buffers.ResultsById),
    "window-holds-results": Variant(buffers.WindowHoldsResults),
    "fabric-1.4": Variant(serial=serial_rules.Fabric14),
    "queued-ids": Variant(serial=serial_rules.QueuedIds),
    "unseen-inserts": Variant(
        functions={"eovkit.validation.rules.check_range": serial_rules.check_range_ignoring_inserts}
    ),
    "unseen-block": Variant(
        functions={"eovkit.validation.rules.check_reads": serial_rules.check_reads_ignoring_the_block}
    ),
    "commit-by-counting": Variant(orderer=orderers.CommitByCounting),
    "forgotten-vote": Variant(orderer=orderers.ForgottenVote),
    "early-cut": Variant(orderer=orderers.EarlyCut),
    "old-disk": Variant(orderer=orderers.OldDisk),
    "block-stored-twice": Variant(orderer=orderers.BlockStoredTwice),
    "snapshot-before-blocks": Variant(orderer=orderers.SnapshotBeforeBlocks),
    "unchecked-previous-term": Variant(orderer=orderers.UncheckedPreviousTerm),
    "unstopped-timer": Variant(orderer=orderers.UnstoppedTimer),
    "no-first-entry": Variant(orderer=orderers.NoFirstEntry),
    **sparse_blocks.VARIANTS,
    **deferral.VARIANTS,
    **snapshots.VARIANTS,
}


def load_variant(name: str) -> Variant:
    """A shipped variant, or a user's own as MODULE:NAME. That runs the module, so no trace may ask for it."""
    if name.lower() == "reference":
        return REFERENCE
    if name.lower() in VARIANTS:
        return VARIANTS[name.lower()]
    module, colon, attribute = name.partition(":")
    if not colon:
        raise InputError(f"there is no variant {name}. Give MODULE:NAME, or one of {', '.join(VARIANTS)}")
    sys.path.append(str(Path.cwd()))
    try:
        variant = getattr(importlib.import_module(module.removesuffix(".py")), attribute)
    except Exception as error:  # the user's module may raise anything
        raise InputError(f"cannot load the variant {name}: {type(error).__name__}: {error}") from None
    if not isinstance(variant, Variant):
        raise InputError(f"{name} is not an eovkit.api.Variant")
    return variant
