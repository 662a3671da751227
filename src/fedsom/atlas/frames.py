"""Answers as pandas frames."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from fedsom.base.matrices import Array
from fedsom.tables.categorical import Categorical
from fedsom.tables.csv_output import Columns

if TYPE_CHECKING:
    import pandas as pd

_NULLABLE = {"int": "Int64", "bool": "boolean", "float": "float64"}


def to_frame(batches: Iterable[Columns], like: Any = None) -> "pd.DataFrame":
    """The lines of an answer. If it has one for each row of the pandas frame `like`, it takes that frame's index."""
    import pandas as pd

    frames = [pd.DataFrame({name: _values(column) for name, column in batch.items()}) for batch in batches]
    frame = frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True).infer_objects()
    if isinstance(like, pd.DataFrame) and len(like) == len(frame):
        frame.index = like.index
    return frame


def _values(column: Array | Categorical) -> Any:
    """Of the type that was given. With blanks, that takes one of pandas' nullable types."""
    import pandas as pd

    if not isinstance(column, Categorical):
        return pd.Series(column).infer_objects() if column.dtype == object else column
    values = column.typed_values()
    if column.value_type == "text":
        return values
    if (column.codes < 0).any():
        return pd.array(values, _NULLABLE[column.value_type])
    return pd.Series(values).infer_objects()
