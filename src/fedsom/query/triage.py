"""What a placement found, in brief."""

from dataclasses import dataclass

from fedsom.base.display import Printable, several, shares_text, shown
from fedsom.query.shifts import Shift
from fedsom.tables.categorical import Name


@dataclass(frozen=True)
class Group:
    """Unfamiliar rows that resemble each other."""

    number: int
    n_rows: int
    example_id: Name
    nearest_labels: dict[str, float]  # the commonest labels of its rows' nearest known rows, and their shares
    shifts: tuple[Shift, ...]  # from their closest known rows to them


@dataclass(frozen=True, repr=False)
class Triage(Printable):
    n_rows: int
    verdicts: dict[str, int]
    expected_rate: float  # of unfamiliar rows among those that are not duplicates, if nothing has changed
    observed_rate: float
    n_groups: int
    groups: tuple[Group, ...]  # the largest
    n_lone: int  # unfamiliar rows in no group
    culprit: str | None  # a column that alone makes most rows unfamiliar

    def __str__(self) -> str:
        lines = [
            f"{several(self.n_rows, 'row')}: "
            + ", ".join(f"{count:,} {verdict}" for verdict, count in self.verdicts.items()),
            f"Unfamiliar: {self.observed_rate:.1%}, where {self.expected_rate:.1%} is expected of rows like the map's.",
        ]
        if self.culprit is not None:
            lines.append(
                f"The column {shown(self.culprit)!r} alone makes them unfamiliar. Has its unit or meaning changed?"
            )
        for group in self.groups[:8]:
            closest = f"; closest to {shares_text(group.nearest_labels)}" if group.nearest_labels else ""
            lines.append(
                f"Group {group.number}: {several(group.n_rows, 'row')} such as {shown(group.example_id, 19)}{closest}"
            )
            lines += [f"    {shift}" for shift in group.shifts[:3]]
        if self.verdicts["unfamiliar"]:
            lines.append(f"Groups in all: {self.n_groups:,}. Lone unfamiliar rows: {self.n_lone:,}.")
        return "\n".join(lines)
