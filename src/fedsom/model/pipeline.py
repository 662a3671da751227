"""The space that a map lives in. Two maps can be compared or glued only if they share one."""

from dataclasses import dataclass, replace
from typing import cast

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Matrix
from fedsom.encoders.foreign import ForeignModel, needs_labels
from fedsom.encoders.interface import RowHoldingModel
from fedsom.encoders.registry import StoredModel, encoder_entry, encoder_names
from fedsom.tables.schema import Schema

__all__ = ["FeaturePipeline", "ForeignModel"]


@dataclass(frozen=True)
class FeaturePipeline:
    """The schema, which turns a table into features, and the encoder, which turns those into the map's space."""

    schema: Schema
    name: str = "none"  # of the encoder
    encoder: StoredModel | None = None
    from_shared: bool = False  # made only from what a site may share, so that it reveals no row

    def encode(self, rows: Matrix) -> Matrix:
        return rows if self.encoder is None else self.encoder.transform(rows)

    @property
    def holds_rows(self) -> bool:
        return self.encoder is not None and self.encoder.holds_rows

    @property
    def uses_labels(self) -> bool:
        """Whether the encoder learnt from labels, which makes any score of its training rows too high."""
        if isinstance(self.encoder, ForeignModel):
            return needs_labels(self.encoder.transformer)
        return self.name in encoder_names() and encoder_entry(self.name).uses_labels

    def without_rows(self, rows: Matrix) -> "FeaturePipeline":
        """The pipeline with these training rows forgotten. Someone else's transformer cannot be made to forget."""
        if not self.holds_rows or isinstance(self.encoder, ForeignModel):
            return self
        return replace(self, encoder=cast(RowHoldingModel, self.encoder).without_rows(rows))

    def check_storable(self) -> None:
        if isinstance(self.encoder, ForeignModel):
            raise FedsomError(
                f"This atlas cannot be saved: its encoder, {self.name}, is not fedsom's, and only pickle could "
                "store it. Use one of fedsom's encoders, or transform the rows first and fit with encoder=None."
            )
