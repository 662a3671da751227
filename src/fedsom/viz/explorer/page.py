"""The explorer: one HTML page that holds its script, its style and its data, and may load nothing."""

import base64
import dataclasses
import hashlib
import html
import json
import zlib
from dataclasses import dataclass
from importlib import resources
from string import Template
from typing import Any

import numpy as np
from scipy import sparse

from fedsom.base.display import printable
from fedsom.base.matrices import Array
from fedsom.viz.cuts import Cut
from fedsom.viz.palette import COLORS, RAMP
from fedsom.viz.scene import N_BARS, Columns, Ground, Listing, Mix, NewRowsLayer, Pictures, Routes

_SCRIPTS = ("unpack", "format", "lookup", "colors", "map", "widgets", "panels", "arrivals", "search", "app")
_WHOLE_TYPES = (np.uint8, np.int8, np.uint16, np.int16, np.int32)


@dataclass(frozen=True)
class Content:
    """All that a page knows."""

    title: str
    summary: str
    privacy: str  # which kind of page this is, in a few words
    is_shareable: bool
    notes: tuple[str, ...]  # what it holds, and what was left out
    trust: tuple[str, ...]
    ground: Ground
    cuts: dict[int, Cut]
    n_clusters: int
    labels: Mix | None
    mixes: tuple[Mix, ...]  # other things to colour by
    u_matrix: Array
    columns: Columns
    members: Listing | None
    routes: Routes | None
    pictures: Pictures | None  # of members or, without any, of nodes
    arrivals: NewRowsLayer | None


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
    def asset(name: str) -> str:
        return (resources.files("fedsom.viz.explorer") / name).read_text("utf-8")

    script = '"use strict";\n' + "\n".join(asset(f"{name}.js") for name in _SCRIPTS)
    return Page(
        Template(asset("page.html")).substitute(
            {name: html.escape(printable(getattr(content, name))) for name in ("title", "summary", "privacy")},
            style=asset("style.css"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            data=pack(vars(content) | {"colors": COLORS, "ramp": RAMP, "n_bars": N_BARS}),
        )
    )


def pack(value: Any) -> str:
    """Base64 of deflated bytes: the length of some JSON, that JSON, and the arrays that it points into.

    So no text from the table ever meets the HTML parser. `unpack.js` is the other half.
    """
    arrays = bytearray()

    def plain(part: Any) -> Any:
        if dataclasses.is_dataclass(part):
            return {field.name: getattr(part, field.name) for field in dataclasses.fields(part)}
        if isinstance(part, sparse.csr_array):
            return {"starts": part.indptr, "at": part.indices, "values": part.data}
        if isinstance(part, np.generic):
            return part.item()
        array = _narrowed(part)
        arrays.extend(bytes(-len(arrays) % 8) + array.astype(array.dtype.newbyteorder("<")).tobytes())
        return {"$array": [array.dtype.name, len(arrays) - array.nbytes, array.shape]}

    head = json.dumps(value, default=plain, separators=(",", ":"), allow_nan=False).encode()
    head += b" " * (-len(head) % 8)
    return base64.b64encode(zlib.compress(len(head).to_bytes(8, "little") + head + arrays, 4)).decode()


def _narrowed(array: Array) -> Array:
    """In the smallest type that holds it, with about seven digits for fractions."""
    if array.dtype.kind == "f" and not (np.isfinite(array).all() and (array == np.rint(array)).all()):
        return array.astype(np.float64 if (np.abs(array) > 1e38).any() else np.float32)
    low, high = array.min(initial=0), array.max(initial=0)
    fitting = (kind for kind in _WHOLE_TYPES if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max)
    return array.astype(next(fitting, np.float64))
