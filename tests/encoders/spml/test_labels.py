import numpy as np
import pandas as pd
import polars as pl
import pytest

from fedsom import SPML, FedsomError
from fedsom.encoders.spml.labels import class_numbers, subcluster_counts


@pytest.mark.parametrize(
    "y",
    [
        [7, -1, 3, 7],
        [7.0, np.nan, 3.0, 7.0],
        np.array([[7], [-1], [3], [7]], np.int8),
        [True, None, False, True],
        ["b", None, "a", "b"],
        ["b", np.nan, "a", "b"],
        ["b", -1, "a", "b"],
        np.array(["b", "", "a", "b"]),
        pd.Series(["b", None, "a", "b"], dtype="category"),
        pd.Series(["b", pd.NA, "a", "b"], dtype="string"),
        pd.Series([7, pd.NA, 3, 7], dtype="Int64"),
        pl.Series(["b", None, "a", "b"]),
    ],
)
def test_every_kind_of_blank_is_unlabelled(y):
    numbers, classes = class_numbers(y, 4)
    assert numbers.tolist() == [0, -1, 1, 0]
    assert classes.tolist() in ([7, 3], ["b", "a"], [True, False])


def test_text_that_looks_like_a_blank_is_a_class():
    assert class_numbers(["-1", "NA", "nan", "NA"], 4)[1].tolist() == ["-1", "NA", "nan"]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "class label per row"),
        ([-1, None, "", np.nan], "got no labels"),
        (["a", "a", "a", None], "got one class, 'a'"),
        ([1, 1, -1, -1], "-1 mark a row as unlabelled"),
        ([0, 1, 0], "each of the 4 rows; got labels of shape \\(3,\\)"),
        (np.zeros((4, 2)), "shape \\(4, 2\\)"),
        ("family", "each of the 4 rows"),
        ([0.1, 0.2, 0.3, 0.4], "No two rows share a label"),
    ],
)
def test_labels_that_teach_nothing_are_refused(y, message):
    with pytest.raises(FedsomError, match=message):
        SPML().fit(np.eye(4), y)


def test_subcluster_counts_follow_the_labels():
    classes = np.array(["b", "a"], object)
    assert subcluster_counts({"a": 2, "b": 5, "absent": 9}, classes).tolist() == [5, 2]
    assert subcluster_counts(3, classes).tolist() == [3, 3]
