"""Commands that read tables and make or change a map."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fedsom.base.progress import log
from fedsom.cli.options import (
    AsJson,
    Clusters,
    Device,
    Epsilon,
    ImageShape,
    MapFile,
    MapOutput,
    MinCount,
    NoNoise,
    Seed,
    Shape,
    Site,
    Unit,
    check_outputs,
    map_options,
    open_map,
    option,
)
from fedsom.cli.table_options import Data, reads_table, table_of
from fedsom.cli.terminal import answer
from fedsom.encoders.registry import encoder_names

if TYPE_CHECKING:
    from fedsom.atlas.estimator import Atlas

_ENCODERS = "|".join(("auto", *encoder_names()))


def demo(
    context: typer.Context,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FOLDER", help="Where to write.")] = Path(
        "fedsom-demo"
    ),
) -> None:
    """Run the whole job on handwritten digits."""
    from fedsom.cli.demo import run_demo

    program = context.find_root().command
    run_demo(output, lambda words: program.main(words, "fedsom", standalone_mode=False))


@reads_table(columns=True)
def inspect(
    data: Data, reading: dict[str, Any], site: Site = None, image_shape: ImageShape = None, as_json: AsJson = False
) -> None:
    """Say how each column will be read, and what looks wrong."""
    from fedsom.fitting.options import table_of_images
    from fedsom.tables.inspection import inspect_table

    answer(inspect_table(table_of_images(table_of(data, reading | {"site": site}), image_shape)), as_json)


@reads_table(columns=True)
def fit(
    data: Data,
    output: MapOutput,
    reading: dict[str, Any],
    shape: Shape = None,
    clusters: Clusters = None,
    encoder: Annotated[str | None, option("By default, auto.", metavar=_ENCODERS)] = None,
    image_shape: ImageShape = None,
    seed: Seed = None,
    assignments: Annotated[Path | None, option("Write each row's id, node and cluster.", metavar="OUT.csv")] = None,
    config: Annotated[Path | None, option("Further options, as tune writes them.", metavar="FILE.toml")] = None,
    n_sites: Annotated[int | None, option("Train as this many random sites would.", metavar="N")] = None,
    site: Site = None,
    time: Annotated[str | None, option("Measure trust on the latest rows, by this column.", metavar="COLUMN")] = None,
    like: Annotated[Path | None, option("Reuse this map's schema, scaler and encoder.", metavar="MAP")] = None,
    no_rows: Annotated[bool, option("Keep only what a site would share.", "--no-rows")] = False,
    min_count: MinCount = None,
    epsilon: Epsilon = None,
    no_noise: NoNoise = False,
    unit: Unit = None,
    public_rows: Annotated[bool, option("With --no-rows: an encoder may hold rows.", "--public-rows")] = False,
    device: Device = None,
    scheduler: Annotated[str | None, option("A Dask cluster whose workers read the files.", metavar="ADDRESS")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a map of a table."""
    from fedsom.atlas.config import merge_options
    from fedsom.atlas.estimator import Atlas, load
    from fedsom.atlas.fit import fit_table
    from fedsom.base.scratch import scratch_in
    from fedsom.cli.rows import write_csv
    from fedsom.fitting.options import table_of_images
    from fedsom.integrations.cluster import read_on
    from fedsom.query.assignments import assignment_columns, locate_rows

    check_outputs([output, assignments], [*data, config, like])
    flags = map_options(shape, clusters, seed) | {
        "encoder": encoder,
        "image_shape": image_shape,
        "n_sites": n_sites,
        "like": like and load(like),
        "keep_rows": False if no_rows else None,
        "min_count": min_count,
        "public_rows": public_rows or None,
        "epsilon": epsilon,
        "noise": False if no_noise else None,
        "unit": unit,
        "device": device,
    }
    options = Atlas(**merge_options(config, flags)).fit_options()
    table = table_of_images(table_of(data, reading | {"site": site, "time": time}), options.image_shape)
    with scratch_in(output.parent), read_on(scheduler, table) as source:
        atlas = Atlas.of(fit_table(source, options))
    atlas.save(output)
    if assignments is not None and options.keep_rows:
        write_csv(atlas.assignment_batches(), assignments)
    elif assignments is not None:
        write_csv(assignment_columns(atlas.state_, locate_rows(atlas.state_, table)), assignments)
    announce_map(atlas, output, as_json)


def announce_map(atlas: "Atlas", output: Path, as_json: bool) -> None:
    answer(atlas.overview(), as_json)
    log.info(f"Wrote {output}. To look at it: fedsom report {output} -o {output.with_suffix('.html')}")


def info(map_file: MapFile, as_json: AsJson = False) -> None:
    """Show a map's clusters, and how far to trust it."""
    from fedsom.query.overview import overview

    answer(overview(open_map(map_file)), as_json)


COMMANDS = (demo, inspect, fit, info)
