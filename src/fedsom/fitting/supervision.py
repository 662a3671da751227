"""Which labels an encoder learns from."""

from fedsom.tables.categorical import Categorical


def without_unlabelled_mark(labels: Categorical) -> Categorical:
    """As in scikit-learn, -1 means "no label", unless it is one of only two classes."""
    return labels.mapped(lambda label: None if label == "-1" else label) if len(labels.levels) > 2 else labels
