"""Commands for sites that keep their rows, for their coordinator, and for gluing maps."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fedsom.base.progress import log
from fedsom.cli.fit import announce_map
from fedsom.cli.options import (
    AsJson,
    Clusters,
    ImageShape,
    MapOutput,
    Seed,
    Shape,
    check_outputs,
    map_options,
    option,
    those_set,
)
from fedsom.cli.table_options import Data, reads_table, table_of
from fedsom.cli.terminal import answer

if TYPE_CHECKING:
    from fedsom.atlas.estimator import Atlas
    from fedsom.federation.messages import Message

site = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="At a site: make the files that it shares.")
federate = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="Make one map from the files of sites.")

PlanFile = Annotated[Path, typer.Argument(metavar="PLAN", help="Made by federate plan.", show_default=False)]
Name = Annotated[str | None, option("The site's name. By default, the output's without its ending.")]
MinCount = Annotated[int | None, option("The fewest units behind any name or mean (5).", metavar="N")]
Epsilon = Annotated[float | None, option("The privacy budget of the profile and a summary together (8).", metavar="E")]
NoNoise = Annotated[bool, option("Use the count rule, which gives no guarantee.", "--no-noise")]
Unit = Annotated[str | None, option('Whom a row is about, or "row". By default, the id.', metavar="COLUMN")]
Again = Annotated[bool, option("Spend more privacy on rows that were released before.", "--again")]
Everything = Annotated[bool, typer.Option("--json", help="Print every number that is shared, in JSON.")]


@site.command()
@reads_table(columns=True)
def describe(
    data: Data,
    output: Annotated[Path, option("The profile to write.", "-o", "--output", metavar="A.profile")],
    reading: dict[str, Any],
    name: Name = None,
    epsilon: Epsilon = None,
    no_noise: NoNoise = False,
    unit: Unit = None,
    min_count: MinCount = None,
    image_shape: ImageShape = None,
    again: Again = False,
    as_json: Everything = False,
) -> None:
    """Step 1: describe this site's columns, and print what that shares."""
    from fedsom.federation.site import describe_site

    check_outputs([output], data)
    profile = describe_site(
        table_of(data, reading),
        name or output.stem,
        epsilon=epsilon,
        noise=not no_noise,
        unit=unit,
        min_count=min_count,
        image_shape=image_shape,
        again=again,
    )
    _share(profile, output, as_json, "Send it to whoever runs: fedsom federate plan")


@federate.command()
def plan(
    output: Annotated[Path, option("The plan to write.", "-o", "--output", metavar="PLAN")],
    profiles: Annotated[list[Path] | None, typer.Argument(metavar="PROFILE...", show_default=False)] = None,
    shape: Shape = None,
    clusters: Clusters = None,
    encoder: Annotated[str | None, option("By default, auto.", metavar="auto|none|pca|image")] = None,
    seed: Seed = None,
    like: Annotated[Path | None, option("Use this map's schema, scaler and encoder.", metavar="MAP")] = None,
    public_rows: Annotated[bool, option("With --like: all may see that map's rows.", "--public-rows")] = False,
    min_count: Annotated[int | None, option("A site uses this or its own, if higher (5).", metavar="N")] = None,
    config: Annotated[Path | None, option("Further options, as for fit.", metavar="FILE.toml")] = None,
    as_json: AsJson = False,
) -> None:
    """Step 2: agree one schema, scaler and map shape from the sites' profiles."""
    from fedsom.atlas.config import merge_options
    from fedsom.atlas.estimator import load
    from fedsom.atlas.sites import make_plan

    check_outputs([output], [*(profiles or ()), like, config])
    flags = those_set(encoder=encoder, min_count=min_count, like=like and load(like), public_rows=public_rows or None)
    made = make_plan(profiles or (), **merge_options(config, map_options(shape, clusters, seed) | flags))
    made.save(output)
    facts = {
        "id": made.id,
        "sites": list(made.sites),
        "n_features": made.pipeline.schema.width,
        "shape": made.settings.lattice.shape,
        "encoder": made.encoder or made.pipeline.name,
        "min_count": made.min_count,
    }
    answer(facts if as_json else made, as_json)
    log.info(f"Wrote {output}. Send it to each site, for: fedsom site train {output.name} DATA -o NAME.summary")


@site.command()
@reads_table(columns=True)
def train(
    plan_file: PlanFile,
    data: Data,
    output: Annotated[Path, option("The summary to write.", "-o", "--output", metavar="A.summary")],
    reading: dict[str, Any],
    name: Name = None,
    share_labels: Annotated[bool, option("Also share counts of the --label.", "--share-labels")] = False,
    epsilon: Epsilon = None,
    no_noise: NoNoise = False,
    unit: Unit = None,
    min_count: MinCount = None,
    image_shape: ImageShape = None,
    again: Again = False,
    only_new: Annotated[bool, option("Leave out the rows that were summarized before.", "--only-new")] = False,
    as_json: Everything = False,
) -> None:
    """Step 3: summarize this site's rows under a plan, and print what that shares.

    The options that were given to describe still hold, and these can only add to them.
    """
    from fedsom.federation.messages import read_message
    from fedsom.federation.plan import Plan
    from fedsom.federation.site import name_on_record, train_site
    from fedsom.fitting.options import table_of_images

    check_outputs([output], [plan_file, *data])
    agreed = read_message(Plan, plan_file)
    table = table_of_images(table_of(data, reading), image_shape)
    summary = train_site(
        agreed,
        table,
        name or name_on_record(table, agreed, output.stem),
        share_labels=share_labels,
        epsilon=epsilon,
        noise=False if no_noise else None,
        unit=unit,
        min_count=min_count,
        again=again,
        only_new=only_new,
    )
    _share(summary, output, as_json, "Send it to whoever runs: fedsom federate merge")


@federate.command()
def merge(
    plan_file: PlanFile,
    summaries: Annotated[list[Path], typer.Argument(metavar="SUMMARY...", show_default=False)],
    output: MapOutput,
    quorum: Annotated[int | None, option("How many sites are enough. By default, all.", metavar="N")] = None,
    as_json: AsJson = False,
) -> None:
    """Step 4: make one map, which holds no rows, from the sites' summaries."""
    from fedsom.atlas.sites import merge_sites

    check_outputs([output], [plan_file, *summaries])
    _write_map(merge_sites(plan_file, summaries, quorum), output, as_json)
    log.info(f"For paths through its own rows, a site runs: fedsom add {output.name} DATA -o OWN.fsom")


def glue(
    maps: Annotated[list[Path], typer.Argument(metavar="MAP MAP...", show_default=False)],
    output: MapOutput,
    shape: Shape = None,
    clusters: Clusters = None,
    seed: Seed = None,
    as_json: AsJson = False,
) -> None:
    """Join maps of one space (see fit --like) into one."""
    from fedsom.atlas import sites as gluing

    check_outputs([output], maps)
    _write_map(gluing.glue(maps, **map_options(shape, clusters, seed)), output, as_json)


def _share(message: "Message", output: Path, as_json: bool, next_step: str) -> None:
    message.save(output)
    answer(message, as_json)
    log.info(f"Wrote {output} ({output.stat().st_size:,} bytes). {next_step}")


def _write_map(atlas: "Atlas", output: Path, as_json: bool) -> None:
    atlas.save(output)
    announce_map(atlas, output, as_json)


COMMANDS = (glue,)
