"""A frozen dataclass as a JSON document and plain arrays, and back.

Type hints drive the way back, so a document can only ever build the types that its reader asked for, and each class
checks its own invariants in `__post_init__`. A hinted class with a method `stored_type(name)` stands for whichever
class that returns, which lets a registry decide.
"""

import dataclasses
import math
import types
import typing
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array

Place: TypeAlias = tuple[str | int, ...]  # the fields, keys and positions that lead to a value
StoreArray: TypeAlias = Callable[[Array, Place], dict[str, Any]]  # gives what the document says of an array
FetchArray: TypeAlias = Callable[[dict[str, Any]], Array]

_SPARSE_PARTS = ("data", "indices", "indptr")
_type_hints = cache(typing.get_type_hints)


class NewerFieldError(Exception):
    """A stored object has a field that its class lacks."""


def expect(condition: object, what: str) -> None:
    """State an invariant of a stored type."""
    if not condition:
        raise FedsomError(f"expected {what}")


def flatten(value: Any, store: StoreArray, place: Place = ()) -> Any:
    """The value as JSON can hold it, with each array handed to `store`."""
    if isinstance(value, np.ndarray):
        return {"type": "ndarray", **store(value, place)}
    if sparse.issparse(value):
        matrix = value.tocsr()
        parts = {name: flatten(getattr(matrix, name), store, (*place, name)) for name in _SPARSE_PARTS}
        return {"type": "csr_array", "shape": [int(size) for size in matrix.shape], **parts}
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
        fields = {name: flatten(getattr(value, name), store, (*place, name)) for name in names}
        return {"type": type(value).__name__, **fields}
    if isinstance(value, dict):
        items = {key: flatten(item, store, (*place, "items", key)) for key, item in value.items()}
        return {"type": "dict", "items": items}
    if isinstance(value, tuple | list):
        if set(map(type, value)) == {str}:  # there can be millions
            return value
        return [flatten(item, store, (*place, position)) for position, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def build(hint: Any, flat: Any, fetch: FetchArray) -> Any:
    """A value of the hinted type from its flattened form."""
    tag = _tag(flat)
    options = _options(hint, tag)
    if tag == "int" and "int" not in options:
        tag = "float"
        flat = float(flat)
    expect(tag in options, f"{' or '.join(options)}, found {tag}")
    hint = options[tag]
    if tag == "ndarray":
        return fetch(flat)
    if tag == "csr_array":
        return _build_sparse(flat, fetch)
    if tag == "dict":
        return {key: build(typing.get_args(hint)[1], item, fetch) for key, item in flat["items"].items()}
    if tag == "tuple":
        return _build_tuple(typing.get_args(hint)[0], flat, fetch)
    if isinstance(flat, dict):
        return _build_dataclass(hint, flat, fetch)
    expect(tag != "float" or math.isfinite(flat), "finite numbers, found NaN or infinity")
    return flat


def _tag(flat: Any) -> str:
    """The name of the type that a flattened value had."""
    if isinstance(flat, dict):
        return str(flat["type"])
    return "tuple" if isinstance(flat, list) else type(flat).__name__


def _options(hint: Any, tag: str) -> dict[str, Any]:
    """The types that a hint allows, by name."""
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    options = {_origin(option).__name__: option for option in (typing.get_args(hint) if is_union else [hint])}
    for option in list(options.values()):
        if tag not in options and hasattr(option, "stored_type") and (registered := option.stored_type(tag)):
            options[tag] = registered
    return options


def _origin(hint: Any) -> Any:
    while hasattr(hint, "__value__"):  # an alias, such as NDArray in later NumPy versions
        hint = hint.__value__
    return typing.get_origin(hint) or hint


def _build_tuple(item_hint: Any, flat: list[Any], fetch: FetchArray) -> tuple[Any, ...]:
    if item_hint is str and set(map(type, flat)) <= {str}:
        return tuple(flat)
    return tuple(build(item_hint, item, fetch) for item in flat)


def _build_dataclass(kind: Any, flat: dict[str, Any], fetch: FetchArray) -> Any:
    expect(dataclasses.is_dataclass(kind), f"a plain {flat['type']}")
    hints = _type_hints(kind)
    fields = {name: item for name, item in flat.items() if name != "type"}
    if unknown := fields.keys() - hints.keys():
        raise NewerFieldError(repr(min(unknown)[:40]))
    return kind(**{name: build(hints[name], item, fetch) for name, item in fields.items()})


def _build_sparse(flat: dict[str, Any], fetch: FetchArray) -> sparse.csr_array:
    parts = tuple(fetch(flat[name]) for name in _SPARSE_PARTS)
    expect(len(flat["shape"]) == 2 and flat["shape"][1] < 2**31, "a sparse matrix of a sane shape")
    matrix = sparse.csr_array(parts, shape=tuple(flat["shape"]))
    matrix.check_format()
    return matrix
