"""What every trial of `tune` works on: a sample of the table, split into rows to fit and rows to score."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Indices, Matrix
from fedsom.clustering.hierarchy import Hierarchy
from fedsom.federation.simulation import federated_map
from fedsom.fitting.map_stage import fit_hierarchy
from fedsom.fitting.options import FitOptions
from fedsom.fitting.stages import TrainingRows, find_schema, fit_encoder, fit_map, training_rows
from fedsom.model.batches import Batch
from fedsom.neighbors.distinct import first_occurrences
from fedsom.tables.categorical import Categorical
from fedsom.tables.schema import Schema
from fedsom.tables.table import Table

MIN_ROWS = 60  # distinct ones; a third of them is just enough to score a cut into 4 clusters
_MAX_COPIES = 10  # of a sampled row, on average, so that a table of near-all copies still gives a small sample
_SCORED_ONE_IN = 3  # of the distinct rows


@dataclass(frozen=True)
class Encoded:
    """Both sides of a holdout, through an encoder that learnt from the fitted side."""

    fitted: Matrix
    scored: Matrix


@dataclass(frozen=True)
class Mapped:
    """Where the scored rows fall on a map of the fitted ones."""

    hierarchy: Hierarchy
    nodes: Indices  # (scored rows,)
    topographic_error: float

    def clusters(self, n_clusters: int) -> Indices:
        """Each scored row's cluster, at this cut."""
        return np.asarray(self.hierarchy.cut(n_clusters)[self.nodes])


@dataclass(frozen=True)
class Holdout:
    """Equal rows are on one side, so a score never rewards remembering. Labels are blank unless they are scored."""

    schema: Schema
    n_rows: int  # of the whole table, which decide the automatic encoder
    n_distinct: int  # and the automatic shape
    digest: str  # of all that a trial can see
    fitted: TrainingRows
    scored: TrainingRows

    def encode(self, options: FitOptions) -> Encoded:
        """Fit the encoder as `fit` would."""
        pipeline, encoded = fit_encoder(self.schema, self.fitted, options)
        return Encoded(encoded, pipeline.encode(self.scored.rows))

    def map(self, encoded: Encoded, options: FitOptions) -> Mapped:
        """Fit the map as `fit` would, and at the size that it would give the whole table."""
        full_shape = options.settings(self.n_distinct).lattice.shape
        rows = self.fitted.weighted(encoded.fitted)
        node_map, pilot = fit_map(self.fitted, encoded.fitted, replace(options, shape=full_shape), federated_map, rows)
        stats = rows.gather(node_map.weights, node_map.metric)
        hierarchy = fit_hierarchy(node_map, stats, pilot)
        nodes, _ = node_map.locate(encoded.scored)
        _, is_topographic_error = node_map.errors(encoded.scored)
        return Mapped(hierarchy, nodes, float(is_topographic_error.mean()))


def hold_out(table: Table, options: FitOptions, sample: int, with_labels: bool) -> Holdout:
    """Draw at most `sample` distinct rows, and keep a third of them for scoring."""
    schema, scan = find_schema(table, options)
    whole = training_rows(schema, scan, table, replace(options, encoder="none"))  # each trial has its own encoder
    if not with_labels:
        whole = _with_labels(whole, Categorical.blank(len(whole.metadata)))
    members = _sample_members(whole.row_of, sample, options.seed)
    first_members, sample_row_of = first_occurrences(whole.row_of[members])
    if len(first_members) < MIN_ROWS:
        remedy = "Fit it with the defaults." if len(members) == len(whole.row_of) else "Take a larger --sample."
        raise FedsomError(
            f"Tuning needs {MIN_ROWS} distinct rows, and found {len(first_members)} in {table.name}. {remedy}"
        )
    is_scored = sample_row_of % _SCORED_ONE_IN == _SCORED_ONE_IN - 1
    return Holdout(
        schema,
        n_rows=scan.profile.n_rows,
        n_distinct=whole.rows.shape[0],
        digest=_digest(whole),
        fitted=_subset(whole, members[~is_scored]),
        scored=_subset(whole, members[is_scored]),
    )


def _sample_members(row_of: Indices, max_distinct: int, seed: int) -> Indices:
    """Members in random order, up to the first that would be one distinct row too many."""
    rng = np.random.default_rng([seed, 1])  # a stream apart from the one that deals rows to sites
    shuffled = rng.permutation(len(row_of))
    first_members, _ = first_occurrences(row_of[shuffled])
    size = first_members[max_distinct] if len(first_members) > max_distinct else len(row_of)
    return shuffled[: min(size, _MAX_COPIES * max_distinct)]


def _subset(whole: TrainingRows, members: Indices) -> TrainingRows:
    """These members, and their distinct rows."""
    sites = None if whole.sites is None else whole.sites[members]
    return TrainingRows.of(Batch(whole.rows[whole.row_of[members]], whole.metadata.take(members)), sites)


def _with_labels(training: TrainingRows, labels: Categorical) -> TrainingRows:
    return replace(training, metadata=replace(training.metadata, labels=labels))


def _digest(whole: TrainingRows) -> str:
    """A short hash of every member's features, label and site."""
    digest = hashlib.sha256(whole.distinct.hashes[whole.row_of].tobytes())
    digest.update(whole.metadata.labels.codes.tobytes())
    if whole.sites is not None:
        digest.update(whole.sites.tobytes())
    return digest.hexdigest()[:16]
