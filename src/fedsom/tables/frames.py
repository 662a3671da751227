"""Chunks as a pandas frame."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from fedsom.base.matrices import dense, stack
from fedsom.tables.categorical import Categorical
from fedsom.tables.chunk import Chunk
from fedsom.tables.options import Reading

if TYPE_CHECKING:
    import pandas as pd


def to_frame(chunks: list[Chunk], columns: Sequence[str] | None, reading: Reading) -> "pd.DataFrame":
    """These columns, or all. A column with any word in it, or that names rows, is text."""
    import pandas as pd

    names = tuple(columns or dict.fromkeys(name for chunk in chunks for name in chunk.columns))
    if not chunks:
        return pd.DataFrame(np.empty((0, len(names))), columns=names)
    numbers = dense(stack([chunk.select(names) for chunk in chunks]))
    frame = pd.DataFrame(numbers, columns=names)
    as_written = reading.text_positions(names)
    for position, name in enumerate(names):
        if not any(name in chunk.texts or name in chunk.sets for chunk in chunks):
            continue
        has_numbers = name in chunks[0].position
        if position in as_written or not has_numbers or np.isinf(numbers[:, position]).any():
            frame[name] = Categorical.joined([chunk.text(name) for chunk in chunks]).values()
    return frame
