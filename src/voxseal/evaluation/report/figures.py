"""Figures as text and charts that claim no more than the trials behind them can show."""

import math
from collections.abc import Mapping

import numpy as np

from voxseal.evaluation.measuring.figures import System
from voxseal.evaluation.measuring.metrics import Estimate, TradeOff, lowest_rate
from voxseal.evaluation.report.content import Chart, Series

_BINS = 60


def rate_text(rate: Estimate | None, *, scale: float = 100, unit: str = "%") -> str:
    """The value and its interval. With no errors to count, only a bound."""
    if rate is None:
        return "too few trials"
    # Two significant digits for small rates.
    smallest = scale * (rate.value if rate.resolved else rate.high)
    digits = max(1, 1 - math.floor(math.log10(smallest))) if smallest > 0 else 1
    value, low, high = (f"{scale * each:.{digits}f}" for each in (rate.value, rate.low, rate.high))
    if rate.resolved:
        return f"{value}{unit} ({low} to {high})"
    return f"under {high}{unit}" if rate.value < 0.5 else f"over {low}{unit}"


def points_text(rate: Estimate, baseline: Estimate) -> str:
    """The paired difference of two rates, in percentage points."""
    if not (rate.resolved or baseline.resolved):
        return "too few errors"
    difference = rate - baseline
    value, low, high = (100 * x for x in (difference.value, difference.low, difference.high))
    return f"{value:+.2f} ({low:+.2f} to {high:+.2f})"


def per_cent(fraction: float) -> str:
    return f"{100 * fraction:g}%"


def size_text(bits: int, mask_bits: int) -> str:
    return f"{bits:,} + mask" if mask_bits else f"{bits:,}"


def det_chart(systems: Mapping[str, System]) -> Chart:
    """Each curve ends where its trials can no longer show the false match rate."""
    series = []
    for name, system in systems.items():
        curve = TradeOff.from_scores(system.genuine, system.impostor)
        shown = (curve.fmr >= lowest_rate(len(system.impostor))) & (curve.fnmr > 0)
        label = name if shown.any() else f"{name} (too few errors)"
        series.append(Series(label, curve.fmr[shown], curve.fnmr[shown]))
    return Chart(
        "Detection error trade-off (DET)",
        "False match rate (%)",
        "False non-match rate (%)",
        series,
        det=True,
    )


def distribution_chart(name: str, system: System, *, threshold: float | None = None) -> Chart:
    kinds = {"genuine": system.genuine[np.isfinite(system.genuine)], "impostor": system.impostor}
    edges = np.histogram_bin_edges(np.concatenate(list(kinds.values())), _BINS)
    shares = {kind: 100 * np.histogram(x, edges)[0] / max(1, len(x)) for kind, x in kinds.items()}
    series = [Series(kind, edges, share, "area") for kind, share in shares.items()]
    if threshold is not None:
        top = max(share.max() for share in shares.values())
        series.append(Series("store's threshold", [threshold] * 2, [0, top], "dashed"))
    return Chart(f"Scores: {name}", "Score", "Share of trials (%)", series)
