"""Turn a table of samples into a map: clusters, paths through real rows, and verdicts on new samples."""

from typing import TYPE_CHECKING

from fedsom.base.lazy import lazy_names

if TYPE_CHECKING:
    from fedsom.atlas.front import Atlas, load
    from fedsom.atlas.search.tuning import tune
    from fedsom.atlas.sites.gluing import glue
    from fedsom.atlas.sites.merging import merge_sites
    from fedsom.atlas.sites.planning import make_plan
    from fedsom.atlas.sites.sharing import describe_site, train_site
    from fedsom.base.errors import FedsomError
    from fedsom.encoders.spml.concentration import distance_concentration_score
    from fedsom.encoders.spml.estimator import SPML
    from fedsom.federation.estimator import FedSOM
    from fedsom.malware.pe import extract
    from fedsom.som.estimator import SOM
    from fedsom.tables.inspection import inspect_table
    from fedsom.tables.table import read_table

__version__ = "0.1.0"
__all__ = [
    "SOM",
    "SPML",
    "Atlas",
    "FedSOM",
    "FedsomError",
    "describe_site",
    "distance_concentration_score",
    "extract",
    "glue",
    "inspect_table",
    "load",
    "make_plan",
    "merge_sites",
    "read_table",
    "train_site",
    "tune",
]
__getattr__ = lazy_names(
    __name__,
    {
        "Atlas": "atlas.front",
        "FedSOM": "federation.estimator",
        "FedsomError": "base.errors",
        "SOM": "som.estimator",
        "SPML": "encoders.spml.estimator",
        "describe_site": "atlas.sites.sharing",
        "distance_concentration_score": "encoders.spml.concentration",
        "glue": "atlas.sites.gluing",
        "load": "atlas.front",
        "make_plan": "atlas.sites.planning",
        "merge_sites": "atlas.sites.merging",
        "extract": "malware.pe",
        "inspect_table": "tables.inspection",
        "read_table": "tables.table",
        "train_site": "atlas.sites.sharing",
        "tune": "atlas.search.tuning",
    },
)
