"""What an encoder is to the rest of fedsom: an entry, which is given rows and options and returns a model."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias

from fedsom.base.matrices import Floats, Indices, Matrix
from fedsom.encoders.option_types import OptionTypes, option_types_of
from fedsom.tables.schema import Schema

Options: TypeAlias = Mapping[str, Any]


class Model(Protocol):
    """A fitted encoder. To be saved it must be a frozen dataclass of plain values and arrays."""

    @property
    def holds_rows(self) -> bool:
        """Whether training rows can be read from it."""

    def transform(self, rows: Matrix) -> Matrix:
        """The encoded rows, as float32. A row gets the same encoding whatever its batch."""


class RowHoldingModel(Model, Protocol):
    """A model whose `holds_rows` is true."""

    def without_rows(self, rows: Matrix) -> Model:
        """The model with these training rows forgotten."""


class FittedEncoder(NamedTuple):
    model: Model | None  # None leaves rows as they are
    encoded: Matrix  # (rows, encoded columns) of the training rows


@dataclass(frozen=True)
class EncoderInput:
    """What an encoder learns from. It is given labels, sites and weights only if its entry says that it uses them."""

    schema: Schema
    rows: Matrix  # (rows, features), all different
    seed: Any  # anything that scikit-learn takes as `random_state`
    labels: Indices | None = None  # (rows,) codes, or -1 for no label
    sites: Indices | None = None  # (rows,) None if the rows are in one place
    weights: Floats | None = None  # (rows,) each row's copies in the table; None for one each
    may_hold_rows: bool = True
    min_count: int | None = None  # the fewest rows behind anything that a site shares; None if not given
    device: str = "cpu"

    def with_category_ranges(self, options: Options) -> dict[str, Any]:
        """The options, with `categorical=True` replaced by the ranges of the schema's one-hot columns."""
        if options.get("categorical") is not True:
            return dict(options)
        return {**options, "categorical": tuple(self.schema.category_ranges.values())}


@dataclass(frozen=True)
class IntRange:
    low: int
    high: int
    step: int = 1
    log: bool = False


@dataclass(frozen=True)
class FloatRange:
    low: float
    high: float
    step: float | None = None
    log: bool = False


@dataclass(frozen=True)
class OneOf:
    choices: Sequence[bool | str]


SearchSpace: TypeAlias = dict[str, IntRange | FloatRange | OneOf]


class EncoderEntry(ABC):
    """All that fedsom knows of one encoder.

    Every entry may be imported just to open a saved map. So classes are named as "module:Class", and methods import
    what is slow to load.
    """

    model_class: ClassVar[str | None] = None  # what `fit` returns, and a file may therefore hold
    transformer_class: ClassVar[str | None] = None  # its scikit-learn form, which may be given in place of its name
    needs_module: ClassVar[str | None] = None  # an optional dependency, installed by the extra of the encoder's name
    needs_images: ClassVar[bool] = False
    uses_labels: ClassVar[bool] = False
    uses_sites: ClassVar[bool] = False  # each site trains it on its own rows
    uses_weights: ClassVar[bool] = False
    holds_rows: ClassVar[bool] = False  # under its default options

    @abstractmethod
    def fit(self, given: EncoderInput, options: Options) -> FittedEncoder:
        """Learn the model. The names of `options` have been checked; their values have not."""

    def option_types(self) -> OptionTypes:
        """The types that each option may have in a config file. By default, those of the transformer's parameters."""
        if self.transformer_class is None:
            return {}
        return option_types_of(pkgutil.resolve_name(self.transformer_class).__init__)

    def fits_means(self, options: Options) -> bool:
        """Whether it can be fitted to the means that sites share, in place of rows."""
        return False

    def search_space(self, schema: Schema) -> SearchSpace:
        """The options that `tune` may vary, and their ranges."""
        return {}


def axes_range(schema: Schema) -> IntRange:
    """How many axes of a linear map are worth a trial. Beyond 128, a map gets slower and no better."""
    return IntRange(min(2, schema.width), min(128, schema.width), log=True)
