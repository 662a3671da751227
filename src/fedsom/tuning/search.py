"""Choosing and running one trial. The choice depends only on the trials so far, so a resumed search is the same."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

import fedsom
from fedsom.atlas.estimator import Atlas
from fedsom.base.errors import FedsomError, import_extra
from fedsom.encoders.interface import OneOf
from fedsom.encoders.registry import encoder_entry
from fedsom.fitting.encoding import check_images, encoder_name
from fedsom.fitting.options import FitOptions
from fedsom.tuning.holdout import Encoded
from fedsom.tuning.objectives import Objective
from fedsom.tuning.search_space import encoder_space, map_choices, map_space, propose, usual_encoders
from fedsom.tuning.trials import Encoding, Params, Trial, Tuning

_ATTEMPTS = 20  # at a point that has not been tried; after so many repeats, the space counts as exhausted


class _ScoredEncoding(NamedTuple):
    encoding: Encoding
    encoded: Encoded
    hdbscan_score: float | None


class Search:
    """The trials of one table. `given` is the options that the user has fixed, and `fixed` the same once checked."""

    def __init__(self, objective: Objective, fixed: FitOptions, given: dict[str, Any], encoders: list[str]) -> None:
        self.objective = objective
        self.holdout = objective.holdout
        self.fixed = fixed
        self.given = given
        self.encoders = self._encoders_to_try(encoders)
        self._latest: _ScoredEncoding | None = None  # all trials of maps share one encoding

    def terms(self) -> dict[str, str]:
        """All that two scores must have in common to be compared."""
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
        """Each encoder at its defaults, then others of their options, then maps on the best encoding.

        A stage with nothing left to try gives way to the other. None if both are exhausted.
        """
        tried_encoders = {trial.encoder for trial in done}
        untried = [name for name in self.encoders if name not in tried_encoders]
        if untried and (encoder_next or not done):
            return Trial(untried[0], {}, {})
        tried = [(trial.encoding, trial.map_params) for trial in done]
        rng = np.random.default_rng([self.fixed.seed, len(done)])
        seeds = rng.integers(2**31, size=_ATTEMPTS).tolist()
        stages = (self._next_encoder, self._next_map) if encoder_next else (self._next_map, self._next_encoder)
        for stage in stages:
            for seed in seeds:
                trial = stage(done, seed)
                if trial is not None and (trial.encoding, trial.map_params) not in tried:
                    return trial
        return None

    def run(self, trial: Trial, must_work: bool) -> Trial:
        """The trial with its scores. Options that do not suit the table fail their own trial, and no more."""
        started = time.perf_counter()
        try:
            trial = self._score(trial)
        except FedsomError as error:
            if must_work:
                raise
            trial = replace(trial, error=str(error))
        return replace(trial, seconds=time.perf_counter() - started)

    def result(self, done: tuple[Trial, ...]) -> Tuning:
        best = _best(done)
        return Tuning(
            options=self._atlas_options(best),
            score=best.merit.of_encoding,
            default_score=done[0].merit.of_encoding,
            objective=self.objective.name,
            measure=str(self.objective),
            used_labels=self.objective.uses_labels,
            n_fitted=self.holdout.fitted.rows.shape[0],
            n_scored=self.holdout.scored.rows.shape[0],
            best=done.index(best),
            trials=done,
        )

    def _score(self, trial: Trial) -> Trial:
        options = Atlas(**self._atlas_options(trial)).fit_options()
        options = replace(options, seed=self.fixed.seed)
        if self._latest is None or self._latest.encoding != trial.encoding:
            encoded = self.holdout.encode(options)
            self._latest = _ScoredEncoding(trial.encoding, encoded, self.objective.of_encoding(encoded))
        mapped = self.holdout.map(self._latest.encoded, options)
        return replace(
            trial,
            score=self.objective.of_map(mapped),
            hdbscan_score=self._latest.hdbscan_score,
            topographic_error=mapped.topographic_error,
        )

    def _encoders_to_try(self, wanted: list[str]) -> list[str]:
        """The names, with "auto" spelt out. What `fit` would pick comes first."""
        schema = self.holdout.schema
        names = [name for name in wanted if name != "auto"]
        for name in names:
            check_images(name, schema)
            module = encoder_entry(name).needs_module
            if module is not None:
                import_extra(module, name)
        if len(wanted) > 1 and self.fixed.encoder_options:
            raise FedsomError("encoder_options belong to one encoder. Name that one alone.")
        if len(wanted) == 1 and names:
            return names
        default = encoder_name(schema, self.holdout.n_rows, self.fixed)
        if self.fixed.encoder_options:
            return [default]
        if "auto" in wanted:
            names += usual_encoders(schema)
        return sorted(dict.fromkeys(names), key=lambda name: name != default)

    def _next_encoder(self, done: Sequence[Trial], seed: int) -> Trial | None:
        """TPE picks an encoder, and then its options. None if no encoder has any to vary."""
        spaces = {name: encoder_space(name, self.holdout.schema, self.fixed) for name in self.encoders}
        names = [name for name, space in spaces.items() if space]
        if not names:
            return None
        encoder_trials = [trial for trial in done if trial.encoder in names and not trial.map_params]
        name_history: list[tuple[Params, float]] = [
            ({"encoder": trial.encoder}, trial.merit.of_encoding) for trial in encoder_trials
        ]
        choice = propose({"encoder": OneOf(names)}, name_history, seed)
        name = str(choice["encoder"])
        history = [(trial.encoder_params, trial.merit.of_encoding) for trial in encoder_trials if trial.encoder == name]
        return Trial(name, propose(spaces[name], history, seed), {})

    def _next_map(self, done: Sequence[Trial], seed: int) -> Trial:
        """TPE picks a map for the best encoding so far."""
        encoding = _best(done).encoding
        history = [(trial.map_params, trial.merit.of_map) for trial in done if trial.encoding == encoding]
        map_params = propose(map_space(self.holdout, self.fixed), history, seed)
        return Trial(encoding.encoder, encoding.params, map_params)

    def _atlas_options(self, trial: Trial) -> dict[str, Any]:
        """The arguments of `Atlas` that repeat a trial."""
        options = {"encoder": trial.encoder} | self.given | map_choices(trial.map_params, self.holdout, self.fixed)
        if trial.encoder_params:
            options["encoder_options"] = self.fixed.encoder_options | trial.encoder_params
        if self.objective.uses_labels:
            options["n_clusters"] = self.objective.cluster_counts[0]
        if "random_state" in options:  # it may have been given as a generator
            options["random_state"] = self.fixed.seed
        return options


def _best(done: Sequence[Trial]) -> Trial:
    """The trial of the highest merit; of equals, the earliest."""
    return max(done, key=lambda trial: trial.merit)
