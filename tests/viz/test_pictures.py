import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from sklearn.datasets import load_digits

from fedsom import Atlas, FedsomError, read_table
from fedsom.cli import main

LABELS = ["$x^$", "_hidden", "</script>\x1b[2J"]
ENDS = {"start": "label:$x^$", "end": "label:_hidden"}
KINDS = {
    "map": {},
    "umatrix": {},
    "density": {},
    "column": {"column": "$a_$"},
    "hierarchy": {},
    "path": ENDS,
    "shifts": ENDS,
}


@pytest.fixture(autouse=True)
def no_display():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def frame():
    rng, family = np.random.default_rng(0), np.repeat([0, 1, 2], [120, 80, 40])
    numbers = {"$a_$": rng.normal(10 * family, 3), "b": rng.normal(family % 2, 0.3)}
    return pd.DataFrame(
        numbers
        | {"$c^$": np.where(rng.random(240) < 0.9 - 0.4 * family, "$u^$", "v"), "$y_$": np.array(LABELS)[family]}
    )


@pytest.fixture(scope="module")
def atlas(frame):
    return Atlas(shape=(5, 7), n_clusters=3).fit(frame, y="$y_$")


def rendered_texts(ax):
    ax.figure.savefig(io.BytesIO(), format="raw", dpi=20)
    return [text.get_text() for text in ax.figure.findobj(Text)]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_draws_on_the_given_axes_and_leaves_text_as_text(atlas, kind):
    ax = Figure().add_subplot()
    assert atlas.plot(kind, ax=ax, **KINDS[kind]) is ax
    texts = "\n".join(rendered_texts(ax))
    expected = {
        "umatrix": ["distance"],
        "density": ["rows"],
        "column": ["mean of $a_$"],
        "shifts": ["$c^$", "$u^$", "$x^$"],
    }
    assert all(
        words in texts for words in expected.get(kind, ["$y_$", "$x^$ (120)", "_hidden (80)", "</script>\\x1b[2J"])
    )
    assert not pyplot.get_fignums()


@pytest.mark.parametrize("shape", [(11, 7), (1, 40), (9, 1), (3, 3, 3), (2, 2, 2, 3), (1, 1), "hexagonal"], ids=str)
def test_every_shape_has_a_cell_for_each_node_and_a_whole_tree(frame, shape):
    options = {"shape": (4, 5), "map_options": {"topology": shape}} if shape == "hexagonal" else {"shape": shape}
    atlas = Atlas(**options).fit(frame, y="$y_$")
    cells = atlas.plot("column", column="b").collections[0]
    means = frame["b"].groupby(atlas.nodes_).mean().reindex(range(np.prod(options["shape"])))
    np.testing.assert_allclose(cells.get_array().filled(np.nan), means, atol=1e-5)
    assert {len(path.vertices) - 1 for path in cells.get_paths()} == {6 if shape == "hexagonal" else 4}
    rows = [text.get_text() for text in atlas.plot("hierarchy").texts if text.get_position()[0] == 0.32]
    assert sum(map(int, rows[1:])) == len(frame)
    assert "$x^$ (120)" in rendered_texts(atlas.plot("path", **ENDS))


def test_the_path_is_drawn_through_its_nodes(atlas):
    for cost in ("smooth", "dispersion"):
        nodes = [step.node for step in atlas.path(*ENDS.values(), cost=cost).steps]
        assert atlas.plot("path", cost=cost, **ENDS).lines[0].get_xydata().tolist() == [[n % 7, n // 7] for n in nodes]


def test_of_many_labels_the_commonest_are_named_and_any_can_be_isolated(frame):
    atlas = Atlas(shape=(4, 4)).fit(frame, y=[f"f{n % 110}" if n >= 20 else "big" for n in range(240)])
    names = [text.get_text() for text in atlas.plot().get_legend().get_texts()]
    assert (len(names), names[0], names[-1]) == (11, "big (20)", "101 more (202)")
    assert [text.get_text() for text in atlas.plot(only="f99").get_legend().get_texts()] == [
        "f99 (2)",
        "110 more (238)",
    ]


def test_images_are_the_real_ones():
    images, digits = (part[:300] for part in load_digits(return_X_y=True))
    atlas = Atlas(encoder=None, shape=(5, 4), image_shape=(8, 8)).fit(images, y=digits)
    ax, steps = atlas.plot("strip", start="label:3", end="label:8"), atlas.path("label:3", "label:8").steps
    for drawn, step in zip(ax.images, steps, strict=True):
        np.testing.assert_allclose(drawn.get_array()[..., 0].ravel(), images[step.id] * 255 / 16, atol=0.51)
    assert rendered_texts(ax)[:2] == ["3", f"({steps[0].node // 4}, {steps[0].node % 4})"]
    ink = atlas.plot("mosaic").images[0].get_array()[..., 3].sum()
    shown = images[atlas.state_.reference.representatives()]
    assert ink == pytest.approx(16 * shown.sum() * 255 / 16, rel=0.01)  # each pixel is drawn four by four


@pytest.mark.parametrize(
    ("kind", "options", "words"),
    [
        ("pie", {}, "must be one of map, umatrix"),
        ("map", {"column": "b"}, "has no option 'column'"),
        ("map", {"color": "b"}, "with the column figure"),
        ("map", {"color": "site"}, "cannot be coloured"),
        ("map", {"only": "_hiden"}, "Did you mean '_hidden'"),
        ("column", {}, "Name the column"),
        ("path", {"start": "node:1"}, "both ends"),
        ("shifts", {"start": "id:1", "end": "id:1"}, "No column shifts"),
        ("mosaic", {}, "--image-shape"),
    ],
)
def test_mistakes_are_named(atlas, kind, options, words):
    with pytest.raises(FedsomError, match=words):
        atlas.plot(kind, **options)
    assert not pyplot.get_fignums()


def test_a_dropped_column_is_said_to_be_dropped(frame):
    atlas = Atlas(shape=(3, 3)).fit(read_table(frame, label="$y_$", drop="b"))
    with pytest.raises(FedsomError, match="The fit left 'b' out"):
        atlas.plot("column", column="b")


def test_an_item_of_a_set_is_drawn_as_its_share_of_each_node(frame):
    imports = [["socket", "open"] if size > 8 else ["open", "read", "write"] for size in frame["$a_$"]]
    atlas = Atlas(shape=(3, 3)).fit(frame.assign(imports=imports), y="$y_$")
    shares = (frame["$a_$"] > 8).groupby(atlas.nodes_).mean().reindex(range(9))
    drawn = atlas.plot("column", column="imports has socket").collections[0].get_array()
    np.testing.assert_allclose(drawn.filled(np.nan), shares, atol=1e-6)


def test_a_map_without_rows_draws_all_but_paths(frame):
    shared = Atlas(shape=(3, 3), keep_rows=False, noise=False).fit(frame, y="$y_$", sites=np.arange(240) % 2)
    assert {"0 (120)", "1 (120)"} <= set(rendered_texts(shared.plot(color="site")))
    assert 15 < shared.plot("column", column="$a_$").collections[0].get_array().max() < 25
    with pytest.raises(FedsomError, match="fedsom add"):
        shared.plot("path", start="node:0", end="node:8")


@pytest.mark.parametrize(
    ("name", "code", "start"), [("a.png", 0, b"\x89PNG"), ("a.PDF", 0, b"%PDF"), ("a.txt", 2, b"")]
)
def test_the_command_writes_the_format_that_is_named(atlas, tmp_path, name, code, start):
    atlas.save(tmp_path / "map.fsom")
    with pytest.raises(SystemExit) as stopped:
        main(
            ["plot", str(tmp_path / "map.fsom"), "path", "--from", "id:0", "--to", "id:200", "-o", str(tmp_path / name)]
        )
    assert stopped.value.code == code
    assert ((tmp_path / name).read_bytes()[:4] if (tmp_path / name).exists() else b"") == start
