"""The plan: the one space, and the one kind of map, that all sites work towards."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fedsom.base.archive import expect, to_bytes
from fedsom.base.errors import FedsomError, check_choice, listing
from fedsom.base.files import PathLike
from fedsom.base.matrices import Matrix
from fedsom.federation.agreeing import agree_schema, undescribed
from fedsom.federation.collecting import check_once
from fedsom.federation.disclosure import DisclosurePolicy
from fedsom.federation.groups import most_groups
from fedsom.federation.messages import MAX_PROFILE_BYTES, Message, SiteProfile, read_message
from fedsom.federation.simulation import site_options
from fedsom.federation.summarizing import Summarizer
from fedsom.fitting.encoding import encoder_name, fit_pipeline
from fedsom.fitting.options import FitOptions
from fedsom.model.pipeline import FeaturePipeline
from fedsom.som.lattice import Lattice
from fedsom.som.settings import MapSettings
from fedsom.tables.schema import Schema

FROM_MEANS = ("none", "pca", "image")  # the encoders that can be fitted to what sites share


@dataclass(frozen=True, repr=False)
class Plan(Message):
    pipeline: FeaturePipeline
    settings: MapSettings
    init: str
    n_clusters: int | str
    seed: int
    min_count: int  # a site uses its own if that is higher
    sites: dict[str, str]  # each site's name and the digest of its profile; none if any site may take part
    encoder: str | None = None  # to be fitted to the shared means; None if `pipeline` is final
    encoder_options: dict[str, bool | int | float] = field(default_factory=dict)
    site_lattice: Lattice | None = None
    undescribed: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by site: columns not in its profile
    id: str = ""

    def __post_init__(self) -> None:
        expect(self.encoder in (None, *FROM_MEANS) and self.init in ("pca", "sample"), "a known encoder and start")
        FitOptions(n_clusters=self.n_clusters, seed=self.seed, min_count=self.min_count)

    @property
    def most_groups(self) -> int:
        return most_groups(self.settings.lattice, self.site_lattice)

    @property
    def most_summary_bytes(self) -> int:
        """Room for every cell of every mean, and for labels."""
        return self.most_groups * (12 * self.pipeline.schema.width + 4000) + 2**20

    def summarizer(self, min_count: int) -> Summarizer:
        """A plan can make a site more careful than its own `min_count`, but never less."""
        rule = DisclosurePolicy(max(DisclosurePolicy(min_count).min_count, self.min_count))
        return Summarizer(self.id, self.pipeline.schema, self.pipeline.encode, self.most_groups, rule, self.seed)

    def final_pipeline(self, means: Matrix) -> FeaturePipeline:
        if self.encoder is None:
            return self.pipeline
        recipe = FitOptions(self.encoder, seed=self.seed, encoder_options=self.encoder_options, keep_rows=False)
        return replace(
            fit_pipeline(self.pipeline.schema, means, np.full(means.shape[0], -1), recipe)[0], from_shared=True
        )

    def __str__(self) -> str:
        sites = listing(self.sites, 12) if self.sites else "any site"
        encoder = f"{self.encoder}, fitted to the shared means" if self.encoder not in (None, "none") else None
        return (
            f"Plan {self.id}, for {sites}: {self.pipeline.schema.width:,} features, "
            f"a map of {'x'.join(map(str, self.settings.lattice.shape))} nodes, min_count {self.min_count}, "
            f"encoder {encoder or self.pipeline.name}."
        )


def plan_from_profiles(profiles: Sequence[SiteProfile | PathLike], recipe: FitOptions) -> Plan:
    """The plan for sites that exchange files."""
    recipe = replace(recipe, keep_rows=False)
    if site_options(recipe).strategy != "weighted":
        raise FedsomError('Files carry only the "weighted" strategy. For "exact", use the Flower app.')
    sites = [read_message(SiteProfile, profile, MAX_PROFILE_BYTES) for profile in profiles]
    check_once([site.site for site in sites], source_names(profiles, "profile"))
    return plan_for(sites, recipe)


def plan_for(sites: Sequence[SiteProfile], recipe: FitOptions, fitted: FeaturePipeline | None = None) -> Plan:
    """`fitted` is a space that has been made from public rows."""
    if not sites and recipe.like is None:
        raise FedsomError("A plan needs the sites' profiles, or a map to be --like. See: fedsom site describe")
    n_rows, min_count = sum(site.profile.n_rows for site in sites) or 10**9, site_options(recipe).min_count
    sites, encoder, pipeline = sorted(sites, key=lambda site: site.site), None, fitted or recipe.like
    if pipeline is None:
        pipeline = FeaturePipeline(agree_schema(sites))
        encoder = _encoder_from_means(pipeline.schema, n_rows, recipe)
    elif not recipe.public_rows and not pipeline.from_shared:
        held = (
            "holds the rows that it was fitted to" if pipeline.holds_rows else "was fitted to rows, and can reveal them"
        )
        raise FedsomError(
            f"The other map's {'encoder' if pipeline.encoder else 'schema'} {held}. If those rows may be seen by all, "
            "say so with --public-rows. If not, make that map with --no-rows."
        )
    pipeline.check_storable()
    init = recipe.init
    check_choice("Across sites, init", init, ("pca", "sample"))
    settings = map_settings(recipe, n_rows)
    digests = {site.site: digest(site) for site in sites}
    options = dict(recipe.encoder_options) if encoder else {}
    plan = Plan(pipeline, settings, init, recipe.n_clusters, recipe.seed, min_count, digests, encoder, options)
    plan = replace(plan, site_lattice=site_options(recipe).site_lattice(settings.lattice))
    if encoder:
        plan = replace(plan, undescribed=undescribed(sites, pipeline.schema))
    if options:  # a mistake must show now, not after every site has done its work
        plan.final_pipeline(np.eye(2, pipeline.schema.width, dtype=np.float32))
    return replace(plan, id=hashlib.sha256(to_bytes(plan)).hexdigest()[:16])


def map_settings(recipe: FitOptions, n_rows: int) -> MapSettings:
    """Of few rows, the automatic shape is smaller than usual, so as to leave each node a mean or two."""
    return recipe.settings(min(n_rows, 1 + int((n_rows / (12.5 * site_options(recipe).min_count)) ** 2)))


def digest(profile: SiteProfile) -> str:
    """Of what a site said of its table, whatever it called itself."""
    return hashlib.sha256(to_bytes(profile.profile)).hexdigest()[:16]


def source_names(sources: Sequence[Message | PathLike], kind: str) -> list[str]:
    return [f"{kind} {at + 1}" if isinstance(source, Message) else str(source) for at, source in enumerate(sources)]


def _encoder_from_means(schema: Schema, n_rows: int, recipe: FitOptions) -> str:
    name = encoder_name(schema, n_rows, replace(recipe, public_rows=False))
    if name not in FROM_MEANS or hasattr(recipe.encoder, "fit") or recipe.encoder_options.get("umap"):
        raise FedsomError(
            f"The encoder {name} is fitted to rows, and holds or can reveal them. Use auto, {', '.join(FROM_MEANS)}. "
            "Or fit it to rows that may be seen by all, and say so with --public-rows (in a plan, with --like MAP)."
        )
    if name == "image" and not schema.image_shape:
        raise FedsomError("The image encoder needs the shape of the images, such as --image-shape 28x28.")
    return name
