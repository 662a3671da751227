"""Commands that change a saved map, or copy its rows out."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fedsom.base.display import several
from fedsom.base.errors import FedsomError
from fedsom.base.progress import log
from fedsom.cli.options import AsJson, Device, MapFile, check_outputs, count_or_auto, open_map, option
from fedsom.cli.table_options import Data, reads_table, table_of
from fedsom.cli.terminal import answer

if TYPE_CHECKING:
    from fedsom.model.state import AtlasState
    from fedsom.query.changes import IdList
    from fedsom.query.select import Selector

InPlace = Annotated[Path | None, option("Write to another file, and leave MAP as it is.", "-o", "--output")]
_TARGET = "id:ID, label:NAME, cluster:NUMBER, node:NUMBER, site:NAME, or a file of ids."
Target = Annotated[str, typer.Argument(metavar="WHAT", help=_TARGET, show_default=False)]


@dataclass
class _Draft:
    state: "AtlasState"


@contextmanager
def _editing(map_file: Path, output: Path | None, erasing: bool = False) -> Iterator[_Draft]:
    """The map's state, to be replaced within the block. Other writers wait until it is saved."""
    from fedsom.base.archive import save
    from fedsom.base.scratch import scratch_in
    from fedsom.fitting.verdict_stage import with_verdicts
    from fedsom.model.file import AtlasFile, writing_turn

    target = output or map_file
    with writing_turn(target), scratch_in(target.parent):
        file = AtlasFile.open(map_file)
        draft = _Draft(file.state)
        yield draft
        state = with_verdicts(draft.state)
        if target.resolve() == file.path:
            file.replace_with(state, erasing=erasing)
        else:
            save(state, target)


@reads_table()
def add(
    map_file: MapFile, data: Data, reading: dict[str, Any], output: InPlace = None, as_json: AsJson = False
) -> None:
    """Take in new rows, without moving or renumbering anything."""
    from fedsom.fitting.add import add_rows, read_new_rows

    check_outputs([output or map_file], data)
    with _editing(map_file, output) as draft:
        batches = read_new_rows(draft.state, table_of(data, reading))
        draft.state, n_added, n_known = add_rows(draft.state, batches)
    n_held = len(draft.state.reference or ())
    sentence = f"Added {n_added:,} rows; {n_known:,} were there already. The map holds {n_held:,}."
    answer({"added": n_added, "already_there": n_known, "n_kept_rows": n_held} if as_json else sentence, as_json)


@reads_table()
def label(
    map_file: MapFile,
    what: Target,
    reading: dict[str, Any],
    name: Annotated[
        str | None, option('The label; "" for none. By default, the file\'s.', "--as", metavar="NAME")
    ] = None,
    output: InPlace = None,
    as_json: AsJson = False,
) -> None:
    """Correct a label, rename one, or name a group of rows."""
    from fedsom.query import changes

    check_outputs([output or map_file], [_as_path(what)])
    with _editing(map_file, output) as draft:
        target = _target(draft.state, what, reading, with_labels=name is None)
        draft.state, n_rows = changes.label(draft.state, target, name)
    answer({"labelled": n_rows} if as_json else f"Labelled {several(n_rows, 'row')}.", as_json)


@reads_table()
def remove(
    map_file: MapFile, what: Target, reading: dict[str, Any], output: InPlace = None, as_json: AsJson = False
) -> None:
    """Take rows out, so that their ids and values leave the file."""
    from fedsom.query import changes

    check_outputs([output or map_file], [_as_path(what)])
    with _editing(map_file, output, erasing=True) as draft:
        draft.state, n_rows = changes.remove(draft.state, _target(draft.state, what, reading, with_labels=False))
    n_held = len(draft.state.reference or ())
    sentence = f"Removed {several(n_rows, 'row')}. The map holds {n_held:,}."
    answer({"removed": n_rows, "n_kept_rows": n_held} if as_json else sentence, as_json)


def refit(map_file: MapFile, output: InPlace = None, device: Device = None, as_json: AsJson = False) -> None:
    """Train again on all held rows, keeping the layout and cluster numbers where it can."""
    from fedsom.fitting.refit import refit_state
    from fedsom.neighbors.device import on_device

    check_outputs([output], [])
    with on_device(device), _editing(map_file, output) as draft:
        draft.state, changes = refit_state(draft.state, device=device or "cpu")
    answer(changes, as_json)


def cut(
    map_file: MapFile,
    clusters: Annotated[str, typer.Argument(metavar="K", help="The number of clusters, or auto.", show_default=False)],
    output: InPlace = None,
    as_json: AsJson = False,
) -> None:
    """Change the number of clusters, without refitting."""
    from fedsom.fitting.cut import cut_state
    from fedsom.query.overview import overview

    check_outputs([output], [])
    with _editing(map_file, output) as draft:
        draft.state = cut_state(draft.state, count_or_auto(clusters, "K"))
    answer(overview(draft.state), as_json)


def export(
    map_file: MapFile,
    output: Annotated[Path, option("The table to write: .parquet or .csv.", "-o", "--output", metavar="ROWS.parquet")],
) -> None:
    """Write each row's id, label, node, cluster, x, y and encoding."""
    from fedsom.atlas.export import export_rows

    check_outputs([output], [map_file])
    export_rows(open_map(map_file), output)
    log.info(f"Wrote {output}.")


def _target(state: "AtlasState", what: str, reading: dict[str, Any], with_labels: bool) -> "Selector | IdList":
    from fedsom.query.changes import parse_target
    from fedsom.query.select import NEW, parse_selector

    is_file = parse_selector(what).kind == NEW and os.path.exists(what)  # noqa: PTH110
    if reading and not is_file:
        raise FedsomError(f"--{next(iter(reading))} says how to read a file of ids, but {what[:80]!r} is none.")
    return parse_target(table_of([Path(what)], reading) if is_file else what, state.pipeline.schema, with_labels)


def _as_path(what: str) -> Path | None:
    return Path(what) if os.path.exists(what) else None  # noqa: PTH110 (Path.exists raises on a very long name)


COMMANDS = (add, label, remove, refit, cut, export)
