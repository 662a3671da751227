"""All that is learnt from the reference rows in order to judge new ones."""

from dataclasses import dataclass

from fedsom.verdicts.holdout import HoldoutMetrics
from fedsom.verdicts.novelty import Calibration


@dataclass(frozen=True)
class VerdictModel:
    calibration: Calibration
    metrics: HoldoutMetrics | None  # None without labels
