"""Commands that put a question to a saved map."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fedsom.base.progress import log
from fedsom.cli.options import SELECTOR, AsJson, Data, MapFile, check_outputs, open_map, option, reads_table, table_of
from fedsom.cli.terminal import answer, plain

What = Annotated[str, typer.Argument(metavar="WHAT", help=SELECTOR, show_default=False)]
CsvOutput = Annotated[Path | None, option("Write the rows to this CSV file.", "-o", "--output", metavar="OUT.csv")]


@reads_table()
def place(
    map_file: MapFile,
    data: Data,
    reading: dict[str, Any],
    output: CsvOutput = None,
    false_alarms: Annotated[float, typer.Option(help="The share of ordinary rows to call unfamiliar.")] = 0.02,
    as_json: AsJson = False,
) -> None:
    """Give each new row a cluster, a label and a verdict."""
    from fedsom.atlas.questions.placing import Placement
    from fedsom.cli.rows import print_json, write_csv

    check_outputs([output], [map_file, *data])
    placement = Placement(open_map(map_file), table_of(data, reading), false_alarms)
    triage = placement.triage()
    if output is not None:
        write_csv(placement.batches(), output)
        answer(triage, as_json)
    elif as_json:
        print_json(plain(triage), "rows", placement.batches())
    else:
        write_csv(placement.batches(), None)
        for line in str(triage).splitlines():
            log.info(line)


def path(
    map_file: MapFile,
    start: Annotated[str, typer.Argument(metavar="FROM", help=SELECTOR, show_default=False)],
    end: Annotated[str, typer.Argument(metavar="TO", show_default=False)],
    cost: Annotated[
        str, typer.Option(metavar="smooth|dispersion", help="Small steps, or the paper's graph.")
    ] = "smooth",
    power: Annotated[float | None, option("For smooth: higher gives more and smaller steps. Usually 2.")] = None,
    sparse_cost: Annotated[float, typer.Option(help="For dispersion: the cost at near-empty nodes (paper: 0).")] = 1.0,
    as_json: AsJson = False,
) -> None:
    """Walk between two rows or families through real rows."""
    from fedsom.atlas.questions.paths import find_path

    answer(find_path(open_map(map_file), start, end, cost, power, sparse_cost), as_json)


def neighbors(
    map_file: MapFile,
    what: What,
    k: Annotated[int, typer.Option("-k", "--k", help="How many.")] = 10,
    radius: Annotated[float | None, option("Search only the row's node and those this near on the map.")] = None,
    other_label: Annotated[bool, option("Search only rows of other labels.", "--other-label")] = False,
    output: CsvOutput = None,
    as_json: AsJson = False,
) -> None:
    """List the nearest known rows."""
    from fedsom.atlas.questions.neighbors import find_neighbors
    from fedsom.cli.rows import print_json, print_table, write_csv

    check_outputs([output], [map_file, Path(what[:4000]), Path(what.rpartition("#")[0][:4000])])
    found = find_neighbors(open_map(map_file), what, k, radius, other_label)
    if output is not None:
        write_csv([found], output)
    if as_json:
        print_json({}, "neighbors", [found])
    elif output is None:
        print_table({name: column for name, column in found.items() if name != "query" or len(set(column)) > 1})


def explain(
    map_file: MapFile,
    what: What,
    vs: Annotated[str | None, option("Compare with this rather than with the rest.", metavar="WHAT")] = None,
    columns: Annotated[int, typer.Option(help="How many columns to list.")] = 8,
    as_json: AsJson = False,
) -> None:
    """Say what sets a cluster, node, label or row apart."""
    from fedsom.atlas.questions import explaining

    answer(explaining.explain(open_map(map_file), what, vs, columns), as_json)


@reads_table()
def evaluate(map_file: MapFile, data: Data, reading: dict[str, Any], as_json: AsJson = False) -> None:
    """Score a map: its errors, and NMI, ARI and purity."""
    from fedsom.atlas.questions import evaluating

    answer(evaluating.evaluate(open_map(map_file), table_of(data, reading)), as_json)


def info(map_file: MapFile, as_json: AsJson = False) -> None:
    """Show a map's clusters, and how far to trust it."""
    answer(open_map(map_file).overview(), as_json)
