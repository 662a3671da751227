"""The error that means "this input cannot be used, and here is what to do", as opposed to a bug."""

import difflib
import importlib
from collections.abc import Collection, Iterable
from numbers import Integral
from types import ModuleType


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
    shown = ", ".join(repr(str(name)[:80]) for name in names[:most])
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def suggestion(wanted: str, names: Collection[str]) -> str:
    """A sentence that helps after a misspelt name."""
    close = difflib.get_close_matches(wanted[:100], [name for name in names if len(name) < 100][:5000], n=1)
    return f"Did you mean {close[0]!r}?" if close else f"There are: {listing(names, 12)}."
