"""Choosing and running one trial. The choice depends only on the trials so far, so a resumed search is the same."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from optuna.distributions import CategoricalDistribution

import fedsom
from fedsom.atlas.estimator import Atlas
from fedsom.base.errors import FedsomError, import_extra
from fedsom.fitting.encoding import encoder_name
from fedsom.fitting.options import FitOptions
from fedsom.tuning.holdout import Encoded
from fedsom.tuning.objectives import Objective
from fedsom.tuning.search_space import encoder_ranges, map_choices, map_ranges, propose, usual_encoders
from fedsom.tuning.trials import Params, Trial, Tuning

_ATTEMPTS = 20  # at a point that has not been tried


class Search:
    """`given` is the options that the user has fixed, and `fixed` their recipe."""

    def __init__(self, objective: Objective, fixed: FitOptions, given: dict[str, Any], encoders: list[str]) -> None:
        self.objective, self.holdout, self.fixed, self.given = objective, objective.holdout, fixed, given
        self.encoders = self._encoders(encoders)
        self._last: tuple[tuple[str, Params], Encoded, float | None] | None = None

    def terms(self) -> dict[str, str]:
        holdout = self.holdout
        return {
            "the objective": self.objective.name,
            "the seed": str(self.fixed.seed),
            "the fixed options": str(dict(sorted(self.given.items()))),
            "the data": f"{holdout.n_rows:,} rows of {holdout.schema.width:,} features with digest {holdout.digest}",
            "the sample": f"{holdout.fitted.rows.shape[0] + holdout.scored.rows.shape[0]:,} rows",
            "the encoders": ", ".join(self.encoders),
            "the version of fedsom": fedsom.__version__,
        }

    def next_trial(self, done: Sequence[Trial], encoder_next: bool) -> Trial | None:
        """Each encoder at its defaults, then others of their options, then maps on the best encoding."""
        untried = [name for name in self.encoders if all(trial.encoder != name for trial in done)]
        if untried and (encoder_next or not done):
            return Trial(untried[0], {}, {})
        tried = [(trial.encoding, trial.map_params) for trial in done]
        for stage in (self._next_encoder, self._next_map)[:: 1 if encoder_next else -1]:
            for seed in np.random.default_rng([self.fixed.seed, len(done)]).integers(2**31, size=_ATTEMPTS).tolist():
                trial = stage(done, seed)
                if trial is not None and (trial.encoding, trial.map_params) not in tried:
                    return trial
        return None

    def run(self, trial: Trial, must_work: bool) -> Trial:
        """Options that do not suit the table fail their own trial, and the search goes on."""
        started = time.perf_counter()
        try:
            recipe = replace(Atlas(**self._options(trial)).fit_options(), seed=self.fixed.seed)
            if self._last is None or self._last[0] != trial.encoding:
                encoded = self.holdout.encode(recipe)
                self._last = trial.encoding, encoded, self.objective.of_encoding(encoded)
            _, encoded, hdbscan_score = self._last
            mapped = self.holdout.map(encoded, recipe)
            trial = replace(trial, score=self.objective.of_map(mapped), hdbscan_score=hdbscan_score)
            trial = replace(trial, topographic_error=mapped.topographic_error)
        except FedsomError as error:
            if must_work:
                raise
            trial = replace(trial, error=str(error))
        return replace(trial, seconds=time.perf_counter() - started)

    def result(self, done: tuple[Trial, ...]) -> Tuning:
        best, objective = _best(done), self.objective
        return Tuning(
            options=self._options(best),
            score=best.merit[0],
            default_score=done[0].merit[0],
            objective=objective.name,
            measure=str(objective),
            used_labels=objective.name != "neighbors",
            n_fitted=self.holdout.fitted.rows.shape[0],
            n_scored=self.holdout.scored.rows.shape[0],
            best=done.index(best),
            trials=done,
        )

    def _encoders(self, wanted: list[str]) -> list[str]:
        """What `fit` would pick comes first."""
        if "neural" in wanted:
            import_extra("torch", "neural")
        if len(wanted) > 1 and self.fixed.encoder_options:
            raise FedsomError("encoder_options belong to one encoder. Name that one alone.")
        if len(wanted) == 1 and wanted != ["auto"]:
            return wanted
        default = encoder_name(self.holdout.schema, self.holdout.n_rows, self.fixed)
        if self.fixed.encoder_options:
            return [default]
        names = [name for name in wanted if name != "auto"] + (usual_encoders(self.holdout) if "auto" in wanted else [])
        if "image" in names and not self.holdout.schema.image_shape:
            raise FedsomError("The image encoder needs the shape of the images, such as --image-shape 28x28.")
        return sorted(dict.fromkeys(names), key=lambda name: name != default)

    def _next_encoder(self, done: Sequence[Trial], seed: int) -> Trial | None:
        ranges = {name: encoder_ranges(name, self.holdout, self.fixed) for name in self.encoders}
        names = [name for name in ranges if ranges[name]]
        if not names:
            return None
        done = [trial for trial in done if trial.encoder in names and not trial.map_params]
        by_name: list[tuple[Params, float]] = [({"encoder": trial.encoder}, trial.merit[0]) for trial in done]
        name = str(propose({"encoder": CategoricalDistribution(names)}, by_name, seed)["encoder"])
        history = [(trial.encoder_params, trial.merit[0]) for trial in done if trial.encoder == name]
        return Trial(name, propose(ranges[name], history, seed), {})

    def _next_map(self, done: Sequence[Trial], seed: int) -> Trial:
        encoding = _best(done).encoding
        history = [(trial.map_params, trial.merit[1]) for trial in done if trial.encoding == encoding]
        return Trial(*encoding, propose(map_ranges(self.holdout, self.fixed), history, seed))

    def _options(self, trial: Trial) -> dict[str, Any]:
        options = {"encoder": trial.encoder} | self.given | map_choices(trial.map_params, self.holdout, self.fixed)
        if trial.encoder_params:
            options["encoder_options"] = self.fixed.encoder_options | trial.encoder_params
        if self.objective.name != "neighbors":
            options["n_clusters"] = self.objective.counts[0]
        return options | ({"random_state": self.fixed.seed} if "random_state" in options else {})


def _best(done: Sequence[Trial]) -> Trial:
    """Of equals, the earliest."""
    return max(done, key=lambda trial: trial.merit)
