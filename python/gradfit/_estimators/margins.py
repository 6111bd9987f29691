"""Margins from an estimator's current ``coef_`` and ``intercept_``."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from gradfit import _core
from gradfit._devices import is_on_gpu
from gradfit._estimators.inputs import FloatArray

# From about this many dense rows, the library's kernels repay converting a sparse coef_ to dense.
_MIN_DENSIFYING_ROW_COUNT = 16


@dataclass(frozen=True)
class InterceptRemainders:
    """The low-order parts of fitted intercepts, which columns with large means require."""

    intercepts: FloatArray  # In ascending order.
    remainders: FloatArray

    @classmethod
    def from_models(cls, models: list[_core.Model]) -> Self | None:
        """Returns None if no intercept of ``models`` has a low-order part."""
        pairs = sorted(
            (intercept, remainder)
            for model in models
            for intercept, remainder in zip(
                model.intercepts, model.intercept_remainders, strict=True
            )
            if remainder is not None
        )
        return cls(*np.array(pairs).T.copy()) if pairs else None

    def look_up(self, intercepts: FloatArray) -> FloatArray:
        """Returns the low-order part of each of ``intercepts``, or NaN if the user modified it."""
        indices = np.searchsorted(self.intercepts[:-1], intercepts)
        return np.where(self.intercepts[indices] == intercepts, self.remainders[indices], np.nan)


def compute_sparse_margins(X: Any, coef: Any, intercept: Any) -> FloatArray | None:
    """Returns the margins for a sparse ``coef``, or None if `compute_margins` should compute them.

    That is so where it is faster, and for values that are not finite, whose location it reports.
    """
    is_sparse = sparse.issparse(X)
    if not is_sparse and (is_on_gpu(X) or len(X) >= _MIN_DENSIFYING_ROW_COUNT):
        return None
    products = (coef @ X.T).T
    margins: FloatArray = (products.toarray() if is_sparse else products) + intercept
    is_finite = np.isfinite(X.data if is_sparse else X).all() and np.isfinite(margins).all()
    return margins if is_finite else None


def compute_margins(
    x: _core.Matrix,
    coefficients: FloatArray,
    intercepts: FloatArray,
    remainders: InterceptRemainders | None,
    thread_count: int | None,
) -> FloatArray:
    """Returns the margins of the rows of ``x``, with one column per row of ``coefficients``."""
    low_order_parts = None if remainders is None else remainders.look_up(intercepts)
    margins = _core.compute_margins(
        x, coefficients.ravel(), intercepts, low_order_parts, thread_count or 0
    )
    return margins.reshape(-1, len(intercepts))
