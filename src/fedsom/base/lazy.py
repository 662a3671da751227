"""Public names that are imported on first use: scikit-learn alone takes a second."""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any


def lazy_names(package: str, homes: dict[str, str]) -> Callable[[str], Any]:
    """A module's `__getattr__`, given the submodule that each name lives in."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)

    return find


TABLE_FORMAT_PLUGINS: list[str] = []  # modules above `tables` that read a format; the package's root registers them


def table_format_plugins() -> list[ModuleType]:
    return [importlib.import_module(name) for name in TABLE_FORMAT_PLUGINS]
