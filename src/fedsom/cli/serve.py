"""The command that serves a map."""

from typing import Annotated

import typer

from fedsom.base.errors import import_extra
from fedsom.cli.options import MapFile


def serve(
    map_file: MapFile,
    host: Annotated[str, typer.Option(metavar="H", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="P", min=0, max=65535, help="The port. 0 takes any free one.")] = 0,
) -> None:
    """Answer over HTTP, and show the explorer with every row."""
    for module in ("fastapi", "uvicorn"):
        import_extra(module, "serve")
    from fedsom.server import app

    app.serve(map_file, host, port, announce=lambda address: print(address, flush=True))


COMMANDS = (serve,)
