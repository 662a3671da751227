"""`NeuralEncoder`: the network as a scikit-learn transformer."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from fedsom.base.matrices import generator
from fedsom.encoders.estimator import Encoder
from fedsom.encoders.neural.landmarks import find_landmarks
from fedsom.encoders.neural.model import NeuralModel
from fedsom.encoders.neural.settings import NeuralSettings
from fedsom.encoders.neural.training import train, train_across
from fedsom.encoders.neural.weights import initial_weights
from fedsom.neighbors.distinct import members_of, numbered_sites
from fedsom.som.lattice import Lattice


class NeuralEncoder(Encoder):
    """A small gated network that learns, without labels, to put a row beside its near neighbours.

    Unlike UMAP it holds no rows, so sites can train it together and share it. Fitting needs the extra `neural`.
    `X` is dense or sparse, and already scaled.

    Parameters
    ----------
    n_components : the width of the encoding.
    categorical : the (start, stop) range of each categorical column's one-hot columns; its last is the spare level.
    loss : "cauchy", or the paper's "simclr", "vicreg", "c3" or "contvicreg", which read a projection head.
    n_neighbors : a row's second view is one of this many nearest rows. With 0 it is the row itself, as in the paper.
    metric : "cosine" scales each row's numeric columns to one length first; "euclidean" does not.
        "auto" is cosine above 64 numeric columns.
    n_reduced : numeric columns are first reduced to this many, by PCA or, without enough landmarks, by a layer.
    width, depth : the units in a gated block, and the blocks in a branch. The paper has one block.
    batch_norm : normalise each numeric input by its batch, as the paper does.
    n_steps : steps of two batches each. By default it grows with the square root of the rows, up to 6,000.
    batch_size, learning_rate : pairs in a batch, and AdamW's highest rate.
    attraction : for "cauchy". Higher values give tighter groups with less detail inside them.
    temperature : for "simclr" and "contvicreg".
    zeta, gamma : for "c3": the cosine from which a pair is positive, and the stress on doubtful pairs.
    perturb_columns : the paper's p, the chance that a column of the second views is redrawn.
    perturb_cells, sparse_above : its q and psi_b. Where a column's commonest value has a share above `sparse_above`,
        each cell is redrawn only with chance `perturb_cells`.
    draws : redraw "uniform" over a column's range or levels, or from its "observed" values.
    tandem, tandem_weight : the shape of a map that trains along, and the weight of its pull on the encoding.
    n_rounds : across sites, how often the weights are averaged.
    n_landmarks : across sites, the most node means that are shared for all to train on. With 0 only weights travel.
    min_count : across sites, a site or a node with fewer distinct rows takes no part.
    device : "cpu", "cuda", or "auto" for a GPU if there is one.
    random_state : the seed. One seed gives one network on any number of threads.

    Attributes
    ----------
    model_ : the `NeuralModel`, which encodes with NumPy alone.
    map_weights_ : (n_nodes, n_components), the map trained in tandem; otherwise None.
    """

    model_: NeuralModel

    def __init__(
        self,
        n_components: int = 16,
        *,
        categorical: Sequence[Sequence[int]] | None = None,
        loss: str = "cauchy",
        n_neighbors: int = 10,
        metric: str = "auto",
        n_reduced: int | None = 64,
        width: int = 128,
        depth: int = 2,
        batch_norm: bool = False,
        n_steps: int | None = None,
        batch_size: int = 256,
        learning_rate: float = 0.008,
        attraction: float = 1.5,
        temperature: float = 0.5,
        zeta: float = 0.6,
        gamma: float = 0.1,
        perturb_columns: float = 0.0,
        perturb_cells: float = 0.1,
        sparse_above: float = 0.9,
        draws: str = "uniform",
        tandem: int | Sequence[int] | None = None,
        tandem_weight: float = 0.1,
        n_rounds: int = 10,
        n_landmarks: int = 2000,
        min_count: int = 5,
        device: str = "cpu",
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.categorical = categorical
        self.loss = loss
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.n_reduced = n_reduced
        self.width = width
        self.depth = depth
        self.batch_norm = batch_norm
        self.n_steps = n_steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.attraction = attraction
        self.temperature = temperature
        self.zeta = zeta
        self.gamma = gamma
        self.perturb_columns = perturb_columns
        self.perturb_cells = perturb_cells
        self.sparse_above = sparse_above
        self.draws = draws
        self.tandem = tandem
        self.tandem_weight = tandem_weight
        self.n_rounds = n_rounds
        self.n_landmarks = n_landmarks
        self.min_count = min_count
        self.device = device
        self.random_state = random_state

    def settings(self) -> NeuralSettings:
        """The checked options, with a seed drawn from `random_state`: what `initial_weights` takes."""
        options = self.get_params()
        for name in ("categorical", "n_landmarks", "device", "random_state"):
            del options[name]
        options["seed"] = int(generator(self.random_state).integers(2**31))
        if self.tandem is not None:
            options["tandem"] = Lattice(tuple(np.ravel(self.tandem).tolist()))
        return NeuralSettings(**options)

    def fit(self, X: Any, y: Any = None, sites: Any = None) -> Self:
        """`y` is ignored. With `sites`, a key per row, each site trains on its own rows and weights are averaged."""
        settings = self.settings()
        rows = self._rows(X, reset=True)
        n_rows, n_columns = rows.shape
        categorical = () if self.categorical is None else self.categorical
        if sites is None:
            start = initial_weights(settings, n_columns, categorical, sample=rows)
            weights = train(start, rows, self.device)
        else:
            parts = [rows[members] for members in members_of(numbered_sites(sites, n_rows))]
            landmarks = find_landmarks(parts, self.n_landmarks, settings)
            start = initial_weights(settings, n_columns, categorical, landmarks=landmarks)
            weights = train_across(start, parts, self.device, landmarks)
        self.model_ = weights.model
        self.map_weights_ = None if weights.map is None else weights.map.weights
        return self
