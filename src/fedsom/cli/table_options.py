"""The flags that say how a table is read, which every command that reads one shares."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from fedsom.base.errors import FedsomError
from fedsom.cli.options import option, those_set

Data = Annotated[
    list[Path], typer.Argument(metavar="DATA...", help="CSV, Parquet, JSON Lines, xlsx, npy or npz files.")
]


def _reading(
    label: Annotated[str | None, option("The column of labels, such as the family.", metavar="COLUMN")] = None,
    id: Annotated[str | None, option("The column that names each row.", metavar="COLUMN")] = None,
    where: Annotated[list[str] | None, option("Keep only these rows. May be repeated.", metavar="COLUMN=VALUE")] = None,
    drop: Annotated[list[str] | None, option("Leave these columns out. Takes * patterns.", metavar="COLUMN")] = None,
    keep: Annotated[list[str] | None, option("Use only these columns. Takes * patterns.", metavar="COLUMN")] = None,
    sets: Annotated[list[str] | None, option("Pool these columns into a set of items.", metavar="COLUMN")] = None,
    unlabelled: Annotated[list[str] | None, option('A label that means "no label".', metavar="VALUE")] = None,
    header: Annotated[bool | None, option("Whether the first row names the columns.", "--header/--no-header")] = None,
    separator: Annotated[str | None, option("What separates cells: one character, or tab.")] = None,
    decimal: Annotated[str | None, option("The decimal mark.", metavar=".|,")] = None,
    encoding: Annotated[str | None, option("If not UTF-8, UTF-16 or Windows-1252.", metavar="NAME")] = None,
    sheet: Annotated[str | None, option("The sheet of a workbook, if not the largest.", metavar="NAME")] = None,
) -> None: ...


def _columns(
    categorical: Annotated[list[str] | None, option("Read a column as categories.", metavar="COLUMN")] = None,
    numeric: Annotated[list[str] | None, option("Read a column as numbers.", metavar="COLUMN")] = None,
    scale: Annotated[str | None, option("How numbers are scaled.", metavar="auto|standard|nonzero|common|none")] = None,
    integers_as_categories: Annotated[bool | None, option("As the paper does.", "--integers-as-categories")] = None,
    max_sparsity: Annotated[
        float | None, option("Leave out columns with more blanks and zeros.", metavar="SHARE")
    ] = None,
) -> None: ...


def reads_table(columns: bool = False) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the options of `read_table`. It takes those that were set as `reading`, for `table_of`."""
    shared = [p for group in (_reading, _columns)[: 1 + columns] for p in inspect.signature(group).parameters.values()]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def with_reading(**given: Any) -> None:
            reading = {parameter.name: given.pop(parameter.name) for parameter in shared}
            command(reading=those_set(**reading), **given)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
        required = [p for p in own if p.default is p.empty]
        parameters = [*required, *shared[:2], *own[len(required) :], *shared[2:]]
        with_reading.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_reading.__annotations__ = {p.name: p.annotation for p in parameters}
        return with_reading

    return decorate


def table_of(data: list[Path], reading: dict[str, Any]) -> Any:
    from fedsom.tables.table import read_table

    where: dict[str, list[str]] = {}
    for condition in reading.get("where", ()):
        column, equals, value = condition.partition("=")
        if not equals:
            raise FedsomError(f"--where takes COLUMN=VALUE, such as label=1; got {condition!r}.")
        where.setdefault(column.strip(), []).append(value.removeprefix("="))
    separator = "\t" if reading.get("separator") in ("tab", r"\t") else reading.get("separator")
    reading = reading | {"where": where, "separator": separator}
    return read_table(data, **reading)
