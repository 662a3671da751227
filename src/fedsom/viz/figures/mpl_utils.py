"""What the figures share: their axes, legends, and text that stays text."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from matplotlib import pyplot, rcParams
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.text import Text

from fedsom.base.display import printable
from fedsom.base.errors import check_choice
from fedsom.base.files import atomic_write
from fedsom.base.progress import log
from fedsom.viz.palette import COLORS, OTHER

SOFT = "#7a828e"  # for captions: readable on both light and dark


def axes_or_new(ax: Axes | None, width: float, height: float) -> Axes:
    """The caller's axes, or those of a new figure of this many inches."""
    if ax is None:
        ax = pyplot.figure(figsize=(width, height), layout="constrained").add_subplot()
    return ax


def save_figure(draw: Callable[[], Axes], path: Path, dpi: int) -> None:
    """Draw without a display, and write the format that the name ends in."""
    check_choice("The ending of the figure's name", path.suffix.lower(), (".png", ".pdf", ".svg"))
    pyplot.switch_backend("agg")
    figure = draw().figure.figure
    with warnings.catch_warnings(record=True) as caught, atomic_write(path) as file:
        warnings.filterwarnings("always", "Glyph")
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=dpi, bbox_inches="tight")
    pyplot.close(figure)
    if any("Glyph" in str(warning.message) for warning in caught):
        log.warning("The font lacks some letters, which show as boxes. Set font.family in your matplotlibrc.")


def ink() -> Any:
    """The style's colour of text, so that figures follow a dark style too."""
    return rcParams["text.color"]


def paper() -> Any:
    """The style's background."""
    return rcParams["axes.facecolor"]


def level_color(level: int) -> str:
    """The colour of a level, by its rank."""
    return COLORS[level] if level < len(COLORS) else OTHER


def literal(text: Text, words: object, max_length: int = 32) -> Text:
    """Set words from the table. Matplotlib would read `$x^$` as broken mathematics, or hand it to LaTeX."""
    text.set(text=printable(str(words), max_length), parse_math=False, usetex=False)
    return text


def add_legend(ax: Axes, title: str, entries: Sequence[tuple[str, str]]) -> None:
    """To the right of the axes, from (name, colour) pairs."""
    handles = [Line2D([], [], marker="o", markersize=7, linestyle="", color=color) for _, color in entries]
    legend = ax.legend(
        handles,
        ["-"] * len(entries),  # a name that starts with an underscore would be dropped
        title="-",
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        borderaxespad=0,
        handletextpad=0.2,
        frameon=False,
        alignment="left",
        fontsize=9,
        title_fontproperties={"size": 9, "weight": "bold"},
    )
    literal(legend.get_title(), title)
    for text, (name, _) in zip(legend.get_texts(), entries, strict=True):
        literal(text, name, 44)
