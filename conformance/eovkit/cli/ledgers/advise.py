"""The command `advise`."""

from __future__ import annotations

from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Annotated

from msgspec.structs import asdict
from typer import Argument, Option

from eovkit.cli.ledgers import (
    CONNECTION,
    Channel,
    Connection,
    IndexFolder,
    PeerAddress,
    SnapshotFolder,
    VariantName,
    ledger_named,
    ledger_status,
    say_variant,
    unread_lines,
    variant_field,
)
from eovkit.cli.output import (
    Json,
    print_json,
    progress,
    say,
)
from eovkit.forensics.text import one_line, plural

if TYPE_CHECKING:
    from eovkit.forensics.advise import Advice, Parallelism
    from eovkit.forensics.advise.contention import HotSpot
    from eovkit.forensics.advise.placement import Split
    from eovkit.forensics.advise.traffic import Period

_BAR = 30


def advise(
    ledger: Annotated[Path | None, Argument(help="A ledger, as for `audit`.")] = None,
    peers: Annotated[int, Option(help="How many sparse peers to split the contracts over.")] = 3,
    top: Annotated[int, Option(min=1, max=10_000, help="How many hot keys and ranges to list.")] = 10,
    peer: PeerAddress = None,
    connection: Connection = CONNECTION,
    snapshot: SnapshotFolder = None,
    variant: VariantName = None,
    index: IndexFolder = None,
    channel: Channel = None,
    json: Json = False,
) -> int:
    """Find a ledger's hot keys, its goodput and rates, and what pipelining and sparse peers could gain."""
    from eovkit.forensics.advise import advise

    with progress("Validating") as on_progress:
        advice = advise(
            ledger_named(ledger, peer, connection),
            peers=peers,
            top=top,
            channel=channel,
            snapshot=snapshot,
            variant=variant,
            index=index,
            on_progress=on_progress,
        )
    if json:
        print_json(asdict(advice) | variant_field(variant))
    else:
        hot = [hot_spots("keys", advice.hot_keys), hot_spots("ranges", advice.hot_ranges)]
        sections = [advice_overview(advice), *hot, sizes_and_rates(advice), over_time(advice.periods)]
        sections += [side_by_side(advice.parallelism), sharing(advice.split), unread_lines(advice.unread)]
        say("\n\n".join("\n".join(lines) for lines in sections if lines))
    say_variant(variant, json)
    return ledger_status(finding=advice.damage, unchecked=advice.unread)


def advice_overview(advice: Advice) -> list[str]:
    valid = "with no recorded codes" if advice.goodput is None else f"{advice.goodput:.1%} valid"
    lines = [f"Channel {one_line(advice.channel)}: {plural(advice.transactions, 'transaction')}, {valid}"]
    if advice.unjudged:
        lines.append(f"Some recorded codes are taken on trust, because {one_line(advice.unjudged)}.")
    return [*lines, f"Damaged: {advice.damage}"] if advice.damage else lines


def hot_spots(what: str, spots: list[HotSpot]) -> list[str]:
    lines = [f"Hottest {what}", f"  {'Conflicts':>9} {'Reads':>8} {'Writes' if what == 'keys' else '':>8}"]
    for spot in spots:
        writes = "" if spot.writes is None else f"{spot.writes:,}"
        lines.append(
            f"  {spot.conflicts:>9,} {spot.reads:>8,} {writes:>8}   {one_line(spot.contract)} {spot.text}"
        )
        for one in spot.collisions:
            lines.append(
                f"{'':>34}{one.loser} {f'lost to {one.winner}' if one.winner else 'failed'}: {one.count:,}"
            )
    return lines if spots else []


def sizes_and_rates(advice: Advice) -> list[str]:
    if not (sizes := advice.block_sizes):
        return []
    lines = [f"Sizes of {plural(sizes.blocks, 'block')}, configs aside"]
    lines.append(f"  {'':<12} {'Least':>11} {'Median':>11} {'Mean':>13} {'Most':>11}")
    for name, one in (("Transactions", sizes.transactions), ("Bytes", sizes.bytes)):
        lines.append(f"  {name:<12} {one.least:>11,} {one.median:>11,} {one.mean:>13,.1f} {one.most:>11,}")
    if not (rates := advice.rates):
        return [*lines, "  There are no rates: the times that the clients claim do not span a second."]
    each = {"blocks": rates.blocks_per_second, "transactions": rates.transactions_per_second}
    lines += ["", f"Rates over {plural(rates.seconds, 'second')}, by the times that the clients claim"]
    for name, rate in (each | {"valid ones": rates.valid_per_second, "bytes": rates.bytes_per_second}).items():
        lines += [] if rate is None else [f"  {rate_text(rate):>12} {name} a second"]
    return lines


def rate_text(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"


def over_time(periods: list[Period]) -> list[str]:
    lines = [
        "Goodput over time",
        f"  {'Blocks':<19} {'From':<20} {'Transactions':>12} {'A second':>9} {'Valid':>7}",
    ]
    for period in periods:
        share = "" if period.goodput is None else f"{period.goodput:>7.1%} {'█' * round(period.goodput * _BAR)}"
        blocks = f"{period.first_block} to {period.last_block}"
        rate = "" if period.transactions_per_second is None else rate_text(period.transactions_per_second)
        lines.append(
            f"  {blocks:<19} {period.time or '':<20} {period.transactions:>12,} {rate:>9} {share}".rstrip()
        )
    return lines


def side_by_side(found: Parallelism) -> list[str]:
    from eovkit.validation.pipeline import DEFAULT_WINDOW

    return [
        "Parallelism, if each transaction takes one step and workers are plenty",
        f"  The critical path goes from {found.first} to {found.last}, and is {found.critical_path:,} long.",
        *(f"    {plural(edges, 'edge')} on {key}" for key, edges in found.keys.items()),
        f"  {found.per_block:>8,.1f} transactions a step, one block at a time",
        f"  {found.pipelined:>8,.1f} pipelined across blocks, with a window of {DEFAULT_WINDOW}",
        f"  {found.unlimited:>8,.1f} with no window",
    ]


def sharing(split: Split) -> list[str]:
    lines = [
        f"A split over {plural(len(split.peers), 'sparse peer')}",
        f"  {'Peer':<8} {'Transactions':>12} {'Of all':>7}",
    ]
    for peer in split.peers:
        held = shorten(", ".join(map(one_line, peer.contracts)), 200) or "no contract"
        lines.append(f"  {peer.name:<8} {peer.transactions:>12,} {peer.share:>7.1%}   {held}")
    crossing = f"{split.cross_peer_share:.1%} of the transactions need several peers' votes."
    return [*lines, f"  The balance is {split.balance:.2f}, where 1 is even. {crossing}"]
