"""What `tune` may change, and how Optuna's TPE picks the next values."""

import importlib.util
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.distributions import CategoricalDistribution as OneOf
from optuna.distributions import FloatDistribution as Real
from optuna.distributions import IntDistribution as Whole

from fedsom.base.progress import log
from fedsom.encoders.neural.settings import LOSSES
from fedsom.federation.simulation import site_options
from fedsom.fitting.options import FitOptions
from fedsom.som.nodemap import METRICS
from fedsom.tuning.holdout import Holdout
from fedsom.tuning.trials import Params

Ranges = dict[str, BaseDistribution]

_RANDOM_STARTS = 4  # in each set of ranges, before TPE has enough to go on


def usual_encoders(holdout: Holdout) -> list[str]:
    if holdout.schema.image_shape:
        return ["image"]
    if importlib.util.find_spec("torch") is None:
        log.info('The neural encoder is left out: it needs torch. To include it, run: pip install ".[neural]"')
        return ["none", "pca", "umap"]
    return ["none", "pca", "umap", "neural"]


def encoder_ranges(name: str, holdout: Holdout, fixed: FitOptions) -> Ranges:
    schema = holdout.schema
    axes = Whole(min(2, schema.width), min(128, schema.width), log=True)
    layout = {
        "n_components": Whole(2, 16, log=True),
        "n_neighbors": Whole(5, 60, log=True),
        "min_dist": Real(0, 0.3, step=0.02),
        "repulsion": Real(0.2, 2, step=0.1),
    }
    mixed = {"categorical": OneOf([False, True])} if schema.categories and schema.numbers else {}
    ranges: dict[str, Ranges] = {
        "none": {},
        "pca": {"n_components": axes, "whiten": Real(0, 1, step=0.1)},
        "umap": {**layout, "metric": OneOf(METRICS), **mixed},
        "image": {**layout, "pca_components": Whole(16, 128, log=True)},
        "neural": {
            "n_components": Whole(4, 32, log=True),
            "loss": OneOf(LOSSES),
            "n_neighbors": Whole(3, 30, log=True),
            "learning_rate": Real(0.001, 0.02, log=True),
            "attraction": Real(0.8, 3, step=0.1),
            "perturb_columns": Real(0, 0.3, step=0.05),
        },
        "spml": {"n_components": axes, "structure_weight": Real(0.02, 2, log=True)},
    }
    return {option: span for option, span in ranges[name].items() if option not in fixed.encoder_options}


def map_ranges(holdout: Holdout, fixed: FitOptions) -> Ranges:
    """Near the default size and smoothness: a score of clusters would not miss the order that makes it a map."""
    shape = fixed.settings(holdout.n_distinct).lattice.shape
    ranges: Ranges = {"metric": OneOf(METRICS), "n_epochs": Whole(8, 32, step=4)}
    if len(shape) == 2 and not fixed.map_options.get("wrap"):
        ranges["topology"] = OneOf(["rectangular", "hexagonal"])
    ranges = {option: span for option, span in ranges.items() if option not in fixed.map_options}
    if "sigma" not in fixed.map_options:
        ranges["sigma_factor"] = Real(0.6, 2, step=0.1)
    if isinstance(fixed.shape, str) and fixed.shape == "auto":
        ranges["side"] = Whole(2 * round(shape[0] / 3), 2 * round(shape[0] * 3 / 4), step=2)
    has_site_maps = holdout.fitted.sites is not None and site_options(fixed).strategy != "exact"
    if has_site_maps and "site_shape" not in fixed.site_options:
        ranges["site_factor"] = Real(0.5, 2, step=0.25)
    return ranges


def map_choices(params: Params, holdout: Holdout, fixed: FitOptions) -> dict[str, Any]:
    """Options of `Atlas` from a point in `map_ranges`. Its factors scale the last sigma and the sides."""
    if not params:
        return {}
    options: dict[str, Any] = dict(params)
    side, sigma_factor, site_factor = (options.pop(name, None) for name in ("side", "sigma_factor", "site_factor"))
    settings = (replace(fixed, shape=(side, side)) if side else fixed).settings(holdout.n_distinct)
    shape = settings.lattice.shape
    if sigma_factor:
        options["sigma"] = [round(settings.rates(0)[0], 2), round(settings.rates(1)[0] * sigma_factor, 2)]
    choices = {"shape": "x".join(map(str, shape)), "map_options": fixed.map_options | options}
    if site_factor:
        choices["site_options"] = fixed.site_options | {"site_shape": [max(2, round(n * site_factor)) for n in shape]}
    return choices


def propose(ranges: Ranges, history: Sequence[tuple[Params, float]], seed: int) -> Params:
    """The next point, from the points so far and their scores. It keeps no state, so a search can stop anywhere."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_STARTS, seed=seed)
        study = optuna.create_study(direction="maximize", sampler=sampler)
    finally:
        optuna.logging.set_verbosity(verbosity)
    for params, score in history:
        if params.keys() == ranges.keys():
            study.add_trial(optuna.trial.create_trial(params=params, distributions=ranges, value=score))
    point = study.ask(ranges).params
    return {name: float(f"{value:.3g}") if isinstance(value, float) else value for name, value in point.items()}
