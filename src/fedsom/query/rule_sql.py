"""A rule as an SQLite query of the table that the map was made from.

The query gives the same rows whether the columns have types or, as after `.import`, hold only text.
"""

import json
import re
from collections.abc import Iterable
from itertools import groupby

import numpy as np

from fedsom.base.display import printable
from fedsom.base.matrices import Mask
from fedsom.query.rules import Rule, Term
from fedsom.tables.categorical import NO_TEXT
from fedsom.tables.cells import NO_NUMBER
from fedsom.tables.schema import OTHER, Feature, Schema
from fedsom.tables.set_source import SetSource
from fedsom.tables.set_text import BRACKETS, SINGLE

TABLE = "samples"
_WHOLE_NUMBER = re.compile(r"-?[0-9]+")


def testable(schema: Schema) -> Mask:
    return np.array([_is_testable(feature, schema) for feature in schema.features], bool)


def write(rule: Rule, schema: Schema, title: str) -> str:
    conditions = "\n  AND ".join(_condition(term, schema) for term in rule.terms)
    return f"-- {printable(title)}: {rule.scores}\nSELECT * FROM {TABLE}\nWHERE {conditions};"


def _is_testable(feature: Feature, schema: Schema) -> bool:
    """SQL has no escape for a control character in a column's name."""
    if feature.kind == "item":
        return all(column.isprintable() for column in schema.sets[feature.column].source.columns)
    is_known_level = feature.kind == "level" and feature.level != OTHER
    return feature.column.isprintable() and (is_known_level or feature.kind in ("number", "blank", "word"))


def _column(name: str) -> str:
    """With its table, or SQLite would take a misspelt name for text."""
    return '{}."{}"'.format(TABLE, name.replace('"', '""'))


def _literal(text: str) -> str:
    """Control characters are given by number, so that the query is safe to print."""
    pieces = []
    for is_printable, characters in groupby(text, str.isprintable):
        run = "".join(characters)
        if is_printable:
            pieces.append("'{}'".format(run.replace("'", "''")))
        else:
            pieces += [f"char({ord(character)})" for character in run]
    return " || ".join(pieces) or "''"


def _condition(term: Term, schema: Schema) -> str:
    if not isinstance(term.value, str):
        return _comparison(term.column, term.operator, term.value, schema)
    if term.operator in ("has", "lacks"):
        test = _has_item(schema.sets[term.column].source, term.value)
    elif term.operator in ("==", "!="):
        test = _is_one_of(term.column, _level_spellings(term.value))
    elif term.value == "blank":
        test = _is_one_of(term.column, NO_NUMBER)
    else:
        test = f"NOT {_is_one_of(term.column, NO_NUMBER)} AND NOT {_is_number(term.column)}"
    return f"NOT ({test})" if term.is_negative else f"({test})"


def _comparison(name: str, operator: str, threshold: float, schema: Schema) -> str:
    """A blank or a word passes no comparison, though SQLite casts it to 0 or to its first digits."""
    comparison = f"CAST({_column(name)} AS REAL) {operator} {threshold!r}"
    zero_passes = threshold < 0 if operator == ">" else threshold >= 0
    had_words = schema.numbers.index(name) in schema.word_flags
    return f"{comparison} AND {_is_number(name)}" if zero_passes or had_words else comparison


def _is_number(name: str) -> str:
    return f"CAST({_column(name)} AS REAL) = {_column(name)}"


def _text(name: str) -> str:
    """Never NULL, so that a test of it can be negated."""
    return f"trim(coalesce({_column(name)}, ''))"


def _is_one_of(name: str, values: Iterable[str]) -> str:
    return f"{_text(name)} IN ({', '.join(map(_literal, sorted(values)))})"


def _level_spellings(level: str) -> Iterable[str]:
    if not level:
        return NO_TEXT
    return [level, f"{level}.0"] if _WHOLE_NUMBER.fullmatch(level) else [level]


def _has_item(source: SetSource, item: str) -> str:
    if source.separator == SINGLE:
        return f"{_literal(item)} IN ({', '.join(map(_text, source.columns))})"
    if source.separator == BRACKETS:
        tests = [test for name in source.columns for test in _list_tests(name, item)]
    else:
        tests = [_is_between_separators(_text(name), source.separator, item) for name in source.columns]
    return " OR ".join(tests)


def _list_tests(name: str, item: str) -> list[str]:
    """A list may be stored as JSON, as Python prints it, or with bare items between commas."""
    quoted = dict.fromkeys([json.dumps(item), json.dumps(item, ensure_ascii=False), repr(item)])
    tests = [f"instr({_text(name)}, {_literal(spelling)})" for spelling in quoted]
    return [*tests, _is_between_separators(f"trim({_text(name)}, '[]{{}}')", ",", item)]


def _is_between_separators(text: str, separator: str, item: str) -> str:
    """A space beside a separator is no part of an item."""
    mark = _literal(separator)
    if separator != " ":
        for spaced in (f"{separator} ", f" {separator}"):
            text = f"replace({text}, {_literal(spaced)}, {mark})"
            item = item.replace(spaced, separator)
    return f"instr({mark} || {text} || {mark}, {_literal(separator + item + separator)})"
