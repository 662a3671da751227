"""Writes a small atlas for each encoder, and its answers. Run it once for each new format; never change old ones."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from fedsom import Atlas
from fedsom.base.archive import FORMAT_VERSION

rng = np.random.default_rng(0)
kind = np.arange(130) % 3
table = pd.DataFrame((rng.normal(size=(130, 4)) + 5 * np.eye(4)[kind]).round(2), columns=list("abcd"))
table["count"] = np.where(rng.random(130) < 0.1, np.nan, np.exp(rng.normal(3, 2, 130)).round())
table["packer"] = rng.choice(["upx", "none"], 130)
table["name"], table["kind"] = [f"f{at:03}" for at in range(130)], np.array(["one", "two", "three"])[kind]
strokes = np.array([np.eye(6), np.eye(6)[::-1], np.tile([0, 0, 1, 0, 0, 0], (6, 1))]).reshape(3, 36)
pixels = (
    pd.DataFrame((200 * strokes[kind] + rng.integers(50, size=(130, 36))).astype(int)).add_prefix("p").assign(kind=kind)
)

folder = Path(__file__).with_name(f"format-{FORMAT_VERSION}")
folder.mkdir()
table[120:].to_csv(folder / "table.csv", index=False)
pixels[120:].to_csv(folder / "pixels.csv", index=False)
for name, options in {
    **{encoder: {"encoder": encoder} for encoder in ("none", "pca", "umap", "spml")},
    "neural": {"encoder": "neural", "encoder_options": {"width": 8, "n_components": 3, "n_steps": 100}},
    "image": {"image_shape": (6, 6)},
    "no-rows": {"keep_rows": False, "noise": False},
}.items():
    rows, new = (pixels, "pixels.csv") if name == "image" else (table, "table.csv")
    atlas = Atlas(shape=(3, 4), n_clusters=3, **options).fit(rows[:120], y="kind")
    atlas.save(folder / f"{name}.fsom")
    steps = [] if name == "no-rows" else [step.id for step in atlas.path("cluster:0", "cluster:1").steps]
    placed = json.loads(atlas.place(folder / new).to_json(orient="records"))
    (folder / f"{name}.json").write_text(json.dumps({"new": new, "placed": placed, "path": steps}) + "\n")
