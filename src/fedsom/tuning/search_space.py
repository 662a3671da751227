"""What `tune` may change, and how Optuna's TPE picks the next values."""

import importlib.util
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from fedsom.base.progress import log
from fedsom.encoders.interface import FloatRange, IntRange, OneOf, SearchSpace
from fedsom.encoders.registry import encoder_entry, encoder_names
from fedsom.federation.simulation import site_options
from fedsom.fitting.options import FitOptions
from fedsom.som.nodemap import METRICS
from fedsom.tables.schema import Schema
from fedsom.tuning.holdout import Holdout
from fedsom.tuning.trials import Params

_RANDOM_STARTS = 4  # in each search space, before TPE has enough to go on


def usual_encoders(schema: Schema) -> list[str]:
    """Those that suit this kind of table, use no labels, and are installed."""
    names = []
    for name in encoder_names():
        entry = encoder_entry(name)
        if entry.uses_labels or entry.needs_images != bool(schema.image_shape):
            continue
        if entry.needs_module is None or importlib.util.find_spec(entry.needs_module) is not None:
            names.append(name)
        else:
            log.info(
                f"The {name} encoder is left out: it needs {entry.needs_module}. "
                f'To include it, run: pip install ".[{name}]"'
            )
    return names


def encoder_space(name: str, schema: Schema, fixed: FitOptions) -> SearchSpace:
    """The encoder's options, less those that the user has fixed."""
    return _without(encoder_entry(name).search_space(schema), fixed.encoder_options)


def map_space(holdout: Holdout, fixed: FitOptions) -> SearchSpace:
    """Maps near the default size and smoothness: a score of clusters would not miss the order that makes it a map."""
    shape = fixed.settings(holdout.n_distinct).lattice.shape
    space: SearchSpace = {"metric": OneOf(METRICS), "n_epochs": IntRange(8, 32, step=4)}
    if len(shape) == 2 and not fixed.map_options.get("wrap"):
        space["topology"] = OneOf(("rectangular", "hexagonal"))
    space = _without(space, fixed.map_options)
    if "sigma" not in fixed.map_options:
        space["sigma_factor"] = FloatRange(0.6, 2, step=0.1)
    if fixed.has_automatic_shape:  # even sides, from 2/3 to 3/2 of the automatic one
        space["side"] = IntRange(2 * round(shape[0] / 3), 2 * round(shape[0] * 3 / 4), step=2)
    has_site_maps = holdout.fitted.sites is not None and site_options(fixed).strategy != "exact"
    if has_site_maps and "site_shape" not in fixed.site_options:
        space["site_factor"] = FloatRange(0.5, 2, step=0.25)
    return space


def map_choices(params: Params, holdout: Holdout, fixed: FitOptions) -> dict[str, Any]:
    """Options of `Atlas` from a point in `map_space`. Its factors scale the last sigma and the sites' sides."""
    if not params:
        return {}
    map_options: dict[str, Any] = dict(params)
    side = map_options.pop("side", None)
    sigma_factor = map_options.pop("sigma_factor", None)
    site_factor = map_options.pop("site_factor", None)
    resized = fixed if side is None else replace(fixed, shape=(side, side))
    settings = resized.settings(holdout.n_distinct)
    shape = settings.lattice.shape
    if sigma_factor is not None:
        first_sigma, _ = settings.rates(0)
        last_sigma, _ = settings.rates(1)
        map_options["sigma"] = [round(first_sigma, 2), round(last_sigma * sigma_factor, 2)]
    choices = {"shape": "x".join(map(str, shape)), "map_options": fixed.map_options | map_options}
    if site_factor is not None:
        site_shape = [max(2, round(length * site_factor)) for length in shape]
        choices["site_options"] = fixed.site_options | {"site_shape": site_shape}
    return choices


def propose(space: SearchSpace, history: Sequence[tuple[Params, float]], seed: int) -> Params:
    """The next point, from the points so far and their scores. It keeps no state, so a search can stop anywhere."""
    distributions = {name: _distribution(values) for name, values in space.items()}
    study = _quiet_study(seed)
    for params, score in history:
        if params.keys() == distributions.keys():
            study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, value=score))
    point = study.ask(distributions).params
    # Three digits read well in a config file, and a score cannot tell more apart.
    return {name: float(f"{value:.3g}") if isinstance(value, float) else value for name, value in point.items()}


def _without(space: SearchSpace, fixed: dict[str, Any]) -> SearchSpace:
    return {name: values for name, values in space.items() if name not in fixed}


def _distribution(values: IntRange | FloatRange | OneOf) -> BaseDistribution:
    if isinstance(values, OneOf):
        return CategoricalDistribution(values.choices)
    if isinstance(values, IntRange):
        return IntDistribution(values.low, values.high, log=values.log, step=values.step)
    return FloatDistribution(values.low, values.high, log=values.log, step=values.step)


def _quiet_study(seed: int) -> optuna.Study:
    """A new study, without the line that Optuna would log for each."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_STARTS, seed=seed)
        return optuna.create_study(direction="maximize", sampler=sampler)
    finally:
        optuna.logging.set_verbosity(verbosity)
