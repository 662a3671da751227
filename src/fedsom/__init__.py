"""Turn a table of samples into a map: clusters, paths through real rows, and verdicts on new samples."""

from typing import TYPE_CHECKING

from fedsom.base.lazy import TABLE_FORMAT_PLUGINS, lazy_names

if TYPE_CHECKING:
    from fedsom.atlas.estimator import Atlas, load
    from fedsom.atlas.sites import glue, make_plan, merge_sites
    from fedsom.base.errors import FedsomError
    from fedsom.encoders.spml.concentration import distance_concentration_score
    from fedsom.encoders.spml.estimator import SPML
    from fedsom.federation.estimator import FedSOM
    from fedsom.federation.site import describe_site, train_site
    from fedsom.malware.pe import extract
    from fedsom.som.estimator import SOM
    from fedsom.tables.inspection import inspect_table
    from fedsom.tables.table import read_table
    from fedsom.tuning.tune import tune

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
TABLE_FORMAT_PLUGINS.append("fedsom.malware.table_format")
__getattr__ = lazy_names(
    __name__,
    {
        "Atlas": "atlas.estimator",
        "FedSOM": "federation.estimator",
        "FedsomError": "base.errors",
        "SOM": "som.estimator",
        "SPML": "encoders.spml.estimator",
        "describe_site": "federation.site",
        "distance_concentration_score": "encoders.spml.concentration",
        "glue": "atlas.sites",
        "load": "atlas.estimator",
        "make_plan": "atlas.sites",
        "merge_sites": "atlas.sites",
        "extract": "malware.pe",
        "inspect_table": "tables.inspection",
        "read_table": "tables.table",
        "train_site": "federation.site",
        "tune": "tuning.tune",
    },
)
