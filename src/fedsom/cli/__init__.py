"""The command line: a thin adapter. Heavy modules are imported inside commands, so that `--help` is instant."""

import io
import os
import signal
import sys
from typing import NoReturn

from fedsom.base.display import printable
from fedsom.base.errors import FedsomError


def main(arguments: list[str] | None = None) -> None:
    """A user's mistake exits 2 with one message."""
    from fedsom.cli.app import app
    from fedsom.cli.terminal import reporting

    try:
        with reporting():
            try:
                app(arguments, prog_name="fedsom")
            finally:
                sys.stdout.flush()
    except (FedsomError, MemoryError) as error:
        message = str(error) if isinstance(error, FedsomError) else "Out of memory. Use a smaller map or fewer columns."
        _fail(message)
    except BrokenPipeError:  # the reader has left, as `head` does
        _discard_stdout()
        sys.exit(1)
    except OSError as error:
        if error.filename is not None:
            _fail(f"Cannot use {error.filename}: {error.strerror}.")
        _discard_stdout()
        _fail(f"Cannot write the output: {error.strerror or error}. It is incomplete.")


def run() -> None:
    """The `fedsom` program."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a half-written draft is removed
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own pool keeps freed memory for itself
    if isinstance(sys.stdout.buffer, io.RawIOBase):  # unbuffered, it drops what a full disk did not take
        sys.stdout = open(sys.stdout.fileno(), "w", 1, sys.stdout.encoding, closefd=False)  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    main()


def _fail(message: str) -> NoReturn:
    print(f"Error: {printable(message)}", file=sys.stderr)
    sys.exit(2)


def _discard_stdout() -> None:
    """Or Python would try to write the rest as it exits, and fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
