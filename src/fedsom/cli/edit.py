"""Commands that change a saved map."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fedsom.cli.options import (
    AsJson,
    MapFile,
    check_outputs,
    count_or_auto,
    open_map,
    option,
)
from fedsom.cli.table_options import Data, reads_table, table_of
from fedsom.cli.terminal import answer

InPlace = Annotated[Path | None, option("Write to another file, and leave MAP as it is.", "-o", "--output")]


@reads_table()
def add(
    map_file: MapFile, data: Data, reading: dict[str, Any], output: InPlace = None, as_json: AsJson = False
) -> None:
    """Take in new rows, without moving or renumbering anything."""
    from fedsom.base.archive import save
    from fedsom.fitting.add import add_rows

    check_outputs([output or map_file], data)
    state, n_added, n_known = add_rows(open_map(map_file), table_of(data, reading))
    save(state, output or map_file)
    counts = {"added": n_added, "already_there": n_known, "n_kept_rows": len(state.reference or ())}
    answer(
        counts if as_json else "Added {:,} rows; {:,} were there already. The map holds {:,}.".format(*counts.values()),
        as_json,
    )


def cut(
    map_file: MapFile,
    clusters: Annotated[str, typer.Argument(metavar="K", help="The number of clusters, or auto.", show_default=False)],
    output: InPlace = None,
    as_json: AsJson = False,
) -> None:
    """Change the number of clusters, without refitting."""
    from fedsom.atlas.estimator import load

    check_outputs([output], [])
    atlas = load(map_file).cut(count_or_auto(clusters, "K"))
    atlas.save(output or map_file)
    answer(atlas.overview(), as_json)


COMMANDS = (
    add,
    cut,
)
