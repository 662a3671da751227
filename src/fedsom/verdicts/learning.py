"""Learning a verdict model: grow a namer, try it on held-out rows, and set its thresholds by what they show."""

from dataclasses import replace

import numpy as np

from fedsom.base.matrices import Floats, Indices, Mask
from fedsom.verdicts import thresholds
from fedsom.verdicts.decision import AMBIGUOUS, KNOWN, UNFAMILIAR, Evidence, Limits, decide
from fedsom.verdicts.families import leave_families_out
from fedsom.verdicts.growing import Pool
from fedsom.verdicts.holdout import HoldoutMetrics, share, worst_labels
from fedsom.verdicts.model import MOST_LABEL_NOVELTY, LabelModel, Namer, Thresholds, VerdictModel, labelled_evidence
from fedsom.verdicts.novelty import FALSE_ALARMS, Calibration, NoveltyScale
from fedsom.verdicts.surroundings import Corpus
from fedsom.verdicts.trial import USUAL_LEAVES, Grove, Trial
from fedsom.verdicts.votes import Ballots, Blend, Names

_SUFFICIENT_ACCURACY = 0.99  # of the nearest row alone; the trees then serve only to show doubt
_FEW_LEAVES = 100_000
_MUCH_IN_POOL = 0.3  # of the labelled rows; with less, most trial rows are strangers to all trees
_LEAST_CALIBRATION_ROWS = 10
_LEAST_FAMILY_ROWS = 3
_FAMILY_FOLDS = 12
_LABELS_FOR_RISK_LIMIT = 3  # of two labels one remains, and trees that know one label have no doubt to go by


def learn_verdicts(corpus: Corpus, copies: Indices, times: Floats | None) -> VerdictModel:
    """From the distinct rows, the number of members that each has, and when each was first seen."""
    rng = np.random.default_rng(0)
    trial = Trial.draw(corpus, times, rng)
    calibration = Calibration.of(trial.around.distances[_ordinary(trial, trial.is_uniform)])
    burst_size = 1.0 if trial.hidden is None else float(trial.hidden.sizes[trial.is_uniform].mean())
    if not corpus.is_labelled.any():
        return VerdictModel(calibration, burst_size=burst_size)

    pool = trial.draw_pool(rng)
    leaves = _FEW_LEAVES if _neighbors_suffice(trial) else USUAL_LEAVES
    with_spares = trial.earlier is None and len(pool) > _MUCH_IN_POOL * corpus.label_sizes.sum()
    grove = Grove.grow(pool, trial.keys_of(pool.positions), leaves, with_spares)
    namer, names = _tried_namer(trial, grove)
    scale = _novelty_scale(trial, names, calibration)
    evidence = labelled_evidence(calibration, scale, trial.around, names)
    wrong_labels = _wrong_labels(trial, evidence)
    families = _new_families(trial, grove, namer, calibration, scale, wrong_labels)
    limits = _thresholds(trial, evidence, families, wrong_labels)
    verdicts = decide(evidence, limits.limits(evidence.labels), FALSE_ALARMS)

    if trial.earlier is not None:
        del pool, grove
        namer = _namer_of_all_rows(corpus, namer, leaves, rng)
    labels = LabelModel(namer, scale, limits, _share_biases(trial, evidence, verdicts, copies))
    metrics = _metrics(trial, evidence, verdicts, _family_verdicts(trial, evidence, families, limits), wrong_labels)
    return VerdictModel(calibration, metrics, labels, burst_size)


def _ordinary(trial: Trial, sample: Mask) -> Mask:
    """The rows of a sample that are not a new family, unless too few would remain."""
    ordinary = sample & ~trial.is_of_new_label
    return ordinary if ordinary.sum() >= _LEAST_CALIBRATION_ROWS else sample


def _neighbors_suffice(trial: Trial) -> bool:
    is_right = trial.around.labels[:, 0] == trial.truth
    return bool(is_right[_ordinary(trial, trial.is_scored)].mean() >= _SUFFICIENT_ACCURACY)


def _tried_namer(trial: Trial, grove: Grove) -> tuple[Namer, Names]:
    """The namer with the weights that served the trial rows best, and its names for them."""
    levels = trial.corpus.levels
    voters = None if trial.earlier is not None else grove.strangers_to(trial.keys_of(trial.positions), trial.truth)
    of_trees = grove.whole.votes(trial.rows, np.arange(len(levels)), len(levels), voters=voters)
    ballots = Ballots.of(of_trees, trial.around)
    scored = np.flatnonzero(trial.is_scored & ~trial.is_of_new_label)
    blend = Blend.fit(ballots.take(scored), trial.truth[scored])
    return Namer(levels, grove.kept, blend), blend.name(ballots)


def _namer_of_all_rows(corpus: Corpus, tried: Namer, leaves: int, rng: np.random.Generator) -> Namer:
    pool = Pool.draw(corpus.rows, corpus.labels, len(corpus.levels), rng)
    return replace(tried, forest=Grove.grow(pool, pool.positions, leaves, with_spares=False).kept)


def _novelty_scale(trial: Trial, names: Names, calibration: Calibration) -> NoveltyScale:
    distances = trial.around.label_distances
    ordinary = trial.is_scored & ~trial.is_of_new_label & np.isfinite(distances)
    if ordinary.sum() < _LEAST_CALIBRATION_ROWS:
        return NoveltyScale.by_distance(calibration)
    return NoveltyScale.fit(distances[ordinary], names.doubts[ordinary])


def _familiar(trial: Trial, evidence: Evidence) -> Mask:
    """The scored rows that only their confidence could keep from being known."""
    return trial.is_scored & ~trial.is_of_new_label & (evidence.label_novelty <= MOST_LABEL_NOVELTY)


def _wrong_labels(trial: Trial, evidence: Evidence) -> float:
    familiar = _familiar(trial, evidence)
    return thresholds.wrong_label_share(evidence.confidences[familiar], (evidence.labels == trial.truth)[familiar])


def _new_families(
    trial: Trial, grove: Grove, namer: Namer, calibration: Calibration, scale: NoveltyScale, wrong_labels: float
) -> list[Evidence]:
    """For each of the largest families, the evidence on its rows when the map lacks it."""
    families = []
    for left_out in leave_families_out(trial, grove, namer, wrong_labels > 0):
        evidence = labelled_evidence(calibration, scale, left_out.around, left_out.names)
        labels, sizes = np.unique(left_out.truth, return_counts=True)
        families += [
            evidence.take(np.flatnonzero(left_out.truth == label)) for label in labels[sizes >= _LEAST_FAMILY_ROWS]
        ]
    return families


def _thresholds(trial: Trial, evidence: Evidence, families: list[Evidence], wrong_labels: float) -> Thresholds:
    """One demand after another: precision over all rows, then keeping new families out, then guarding each label."""
    label_sizes = trial.corpus.label_sizes
    familiar = _familiar(trial, evidence)
    is_right = evidence.labels == trial.truth
    most_unlabelled = thresholds.most_unlabelled(
        evidence.unlabelled_shares[trial.is_scored], evidence.unlabelled_shares[trial.is_uniform & (trial.truth < 0)]
    )
    least_confidence = thresholds.least_confidence(evidence.confidences[familiar], is_right[familiar], wrong_labels)
    limits = Limits(least_confidence, most_label_novelty=MOST_LABEL_NOVELTY, most_unlabelled=most_unlabelled)

    most_risks = _most_risks(trial, evidence, families, limits)

    labelled = np.flatnonzero((trial.truth >= 0) & ~trial.is_of_new_label)
    of_labelled = evidence.take(labelled)
    limits = limits._replace(most_risk=most_risks[of_labelled.labels])
    least_backings = thresholds.least_backings(of_labelled, trial.truth[labelled], limits, len(label_sizes))
    return Thresholds(least_confidence, least_backings, most_risks, most_unlabelled)


def _most_risks(trial: Trial, evidence: Evidence, families: list[Evidence], limits: Limits) -> Floats:
    label_sizes = trial.corpus.label_sizes
    ordinary = evidence.take(np.flatnonzero(trial.is_scored & ~trial.is_of_new_label))
    telling_families = families if np.count_nonzero(label_sizes) >= _LABELS_FOR_RISK_LIMIT else []
    return thresholds.most_risks(ordinary, telling_families, limits, label_sizes)


def _family_verdicts(trial: Trial, evidence: Evidence, families: list[Evidence], chosen: Thresholds) -> list[Indices]:
    """Each left-out family's, under a limit on risk that it had no part in choosing."""
    before_risk = Limits(chosen.least_confidence, 0.0, MOST_LABEL_NOVELTY, most_unlabelled=chosen.most_unlabelled)
    n_folds = min(len(families), _FAMILY_FOLDS)
    verdicts = []
    for fold in range(n_folds):
        others = [rows for number, rows in enumerate(families) if number % n_folds != fold]
        blind = replace(chosen, most_risks=_most_risks(trial, evidence, others, before_risk))
        verdicts += [decide(rows, blind.limits(rows.labels), FALSE_ALARMS) for rows in families[fold::n_folds]]
    return verdicts


def _share_biases(trial: Trial, evidence: Evidence, verdicts: Indices, copies: Indices) -> Floats:
    """How much more often each label is given to rows like the map's than it occurs among them.

    A fresh row is a duplicate about as often as a member has a copy, and a duplicate keeps its label.
    """
    n_labels = len(trial.corpus.levels)
    familiar = trial.is_uniform & (verdicts != UNFAMILIAR)
    is_named = familiar & np.isin(verdicts, (KNOWN, AMBIGUOUS)) & (evidence.labels >= 0)
    named = np.bincount(evidence.labels[is_named], minlength=n_labels) / max(familiar.sum(), 1)
    given = np.bincount(trial.truth[trial.is_uniform] + 1, minlength=n_labels + 1)[1:] / trial.is_uniform.sum()
    return np.asarray((named - given) * np.count_nonzero(copies == 1) / copies.sum())


def _metrics(
    trial: Trial,
    evidence: Evidence,
    verdicts: Indices,
    of_families: list[Indices],
    wrong_labels: float,
) -> HoldoutMetrics | None:
    """None if only one row has a label."""
    if trial.corpus.label_sizes.sum() < 2:
        return None
    scored = trial.is_scored
    labelled = trial.truth >= 0
    is_right = evidence.labels == trial.truth
    is_known = verdicts == KNOWN
    return HoldoutMetrics(
        n_rows=int(scored.sum()),
        accuracy=float(is_right[scored].mean()),
        baseline=float(np.bincount(trial.truth[scored]).max() / scored.sum()),
        known_share=float(is_known[scored].mean()),
        known_accuracy=share(is_right[scored & is_known]),
        n_families=len(of_families),
        caught=_mean_share(of_families, UNFAMILIAR),
        called_known=_mean_share(of_families, KNOWN),
        worst_labels=worst_labels(
            trial.truth[labelled], evidence.labels[labelled], verdicts[labelled], trial.corpus.levels
        ),
        wrong_labels=wrong_labels,
        in_bursts=0.0 if trial.hidden is None else float((trial.hidden.sizes[scored] > 1).mean()),
        by_time=trial.earlier is not None,
    )


def _mean_share(verdicts_by_family: list[Indices], verdict: int) -> float | None:
    shares = [(verdicts == verdict).mean() for verdicts in verdicts_by_family]
    return float(np.mean(shares)) if shares else None
