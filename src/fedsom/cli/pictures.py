"""Commands that draw a saved map."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fedsom.base.errors import FedsomError
from fedsom.base.progress import log
from fedsom.cli.options import (
    SELECTOR,
    Epsilon,
    MapFile,
    MinCount,
    NoNoise,
    Unit,
    check_outputs,
    open_map,
    option,
    those_set,
)
from fedsom.cli.table_options import reads_table, table_of

_KINDS = "map, umatrix, density, column, hierarchy, path or shifts; for images also mosaic or strip."


@reads_table()
def report(
    map_file: MapFile,
    output: Annotated[Path, option("The page to write.", "-o", "--output", metavar="MAP.html")],
    reading: dict[str, Any],
    new: Annotated[list[Path] | None, option("New rows to place on it. May be repeated.", metavar="DATA")] = None,
    no_rows: Annotated[bool, option("Show only what a site would share.", "--no-rows")] = False,
    min_count: MinCount = None,
    epsilon: Epsilon = None,
    no_noise: NoNoise = False,
    unit: Unit = None,
) -> None:
    """Write the explorer: one HTML page that works offline."""
    from fedsom.viz import report as reporting

    check_outputs([output], [map_file, *(new or [])])
    if reading and not new:
        raise FedsomError(f"--{next(iter(reading))} says how to read the new rows, but there are none. Add --new DATA.")
    state = open_map(map_file)
    table = table_of(new, reading) if new else None
    reporting.report(
        state,
        output,
        table,
        title=map_file.stem,
        keep_rows=not no_rows,
        min_count=min_count,
        epsilon=epsilon,
        noise=not no_noise,
        unit=unit,
    )
    log.info(f"Wrote {output}. Open it in a browser.")


def plot(
    map_file: MapFile,
    kind: Annotated[str, typer.Argument(metavar="KIND", help=_KINDS, show_default=False)],
    output: Annotated[Path, option("The figure to write: .png, .pdf or .svg.", "-o", "--output", metavar="FIG.png")],
    color: Annotated[str | None, option("label, cluster, site or a text column.", metavar="NAME")] = None,
    only: Annotated[str | None, option("Isolate one label, or one value of --color.", metavar="VALUE")] = None,
    column: Annotated[str | None, option("For column: the one to draw.", metavar="NAME")] = None,
    start: Annotated[str | None, option(f"For path, shifts and strip: {SELECTOR}", "--from", metavar="WHAT")] = None,
    end: Annotated[str | None, option("The other end.", "--to", metavar="WHAT")] = None,
    cost: Annotated[str | None, option("As for the path command.", metavar="smooth|dispersion")] = None,
    power: Annotated[float | None, option("As for the path command.")] = None,
    sparse_cost: Annotated[float | None, option("As for the path command.")] = None,
    columns: Annotated[int | None, option("For shifts: how many columns (5).", metavar="N")] = None,
    dpi: Annotated[int, typer.Option(min=20, max=1200, help="Dots to the inch.")] = 200,
) -> None:
    """Draw one figure."""
    from fedsom.viz import plot as pictures
    from fedsom.viz.figures.mpl_utils import save_figure

    options = those_set(color=color, only=only, column=column, start=start, end=end, n_columns=columns)
    options |= those_set(cost=cost, power=power, sparse_cost=sparse_cost)
    check_outputs([output], [map_file])
    save_figure(lambda: pictures.plot(open_map(map_file), kind, **options), output, dpi)
    log.info(f"Wrote {output}.")


COMMANDS = (report, plot)
