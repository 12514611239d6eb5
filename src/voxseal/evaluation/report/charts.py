"""Drawing a chart as SVG."""

import io

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from voxseal.arrays import Doubles
from voxseal.distributions import normal_cdf, normal_quantile
from voxseal.evaluation.report.content import Chart, Series

# Okabe and Ito's colours, which people with colour blindness can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DET_PER_CENT = (1e-5, 1e-4, 0.001, 0.01, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 40, 60, 80, 90, 99)
_FEWEST_TICKS, _MOST_TICKS = 4, 9
_USEFUL_FMR, _EERS_SHOWN = 20, 3
_DET_MARGIN = 0.1  # In standard deviations.


def draw(chart: Chart) -> bytes:
    with matplotlib.rc_context({"text.parse_math": False, "svg.hashsalt": "voxseal"}):
        figure = Figure(figsize=(5.6, 5.2 if chart.det else 3.8), layout="constrained")
        axes = figure.subplots()
        lines = [
            _plot(axes, series, _COLOURS[at % len(_COLOURS)])
            for at, series in enumerate(chart.series)
        ]
        if chart.det:
            _det_axes(axes, chart)
        else:
            _linear_axes(axes, chart)
        axes.set(xlabel=chart.x_label, ylabel=chart.y_label, axisbelow=True)
        axes.grid(color="#e4e7eb")
        axes.spines[["top", "right"]].set_visible(False)
        labels = [series.label for series in chart.series]
        columns = 3 if max(map(len, labels), default=0) < 20 else 2
        figure.legend(lines, labels, loc="outside lower center", ncols=columns, frameon=False)
        file = io.BytesIO()
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue()


def _plot(axes: Axes, series: Series, colour: str) -> Artist:
    if series.style == "area":
        return axes.stairs(series.y, series.x, fill=True, alpha=0.55, color=colour)
    pattern = {"line": "-", "dashed": "--", "points": "o-"}[series.style]
    return axes.plot(series.x, series.y, pattern, color=colour, linewidth=1.6, markersize=4.5)[0]


def _linear_axes(axes: Axes, chart: Chart) -> None:
    """Matplotlib pads the data's range, which would show shares below 0 and above 100%."""
    values = np.hstack([[], *(series.y for series in chart.series)])
    values = values[np.isfinite(values)]
    if not (values >= 0).all():
        return
    bottom, top = axes.get_ylim() if values.any() else (0, 1)
    if "%" in chart.y_label and (values <= 100).all():
        top = min(top, 100)
    axes.set_ylim(max(bottom, 0), top)
    for line in axes.lines:
        line.set(clip_on=False, zorder=3)  # So that a line along an edge can be seen.


def _det_axes(axes: Axes, chart: Chart) -> None:
    scale = (lambda rate: normal_quantile(np.clip(rate, 1e-9, 1 - 1e-9)), normal_cdf)
    axes.set_xscale("function", functions=scale)
    axes.set_yscale("function", functions=scale)
    axes.plot([1e-9, 0.999], [1e-9, 0.999], ":", color="#9aa3ad", linewidth=1)
    x, y = (100 * np.hstack([[], *(getattr(s, axis) for s in chart.series)]) for axis in "xy")
    # One odd genuine trial carries a curve to any FMR, and nobody works far beyond the EER.
    most = max(_USEFUL_FMR, _EERS_SHOWN * np.minimum(x, y).max(initial=0))
    x, y = np.minimum(x, most), y[x <= most]
    for axis, set_limits, rates in ((axes.xaxis, axes.set_xlim, x), (axes.yaxis, axes.set_ylim, y)):
        ticks, ends = _det_range(rates)
        axis.set_ticks(ticks / 100, [np.format_float_positional(t, trim="-") for t in ticks])
        set_limits(*normal_cdf(normal_quantile(ends / 100) + np.array([-1, 1]) * _DET_MARGIN))


def _det_range(rates: Doubles) -> tuple[Doubles, Doubles]:
    """The ticks and the two ends of an axis that holds `rates`, all in per cent."""
    ticks, rates = np.array(_DET_PER_CENT), rates[(rates > 0) & (rates < 100)]
    low, high = (rates.min(), rates.max()) if len(rates) else (1, _USEFUL_FMR)
    first = min(max(int(ticks.searchsorted(low, "right")) - 1, 0), len(ticks) - 2)
    ticks = ticks[first : max(int(ticks.searchsorted(high)), first + 1) + 1]
    ends = np.array([low if len(ticks) > _FEWEST_TICKS else ticks[0], ticks[-1]])
    crowded = np.isin(ticks, (0.2, 0.5, 2, 10, 90)) & (len(ticks) > _MOST_TICKS)
    crowded[-1] = False
    return ticks[~crowded], ends
