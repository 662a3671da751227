"""The options of `Atlas` in a TOML file."""

import json
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fedsom.atlas.estimator import Atlas
from fedsom.base.errors import FedsomError, check_choice, suggestion
from fedsom.base.files import PathLike, atomic_write
from fedsom.base.progress import log
from fedsom.encoders.option_types import OptionTypes, option_types_of
from fedsom.encoders.registry import encoder_entry, encoder_names
from fedsom.federation.simulation import site_options
from fedsom.tables.options import ColumnOptions

OPTIONS: OptionTypes = {
    "encoder": {str},
    "shape": {str, list},
    "image_shape": {str, list},
    "n_clusters": {int, str},
    "random_state": {int},
    "n_sites": {int},
    "min_count": {int},
    "epsilon": {float},
    "noise": {bool},
    "unit": {str},
    "device": {str},
    "encoder_options": {dict},
    "map_options": {dict},
    "site_options": {dict},
}
_TYPES_IN_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
    list: "a list of numbers",
    dict: "a table",
}
_SITE_OPTIONS = ("strategy", "min_count", "site_shape", "assign")
_MAX_QUOTED = 80  # characters of a wrong name or value in a message


def read_config(path: PathLike) -> dict[str, Any]:
    """Arguments for `Atlas`. The range of an encoder's option is left to the encoder; all else is checked here."""
    try:
        options = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise FedsomError(f"Cannot read {path} as TOML: {getattr(error, 'strerror', error)}.") from error
    try:
        _check_config(options)
    except FedsomError as error:
        raise FedsomError(f"In {path}: {error}") from error
    return with_one_min_count(options)


def merge_options(config: PathLike | None, flags: Mapping[str, Any]) -> dict[str, Any]:
    """The options of a config file, if there is one, overridden by the flags. A flag of None was not given."""
    options = {} if config is None else read_config(config)
    given = {name: value for name, value in flags.items() if value is not None}
    if "encoder" in given and "encoder" in options and "encoder_options" in options:
        named_encoders = set(np.ravel(given["encoder"]))  # tune takes several
        if named_encoders != {options["encoder"]}:
            log.info(f"The encoder_options of {config} are left out: they belong to {options['encoder']}.")
            del options["encoder_options"]
    return options | given


def with_one_min_count(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options, with a `min_count` among `site_options` moved to the top, unless there is one already."""
    for_sites = dict(options.get("site_options") or {})
    if "min_count" not in for_sites:
        return dict(options)
    min_count = for_sites.pop("min_count")
    return {"min_count": min_count, **options, "site_options": for_sites}


def write_config(options: Mapping[str, Any], path: PathLike, comments: Iterable[str] = ()) -> None:
    """Write a file from which `read_config` gives `options` back."""
    tables = {name: value for name, value in options.items() if isinstance(value, Mapping)}
    plain_values = {name: value for name, value in options.items() if name not in tables}
    lines = [f"# {comment}" for comment in comments]
    lines.extend(_assignments(plain_values))
    for name, table in tables.items():
        if table:
            lines.extend(["", f"[{name}]", *_assignments(table)])
    text = "".join(f"{line}\n" for line in lines)
    with atomic_write(path) as file:
        file.write(text.encode())


def _assignments(options: Mapping[str, Any]) -> Iterator[str]:
    """A line of TOML for each option. For text, numbers, booleans and lists of them, JSON is TOML."""
    for name, value in options.items():
        if value is None or isinstance(value, Mapping):
            raise FedsomError(f"A config file cannot hold {name}={value!r}. Leave it out, or give it in Python.")
        plain_value = np.asarray(value).tolist()
        yield f"{name} = {json.dumps(plain_value, ensure_ascii=False)}"


def _check_config(config: dict[str, Any]) -> None:
    """Check names and types, and then values by building what a fit would build from them."""
    _check_types(config, OPTIONS)
    if config.get("map_options"):
        from fedsom.som.estimator import SOM

        _check_types(config["map_options"], option_types_of(SOM.__init__), "map_options.")
    if config.get("site_options"):
        from fedsom.federation.estimator import FedSOM

        all_types = option_types_of(FedSOM.__init__)
        site_types = {name: all_types[name] for name in _SITE_OPTIONS}
        _check_types(config["site_options"], site_types, "site_options.")
    options = Atlas(**config).fit_options()
    site_options(options)
    check_choice("init", options.init, ("pca", "sample"))
    if options.encoder_options:
        _check_types(options.encoder_options, _encoder_option_types(options.encoder), "encoder_options.")
    ColumnOptions(image_shape=options.image_shape)


def _check_types(options: dict[str, Any], types: OptionTypes, prefix: str = "") -> None:
    for name, value in options.items():
        if name not in types:
            raise FedsomError(f"{prefix + name[:_MAX_QUOTED]!r} is not an option. {suggestion(name, types)}")
        if not _has_type(value, types[name]):
            wanted = " or ".join(words for kind, words in _TYPES_IN_WORDS.items() if kind in types[name])
            raise FedsomError(f"{prefix}{name} must be {wanted}; got {repr(value)[:_MAX_QUOTED]}.")


def _has_type(value: Any, allowed: set[type]) -> bool:
    """A whole number will do for a number. A list must hold numbers, or equally long lists of them."""
    if type(value) is int:
        return int in allowed or float in allowed
    if type(value) is list:
        items = np.array(value, dtype=object).flat
        return list in allowed and all(type(item) in (int, float) for item in items)
    return type(value) in allowed


def _encoder_option_types(encoder: str) -> OptionTypes:
    """What "auto" will be depends on the table, so it is allowed the options of every encoder."""
    names = encoder_names() if encoder == "auto" else (encoder,)
    types: OptionTypes = {}
    for name in names:
        for option, allowed in encoder_entry(name).option_types().items():
            types.setdefault(option, set()).update(allowed)
    if not types:
        raise FedsomError(f"The encoder {encoder} has no options. Name another encoder, or leave encoder_options out.")
    return types
