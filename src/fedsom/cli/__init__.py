"""The command line: a thin adapter. Heavy modules are imported inside commands, so that `--help` is instant."""

import os
import signal
import sys

from fedsom.base.display import printable
from fedsom.base.errors import FedsomError


def main(arguments: list[str] | None = None) -> None:
    """A user's mistake exits 2 with one message."""
    from fedsom.cli.app import app
    from fedsom.cli.terminal import reporting

    try:
        with reporting():
            app(arguments, prog_name="fedsom")
    except (FedsomError, MemoryError) as error:
        message = str(error) if isinstance(error, FedsomError) else "Out of memory. Use a smaller map or fewer columns."
        print(f"Error: {printable(message)}", file=sys.stderr)
        sys.exit(2)


def run() -> None:
    """The `fedsom` program."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a half-written draft is removed
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own pool keeps freed memory for itself
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    main()
