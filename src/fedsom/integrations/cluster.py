"""Reading a table on a Dask cluster. Its workers open the files; only statistics and the sample come back."""

import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from fedsom.base.errors import FedsomError, import_extra
from fedsom.tables.readers.in_order import results_in_order
from fedsom.tables.table import Table

_PATIENCE = 10  # seconds


@contextmanager
def read_on(scheduler: Any, table: Table) -> Iterator[Table]:
    """The table, set to be read by the cluster at this address or behind this client. With None, it is read here."""
    if scheduler is None:
        yield table
        return
    distributed = import_extra("distributed", "dask")
    if not table.files or table.given:
        raise FedsomError("A cluster reads files, with the labels, ids and sites among their columns or in --labels.")
    is_ours = not isinstance(scheduler, distributed.Client)
    try:
        client = distributed.Client(scheduler, timeout=_PATIENCE, set_as_default=False) if is_ours else scheduler
        client.wait_for_workers(1, timeout=_PATIENCE)
    except (OSError, ValueError) as error:
        raise FedsomError(f"No Dask scheduler with a worker answers at {scheduler} ({str(error)[:100]}).") from error
    try:
        paths = tuple(path.resolve() for path in table.files)  # workers start in another folder
        yield replace(table, input=replace(table.input, files=paths, split=True), run=partial(_map_in_order, client))
    except distributed.KilledWorker as error:
        raise FedsomError("Workers keep dying on one part of the table. Give each at least 2 GB of memory.") from error
    finally:
        if is_ours:
            client.close()


def _map_in_order(client: Any, function: Callable[[Any], Any], parts: Iterable[Any]) -> Iterator[Any]:
    """Dask reruns the parts of a dead worker."""
    max_running = 2 * max(1, sum(client.nthreads().values()))
    # The function holds the table, and so perhaps a large label file. As a task's result, it is sent only once.
    shared = client.submit(partial(_unchanged, function), pure=False)
    return results_in_order(partial(client.submit, operator.call, shared, pure=False), parts, max_running)


def _unchanged(value: Any) -> Any:
    return value
