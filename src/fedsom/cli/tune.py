"""The command that searches for a map's options."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from fedsom.base.progress import log
from fedsom.cli.options import (
    AsJson,
    ImageShape,
    Site,
    check_outputs,
    map_options,
    option,
    those_set,
)
from fedsom.cli.table_options import Data, reads_table, table_of
from fedsom.cli.terminal import answer


@reads_table(columns=True)
def tune(
    data: Data,
    reading: dict[str, Any],
    output: Annotated[
        Path | None, option("The options to write. By default, DATA.tuned.toml.", "-o", "--output", metavar="FILE.toml")
    ] = None,
    objective: Annotated[
        str, option("The default, neighbors, uses no labels. The others do.", metavar="neighbors|nmi|hdbscan")
    ] = "neighbors",
    trials: Annotated[int | None, option("How many in all: 40, or with --minutes no limit.", metavar="N")] = None,
    minutes: Annotated[float | None, option("Start no trial after this long.", metavar="M")] = None,
    sample: Annotated[int | None, option("The most distinct rows to use (6,000).", metavar="N")] = None,
    encoder: Annotated[list[str] | None, option("Try only this encoder. May be repeated.", metavar="NAME")] = None,
    shape: Annotated[str | None, option("Keep the map at this shape.", metavar="20x20")] = None,
    clusters: Annotated[str | None, option("Tune for this many clusters.", metavar="K")] = None,
    image_shape: ImageShape = None,
    n_sites: Annotated[int | None, option("Tune the map of this many random sites.", metavar="N")] = None,
    site: Site = None,
    seed: Annotated[int | None, option("One seed gives one search.")] = None,
    config: Annotated[Path | None, option("Options that stay as they are.", metavar="FILE.toml")] = None,
    as_json: AsJson = False,
) -> None:
    """Search for the encoder and map that suit a table. Run it again to resume."""
    from fedsom.atlas.config import merge_options
    from fedsom.tuning import tune as tuning

    output = output or Path(f"{data[0].stem}.tuned.toml")
    journal = Path(f"{output}.trials")
    check_outputs([output, journal], [*data, config])
    flags = those_set(encoder=encoder or None, image_shape=image_shape, n_sites=n_sites)
    options = merge_options(config, map_options(shape, clusters, seed) | flags)
    options |= those_set(objective=objective, trials=trials, minutes=minutes, sample=sample)
    reading |= those_set(site=site)
    table = table_of(data, reading)
    try:
        result = tuning.tune(table, journal=journal, callback=lambda so_far: so_far.save(output), **options)
    except KeyboardInterrupt:
        if journal.exists():
            log.info(f"Stopped. The best options so far are in {output}. To go on, run the same command.")
        raise
    result.save(output)
    answer(result, as_json)
    command = ["fedsom", "fit", *map(str, data), *_reading_flags(reading), "--config", str(output), "-o", "map.fsom"]
    log.info(f"Wrote {output}. To use it: {shlex.join(command)}")


def _reading_flags(reading: dict[str, Any]) -> list[str]:
    """The reading options as they were typed. They belong to the table, so the config file does not hold them."""
    words = []
    for name, given in reading.items():
        flag = name.replace("_", "-")
        values = given if isinstance(given, list | tuple) else [given]
        for value in values:
            if value is True:
                words.append(f"--{flag}")
            elif value is False:
                words.append(f"--no-{flag}")
            else:
                words.extend([f"--{flag}", str(value)])
    return words


COMMANDS = (tune,)
