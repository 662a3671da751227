"""What the merge can say of its map: how far to trust its names, what only one site has, and which labels agree."""

import numpy as np
from scipy import sparse

from fedsom.base.matrices import Indices
from fedsom.federation.collection import Collected, by_node
from fedsom.federation.overlap import Overlap
from fedsom.model.provenance import Alias, OwnFinds, Provenance
from fedsom.tables.names import loose

_MIN_OWN_SHARE = 0.04  # of a site's rows; sites that were dealt one table at random have stray means below this
_SHOWN_NODES = 3
_ALIAS_SHARE = 0.6  # of each label's rows must lie beside the other's


def provenance_of(shared: Collected, overlap: Overlap, nodes: Indices, unprotected: tuple[str, ...]) -> Provenance:
    """`nodes` has each mean's node, and `unprotected` the parts of the map that were made from rows."""
    sites = tuple(summary.site_terms for summary in shared.summaries)
    if len(shared.sites.levels) == 1:
        return Provenance(sites, unprotected, _naming(shared))
    by_site = by_node(shared.labels, shared.sites.codes, len(shared.sites.levels))
    has_label = sparse.csc_array(by_site.counts > 0)
    own_finds = _own_finds(shared, overlap, nodes, has_label)
    return Provenance(sites, unprotected, _naming(shared), own_finds, _aliases(shared, overlap, has_label))


def _naming(shared: Collected) -> float | None:
    """The share of labelled rows that have the commonest shared label of their mean. None if no site shared labels."""
    n_labelled = 0.0
    for summary in shared.summaries:
        if summary.labels is not None:
            n_labelled += max(summary.n_labelled, float(summary.labels.counts.sum()))
    if not n_labelled:
        return None
    n_right = float(shared.labels.counts.max(axis=1).sum()) if shared.labels.levels else 0.0
    return n_right / n_labelled


def _own_finds(
    shared: Collected, overlap: Overlap, nodes: Indices, has_label: sparse.csc_array
) -> tuple[OwnFinds, ...]:
    """For each site that has any, the sites with most to themselves first. `has_label` is (sites, labels)."""
    n_sharing = len({summary.site for summary in shared.summaries if summary.labels is not None})
    lone_labels = np.flatnonzero(np.diff(has_label.indptr) == 1) if n_sharing > 1 else np.zeros(0, np.intp)
    owners = has_label.indices[has_label.indptr[lone_labels]]
    found = []
    for code, site in enumerate(shared.sites.levels):
        labels = tuple(sorted(shared.labels.levels[label] for label in lone_labels[owners == code]))
        is_own = shared.sites.codes == code
        is_alone = is_own & (overlap.partner < 0)
        share = float(shared.counts[is_alone].sum() / shared.counts[is_own].sum())
        fullest: tuple[int, ...] = ()
        if share >= _MIN_OWN_SHARE:
            by_place = np.bincount(nodes[is_alone], shared.counts[is_alone])
            fullest = tuple(np.argsort(-by_place)[: min(_SHOWN_NODES, np.count_nonzero(by_place))].tolist())
        if labels or fullest:
            found.append(OwnFinds(site, labels, share, fullest))
    return tuple(sorted(found, key=lambda finds: (-len(finds.labels), -finds.share)))


def _aliases(shared: Collected, overlap: Overlap, has_label: sparse.csc_array) -> tuple[Alias, ...]:
    """Pairs that no site uses both of, and that are spelt alike or whose means lie beside each other's."""
    labels = shared.labels
    if not labels.levels:
        return ()
    paired = np.flatnonzero(overlap.partner >= 0)
    partners = overlap.partner[paired]
    partner_shares = sparse.diags_array(1 / shared.counts[partners]) @ labels.counts[partners]
    beside = labels.counts[paired].T @ partner_shares  # (label, label of the partner), in rows
    shares = sparse.csr_array(sparse.diags_array(1 / np.maximum(labels.counts.sum(axis=0), 1e-9)) @ beside)
    first, second = (shares.minimum(shares.T) >= _ALIAS_SHARE).nonzero()
    pairs = set(zip(first.tolist(), second.tolist(), strict=True))

    first_spelling: dict[str, int] = {}
    for code, label in enumerate(labels.levels):
        pairs.add((first_spelling.setdefault(loose(label), code), code))
    apart = [
        (one, other) for one, other in pairs if one < other and not (has_label[:, [one]] * has_label[:, [other]]).nnz
    ]
    return tuple(Alias(labels.levels[one], labels.levels[other]) for one, other in sorted(apart))
