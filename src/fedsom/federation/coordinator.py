"""The coordinator of sites that are online: the steps of the files, and then the rounds that have no file form."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from fedsom import encoders
from fedsom.base.archive import expect, from_bytes, to_bytes
from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Array, Matrix, sample_positions
from fedsom.base.progress import log
from fedsom.encoders.neural.weights import NeuralWeights, average, initial_weights
from fedsom.federation.collecting import Collected, check_once
from fedsom.federation.merge import check_summary, merged_state
from fedsom.federation.messages import MAX_PROFILE_BYTES, SiteProfile, Summary, checked
from fedsom.federation.plan import Plan, plan_for
from fedsom.federation.simulation import site_options
from fedsom.federation.strategies import SummedRows, exact_settings
from fedsom.federation.tasks import AddUp, Descend, Describe, Reply, Request, Summarize, Task
from fedsom.fitting.options import FitOptions
from fedsom.model.pipeline import FeaturePipeline
from fedsom.model.state import AtlasState
from fedsom.som.nodemap import NodeMap
from fedsom.som.rows import LocalRows
from fedsom.som.stats import NodeStats
from fedsom.som.training import train_map

C = TypeVar("C", SiteProfile, Summary, NodeStats, NeuralWeights)

# Sends a request to some addresses. For each that is heard from in time, it gives the reply or the reason for none.
Exchange: TypeAlias = Callable[[bytes, Sequence[str]], Mapping[str, bytes | str]]


@dataclass
class Roster:
    """The sites that are still taking part. One that fails is named and not asked again."""

    exchange: Exchange
    addresses: list[str]
    quorum: int
    names: dict[str, str] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def ask(self, task: Task, kind: type[C], most_bytes: int, check: Callable[[C], object]) -> dict[str, C]:
        """Each site's answer, by its name. `check` raises if an answer does not fit the task."""
        replies, answers = self.exchange(to_bytes(Request(task)), self.addresses), {}
        for address in self.addresses:
            try:
                answer = self._opened(address, replies.get(address, "it did not answer in time"), kind, most_bytes)
                check(answer)
                answers[address] = answer
            except FedsomError as error:
                who = f"Site {self.names[address]!r}" if address in self.names else f"The site at {address}"
                self.failures.append(f"{who} is left out: {str(error)[:400].rstrip('.')}.")
                log.warning(self.failures[-1])
        self.addresses = list(answers)
        check_once([self.names[address] for address in answers], self.addresses)
        if len(answers) < self.quorum:
            raise FedsomError(
                f"{self.quorum:,} sites are needed, but only {len(answers):,} remain. {' '.join(self.failures)} "
                "Mend that, or lower the quorum."
            )
        return dict(sorted(((self.names[address], answer) for address, answer in answers.items()), key=lambda i: i[0]))

    def _opened(self, address: str, data: bytes | str, kind: type[C], most_bytes: int) -> C:
        if isinstance(data, str):
            raise FedsomError(data)
        reply = checked(from_bytes(Reply, data, "its reply", most_bytes + 2**16), "its reply")
        name = self.names.setdefault(address, reply.site)
        if isinstance(reply.content, str):
            raise FedsomError(reply.content)
        if not isinstance(reply.content, kind) or {reply.site, getattr(reply.content, "site", name)} != {name}:
            raise FedsomError("it answered another request, or under another name")
        return reply.content


def coordinate_sites(
    exchange: Exchange, addresses: Sequence[str], options: FitOptions, quorum: int | None = None
) -> AtlasState:
    """The state of a map without rows, from the sites at `addresses`.

    All sites must answer every request, unless `quorum` says how many are enough.
    """
    recipe = replace(options, keep_rows=False)
    strategy, network = site_options(recipe).strategy, _network(recipe) if recipe.encoder == "neural" else None
    is_neural = network is not None
    if strategy == "published":
        raise FedsomError('The weights of a site\'s map can be its rows, so real sites never use "published".')
    if strategy == "exact":
        exact_settings(recipe.settings(1))
    roster = Roster(exchange, list(addresses), quorum or len(addresses))
    needs = ("exact",) * (strategy == "exact") + ("neural",) * is_neural
    profiles = list(roster.ask(Describe(needs), SiteProfile, MAX_PROFILE_BYTES, bool).values())
    plan = plan_for(profiles, replace(recipe, encoder="none", encoder_options={}) if is_neural else recipe)
    check = partial(check_summary, plan, source="its summary")
    summaries = roster.ask(Summarize(plan), Summary, plan.most_summary_bytes, check)
    pipeline = _neural_space(roster, plan, summaries, network) if is_neural else None
    train = partial(_exact_map, roster, plan) if strategy == "exact" else None
    return merged_state(plan, list(summaries.values()), pipeline, train)


def _exact_map(roster: Roster, plan: Plan, pipeline: FeaturePipeline, encoded: Matrix, shared: Collected) -> NodeMap:
    """It starts over the shared means."""

    def ask(weights: Array, metric: str) -> list[NodeStats]:
        def check(stats: NodeStats) -> None:
            expect(stats.sums.shape == weights.shape and np.abs(stats.sums).max() < 1e30, "sane sums for each node")

        size = 8 * (weights.size + 2 * len(weights))
        return list(roster.ask(AddUp(pipeline, weights, metric), NodeStats, size, check).values())

    rows = SummedRows(LocalRows(encoded, shared.counts), ask)
    return train_map(rows, exact_settings(plan.settings), plan.init, plan.seed)


def _network(recipe: FitOptions) -> Any:
    """An unfitted `NeuralEncoder`, checked before any site is asked."""
    try:
        encoder = encoders.NeuralEncoder(**{"random_state": recipe.seed, **recipe.encoder_options})
    except TypeError as error:
        raise FedsomError(f"The encoder's options are wrong: {error}.") from error
    encoder.settings()
    return encoder


def _neural_space(roster: Roster, plan: Plan, summaries: dict[str, Summary], encoder: Any) -> FeaturePipeline:
    """Weights are averaged each round. All sites also train on the shared means, which holds them to one space."""
    schema, means = plan.pipeline.schema, Collected(tuple(summaries.values())).means
    settings = encoder.settings()
    settings = replace(settings, min_count=max(settings.min_count, *(one.min_count for one in summaries.values())))
    landmarks = means[sample_positions(means.shape[0], encoder.n_landmarks, np.random.default_rng(plan.seed))]
    weights = initial_weights(settings, schema.width, tuple(schema.category_ranges.values()), landmarks=landmarks)
    inputs, size = to_bytes(weights.model.inputs), len(to_bytes(weights))

    def check(own: NeuralWeights) -> None:
        expect(own.model.settings == settings and to_bytes(own.model.inputs) == inputs, "the network that it was sent")

    for number in range(settings.n_rounds):
        trained = roster.ask(Descend(schema, weights, landmarks, number), NeuralWeights, 2 * size, check)
        weights = average(list(trained.values()), [summaries[site].counts.sum() for site in trained])
    return FeaturePipeline(schema, "neural", weights.model)
