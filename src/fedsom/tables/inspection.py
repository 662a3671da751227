"""How each column of a table will be read, said before anything is fitted."""

from dataclasses import dataclass
from typing import Any

from fedsom.base.display import Printable, aligned, printable, shown
from fedsom.base.errors import FedsomError, listing
from fedsom.tables import cells
from fedsom.tables.profile import PLAIN, Profile
from fedsom.tables.roles import column_roles, make_schema
from fedsom.tables.scan import infer_roles
from fedsom.tables.schema import Schema
from fedsom.tables.table import as_table

_LISTED = 100


@dataclass(frozen=True)
class ColumnReport:
    name: str
    role: str  # "number", "category", "id", "label", "site" or "left out"
    detail: str
    n_blank: int
    n_not_numbers: int  # in a numeric column


@dataclass(frozen=True, repr=False)
class Inspection(Printable):
    n_rows: int
    n_features: int
    has_header: bool
    columns: tuple[ColumnReport, ...]
    notes: tuple[str, ...]

    def __str__(self) -> str:
        notable = sorted(self.columns, key=lambda c: c.role == "number" and not c.n_not_numbers)[:_LISTED]
        listed = self.columns if len(self.columns) <= _LISTED else notable[: _LISTED // 2]
        rows = [(shown(c.name, 40), c.role, c.n_blank or "", c.detail) for c in listed]
        unlisted, header = len(self.columns) - len(listed), "" if self.has_header else ", no header"
        return "\n".join(
            [
                f"{self.n_rows:,} rows, {len(self.columns):,} columns{header}; {self.n_features:,} features",
                aligned(("column", "read as", "blank", "detail"), rows),
                *[f"... and {unlisted:,} more columns; --json lists them all."] * bool(unlisted),
                *(f"Note: {printable(note)}" for note in self.notes),
            ]
        )


def inspect_table(source: Any) -> Inspection:
    """What `fedsom inspect` prints, for anything that `Atlas.fit` takes."""
    table = as_table(source)
    found, options = infer_roles(table)
    profile, notes, chunk = found.profile, list(found.notes), found.pieces[0].chunk
    try:
        schema = make_schema(profile, options, table.name)
    except FedsomError as error:
        reasons = column_roles(profile, options).items()
        columns = tuple(ColumnReport(name, "left out", role, 0, 0) for name, role in reasons)
        return Inspection(
            profile.n_rows, 0, chunk.named, columns, (*notes, str(error).removesuffix(" See: fedsom inspect"))
        )
    reports = _numeric_reports(schema, profile.select(schema.numbers))
    roles = dict.fromkeys(schema.left_out, "left out") | dict.fromkeys(schema.categories, "category")
    roles |= {name: role for role in ("site", "label", "id") if (name := getattr(schema, role)) is not None}
    for name, role in roles.items():
        levels = profile.levels.get(name)
        detail = (
            f"{levels.n_distinct:,} values: {listing((shown(level, 20) for level in list(levels.counts)[:4]), 4)}"
            if levels
            else ""
        )
        detail = f"it {schema.left_out[name]}" if role == "left out" else detail
        reports[name] = ColumnReport(name, role, detail, profile.n_rows - levels.n_filled if levels else 0, 0)
    if len(profile.columns) > len(reports):
        notes.append(f"{len(profile.columns) - len(reports):,} columns that few or no records have are left out.")
    columns = tuple(reports[name] for name in profile.columns if name in reports)
    return Inspection(profile.n_rows, schema.width, chunk.named, columns, tuple(notes))


def _numeric_reports(schema: Schema, profile: Profile) -> dict[str, ColumnReport]:
    numbers, reports = profile.numbers, {}
    mean, deviation = numbers.moments(PLAIN, profile.n_numbers)
    for at, name in enumerate(schema.numbers):
        scale = "common scale" if schema.scaler.common else "log, z-score" if schema.scaler.unit[at] else "z-score"
        varies = deviation[at] > 1e-12 * abs(mean[at])
        detail = (
            f"{scale}; mean {shown(mean[at])}, deviation {shown(deviation[at])}"
            if varies
            else f"always {shown(mean[at])}"
        )
        if n_words := int(numbers.words[at]):
            texts = profile.levels[name].counts if name in profile.levels else ()
            word = next((text for text in texts if cells.number(text) == cells.WORD), "inf")
            detail += f"; {n_words:,} not numbers, such as {shown(word, 20)!r}"
        reports[name] = ColumnReport(name, "number", detail, int(numbers.blank[at]), n_words)
    return reports
