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

server, client = ServerApp(), ClientApp()


@server.main()
def run(grid: Grid, context: Context) -> None:
    """The paths in the run's configuration are on the SuperLink's machine."""
    config: dict[str, Any] = dict(context.run_config)
    output, n_sites, timeout = Path(config["output"]), config["n-sites"], config["timeout"]
    if not output.is_absolute() or not output.parent.is_dir():
        raise FedsomError(f"Set output to a full path in a folder of the SuperLink's machine; got {str(output)!r}.")
    check_count("n-sites", n_sites)
    check_count("quorum", config["quorum"], low=0, high=n_sites)
    options = read_config(config["config"]) if config["config"] else {}
    atlas = Atlas(**options, like=load(config["like"]) if config["like"] else None, public_rows=config["public-rows"])
    quorum = config["quorum"] or n_sites
    with showing_notes(_ToFlower()):
        nodes = _wait_for_nodes(grid, n_sites, quorum, timeout)
        atlas = coordinate(partial(_exchange, grid, timeout), nodes, atlas, quorum)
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
        return Message(_packed(site.answer(_unpacked(message))), reply_to=message)


def read_site(path: str) -> Site:
    """From TOML: `name`, `data`, `min_count`, `share_labels`, `allow`, `image_shape` and, in [read], `read_table`'s."""
    if not path:
        raise FedsomError("Start the SuperNode with its settings: --node-config 'site=\"/full/path/site.toml\"'")
    try:
        options = tomllib.loads(Path(path).read_text("utf-8-sig"))
        data, allow = (_listed(options.pop(name, [])) for name in ("data", "allow"))
        if not data or not isinstance(options.get("share_labels", False), bool):
            raise FedsomError("data must name the table's files, and share_labels be true or false")
        table = read_table([Path(path).parent / file for file in data], **options.pop("read", {}))
        return Site(table=table_of_images(table, options.pop("image_shape", None)), allow=allow, **options)
    except (OSError, TypeError, ValueError) as error:
        raise FedsomError(f"Cannot use {path} as a site's settings: {str(error).rstrip('.')}.") from error


def _listed(value: Any) -> tuple[str, ...]:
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
    messages = [Message(_packed(request), int(address.removeprefix("node ")), "query") for address in addresses]
    return {
        f"node {reply.metadata.src_node_id}": str(reply.error.reason) if reply.has_error() else _unpacked(reply)
        for reply in grid.send_and_receive(messages, timeout=timeout)
    }


def _packed(data: bytes) -> RecordDict:
    return RecordDict({"fedsom": ConfigRecord({"bytes": data})})


def _unpacked(message: Message) -> bytes:
    """Anything else is no bytes, which its reader refuses as damaged."""
    data = message.content.config_records.get("fedsom", ConfigRecord()).get("bytes")
    return data if isinstance(data, bytes) else b""


class _ToFlower(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        logging.getLogger("flwr").log(record.levelno, "%s", printable(record.getMessage()), exc_info=record.exc_info)
