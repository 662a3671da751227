"""The options of `Atlas` in a TOML file."""

import tomllib
from pathlib import Path
from typing import Any

from fedsom.base.errors import FedsomError, suggestion
from fedsom.base.files import PathLike

_KINDS: dict[str, type | tuple[type, ...]] = {
    "encoder": str,
    **dict.fromkeys(["shape", "image_shape"], (str, list)),
    "n_clusters": (int, str),
    **dict.fromkeys(["random_state", "n_sites", "min_count"], int),
    **dict.fromkeys(["encoder_options", "map_options", "site_options"], dict),
}


def read_config(path: PathLike) -> dict[str, Any]:
    """Arguments for `Atlas`."""
    try:
        options = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise FedsomError(f"Cannot read {path} as TOML: {getattr(error, 'strerror', error)}.") from error
    for name, value in options.items():
        if name not in _KINDS:
            raise FedsomError(f"{path} sets {name!r}, which is not an option. {suggestion(name, _KINDS)}")
        if not isinstance(value, _KINDS[name]):
            raise FedsomError(f"In {path}, {name} cannot be {str(value)[:80]!r}.")
    return options
