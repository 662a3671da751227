"""The types that options may have in a config file, read from annotations so that no second list must be kept."""

import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

OptionTypes: TypeAlias = dict[str, set[type]]

_NOT_OPTIONS = ("return", "image_shape", "shape", "random_state")  # the last three are options of `Atlas` itself
_TOML_TYPES: dict[Any, type] = {tuple: list, Sequence: list, Mapping: dict}


def option_types_of(annotated: Any) -> OptionTypes:
    """The types of each parameter of a function, or of each field of a dataclass."""
    hints = typing.get_type_hints(annotated)
    return {name: _types_in(hint) for name, hint in hints.items() if name not in _NOT_OPTIONS}


def _types_in(hint: Any) -> set[type]:
    origin = typing.get_origin(hint) or hint
    if origin not in (typing.Union, types.UnionType):
        return {_TOML_TYPES.get(origin, origin)}
    found: set[type] = set()
    for member in typing.get_args(hint):
        found |= _types_in(member)
    return found
