"""Commands that judge rows by a saved map."""

from typing import Annotated, Any

import typer

from fedsom.base.display import plain, several
from fedsom.base.progress import log
from fedsom.cli.options import AsJson, CsvOutput, Device, MapFile, check_outputs, open_map
from fedsom.cli.table_options import Data, reads_table, table_of
from fedsom.cli.terminal import answer


@reads_table()
def place(
    map_file: MapFile,
    data: Data,
    reading: dict[str, Any],
    output: CsvOutput = None,
    false_alarms: Annotated[float, typer.Option(help="The share of ordinary rows to call unfamiliar.")] = 0.02,
    device: Device = None,
    as_json: AsJson = False,
) -> None:
    """Give each new row a cluster, a label and a verdict."""
    from fedsom.cli.rows import print_json, write_csv
    from fedsom.neighbors.device import on_device
    from fedsom.query.place import Placement

    check_outputs([output], [map_file, *data])
    with on_device(device):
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


@reads_table()
def evaluate(map_file: MapFile, data: Data, reading: dict[str, Any], as_json: AsJson = False) -> None:
    """Score a map: its errors, its clusters and its verdicts."""
    from fedsom.query import evaluate as evaluating

    answer(evaluating.evaluate(open_map(map_file), table_of(data, reading)), as_json)


def audit(map_file: MapFile, output: CsvOutput = None, as_json: AsJson = False) -> None:
    """List the rows whose label is probably wrong, the most suspect first."""
    from fedsom.cli.rows import print_json, write_csv
    from fedsom.query import audit as auditing

    check_outputs([output], [map_file])
    suspects = auditing.audit(open_map(map_file))
    if output is not None or not as_json:
        write_csv([suspects], output)
    if as_json:
        print_json({}, "suspects", [suspects])
    log.info(f"{several(len(suspects['id']), 'label')} to check. To correct one, use: fedsom label")


COMMANDS = (place, evaluate, audit)
