"""What sites and the merge say of what was lost, and of how the sites differ."""

import numpy as np
import pandas as pd
import pytest

from fedsom import Atlas, glue
from fedsom.model.provenance import Alias

pytestmark = pytest.mark.usefixtures("seeded_noise")
both_rules = pytest.mark.parametrize("terms", [{}, {"noise": False}], ids=["noise", "counts"])


@both_rules
def test_families_and_regions_of_one_site_are_named(tables, federate, samples, terms):
    atlas = federate(tables, terms=terms)[0]
    provenance = atlas.state_.prototypes.provenance
    finds = {one.site: one for one in provenance.own_finds}
    assert (finds["A"].labels, finds["B"].labels) == (("emotet",), ("lokibot", "zeus"))
    assert (finds["A"].share, finds["B"].share) == pytest.approx((1 / 2, 2 / 3), abs=0.1)
    assert set(finds["A"].nodes) <= set(atlas.place(samples(500, 7, [0])).node)
    assert provenance.aliases == ()
    assert "Only site 'A' has shared 'emotet'" in str(provenance)


@both_rules
def test_sites_that_are_alike_have_nothing_of_their_own(federate, samples, terms):
    atlas = federate({"A": samples(900, 1), "B": samples(900, 2)}, terms=terms)[0]
    assert atlas.state_.prototypes.provenance.own_finds == ()


@both_rules
def test_aliases_are_found_by_place_and_by_spelling(federate, samples, terms):
    a = samples(900, 1, [0, 1, 2]).replace({"family": {"zeus": "zbot", "emotet": "Loki_Bot"}})
    provenance = federate({"A": a, "B": samples(900, 2, [1, 2, 3])}, terms=terms)[0].state_.prototypes.provenance
    assert set(provenance.aliases) == {Alias("zbot", "zeus"), Alias("Loki_Bot", "lokibot")}


@both_rules
def test_families_of_a_few_rows_are_said_to_be_lost(federate, caplog, terms):
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 5, (101, 6))

    def rows():
        family = np.append(np.arange(100).repeat(3), np.full(200, 100))
        return pd.DataFrame(rng.normal(centres[family], 0.3), columns=list("abcdef")).assign(family=family.astype(str))

    atlas = federate({"A": rows(), "B": rows()}, terms=terms)[0]
    assert "Too rare to share: 100 of 101 labels, with 60.0% of the labelled rows" in caplog.text
    provenance = atlas.state_.prototypes.provenance
    new = rows()
    assert provenance.withheld_share == pytest.approx(0.6, abs=0.06)
    assert provenance.naming == pytest.approx((atlas.place(new).label == new.family).mean(), abs=0.06)


def test_min_count_one_says_what_it_holds(tables):
    atlas = Atlas(keep_rows=False, noise=False, min_count=1).fit(tables["A"])
    assert "a mean can be a single row" in str(atlas.state_.prototypes.provenance)


def test_glued_maps_keep_their_labels_and_terms(tables, samples):
    first = Atlas(keep_rows=False, epsilon=6).fit(tables["A"], "family")
    glued = glue(first, Atlas(like=first, keep_rows=False).fit(tables["B"]))
    assert glued.state_.prototypes.provenance.epsilon == 8
    new = samples(300, 5)
    assert (glued.place(new).label == new.family).mean() > 0.95
    assert glue(first, Atlas(like=first).fit(tables["B"])).state_.prototypes.provenance.epsilon is None
