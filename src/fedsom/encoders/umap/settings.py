"""The options of UMAP, checked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from fedsom.base.errors import FedsomError, check_choice, check_count
from fedsom.base.matrices import Mask


@dataclass(frozen=True)
class UMAPSettings:
    """See `UMAPEncoder` for what each one does."""

    n_components: int = 8
    n_neighbors: int = 15
    metric: str = "auto"
    min_dist: float = 0.0
    repulsion: float = 1.0
    n_epochs: int | None = None
    pca_components: int | None = 48
    categorical: Sequence[Sequence[int]] | None = None

    def __post_init__(self) -> None:
        check_count("n_components", self.n_components, high=256)
        check_count("n_neighbors", self.n_neighbors, low=2, high=1000)
        check_choice("metric", self.metric, ("auto", "euclidean", "cosine"))
        check_count("n_epochs", self.epochs, high=100_000)
        if self.pca_components is not None:
            check_count("pca_components", self.pca_components)
        if not (isinstance(self.min_dist, Real) and 0 <= self.min_dist <= 1):
            raise FedsomError(f"min_dist must be a number from 0 to 1; got {self.min_dist!r}.")
        if not (isinstance(self.repulsion, Real) and 0 < self.repulsion <= 100):
            raise FedsomError(f"repulsion must be a number above 0 and at most 100; got {self.repulsion!r}.")

    @property
    def epochs(self) -> int:
        """In few dimensions points have to squeeze past each other, which takes longer."""
        if self.n_epochs is not None:
            return self.n_epochs
        return 500 if self.n_components <= 3 else 200

    def one_hot_columns(self, width: int) -> Mask:
        """Which of `width` columns lie in the `categorical` ranges."""
        chosen = np.zeros(width, bool)
        if self.categorical is None:
            return chosen
        spans: Iterable[object] = self.categorical if np.iterable(self.categorical) else [self.categorical]
        for span in spans:
            ends = np.asarray(span)
            if ends.shape != (2,) or ends.dtype.kind not in "iu" or not 0 <= ends[0] <= ends[1] <= width:
                raise FedsomError(
                    f"categorical must be (start, stop) ranges within the {width} columns; got {span!r} among them."
                )
            start, stop = ends
            chosen[start:stop] = True
        return chosen
