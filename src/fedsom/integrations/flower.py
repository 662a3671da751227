"""The Flower app. It only carries bytes between `coordinate` and each `Site`, and starts no server itself."""

import logging
import time
import tomllib
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedsom.atlas.config import read_config
from fedsom.atlas.estimator import Atlas, load
from fedsom.atlas.sites import coordinate
from fedsom.base.display import printable
from fedsom.base.errors import FedsomError, check_count, import_extra
from fedsom.base.progress import log, showing_notes
from fedsom.federation.tasks import Site
from fedsom.fitting.options import table_of_images
from fedsom.tables.table import read_table

if not TYPE_CHECKING:
    import_extra("flwr", "flower")

from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

server = ServerApp()
client = ClientApp()


@server.main()
def run(grid: Grid, context: Context) -> None:
    """The paths in the run's configuration are on the SuperLink's machine."""
    config: dict[str, Any] = dict(context.run_config)
    output = Path(config["output"])
    n_sites = config["n-sites"]
    timeout = config["timeout"]
    if not output.is_absolute() or not output.parent.is_dir():
        raise FedsomError(f"Set output to a full path in a folder of the SuperLink's machine; got {str(output)!r}.")
    check_count("n-sites", n_sites)
    check_count("quorum", config["quorum"], low=0, high=n_sites)
    options = read_config(config["config"]) if config["config"] else {}
    like = load(config["like"]) if config["like"] else None
    options.update(like=like, public_rows=config["public-rows"])
    quorum = config["quorum"] or n_sites
    with showing_notes(_ToFlower()):
        nodes = _wait_for_nodes(grid, n_sites, quorum, timeout)
        atlas = coordinate(partial(_exchange, grid, timeout), nodes, Atlas(**options), quorum)
        atlas.save(output)
        for line in (*str(atlas).splitlines(), f"Wrote {output}."):
            log.info(line)


@client.query()
def answer(message: Message, context: Context) -> Message:
    """A site reads its own file of settings, and nothing from the run's."""
    with showing_notes(_ToFlower()):
        try:
            site = read_site(str(context.node_config.get("site", "")))
        except FedsomError as error:
            log.error(str(error))
            raise FedsomError("its settings are wrong; see its own log") from None
        return Message(_pack(site.answer(_unpack(message))), reply_to=message)


def read_site(path: str) -> Site:
    """From TOML: the fields of `Site`, with `data`, `image_shape` and `[read]` for its table."""
    if not path:
        raise FedsomError("Start the SuperNode with its settings: --node-config 'site=\"/full/path/site.toml\"'")
    try:
        settings = tomllib.loads(Path(path).read_text("utf-8-sig"))
        files = [Path(path).parent / file for file in _as_tuple(settings.pop("data", []))]
        if not files:
            raise FedsomError("data must name the table's files")
        reading = settings.pop("read", {})
        if "labels" in reading:
            reading["labels"] = Path(path).parent / reading["labels"]
        table = table_of_images(read_table(files, **reading), settings.pop("image_shape", None))
        return Site(table=table, allow=_as_tuple(settings.pop("allow", [])), **settings)
    except (OSError, TypeError, ValueError) as error:
        raise FedsomError(f"Cannot use {path} as a site's settings: {str(error).rstrip('.')}.") from error


def _as_tuple(value: Any) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value)


def _wait_for_nodes(grid: Grid, n_sites: int, quorum: int, timeout: float) -> list[str]:
    deadline = time.monotonic() + timeout
    while len(nodes := sorted(grid.get_node_ids())) < n_sites and time.monotonic() < deadline:
        time.sleep(1)
    if len(nodes) < n_sites:
        online = f"Only {len(nodes):,} of {n_sites:,} sites came online. To see which: flwr supernode list"
        if len(nodes) < quorum:
            raise FedsomError(online)
        log.warning(online)
    return [f"node {node}" for node in nodes]


def _exchange(grid: Grid, timeout: float, request: bytes, addresses: Sequence[str]) -> Mapping[str, bytes | str]:
    messages = [Message(_pack(request), int(address.removeprefix("node ")), "query") for address in addresses]
    replies: dict[str, bytes | str] = {}
    for reply in grid.send_and_receive(messages, timeout=timeout):
        address = f"node {reply.metadata.src_node_id}"
        replies[address] = str(reply.error.reason) if reply.has_error() else _unpack(reply)
    return replies


def _pack(data: bytes) -> RecordDict:
    return RecordDict({"fedsom": ConfigRecord({"bytes": data})})


def _unpack(message: Message) -> bytes:
    """Anything else is no bytes, which its reader refuses as damaged."""
    data = message.content.config_records.get("fedsom", ConfigRecord()).get("bytes")
    return data if isinstance(data, bytes) else b""


class _ToFlower(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        logging.getLogger("flwr").log(record.levelno, "%s", printable(record.getMessage()), exc_info=record.exc_info)
