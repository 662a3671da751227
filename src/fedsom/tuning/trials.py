"""The record of a search: its trials, the file that keeps them, and the result."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from fedsom.atlas.config import write_config
from fedsom.base import archive
from fedsom.base.display import Printable, aligned
from fedsom.base.errors import FedsomError
from fedsom.base.files import PathLike

Params = dict[str, bool | int | float | str]

_SHOWN = 5


@dataclass(frozen=True)
class Trial:
    encoder: str
    encoder_params: Params  # none for the encoder's defaults
    map_params: Params  # none for the default map
    score: float | None = None  # of the map's clusters; None if the trial failed
    hdbscan_score: float | None = None  # of the encoding, under that objective
    topographic_error: float | None = None
    seconds: float = 0.0
    error: str | None = None

    @property
    def encoding(self) -> tuple[str, Params]:
        return self.encoder, self.encoder_params

    @property
    def merit(self) -> tuple[float, float]:
        """What ranks encodings, and then what ranks the maps of one encoding."""
        if self.score is None:
            return -1.0, -1.0
        return self.score if self.hdbscan_score is None else self.hdbscan_score, self.score

    def __str__(self) -> str:
        encoder, own_map = (", ".join(f"{k}={v}" for k, v in p.items()) for p in (self.encoder_params, self.map_params))
        return self.encoder + (f" ({encoder})" if encoder else "") + (f", map ({own_map})" if own_map else "")


@dataclass(frozen=True)
class Journal:
    """The trials so far. It holds options and scores, and nothing of any row."""

    terms: dict[str, str]  # all that two scores must have in common to be compared
    trials: tuple[Trial, ...] = ()

    @classmethod
    def open(cls, path: PathLike | None, terms: dict[str, str]) -> Self:
        if path is None or not Path(path).exists():
            return cls(terms)
        remedy = "To start afresh, delete it or choose another name for the output."
        try:
            journal = archive.load(cls, path)
        except FedsomError as error:
            raise FedsomError(f"{error} {remedy}") from error
        for name, value in terms.items():
            if journal.terms.get(name) != value:
                raise FedsomError(
                    f"{path} holds a search that cannot go on here, because of a change in {name}: "
                    f"{journal.terms.get(name)} then, {value} now. {remedy}"
                )
        return journal


@dataclass(frozen=True, repr=False)
class Tuning(Printable):
    """What `tune` found. `Atlas(**tuning.options)` is the best trial, ready to be fitted to the whole table."""

    options: dict[str, Any]
    score: float
    default_score: float
    objective: str
    measure: str  # the objective in words
    used_labels: bool
    n_fitted: int  # distinct rows
    n_scored: int
    best: int  # its position in `trials`
    trials: tuple[Trial, ...]

    def save(self, path: PathLike) -> None:
        """Write the TOML file that `fedsom fit --config` reads."""
        write_config(self.options, path, ["Written by fedsom tune, for fedsom fit --config.", *self._summary()])

    def _summary(self) -> list[str]:
        labels = "Labels were used, so judge the result on other rows." if self.used_labels else "No labels were used."
        return [
            f"Best of {len(self.trials):,} trials: {self.score:.3f}. The defaults: {self.default_score:.3f}.",
            f"Score: {self.measure}.",
            f"Trials were fitted to {self.n_fitted:,} distinct rows and scored on {self.n_scored:,} others. {labels}",
        ]

    def __str__(self) -> str:
        ranked = sorted(range(len(self.trials)), key=lambda at: self.trials[at].merit, reverse=True)
        shown = [(at, self.trials[at]) for at in dict.fromkeys([*ranked[:_SHOWN], 0])]
        by_hdbscan = self.trials[0].hdbscan_score is not None
        header = ("trial", *(("HDBSCAN", "map") if by_hdbscan else ("score",)), "topographic error", "options")
        rows = [
            (at + 1, *(f"{value:.3f}" for value in (*trial.merit[not by_hdbscan :], trial.topographic_error)), trial)
            for at, trial in shown
            if trial.score is not None
        ]
        return "\n".join([aligned(header, rows), *self._summary()])
