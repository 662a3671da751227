"""The steps of federation that take or give an `Atlas`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fedsom.atlas.estimator import Atlas, load
from fedsom.base.errors import FedsomError
from fedsom.base.files import PathLike
from fedsom.federation.coordinator import Exchange, coordinate_sites
from fedsom.federation.glue import glue_states
from fedsom.federation.merge import merge_summaries
from fedsom.federation.messages import SiteProfile, Summary
from fedsom.federation.plan import Plan, plan_from_profiles


def make_plan(profiles: Sequence[SiteProfile | PathLike] = (), **options: Any) -> Plan:
    """The coordinator's first step. `profiles` are what `describe_site` returns, or their files.

    `options` are those of `Atlas`. With `like`, sites use that atlas's schema, scaler and encoder, and if no profiles
    are given, any site may take part.
    """
    return plan_from_profiles(profiles, Atlas(**options).fit_options())


def merge_sites(plan: Plan | PathLike, summaries: Sequence[Summary | PathLike], quorum: int | None = None) -> Atlas:
    """The coordinator's last step. `summaries` are what `train_site` returns, or their files, in any order.

    Every site in the plan must have reported, unless `quorum` says how many are enough. A site may send further
    summaries, each of new rows.
    """
    return Atlas.of(merge_summaries(plan, summaries, quorum))


def coordinate(exchange: Exchange, addresses: Sequence[str], options: Atlas, quorum: int | None = None) -> Atlas:
    """One atlas without rows from the online sites at `addresses`, made as the unfitted `options` say."""
    return Atlas.of(coordinate_sites(exchange, addresses, options.fit_options(), quorum))


def glue(
    *atlases: Atlas | PathLike | Sequence[Atlas | PathLike],
    names: Sequence[str] | None = None,
    shape: Any = "auto",
    n_clusters: int | str = "auto",
    random_state: int = 0,
) -> Atlas:
    """One atlas from two or more that were fitted in one space (see `like` in `Atlas`), or from their files.

    It holds whatever rows they hold. An atlas without sites becomes a site, called by its entry in `names`.
    """
    given: list[Any] = []
    for item in atlases:
        given += item if isinstance(item, list | tuple) else [item]
    names = _default_names(given) if names is None else [str(name) for name in names]
    if len(given) < 2 or len(names) != len(given) or len(set(names)) != len(names):
        raise FedsomError("Gluing needs two or more different maps, each with a name of its own.")
    states = [(one if isinstance(one, Atlas) else load(one)).state_ for one in given]
    options = Atlas(shape=shape, n_clusters=n_clusters, random_state=random_state).fit_options()
    return Atlas.of(glue_states(states, names, options))


def _default_names(given: Sequence[Any]) -> list[str]:
    """The files' names without their endings, unless two are then the same."""
    full = [f"map {number}" if isinstance(one, Atlas) else str(one) for number, one in enumerate(given, 1)]
    short = [Path(name).stem for name in full]
    return short if len(set(short)) == len(short) else full
