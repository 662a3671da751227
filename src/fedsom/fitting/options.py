"""The options of a fit: one checked value, which `fit`, `tune` and the sites all read."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from fedsom.base.errors import FedsomError, check_choice, check_count
from fedsom.base.matrices import generator
from fedsom.encoders.registry import encoder_names
from fedsom.model.pipeline import FeaturePipeline
from fedsom.model.state import AtlasState
from fedsom.som.settings import MapSettings
from fedsom.tables.table import Table, as_table

MAX_NODES = 40_000  # the hierarchy, the paths and the explorer all hold something for each node
MAX_WEIGHTS = 30_000_000  # nodes x encoded columns; training holds several copies of them in float64
_MAX_SITES = 100_000  # each is trained in turn, so more is surely a mistake
_MAX_AUTOMATIC_SIDE = 30  # by the number of rows alone; the map stage makes it larger where the groups ask for it
_OPTION_TABLES = ("encoder_options", "map_options", "site_options")


@dataclass(frozen=True)
class FitOptions:
    """See `Atlas` for the meaning of each. None stands for an option that was not given."""

    encoder: Any = "auto"
    shape: Any = "auto"
    n_clusters: int | str = "auto"
    seed: int = 0
    image_shape: tuple[int, ...] = ()
    encoder_options: dict[str, Any] = field(default_factory=dict)
    map_options: dict[str, Any] = field(default_factory=dict)
    like: FeaturePipeline | None = None
    n_sites: int | None = None
    site_options: dict[str, Any] = field(default_factory=dict)  # never holds min_count
    keep_rows: bool = True
    min_count: int | None = None
    public_rows: bool = False
    epsilon: float | None = None
    noise: bool = True
    unit: str | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        if self.encoder is not None and not hasattr(self.encoder, "fit"):
            check_choice("encoder", self.encoder, ("auto", *encoder_names()))
        if self.n_clusters != "auto":
            check_count("The number of clusters", self.n_clusters)
        check_count("The seed", self.seed, low=0, high=2**32 - 1)
        if self.n_sites is not None:
            check_count("The number of sites", self.n_sites, high=_MAX_SITES)
        if self.min_count is not None:
            check_count("min_count", self.min_count)
        if self.like is not None and (self.encoder != "auto" or self.encoder_options):
            raise FedsomError("A map like another takes that one's encoder. Leave the encoder out.")
        self.settings(n_rows=1)

    @classmethod
    def from_parameters(cls, parameters: Mapping[str, Any]) -> "FitOptions":
        """From the parameters of `Atlas`, where `like` is a fitted atlas and `random_state` any of scikit-learn's."""
        given = dict(parameters)
        for name in _OPTION_TABLES:
            given[name] = dict(given.get(name) or {})
        among_site_options = given["site_options"].pop("min_count", None)
        if given.get("min_count") is None:
            given["min_count"] = among_site_options
        if given.get("like") is not None:
            given["like"] = given["like"].state_.pipeline
        image_shape = given.get("image_shape")
        if image_shape is None:
            image_shape = getattr(given.get("encoder"), "image_shape", None)
        given["image_shape"] = image_sides(image_shape)
        given["seed"] = _seed(given.pop("random_state", 0))
        return cls(**given)

    def to_json(self) -> str:
        """The parameters of `Atlas` that differ from the defaults and are plain values, for a map to remember.

        The device belongs to a machine and not to the map.
        """
        defaults = FitOptions()
        parameters = {}
        for option in fields(self):
            value = _plain(getattr(self, option.name))
            if option.name != "device" and value is not None and value != _plain(getattr(defaults, option.name)):
                parameters[option.name] = value
        parameters["random_state"] = parameters.pop("seed", defaults.seed)  # always, as a sign that these are all
        return json.dumps(parameters)

    @property
    def init(self) -> Any:
        """How the map's weights start: "pca", "sample" or an array."""
        return self.map_options.get("init", "pca")

    def settings(self, n_rows: int, width: int = 1) -> MapSettings:
        """How a map of this many distinct rows of this encoded width is trained."""
        map_options = {name: value for name, value in self.map_options.items() if name != "init"}
        try:
            settings = MapSettings.from_options(self._map_shape(n_rows), **map_options)
        except FedsomError:
            raise
        except (TypeError, ValueError) as error:
            raise FedsomError(f"The map's options are wrong: {error}. They are those of SOM.") from error
        n_nodes = settings.lattice.size
        check_count("The number of nodes", n_nodes, high=MAX_NODES)
        if n_nodes * width > MAX_WEIGHTS:
            raise FedsomError(
                f"{n_nodes:,} nodes of {width:,} columns each are more than the limit of "
                f"{MAX_WEIGHTS:,} weights. Use a smaller --shape, or --encoder pca."
            )
        return settings

    @property
    def has_automatic_shape(self) -> bool:
        return isinstance(self.shape, str) and self.shape == "auto"

    def _map_shape(self, n_rows: int) -> Any:
        if not self.has_automatic_shape:
            return parse_shape(self.shape) if isinstance(self.shape, str) else self.shape
        n_nodes = 5 * math.sqrt(n_rows)  # Vesanto's rule, which leaves a node enough rows to describe
        side = min(_MAX_AUTOMATIC_SIDE, max(2, round(math.sqrt(n_nodes))))
        if self.map_options.get("wrap"):
            side += side % 2  # a hexagonal lattice wraps only at an even size
        return side, side


def remembered_parameters(state: AtlasState) -> dict[str, Any]:
    """The parameters of `Atlas` that the state was fitted with; in format 1, those that describe it."""
    parameters: dict[str, Any] = json.loads(state.parameters)
    if "random_state" not in parameters:
        described = {
            "encoder": state.pipeline.name,
            "shape": state.node_map.lattice.shape,
            "n_clusters": state.n_clusters,
            "image_shape": state.pipeline.schema.image_shape or None,
            "keep_rows": state.prototypes is None,
        }
        parameters = described | parameters
    return {name: tuple(value) if isinstance(value, list) else value for name, value in parameters.items()}


def parse_shape(text: str) -> tuple[int, ...]:
    """The sides of a shape that is written like 20x20."""
    sides = text.lower().replace("\N{MULTIPLICATION SIGN}", "x").replace(",", "x").split("x")
    if not all(side.strip().isdecimal() and len(side) < 12 for side in sides):
        raise FedsomError(f"A shape is written like 20x20 or 8x8x8; got {text!r}.")
    return tuple(map(int, sides))


def image_sides(image_shape: Any) -> tuple[int, ...]:
    """From text, a sequence or an array; none for None."""
    if image_shape is None:
        return ()
    return parse_shape(image_shape) if isinstance(image_shape, str) else tuple(np.ravel(image_shape).tolist())


def table_of_images(source: Any, image_shape: Any) -> Table:
    """The table, read as images of this shape if there is one."""
    table = as_table(source)
    sides = image_sides(image_shape)
    return replace(table, options=replace(table.options, image_shape=sides)) if sides else table


def _seed(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(generator(random_state).integers(2**31))


def _plain(value: Any) -> Any:
    """A value as JSON holds it. None for an object, and for a matrix, which could hold rows."""
    if isinstance(value, dict):
        return {name: plain for name, item in value.items() if (plain := _plain(item)) is not None}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if value.ndim <= 1 else None
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if isinstance(value, str | int | float) else None
