"""`tune`: a search for the encoder, and then for the map."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from time import monotonic
from typing import TYPE_CHECKING, Any

from fedsom.atlas.config import OPTIONS, with_one_min_count
from fedsom.atlas.estimator import Atlas
from fedsom.base import archive
from fedsom.base.errors import FedsomError, check_choice, check_count, import_extra, suggestion
from fedsom.base.files import PathLike
from fedsom.base.progress import log
from fedsom.encoders.registry import encoder_entry, encoder_names
from fedsom.fitting.options import table_of_images
from fedsom.tuning.holdout import MIN_ROWS, hold_out
from fedsom.tuning.objectives import OBJECTIVES, Objective
from fedsom.tuning.trials import Journal, Trial, Tuning

if TYPE_CHECKING:
    from fedsom.tuning.search import Search

TRIALS = 40  # enough for each encoder's defaults, some options of the best, and a dozen maps
SAMPLE = 6000  # distinct rows; a trial then takes seconds with any encoder
_ENCODER_SHARE = 0.7  # of the trials, and of the time


def tune(
    table: Any,
    y: Any = None,
    sites: Any = None,
    *,
    objective: str = "neighbors",
    encoder: Any = "auto",
    trials: int | None = None,
    minutes: float | None = None,
    sample: int = SAMPLE,
    journal: PathLike | None = None,
    callback: Callable[[Tuning], object] | None = None,
    **options: Any,
) -> Tuning:
    """Find options of `Atlas` that suit a table, with Optuna's TPE. Needs the extra `tune`.

    The first trial is what `fit` does by default, so the result never scores less than that.

    Parameters
    ----------
    table, y, sites : as for `Atlas.fit`.
    objective : "neighbors" uses no labels: it asks that held-out rows share a cluster with their nearest neighbours.
        "nmi" is the held-out NMI of the map's clusters. "hdbscan" judges encoders as the paper does, by the NMI of
        HDBSCAN's clusters, and then maps by "nmi".
    encoder : the name of the encoder to try, or a list of names. "auto" tries all that use no labels.
    trials : how many in all, those in `journal` included. The default is 40, or no limit if `minutes` is given.
    minutes : no trial starts after this long.
    sample : the most distinct rows to use. Two thirds are fitted and the rest are scored.
    journal : a file that keeps each trial as it ends. If it exists, the search goes on from there.
    callback : is given the result so far, after each trial.
    options : `shape`, `n_clusters`, `n_sites`, `map_options` or any other that a config file can hold. They stay as
        they are given.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> tuning = tune(load_wine().data, encoder="pca", trials=5)
    >>> tuning.score >= tuning.default_score
    True
    >>> atlas = Atlas(**tuning.options).fit(load_wine().data)
    """
    started = monotonic()
    encoders = _encoder_list(encoder)
    _check_search(objective, encoders, sample, options)
    budget = _Budget.of(trials, minutes, started)
    import_extra("optuna", "tune")
    from fedsom.tuning.search import Search

    given = with_one_min_count({name: value for name, value in options.items() if value is not None})
    fixed = Atlas(**options).fit_options()
    source = table_of_images(table, fixed.image_shape).with_roles(label=y, site=sites)
    holdout = hold_out(source, fixed, sample, with_labels=objective != "neighbors")
    search = Search(Objective(objective, holdout, fixed.n_clusters), fixed, given, encoders)
    return _run_trials(search, budget, journal, callback)


@dataclass(frozen=True)
class _Budget:
    """How many trials may run, and for how long. Either may be infinite."""

    max_trials: float
    max_seconds: float
    started: float

    @classmethod
    def of(cls, trials: int | None, minutes: float | None, started: float) -> "_Budget":
        if trials is not None:
            check_count("The number of trials", trials)
        if minutes is None:
            return cls(trials or TRIALS, math.inf, started)
        if not (isinstance(minutes, Real) and 0 < minutes < math.inf):
            raise FedsomError(f"The time limit must be a number of minutes above 0; got {minutes!r}.")
        return cls(trials or math.inf, 60 * minutes, started)

    def allows(self, n_trials: int, share: float = 1.0) -> bool:
        """Whether this many trials, and the time so far, leave something of that share of the budget."""
        seconds = monotonic() - self.started
        return n_trials < share * self.max_trials and seconds < share * self.max_seconds


def _run_trials(
    search: "Search", budget: _Budget, path: PathLike | None, callback: Callable[[Tuning], object] | None
) -> Tuning:
    """Go on from the journal at `path` until the budget is spent. The first trial runs whatever the time."""
    journal = Journal.open(path, search.terms())
    if journal.trials:
        log.info(f"Going on from the {len(journal.trials):,} trials in {path}.")
    while not journal.trials or budget.allows(len(journal.trials)):
        done = journal.trials
        n_encoder_trials = sum(not trial.map_params for trial in done)
        planned = search.next_trial(done, encoder_next=budget.allows(n_encoder_trials, _ENCODER_SHARE))
        if planned is None:
            log.info("There is nothing left to try.")
            break
        trial = search.run(planned, must_work=not done)
        journal = replace(journal, trials=(*done, trial))
        if path is not None:
            archive.save(journal, path)
        _log_trial(len(journal.trials), trial)
        if callback is not None:
            callback(search.result(journal.trials))
    return search.result(journal.trials)


def _log_trial(number: int, trial: Trial) -> None:
    if trial.error is not None:
        log.info(f"Trial {number}: failed  {trial}  {trial.error}")
        return
    score = trial.merit.of_map if trial.map_params else trial.merit.of_encoding
    log.info(f"Trial {number}: {score:.3f}  {trial}")


def _encoder_list(encoder: Any) -> list[str]:
    """From one name or several. None stands for "none"."""
    names = list(encoder) if isinstance(encoder, list | tuple) and encoder else [encoder]
    return ["none" if name is None else name for name in names]


def _check_search(objective: str, encoders: list[str], sample: int, options: dict[str, Any]) -> None:
    check_choice("objective", objective, OBJECTIVES)
    check_count("The sample", sample, low=MIN_ROWS)
    for name in encoders:
        check_choice("encoder", name, ("auto", *encoder_names()))
        if name != "auto" and encoder_entry(name).uses_labels and objective == "neighbors":
            raise FedsomError(
                f"The encoder {name} learns from labels, which this objective leaves out. Use --objective nmi."
            )
    unknown = sorted(options.keys() - OPTIONS.keys())
    if unknown:
        raise FedsomError(f"tune has no option {unknown[0]!r}. {suggestion(unknown[0], OPTIONS)}")
