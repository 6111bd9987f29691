"""Leave-one-out residuals of ridge regression for many penalties, from one Gram matrix."""

from typing import Any, NamedTuple

import numpy as np
from numpy import linalg  # SciPy's linalg has its own thread pool, which competes with NumPy's.
from scipy import sparse
from scipy.linalg import blas, lapack

from gradfit._estimators.inputs import FloatArray

# Values of X per block, so that a tall matrix is never copied in full.
_BLOCK_VALUE_COUNT = 1 << 20
# A smaller relative error in a residual is unlikely to change the selected penalty.
_MAX_RELATIVE_ERROR = 1e-4
# An eigendecomposition costs as much as inverting this many Cholesky factors.
_MAX_FACTORED_ALPHA_COUNT = 6


class LeaveOneOut(NamedTuple):
    """Both arrays have the shape (rows, targets, alphas)."""

    residuals: FloatArray  # Multiplied by sqrt(weights).
    # For wide data, the fit to all rows has the coefficients Xᵀ times these.
    dual_coefficients: FloatArray | None = None


def compute_leave_one_out(
    X: Any, y: FloatArray, weights: FloatArray, alphas: FloatArray, *, intercept: bool
) -> LeaveOneOut:
    """Fits each column of ``y`` with each of ``alphas``, leaving out each row in turn."""
    sqrt_weights = np.sqrt(weights)
    weight_fractions = weights / weights.sum() if intercept else np.zeros(len(y))
    targets = sqrt_weights[:, None] * (y - weight_fractions @ y)
    if X.shape[0] > X.shape[1]:
        return LeaveOneOut(_solve_primal(X, targets, sqrt_weights, weight_fractions, alphas))
    solutions, diagonals = _solve_dual(X, targets, sqrt_weights, weight_fractions, alphas)
    return LeaveOneOut(solutions / diagonals[:, None, :], sqrt_weights[:, None, None] * solutions)


def _solve_primal(
    X: Any,
    targets: FloatArray,
    sqrt_weights: FloatArray,
    weight_fractions: FloatArray,
    alphas: FloatArray,
) -> FloatArray:
    """Computes the residuals from the Gram matrix XᵀX, for more rows than columns."""
    row_count, column_count = X.shape
    block_size = max(column_count, _BLOCK_VALUE_COUNT // column_count)
    blocks = [slice(first, first + block_size) for first in range(0, row_count, block_size)]
    mean = sum(weight_fractions[block] @ X[block] for block in blocks)

    def center_block(block: slice) -> FloatArray:
        values: FloatArray = np.subtract(
            X[block].toarray() if sparse.issparse(X) else X[block], mean, dtype=np.float64
        )
        return np.multiply(values, sqrt_weights[block, None], out=values)

    gram, target_products = (
        np.zeros((column_count, column_count)),
        np.zeros((column_count, targets.shape[1])),
    )
    for block in blocks:
        values = center_block(block)
        gram += values.T @ values
        target_products += values.T @ targets[block]
    eigenvalues, eigenvectors = _decompose_gram(gram, alphas.min())
    inverses = 1 / (1 + np.outer(np.maximum(eigenvalues, 0), alphas - alphas.min()))
    solutions = ((eigenvectors.T @ target_products)[:, :, None] * inverses[:, None, :]).reshape(
        column_count, -1
    )

    residuals = np.empty((*targets.shape, len(alphas)))
    for block in blocks:
        projected = center_block(block) @ eigenvectors
        fitted = (projected @ solutions).reshape(len(projected), -1, len(alphas))
        leverage = np.square(projected, out=projected) @ inverses + weight_fractions[block, None]
        residuals[block] = (targets[block, :, None] - fitted) / (1 - leverage[:, None, :])
    return residuals


def _decompose_gram(gram: FloatArray, min_alpha: float) -> tuple[FloatArray, FloatArray]:
    """Returns the generalized eigenvalues and eigenvectors of I and ``gram + min_alpha * I``.

    Unlike a direct eigendecomposition of ``gram``, this is accurate for columns of any scale.
    """
    rounding_error = len(gram) * np.finfo(np.float64).eps * gram.diagonal()
    while True:
        try:
            regularized = gram + np.diag(np.maximum(min_alpha, rounding_error))
            scales = np.sqrt(regularized.diagonal())
            inverse = linalg.inv(linalg.cholesky(regularized / scales / scales[:, None])) / scales
            eigenvalues, eigenvectors = linalg.eigh(inverse @ inverse.T)
            return eigenvalues, inverse.T @ eigenvectors
        except linalg.LinAlgError:
            # Cholesky needs a positive definite matrix, which rounding can violate for collinear
            # columns.
            if np.all(rounding_error >= gram.diagonal()):
                raise
            rounding_error *= 16


def _solve_dual(
    X: Any,
    targets: FloatArray,
    sqrt_weights: FloatArray,
    weight_fractions: FloatArray,
    alphas: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Inverts the kernel matrix XXᵀ plus each alpha, for no more rows than columns.

    Returns the inverses times ``targets``, and their diagonals, with one last index per alpha.
    """
    is_factored = len(alphas) <= _MAX_FACTORED_ALPHA_COUNT
    if sparse.issparse(X):
        values = X.astype(np.float64, copy=False)
        kernel = (values @ values.T).toarray()
    else:
        values = X - np.einsum("i,ij", weight_fractions, X)
        # Only one library's BLAS is used, since the idle threads of the other would spin.
        kernel = _compute_lower_kernel(values) if is_factored else values @ values.T
    kernel *= np.outer(sqrt_weights, sqrt_weights)
    if is_factored:
        result = _invert_by_cholesky(kernel, targets, np.sqrt(weight_fractions), alphas)
        if result is not None:
            return result
        kernel = np.tril(kernel) + np.tril(kernel, -1).T
    return _invert_by_eigenvectors(
        kernel, values, targets, sqrt_weights, alphas, intercept=bool(weight_fractions.any())
    )


def _compute_lower_kernel(values: FloatArray) -> FloatArray:
    """Returns the lower triangle of ``values @ values.T``, without copying ``values``."""
    if values.flags.f_contiguous:
        return np.asarray(blas.dsyrk(1.0, values).T)
    return np.asarray(blas.dsyrk(1.0, values.T, trans=1).T)


def _invert_by_cholesky(
    kernel: FloatArray, targets: FloatArray, intercept_axis: FloatArray, alphas: FloatArray
) -> tuple[FloatArray, FloatArray] | None:
    """Implements `_solve_dual` from the lower triangle of ``kernel``, or returns None if that would
    be inaccurate. ``intercept_axis`` is the intercept's column as a unit vector, or zeros.
    """
    trace = kernel.trace()
    # The intercept's direction is projected out, so any curvature along it changes no result. This
    # amount keeps the matrix well conditioned.
    matrix = kernel + np.outer(trace / len(kernel) * intercept_axis, intercept_axis)
    right_sides = np.column_stack([targets, intercept_axis])
    solutions, diagonals = [], []
    for alpha in alphas:
        regularized = matrix.copy()
        regularized.flat[:: len(matrix) + 1] += alpha
        factor, failure = lapack.dpotrf(regularized.T, overwrite_a=True)
        if failure:
            return None
        solved = lapack.dpotrs(factor, right_sides)[0]
        inverse_factor = lapack.dtrtri(factor, overwrite_c=True)[0]
        diagonal = np.einsum("ij,ij->i", inverse_factor, inverse_factor)
        # The two traces bound the condition number.
        if not np.finfo(np.float64).eps * trace * diagonal.sum() <= _MAX_RELATIVE_ERROR:
            return None
        products = np.einsum("i,ij", intercept_axis, solved)
        correction = solved[:, -1] / (products[-1] or 1)
        solutions.append(solved[:, :-1] - np.outer(correction, products[:-1]))
        diagonals.append(diagonal - correction * solved[:, -1])
    return np.stack(solutions, axis=-1), np.stack(diagonals, axis=-1)


def _invert_by_eigenvectors(
    kernel: FloatArray,
    values: Any,
    targets: FloatArray,
    sqrt_weights: FloatArray,
    alphas: FloatArray,
    *,
    intercept: bool,
) -> tuple[FloatArray, FloatArray]:
    """Implements `_solve_dual` with one decomposition of ``kernel``, or of its rows ``values``."""
    # The unpenalized intercept accounts for one direction. A Householder reflection maps that
    # direction to the first axis, which is then removed.
    intercept_count = int(intercept)
    householder = sqrt_weights.copy()
    householder[0] += linalg.norm(sqrt_weights)
    householder *= intercept_count * np.sqrt(2) / linalg.norm(householder)

    def apply_reflection(matrix: FloatArray) -> FloatArray:
        return np.asarray(matrix - np.outer(householder, householder @ matrix))

    eigenvalues, eigenvectors = linalg.eigh(
        apply_reflection(apply_reflection(kernel).T)[intercept_count:, intercept_count:]
    )
    # The kernel squares the ratios of the column scales. If its rounding error is significant
    # relative to the penalty, the SVD of the rows is used instead, which is slower.
    rounding_error = np.finfo(np.float64).eps * eigenvalues[-1]
    if not sparse.issparse(values) and rounding_error > _MAX_RELATIVE_ERROR * (
        max(eigenvalues[0], 0) + alphas.min()
    ):
        eigenvectors, singular_values, _ = linalg.svd(
            apply_reflection(sqrt_weights[:, None] * values)[intercept_count:], full_matrices=False
        )
        eigenvalues = singular_values**2
    eigenvectors = apply_reflection(np.pad(eigenvectors, ((intercept_count, 0), (0, 0))))
    inverses = 1 / (np.maximum(eigenvalues, 0)[:, None] + alphas)
    dual_coefficients = eigenvectors @ (
        (eigenvectors.T @ targets)[:, :, None] * inverses[:, None, :]
    ).reshape(len(eigenvalues), -1)
    return dual_coefficients.reshape(*targets.shape, -1), eigenvectors**2 @ inverses
