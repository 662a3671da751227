"""Commands that put a question to a saved map."""

import os
from pathlib import Path
from typing import Annotated

import typer

from fedsom.cli.options import (
    SELECTOR,
    AsJson,
    CsvOutput,
    MapFile,
    check_outputs,
    open_map,
    option,
)
from fedsom.cli.terminal import answer

What = Annotated[str, typer.Argument(metavar="WHAT", help=SELECTOR, show_default=False)]
Show = Annotated[list[str] | None, option("Print this annotation too. May be repeated.", metavar="ANNOTATION")]


def path(
    map_file: MapFile,
    start: Annotated[str, typer.Argument(metavar="FROM", help=SELECTOR, show_default=False)],
    end: Annotated[str, typer.Argument(metavar="TO", show_default=False)],
    cost: Annotated[
        str, typer.Option(metavar="smooth|dispersion", help="Small steps, or the paper's graph.")
    ] = "smooth",
    power: Annotated[float | None, option("For smooth: higher gives more and smaller steps. Usually 2.")] = None,
    sparse_cost: Annotated[float, typer.Option(help="For dispersion: the cost at near-empty nodes (paper: 0).")] = 1.0,
    within: Annotated[str | None, option("Pass only the rows of this label, cluster or site.", metavar="WHAT")] = None,
    show: Show = None,
    as_json: AsJson = False,
) -> None:
    """Walk between two rows or families through real rows."""
    from fedsom.query.path import find_path

    answer(find_path(open_map(map_file), start, end, cost, power, sparse_cost, within, show or ()), as_json)


def neighbors(
    map_file: MapFile,
    what: What,
    k: Annotated[int, typer.Option("-k", "--k", help="How many.")] = 10,
    radius: Annotated[float | None, option("Search only the row's node and those this near on the map.")] = None,
    other_label: Annotated[bool, option("Search only rows of other labels.", "--other-label")] = False,
    show: Show = None,
    output: CsvOutput = None,
    as_json: AsJson = False,
) -> None:
    """List the nearest known rows."""
    from fedsom.cli.rows import print_json, print_table, write_csv
    from fedsom.query.neighbors import find_neighbors

    possible_files = [what, what.rpartition("#")[0]]  # FILE, or FILE#ID
    check_outputs([output], [map_file, *(Path(name) for name in possible_files if os.path.exists(name))])  # noqa: PTH110
    found = find_neighbors(open_map(map_file), what, k, radius, other_label, show or ())
    if output is not None:
        write_csv([found], output)
    if as_json:
        print_json({}, "neighbors", [found])
    elif output is None:
        if len(set(found["query"])) == 1:
            del found["query"]
        print_table(found)


def explain(
    map_file: MapFile,
    what: What,
    vs: Annotated[str | None, option("Compare with this rather than with the rest.", metavar="WHAT")] = None,
    columns: Annotated[int, typer.Option(help="How many columns to list.")] = 8,
    format: Annotated[str, typer.Option(metavar="text|sql|yara", help="Or only the rule, ready to run.")] = "text",
    as_json: AsJson = False,
) -> None:
    """Say what sets a cluster, node, label or row apart."""
    from fedsom.query import explain as explaining

    answer(explaining.explain(open_map(map_file), what, vs, columns, format), as_json)


COMMANDS = (path, neighbors, explain)
