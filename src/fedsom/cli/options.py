"""Arguments that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fedsom.base.errors import FedsomError

if TYPE_CHECKING:
    from fedsom.model.state import AtlasState

MapFile = Annotated[Path, typer.Argument(metavar="MAP", help="A map made by fit.", show_default=False)]
AsJson = Annotated[bool, typer.Option("--json", help="Answer in JSON.")]
SELECTOR = (
    "id:ID (its start is enough), label:NAME, cluster:NUMBER, node:NUMBER, site:NAME, or new rows as FILE or FILE#ID."
)


def option(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, show_default=False)


MapOutput = Annotated[Path, option("The map to write.", "-o", "--output", metavar="MAP.fsom")]
ImageShape = Annotated[str | None, option("The rows are images of this shape.", metavar="28x28")]
Site = Annotated[str | None, option("Train as the sites in this column would.", metavar="COLUMN")]
CsvOutput = Annotated[Path | None, option("Write the rows to this CSV file.", "-o", "--output", metavar="OUT.csv")]
Shape = Annotated[str | None, option("Nodes along each axis. By default it grows with the rows.", metavar="20x20")]
Clusters = Annotated[str | None, option("How many clusters. By default the clearest cut.", metavar="K")]
Device = Annotated[str | None, option("Where to search. By default, cpu.", metavar="cpu|cuda")]
MinCount = Annotated[int | None, option("With --no-rows: the fewest rows behind a figure (5).", metavar="N")]
Epsilon = Annotated[float | None, option("With --no-rows: the privacy budget (8).", metavar="E")]
NoNoise = Annotated[bool, option("With --no-rows: the count rule, with no guarantee.", "--no-noise")]
Unit = Annotated[str | None, option("With --no-rows: whom the guarantee protects.", metavar="COLUMN")]
Seed = Annotated[int | None, option("One seed gives one map.")]


def open_map(path: Path) -> "AtlasState":
    from fedsom.base.archive import load
    from fedsom.model.state import AtlasState

    return load(AtlasState, path)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Before any work is done: no output may overwrite an input or another output, and each has a folder."""
    taken = [path for path in inputs if path is not None]
    for output in filter(None, outputs):
        for other in taken:
            if output.resolve() == other.resolve() or (output.exists() and other.exists() and output.samefile(other)):
                raise FedsomError(
                    f"The output {output} would overwrite {other}, which this command uses. Choose another name."
                )
        if output.is_dir() or not output.resolve().parent.is_dir():
            reason = "it is a folder" if output.is_dir() else f"there is no folder {output.parent}"
            raise FedsomError(f"Cannot write {output}: {reason}.")
        taken.append(output)


def those_set(**options: Any) -> dict[str, Any]:
    """The options that were given."""
    return {name: value for name, value in options.items() if value is not None}


def map_options(shape: str | None, clusters: str | None, seed: int | None) -> dict[str, Any]:
    """The flags that shape a map, as the parameters of `Atlas`."""
    n_clusters = None if clusters is None else count_or_auto(clusters, "--clusters")
    return those_set(shape=shape, n_clusters=n_clusters, random_state=seed)


def count_or_auto(text: str, name: str) -> int | str:
    if text != "auto" and not (text.isdecimal() and len(text) < 12):
        raise FedsomError(f"{name} takes a whole number or auto; got {text!r}.")
    return text if text == "auto" else int(text)
