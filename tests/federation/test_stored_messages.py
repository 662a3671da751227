"""Profiles, plans and summaries that a release wrote still make the map that they made then."""

import json
from pathlib import Path

from fedsom import load, make_plan, merge_sites

FOLDER = Path(__file__).parents[1] / "stored" / "format-1" / "sites"
SITES = ("north", "south")


def test_stored_profiles_still_make_a_plan():
    plan = make_plan([FOLDER / f"{site}.profile" for site in SITES], shape=(3, 4))
    assert list(plan.sites) == list(SITES)


def test_a_stored_plan_and_its_summaries_still_merge():
    atlas = merge_sites(FOLDER / "all.plan", [FOLDER / f"{site}.summary" for site in SITES])
    stored = json.loads((FOLDER / "merged.json").read_text())
    placed = atlas.place(FOLDER / "north.csv")[: len(stored)]
    assert placed.label.tolist() == [row["label"] for row in stored]


def test_a_stored_merged_map_keeps_its_nodes_and_clusters():
    stored = json.loads((FOLDER / "merged.json").read_text())
    placed = load(FOLDER / "merged.fsom").place(FOLDER / "north.csv")[: len(stored)]
    assert placed[["id", "node", "cluster", "label"]].to_dict("records") == stored
