"""`fedsom demo`: the real commands, run on the digits that scikit-learn ships."""

import gzip
import importlib.util
import shlex
from collections.abc import Callable
from pathlib import Path

from fedsom.base.errors import FedsomError
from fedsom.base.files import atomic_write

_UNSEEN_DIGIT = "4"
_NEW_ONE_IN = 7  # of the other digits' images, kept out of the map to be placed on it
_UNSEEN_ONE_IN = 3  # of the unseen digit's, so that they are a minority among the new images
_HEADER = ",".join(["id", *(f"row{row}_col{column}" for row in range(8) for column in range(8)), "digit"])
_FILES = ("digits.csv", "new.csv", "digits.fsom", "placed.csv", "digits.html")


def run_demo(folder: Path, run_command: Callable[[list[str]], object]) -> None:
    """Write the digits into `folder`, and show and run each command on them."""
    present = [name for name in _FILES if (folder / name).exists()]
    is_earlier_demo = _FILES[0] in present and (folder / _FILES[0]).read_bytes().startswith(_HEADER.encode())
    if present and not is_earlier_demo:
        raise FedsomError(f"{folder / present[0]} is in use. Name a new folder for the demo: fedsom demo -o FOLDER")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FedsomError(f"Cannot make {folder}: {error.strerror}. Name another: fedsom demo -o FOLDER") from error
    known, new, atlas, placed, page = (str(folder / name) for name in _FILES)
    _write_digits(Path(known), Path(new))
    for purpose, command in (
        (
            f"Map every digit but {_UNSEEN_DIGIT}",
            ["fit", known, "--label", "digit", "--image-shape", "8x8", "--clusters", "9", "-o", atlas],
        ),
        ("Walk from a 3 to an 8 through real images", ["path", atlas, "label:3", "label:8"]),
        ("Ask what makes a 0", ["explain", atlas, "label:0", "--columns", "4"]),
        (
            f"Place new images, among them the {_UNSEEN_DIGIT}s that the map has never met",
            ["place", atlas, new, "-o", placed],
        ),
        ("Draw it all", ["report", atlas, "--new", new, "-o", page]),
    ):
        print(f"\n# {purpose}\n$ fedsom {shlex.join(command)}", flush=True)
        run_command(command)
    print(f"\nOpen {Path(page).resolve().as_uri()} in a browser.")


def _write_digits(known: Path, new: Path) -> None:
    """The data (Alpaydin and Kaynak, UCI) is read from scikit-learn's folder: importing it would double the wait."""
    spec = importlib.util.find_spec("sklearn")
    assert spec is not None and spec.origin is not None  # noqa: PT018
    source = Path(spec.origin).parent / "datasets/data/digits.csv.gz"
    lines = gzip.decompress(source.read_bytes()).decode().split()
    parts = {known: [_HEADER], new: [_HEADER]}
    for number, line in enumerate(lines):
        row = f"img{number:04},{line}"
        if line.rpartition(",")[2] != _UNSEEN_DIGIT:
            parts[new if number % _NEW_ONE_IN == 0 else known].append(row)
        elif number % _UNSEEN_ONE_IN == 0:
            parts[new].append(row)
    for path, part in parts.items():
        with atomic_write(path) as file:
            file.write("\n".join([*part, ""]).encode())
