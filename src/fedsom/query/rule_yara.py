"""A rule in YARA, for a map of files or of their records."""

import math
import re
from collections.abc import Sequence

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Mask
from fedsom.malware.set_columns import WORDS
from fedsom.malware.yara_expressions import amount_expression, fact_expression, text_literal, word_pattern
from fedsom.query.rules import Rule, Term
from fedsom.tables.schema import Feature, Schema

_LONGEST_NAME = 100  # YARA allows 128 characters
_WORD = re.compile(r"\w+", re.ASCII)
_STRING_COUNT = "strings:count"
_LARGE_FILE = 1.0  # in deviations above the mean number of strings; a file has fewer distinct words than strings


def testable(schema: Schema) -> Mask:
    if not schema.extractors:
        raise FedsomError("YARA tests files, but this map was made from an ordinary table. Use --format sql.")
    is_testable = np.array([_has_expression(feature) for feature in schema.features], bool)
    words = [position for position, feature in enumerate(schema.features) if _is_word(feature)]
    if words:
        is_testable[words] = _are_widely_sampled([schema.features[position].level for position in words], schema)
    return is_testable


def may_negate(feature: Feature) -> bool:
    """A file may hold a word that its sample lacks."""
    return feature.column != WORDS


def write(rule: Rule, schema: Schema, title: str) -> str:
    words = [str(term.value) for term in rule.terms if term.column == WORDS]
    conditions = [f"$word{number}" for number in range(1, len(words) + 1)]
    conditions += [_condition(term) for term in rule.terms if term.column != WORDS]
    modules = [module for module in ("math", "pe") if any(f"{module}." in condition for condition in conditions)]
    name = re.sub(r"\W+", "_", f"fedsom {title}", flags=re.ASCII)[:_LONGEST_NAME].rstrip("_")

    lines = [f'import "{module}"' for module in modules]
    lines += [
        f"rule {name}",
        "{",
        "    meta:",
        f"        description = {text_literal(title)}",
        f"        scores = {text_literal(rule.scores)}",
    ]
    if words:
        lines.append("    strings:")
        lines += [f"        $word{number} = {word_pattern(word)}" for number, word in enumerate(words, 1)]
    lines += ["    condition:", "        " + " and\n        ".join(conditions), "}"]
    return "\n".join(lines)


def _is_word(feature: Feature) -> bool:
    return feature.column == WORDS and feature.kind == "item" and bool(_WORD.fullmatch(feature.level))


def _has_expression(feature: Feature) -> bool:
    """A map of format 1 has a numeric column for each fact."""
    if feature.kind == "number":
        return bool(amount_expression(feature.column) or fact_expression(feature.column))
    return feature.kind == "item" and feature.column != WORDS and bool(fact_expression(feature.level))


def _are_widely_sampled(words: Sequence[str], schema: Schema) -> Mask:
    """Whether even a large file that holds the word would have it in its sample.

    Any other word may lie unseen in files that the rule was scored against, and YARA would find it there.
    """
    from fedsom.malware.sketches import are_sampled_among  # compiles, or loads, a kernel

    if _STRING_COUNT not in schema.numbers:
        return np.zeros(len(words), bool)
    column = np.array([schema.numbers.index(_STRING_COUNT)])
    n_strings = schema.scaler.original(schema.scaler.fill[column] + _LARGE_FILE, column)
    return are_sampled_among(words, float(n_strings[0]))


def _condition(term: Term) -> str:
    """A negation also holds where the expression is undefined, as for files that are no PE files."""
    if isinstance(term.value, str):
        test = fact_expression(term.value)
    elif amount := amount_expression(term.column):
        is_whole = "entropy" not in amount
        test = f"{amount} > {math.floor(term.value)}" if is_whole else f"{amount} > {term.value:.6f}"
    else:
        test = fact_expression(term.column)
    assert test is not None
    if not term.is_negative:
        return test
    return f"not (pe.is_pe and {test})" if "pe." in test else f"not ({test})"
