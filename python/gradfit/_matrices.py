"""Wraps a float array or sparse matrix as a `_core.Matrix`, with a copy only where required."""

from typing import Any

import numpy as np

from gradfit import _core
from gradfit._devices import is_on_gpu, make_device_view


def make_matrix_view(X: Any) -> _core.Matrix:
    """Returns a view of ``X``. Copies unaligned arrays, and CSR that is not in canonical format."""
    if not isinstance(X, np.ndarray):
        return make_device_view(X) if is_on_gpu(X) else _make_csr_view(X)
    is_aligned = X.flags.aligned and not any(stride % X.itemsize for stride in X.strides)
    return _core.make_dense_view(X if is_aligned else X.copy())


def _make_csr_view(X: Any) -> _core.Matrix:
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    index_type = np.promote_types(X.indices.dtype, X.indptr.dtype)
    columns, row_starts = (
        np.require(array, index_type, ["C", "A"]) for array in (X.indices, X.indptr)
    )
    return _core.make_csr_view(
        np.require(X.data, None, ["C", "A"]), columns, row_starts, X.shape[1]
    )
