"""The command that turns files into records."""

from pathlib import Path
from typing import Annotated

import typer

from fedsom.cli.options import (
    AsJson,
    check_outputs,
    option,
)
from fedsom.cli.terminal import answer


def extract(
    files: Annotated[list[Path], typer.Argument(metavar="FILES_OR_FOLDERS...", show_default=False)],
    output: Annotated[Path, option("The records to write.", "-o", "--output", metavar="OUT.jsonl")],
    jobs: Annotated[int | None, option("Processes to use. By default, one for each core.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write an EMBER-style record for each file, of any kind. No file is ever run."""
    from fedsom.malware import pe

    check_outputs([output], files)
    statuses = dict(pe.extract(files, output, jobs).most_common())
    answer(statuses if as_json else ", ".join(f"{count:,} {status}" for status, count in statuses.items()), as_json)


COMMANDS = (extract,)
