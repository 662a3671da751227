"""`SPML`: the scikit-learn front of structure-preserving metric learning."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fedsom.base.errors import FedsomError, check_choice, check_count
from fedsom.base.matrices import Array, Floats, check_finite, generator
from fedsom.base.threads import single_blas_thread
from fedsom.encoders.estimator import Encoder
from fedsom.encoders.projection import Projection
from fedsom.encoders.spml.labels import class_numbers, subcluster_counts
from fedsom.encoders.spml.terms import BASES
from fedsom.encoders.spml.training import Settings, learn_metric


class SPML(Encoder):
    """Learn a linear map from coarse labels that pulls the classes apart and keeps the subgroups inside each.

    The loss is `base + structure_weight * structure`. Chu's published method is
    `SPML(base="mmc", structure="concentration", n_subclusters=k)`; the defaults do much better on real data.

    Parameters
    ----------
    n_components : The most dimensions to keep. None keeps every column of narrow data, and 160 at most of wide data.
    base : What parts the classes: "nca", "lmnn" or "mmc".
    structure : What keeps the subgroups: "neighbors", "concentration" or None.
    structure_weight : None means 0.2 for "neighbors", and columns^2 x all subclusters for "concentration".
    n_neighbors : How many of a row's nearest classmates in a batch "neighbors" and "lmnn" hold on to.
    n_subclusters : For "concentration": the subclusters in every class, or a dict of them by label.
    solver : "adam", "lbfgs", or "projected" (the report's, for its own loss). "auto" takes "lbfgs" where the loss has
        "mmc" or "concentration" in it, and "adam" otherwise.
    max_iter : The solver's steps. None means 100 to 400 of "adam" by the number of rows, 50 of "lbfgs" and 200 of
        "projected".
    random_state : Seeds the choice of batches.

    Attributes
    ----------
    components_ : The map L, (n_components, n_features), in falling order of the variance that each output has.
    classes_ : The labels, in order of first appearance.
    n_iter_ : The steps taken.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, digit = load_digits(return_X_y=True)
    >>> SPML(n_components=4, random_state=0).fit_transform(X, digit % 2).shape
    (1797, 4)
    """

    model_: Projection

    def __init__(
        self,
        n_components: int | None = None,
        *,
        base: str = "nca",
        structure: str | None = "neighbors",
        structure_weight: float | None = None,
        n_neighbors: int = 5,
        n_subclusters: int | Mapping[Any, int] | None = None,
        solver: str = "auto",
        max_iter: int | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
    ) -> None:
        self.n_components = n_components
        self.base = base
        self.structure = structure
        self.structure_weight = structure_weight
        self.n_neighbors = n_neighbors
        self.n_subclusters = n_subclusters
        self.solver = solver
        self.max_iter = max_iter
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from dense or sparse rows and their labels. None, NaN, "" and -1 mark a row as unlabelled."""
        self._check_parameters()
        rows = self._rows(X, reset=True, ensure_all_finite=False)
        check_finite(rows)
        numbers, classes = class_numbers(y, rows.shape[0])
        settings = self._settings(classes)
        with single_blas_thread():
            self.model_, self.n_iter_ = learn_metric(rows, numbers, settings, generator(self.random_state))
        self.classes_ = classes
        return self

    @property
    def components_(self) -> Floats:
        check_is_fitted(self, "model_")
        return self.model_.full_components()

    def get_mahalanobis_matrix(self) -> Floats:
        """A = L^T L, (n_features, n_features), built on request: for wide rows it is large."""
        components = self.components_
        return np.asarray(components.T @ components)

    def pair_distances(self, X: Any, Y: Any) -> Floats:
        """The learnt distance from each row of X to the row of Y at the same position."""
        check_is_fitted(self, "model_")
        first = self._rows(X, reset=False)
        second = self._rows(Y, reset=False)
        if first.shape != second.shape:
            raise FedsomError(f"X and Y must pair up row by row; got {first.shape[0]:,} and {second.shape[0]:,} rows.")
        mapped_differences = (first - second) @ self.components_.T
        return np.asarray(np.linalg.norm(mapped_differences, axis=1))

    def _check_parameters(self) -> None:
        check_choice("base", self.base, BASES)
        check_choice("structure", self.structure, ("neighbors", "concentration", None))
        check_choice("solver", self.solver, ("auto", "adam", "lbfgs", "projected"))
        check_count("n_neighbors", self.n_neighbors)
        for name in ("n_components", "max_iter"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        weight = self.structure_weight
        if weight is not None and not (isinstance(weight, Real) and 0 <= float(weight) < np.inf):
            raise FedsomError(f"structure_weight must be a number from 0 up, or None; got {weight!r}.")
        if self.n_subclusters is not None and self.structure != "concentration":
            raise FedsomError('Only structure="concentration" uses n_subclusters. Choose it, or leave the count out.')
        if self.solver == "projected" and (self.base != "mmc" or self.structure == "neighbors"):
            raise FedsomError('solver="projected" is for base="mmc", with structure="concentration" or None.')

    def _settings(self, classes: Array) -> Settings:
        counts_subclusters = self.structure == "concentration"
        best_solver = "lbfgs" if counts_subclusters or self.base == "mmc" else "adam"
        return Settings(
            n_components=self.n_components,
            base=self.base,
            structure=self.structure,
            structure_weight=self.structure_weight,
            n_neighbors=self.n_neighbors,
            subclusters=subcluster_counts(self.n_subclusters if counts_subclusters else 1, classes),
            solver=best_solver if self.solver == "auto" else self.solver,
            max_iter=self.max_iter,
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
