"""Labels as a user gives them, turned into class numbers."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from fedsom.base.errors import FedsomError, check_count, listing
from fedsom.base.matrices import Array, Indices

_UNLABELLED = "None, NaN, '' and -1 mark a row as unlabelled"


def class_numbers(y: Any, n_rows: int) -> tuple[Indices, Array]:
    """Each row's class number (-1 if it has no label), and the classes in order of first appearance."""
    if y is None:
        raise FedsomError("SPML requires y to be passed, but the target y is None. Give it a class label per row.")
    labels = np.asarray(y).astype(object) if hasattr(y, "__array__") else np.array(y, dtype=object)
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise FedsomError(f"Expected one label for each of the {n_rows:,} rows; got labels of shape {labels.shape}.")
    codes, values = pd.factorize(labels.ravel())
    is_class = np.array([not _is_blank(value) for value in values], bool)
    classes = values[is_class]
    number_of_code = np.where(is_class, np.cumsum(is_class) - 1, -1)
    numbers = np.append(number_of_code, -1)[codes]  # factorize gives None and NaN the code -1
    if len(classes) < 2:
        found = f"one class, {listing(classes)}" if len(classes) else "no labels"
        raise FedsomError(f"SPML needs labelled rows of two classes or more; got {found}. {_UNLABELLED}.")
    if len(classes) == np.count_nonzero(numbers >= 0):
        raise FedsomError("No two rows share a label. SPML learns from classes, not from ids or measurements.")
    return numbers, classes


def _is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return value == ""
    return isinstance(value, Real) and bool(value == -1)


def subcluster_counts(n_subclusters: int | Mapping[Any, int] | None, classes: Array) -> Indices:
    """The number of subclusters of each class, from one number for all or a mapping by label."""
    if n_subclusters is None:
        raise FedsomError('structure="concentration" needs n_subclusters: a number, or a dict of one for each class.')
    by_class = n_subclusters if isinstance(n_subclusters, Mapping) else dict.fromkeys(classes, n_subclusters)
    missing = [name for name in classes if name not in by_class]
    if missing:
        raise FedsomError(f"n_subclusters has no count for {listing(missing)}. Give 1 for a class without subgroups.")
    for name in classes:
        check_count("n_subclusters", by_class[name])
    return np.array([by_class[name] for name in classes])
