"""The coordinator of sites that are online: the steps of the files, and then the rounds that have no file form."""

import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from fedsom.base.archive import expect, from_bytes, to_bytes
from fedsom.base.errors import FedsomError
from fedsom.base.matrices import Floats, sample_positions
from fedsom.base.progress import log
from fedsom.encoders.neural.weights import NeuralWeights, average, initial_weights
from fedsom.encoders.registry import encoder_entry, encoder_names
from fedsom.federation.collection import Collected, check_once
from fedsom.federation.merge import check_summary, merged_state
from fedsom.federation.messages import MAX_PROFILE_BYTES, SiteProfile, Summary, check_protocol
from fedsom.federation.plan import Plan, plan_for, refuse_site_terms
from fedsom.federation.simulation import site_options
from fedsom.federation.strategies import SummedRows, stats_bytes
from fedsom.federation.tasks import EXACT, NEURAL, AddUp, Descend, Describe, Reply, Request, Summarize, Task
from fedsom.fitting.options import FitOptions
from fedsom.model.pipeline import FeaturePipeline
from fedsom.model.state import AtlasState
from fedsom.som.nodemap import NodeMap
from fedsom.som.rows import LocalRows
from fedsom.som.settings import MapSettings
from fedsom.som.stats import NodeStats
from fedsom.som.training import train_map

C = TypeVar("C", SiteProfile, Summary, NodeStats, NeuralWeights)

# Sends a request to some addresses. For each that is heard from in time, it gives the reply or the reason for none.
Exchange: TypeAlias = Callable[[bytes, Sequence[str]], Mapping[str, bytes | str]]

_ENVELOPE_BYTES = 2**16  # of a reply, around its content
_LONGEST_REASON = 400  # characters; a site chooses the text
_LARGEST_SUM = 1e30  # the sums of all sites still fit float32


@dataclass
class Roster:
    """The sites that are still taking part. One that fails is named and not asked again."""

    exchange: Exchange
    addresses: list[str]
    quorum: int
    names: dict[str, str] = field(default_factory=dict)  # by address
    failures: list[str] = field(default_factory=list)

    def ask(self, task: Task, kind: type[C], most_bytes: int, check: Callable[[C], object] | None = None) -> list[C]:
        """The sites' answers, in the order of their names. `check` raises if an answer does not fit the task."""
        replies = self.exchange(to_bytes(Request(task)), self.addresses)
        answers = {}
        for address in self.addresses:
            try:
                answer = self._open(address, replies.get(address, "it did not answer in time"), kind, most_bytes)
                if check is not None:
                    check(answer)
                answers[address] = answer
            except FedsomError as error:
                self._leave_out(address, str(error))
        check_once([self.names[address] for address in answers], list(answers))
        self.addresses = sorted(answers, key=self.names.__getitem__)
        if len(answers) < self.quorum:
            raise FedsomError(
                f"{self.quorum:,} sites are needed, but only {len(answers):,} remain. {' '.join(self.failures)} "
                "Mend that, or lower the quorum."
            )
        return [answers[address] for address in self.addresses]

    @property
    def sites(self) -> list[str]:
        """The names of those that gave the last answers, in the same order."""
        return [self.names[address] for address in self.addresses]

    def _leave_out(self, address: str, reason: str) -> None:
        who = f"Site {self.names[address]!r}" if address in self.names else f"The site at {address}"
        self.failures.append(f"{who} is left out: {reason[:_LONGEST_REASON].rstrip('.')}.")
        log.warning(self.failures[-1])

    def _open(self, address: str, data: bytes | str, kind: type[C], most_bytes: int) -> C:
        if isinstance(data, str):
            raise FedsomError(data)
        reply = check_protocol(from_bytes(Reply, data, "its reply", most_bytes + _ENVELOPE_BYTES), "its reply")
        name = self.names.setdefault(address, reply.site)
        if isinstance(reply.content, str):
            raise FedsomError(reply.content)
        stated_names = {reply.site, getattr(reply.content, "site", name)}
        if not isinstance(reply.content, kind) or stated_names != {name}:
            raise FedsomError("it answered another request, or under another name")
        return reply.content


def coordinate_sites(
    exchange: Exchange, addresses: Sequence[str], options: FitOptions, quorum: int | None = None
) -> AtlasState:
    """The state of a map without rows, from the sites at `addresses`.

    All sites must answer every request, unless `quorum` says how many are enough.
    """
    refuse_site_terms(options)
    options = replace(options, keep_rows=False)
    strategy = site_options(options).method
    if strategy.reveals_rows and not strategy.has_rounds:
        raise FedsomError('The weights of a site\'s map can be its rows, so real sites never use "published".')
    strategy.map_settings(options.settings(n_rows=1))  # a mistake must show before any site has shared
    network = _network(options)
    needs = []
    if strategy.has_rounds:
        needs.append(EXACT)
    if network is not None:
        needs.append(NEURAL)

    roster = Roster(exchange, list(addresses), quorum or len(addresses))
    profiles = roster.ask(Describe(tuple(needs)), SiteProfile, MAX_PROFILE_BYTES)
    plan = plan_for(profiles, options if network is None else replace(options, encoder="none", encoder_options={}))
    check = partial(check_summary, plan, source="its summary")
    summaries = roster.ask(Summarize(plan), Summary, plan.most_summary_bytes, check)
    pipeline = None
    if network is not None:
        pipeline = FeaturePipeline(
            plan.pipeline.schema, options.encoder, _train_network(roster, plan, summaries, network)
        )
    train = (
        partial(_train_in_rounds, roster, plan, strategy.map_settings(plan.settings)) if strategy.has_rounds else None
    )
    return merged_state(plan, summaries, pipeline, train)


def _train_in_rounds(
    roster: Roster, plan: Plan, settings: MapSettings, pipeline: FeaturePipeline, means: LocalRows
) -> NodeMap:
    """The exact strategy. It starts over the shared means."""

    def ask(weights: Floats, metric: str) -> list[NodeStats]:
        def check(stats: NodeStats) -> None:
            is_sane = stats.sums.shape == weights.shape and np.abs(stats.sums).max() < _LARGEST_SUM
            expect(is_sane, "sane sums for each node")

        return roster.ask(AddUp(pipeline, weights, metric), NodeStats, stats_bytes(weights), check)

    return train_map(SummedRows(means, ask), settings, plan.init, plan.seed)


def _network(options: FitOptions) -> Any:
    """The unfitted encoder, checked before any site is asked, if it is one that sites train together. Else None."""
    entry = encoder_entry(options.encoder) if options.encoder in encoder_names() else None
    if entry is None or not entry.uses_sites or entry.transformer_class is None:
        return None
    try:
        encoder = pkgutil.resolve_name(entry.transformer_class)(
            **{"random_state": options.seed} | options.encoder_options
        )
    except TypeError as error:
        raise FedsomError(f"The encoder's options are wrong: {error}.") from error
    encoder.settings()
    return encoder


def _train_network(roster: Roster, plan: Plan, summaries: list[Summary], encoder: Any) -> Any:
    """Its model. Weights are averaged each round, and the shared means, which all sites train on, align them."""
    schema = plan.pipeline.schema
    means = Collected(tuple(summaries)).means
    sizes = {summary.site: summary.counts.sum() for summary in summaries}
    settings = encoder.settings()
    settings = replace(settings, min_count=max(settings.min_count, *(summary.min_count for summary in summaries)))
    landmarks = means[sample_positions(means.shape[0], encoder.n_landmarks, np.random.default_rng(plan.seed))]
    weights = initial_weights(settings, schema.width, tuple(schema.category_ranges.values()), landmarks=landmarks)
    inputs = to_bytes(weights.model.inputs)
    most_bytes = 2 * len(to_bytes(weights))

    def check(own: NeuralWeights) -> None:
        expect(own.model.settings == settings and to_bytes(own.model.inputs) == inputs, "the network that it was sent")

    for number in range(settings.n_rounds):
        trained = roster.ask(Descend(schema, weights, landmarks, number), NeuralWeights, most_bytes, check)
        weights = average(trained, [sizes[site] for site in roster.sites])
    return weights.model
