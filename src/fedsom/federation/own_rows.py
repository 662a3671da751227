"""A site's rows in the features of a schema that someone else made, without the columns that it keeps to itself."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from fedsom.base.errors import listing
from fedsom.base.matrices import Indices, Matrix, stack
from fedsom.base.progress import log
from fedsom.federation.units import own_text
from fedsom.model.batches import table_for_schema
from fedsom.tables.categorical import Categorical
from fedsom.tables.chunk import Chunk
from fedsom.tables.names import matching_columns, respelt
from fedsom.tables.options import ColumnOptions
from fedsom.tables.schema import Schema
from fedsom.tables.table import Table


@dataclass(frozen=True)
class OwnRows:
    features: Matrix  # (rows, features) float32
    labels: Categorical | None  # None if they are not to be shared
    sites: Categorical
    rate: float  # the share of the units that these rows are a sample of
    unlabelled: tuple[str, ...]  # the labels that the site says mean none

    def take(self, rows: Indices) -> "OwnRows":
        labels = None if self.labels is None else self.labels.take(rows)
        return replace(self, features=self.features[rows], labels=labels, sites=self.sites.take(rows))


def kept_back(options: ColumnOptions, columns: Collection[str]) -> set[str]:
    """Those of `columns` that the options do not let be features. It goes by names alone."""
    withheld = set(respelt(options.naming, columns)).intersection(columns)
    for pattern in options.drop:
        withheld.update(matching_columns(pattern, columns))
    if options.keep:
        wanted = (*options.keep, *options.sets, *options.categorical, *options.numeric)
        withheld.update(set(columns).difference(*(matching_columns(pattern, columns) for pattern in wanted)))
    return withheld


@dataclass(frozen=True)
class FeatureReader:
    """Turns a site's chunks into features. What a row becomes depends on no other row."""

    schema: Schema
    options: tuple[ColumnOptions, ...]  # those of the table, then any that the site gave earlier; all of them hold
    blank: frozenset[str] = frozenset()  # further columns to send as blank
    zero: frozenset[str] = frozenset()  # columns to send as zeros

    def table(self, table: Table) -> Table:
        """The table, set to be read as the schema expects."""
        return table_for_schema(self.schema, table)

    def read(self, chunks: Iterable[Chunk], share_labels: bool = False, rate: float = 1.0) -> OwnRows:
        """The features, labels and sites of all rows of these chunks."""
        options = self.options[0]
        features: list[Matrix] = []
        labels = []
        sites = []
        for chunk in chunks:
            if not features:
                self._tell_refused(chunk)
            features.append(self.features(chunk))
            labels.append(own_text(chunk, options.label))
            sites.append(own_text(chunk, options.site))
        shared_labels = Categorical.joined(labels) if share_labels else None
        return OwnRows(stack(features), shared_labels, Categorical.joined(sites), rate, options.unlabelled)

    def parts(self, table: Table) -> Iterator[Matrix]:
        """The features of all rows, a few at a time."""
        return map(self.features, self.table(table).chunks())

    def features(self, chunk: Chunk) -> Matrix:
        matched, refused = self._matched(chunk)
        return self.schema.transform(_hidden(matched, refused))

    @property
    def _wanted(self) -> tuple[str, ...]:
        return (*self.schema.numbers, *self.schema.categories, *self.schema.set_columns)

    def _matched(self, chunk: Chunk) -> tuple[Chunk, set[str]]:
        """The chunk under the schema's names, and which of those it does not give."""
        withheld = set(self.blank).union(*(kept_back(options, chunk.columns) for options in self.options))
        if chunk.named and not chunk.extractors:
            spelt = dict(zip(chunk.columns, respelt(chunk.columns, self.schema.columns), strict=True))
            withheld = {spelt.get(name, name) for name in withheld}
            chunk = chunk.renamed(tuple(spelt.values()))
        chunk = self._with_zeros(_hidden(chunk, self.zero))
        matched = self.schema.matched(chunk, "this site's table")
        renamed = zip(chunk.columns, matched.columns, strict=True)
        return matched, {new for own, new in renamed if own in withheld}

    def _with_zeros(self, chunk: Chunk) -> Chunk:
        """With zeros for the schema's columns that it lacks, as a table of dummy columns lacks those of other sites.

        Records that name their own columns need none, and a table that lacks most columns is left to be refused.
        """
        needed = (*self.schema.numbers, *self.schema.categories)
        absent = [name for name in needed if not chunk.has(name) and (chunk.named or name in self.zero)]
        is_other_table = 2 * len(set(absent) - self.zero) > len(needed)
        if not absent or chunk.ragged or chunk.omits_zeros or is_other_table:
            return chunk
        zeros = sparse.csr_array((len(chunk), len(absent)))
        if isinstance(chunk.numbers, np.ndarray):
            numbers = np.hstack([chunk.numbers, zeros.toarray()])
        else:
            numbers = sparse.hstack([chunk.numbers, zeros], "csr")
        return replace(chunk, names=(*chunk.names, *absent), numbers=numbers)

    def _tell_refused(self, chunk: Chunk) -> None:
        _, refused = self._matched(chunk)
        asked = [name for name in self._wanted if name in refused]
        if asked:
            log.warning(f"The plan asks for {listing(asked)}, which this site keeps to itself and sends as blank.")


def _hidden(chunk: Chunk, names: Collection[str]) -> Chunk:
    """A column that a chunk lacks is blank, so these are given names that no schema has."""
    columns = (f"\0{name}" if name in names else name for name in chunk.columns)
    return chunk.renamed(tuple(columns))
