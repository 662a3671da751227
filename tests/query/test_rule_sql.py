"""SQLite picks the rows that a term picks on the map."""

import csv
import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from fedsom import Atlas, FedsomError, read_table
from fedsom.query.rule_formats import rule_format
from fedsom.query.rules import Rule, Term

N_ROWS = 120
AWKWARD = ["it's", 'say "x"; --', "a%_b", "A%_B", "back\\slash", "é中", "\x1b[2J"]
QUOTED_COLUMN = 'size "on disk"; -- ' + "x" * 200


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)

    def lists(items):
        return [rng.choice(items, rng.integers(1, 4), replace=False).tolist() for _ in range(N_ROWS)]

    calls = ["open", "opened", "reopen", "it's", "close"]
    return pd.DataFrame(
        {
            "name": [f"row{number}" for number in range(N_ROWS)],
            QUOTED_COLUMN: rng.choice([-3, 2, 9, 10, 100, np.nan], N_ROWS),
            "dirty": rng.choice(["1", "2", "3", "4", "30", "0", "NA", "5(1)"], N_ROWS),
            "packer": rng.choice([*AWKWARD, None], N_ROWS),
            "as_json": [json.dumps(items) for items in lists(AWKWARD)],
            "as_python": [repr(items) for items in lists(AWKWARD)],
            "piped": [" | ".join(items) for items in lists(calls)],
            "spaced": [" ".join(items) for items in lists(calls)],
            **{f"call_{number}": rng.choice(calls, N_ROWS) for number in range(3)},
        }
    )


@pytest.fixture(scope="module")
def csv_file(frame, tmp_path_factory):
    path = tmp_path_factory.mktemp("sql") / "samples.csv"
    frame.to_csv(path, index=False)
    return path


@pytest.fixture(params=["typed", "all text"])
def database(request, frame, csv_file):
    with closing(sqlite3.connect(":memory:")) as connection:
        if request.param == "typed":
            frame.to_sql("samples", connection, index=False)
        else:
            with csv_file.open(newline="", encoding="utf-8") as file:
                pd.DataFrame(csv.DictReader(file)).to_sql("samples", connection, index=False)
        yield connection


def terms_and_rows(feature, values):
    """Both directions of a test of the feature, each with the rows that pass."""
    if feature.kind == "number":
        for threshold in (-1.0, 2.5, 9.0):
            yield Term(feature.column, ">", threshold), values > threshold
            yield Term(feature.column, "<=", threshold), values <= threshold
        return
    if_set, if_not_set = {"level": ("==", "!="), "item": ("has", "lacks")}.get(feature.kind, ("is", "is not"))
    value = {"blank": "blank", "word": "text"}.get(feature.kind, feature.level)
    yield Term(feature.column, if_set, value), values == 1
    yield Term(feature.column, if_not_set, value), values == 0


def test_every_testable_feature(csv_file, frame, database):
    table = read_table(csv_file, id="name", sets=["piped", "spaced", "call_*"])
    state = Atlas().fit(table).state_
    schema = state.pipeline.schema
    (chunk,) = table.expecting(as_text=frame.columns[3:]).chunks()
    sql = rule_format("sql")
    testable = np.flatnonzero(sql.testable(schema))
    values = schema.original(schema.transform(chunk), testable)
    assert len(schema.sets) == 5
    assert {schema.features[at].kind for at in testable} == {"number", "blank", "word", "level", "item"}
    for at, column in zip(testable, values.T, strict=True):
        for term, passes in terms_and_rows(schema.features[at], column):
            query = sql.write(Rule((term,), 1, 1), schema, "label:x\nDROP TABLE samples")
            assert query.replace("\n", "").isprintable()
            assert [row[0] for row in database.execute(query)] == frame.name[passes].tolist(), query


def test_formats_that_cannot_be_used_are_refused(sample_atlas):
    with pytest.raises(FedsomError, match="text, sql, yara"):
        rule_format("sigma")
    with pytest.raises(FedsomError, match="ordinary table"):
        rule_format("yara").testable(sample_atlas.state_.pipeline.schema)


def test_an_explanation_runs_as_it_is(sample_atlas, samples):
    with closing(sqlite3.connect(":memory:")) as database:
        samples.to_sql("samples", database, index=False)
        picked = pd.read_sql(sample_atlas.explain("label:banker", format="sql").program, database)
    assert picked.sha256.tolist() == samples.sha256[samples.family == "banker"].tolist()
