"""The flags that say how a table is read, which every command that reads one shares."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from fedsom.base.errors import FedsomError
from fedsom.cli.options import check_outputs, option, those_set

Command = Callable[..., None]
Data = Annotated[
    list[Path],
    typer.Argument(
        metavar="DATA...",
        help="Tables (CSV, Parquet, JSON, Zeek, xlsx, npz and more) or samples, or folders of them.",
    ),
]
Columns = list[str] | None

_OUTPUTS = ("output", "assignments")  # the commands' names for the files that they write
_INPUTS = ("data", "new")  # and for the tables that they read


def _main_flags(
    label: Annotated[str | None, option("The column of labels, such as the family.", metavar="COLUMN")] = None,
    id: Annotated[str | None, option("The column that names each row.", metavar="COLUMN")] = None,
    labels: Annotated[Path | None, option("A second file, with labels, ids or annotations.", metavar="FILE")] = None,
) -> None: ...


def _reading_flags(
    where: Annotated[
        list[str] | None, option("Keep only these rows: family=zbot, size>100, seen<2020-03.", metavar="CONDITION")
    ] = None,
    drop: Annotated[Columns, option("Leave these columns out. Takes * patterns.", metavar="COLUMN")] = None,
    keep: Annotated[Columns, option("Use only these columns. Takes * patterns.", metavar="COLUMN")] = None,
    sets: Annotated[Columns, option("Pool these columns into a set of items.", metavar="COLUMN")] = None,
    unlabelled: Annotated[list[str] | None, option('A label that means "no label".', metavar="VALUE")] = None,
    header: Annotated[bool | None, option("Whether the first row names the columns.", "--header/--no-header")] = None,
    separator: Annotated[str | None, option("What separates cells: one character, or tab.")] = None,
    decimal: Annotated[str | None, option("The decimal mark.", metavar=".|,")] = None,
    encoding: Annotated[str | None, option("If not UTF-8, UTF-16 or Windows-1252.", metavar="NAME")] = None,
    sheet: Annotated[str | None, option("The sheet of a workbook, if not the largest.", metavar="NAME")] = None,
    member: Annotated[
        str | None, option("What to read in a folder, archive, .npz or database.", metavar="NAME")
    ] = None,
    width: Annotated[int | None, option("The numbers in a row of raw float32.", metavar="N")] = None,
) -> None: ...


def _feature_flags(
    categorical: Annotated[Columns, option("Read a column as categories.", metavar="COLUMN")] = None,
    numeric: Annotated[Columns, option("Read a column as numbers.", metavar="COLUMN")] = None,
    scale: Annotated[str | None, option("How numbers are scaled.", metavar="auto|standard|nonzero|common|none")] = None,
    integers_as_categories: Annotated[bool | None, option("As the paper does.", "--integers-as-categories")] = None,
    max_sparsity: Annotated[
        float | None, option("Leave out columns with more blanks and zeros.", metavar="SHARE")
    ] = None,
) -> None: ...


def reads_table(columns: bool = False) -> Callable[[Command], Command]:
    """Give a command the options of `read_table`. It takes those that were set as `reading`, for `table_of`.

    With `columns`, it also gets those that decide the features of a new map.
    """
    main = _parameters(_main_flags)
    further = _parameters(_reading_flags)
    if columns:
        further += _parameters(_feature_flags)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_reading(**given: Any) -> None:
            reading = {parameter.name: given.pop(parameter.name) for parameter in (*main, *further)}
            _check_further_inputs(given, reading["labels"])
            command(reading=those_set(**reading), **given)

        own = [parameter for parameter in _parameters(command) if parameter.name != "reading"]
        required = [parameter for parameter in own if parameter.default is parameter.empty]
        parameters = [*required, *main, *own[len(required) :], *further]
        with_reading.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_reading.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_reading

    return decorate


def table_of(data: list[Path], reading: dict[str, Any]) -> Any:
    from fedsom.tables.table import read_table

    if reading.get("separator") in ("tab", r"\t"):
        reading = reading | {"separator": "\t"}
    return read_table(data, **reading)


def _check_further_inputs(given: dict[str, Any], labels: Path | None) -> None:
    """Commands compare their outputs with DATA. An input may also be the label file, or lie in a folder of DATA."""
    outputs = [given[name] for name in _OUTPUTS if given.get(name) is not None]
    if labels is not None:
        check_outputs(outputs, [labels])
    folders = [path for name in _INPUTS for path in given.get(name) or () if path.is_dir()]
    for output in outputs:
        is_inside = any(output.resolve().is_relative_to(folder.resolve()) for folder in folders)
        if is_inside and output.exists() and output.suffix != ".fsom":
            raise FedsomError(f"The output {output} would overwrite a file in a folder of DATA. Choose another name.")


def _parameters(function: Callable[..., None]) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values())
