"""The style that all plots share, and how they become SVG for a notebook or the page."""

import io
import re
import warnings
from collections.abc import Sequence
from html import escape

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Each colour for a light and for a dark page. Plots are drawn in the light ones, which the page swaps through CSS.
COLOURS = {
    "card": ("#ffffff", "#191d24"),
    "ink": ("#1b2230", "#e7eaf0"),
    "muted": ("#5b6577", "#9ba5b6"),
    "line": ("#dfe3ea", "#303745"),
    "accent": ("#2459d6", "#7da6ff"),
    "right": ("#0b7a62", "#45c7a6"),
    "early": ("#c5341f", "#ff8a75"),
    "missed": ("#946200", "#e6b44c"),
    "violet": ("#8345c4", "#c29bf5"),
    "pink": ("#bd2f7c", "#f58cc3"),
}
COLOUR = {name: light for name, (light, _) in COLOURS.items()}
SIZE_INCHES = (5.4, 3.5)
LONGEST_LABEL = 28


class Chart(Figure):
    """A matplotlib figure that shows itself in Jupyter, with no need for pyplot."""

    def _repr_svg_(self) -> str:
        buffer = io.StringIO()
        # Text stays text, so it is the browser that needs a font for each script.
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            self.savefig(buffer, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
        return buffer.getvalue()[buffer.getvalue().index("<svg") :]


def new_chart(title: str, x_label: str, y_label: str) -> tuple[Chart, Axes]:
    chart = Chart(SIZE_INCHES, layout="constrained", facecolor=COLOUR["card"])
    chart.set_label(title)
    chart.suptitle(title, x=0.01, ha="left", color=COLOUR["ink"], size=11, weight="bold")
    axes = chart.add_subplot(facecolor=COLOUR["card"], axisbelow=True)
    axes.set_xlabel(x_label, color=COLOUR["muted"])
    axes.set_ylabel(y_label, color=COLOUR["muted"])
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(COLOUR["muted"])
    axes.tick_params(length=0, pad=5, labelcolor=COLOUR["muted"])
    axes.grid(axis="y", color=COLOUR["line"])
    return chart, axes


def add_legend(chart: Chart, entries: Sequence[tuple[Artist, str]]) -> None:
    """Add a legend whose names stay plain text. matplotlib would read "$" as a formula, and hide "_name"."""
    names = [name if len(name) <= LONGEST_LABEL else f"…{name[1 - LONGEST_LABEL :]}" for _, name in entries]
    legend = chart.legend(
        [artist for artist, _ in entries],
        ["name"] * len(names),
        loc="outside lower center",
        ncols=min(4, max(2, 64 // (5 + max(map(len, names))))),
        frameon=False,
        labelcolor=COLOUR["ink"],
        handlelength=1.5,
        columnspacing=1.2,
        handletextpad=0.5,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, parse_math=False)


def say_empty(chart: Chart, reason: str) -> Chart:
    chart.axes[0].set_axis_off()
    chart.text(0.5, 0.5, reason, ha="center", va="center", color=COLOUR["muted"])
    return chart


def inline_svg(chart: Chart) -> str:
    """The chart as SVG for a page that defines COLOURS as CSS variables. Unused ids would clash, and are dropped."""
    names = {light: f"var(--{name})" for name, light in COLOUR.items()}

    def themed(tag: re.Match[str]) -> str:
        plain = re.sub(r' id="[\w.]+_\d+"', "", tag[0])
        return re.sub(r"(?<=: )#[0-9a-f]{6}", lambda colour: names.get(colour[0], colour[0]), plain)

    svg = re.sub(r"<[^>]+>", themed, chart._repr_svg_())
    return svg.replace("<svg", f'<svg role="img" aria-label="{escape(str(chart.get_label()))}"', 1)
