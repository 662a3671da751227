"""Cutting an atlas's hierarchy at another count."""

import json
from dataclasses import replace

from fedsom.base.errors import check_count
from fedsom.fitting.map_stage import cluster_count
from fedsom.model.state import AtlasState


def cut_state(state: AtlasState, wanted: int | str) -> AtlasState:
    """The state with this many clusters, or with "auto". It remembers the wish, for a later refit."""
    if wanted != "auto":
        check_count("The number of clusters", wanted)
    count = cluster_count(state.hierarchy, wanted)
    parameters = json.loads(state.parameters) | {"n_clusters": "auto" if wanted == "auto" else count}
    numbers = state.cluster_numbers if count == state.n_clusters else None
    return replace(state, n_clusters=count, cluster_numbers=numbers, parameters=json.dumps(parameters))
