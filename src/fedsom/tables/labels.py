"""Which labels mean that a row has no label."""

import math
from collections.abc import Collection

from fedsom.tables import cells
from fedsom.tables.categorical import Categorical

_NO_LABEL = "-1"  # as in scikit-learn and EMBER


def unlabelled_marks(levels: Collection[str], given: tuple[str, ...] = ()) -> tuple[str, ...]:
    """The labels that mean "no label": those that were `given`, or else -1 unless it is a class among these levels.

    It is a class beside only 1, and on a scale that has other negative or fractional values.
    """
    if given:
        return Categorical.of(mark.strip() for mark in given).as_category().levels
    if not levels:
        return ()
    others = {cells.number(level) for level in levels if level != _NO_LABEL}
    numbers = [number for number in others if math.isfinite(number)]
    is_on_a_scale = any(number < 0 or not number.is_integer() for number in numbers)
    is_one_of_two_signs = _NO_LABEL in levels and others == {1.0}
    return () if is_on_a_scale or is_one_of_two_signs else (_NO_LABEL,)
