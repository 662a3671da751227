"""What `explain` and `path` say, as the text that the explorer shows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedsom.base.display import shown
from fedsom.base.matrices import Mask
from fedsom.base.progress import progress
from fedsom.model.state import AtlasState
from fedsom.query.explain import node_differences
from fedsom.query.shifts import Shift
from fedsom.tables.schema import Feature, Schema
from fedsom.viz.column_choice import column_name
from fedsom.viz.cuts import EVERY_CUT_UP_TO, Cut

N_DIFFERENCES = 12  # two screens of a panel
_MAX_DIGITS = 7  # that a typical value has
_MAX_NAMED_TWINS = 10

# A page explains the clusters of other cuts too, for about five seconds. Time is estimated and not measured, so that
# one map always gives one page. The unit is the time that it takes to pick out one row.
WORK_FOR_OTHER_CUTS = 500_000_000
_WORK_PER_FEATURE = 20_000
_MAX_RANKED_FEATURES = 400


@dataclass(frozen=True)
class ShownDifference:
    name: str
    column: str  # the one that draws it
    inside: str
    outside: str
    auc: str
    alike: tuple[str, ...]  # the first few
    n_alike: int


@dataclass(frozen=True)
class ShownShift:
    column: str
    before: str
    after: str


class Wording:
    """Turns the figures about a schema's features into text."""

    def __init__(self, schema: Schema) -> None:
        self._features: dict[str, Feature] = {feature.name: feature for feature in schema.features}

    def differences(self, state: AtlasState, nodes: Mask) -> tuple[ShownDifference, ...]:
        """What `explain` says of the cluster, or the node, that has these nodes."""
        found = []
        for difference in node_differences(state, nodes, N_DIFFERENCES):
            name = difference.column
            inside, outside = self._typical_texts(name, difference.inside, difference.outside)
            column = column_name(self._features[name])
            twins = difference.alike[:_MAX_NAMED_TWINS]
            auc = f"{difference.auc:.2f}"
            found.append(ShownDifference(name, column, inside, outside, auc, twins, len(difference.alike)))
        return tuple(found)

    def shifts(self, shifts: tuple[Shift, ...]) -> tuple[ShownShift, ...]:
        return tuple(
            ShownShift(shift.column, *self._typical_texts(shift.column, shift.before, shift.after)) for shift in shifts
        )

    def _typical_texts(self, name: str, first: float | str | None, second: float | str | None) -> tuple[str, str]:
        """As the commands print them, but shares in percent, and with more digits if that tells the two apart."""
        if not isinstance(first, float) or not isinstance(second, float):
            return _value_text(first), _value_text(second)
        if name in self._features and self._features[name].kind != "number":
            return _percent(first), _percent(second)
        if first != second and shown(first) == shown(second):
            return f"{first:,.{_MAX_DIGITS}g}", f"{second:,.{_MAX_DIGITS}g}"
        return shown(first), shown(second)


def cluster_key(nodes: Mask) -> str:
    """A cluster's name at every cut. Those of one hierarchy nest, so the first node and the size tell them apart."""
    return f"{nodes.argmax()}+{np.count_nonzero(nodes)}"


def explain_clusters(
    state: AtlasState, cuts: dict[int, Cut], with_other_cuts: bool
) -> dict[str, tuple[ShownDifference, ...]]:
    """By `cluster_key`: every cluster of the map's own cut and then, from the coarsest, those of the other cuts."""
    clusters = dict(_clusters_of(cuts[state.n_clusters]))
    if with_other_cuts:
        room = len(clusters) + WORK_FOR_OTHER_CUTS // _work_per_cluster(state)
        for count in sorted(cuts):
            with_this_cut = clusters | dict(_clusters_of(cuts[count]))
            if count > EVERY_CUT_UP_TO or len(with_this_cut) > room:
                break
            clusters = with_this_cut
    wording = Wording(state.pipeline.schema)
    explanations = {}
    with progress("Explaining the clusters", len(clusters)) as advance:
        for key, nodes in clusters.items():
            explanations[key] = wording.differences(state, nodes)
            advance(1)
    return explanations


def _clusters_of(cut: Cut) -> Iterator[tuple[str, Mask]]:
    for cluster in range(len(cut.colors)):
        nodes = cut.clusters == cluster
        yield cluster_key(nodes), nodes


def _work_per_cluster(state: AtlasState) -> int:
    n_rows = 0 if state.reference is None else len(state.reference.rows)
    return n_rows + _WORK_PER_FEATURE * (N_DIFFERENCES * 4 + min(state.pipeline.schema.width, _MAX_RANKED_FEATURES))


def _value_text(value: float | str | None) -> str:
    return "blank" if value is None else shown(value)


def _percent(share: float) -> str:
    """Only none is 0%, and only all is 100%. Noise can put a shared mean just beyond those."""
    share = min(max(share, 0.0), 1.0)
    if 0 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"
