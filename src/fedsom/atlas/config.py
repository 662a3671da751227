"""The options of `Atlas` in a TOML file."""

import json
import tomllib
import types
import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fedsom import encoders
from fedsom.atlas.estimator import Atlas
from fedsom.base.errors import FedsomError, check_choice, suggestion
from fedsom.base.files import PathLike, atomic_write
from fedsom.encoders.projection import fit_pca
from fedsom.federation.simulation import site_options
from fedsom.fitting.encoding import CLASSES
from fedsom.tables.options import ColumnOptions

Kinds = dict[str, set[type]]  # for each option, the types that its value may have

OPTIONS: Kinds = {
    "encoder": {str},
    **{name: {str, list} for name in ("shape", "image_shape")},
    "n_clusters": {int, str},
    **{name: {int} for name in ("random_state", "n_sites", "min_count")},
    **{name: {dict} for name in ("encoder_options", "map_options", "site_options")},
}
_IN_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
    list: "a list of numbers",
    dict: "a table",
}
_NOT_OPTIONS = ("return", "rows", "weights", "image_shape", "shape", "random_state")
_SITE_OPTIONS = ("strategy", "min_count", "site_shape", "assign")


def read_config(path: PathLike) -> dict[str, Any]:
    """Arguments for `Atlas`. The range of an encoder's option is left to the encoder; all else is checked here."""
    try:
        options = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise FedsomError(f"Cannot read {path} as TOML: {getattr(error, 'strerror', error)}.") from error
    try:
        _check(options)
    except FedsomError as error:
        raise FedsomError(f"In {path}: {error}") from error
    return options


def merge_options(config: PathLike | None, flags: Mapping[str, Any]) -> dict[str, Any]:
    """The options of a config file, if there is one, under those of the flags that were given."""
    options = {} if config is None else read_config(config)
    given = {name: value for name, value in flags.items() if value is not None}
    named_encoders = set(np.ravel(given.get("encoder", [])))
    configured_encoder = options.get("encoder")
    if named_encoders and configured_encoder is not None and named_encoders != {configured_encoder}:
        options.pop("encoder_options", None)  # they belong to the file's encoder
    return options | given


def write_config(options: Mapping[str, Any], path: PathLike, comments: Iterable[str] = ()) -> None:
    """A file from which `read_config` gives `options` back."""
    tables = {name: value for name, value in options.items() if isinstance(value, Mapping)}
    lines = [*(f"# {comment}" for comment in comments)]
    lines += _assignments({name: value for name, value in options.items() if name not in tables})
    for name, table in tables.items():
        lines += ["", f"[{name}]", *_assignments(table)] if table else []
    with atomic_write(path) as file:
        file.write("".join(f"{line}\n" for line in lines).encode())


def _assignments(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if value is None or isinstance(value, Mapping):
            raise FedsomError(f"A config file cannot hold {name}={value!r}. Leave it out, or give it in Python.")
        # For text, numbers, booleans and lists of them, JSON is TOML.
        yield f"{name} = {json.dumps(np.asarray(value).tolist(), ensure_ascii=False)}"


def _check(options: dict[str, Any]) -> None:
    _check_kinds(options, OPTIONS)
    if given := options.get("map_options"):
        from fedsom.som.estimator import SOM

        _check_kinds(given, _kinds_of(SOM.__init__), "map_options.")
    if given := options.get("site_options"):
        from fedsom.federation.estimator import FedSOM

        kinds = _kinds_of(FedSOM.__init__)
        _check_kinds(given, {name: kinds[name] for name in _SITE_OPTIONS}, "site_options.")
    recipe = Atlas(**options).fit_options()
    site_options(recipe)
    check_choice("init", recipe.init, ("pca", "sample"))
    if recipe.encoder_options:
        _check_kinds(recipe.encoder_options, _encoder_kinds(recipe.encoder), "encoder_options.")
    ColumnOptions(image_shape=recipe.image_shape)


def _check_kinds(options: dict[str, Any], kinds: Kinds, prefix: str = "") -> None:
    for name, value in options.items():
        if name not in kinds:
            raise FedsomError(f"{prefix + name[:80]!r} is not an option. {suggestion(name, kinds)}")
        allowed = kinds[name] | ({int} if float in kinds[name] else set())
        if type(value) not in allowed or (isinstance(value, list) and not _is_numeric(value)):
            wanted = " or ".join(words for kind, words in _IN_WORDS.items() if kind in kinds[name])
            raise FedsomError(f"{prefix}{name} must be {wanted}; got {repr(value)[:80]}.")


def _is_numeric(items: list[Any]) -> bool:
    """Whether it holds numbers, or lists of numbers that are equally long."""
    return all(type(item) in (int, float) for item in np.array(items, dtype=object).flat)


def _encoder_kinds(encoder: str) -> Kinds:
    """What "auto" will be depends on the table, so it is allowed the options of every encoder."""
    if encoder == "none":
        raise FedsomError("The encoder none has no options. Name another encoder, or leave encoder_options out.")
    makers = {"pca": fit_pca} | {name: getattr(encoders, kind).__init__ for name, kind in CLASSES.items()}
    kinds: Kinds = {}
    for name in makers if encoder == "auto" else [encoder]:
        for option, allowed in _kinds_of(makers[name]).items():
            kinds.setdefault(option, set()).update(allowed, {bool} if option == "categorical" else ())
    return kinds


def _kinds_of(function: Any) -> Kinds:
    """From its annotations, so that a new option needs no entry here."""
    return {name: _types_in(hint) for name, hint in typing.get_type_hints(function).items() if name not in _NOT_OPTIONS}


def _types_in(hint: Any) -> set[type]:
    origin = typing.get_origin(hint) or hint
    if origin in (typing.Union, types.UnionType):
        return {kind for option in typing.get_args(hint) for kind in _types_in(option)}
    return {{tuple: list, Sequence: list, Mapping: dict}.get(origin, origin)}
