"""The plan: the one space, and the one kind of map, that all sites work towards."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fedsom.base.archive import expect, to_bytes
from fedsom.base.errors import FedsomError, check_choice, listing
from fedsom.base.files import PathLike
from fedsom.base.matrices import Matrix
from fedsom.encoders.registry import encoder_entry, encoder_names
from fedsom.federation.agreement import agree_schema, undescribed
from fedsom.federation.collection import check_once
from fedsom.federation.groups import most_groups
from fedsom.federation.messages import MAX_PROFILE_BYTES, Message, SiteProfile, read_message
from fedsom.federation.simulation import site_options
from fedsom.fitting.encoding import check_images, encoder_name, fit_pipeline
from fedsom.fitting.options import FitOptions
from fedsom.model.pipeline import FeaturePipeline
from fedsom.som.lattice import Lattice
from fedsom.som.settings import MapSettings
from fedsom.tables.schema import Schema

_STARTS = ("pca", "sample")  # an array of weights could hold rows
_MANY_ROWS = 10**9  # what a plan without profiles allows for
_GROUPS_PER_NODE = 2.5  # at the least, in a map of the automatic shape
_BYTES_PER_CELL = 24  # a value and its position, in a sparse mean and in that of its whole group
_LABEL_BYTES_PER_GROUP = 4000


@dataclass(frozen=True, repr=False)
class Plan(Message):
    pipeline: FeaturePipeline
    settings: MapSettings
    init: str
    n_clusters: int | str
    seed: int  # of the map and of groups under the count rule, but never of noise
    min_count: int  # a site uses its own if that is higher
    sites: dict[str, str]  # each site's name and the digest of its profile; none if any site may take part
    encoder: str | None = None  # to be fitted to the shared means; None if `pipeline` is final
    encoder_options: dict[str, bool | int | float] = field(default_factory=dict)
    site_lattice: Lattice | None = None
    undescribed: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by site: columns not in its profile
    id: str = ""

    def __post_init__(self) -> None:
        expect(self.encoder is None or _fits_means(self.encoder, self.encoder_options), "a known encoder")
        expect(self.init in _STARTS, "a known start")
        FitOptions(n_clusters=self.n_clusters, seed=self.seed, min_count=self.min_count)

    @property
    def most_groups(self) -> int:
        return most_groups(self.settings.lattice, self.site_lattice)

    @property
    def most_summary_bytes(self) -> int:
        """Room for every cell of every mean, for labels, and for the rest."""
        return self.most_groups * (_BYTES_PER_CELL * self.pipeline.schema.width + _LABEL_BYTES_PER_GROUP) + 2**20

    def final_pipeline(self, means: Matrix) -> FeaturePipeline:
        """The plan's own or, if its encoder was left open, one that is fitted to the shared means."""
        if self.encoder is None:
            return self.pipeline
        options = FitOptions(self.encoder, seed=self.seed, encoder_options=self.encoder_options, keep_rows=False)
        no_labels = np.full(means.shape[0], -1)
        pipeline, _ = fit_pipeline(self.pipeline.schema, means, no_labels, options)
        return replace(pipeline, from_shared=True)

    def __str__(self) -> str:
        sites = listing(self.sites, 12) if self.sites else "any site"
        encoder = self.pipeline.name
        if self.encoder not in (None, encoder):
            encoder = f"{self.encoder}, fitted to the shared means"
        return (
            f"Plan {self.id}, for {sites}: {self.pipeline.schema.width:,} features, "
            f"a map of {'x'.join(map(str, self.settings.lattice.shape))} nodes, min_count {self.min_count}, "
            f"encoder {encoder}."
        )


def plan_from_profiles(profiles: Sequence[SiteProfile | PathLike], options: FitOptions) -> Plan:
    """The plan for sites that exchange files."""
    refuse_site_terms(options)
    if site_options(options).method.reveals_rows:
        raise FedsomError('Files carry only the "weighted" strategy. For "exact", use the Flower app.')
    sites = [read_message(SiteProfile, profile, MAX_PROFILE_BYTES) for profile in profiles]
    check_once([site.site for site in sites], source_names(profiles, "profile"))
    return plan_for(sites, replace(options, keep_rows=False))


def refuse_site_terms(options: FitOptions) -> None:
    """A coordinator who gives one of these expects it to hold, but no plan can make it."""
    if options.epsilon is not None or not options.noise or options.unit is not None:
        raise FedsomError("Each site sets its own epsilon, noise and unit. Leave them out of the plan's options.")


def plan_for(sites: Sequence[SiteProfile], options: FitOptions, fitted: FeaturePipeline | None = None) -> Plan:
    """The plan for these profiles. `fitted` is a space that has been made from public rows."""
    if not sites and options.like is None:
        raise FedsomError("A plan needs the sites' profiles, or a map to be --like. See: fedsom site describe")
    sites = sorted(sites, key=lambda site: site.site)
    check_choice("Across sites, init", options.init, _STARTS)
    own_options = site_options(options)
    n_rows = sum(site.profile.n_rows for site in sites) or _MANY_ROWS
    group_size = max([own_options.min_count, *(site.terms.group_size for site in sites)])
    settings = map_settings(options, n_rows, group_size)

    given = fitted or options.like
    if given is not None:
        _check_shareable(given, options)
        given = replace(given, schema=given.schema.for_sharing())
    plan = Plan(
        pipeline=given or FeaturePipeline(agree_schema(sites)),
        settings=settings,
        init=options.init,
        n_clusters=options.n_clusters,
        seed=options.seed,
        min_count=own_options.min_count,
        sites={site.site: digest(site) for site in sites},
        site_lattice=own_options.site_lattice(settings.lattice),
    )
    if given is None:
        schema = plan.pipeline.schema
        encoder = _encoder_from_means(schema, n_rows, options)
        plan = replace(plan, encoder=encoder, encoder_options=dict(options.encoder_options))
        plan = replace(plan, undescribed=undescribed(sites, schema))
        if plan.encoder_options:  # a mistake must show now, not after every site has done its work
            plan.final_pipeline(np.eye(2, schema.width, dtype=np.float32))
    return replace(plan, id=short_digest(plan))


def map_settings(options: FitOptions, n_rows: float, group_size: float) -> MapSettings:
    """Of few rows, the automatic shape is smaller than usual, so as to leave each node a mean or two."""
    most_nodes = n_rows / (_GROUPS_PER_NODE * group_size)
    rows_for_so_many = (most_nodes / 5) ** 2  # the automatic shape has 5 sqrt(rows) nodes
    return options.settings(int(min(n_rows, 1 + rows_for_so_many)))


def digest(profile: SiteProfile) -> str:
    """Of what a site said of its table, whatever it called itself."""
    return short_digest(profile.profile)


def short_digest(value: object) -> str:
    """Of anything that can be stored."""
    return hashlib.sha256(to_bytes(value)).hexdigest()[:16]


def source_names(sources: Sequence[Message | PathLike], kind: str) -> list[str]:
    """What to call each message in an error: its file, or its kind and number."""
    numbered = enumerate(sources, 1)
    return [f"{kind} {number}" if isinstance(source, Message) else str(source) for number, source in numbered]


def _check_shareable(pipeline: FeaturePipeline, options: FitOptions) -> None:
    if not options.public_rows and not pipeline.from_shared:
        part = "encoder" if pipeline.encoder else "schema"
        risk = "was fitted to rows, and can reveal them"
        if pipeline.holds_rows:
            risk = "holds the rows that it was fitted to"
        raise FedsomError(
            f"The other map's {part} {risk}. If those rows may be seen by all, say so with --public-rows. "
            "If not, make that map with --no-rows."
        )
    pipeline.check_storable()


def _fits_means(name: str, encoder_options: dict[str, bool | int | float]) -> bool:
    return name in encoder_names() and encoder_entry(name).fits_means(encoder_options)


def _encoder_from_means(schema: Schema, n_rows: int, options: FitOptions) -> str:
    name = encoder_name(schema, n_rows, replace(options, public_rows=False))
    if hasattr(options.encoder, "fit") or not _fits_means(name, options.encoder_options):
        choices = ", ".join(other for other in encoder_names() if _fits_means(other, {}))
        raise FedsomError(
            f"The encoder {name} is fitted to rows, and holds or can reveal them. Use auto, {choices}. "
            "Or fit it to rows that may be seen by all, and say so with --public-rows (in a plan, with --like MAP)."
        )
    check_images(name, schema)
    return name
