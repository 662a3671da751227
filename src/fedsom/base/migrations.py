"""Bringing the document of an older file up to today's format.

A document is nested JSON in which each object names its `type`. A migration rewrites one object at a time, from the
leaves up, and never touches an array. A field that was only added needs no step here: it has a default.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

FORMAT_VERSION = 2

Stored: TypeAlias = dict[str, Any]  # one object of a document

_TYPES_RENAMED_IN_2 = {
    "Landmarks": "Prototypes",
    "Members": "ReferenceRows",
    "Names": "RowMetadata",
    "Tally": "CountTable",
    "Text": "Categorical",
}
_FIELDS_RENAMED_IN_2 = {  # under their types' new names
    "AtlasState": {"space": "pipeline", "members": "reference", "landmarks": "prototypes"},
    "Calibration": {"remoteness": "nn_distances"},
    "Plan": {"space": "pipeline"},
    "ReferenceRows": {"gaps": "squared_errors", "names": "metadata"},
    "Summary": {"remoteness": "nn_distances"},
}


def migrate(content: Any, version: int) -> Any:
    """The content of a document of this format version, as today's format would hold it."""
    for step in _STEPS[version - 1 :]:
        content = _rewrite(content, step)
    return content


def _rewrite(value: Any, step: Callable[[Stored], Stored]) -> Any:
    if isinstance(value, list):
        holds_objects = bool(value) and not isinstance(value[0], str)  # a list of ids can be very long
        return [_rewrite(item, step) for item in value] if holds_objects else value
    if not isinstance(value, dict):
        return value
    if value["type"] == "dict":  # its keys are users' text, and may be "type"
        return {"type": "dict", "items": {key: _rewrite(item, step) for key, item in value["items"].items()}}
    return step({key: _rewrite(item, step) for key, item in value.items()})


def _to_format_2(old: Stored) -> Stored:
    old_kind: str = old["type"]
    kind = _TYPES_RENAMED_IN_2.get(old_kind, old_kind)
    if kind == "Space":  # UMAP's inner space had the same name as the pipeline
        kind = "FeaturePipeline" if "schema" in old else "UMAPSpace"
    renamed = _FIELDS_RENAMED_IN_2.get(kind, {})
    new = {renamed.get(name, name): value for name, value in old.items()}
    new["type"] = kind

    if kind in ("Categorical", "CountTable"):
        new["value_type"] = "int" if new.pop("integers") else "text"
    if kind == "ReferenceRows":
        new["rows"] = {"type": "NeighborIndex", "parts": [{"type": "FlatPart", "rows": new["rows"]}]}
    if kind == "AtlasState":  # verdicts are learnt again from the rows, and so improve
        del new["calibration"], new["trust"]
    return new


_STEPS = (_to_format_2,)
