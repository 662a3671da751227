"""The options of a fit."""

import math
from dataclasses import dataclass, field
from typing import Any

from fedsom.atlas.space import Space
from fedsom.base.errors import FedsomError, check_choice, check_count
from fedsom.som.settings import MapSettings

ENCODERS = ("auto", "none", "pca", "umap", "image", "neural", "spml")
MOST_NODES, MOST_WEIGHTS = 40_000, 30_000_000
_LONGEST_AUTOMATIC_SIDE = 30


@dataclass(frozen=True)
class Recipe:
    """See `Atlas` for the meaning of each."""

    encoder: Any = "auto"
    shape: Any = "auto"
    n_clusters: int | str = "auto"
    seed: int = 0
    encoder_options: dict[str, Any] = field(default_factory=dict)
    map_options: dict[str, Any] = field(default_factory=dict)
    like: Space | None = None
    n_sites: int | None = None
    site_options: dict[str, Any] = field(default_factory=dict)
    keep_rows: bool = True
    min_count: int = 5
    public_rows: bool = False

    def __post_init__(self) -> None:
        if self.encoder is not None and not hasattr(self.encoder, "fit"):
            check_choice("encoder", self.encoder, ENCODERS)
        if self.n_clusters != "auto":
            check_count("The number of clusters", self.n_clusters)
        check_count("The seed", self.seed, low=0, high=2**32 - 1)
        check_count("The number of sites", 1 if self.n_sites is None else self.n_sites, high=100_000)
        check_count("min_count", self.min_count)
        if self.like is not None and (self.encoder != "auto" or self.encoder_options):
            raise FedsomError("A map like another takes that one's encoder. Leave the encoder out.")
        self.settings(1)

    def settings(self, n_rows: int, width: int = 1) -> MapSettings:
        """The automatic shape has about 5 sqrt(rows) nodes, which leaves a node enough rows to describe."""
        shape = self.shape
        if isinstance(shape, str) and shape == "auto":
            side = min(_LONGEST_AUTOMATIC_SIDE, max(2, round(math.sqrt(5 * math.sqrt(n_rows)))))
            shape = (side + side % 2 * bool(self.map_options.get("wrap")),) * 2
        elif isinstance(shape, str):
            shape = parse_shape(shape)
        try:
            settings = MapSettings.from_options(shape, **{k: v for k, v in self.map_options.items() if k != "init"})
        except FedsomError:
            raise
        except (TypeError, ValueError) as error:
            raise FedsomError(f"The map's options are wrong: {error}. They are those of SOM.") from error
        check_count("The number of nodes", settings.lattice.size, high=MOST_NODES)
        if settings.lattice.size * width > MOST_WEIGHTS:
            raise FedsomError(
                f"{settings.lattice.size:,} nodes of {width:,} columns each are more than the limit of "
                f"{MOST_WEIGHTS:,} weights. Use a smaller --shape, or --encoder pca."
            )
        return settings


def parse_shape(text: str) -> tuple[int, ...]:
    sides = text.lower().replace("\N{MULTIPLICATION SIGN}", "x").replace(",", "x").split("x")
    if not all(side.strip().isdecimal() and len(side) < 12 for side in sides):
        raise FedsomError(f"A shape is written like 20x20 or 8x8x8; got {text!r}.")
    return tuple(map(int, sides))
