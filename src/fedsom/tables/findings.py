"""What only the rows themselves can show: times, codes and ids among the numbers, and columns that leak the label."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fedsom.base.errors import FedsomError, listing
from fedsom.base.matrices import Floats
from fedsom.tables import cells, reasons
from fedsom.tables.categorical import Categorical
from fedsom.tables.identifiers import seldom_repeats
from fedsom.tables.labels import unlabelled_marks
from fedsom.tables.leaks import is_copy_of_label, label_siblings, leaking_numbers
from fedsom.tables.moments import LOG, PLAIN
from fedsom.tables.names import loose
from fedsom.tables.options import ColumnOptions
from fedsom.tables.profile import Profile
from fedsom.tables.roles import CATEGORY, FEATURE_ROLES, NUMBER, column_roles
from fedsom.tables.sample import Sample
from fedsom.tables.times import TimeFormat, are_compact_dates, are_unix_times, column_seconds, is_day_first

# These are matched against a name in lower case, with one space between its words.
_PORT_NAME = re.compile(r"(\b([sd]|ds|src|dst|dest)?port( number| no| num)?|\b(orig|resp) p|\b[sd]pt)$")
_CODE_NAME = re.compile(r"\b(proto|protocol( number| id| type)?|status code|rcode|qtype|qclass|icmp (type|code))$")
_ADDRESS_NAME = re.compile(r"\b((src|dst)?ip(v4)?( addr| address| int)?|[sd]addr)$")
_TIME_NAME = re.compile(r"time|date|stamp|epoch|\b(ts|seen|created|modified|updated|appeared|start|end|at|day|when)\b")
_AMOUNT_NAME = re.compile(
    r"\b(n|num|number of|count|cnt|ct|total|sum|mean|avg|has|is|size|len|length|bytes|memory|rate|ratio|per|"
    r"duration|elapsed|price|amount|revenue|population|offset|base)\b|sizeof|checksum"
)
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")

_LARGEST_CODE = 2**16 - 1
_SMALLEST_TIME = 19_700_101  # as a compact date; Unix times of recent years are larger
_NAMED_TIME_YEARS = (1990, 2050)
_NAMED_TIME_SHARE = 0.6  # of the cells; the times in executables are often forged
_UNNAMED_TIME_YEARS = (2002, 2035)  # from above a thousand million, which is a likely size for other things
_UNNAMED_TIME_SHARE = 0.99
_MIN_UNNAMED_TIMES = 10
_MIN_EXPECTED_REPEATS = 7  # by chance none would then happen once in a thousand columns
_MAX_EXAMINED = 200  # columns; each is read out of the sample on its own
_MAX_STRAY_HEADERS = 0.02  # of the rows
_MAX_SCALE_POINTS = 10  # numbered columns that share no more values than this are answers on a scale
_LEAK_ROWS = 4000
_LEAK_COLUMNS = 2000


def with_findings(profile: Profile, sample: Sample, options: ColumnOptions) -> Profile:
    """The profile with what its rows show. `options` must be resolved."""
    profile = _with_levels(profile, sample, [options.label, options.time])
    if not (options.image_shape or profile.extractors):
        profile = _with_number_roles(profile, sample, options)
    left_out = profile.left_out | _useless_sets(profile, options)
    profile = replace(profile, left_out=left_out)
    if options.label is not None:
        profile = replace(profile, left_out=left_out | _label_giveaways(profile, sample, options))
    if options.time is not None:
        profile = replace(profile, time_format=_time_format(profile, sample, options.time))
    return profile


def table_notes(profile: Profile, sample: Sample, options: ColumnOptions) -> Iterator[str]:
    """What looks wrong, but is left for the user to decide."""
    roles = column_roles(profile, options)
    categories = [name for name, role in roles.items() if role == CATEGORY]
    numeric = profile.select(tuple(name for name, role in roles.items() if role == NUMBER))
    named = [name for name in (*categories, options.label) if name is not None and name in profile.levels]
    yield from near_twins({name: list(profile.levels[name].counts) for name in named})
    yield from _stray_headers(numeric)
    for stem, names in _sequences(profile, roles).items():
        yield f"{listing(names, 3)} share their values. If their order does not matter, pool them: --sets '{stem}*'"
    if options.label is not None and numeric.names and not profile.extractors:  # a file's measures know no label
        yield from _leaks(numeric, sample.thinned(_LEAK_ROWS), options)


def near_twins(levels: dict[str, list[str]]) -> Iterator[str]:
    """A note for each column that spells one value in two ways."""
    for name, values in levels.items():
        first_spelling: dict[str, str] = {}
        for value in values:
            key = loose(value).rstrip(".") if value[0].isalpha() else value
            twin = first_spelling.setdefault(key, value)
            if twin != value:
                yield f"Column {name!r} has both {listing([twin, value])}. They are spelt apart, so they count apart."
                break


def _with_levels(profile: Profile, sample: Sample, names: list[str | None]) -> Profile:
    """With levels for these columns too, though they were read as plain numbers."""
    lacking = [name for name in names if name is not None and name not in profile.levels]
    return replace(profile, levels=profile.levels | {name: sample.levels(name, profile.n_rows) for name in lacking})


def _with_number_roles(profile: Profile, sample: Sample, options: ColumnOptions) -> Profile:
    roles = column_roles(profile, options)
    numeric = profile.select(tuple(name for name, role in roles.items() if role == NUMBER))
    found = {}
    for name in _candidates(numeric):
        if name not in options.numeric:
            found[name] = _number_role(name, sample.known_numbers(name), len(sample), len(numeric.names))
    found = {name: role for name, role in found.items() if role != NUMBER}
    profile = _with_levels(profile, sample, list(found))

    codes = []
    left_out = dict(profile.left_out)
    for name, role in found.items():
        if role != CATEGORY:
            left_out[name] = role
        elif _PORT_NAME.search(_words(name)) and seldom_repeats(profile.levels[name]):
            left_out[name] = reasons.PASSING_PORTS
        else:
            codes.append(name)
    return replace(profile, codes=tuple(codes), left_out=left_out)


def _candidates(numeric: Profile) -> list[str]:
    """The few columns whose names or moments allow that they are no amounts."""
    numbers = numeric.numbers
    is_large = numbers.means[LOG] > math.log(_SMALLEST_TIME / 10)
    variance = numbers.moments(PLAIN, numeric.n_numbers).deviation ** 2
    n_rows = float(numeric.n_rows)
    could_all_differ = (numbers.non_zero >= n_rows - 1) & (12 * variance > n_rows**2 - 2)
    by_name = [
        name
        for name, is_whole in zip(numeric.names, numbers.whole.tolist(), strict=True)
        if is_whole and not name.isdigit() and _has_name_of_codes(_words(name))
    ]
    by_moments = [numeric.names[at] for at in np.flatnonzero(is_large | (numbers.whole & could_all_differ))]
    chosen = {*by_name[:_MAX_EXAMINED], *by_moments[:_MAX_EXAMINED]}
    return [name for name in numeric.names if name in chosen]


def _number_role(name: str, values: Floats, n_rows: int, n_columns: int) -> str:
    """`NUMBER`, `CATEGORY` for codes, or the reason to leave the column out."""
    words = _words(name)
    are_whole = bool((values == np.rint(values)).all())
    if not values.any():
        return NUMBER
    if _are_times(words, values[values > 0], are_whole):
        return reasons.TIMES
    if are_whole and _has_name_of_codes(words):
        if _ADDRESS_NAME.search(words):
            return reasons.ADDRESSES if values.max() > _LARGEST_CODE else NUMBER
        if values.min() >= -1 and values.max() <= _LARGEST_CODE:
            return CATEGORY
    is_id = are_whole and n_columns > 1 and len(values) == n_rows > 1 and _differ_beyond_chance(values, n_columns)
    return reasons.IDENTIFIER if is_id and not _AMOUNT_NAME.search(words) else NUMBER


def _words(name: str) -> str:
    return _WORD_BREAK.sub(" ", name).lower().strip()


def _has_name_of_codes(words: str) -> bool:
    is_named_so = _PORT_NAME.search(words) or _CODE_NAME.search(words) or _ADDRESS_NAME.search(words)
    return bool(is_named_so) and not _AMOUNT_NAME.search(words)


def _are_times(words: str, values: Floats, are_whole: bool) -> bool:
    """`values` are the positive ones, since 0 and -1 often stand for an unknown time."""
    if not len(values) or _AMOUNT_NAME.search(words):
        return False
    is_compact_date = are_compact_dates(values)
    if _TIME_NAME.search(words):
        return bool((is_compact_date | are_unix_times(values, *_NAMED_TIME_YEARS)).mean() >= _NAMED_TIME_SHARE)
    if not are_whole or len(np.unique(values)) < _MIN_UNNAMED_TIMES:
        return False
    share = max(is_compact_date.mean(), are_unix_times(values, *_UNNAMED_TIME_YEARS).mean())
    return bool(share >= _UNNAMED_TIME_SHARE)


def _differ_beyond_chance(values: Floats, n_columns: int) -> bool:
    """Whether whole numbers all differ, though they lie so close that they would repeat if they measured anything."""
    gaps = np.diff(np.sort(values))
    if not gaps.all():
        return False
    mean_gap = float(np.median(gaps)) / math.log(2)  # of random numbers; the median overlooks jumps between batches
    expected_repeats = len(gaps) / (2 * mean_gap)
    return expected_repeats > _MIN_EXPECTED_REPEATS + math.log(n_columns)


def _useless_sets(profile: Profile, options: ColumnOptions) -> dict[str, str]:
    useless = {}
    for name, items in profile.items.items():
        if profile.extractors or name in options.sets:
            continue
        if not items.n_items:
            useless[name] = reasons.NO_VALUES
        elif max(items.counts.values()) == 1:
            useless[name] = reasons.UNSHARED_ITEMS
    return useless


def _labels(sample: Sample, options: ColumnOptions) -> Categorical:
    labels = sample.text(options.label).as_category()
    return labels.without(unlabelled_marks(labels.levels, options.unlabelled))


def _label_giveaways(profile: Profile, sample: Sample, options: ColumnOptions) -> dict[str, str]:
    """Text that only coarsens or refines the label, and a last feature that is just the label in numbers."""
    labels = _labels(sample, options)
    roles = column_roles(profile, options)
    exempt = {*options.categorical, *profile.codes}.union(*_sequences(profile, roles).values())
    texts = [name for name, role in roles.items() if role == CATEGORY and name not in exempt]
    siblings = label_siblings(labels, {name: sample.text(name).as_category() for name in texts})

    features = [name for name, role in roles.items() if role in FEATURE_ROLES and name not in siblings]
    if len(features) == 1 and roles[features[0]] == NUMBER and features[0] not in options.numeric:
        (name,) = features
        if is_copy_of_label(labels, sample.text(name)):
            siblings[name] = reasons.GIVES_LABEL_AWAY
    return siblings


def _time_format(profile: Profile, sample: Sample, name: str) -> TimeFormat:
    levels = profile.levels[name]
    day_first = is_day_first(tuple(levels.counts))
    seconds = np.concatenate([column_seconds(chunk, name, day_first) for chunk in sample.chunks])
    known = seconds[np.isfinite(seconds)]
    if len(known) / len(seconds) <= 0.5 * levels.n_filled / profile.n_rows:
        raise FedsomError(
            f"Column {name!r} holds no times: {listing(levels.counts, 3) or 'it is blank'}. "
            "--time takes dates such as 2024-01-31, Unix times, or numbers that rise with time."
        )
    return TimeFormat(day_first, float(known.max()))


def _stray_headers(numeric: Profile) -> Iterator[str]:
    """A header among the rows puts one word, and another in each, into every numeric column."""
    n_words = numeric.numbers.words
    usual = float(np.median(n_words)) if len(n_words) else 0.0
    if not 0 < usual <= max(1, _MAX_STRAY_HEADERS * numeric.n_rows):
        return
    words = []
    for at in np.flatnonzero(n_words == usual)[:_MAX_EXAMINED]:
        levels = numeric.levels.get(numeric.names[at])
        texts = levels.counts if levels else ()
        words += [text for text in texts if cells.number(text) == cells.WORD][:1]
    if len(set(words)) == len(words) and (n_words == usual).mean() > 0.8 and len(n_words) > 1:
        rows = "One row holds" if usual == 1 else f"{usual:,.0f} rows hold"
        examples = f", such as {listing(words, 3)}" if words else ""
        yield f"{rows} words in the numeric columns{examples}. If that is a stray header, move it to the top."


def _sequences(profile: Profile, roles: dict[str, str]) -> dict[str, list[str]]:
    """Numbered categories that share many values, as a program's first, second and third call do, by their stem."""
    by_stem: dict[str, list[str]] = {}
    for name, role in roles.items():
        if role == CATEGORY and name[-1].isdigit() and name in profile.levels:
            by_stem.setdefault(name.rstrip("0123456789"), []).append(name)
    sequences = {}
    for stem, names in by_stem.items():
        values = [set(profile.levels[name].counts) for name in names]
        n_values = len(set().union(*values))
        if n_values > _MAX_SCALE_POINTS and sum(map(len, values)) > 2 * n_values:
            sequences[stem] = names
    return sequences


def _leaks(numeric: Profile, sample: Sample, options: ColumnOptions) -> Iterator[str]:
    names = numeric.commonest(_LEAK_COLUMNS).names
    leaks = leaking_numbers(_labels(sample, options), sample.numbers(names))
    predicting = [names[at] for at in leaks.predicting]
    following = [names[at] for at in leaks.following]
    if predicting:
        yield f"These columns each predict the label alone: {listing(predicting)}. If they come from it, --drop them."
    if following:
        yield f"These columns follow from the label: {listing(following)}. If they were made from it, --drop them."
