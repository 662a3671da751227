"""What every encoder shares as a scikit-learn transformer."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fedsom.base.matrices import Floats, Matrix


class Encoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """`fit` leaves `model_`: a frozen dataclass of plain arrays that does the transforming and goes into an atlas."""

    model_: Any

    def transform(self, X: Any) -> Floats:
        """Encode rows, as float32. A row gets the same encoding whatever its batch."""
        check_is_fitted(self, "model_")
        return np.asarray(self.model_.transform(self._rows(X, reset=False)))

    def _rows(self, X: Any, *, reset: bool, **checks: Any) -> Matrix:
        """`X` as dense or CSR floats. With `reset` its columns are remembered; without, they must match."""
        rows = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=[np.float32, np.float64], **checks)
        return sparse.csr_array(rows) if sparse.issparse(rows) else rows

    @property
    def _n_features_out(self) -> int:
        one_row = np.zeros((1, self.n_features_in_), np.float32)
        return int(self.model_.transform(one_row).shape[1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
