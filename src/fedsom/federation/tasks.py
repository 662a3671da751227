"""A site that is online: what a coordinator may ask of it, and how it answers. Any transport can carry the bytes."""

from dataclasses import dataclass
from functools import reduce
from operator import add

from fedsom.base.archive import from_bytes, to_bytes
from fedsom.base.errors import FedsomError, check_choice, listing
from fedsom.base.matrices import Array, Matrix
from fedsom.base.progress import log
from fedsom.encoders.neural.weights import NeuralWeights
from fedsom.federation.disclosure import MIN_COUNT, DisclosurePolicy
from fedsom.federation.messages import Message, SiteProfile, Summary, check_site_name, checked
from fedsom.federation.plan import Plan
from fedsom.federation.site import OwnRows, describe_site, train_site
from fedsom.model.pipeline import FeaturePipeline
from fedsom.som.nodemap import gather
from fedsom.som.stats import NodeStats
from fedsom.tables.schema import Schema
from fedsom.tables.table import Table

OPT_INS = ("exact", "neural")  # min_count cannot protect a row from these


@dataclass(frozen=True)
class Describe:
    needs: tuple[
        str, ...
    ]  # the opt-ins that the run will ask for, so that a site can decline before it shares anything


@dataclass(frozen=True)
class Summarize:
    plan: Plan


@dataclass(frozen=True)
class AddUp:
    """One epoch of the exact strategy."""

    pipeline: FeaturePipeline
    weights: Array
    metric: str


@dataclass(frozen=True)
class Descend:
    """One round of training the neural encoder."""

    schema: Schema
    weights: NeuralWeights
    landmarks: Matrix
    round_number: int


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
    """A site's table and its own settings, which no request can change. It keeps nothing between requests."""

    name: str
    table: Table
    min_count: int = MIN_COUNT
    share_labels: bool = False
    allow: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_site_name(self.name)
        DisclosurePolicy(self.min_count)
        for opt_in in self.allow:
            check_choice("What a site can allow", opt_in, OPT_INS)

    def answer(self, request: bytes) -> bytes:
        """What is shared is logged. So is any error, and only there: its text may quote the table."""
        content: Content | str
        try:
            task = checked(from_bytes(Request, request, "The request"), "The request").task
            content = self._objection(task) or self._carry_out(task)
        except Exception as error:
            log.error(f"Site {self.name!r} cannot answer: {error}", exc_info=not isinstance(error, FedsomError))
            content = "it met an error, which is in its own log"
        for line in _notice(self.name, content).splitlines():
            log.info(line)
        return to_bytes(Reply(self.name, content))

    def _objection(self, task: Task) -> str | None:
        needs = (
            task.needs if isinstance(task, Describe) else {AddUp: ["exact"], Descend: ["neural"]}.get(type(task), [])
        )
        if lacking := [need for need in needs if need not in self.allow]:
            return f"it has not opted in to {listing(lacking)} (allow, in its own settings)"
        if isinstance(task, Descend) and task.weights.model.settings.min_count < self.min_count:
            return f"its min_count is {self.min_count}"
        return None

    def _carry_out(self, task: Task) -> Content:
        if isinstance(task, Describe):
            return describe_site(self.table, self.name, min_count=self.min_count)
        if isinstance(task, Summarize):
            plan = checked(task.plan, "The plan")
            return train_site(plan, self.table, self.name, min_count=self.min_count, share_labels=self.share_labels)
        if isinstance(task, AddUp):
            parts = OwnRows.of(self.table, task.pipeline.schema).parts()
            return reduce(add, (gather(task.pipeline.encode(rows), task.weights, task.metric) for rows in parts))
        from fedsom.encoders.neural.training import train_locally

        rows = OwnRows.of(self.table, task.schema).kept()
        return train_locally(task.weights, rows, task.round_number, landmarks=task.landmarks)


def _notice(site: str, content: Content | str) -> str:
    if isinstance(content, NodeStats):
        return f"Site {site!r} shares the count, sum and squared error of its rows at {len(content.counts):,} nodes."
    if isinstance(content, NeuralWeights):
        return f"Site {site!r} shares the weights of a network that it has trained on its rows."
    return f"Site {site!r} shares nothing: {content}." if isinstance(content, str) else str(content)
