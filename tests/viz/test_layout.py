import numpy as np
import pytest
from scipy.spatial.distance import pdist

from fedsom.clustering.hierarchy import Hierarchy
from fedsom.som.lattice import Lattice
from fedsom.viz.cuts import make_cuts
from fedsom.viz.layout import lay_out
from fedsom.viz.palette import COLORS, OTHER
from fedsom.viz.scene import DrawnGraph

FLAT = [Lattice((11, 7)), Lattice((7, 11)), Lattice((1, 9)), Lattice((9, 1)), Lattice((5, 6), hexagonal=True)]
OTHERS = [Lattice((70,)), Lattice((5, 3, 4)), Lattice((2, 3, 4, 2)), Lattice((2,) * 5), Lattice((4, 4), True, True)]


@pytest.mark.parametrize("lattice", FLAT + OTHERS, ids=str)
def test_cells_fit_the_box_and_touch_only_their_neighbours(lattice):
    layout = lay_out(lattice)
    left, top, width, height = layout.box
    assert ((layout.cells() > [left, top]) & (layout.cells() < [left + width, top + height])).all()
    apart, pairs = pdist(layout.centres), np.column_stack(np.triu_indices(lattice.size, 1))
    assert apart.min() == pytest.approx(1)
    drawn = lattice.edges()[layout.touching(lattice.edges())]
    assert drawn.tolist() == pairs[apart < 1.01].tolist()
    assert (len(drawn) == len(lattice.edges())) == (lattice in FLAT)


def test_rows_run_down_and_slices_are_named_by_their_leading_axes():
    assert lay_out(Lattice((2, 3))).centres.tolist() == [[0, 0], [1, 0], [2, 0], [0, 1], [1, 1], [2, 1]]
    captions = lay_out(Lattice((2, 3, 4, 4))).captions
    assert [caption.text for caption in captions[2:4]] == ["slice 0,2", "slice 1,0"]
    assert captions[3].x == captions[0].x
    assert captions[3].y > captions[2].y == captions[0].y


def test_outlines_are_the_rim_and_the_borders():
    layout = lay_out(Lattice((2, 3)))
    middles = layout.outlines(np.array([0, 0, 1, 0, 1, 1])).mean(axis=1)
    inner = [(x, y) for x, y in middles.tolist() if -0.5 < x < 2.5 and -0.5 < y < 1.5]
    assert len(middles) == 10 + 3
    assert sorted(inner) == [(0.5, 1), (1, 0.5), (1.5, 0)]
    assert len(lay_out(Lattice((3, 3), hexagonal=True)).outlines(np.arange(9))) == 9 * 6 - 16


def test_cheaper_edges_are_thicker_and_fuller_nodes_larger():
    lattice = Lattice((1, 5))
    graph = DrawnGraph.of(lattice, np.array([1, 9, 4, 2, 0]), lattice.edges(), np.array([0.5, 1e-4, 0.01, 1]))
    assert graph.edges.tolist() == [[0, 1], [1, 2], [2, 3]]
    assert graph.widths.argsort().tolist() == [0, 2, 1]
    assert graph.radii.argsort().tolist() == [4, 0, 3, 2, 1]


def test_a_split_leaves_the_other_colours_alone_and_neighbours_differ():
    lattice, sizes = Lattice((1, 16)), np.random.default_rng(0).integers(1, 99, 16)
    hierarchy = Hierarchy(np.arange(16), sizes, np.arange(30).reshape(15, 2), np.arange(15.0))
    graph = DrawnGraph.of(lattice, sizes, lattice.edges(), np.ones(15))
    cuts = make_cuts(hierarchy, 4, hierarchy.cut(4), lattice.edges(), graph)
    for count in range(2, 17):
        cut, coarser = cuts[count], cuts[count - 1]
        colors = cut.colors[cut.clusters]
        assert len(set(cut.clusters[colors != coarser.colors[coarser.clusters]])) == 1
        assert ((np.diff(colors) != 0) == (np.diff(cut.clusters) != 0)).all()
        assert cut.clusters[cut.tag_places[:, 0].round().astype(int)].tolist() == cut.tagged.tolist()
        assert set(cut.tagged) == set(range(count))


def test_the_maps_own_cut_keeps_the_maps_own_numbers():
    lattice = Lattice((1, 4))
    hierarchy = Hierarchy(np.arange(4), np.array([4, 3, 2, 1]), np.arange(6).reshape(3, 2), np.arange(3.0))
    graph = DrawnGraph.of(lattice, hierarchy.sizes, lattice.edges(), np.ones(3))
    by_size, renumbered = (
        make_cuts(hierarchy, 3, np.array(own), lattice.edges(), graph)[3] for own in ([0, 0, 1, 2], [2, 2, 0, 1])
    )
    assert renumbered.clusters.tolist() == [2, 2, 0, 1]
    assert renumbered.colors[renumbered.clusters].tolist() == by_size.colors[by_size.clusters].tolist()


# Machado, Oliveira and Fernandes (2009), at full severity, in linear RGB.
VISION = {
    "usual": np.eye(3),
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritanopia": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


@pytest.mark.parametrize("vision", VISION)
def test_colours_stay_apart_for_the_colour_blind(vision):
    rgb = np.array([list(bytes.fromhex(color[1:])) for color in (*COLORS, OTHER)]) / 255
    seen = (rgb**2.2 @ np.transpose(VISION[vision])).clip(0, 1)
    cones = np.cbrt(seen @ np.array([[0.412, 0.536, 0.051], [0.212, 0.681, 0.107], [0.088, 0.282, 0.630]]).T)
    oklab = cones @ np.array([[0.210, 0.794, -0.004], [1.978, -2.429, 0.451], [0.026, 0.783, -0.809]]).T
    assert pdist(oklab).min() > 0.07
