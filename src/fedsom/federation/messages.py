"""What a site sends. Each message checks itself when it is read, and prints all that it holds."""

import textwrap
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from fedsom.base import archive
from fedsom.base.archive import expect, expect_indices
from fedsom.base.display import Printable, aligned, printable
from fedsom.base.errors import FedsomError
from fedsom.base.files import PathLike
from fedsom.base.matrices import Floats, Indices, Matrix
from fedsom.federation.mechanism import DELTA
from fedsom.federation.terms import Terms
from fedsom.model.provenance import SiteTerms
from fedsom.tables.counts import CountTable
from fedsom.tables.names import sounds_like_id
from fedsom.tables.options import ColumnOptions
from fedsom.tables.profile import LARGEST, PLAIN, Profile

M = TypeVar("M", bound="Message")

PROTOCOL = 1
MAX_PROFILE_BYTES = 2**27
BINS_PER_OCTAVE = 4  # in a histogram of distances
_MAX_ROWS = 1e13  # sums of such counts stay exact
_FARTHEST = 1e10  # the scaler keeps every feature within 1e9
_MAX_LOGARITHM = 400  # of the largest number that is read
_MAX_SQUARED_DISTANCE = 1e30  # it still fits float32
_MAX_BIN = 400  # a distance of 2**100
_LONGEST_NAME = 200
_TABLED_COLUMNS = 100  # more are only listed by name
_LINE_WIDTH = 116


@dataclass(frozen=True, repr=False)
class Message(Printable):
    protocol: int = field(default=PROTOCOL, kw_only=True)

    def save(self, path: PathLike) -> None:
        archive.save(self, path)


def read_message(kind: type[M], source: M | PathLike, most_bytes: int = 2**40) -> M:
    """A message, given itself or its file."""
    if not isinstance(source, Message):
        return check_protocol(archive.load(kind, source, most_bytes), str(source))
    if not isinstance(source, kind):
        raise FedsomError(f"Expected a {kind.__name__}; got a {type(source).__name__}.")
    return check_protocol(source, "A message")


def check_protocol(message: M, name: str) -> M:
    """The message, unless it follows another version of the protocol."""
    if message.protocol != PROTOCOL:
        raise FedsomError(
            f"{name} follows version {message.protocol} of the protocol, and this fedsom follows {PROTOCOL}. "
            "Use one release of fedsom at all sites."
        )
    return message


def check_site_name(name: str) -> None:
    if not isinstance(name, str) or not 0 < len(name) <= _LONGEST_NAME:
        raise FedsomError(f"A site's name is text of 1 to {_LONGEST_NAME} characters; got {str(name)[:80]!r}.")


def as_site_name(text: str) -> str:
    """A cell's text, cut to the length of a site's name."""
    return text[:_LONGEST_NAME]


def shared_options(options: ColumnOptions) -> ColumnOptions:
    """Those of a site's options that its profile holds. The rest, such as what it drops, stay at the site."""
    return ColumnOptions(
        label=options.label,
        id=options.id or (options.unit if sounds_like_id(options.unit or "") else None),
        site=options.site,
        unit=options.unit,
        unlabelled=options.unlabelled,
        scale=options.scale,
        image_shape=options.image_shape,
    )


@dataclass(frozen=True, repr=False)
class SiteProfile(Message):
    """A site's columns, from which the coordinator makes the schema and scaler that all sites will use."""

    site: str
    min_count: int
    profile: Profile  # with levels only for the categorical columns
    options: ColumnOptions  # see `shared_options`
    # The table's header, or none if rows name their own columns. A withheld name is "" or, with noise, left out.
    layout: tuple[str, ...]
    n_rare: int  # without noise, the columns that are withheld because too few rows set them
    epsilon: float | None = None  # of this and the site's summary together; None without noise
    rows_needed: float = 0.0  # with noise, about how many units had to set a column for it to be named

    def __post_init__(self) -> None:
        check_site_name(self.site)
        Terms(self.epsilon, self.min_count)
        numbers = self.profile.numbers
        expect(0 < self.profile.n_rows < _MAX_ROWS and self.n_rare >= 0, "a sane number of rows")
        expect((numbers.non_zero <= self.profile.n_numbers).all(), "no more numbers in a column than rows")
        expect((np.abs(numbers.means).T < (LARGEST, _MAX_LOGARITHM, _MAX_LOGARITHM)).all(), "means of a sane size")
        expect(self.profile.levels.keys() <= set(self.profile.names), "levels only for its columns")
        expect(all(items.seen is None for items in self.profile.items.values()), "no trace of single items")

    @property
    def terms(self) -> Terms:
        return Terms(self.epsilon, self.min_count)

    def __str__(self) -> str:
        lines = [
            f"Site {printable(self.site)!r} shares this description of about {self.profile.n_rows:,} rows.",
            _protection(self.terms, self.options.unit),
            *self._numeric_lines(),
        ]
        for name, levels in self.profile.levels.items():
            lines.append(f"Levels of {printable(name)!r}, in {levels.n_filled:,} filled cells:")
            lines.append(_wrapped(_counted(levels.counts)))
        for name, items in self.profile.items.items():
            columns = ", ".join(map(printable, items.source.columns))
            lines.append(f"Items of the set {printable(name)!r} (from {columns}), of {items.n_items:,} in all rows:")
            lines.append(_wrapped(_counted(items.counts)))
        return "\n".join([*lines, *self._reading_lines()])

    def _numeric_lines(self) -> list[str]:
        numeric = self.profile.select(tuple(name for name in self.profile.names if name not in self.profile.levels))
        if not numeric.names:
            return []
        heading = (
            f"{len(numeric.names):,} numeric columns: how many cells are non-zero, negative, fractional, blank "
            "and words, and the mean and deviation of the non-zero numbers and of their logarithms."
        )
        if len(numeric.names) > _TABLED_COLUMNS:
            return [heading, _wrapped(", ".join(map(printable, numeric.names)))]
        counts = numeric.numbers.counts.astype(int).tolist()
        means, deviations = numeric.numbers.moments(PLAIN)
        header = ("column", "non-zero", "negative", "fractional", "blank", "words", "mean", "deviation")
        rows = zip(numeric.names, *counts, means.tolist(), deviations.tolist(), strict=True)
        return [heading, textwrap.indent(aligned(header, rows), "  ")]

    def _reading_lines(self) -> list[str]:
        options = self.options
        roles = {"label": options.label, "id": options.id, "site": options.site, "unit": options.unit}
        named = [f"{printable(name)!r} ({role})" for role, name in roles.items() if name is not None]
        lines = []
        if named:
            lines.append(f"Only the name of: {', '.join(named)}.")
        if self.layout and self.epsilon is None:
            lines.append(f"The order of the columns, of which {self.layout.count(''):,} go unnamed.")
        elif self.layout:
            lines.append("The order of these columns.")
        reading = [f"scale {options.scale}"]
        if options.unlabelled:
            reading.append(f"unlabelled {', '.join(map(printable, options.unlabelled))}")
        if options.image_shape:
            reading.append(f"as images of {'x'.join(map(str, options.image_shape))}")
        if self.profile.extractors:
            reading.append(f"from {printable(' and '.join(self.profile.extractors))}")
        return [*lines, f"How the table is read: {', '.join(reading)}."]


@dataclass(frozen=True)
class DistanceCounts:
    """A noisy histogram. Bin b starts at 2 ** (b / BINS_PER_OCTAVE), and the outer bins take all that lies beyond."""

    first_bin: int
    counts: Floats  # as they were released, so some are negative
    deviation: float  # of the noise in each

    def __post_init__(self) -> None:
        expect(self.counts.ndim == 1 and 0 < len(self.counts) < _MAX_BIN, "a histogram")
        expect(abs(self.first_bin) < _MAX_BIN and self.deviation >= 0, "distances of a sane size")
        expect(np.abs(self.counts).max() < _MAX_ROWS and self.deviation < _MAX_ROWS, "counts of a sane size")


@dataclass(frozen=True)
class WholeGroups:
    """The groups as they were before labels parted them."""

    means: Matrix  # (whole groups, features) float32
    of_part: Indices  # for each of the summary's means

    def __post_init__(self) -> None:
        _check_means(self.means)
        expect_indices(self.of_part, self.means.shape[0], "whole groups")
        expect(len(np.unique(self.of_part)) == self.means.shape[0], "a part in each whole group")


@dataclass(frozen=True, repr=False)
class Summary(Message):
    """A site's rows as the means of groups, in the scaled features of one plan."""

    site: str
    plan: str  # its id
    min_count: int
    means: Matrix  # (groups, features) float32
    counts: Floats  # (groups,) units
    scatter: Floats  # (groups,) the usual squared distance of the rows to their group's mean
    nn_distances: Floats  # evenly spaced quantiles of a new row's distance to the nearest mean
    labels: CountTable | None = None  # by group
    epsilon: float | None = None  # of this and the site's profile together; None without noise
    unit: str | None = None  # the column; None if each row is a unit
    batch: int = 0  # summaries of one site that differ in this are of different rows
    count_error: float = 0.0  # the deviation of the noise in each of `counts`
    n_labelled: float = 0.0  # about how many units have a label, if labels are shared
    n_withheld: float = 0.0  # about how many of those have one that is too rare to be named
    distance_counts: DistanceCounts | None = None  # with noise, what `nn_distances` was read from
    whole_groups: WholeGroups | None = None  # if labels have parted the groups, what the map is trained on

    def __post_init__(self) -> None:
        check_site_name(self.site)
        Terms(self.epsilon, self.min_count)
        _check_means(self.means)
        if self.whole_groups is not None:
            stated_shape = (*self.whole_groups.of_part.shape, self.whole_groups.means.shape[1])
            expect(stated_shape == self.means.shape, "a whole group for each mean")
        expect(self.counts.shape == self.scatter.shape == self.means.shape[:1], "a count and a scatter for each mean")
        expect(((self.counts >= 1) & (self.counts < _MAX_ROWS)).all(), "counts of 1 or more, and of a sane size")
        expect(self.nn_distances.ndim == 1 and self.nn_distances.size > 0, "a list of distances")
        for distances in (self.scatter, self.nn_distances):
            expect(((distances >= 0) & (distances < _MAX_SQUARED_DISTANCE)).all(), "distances of a sane size")
        for count in (self.count_error, self.n_labelled, self.n_withheld):
            expect(0 <= count < _MAX_ROWS, "counts of a sane size")
        if self.labels is not None:
            expect(self.labels.counts.shape[0] == len(self.counts), "label counts for each mean")
            expect((self.labels.counts.sum(axis=1) <= 1.001 * self.counts).all(), "no more labels than rows")

    @property
    def groups(self) -> WholeGroups:
        """The groups that no label has shaped."""
        return self.whole_groups or WholeGroups(self.means, np.arange(len(self.counts)))

    @property
    def site_terms(self) -> SiteTerms:
        """What a merged map remembers of this summary."""
        return SiteTerms(
            site=self.site,
            epsilon=self.epsilon,
            delta=None if self.epsilon is None else DELTA,
            unit=self.unit,
            min_count=self.min_count,
            count_error=self.count_error,
            n_labelled=self.n_labelled,
            n_withheld=self.n_withheld,
        )

    def __str__(self) -> str:
        n_means, width = self.means.shape
        lines = [
            f"Site {printable(self.site)!r} shares this summary of about {self.counts.sum():,.0f} rows, for plan "
            f"{printable(self.plan)}.",
            _protection(Terms(self.epsilon, self.min_count), self.unit),
            f"{n_means:,} means of {width:,} features, each with its count of rows ({self.counts.min():,.0f} to "
            f"{self.counts.max():,.0f}) and their scatter around it.",
            "How far from the nearest mean a row usually lies.",
        ]
        if self.whole_groups is not None:
            lines.append(f"The {self.whole_groups.means.shape[0]:,} means that those were, before labels parted them.")
        if self.labels is None:
            return "\n".join([*lines, "No labels."])
        totals = np.rint(self.labels.counts.sum(axis=0)).astype(int).tolist()
        lines.append("For each mean, about how many rows have these labels:")
        lines.append(_wrapped(_counted(dict(zip(self.labels.levels, totals, strict=True)))))
        lines.append(f"That about {self.n_labelled:,.0f} rows have a label, and {self.n_withheld:,.0f} a rarer one.")
        return "\n".join(lines)


def _check_means(means: Matrix) -> None:
    expect(means.ndim == 2 and means.shape[0] > 0, "a matrix of means")
    cells = means if isinstance(means, np.ndarray) else means.data
    expect(cells.dtype == np.float32 and np.abs(cells).max(initial=0) < _FARTHEST, "finite means of a sane size")


def _protection(terms: Terms, unit: str | None) -> str:
    whom = "row" if unit is None else repr(printable(unit))
    if terms.epsilon is not None:
        return (
            f"Every figure has noise. The profile and one summary together are differentially private for each {whom}, "
            f"at epsilon {terms.epsilon:g} and delta {DELTA:g}."
        )
    plural = "distinct rows" if unit is None else f"rows of different {whom}"
    if terms.min_count == 1:
        return "There is no noise and no guarantee. With min_count 1, a figure can be a single row."
    return f"There is no noise and no guarantee. Each figure rests on at least {terms.min_count} {plural}."


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{printable(level)!r} ({count:,})" for level, count in counts.items()) or "none is common enough"


def _wrapped(text: str) -> str:
    return textwrap.fill(text, _LINE_WIDTH, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
