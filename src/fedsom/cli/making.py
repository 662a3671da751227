"""Commands that read tables and make or change a map."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fedsom.base.progress import log
from fedsom.cli.options import (
    AsJson,
    Clusters,
    Data,
    MapFile,
    MapOutput,
    Seed,
    Shape,
    check_outputs,
    count_or_auto,
    map_options,
    open_map,
    option,
    reads_table,
    table_of,
    those_set,
)
from fedsom.cli.terminal import answer

if TYPE_CHECKING:
    from fedsom.atlas.front import Atlas

ImageShape = Annotated[str | None, option("The rows are images of this shape.", metavar="28x28")]
Site = Annotated[str | None, option("Train as the sites in this column would.", metavar="COLUMN")]
InPlace = Annotated[Path | None, option("Write to another file, and leave MAP as it is.", "-o", "--output")]


def demo(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FOLDER", help="Where to write.")] = Path(
        "fedsom-demo"
    ),
) -> None:
    """Run the whole job on handwritten digits."""
    from fedsom.cli.demo import run_demo

    run_demo(output)


@reads_table(columns=True)
def inspect(
    data: Data, reading: dict[str, Any], site: Site = None, image_shape: ImageShape = None, as_json: AsJson = False
) -> None:
    """Say how each column will be read, and what looks wrong."""
    from fedsom.atlas.front import Atlas
    from fedsom.tables.inspection import inspect_table

    answer(inspect_table(Atlas(image_shape=image_shape).source(table_of(data, reading | {"site": site}))), as_json)


@reads_table(columns=True)
def fit(
    data: Data,
    output: MapOutput,
    reading: dict[str, Any],
    shape: Shape = None,
    clusters: Clusters = None,
    encoder: Annotated[str | None, option("By default, auto.", metavar="auto|none|pca|umap|image|neural|spml")] = None,
    image_shape: ImageShape = None,
    seed: Seed = None,
    assignments: Annotated[Path | None, option("Write each row's id, node and cluster.", metavar="OUT.csv")] = None,
    config: Annotated[Path | None, option("Further options, as tune writes them.", metavar="FILE.toml")] = None,
    n_sites: Annotated[int | None, option("Train as this many random sites would.", metavar="N")] = None,
    site: Site = None,
    like: Annotated[Path | None, option("Reuse this map's schema, scaler and encoder.", metavar="MAP")] = None,
    no_rows: Annotated[bool, option("Keep only what a site would share.", "--no-rows")] = False,
    min_count: Annotated[
        int | None, option("With --no-rows: the fewest rows behind a figure (5).", metavar="N")
    ] = None,
    public_rows: Annotated[bool, option("With --no-rows: an encoder may hold rows.", "--public-rows")] = False,
    scheduler: Annotated[str | None, option("A Dask cluster whose workers read the files.", metavar="ADDRESS")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a map of a table."""
    from fedsom.atlas.config import read_config
    from fedsom.atlas.front import Atlas, load
    from fedsom.cli.rows import write_csv
    from fedsom.integrations.cluster import read_on

    check_outputs([output, assignments], [*data, config, like])
    given = map_options(shape, clusters, seed) | those_set(encoder=encoder, image_shape=image_shape, n_sites=n_sites)
    given |= those_set(like=like and load(like), min_count=min_count) | {
        "keep_rows": not no_rows,
        "public_rows": public_rows,
    }
    options: dict[str, Any] = {} if config is None else read_config(config)
    if encoder not in (None, options.get("encoder")):
        options.pop("encoder_options", None)
    atlas = Atlas(**options | given)
    with read_on(scheduler, table_of(data, reading | {"site": site})) as table:
        atlas.fit(table).save(output)
    if assignments is not None:
        write_csv(atlas.assignment_batches(), assignments)
    announce_map(atlas, output, as_json)


def announce_map(atlas: "Atlas", output: Path, as_json: bool) -> None:
    answer(atlas.overview(), as_json)
    log.info(f"Wrote {output}. To look at it: fedsom report {output} -o {output.with_suffix('.html')}")


@reads_table()
def add(
    map_file: MapFile, data: Data, reading: dict[str, Any], output: InPlace = None, as_json: AsJson = False
) -> None:
    """Take in new rows, without moving or renumbering anything."""
    from fedsom.atlas.building.adding import add_rows
    from fedsom.base.archive import save

    check_outputs([output or map_file], data)
    state, n_added, n_known = add_rows(open_map(map_file), table_of(data, reading))
    save(state, output or map_file)
    counts = {"added": n_added, "already_there": n_known, "n_kept_rows": state.overview().n_kept_rows}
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
    from fedsom.atlas.front import load

    check_outputs([output], [])
    atlas = load(map_file).cut(count_or_auto(clusters, "K"))
    atlas.save(output or map_file)
    answer(atlas.overview(), as_json)


def extract(
    files: Annotated[list[Path], typer.Argument(metavar="FILES_OR_FOLDERS...", show_default=False)],
    output: Annotated[Path, option("The records to write.", "-o", "--output", metavar="OUT.jsonl")],
    jobs: Annotated[int | None, option("Processes to use. By default, one for each core.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write an EMBER-style record for each PE file. No file is ever run."""
    from fedsom.malware import pe

    check_outputs([output], files)
    statuses = dict(pe.extract(files, output, jobs).most_common())
    answer(statuses if as_json else ", ".join(f"{count:,} {status}" for status, count in statuses.items()), as_json)
