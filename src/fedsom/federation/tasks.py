"""A site that is online: what a coordinator may ask of it, and how it answers. Any transport can carry the bytes."""

from dataclasses import dataclass
from functools import reduce
from operator import add

from fedsom.base.archive import from_bytes, to_bytes
from fedsom.base.errors import FedsomError, check_choice, listing
from fedsom.base.matrices import Floats, Matrix
from fedsom.base.progress import log
from fedsom.encoders.neural.weights import NeuralWeights
from fedsom.federation.disclosure import MIN_COUNT
from fedsom.federation.messages import Message, SiteProfile, Summary, check_protocol, check_site_name
from fedsom.federation.own_rows import FeatureReader
from fedsom.federation.plan import Plan
from fedsom.federation.rules import scanned_rows
from fedsom.federation.site import describe_site, train_site
from fedsom.federation.terms import Terms
from fedsom.federation.units import with_unit
from fedsom.model.pipeline import FeaturePipeline
from fedsom.som.nodemap import gather
from fedsom.som.stats import NodeStats
from fedsom.tables.schema import Schema
from fedsom.tables.table import Table

EXACT = "exact"
NEURAL = "neural"
OPT_INS = (EXACT, NEURAL)  # their rounds have no noise, and min_count cannot protect a row from them


@dataclass(frozen=True)
class Describe:
    needs: tuple[str, ...]  # the opt-ins that the run will ask for, so a site can decline before it shares anything

    def carry_out(self, site: "Site") -> SiteProfile:
        return describe_site(
            site.table,
            site.name,
            epsilon=site.epsilon,
            noise=site.noise,
            unit=site.unit,
            min_count=site.min_count,
            again=site.again,
        )


@dataclass(frozen=True)
class Summarize:
    plan: Plan

    @property
    def needs(self) -> tuple[str, ...]:
        return ()

    def carry_out(self, site: "Site") -> Summary:
        return train_site(
            self.plan,
            site.table,
            site.name,
            share_labels=site.share_labels,
            epsilon=site.epsilon,
            noise=site.noise,
            unit=site.unit,
            min_count=site.min_count,
            again=site.again,
        )


@dataclass(frozen=True)
class AddUp:
    """One epoch of the exact strategy."""

    pipeline: FeaturePipeline
    weights: Floats
    metric: str

    @property
    def needs(self) -> tuple[str, ...]:
        return (EXACT,)

    def carry_out(self, site: "Site") -> NodeStats:
        reader, _ = scanned_rows(site.reader(self.pipeline.schema), site.table)
        encoded = map(self.pipeline.encode, reader.parts(site.table))
        return reduce(add, (gather(rows, self.weights, self.metric) for rows in encoded))


@dataclass(frozen=True)
class Descend:
    """One round of training the neural encoder."""

    schema: Schema
    weights: NeuralWeights
    landmarks: Matrix
    round_number: int

    @property
    def needs(self) -> tuple[str, ...]:
        return (NEURAL,)

    def carry_out(self, site: "Site") -> NeuralWeights:
        from fedsom.encoders.neural.training import train_locally

        _, rows = scanned_rows(site.reader(self.schema), site.table)
        return train_locally(self.weights, rows.features, self.round_number, landmarks=self.landmarks)


Task = Describe | Summarize | AddUp | Descend
Content = SiteProfile | Summary | NodeStats | NeuralWeights


@dataclass(frozen=True, repr=False)
class Request(Message):
    task: Task


@dataclass(frozen=True, repr=False)
class Reply(Message):
    site: str
    content: Content | str  # or why there is none

    def __post_init__(self) -> None:
        check_site_name(self.site)


@dataclass(frozen=True)
class Site:
    """A site's table and its own settings, which no request can change. See `describe_site` for most of them."""

    name: str
    table: Table
    min_count: int = MIN_COUNT
    share_labels: bool = False
    allow: tuple[str, ...] = ()
    epsilon: float | None = None
    noise: bool = True
    unit: str | None = None
    again: bool = False

    def __post_init__(self) -> None:
        check_site_name(self.name)
        Terms.of(self.epsilon, self.noise, self.min_count)
        if not isinstance(self.share_labels, bool) or not isinstance(self.again, bool):
            raise FedsomError("share_labels and again are each true or false.")
        for opt_in in self.allow:
            check_choice("What a site can allow", opt_in, OPT_INS)

    def answer(self, request: bytes) -> bytes:
        """What is shared is logged. So is any error, and only there: its text may quote the table."""
        content: Content | str
        try:
            task = check_protocol(from_bytes(Request, request, "The request"), "The request").task
            content = self._objection(task) or task.carry_out(self)
        except Exception as error:
            log.error(f"Site {self.name!r} cannot answer: {error}", exc_info=not isinstance(error, FedsomError))
            content = "it met an error, which is in its own log"
        for line in _notice(self.name, content).splitlines():
            log.info(line)
        return to_bytes(Reply(self.name, content))

    def reader(self, schema: Schema) -> FeatureReader:
        """For the rounds that a site has opted in to."""
        return FeatureReader(schema, (with_unit(self.table, self.unit).options,))

    def _objection(self, task: Task) -> str | None:
        lacking = [need for need in task.needs if need not in self.allow]
        if lacking:
            return f"it has not opted in to {listing(lacking)} (allow, in its own settings)"
        if isinstance(task, Descend) and task.weights.model.settings.min_count < self.min_count:
            return f"its min_count is {self.min_count}"
        return None


def _notice(site: str, content: Content | str) -> str:
    if isinstance(content, str):
        return f"Site {site!r} shares nothing: {content}."
    if isinstance(content, NodeStats):
        n_nodes = len(content.counts)
        return f"Site {site!r} shares, with no guarantee, the count, sum and error of its rows at {n_nodes:,} nodes."
    if isinstance(content, NeuralWeights):
        return f"Site {site!r} shares, with no guarantee, the weights of a network that it has trained on its rows."
    return str(content)
