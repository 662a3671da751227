"""A site: its table, and the two messages that it makes from it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fedsom.base.errors import FedsomError, listing
from fedsom.base.files import PathLike
from fedsom.base.matrices import Matrix, dense, stack
from fedsom.base.progress import log
from fedsom.federation.describing import describe, private_columns
from fedsom.federation.disclosure import MIN_COUNT, DisclosurePolicy
from fedsom.federation.messages import SiteProfile, Summary, check_site_name, read_message
from fedsom.federation.plan import Plan, digest
from fedsom.fitting.options import table_of_images
from fedsom.model.batches import table_for_schema
from fedsom.tables.chunk import Chunk
from fedsom.tables.options import ColumnOptions
from fedsom.tables.scan import TableScan, infer_roles
from fedsom.tables.schema import Schema
from fedsom.tables.table import Table, as_table


def describe_site(table: Any, name: str, *, min_count: int = MIN_COUNT, image_shape: Any = None) -> SiteProfile:
    """A site's first step: what it can safely say of its columns. Print the result to see all that it holds.

    `table` is anything that `Atlas.fit` takes; `read_table` names its label and the columns to keep out.
    """
    check_site_name(name)
    source, rule = table_of_images(table, image_shape), DisclosurePolicy(min_count)
    found, options = infer_roles(source)
    for note in found.notes:
        log.warning(note)
    return describe(found, options, name, rule, source.name)


def train_site(
    plan: Plan | PathLike, table: Any, name: str, *, min_count: int = MIN_COUNT, share_labels: bool = False
) -> Summary:
    """A site's second step: the means of small groups of its rows. Print the result to see what it holds.

    The site's own settings win: the plan cannot lower `min_count`, ask for labels, or use a column that the site has
    dropped or that names its rows.
    """
    plan, source = read_message(Plan, plan), as_table(table)
    check_site_name(name)
    if plan.sites and name not in plan.sites:
        raise FedsomError(f"The plan has no site {name!r}. Give this site's --name: one of {listing(plan.sites, 20)}.")
    if share_labels and source.options.label is None:
        raise FedsomError("To share label counts, name the column of labels: --label COLUMN")
    summarize, own = (
        plan.summarizer(min_count),
        OwnRows.of(source, plan.pipeline.schema, plan.undescribed.get(name, ())),
    )
    labels = own.found.text(own.options.label).as_category() if share_labels else None
    if (summary := summarize(name, own.kept(), labels, own.found.rate)) is None:
        raise FedsomError(
            f"{source.name} has fewer than {summarize.rule.min_count} distinct rows (min_count), so it has nothing to "
            "share. The others can go on without it: fedsom federate merge --quorum N"
        )
    return summary


def name_in_plan(plan: Plan, table: Table, likely: str, min_count: int) -> str:
    """`likely` if the plan knows it. If not, the name under which this very table was described, if there is one."""
    if not plan.sites or likely in plan.sites:
        return likely
    own = digest(describe_site(table, likely, min_count=min_count))
    names = [name for name, known in plan.sites.items() if known == own]
    return names[0] if len(names) == 1 else likely


@dataclass(frozen=True)
class OwnRows:
    """A site's table in the features of a schema that someone else made."""

    table: Table
    schema: Schema
    found: TableScan
    options: ColumnOptions
    undescribed: tuple[str, ...]

    @classmethod
    def of(cls, table: Table, schema: Schema, undescribed: tuple[str, ...] = ()) -> "OwnRows":
        table = table_for_schema(schema, table)
        return cls(table, schema, *infer_roles(table), undescribed)

    def kept(self) -> Matrix:
        """All rows or, of a table that is too large, a sample."""
        if self.found.rate < 1:
            log.info(f"The table is too large to keep, so a sample of {self.found.rate:.1%} stands for it.")
        return stack([self._features(piece.chunk) for piece in self.found.pieces if len(piece.chunk)])

    def parts(self) -> Iterator[Matrix]:
        """All rows, a few at a time."""
        return iter([self.kept()]) if self.found.rate == 1 else map(self._features, self.table.chunks())

    @cached_property
    def _refused(self) -> frozenset[str]:
        """The schema's columns that this site does not give, under the schema's names."""
        private, chunk = private_columns(self.found, self.options), self._as_described(self.found.pieces[0].chunk)
        names = dict(zip(chunk.columns, self.schema.matched(chunk, self.table.name).columns, strict=True))
        wanted = {*self.schema.numbers, *self.schema.categories}
        refused = {names.get(own, own): why for own, why in private.items() if names.get(own, own) in wanted}
        for why in dict.fromkeys(refused.values()):
            asked = listing(name for name in refused if refused[name] == why)
            log.warning(f"The plan asks for {asked}, but here it {why}, so it is sent as blank.")
        return frozenset(refused)

    def _features(self, chunk: Chunk) -> Matrix:
        chunk = self.schema.matched(self._as_described(chunk), self.table.name)
        return self.schema.transform(_without(chunk, self._refused))

    def _as_described(self, chunk: Chunk) -> Chunk:
        """With nothing in the columns that the site's profile left out: zeros, unless rows name their own columns."""
        chunk = _without(chunk, frozenset(self.undescribed))
        if not self.undescribed or chunk.ragged or chunk.extractors:
            return chunk
        zeros, numbers = sparse.csr_array((len(chunk), len(self.undescribed))), chunk.numbers
        is_dense = isinstance(numbers, np.ndarray)
        numbers = np.hstack([numbers, dense(zeros)]) if is_dense else sparse.hstack([numbers, zeros], "csr")
        return replace(chunk, names=(*chunk.names, *self.undescribed), numbers=numbers)


def _without(chunk: Chunk, names: frozenset[str]) -> Chunk:
    """A column that a chunk lacks is blank, so these are given names that no schema has."""
    return chunk.renamed(tuple(f"\0{at}" if name in names else name for at, name in enumerate(chunk.columns)))
