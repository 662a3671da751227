"""`tune`: a search for the encoder, and then for the map."""

import math
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from time import monotonic
from typing import Any

from fedsom.atlas.config import OPTIONS
from fedsom.atlas.estimator import Atlas
from fedsom.base import archive
from fedsom.base.errors import FedsomError, check_choice, check_count, import_extra, suggestion
from fedsom.base.files import PathLike
from fedsom.base.progress import log
from fedsom.encoders.registry import encoder_names
from fedsom.fitting.options import table_of_images
from fedsom.tuning.holdout import MIN_ROWS, hold_out
from fedsom.tuning.objectives import OBJECTIVES, Objective
from fedsom.tuning.trials import Journal, Tuning

TRIALS, SAMPLE = 40, 6000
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
    encoders = list(encoder) if isinstance(encoder, list | tuple) and encoder else [encoder]
    encoders = ["none" if name is None else name for name in encoders]
    _check(objective, encoders, trials, minutes, sample, options)
    import_extra("optuna", "tune")
    from fedsom.tuning.search import Search

    atlas = Atlas(**options)
    fixed, source = atlas.fit_options(), table_of_images(table, atlas.image_shape).with_roles(label=y, site=sites)
    holdout = hold_out(source, fixed, sample, with_labels=objective != "neighbors")
    given = {name: value for name, value in options.items() if value is not None}
    search = Search(Objective(objective, holdout, fixed.n_clusters), fixed, given, encoders)
    record = Journal.open(journal, search.terms())
    if record.trials:
        log.info(f"Going on from the {len(record.trials):,} trials in {journal}.")

    most = trials or (TRIALS if minutes is None else math.inf)
    seconds = math.inf if minutes is None else 60 * minutes
    while len(done := record.trials) < most and (not done or monotonic() - started < seconds):
        n_encoders = sum(not trial.map_params for trial in done)
        encoder_next = n_encoders < _ENCODER_SHARE * most and monotonic() - started < _ENCODER_SHARE * seconds
        planned = search.next_trial(done, encoder_next)
        if planned is None:
            log.info("There is nothing left to try.")
            break
        trial = search.run(planned, must_work=not done)
        record = replace(record, trials=(*done, trial))
        if journal is not None:
            archive.save(record, journal)
        outcome = f"{trial.merit[bool(trial.map_params)]:.3f}" if trial.error is None else "failed"
        log.info(f"Trial {len(record.trials)}: {outcome}  {trial}  {trial.error or ''}".rstrip())
        if callback is not None:
            callback(search.result(record.trials))
    return search.result(record.trials)


def _check(
    objective: str, encoders: list[str], trials: int | None, minutes: float | None, sample: int, options: dict[str, Any]
) -> None:
    check_choice("objective", objective, OBJECTIVES)
    check_count("The number of trials", 1 if trials is None else trials)
    check_count("The sample", sample, low=MIN_ROWS)
    if minutes is not None and not (isinstance(minutes, Real) and 0 < minutes < math.inf):
        raise FedsomError(f"The time limit must be a number of minutes above 0; got {minutes!r}.")
    for name in encoders:
        check_choice("encoder", name, ("auto", *encoder_names()))
    if "spml" in encoders and objective == "neighbors":
        raise FedsomError("SPML learns from labels, which this objective leaves out. Use --objective nmi.")
    if unknown := sorted(options.keys() - OPTIONS.keys()):
        raise FedsomError(f"tune has no option {unknown[0]!r}. {suggestion(unknown[0], OPTIONS)}")
