"""How far to trust verdicts: their scores on rows that were held out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedsom.base.display import Printable, shown
from fedsom.base.matrices import Indices, Mask
from fedsom.verdicts.decision import KNOWN

_LEAST_LABEL_ROWS = 5  # fewer say too little of a label to name it
_WORST_LABELS = 3
_WORTH_NAMING = 0.9  # a label that is right more often than this is not a weak spot
_WORTH_SAYING = 0.01  # the share of wrong labels from which they distort the figures


@dataclass(frozen=True)
class LabelScore:
    """How the rows of one label fared."""

    label: str
    n_rows: int
    accuracy: float
    known_as_other: float  # the share that was confidently given another label
    taken_for: str  # the commonest of the wrong labels

    def __str__(self) -> str:
        return (
            f"{shown(self.label, 30)} ({self.accuracy:.0%} of {self.n_rows:,} right, {self.known_as_other:.0%} known "
            f"as another, most often taken for {shown(self.taken_for, 30)})"
        )


@dataclass(frozen=True, repr=False)
class HoldoutMetrics(Printable):
    """Measured on distinct rows, each judged without itself and its near copies, or by earlier rows alone."""

    n_rows: int
    accuracy: float  # of the label
    baseline: float  # of always naming the commonest label
    known_share: float
    known_accuracy: float | None
    n_families: int  # the largest, each left out in turn
    caught: float | None  # the mean share of a left-out family's rows that were unfamiliar
    called_known: float | None  # and that were confidently given a wrong label
    worst_labels: tuple[LabelScore, ...] = ()
    wrong_labels: float = 0.0  # the estimated share of given labels that are wrong; the accuracies count them as right
    in_bursts: float = 0.0  # the share of rows that were held out together with near copies
    by_time: bool = False  # the rows were the latest, and were judged by the earlier ones

    def __str__(self) -> str:
        rows = "of the latest rows, judged by earlier ones" if self.by_time else "held-out rows"
        lines = [f"Labels: {self.accuracy:.1%} right on {self.n_rows:,} {rows} (guessing gets {self.baseline:.1%})."]
        if self.known_accuracy is None:
            lines.append("No row could be called known: these columns barely tell the labels apart.")
        else:
            lines.append(
                f"Verdicts: {self.known_share:.0%} of them were known, and {self.known_accuracy:.1%} of those right."
            )
        if self.caught is not None and self.called_known is not None:
            lines.append(
                f"New families: of a held-out family's rows, {self.caught:.0%} would be caught as unfamiliar and "
                f"{self.called_known:.0%} wrongly called known (mean of {self.n_families})."
            )
        if self.worst_labels:
            lines.append(f"Weakest labels: {'; '.join(map(str, self.worst_labels))}.")
        return "\n".join([*lines, *self._notes()])

    def _notes(self) -> list[str]:
        notes = []
        if self.in_bursts >= 0.1:
            notes.append(f"Near copies: {self.in_bursts:.0%} of these rows have some, which were held out with them.")
        if self.wrong_labels >= _WORTH_SAYING and self.known_accuracy is not None:
            ceiling = max(1 - self.wrong_labels, _WORTH_SAYING)
            notes.append(
                f"Wrong labels: about {self.wrong_labels:.0%} look wrong, and the figures above count their rows as "
                f"errors. Against true labels, expect {min(1, self.accuracy / ceiling):.0%} right, and "
                f"{min(1, self.known_accuracy / ceiling):.0%} of the known. `fedsom audit` lists the suspects."
            )
        return notes


def worst_labels(truth: Indices, labels: Indices, verdicts: Indices, levels: Sequence[str]) -> tuple[LabelScore, ...]:
    """The labels whose rows are named rightly least often, from each row's true and given label and its verdict."""
    sizes = np.bincount(truth, minlength=len(levels))
    is_wrong = labels != truth
    n_wrong = np.bincount(truth, is_wrong, len(levels))
    n_fooled = np.bincount(truth, is_wrong & (verdicts == KNOWN), len(levels))
    accuracies = 1 - n_wrong / np.maximum(sizes, 1)
    weak = np.flatnonzero((sizes >= _LEAST_LABEL_ROWS) & (accuracies < _WORTH_NAMING))
    weakest_first = weak[np.lexsort((-sizes[weak], accuracies[weak]))]
    return tuple(
        LabelScore(
            label=levels[label],
            n_rows=int(sizes[label]),
            accuracy=float(accuracies[label]),
            known_as_other=float(n_fooled[label] / sizes[label]),
            taken_for=_commonest(labels[is_wrong & (truth == label)], levels),
        )
        for label in weakest_first[:_WORST_LABELS]
    )


def share(condition: Mask) -> float | None:
    """The share of rows that meet a condition; None if there are no rows."""
    return float(condition.mean()) if len(condition) else None


def _commonest(labels: Indices, levels: Sequence[str]) -> str:
    return (*levels, "no label")[np.bincount(labels + 1).argmax() - 1]
