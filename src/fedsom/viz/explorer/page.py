"""The explorer: one HTML page that holds its script, its style and its data. Only a served one may ask for more."""

import base64
import hashlib
import html
from dataclasses import dataclass
from importlib import resources
from string import Template

from fedsom.base.display import printable
from fedsom.base.matrices import Floats
from fedsom.viz.cuts import Cut
from fedsom.viz.explanations import ShownDifference
from fedsom.viz.explorer.packing import pack
from fedsom.viz.new_rows import NewRowsLayer
from fedsom.viz.palette import COLORS, RAMP
from fedsom.viz.pixels import Pictures
from fedsom.viz.route_graph import RouteGraph
from fedsom.viz.row_lists import Listing
from fedsom.viz.scene import N_BARS, Distributions, DrawnGraph, Mix

_SCRIPTS = (
    *("unpack", "dom", "format", "lookup", "listings", "estimates", "routes", "sources", "view"),
    *("colors", "legend", "shapes", "map", "widgets", "rows", "panels", "path_panel", "new_rows", "search", "app"),
)


@dataclass(frozen=True)
class Badge:
    """Which kind of page this is."""

    text: str
    meaning: str
    is_shareable: bool = False


@dataclass(frozen=True)
class Sharing:
    """On which terms a map's figures were shared."""

    terms: tuple[str, ...]
    count_variances: Floats | None  # (nodes,) of the error in each one's count; a map of format 1 does not say


@dataclass(frozen=True)
class Content:
    """All that a page knows."""

    title: str
    summary: str
    badge: Badge
    notes: tuple[str, ...]  # on what was left out
    trust: tuple[str, ...]
    sharing: Sharing | None
    graph: DrawnGraph
    cuts: dict[int, Cut]
    n_clusters: int
    count_note: str | None  # what the data say of the number of clusters
    explanations: dict[str, tuple[ShownDifference, ...]]  # by `cluster_key`
    labels: Mix | None
    mixes: tuple[Mix, ...]  # other things to colour by
    u_matrix: Floats
    columns: Distributions
    absent_columns: tuple[tuple[str, str], ...]  # the table's other columns, each with why it is not among them
    node_pictures: Pictures | None
    held_counts: Floats  # (nodes,) the rows that the map holds by name
    members: Listing | None = None
    routes: RouteGraph | None = None
    new_rows: NewRowsLayer | None = None
    served_version: str | None = None  # of the map that the service shows; None for a page that stands alone


@dataclass(frozen=True, repr=False)
class Page:
    """A finished explorer. It shows in a notebook, in a frame that keeps the two apart."""

    html: str

    def __repr__(self) -> str:
        return f"<fedsom explorer, {len(self.html) / 1e6:.1f} MB>"

    def _repr_html_(self) -> str:
        return (
            '<iframe title="fedsom explorer" sandbox="allow-scripts allow-downloads" '
            f'style="width:100%;height:780px;border:1px solid #8884" srcdoc="{html.escape(self.html)}"></iframe>'
        )


def render(content: Content) -> Page:
    """The page. Its policy lets only its own script run."""
    script = '"use strict";\n' + "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    text = Template(_asset("page.html")).substitute(
        title=html.escape(printable(content.title)),
        summary=html.escape(printable(content.summary)),
        badge=html.escape(content.badge.text),
        style=_asset("style.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        connect="'none'" if content.served_version is None else "'self'",
        data=pack(vars(content) | {"colors": COLORS, "ramp": RAMP, "n_bars": N_BARS}),
    )
    return Page(text)


def _asset(name: str) -> str:
    return (resources.files("fedsom.viz.explorer") / name).read_text("utf-8")
