"""Rows and labels that are passed from Python, and patterns for columns."""

import numpy as np
import pandas as pd
import pytest

from fedsom import Atlas, FedsomError, read_table
from fedsom.tables.options import ColumnOptions

GROUP = np.arange(90) % 3
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 2)) + 8 * GROUP[:, None], columns=["x0", "x1"])


def features(atlas):
    return atlas.state_.pipeline.schema.numbers


def test_a_series_stands_for_the_frames_column_only_if_it_holds_its_values():
    assert features(Atlas().fit(FRAME, FRAME.x0 > 4)) == ("x0", "x1")
    frame = FRAME.assign(group=GROUP)
    for y in (frame.group, frame.group.where(frame.index % 2 == 0), frame.group.where(frame.index % 2 == 0, -1)):
        assert read_table(frame).with_roles(label=y).options.label == "group"


@pytest.mark.parametrize(
    ("values", "dtype"),
    [([7, 8, 9], object), ([7, 8, 9], "Int64"), ([0.5, 1.0, 2.0], object), ([True, False, True], "boolean")],
)
@pytest.mark.parametrize("blank", [None, np.nan, pd.NA])
def test_labels_with_blanks_keep_their_type(values, dtype, blank):
    y = pd.Series([blank] + [values[group] for group in GROUP[1:]], dtype=dtype)
    (chunk,) = read_table(FRAME).with_roles(label=y).chunks()
    given = chunk.text("<label>").typed_values(slice(0, 3)).tolist()
    assert given == [None, values[1], values[2]]
    assert type(given[1]) is type(values[1])


def test_one_record_may_hold_lists_and_none():
    imports = [[f"call{group}{n}" for n in range(group + 1)] for group in GROUP]
    atlas = Atlas().fit(FRAME.assign(imports=imports), GROUP)
    record = {"x0": 16.0, "x1": None, "imports": imports[2]}
    pd.testing.assert_frame_equal(atlas.place(record), atlas.place(pd.DataFrame([record])))
    assert len(read_table({"a": [1, 2, 3], "b": [4, 5, 6]})) == 3
    assert len(read_table({"imports": ["Open", "Read"]}, sets="imports")) == 1


def test_patterns():
    columns = ["id", "t_0", "T_1", "a*", "ab", "x[1]?", "p,q", "p"]
    options = ColumnOptions(id="id", drop=("a*", "p,q"), keep=("x[*?", "p, t_*"), sets={"*": ("*",), "AB": ("AB",)})
    resolved = options.resolved(columns, "the table")
    assert resolved.drop == ("a*", "p,q")
    assert resolved.keep == ("x[1]?", "p", "t_0", "T_1")
    assert resolved.sets == {"*": ("t_0", "T_1", "ab", "x[1]?", "p"), "ab": ("ab",)}
    assert resolved.resolved(columns, "the table") == resolved
    with pytest.raises(FedsomError, match=r"no column 'z\*'"):
        ColumnOptions(keep=("z*",)).resolved(columns, "the table")
