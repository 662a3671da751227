"""From a table to a fitted state, one named stage after another. `tune` and the sites call the same stages."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Floats, Indices, Matrix
from fedsom.base.progress import log
from fedsom.clustering.pilot import Pilot
from fedsom.fitting.assignment import NodeAssignment
from fedsom.fitting.encoding import encoder_name, fit_pipeline
from fedsom.fitting.map_stage import cluster_count, fit_hierarchy, fit_node_map, fit_pilot
from fedsom.fitting.options import FitOptions
from fedsom.fitting.streaming import StreamedRows, return_freed_memory
from fedsom.fitting.verdict_stage import with_verdicts
from fedsom.model.batches import Batch, table_for_schema
from fedsom.model.metadata import RowMetadata
from fedsom.model.pipeline import FeaturePipeline
from fedsom.model.reference import DistinctRows
from fedsom.model.state import AtlasState
from fedsom.som.nodemap import NodeMap
from fedsom.som.rows import LocalRows, Rows
from fedsom.som.settings import MapSettings
from fedsom.tables.categorical import Categorical
from fedsom.tables.counts import CountTable
from fedsom.tables.roles import make_schema
from fedsom.tables.scan import TableScan, infer_roles, scan_table
from fedsom.tables.schema import Schema
from fedsom.tables.table import Table

# Makes one map as sites would, from each member's encoded row and site. Federation lies above fitting, so it is given.
SiteTrainer: TypeAlias = Callable[[Matrix, Indices, MapSettings, FitOptions], NodeMap]


@dataclass(frozen=True)
class TrainingRows:
    """What the encoder and the map learn from: the rows of a table or, if it is large, a sample of them."""

    distinct: DistinctRows
    metadata: RowMetadata  # (members,)
    sites: Indices | None  # (members,) None unless the map is trained as sites would

    @classmethod
    def of(cls, batch: Batch, sites: Indices | None) -> "TrainingRows":
        return cls(DistinctRows.of(batch.rows), batch.metadata, sites)

    @property
    def rows(self) -> Matrix:
        return self.distinct.rows

    @property
    def row_of(self) -> Indices:
        return self.distinct.row_of

    @property
    def row_labels(self) -> Indices:
        """Each distinct row's commonest label, or -1."""
        return CountTable.of(self.metadata.labels, self.row_of, self.rows.shape[0]).majority()[0]

    @property
    def row_sites(self) -> Indices | None:
        """The site of each distinct row's first member."""
        if self.sites is None:
            return None
        _, first_members = np.unique(self.row_of, return_index=True)
        return self.sites[first_members]

    @property
    def weights(self) -> Floats | None:
        """How many members each distinct row has; None if each has one."""
        has_copies = len(self.row_of) > self.rows.shape[0]
        return np.bincount(self.row_of).astype(float) if has_copies else None

    def weighted(self, encoded: Matrix) -> LocalRows:
        """The encoded distinct rows, each weighing as many as it has members."""
        return LocalRows(encoded, self.weights)


class FittedMap(NamedTuple):
    node_map: NodeMap
    pilot: Pilot  # the first look at its rows, from which the hierarchy is built too


def fit_state(table: Table, options: FitOptions, train_as_sites: SiteTrainer) -> AtlasState:
    """The whole fit of a map that keeps its rows."""
    schema, scan = find_schema(table, options)
    options = with_encoder_chosen(options, schema, scan.profile.n_rows)
    is_streamed = scan.rate < 1
    part_starts = scan.part_starts
    training = training_rows(schema, scan, table, options)
    del scan  # it holds every cell once more
    if is_streamed:
        return_freed_memory()
    _refuse_unused_options(options, training)

    pipeline, encoded = fit_encoder(schema, training, options)
    sample = training.weighted(encoded)
    stream = StreamedRows(sample, pipeline, table_for_schema(schema, table), part_starts)
    node_map, pilot = fit_map(training, encoded, options, train_as_sites, stream if is_streamed else sample)

    if is_streamed:
        del training, encoded
        assignment = stream.assign(node_map)
    else:
        assignment = NodeAssignment.of(node_map, training.distinct, encoded, training.metadata)
    hierarchy = fit_hierarchy(node_map, assignment.stats, pilot)
    state = AtlasState(
        pipeline=pipeline,
        node_map=node_map,
        stats=assignment.stats,
        hierarchy=hierarchy,
        n_clusters=cluster_count(hierarchy, options.n_clusters),
        label_counts=assignment.labels,
        site_counts=assignment.sites,
        reference=assignment.reference,
    )
    return with_verdicts(state)


def find_schema(table: Table, options: FitOptions) -> tuple[Schema, TableScan]:
    """The first pass over the table. It says what is left out, and why."""
    if options.like is not None:
        schema = options.like.schema
        scan = scan_table(table_for_schema(schema, table), partial(schema.matched, where=table.name))
        scan = scan.settled(0 if schema.is_sparse else schema.sets_start - len(schema.numbers))
    else:
        scan, column_options = infer_roles(table)
        schema = make_schema(scan.profile, column_options, table.name)
        for choice in schema.choices:
            log.info(choice)
    for note in scan.notes:
        log.warning(note)
    return schema, scan


def with_encoder_chosen(options: FitOptions, schema: Schema, n_rows: int) -> FitOptions:
    """With "auto" decided by the whole table, since later stages may see only a sample of it."""
    if options.like is not None or options.encoder != "auto":
        return options
    return replace(options, encoder=encoder_name(schema, n_rows, options))


def training_rows(schema: Schema, scan: TableScan, table: Table, options: FitOptions) -> TrainingRows:
    """The rows that the scan kept, each with its site if the map is to be trained as sites would."""
    batch = scanned_rows(schema, scan, table)
    metadata = batch.metadata
    sites = site_numbers(metadata.sites, options)
    if sites is not None and not metadata.sites.levels:
        metadata = replace(metadata, sites=Categorical.of_numbers(sites))
    return TrainingRows.of(Batch(batch.rows, metadata), sites)


def scanned_rows(schema: Schema, scan: TableScan, table: Table) -> Batch:
    """The features and metadata of the rows that the scan kept."""
    starts = scan.part_starts
    batches = [
        Batch.of(schema, piece.chunk, starts[piece.part] + piece.positions, table.options, table.name)
        for piece in scan.pieces
        if len(piece.chunk)
    ]
    return Batch.joined(batches)


def fit_encoder(schema: Schema, training: TrainingRows, options: FitOptions) -> tuple[FeaturePipeline, Matrix]:
    """The pipeline, and the encoding of the distinct training rows."""
    return fit_pipeline(schema, training.rows, training.row_labels, options, training.row_sites, training.weights)


def fit_map(
    training: TrainingRows, encoded: Matrix, options: FitOptions, train_as_sites: SiteTrainer, rows: Rows
) -> FittedMap:
    """The map of `rows`, which are the `encoded` training rows or the whole table that these stand for."""
    n_distinct, width = encoded.shape
    pilot = fit_pilot(training.weighted(encoded), n_distinct, width, options)
    if training.sites is None:
        return FittedMap(fit_node_map(rows, n_distinct, width, options, pilot), pilot)
    settings = options.settings(n_distinct, width)
    return FittedMap(train_as_sites(encoded[training.row_of], training.sites, settings, options), pilot)


def site_numbers(sites: Categorical, options: FitOptions) -> Indices | None:
    """Each row's site: its own, or one drawn at random. None if there are no sites."""
    if sites.levels and options.n_sites is not None:
        raise FedsomError("Give either a site for each row or a number of random sites, not both.")
    if sites.levels:
        blanks = np.flatnonzero(sites.codes < 0)
        if len(blanks):
            raise FedsomError(f"Every row needs a site, but {len(blanks):,} have none. The first is row {blanks[0]:,}.")
        return sites.codes
    if options.n_sites is None:
        return None
    if options.n_sites > len(sites):
        raise FedsomError(f"There are more sites ({options.n_sites:,}) than rows ({len(sites):,}).")
    return np.random.default_rng(options.seed).permutation(len(sites)) % options.n_sites


def _refuse_unused_options(options: FitOptions, training: TrainingRows) -> None:
    """Whoever gives one of these expects rows to be withheld, and this map would hold them all."""
    given = {
        "--min-count": options.min_count is not None and training.sites is None,
        "--epsilon": options.epsilon is not None,
        "--unit": options.unit is not None,
        "--no-noise": not options.noise,
    }
    for flag, is_given in given.items():
        if is_given:
            raise FedsomError(f"{flag} applies to what is shared, but this map would keep every row. Add --no-rows.")
