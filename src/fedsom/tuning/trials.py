"""The record of a search: its trials, the file that keeps them, and the result."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from fedsom.atlas.config import write_config
from fedsom.base import archive
from fedsom.base.display import Printable, aligned
from fedsom.base.errors import FedsomError
from fedsom.base.files import PathLike

Params = dict[str, bool | int | float | str]

_SHOWN = 5  # the best trials, in the printed result


class Encoding(NamedTuple):
    """All of a trial that decides how rows are encoded."""

    encoder: str
    params: Params


class Merit(NamedTuple):
    """What ranks trials: first the score of the encoding, and then that of the map."""

    of_encoding: float
    of_map: float


_FAILED = Merit(-1.0, -1.0)  # below any score


@dataclass(frozen=True)
class Trial:
    """One choice of encoder and map and, once it has run, its scores."""

    encoder: str
    encoder_params: Params  # none for the encoder's defaults
    map_params: Params  # none for the default map
    score: float | None = None  # of the map's clusters; None if the trial failed
    hdbscan_score: float | None = None  # of the encoding, under that objective
    topographic_error: float | None = None
    seconds: float = 0.0
    error: str | None = None

    @property
    def encoding(self) -> Encoding:
        return Encoding(self.encoder, self.encoder_params)

    @property
    def merit(self) -> Merit:
        """Unless HDBSCAN judges it, an encoding is as good as its map."""
        if self.score is None:
            return _FAILED
        if self.hdbscan_score is None:
            return Merit(self.score, self.score)
        return Merit(self.hdbscan_score, self.score)

    def __str__(self) -> str:
        text = self.encoder
        if self.encoder_params:
            text += f" ({_params_text(self.encoder_params)})"
        if self.map_params:
            text += f", map ({_params_text(self.map_params)})"
        return text


def _params_text(params: Params) -> str:
    return ", ".join(f"{name}={value}" for name, value in params.items())


@dataclass(frozen=True)
class Journal:
    """The trials so far. It holds options and scores, and nothing of any row."""

    terms: dict[str, str]  # all that two scores must have in common to be compared
    trials: tuple[Trial, ...] = ()

    @classmethod
    def open(cls, path: PathLike | None, terms: dict[str, str]) -> Self:
        """The journal at `path`, which must have these terms, or an empty one."""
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
        """A table of the best trials and the first, and then the summary."""
        shown = sorted(range(len(self.trials)), key=lambda at: self.trials[at].merit, reverse=True)[:_SHOWN]
        if 0 not in shown:
            shown.append(0)
        by_hdbscan = self.objective == "hdbscan"
        score_names = ("HDBSCAN", "map") if by_hdbscan else ("score",)
        rows = []
        for position in shown:
            trial = self.trials[position]
            if trial.score is None:
                continue
            scores = (trial.hdbscan_score, trial.score) if by_hdbscan else (trial.score,)
            figures = [f"{figure:.3f}" for figure in (*scores, trial.topographic_error)]
            rows.append((position + 1, *figures, trial))
        table = aligned(("trial", *score_names, "topographic error", "options"), rows)
        return "\n".join([table, *self._summary()])
