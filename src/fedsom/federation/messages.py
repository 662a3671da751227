"""What a site sends. Each message checks itself when it is read, and prints all that it holds."""

import textwrap
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from fedsom.base import archive
from fedsom.base.archive import expect
from fedsom.base.display import Printable, aligned, printable
from fedsom.base.errors import FedsomError
from fedsom.base.files import PathLike
from fedsom.base.matrices import Array, Matrix
from fedsom.tables.counts import CountTable
from fedsom.tables.options import ColumnOptions
from fedsom.tables.profile import LARGEST, PLAIN, Profile

M = TypeVar("M", bound="Message")

PROTOCOL = 1
MAX_PROFILE_BYTES = 2**27
_MAX_ROWS, _FARTHEST = 1e13, 1e10  # the scaler keeps every feature within 1e9
_LONGEST_NAME, _TABLED_COLUMNS = 200, 100


@dataclass(frozen=True, repr=False)
class Message(Printable):
    protocol: int = field(default=PROTOCOL, kw_only=True)

    def save(self, path: PathLike) -> None:
        archive.save(self, path)


def read_message(kind: type[M], source: M | PathLike, most_bytes: int = 2**40) -> M:
    """A message, given itself or its file."""
    if isinstance(source, Message) and not isinstance(source, kind):
        raise FedsomError(f"Expected a {kind.__name__}; got a {type(source).__name__}.")
    message = source if isinstance(source, Message) else archive.load(kind, source, most_bytes)
    return checked(message, "A message" if message is source else str(source))


def checked(message: M, name: str) -> M:
    if message.protocol != PROTOCOL:
        raise FedsomError(
            f"{name} follows version {message.protocol} of the protocol, and this fedsom follows {PROTOCOL}. "
            "Use one release of fedsom at all sites."
        )
    return message


def check_site_name(name: str) -> None:
    if not isinstance(name, str) or not 0 < len(name) <= _LONGEST_NAME:
        raise FedsomError(f"A site's name is text of 1 to {_LONGEST_NAME} characters; got {str(name)[:80]!r}.")


@dataclass(frozen=True, repr=False)
class SiteProfile(Message):
    """A site's columns, from which the coordinator makes the schema and scaler that all sites will use."""

    site: str
    min_count: int
    profile: Profile  # of distinct rows, with levels only for the categorical columns
    options: ColumnOptions  # only the names of the label, id and site columns, the scale and the image shape
    layout: tuple[str, ...]  # the table's header, with "" for a name that is withheld; none if rows name their columns
    n_rare: int  # columns that are withheld because too few rows set them

    def __post_init__(self) -> None:
        check_site_name(self.site)
        numbers = self.profile.numbers
        expect(0 < self.profile.n_rows < _MAX_ROWS and self.n_rare >= 0, "a sane number of rows")
        expect((numbers.non_zero <= self.profile.n_numbers).all(), "no more numbers in a column than rows")
        expect((np.abs(numbers.means).T < (LARGEST, 400, 400)).all(), "means of a sane size")
        expect(self.profile.levels.keys() <= set(self.profile.names), "levels only for its columns")

    def __str__(self) -> str:
        profile, options = self.profile, self.options
        lines = [
            f"Site {printable(self.site)!r} shares this description of about {profile.n_rows:,} distinct rows. "
            f"Every figure is rounded and rests on at least {self.min_count} of them."
        ]
        numeric = profile.select(tuple(name for name in profile.names if name not in profile.levels))
        if numeric.names:
            lines.append(
                f"{len(numeric.names):,} numeric columns: how many cells are non-zero, negative, fractional, blank "
                "and words, and the mean and deviation of the non-zero numbers and of their logarithms."
            )
        if len(numeric.names) > _TABLED_COLUMNS:
            lines.append(_wrapped(", ".join(map(printable, numeric.names))))
        elif numeric.names:
            figures = (*numeric.numbers.counts.astype(int).tolist(), *map(list, numeric.numbers.moments(PLAIN)))
            header = "column", "non-zero", "negative", "fractional", "blank", "words", "mean", "deviation"
            lines.append(textwrap.indent(aligned(header, zip(numeric.names, *figures, strict=True)), "  "))
        for name, levels in profile.levels.items():
            lines.append(f"Levels of {printable(name)!r}, in {levels.n_filled:,} filled cells:")
            lines.append(_wrapped(_counted(levels.counts)))
        roles = {"label": options.label, "id": options.id, "site": options.site}
        if named := [f"{printable(name)!r} ({role})" for role, name in roles.items() if name is not None]:
            lines.append(f"Only the name of: {', '.join(named)}.")
        if self.layout:
            lines.append(f"The order of the columns, of which {self.layout.count(''):,} go unnamed.")
        shape = f", as images of {'x'.join(map(str, options.image_shape))}" * bool(options.image_shape)
        made_by = f", from {printable(' and '.join(profile.extractors))}" * bool(profile.extractors)
        return "\n".join([*lines, f"How the table is read: scale {options.scale}{shape}{made_by}."])


@dataclass(frozen=True, repr=False)
class Summary(Message):
    """A site's rows as the means of small groups, in the scaled features of one plan."""

    site: str
    plan: str  # its id
    min_count: int
    means: Matrix  # (groups, features) float32
    counts: Array  # (groups,) rows, with their repeats
    scatter: Array  # (groups,) the mean squared distance of the rows to their group's mean
    nn_distances: Array  # evenly spaced quantiles of a held-out row's distance to the nearest mean
    labels: CountTable | None = None  # by group

    def __post_init__(self) -> None:
        check_site_name(self.site)
        expect(self.means.ndim == 2 and self.means.shape[0] > 0, "a matrix of means")
        cells = self.means if isinstance(self.means, np.ndarray) else self.means.data
        expect(cells.dtype == np.float32 and np.abs(cells).max(initial=0) < _FARTHEST, "finite means of a sane size")
        expect(self.counts.shape == self.scatter.shape == self.means.shape[:1], "a count and a scatter for each mean")
        expect(((self.counts >= 1) & (self.counts < _MAX_ROWS)).all(), "counts of 1 or more, and of a sane size")
        expect(self.nn_distances.ndim == 1 and self.nn_distances.size > 0, "a list of distances")
        expect(
            all(((a >= 0) & (a < 1e30)).all() for a in (self.scatter, self.nn_distances)), "distances of a sane size"
        )
        if self.labels is not None:
            expect(self.labels.counts.shape[0] == len(self.counts), "label counts for each mean")
            expect((self.labels.counts.sum(axis=1) <= 1.001 * self.counts).all(), "no more labels than rows")

    def __str__(self) -> str:
        n_means, width = self.means.shape
        lines = [
            f"Site {printable(self.site)!r} shares this summary of {self.counts.sum():,.0f} rows, for plan "
            f"{printable(self.plan)}. Every figure rests on at least {self.min_count} distinct rows.",
            f"{n_means:,} means of {width:,} features, each with its count of rows ({self.counts.min():,.0f} to "
            f"{self.counts.max():,.0f}) and their scatter around it.",
            f"{len(self.nn_distances):,} quantiles of a held-out row's distance to the nearest mean.",
        ]
        if self.labels is None:
            return "\n".join([*lines, "No labels."])
        totals = dict(zip(self.labels.levels, np.rint(self.labels.counts.sum(axis=0)).astype(int), strict=True))
        return "\n".join([*lines, "For each mean, about how many rows have these labels:", _wrapped(_counted(totals))])


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{printable(level)!r} ({count:,})" for level, count in counts.items()) or "none is common enough"


def _wrapped(text: str) -> str:
    return textwrap.fill(text, 116, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
