"""The last stage of a fit: learning to judge new rows by the reference rows."""

from dataclasses import replace

from fedsom.base.progress import progress
from fedsom.model.state import AtlasState
from fedsom.verdicts.holdout import calibrate
from fedsom.verdicts.model import VerdictModel


def with_verdicts(state: AtlasState) -> AtlasState:
    """The state with a verdict model, which is learnt now if it holds rows and has none."""
    if state.reference is None or state.verdicts is not None:
        return state
    with progress("Testing on held-out rows"):
        calibration, metrics = calibrate(state.reference.rows[:], state.reference.row_labels)
    return replace(state, verdicts=VerdictModel(calibration, metrics))


def with_updated_verdicts(before: AtlasState, after: AtlasState) -> AtlasState:
    """`after`, with verdicts that follow what `add`, `label` or `remove` did to the rows of `before`."""
    if after.reference is before.reference:
        return after
    return with_verdicts(replace(after, verdicts=None))
