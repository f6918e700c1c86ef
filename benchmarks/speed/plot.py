"""The headline comparisons as one small picture."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

OURS, THEIRS, INK = "#0b7285", "#ced4da", "#343a40"
PANELS = (
    ("live", "cpu_ms_per_frame", "Four live, busy cameras", "CPU ms per frame", "{:.1f}"),
    ("pets", "cpu_ms_per_frame", "PETS replay", "CPU ms per frame", "{:.1f}"),
    ("still", "percent_of_core", "A still 1080p camera", "share of a core", "{:.1f}%"),
)
LONGEST_BAR = 2.5  # times the second longest; a longer one is cut short, or it would hide the rest
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "edged",  # the same figures give the same file
    "font.family": "sans-serif",
    "font.size": 9.5,
    "text.color": INK,
    "ytick.color": INK,
}


def draw(figures: dict[str, dict[str, Any]], path: Path) -> None:
    panels = [panel for panel in PANELS if panel[0] in figures]
    if not panels:
        return
    with rc_context(STYLE):
        figure = Figure(figsize=(3.3 * len(panels), 1.9), layout="constrained")
        (row,) = figure.subplots(1, len(panels), squeeze=False)
        for axes, (name, key, title, unit, label) in zip(row, panels, strict=True):
            _draw_bars(axes, figures[name][key], label)
            axes.set_title(title, loc="left", fontweight="bold", fontsize=11, pad=18)
            axes.text(0, 1.05, unit, transform=axes.transAxes, color="#868e96")
        figure.savefig(path, metadata={"Date": None})


def _draw_bars(axes: Axes, values: dict[str, float], label: str) -> None:
    limit = LONGEST_BAR * sorted(values.values())[-2]
    lengths = [min(value, limit) for value in values.values()]
    colours = [OURS if name.startswith("edged") else THEIRS for name in values]
    bars = axes.barh(list(values), lengths, height=0.66, color=colours)
    axes.bar_label(bars, [label.format(value) for value in values.values()], padding=4)
    for position, value in enumerate(values.values()):
        if value > limit:
            for x in (0.84 * limit, 0.88 * limit):
                cut = (x, x + 0.04 * limit), (position + 0.4, position - 0.4)
                axes.plot(*cut, color="white", linewidth=2)
    axes.set(xticks=[], xlim=(0, 1.3 * max(lengths)), ylim=(len(values) - 0.5, -0.5))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
