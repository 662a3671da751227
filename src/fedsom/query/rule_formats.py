"""The languages that a rule can be written in."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fedsom.base.errors import check_choice
from fedsom.base.matrices import Mask
from fedsom.query import rule_sql, rule_yara
from fedsom.query.rules import Rule
from fedsom.tables.schema import Feature, Schema


@dataclass(frozen=True)
class RuleFormat:
    testable: Callable[[Schema], Mask]  # the features that a rule may be made of
    write: Callable[[Rule, Schema, str], str]  # a whole program, given a title for the rows that the rule picks
    may_negate: Callable[[Feature], bool] = lambda feature: True  # for `find_rule`


def _named_features(schema: Schema) -> Mask:
    return np.asarray(schema.is_named)


def _write_text(rule: Rule, schema: Schema, title: str) -> str:
    return str(rule)


RULE_FORMATS = {
    "text": RuleFormat(_named_features, _write_text),
    "sql": RuleFormat(rule_sql.testable, rule_sql.write),
    "yara": RuleFormat(rule_yara.testable, rule_yara.write, rule_yara.may_negate),
}


def rule_format(name: str) -> RuleFormat:
    check_choice("The format", name, RULE_FORMATS)
    return RULE_FORMATS[name]
