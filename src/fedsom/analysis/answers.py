"""What an atlas answers with, where a table will not do."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

from fedsom.analysis.contrast import Difference
from fedsom.analysis.rules import Rule
from fedsom.analysis.scores import Agreement
from fedsom.analysis.shifts import Shift
from fedsom.analysis.trust import Trust
from fedsom.base.display import Printable, aligned, printable, several, shown

if TYPE_CHECKING:
    import pandas as pd

Name = str | int  # an id or a label: an integer if it was given as one, or is a row number


@dataclass(frozen=True)
class Step:
    id: Name
    node: int
    cluster: int
    label: Name | None
    distance: float  # from the step before, in scaled features
    shifts: tuple[Shift, ...]  # between the rows of that step's node and of this one


@dataclass(frozen=True, repr=False)
class Path(Printable):
    steps: tuple[Step, ...]
    cost: str
    direct_distance: float
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        rows: list[tuple[object, ...]] = []
        for step in self.steps:
            first, *others = [*map(str, step.shifts[:3])] or [""]
            rows.append(
                (shown(step.id, 19), shown(step.label, 24), step.node, step.cluster, f"{step.distance:.2f}", first)
            )
            rows += [("", "", "", "", "", other) for other in others]
        largest = max(step.distance for step in self.steps)
        return "\n".join(
            [
                aligned(("id", "label", "node", "cluster", "hop", "what shifts"), rows),
                f"Hops: {len(self.steps) - 1}. Largest: {largest:.2f}. Direct distance: {self.direct_distance:.2f}.",
                *map(printable, self.notes),
            ]
        )

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame([asdict(step) | {"shifts": "; ".join(map(str, step.shifts))} for step in self.steps])


@dataclass(frozen=True, repr=False)
class Explanation(Printable):
    subject: str
    against: str
    n_rows: int
    n_against: int
    labels: dict[str, float]  # the commonest among its rows, and their shares
    differences: tuple[Difference, ...]
    rule: Rule | None  # None where there are too few rows to test one

    def __str__(self) -> str:
        title = (
            f"{self.subject} ({several(self.n_rows, 'row')}) against {self.against} ({several(self.n_against, 'row')})"
        )
        rows = [(shown(d.column), d.inside, d.outside, f"{d.auc:.2f}", _folded(d.alike)) for d in self.differences]
        return "\n".join(
            [
                printable(title),
                *([f"Labels: {_mix(self.labels)}"] if self.labels else []),
                aligned(("column", "here", "there", "AUC", "says the same"), rows) if rows else "No column differs.",
                f"Rule: {self.rule or 'none; there are too few rows to test one.'}",
            ]
        )

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(map(asdict, self.differences))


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
            closest = f"; closest to {_mix(group.nearest_labels)}" if group.nearest_labels else ""
            lines.append(
                f"Group {group.number}: {several(group.n_rows, 'row')} such as {shown(group.example_id, 19)}{closest}"
            )
            lines += [f"    {shift}" for shift in group.shifts[:3]]
        if self.verdicts["unfamiliar"]:
            lines.append(f"Groups in all: {self.n_groups:,}. Lone unfamiliar rows: {self.n_lone:,}.")
        return "\n".join(lines)


@dataclass(frozen=True, repr=False)
class Evaluation(Printable):
    n_rows: int
    n_clusters: int
    quantization_error: float
    topographic_error: float
    nmi: float | None = None  # of the clusters against the labels, if the rows have any
    ari: float | None = None
    purity: float | None = None
    nodes: Agreement | None = None  # the same with each node as a cluster, which is how the paper scores

    def __str__(self) -> str:
        errors = f"quantization error {self.quantization_error:.4g}, topographic error {self.topographic_error:.3f}"
        if self.nodes is None:
            return f"{several(self.n_rows, 'row')}: {errors}\nThey have no labels to score the clusters by."
        rows = [
            (f"{self.n_clusters} clusters", *(f"{score:.3f}" for score in (self.nmi, self.ari, self.purity))),
            (
                f"{self.nodes.n_groups} nodes",
                *(f"{s:.3f}" for s in (self.nodes.nmi, self.nodes.ari, self.nodes.purity)),
            ),
        ]
        return f"{several(self.n_rows, 'row')}: {errors}\n{aligned(('', 'NMI', 'ARI', 'purity'), rows)}"


@dataclass(frozen=True)
class Cluster:
    number: int
    n_rows: int
    n_nodes: int
    labels: dict[str, float]  # the commonest, and their shares


@dataclass(frozen=True, repr=False)
class Overview(Printable):
    n_rows: int
    n_kept_rows: int
    n_features: int
    encoder: str
    shape: tuple[int, ...]
    n_clusters: int
    clusters: tuple[Cluster, ...]
    trust: Trust | None

    def __str__(self) -> str:
        kept = "" if self.n_kept_rows == self.n_rows else f" ({self.n_kept_rows:,} kept)"
        rows = [(c.number, f"{c.n_rows:,}", c.n_nodes, _mix(c.labels)) for c in self.clusters[:20]]
        return "\n".join(
            [
                f"{several(self.n_rows, 'row')}{kept}, {self.n_features:,} features, encoder {self.encoder}, "
                f"{'x'.join(map(str, self.shape))} nodes, {several(self.n_clusters, 'cluster')}",
                aligned(("cluster", "rows", "nodes", "labels" * any(c.labels for c in self.clusters)), rows),
                *([f"... and {self.n_clusters - len(rows):,} smaller clusters"] if self.n_clusters > len(rows) else []),
                *([str(self.trust)] if self.trust else []),
            ]
        )


def _mix(shares: dict[str, float]) -> str:
    return ", ".join(f"{shown(label, 30)} {share:.0%}" for label, share in shares.items() if share >= 0.005)


def _folded(names: tuple[str, ...]) -> str:
    return ", ".join(shown(name, 30) for name in names[:2]) + (f" and {len(names) - 2} more" if len(names) > 2 else "")
