"""The rule that gives each claim its outcome. docs/reference/studies.md states it in words."""

from collections.abc import Sequence
from math import exp, inf, isfinite, log, nan, sqrt
from statistics import fmean, stdev
from typing import NamedTuple

from scipy.special import stdtrit

from eovkit.studies.results import Outcome
from eovkit.studies.study import Claim, Stated

TOLERANCE, LEAST_CHANGE, CONFIDENCE = 0.2, 0.01, 0.95


class Estimate(NamedTuple):
    mean: float
    interval: tuple[float, float] | None
    """None, unless there are two values or more."""


def estimate(values: Sequence[float]) -> Estimate:
    """Student's interval. Positive values are taken on a log scale, so that A over B is judged as B over A is."""
    if not all(map(isfinite, values)):
        return Estimate(nan, None)
    if min(values) == max(values):
        return Estimate(values[0], (values[0], values[0]) if len(values) > 1 else None)
    positive = min(values) > 0
    scaled, back = ([*map(log, values)], exp) if positive else (values, float)
    margin = float(stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2)) * stdev(scaled) / sqrt(len(values))
    mean = fmean(scaled)
    return Estimate(back(mean), (back(mean - margin), back(mean + margin)))


def band_of(stated: Stated) -> tuple[float, float]:
    """The values that bear a claim out."""
    if isinstance(stated, str):
        return (1 + LEAST_CHANGE, inf) if stated == "rises" else (-inf, 1 - LEAST_CHANGE)
    low, high = stated if isinstance(stated, tuple) else (stated, stated)
    return low * (1 - TOLERANCE), high * (1 + TOLERANCE)


def judge(claim: Claim, found: Estimate, unfit: str = "") -> tuple[Outcome | None, str]:
    """The outcome, and why if it is inconclusive. `unfit` says why this run can decide nothing."""
    if claim.paper is None:
        return None, ""
    if unfit or not found.interval:
        return "inconclusive", unfit or "A run gave no figure."
    if claim.basis == "other hardware":
        return "inconclusive", "It is a rate on other hardware."
    (low, high), (least, most) = found.interval, band_of(claim.paper)
    inside = least <= low and high <= most
    if claim.basis == "fitted":
        return ("calibrated", "") if inside else ("inconclusive", "The model was fitted to it, and misses it.")
    if inside:
        return "reproduced", ""
    if high < least or low > most:
        return "refuted", ""
    return "inconclusive", "The interval crosses a bound."
