"""Why a column is no feature. Each reason completes the sentence "It ..."."""

from collections.abc import Iterator

from fedsom.base.errors import listing

ADDRESSES = "holds addresses"
ANNOTATION = "is an annotation"
DATES = "holds dates"
DROPPED = "was dropped"
GIVES_LABEL_AWAY = "gives the label away"
IDENTIFIER = "names rows rather than describes them"
LABEL_SIBLING = "is a sibling of the label"
NOT_KEPT = "was not kept"
NO_VALUES = "has no values"
PASSING_PORTS = "holds ports that seldom repeat"
ROW_NUMBER = "numbers the rows"
TIMES = "holds times"
TOO_LARGE = "holds only infinite or huge numbers"
UNSHARED_ITEMS = "holds items that no two rows share"
UNSTATED = "is not stated by every extractor"

_SELF_EVIDENT = (DROPPED, NOT_KEPT, ANNOTATION)
_OVERRIDES = {
    ADDRESSES: "--categorical",
    PASSING_PORTS: "--numeric or --categorical",
    TIMES: "--numeric",
    UNSHARED_ITEMS: "--sets",
}


def left_out_lines(left_out: dict[str, str]) -> Iterator[str]:
    """A line for each reason that the user does not know already, with its columns."""
    columns_by_reason: dict[str, list[str]] = {}
    for name, reason in left_out.items():
        if reason not in _SELF_EVIDENT:
            columns_by_reason.setdefault(reason, []).append(name)
    for reason, names in columns_by_reason.items():
        subject = "it" if len(names) == 1 else "each"
        override = f" To make it a feature: {_OVERRIDES[reason]}." if reason in _OVERRIDES else ""
        yield f"Left out {listing(names)}: {subject} {reason}.{override}"
