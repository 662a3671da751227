"""`where` keeps the rows that a person would pick by hand."""

import numpy as np
import pandas as pd
import pytest

from fedsom import FedsomError, read_table

FRAME = pd.DataFrame({
    "n": range(5),
    "size": np.array([0.1, 20, np.nan, 100, 1e6], np.float32),
    "seen": ["2020-01-31 23:59:59", "2020-02-01", None, "2020-02-29T12:00:00+00:00", "2021-01-01"],
    "ts": [1580515199, 1580515200, None, 1582977600, 1609459200],
    "day": ["31/01/2020", "01/02/2020", None, "29/02/2020", "01/01/2021"],
    "family": ["a", "b", None, "a=b", "a"],
    "Foo;->bar": [0, 1, 0, 1, 1],
})  # fmt: skip


def kept(source, where):
    return read_table(source, where=where).to_pandas(["n"]).n.tolist()


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("size>20", [3, 4]),
        ("size >= 20", [1, 3, 4]),
        ("size<=0.1", [0]),
        (["size>1", "size<1e3"], [1, 3]),
        ("family!=a", [1, 2, 3]),
        (["family=a", "family==b"], [0, 1, 4]),
        ("family=a=b", [3]),
        ("family=", [2]),
        ("Foo;->bar=1", [1, 3, 4]),
        ("Foo;->bar<1", [0, 2]),
        ("seen<2021", [0, 1, 3]),
        ("seen>20200131", [1, 3, 4]),
        *((f"{column}<=2020-01", [0]) for column in ("seen", "ts", "day")),
        *((f"{column}>2020-01-31", [1, 3, 4]) for column in ("seen", "ts", "day")),
        ("seen>=2020-02-29 12:00", [3, 4]),
        ("ts>1580515199", [1, 3, 4]),
    ],
)
def test_conditions(tmp_path, where, expected):
    FRAME.to_csv(tmp_path / "t.csv", index=False)
    assert kept(FRAME, where) == kept(tmp_path / "t.csv", where) == expected
    assert kept(FRAME, read_table(FRAME, where=where).where_texts) == expected


def test_values_from_a_file(tmp_path):
    (tmp_path / "some.txt").write_text("b\na=b\n\n")
    assert kept(FRAME, f"family in {tmp_path / 'some.txt'}") == [1, 3]
    assert kept(FRAME, f"family not in {tmp_path / 'some.txt'}") == [0, 2, 4]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("size", "takes COLUMN=VALUE"),
        ("size>big", "neither a number nor a date"),
        ("seen>01/02/2020", "neither a number nor a date"),
        ("family>3", "cannot be tested: the column holds values such as 'a'"),
        ("sise>3", "Did you mean 'size'"),
        ("family in nowhere.txt", "Cannot read the values in nowhere.txt"),
    ],
)
def test_bad_conditions_are_named(where, message):
    with pytest.raises(FedsomError, match=message):
        kept(FRAME, where)


def test_options_add_up():
    first = read_table(FRAME, drop="ts", where={"family": ["a", "b"]}, scale="none", label="day")
    second = read_table(first, drop="seen", where=["size>1", "family=a", "family=a=b"], id="n")
    assert second["n"].tolist() == ["4"]
    assert kept(FRAME, second.where_texts) == [4]
    options = second.options
    assert (options.drop, options.scale, options.label, options.id) == (("ts", "seen"), "none", "day", "n")
