import math

import pytest

from fedsom import FedsomError
from fedsom.tables.cells import DATE, WORD, decimal_mark, number
from fedsom.tables.names import distinct_names, respelt, sounds_like_id


@pytest.mark.parametrize(
    ("cell", "decimal", "value"),
    [
        ("1.5e3", ".", 1500),
        ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        ("1.234", ",", 1234),
        ("1.234", ".", 1.234),
        ("0,234", "", 0.234),
        ("1.234,5", "", 1234.5),
        ("1,234,567.25", "", 1234567.25),
        ("12,34,567", ".", 1234567),
        ("1\N{NO-BREAK SPACE}234,5", ",", 1234.5),
        ("1'234.5", ".", 1234.5),
        ("\N{MINUS SIGN}3", ".", -3),
        ("(12.5)", ".", -12.5),
        ("12-", ".", -12),
        ("$1,200", ".", 1200),
        ("45%", ".", 0.45),
        ("\N{FULLWIDTH DIGIT ONE}\N{FULLWIDTH DIGIT TWO}", ".", 12),
        ("0x1F", ".", 31),
        ("TRUE", ".", 1),
        *((word, ".", WORD) for word in ("1(1)", "192.168.100.200", "1.2.3", "1_000", "inf", "2024-01-05", "e")),
    ],
)
def test_numbers_as_people_write_them(cell, decimal, value):
    assert number(cell, decimal) == pytest.approx(value)


@pytest.mark.parametrize("cell", ["", "?", "N/A", "NA", "nan", "null", "-"])
def test_marks_for_no_value(cell):
    assert math.isnan(number(cell))


def test_an_ambiguous_number_names_the_flag():
    with pytest.raises(FedsomError, match=r"'1\.234'.*--decimal"):
        number("1.234", "")


@pytest.mark.parametrize(
    ("cells", "separator", "mark"),
    [
        (["1.234", "2,5"], ";", ","),
        (["1.234", "0.123"], ";", "."),
        (["1.234", "7"], ";", ""),
        (["1.234", "7"], ",", "."),
        (["1.234"], "\t", "."),
        (["1,234"], "\t", ""),
        (["1.234,50"], ";", ","),
    ],
)
def test_the_decimal_mark_follows_the_evidence(cells, separator, mark):
    assert decimal_mark(cells, separator) == mark


def test_dates():
    dates = [
        "2024-01-05",
        "2018-11",
        "05/01/2024",
        "5.1.2024",
        "2024-01-05T10:00:00Z",
        "Jan 5, 2024",
        "5-Jan-24",
        "10:30",
    ]
    assert all(map(DATE.fullmatch, dates))
    assert not any(map(DATE.fullmatch, ["1.2.3", "mayday", "PDF-1.3", "10-19", "march"]))


def test_names():
    assert distinct_names(["a", " a ", "", "a"]) == ("a", "a.1", "Unnamed: 2", "a.2")
    assert respelt(["File_Size", "other"], ["file size"]) == ("file size", "other")
    assert respelt([".BSS:", ".bss:"], [".bss:", ".BSS:"]) == (".BSS:", ".bss:")
    assert respelt([".Bss:"], [".bss:", ".BSS:"]) == (".Bss:",)
    assert all(map(sounds_like_id, ["id", "MouseID", "Fine name", "file_md5", "Unnamed: 0"]))
    assert not any(map(sounds_like_id, ["valid", "grid", "pageno", "hash_count"]))
