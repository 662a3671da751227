"""The command that serves a map."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
