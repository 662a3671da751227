"""What a placement found, in brief."""

from dataclasses import dataclass

from fedsom.base.display import Printable, several, shares_text, shown
from fedsom.query.label_moves import LabelMove
from fedsom.query.shifts import Shift
from fedsom.tables.categorical import Name

_PRINTED_GROUPS = 8
_PRINTED_SHIFTS = 3
_PRINTED_MOVES = 6


@dataclass(frozen=True)
class Group:
    """Unfamiliar rows that resemble each other."""

    number: int
    n_rows: int
    example_id: Name
    nearest_labels: dict[str, float]  # the commonest labels of its rows' nearest known rows, and their shares
    shifts: tuple[Shift, ...]  # from their closest known rows to them

    def lines(self) -> list[str]:
        head = f"Group {self.number}: {several(self.n_rows, 'row')} such as {shown(self.example_id, 19)}"
        if self.nearest_labels:
            head += f"; closest to {shares_text(self.nearest_labels)}"
        return [head, *(f"    {shift}" for shift in self.shifts[:_PRINTED_SHIFTS])]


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
    moved_labels: tuple[LabelMove, ...] = ()
    unseen_items: float | None = None  # the mean share of a row's set items that the map has never met

    def findings(self) -> list[str]:
        """The sentences about the table as a whole."""
        rates = f"{self.observed_rate:.1%}, where {self.expected_rate:.1%} is expected"
        lines = [f"Unfamiliar: {rates} of rows like the map's."]
        if self.culprit is not None:
            column = shown(self.culprit)
            lines.append(f"The column {column!r} alone makes them unfamiliar. Has its unit or meaning changed?")
        if self.unseen_items is not None:
            lines.append(f"Set items that the map has never seen: {self.unseen_items:.1%} of a row's, on average.")
        if self.moved_labels:
            moves = [str(move) for move in self.moved_labels[:_PRINTED_MOVES]]
            if len(self.moved_labels) > len(moves):
                moves.append(f"and {len(self.moved_labels) - len(moves):,} more")
            lines.append(f"Shares that have moved against the map's: {', '.join(moves)}.")
        return lines

    def __str__(self) -> str:
        counts = [
            f"{count:,} {verdict}" for verdict, count in self.verdicts.items() if count or verdict != "unlabelled"
        ]
        lines = [f"{several(self.n_rows, 'row')}: {', '.join(counts)}", *self.findings()]
        for group in self.groups[:_PRINTED_GROUPS]:
            lines += group.lines()
        if self.verdicts["unfamiliar"]:
            lines.append(f"Groups in all: {self.n_groups:,}. Lone unfamiliar rows: {self.n_lone:,}.")
        return "\n".join(lines)
