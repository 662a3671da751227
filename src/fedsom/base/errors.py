"""The error that means "this input cannot be used, and here is what to do", as opposed to a bug."""

import difflib
import importlib
from collections.abc import Collection, Iterable
from numbers import Integral
from types import ModuleType

_QUOTED_CHARACTERS = 80  # of a user's text, so that a message stays readable
_COMPARED_CHARACTERS = 100  # the search for a likely name is quadratic in its length
_COMPARED_NAMES = 5000


class FedsomError(ValueError):
    """A mistake that the user can mend. The command line prints it without a traceback and exits 2."""


class MissingExtraError(FedsomError, ImportError):
    """An optional dependency is not installed."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'This needs {module}. In the fedsom checkout, run: pip install ".[{extra}]"'
        ) from error


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse an option that is not one of `choices`."""
    if not any(value is choice or (isinstance(value, str) and value == choice) for choice in choices):
        raise FedsomError(f"{name} must be one of {', '.join(map(str, choices))}; got {value!r}.")


def check_count(name: str, value: object, low: int = 1, high: int = 2**31 - 1) -> None:
    """Refuse an option that is not a whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise FedsomError(f"{name} must be a whole number from {low} to {high:,}; got {value!r}.")


def listing(names: Iterable[object], most: int = 6) -> str:
    """The first few names, quoted, and how many more there are."""
    names = list(names)
    quoted = ", ".join(repr(str(name)[:_QUOTED_CHARACTERS]) for name in names[:most])
    return f"{quoted} and {len(names) - most:,} more" if len(names) > most else quoted


def suggestion(wanted: str, names: Collection[str]) -> str:
    """A sentence that helps after a misspelt name."""
    candidates = [name for name in names if len(name) < _COMPARED_CHARACTERS][:_COMPARED_NAMES]
    close = difflib.get_close_matches(wanted[:_COMPARED_CHARACTERS], candidates, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"There are: {listing(names, 12)}."
