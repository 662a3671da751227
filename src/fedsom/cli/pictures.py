"""Commands that draw a saved map."""

from pathlib import Path
from typing import Annotated, Any

import typer

from fedsom.base.progress import log
from fedsom.cli.options import SELECTOR, MapFile, check_outputs, open_map, option, reads_table, table_of


@reads_table()
def report(
    map_file: MapFile,
    output: Annotated[Path, option("The page to write.", "-o", "--output", metavar="MAP.html")],
    reading: dict[str, Any],
    new: Annotated[list[Path] | None, option("New rows to place on it. May be repeated.", metavar="DATA")] = None,
) -> None:
    """Write the explorer: one HTML page that works offline."""
    from fedsom.atlas import reporting

    check_outputs([output], [map_file, *(new or [])])
    reporting.report(open_map(map_file), output, table_of(new, reading) if new else None, title=map_file.stem)
    log.info(f"Wrote {output}. Open it in a browser.")
