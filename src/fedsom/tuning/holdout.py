"""What every trial of `tune` works on: a sample of the table, split into rows to fit and rows to score."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Matrix
from fedsom.clustering.hierarchy import Hierarchy, build_hierarchy
from fedsom.federation.simulation import federated_map
from fedsom.fitting.encoding import fit_pipeline
from fedsom.fitting.options import FitOptions
from fedsom.fitting.stages import find_schema, scanned_rows, site_numbers
from fedsom.model.batches import Batch
from fedsom.neighbors.distinct import fingerprints, first_occurrences
from fedsom.som.rows import LocalRows
from fedsom.som.training import train_map
from fedsom.tables.categorical import Categorical
from fedsom.tables.counts import CountTable
from fedsom.tables.schema import Schema
from fedsom.tables.table import Table

MIN_ROWS = 60
_MAX_COPIES = 10  # of a sampled row, on average


@dataclass(frozen=True)
class Part:
    """Distinct rows, and the members of the table that they stand for."""

    rows: Matrix
    row_of: Array  # (members,)
    labels: Categorical  # (members,) all blank unless the objective uses them
    sites: Array | None  # (members,)

    @cached_property
    def row_labels(self) -> Array:
        return CountTable.of(self.labels, self.row_of, self.rows.shape[0]).majority()[0]

    @property
    def row_sites(self) -> Array | None:
        return None if self.sites is None else self.sites[np.unique(self.row_of, return_index=True)[1]]


@dataclass(frozen=True)
class Encoded:
    fitted: Matrix
    scored: Matrix


@dataclass(frozen=True)
class Mapped:
    hierarchy: Hierarchy
    nodes: Array  # of the scored rows
    topographic_error: float

    def clusters(self, n_clusters: int) -> Array:
        return np.asarray(self.hierarchy.cut(n_clusters)[self.nodes])


@dataclass(frozen=True)
class Holdout:
    """Equal rows are on one side, so a score never rewards remembering."""

    schema: Schema
    n_rows: int  # of the whole table, which decide the automatic encoder
    n_distinct: int  # and the automatic shape
    digest: str  # of all that a trial can see
    fitted: Part
    scored: Part

    def encode(self, recipe: FitOptions) -> Encoded:
        part = self.fitted
        pipeline, fitted = fit_pipeline(self.schema, part.rows, part.row_labels, recipe, part.row_sites)
        return Encoded(fitted, pipeline.encode(self.scored.rows))

    def map(self, encoded: Encoded, recipe: FitOptions) -> Mapped:
        """As `fit` would, and at the size that it would give the whole table."""
        part, settings = self.fitted, recipe.settings(self.n_distinct)
        rows = LocalRows(encoded.fitted, np.bincount(part.row_of).astype(float))
        if part.sites is None:
            node_map = train_map(rows, settings, recipe.init, recipe.seed)
        else:
            node_map = federated_map(encoded.fitted[part.row_of], part.sites, settings, recipe)
        hierarchy = build_hierarchy(node_map, rows.gather(node_map.weights, node_map.metric))
        return Mapped(hierarchy, node_map.locate(encoded.scored)[0], float(node_map.errors(encoded.scored)[1].mean()))


def hold_out(table: Table, recipe: FitOptions, sample: int, with_labels: bool) -> Holdout:
    """At most `sample` distinct rows, of which a third are kept for scoring."""
    schema, found = find_schema(table, recipe)
    batch = scanned_rows(schema, found, table)
    labels = batch.metadata.labels if with_labels else Categorical.blank(len(batch.metadata))
    sites, keys = site_numbers(batch.metadata.sites, recipe), fingerprints(batch.rows)

    rng = np.random.default_rng([recipe.seed, 1])  # a stream apart from the one that deals rows to sites
    shuffled = rng.permutation(len(keys))
    first, row_of = first_occurrences(keys[shuffled])
    size = min(first[sample] if len(first) > sample else len(keys), _MAX_COPIES * sample)
    members, row_of = shuffled[:size], row_of[:size]
    if row_of.max() + 1 < MIN_ROWS:
        remedy = "Fit it with the defaults." if size == len(keys) else "Take a larger --sample."
        raise FedsomError(
            f"Tuning needs {MIN_ROWS} distinct rows, and found {row_of.max() + 1} in {table.name}. {remedy}"
        )
    is_scored = row_of % 3 == 2
    fitted, scored = (_part(batch, keys, labels, sites, members[side]) for side in (~is_scored, is_scored))
    seen = (keys, labels.codes, np.zeros(0) if sites is None else sites)
    digest = hashlib.sha256(b"".join(array.tobytes() for array in seen)).hexdigest()[:16]
    return Holdout(schema, found.profile.n_rows, len(first), digest, fitted, scored)


def _part(batch: Batch, keys: Array, labels: Categorical, sites: Array | None, members: Array) -> Part:
    first, row_of = first_occurrences(keys[members])
    return Part(batch.rows[members[first]], row_of, labels.take(members), None if sites is None else sites[members])
