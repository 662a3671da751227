"""How each column of a table will be read, said before anything is fitted."""

from dataclasses import dataclass
from typing import Any

from fedsom.base.display import Printable, aligned, printable, shown
from fedsom.base.errors import FedsomError, listing
from fedsom.tables import cells
from fedsom.tables.item_counts import ItemCounts
from fedsom.tables.moments import PLAIN
from fedsom.tables.options import ColumnOptions
from fedsom.tables.profile import Profile
from fedsom.tables.reasons import left_out_lines
from fedsom.tables.roles import FEATURE_ROLES, column_roles, make_schema
from fedsom.tables.scan import infer_roles
from fedsom.tables.schema import Schema
from fedsom.tables.table import as_table

_MAX_LISTED = 100  # columns; of more, only half as many are printed, the notable ones first
_EXAMPLES = 4


@dataclass(frozen=True)
class ColumnReport:
    name: str
    role: str  # "number", "category", "set", "id", "label", "site", "time", "unit" or "left out"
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
        listed = list(self.columns)
        if len(listed) > _MAX_LISTED:
            listed.sort(key=lambda column: column.role == "number" and not column.n_not_numbers)
            listed = listed[: _MAX_LISTED // 2]
        rows = [(shown(column.name, 40), column.role, column.n_blank or "", column.detail) for column in listed]
        header = "" if self.has_header else ", no header"
        lines = [
            f"{self.n_rows:,} rows, {len(self.columns):,} columns{header}; {self.n_features:,} features",
            aligned(("column", "read as", "blank", "detail"), rows),
        ]
        if len(listed) < len(self.columns):
            lines.append(f"... and {len(self.columns) - len(listed):,} more columns; --json lists them all.")
        lines += [f"Note: {printable(note)}" for note in self.notes]
        return "\n".join(lines)


def inspect_table(source: Any) -> Inspection:
    """What `fedsom inspect` prints, for anything that `Atlas.fit` takes."""
    table = as_table(source)
    scan, options = infer_roles(table)
    profile = scan.profile
    has_header = scan.pieces[0].chunk.named
    try:
        schema = make_schema(profile, options, table.name)
    except FedsomError as error:
        refusal = str(error).removesuffix(" See: fedsom inspect")
        return Inspection(profile.n_rows, 0, has_header, _bare_reports(profile, options), (*scan.notes, refusal))

    reports = _numeric_reports(schema, profile.select(schema.numbers))
    reports |= _text_reports(schema, profile, options)
    reports |= {name: _set_report(name, profile.items[name]) for name in schema.sets}
    in_the_table = set(left_out_lines(schema.left_out))
    notes = [*scan.notes, *(choice for choice in schema.choices if choice not in in_the_table)]
    n_unlisted = len(set(profile.columns).difference(reports, schema.set_columns, profile.unstated))
    if n_unlisted:
        notes.append(f"{n_unlisted:,} columns that few or no records have are left out.")
    columns = tuple(reports[name] for name in profile.columns if name in reports)
    return Inspection(profile.n_rows, schema.width, has_header, columns, tuple(notes))


def _bare_reports(profile: Profile, options: ColumnOptions) -> tuple[ColumnReport, ...]:
    """For a table that gives no schema."""
    return tuple(
        ColumnReport(name, role, "", 0, 0) if role in FEATURE_ROLES else ColumnReport(name, "left out", role, 0, 0)
        for name, role in column_roles(profile, options).items()
    )


def _text_reports(schema: Schema, profile: Profile, options: ColumnOptions) -> dict[str, ColumnReport]:
    roles = dict.fromkeys(schema.left_out, "left out") | dict.fromkeys(schema.categories, "category")
    naming = {"unit": options.unit, "time": schema.time, "site": schema.site, "label": schema.label, "id": schema.id}
    roles |= {name: role for role, name in naming.items() if name is not None}
    reports = {}
    for name, role in roles.items():
        levels = profile.levels.get(name)
        if role == "left out":
            detail = f"it {schema.left_out[name]}"
        else:
            detail = f"{levels.n_distinct:,} values: {_examples(levels.counts)}" if levels else ""
        n_blank = profile.n_rows - levels.n_filled if levels else 0
        reports[name] = ColumnReport(name, role, detail, n_blank, 0)
    return reports


def _set_report(name: str, items: ItemCounts) -> ColumnReport:
    detail = f"{shown(items.n_items / max(items.n_rows, 1))} items a row"
    if len(items.source.columns) > 1:
        detail += f", from {len(items.source.columns):,} columns"
    detail += ", all hashes" if items.is_opaque else f": {_examples(items.counts)}"
    return ColumnReport(name, "set", detail, 0, 0)


def _examples(counts: dict[str, int]) -> str:
    return listing((shown(text, 20) for text in list(counts)[:_EXAMPLES]), _EXAMPLES)


def _numeric_reports(schema: Schema, profile: Profile) -> dict[str, ColumnReport]:
    mean, deviation = profile.numbers.moments(PLAIN, profile.n_numbers)
    reports = {}
    for at, name in enumerate(schema.numbers):
        if deviation[at] > 1e-12 * abs(mean[at]):  # less than that is rounding
            detail = f"{_scale_name(schema, at)}; mean {shown(mean[at])}, deviation {shown(deviation[at])}"
        else:
            detail = f"always {shown(mean[at])}"
        n_words = int(profile.numbers.words[at])
        if n_words:
            texts = profile.levels[name].counts if name in profile.levels else ()
            word = next((text for text in texts if cells.number(text) == cells.WORD), "inf")
            detail += f"; {n_words:,} not numbers, such as {shown(word, 20)!r}"
        reports[name] = ColumnReport(name, "number", detail, int(profile.numbers.blank[at]), n_words)
    return reports


def _scale_name(schema: Schema, column: int) -> str:
    if schema.scaler.common:
        return "common scale"
    return "log, z-score" if schema.scaler.unit[column] else "z-score"
