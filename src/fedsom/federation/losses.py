"""What a site is told of its own rows. These notes use exact figures, so they go to its log and into no message."""

from collections.abc import Sequence

import numpy as np

from fedsom.base.errors import listing
from fedsom.base.matrices import sample_positions, squared_norms, stack
from fedsom.base.progress import log
from fedsom.federation.count_profile import private_columns, tell_private
from fedsom.federation.messages import Summary
from fedsom.federation.own_rows import OwnRows, kept_back
from fedsom.federation.units import PLAIN_ID
from fedsom.neighbors.search import nearest
from fedsom.tables.labels import unlabelled_marks
from fedsom.tables.options import ColumnOptions
from fedsom.tables.profile import Profile
from fedsom.tables.roles import SET, column_roles
from fedsom.tables.scan import infer_roles
from fedsom.tables.table import Table

_CHECKED_ROWS = 5000  # enough for a share in whole percent
_SERIOUS_SHARE = 0.1  # of the rows; a larger loss is a warning
_MIN_DISTINCT_UNITS = 20  # a column with fewer values is a category, whatever it is called


def advise_on_columns(table: Table, shared: Profile, unit: str | None) -> None:
    """Say where the noisy profile differs from what a fit would make of the same rows."""
    scan, options = infer_roles(table)
    for note in scan.notes:
        log.warning(note)
    private = private_columns(scan, options)
    told = {*shared.names, *(name for items in shared.items.values() for name in items.source.columns)}
    for reason in dict.fromkeys(why for name, why in private.items() if name in told):
        names = [name for name, why in private.items() if why == reason and name in told]
        log.warning(
            f"A fit would leave out {listing(names)}: it {reason}. The noise hides that, so it is shared as a "
            "feature, under the guarantee. To leave it out, give --drop."
        )
    tell_private({name: why for name, why in private.items() if name not in told and name not in options.naming})
    withheld = kept_back(options, scan.profile.columns).union(private, told, shared.items)
    unnamed = [name for name in scan.profile.names if name not in withheld]
    if unnamed:
        log.info(f"Not shared, as too few rows set them or share a value: {listing(unnamed)}.")
    _advise_on_roles(scan.profile, options, shared, told, unit)


def _advise_on_roles(own: Profile, options: ColumnOptions, shared: Profile, told: set[str], unit: str | None) -> None:
    """Name the flag for each role that only the site itself can see."""
    codes = [name for name in own.codes if name in told and name not in shared.levels]
    if codes:
        log.warning(f"A fit would read {listing(codes)} as codes, which the noise hides. To say so: --categorical.")
    sets = [name for name, role in column_roles(own, options).items() if role == SET]
    for name in set(sets).difference(shared.items):
        log.warning(f"{name!r} holds sets, but too few rows show it through the noise. To say so, give --sets.")
    for name, levels in own.levels.items():
        repeats = _MIN_DISTINCT_UNITS <= levels.n_distinct < levels.n_filled
        if repeats and name != unit and PLAIN_ID.search(name):
            log.warning(f"Several rows share a {name!r}. If it is whom the guarantee should protect, give --unit.")


def tell_losses(rows: OwnRows, summaries: Sequence[Summary]) -> None:
    """Say which share of the rows, and which labels, the summaries do not stand for."""
    means = stack([summary.means for summary in summaries])
    checked = rows.features[sample_positions(len(rows.sites), _CHECKED_ROWS, np.random.default_rng(0))]
    mean = np.full(checked.shape[0], 1 / checked.shape[0]) @ checked
    variance = squared_norms(checked).mean() - mean @ mean
    _, squared = nearest(checked, means)
    far_share = float(np.mean(squared[:, 0] > variance))
    if round(far_share, 2):
        _tell(far_share, f"{far_share:.0%} of the rows are of kinds too rare to share: no mean lies near them.")
    if rows.labels is None:
        return
    told = {label for summary in summaries if summary.labels for label in summary.labels.levels}
    labels = rows.labels.without(unlabelled_marks(rows.labels.levels, rows.unlabelled))
    counts = dict(zip(labels.levels, labels.counts().tolist(), strict=True))
    withheld = sorted((label for label in counts if counts[label] and label not in told), key=lambda x: -counts[x])
    if withheld:
        share = sum(counts[label] for label in withheld) / sum(counts.values())
        _tell(
            share,
            f"Too rare to share: {len(withheld):,} of {len(counts):,} labels, with {share:.1%} of the labelled rows: "
            f"{listing(withheld, 20)}.",
        )


def _tell(share: float, note: str) -> None:
    if share > _SERIOUS_SHARE:
        log.warning(note)
    else:
        log.info(note)
