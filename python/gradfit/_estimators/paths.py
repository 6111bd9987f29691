"""The coefficients of the lasso and the elastic net along a sequence of penalties."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from gradfit import _core
from gradfit._devices import is_on_gpu, make_device_view
from gradfit._estimators import diagnostics, inputs
from gradfit._estimators.inputs import FloatArray
from gradfit._estimators.parameters import (
    BOOLEAN,
    DEPRECATED,
    MATRIX,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    POSITIVE_INTEGER,
    RATIO,
    SQUARED_LOSS_FACTOR,
    allow_choices,
    allow_list,
    check_values,
    convert_tol_to_gap,
    make_penalty_options,
)
from gradfit._matrices import make_matrix_view

PATH_CONSTRAINTS = {
    "eps": POSITIVE,
    "alphas": POSITIVE_INTEGER | allow_list(NON_NEGATIVE),
    "precompute": BOOLEAN | allow_choices("auto") | MATRIX,
}
_FUNCTION_CONSTRAINTS = PATH_CONSTRAINTS | {
    "l1_ratio": RATIO,
    "n_alphas": POSITIVE_INTEGER | DEPRECATED,
    "alphas": PATH_CONSTRAINTS["alphas"] | NONE | allow_choices("warn"),
    "return_n_iter": BOOLEAN,
}
_IGNORED_PARAMETERS = {"random_state", "selection", "do_screening", "early_stopping"}
_DEFAULT_ALPHA_COUNT = 100
_DEFAULT_TOL = 1e-4


def compute_dual_gap(report: _core.Report) -> float:
    """Returns the absolute duality gap, in the scale of scikit-learn's objective."""
    return (report.gap or 0) * report.objective / SQUARED_LOSS_FACTOR


def _multiply_transposed(X: Any, values: FloatArray) -> Any:
    """Returns ``X.T @ values``, which is NaN if ``X`` is not finite."""
    if sparse.issparse(X):
        return X.T @ values
    if not is_on_gpu(X):
        # Unlike `@`, einsum neither copies float32 to float64 nor starts BLAS threads that spin.
        return np.einsum("ij,i->j", X, values)
    try:
        return _core.compute_margins(make_device_view(X.T), values, np.zeros(1), None, 0)
    except ValueError:
        return np.nan


def make_alpha_grid(
    X: Any,
    residuals: FloatArray,
    weights: FloatArray | None,
    ratios: FloatArray,
    *,
    alphas: Any,
    eps: float,
    positive: bool,
) -> FloatArray:
    """Returns one row of alphas, in descending order, for each L1 ratio in ``ratios``.

    ``alphas`` is their count or their values. ``residuals`` are those of zero coefficients.
    """
    if not isinstance(alphas, Integral):
        return np.tile(np.sort(np.asarray(alphas, dtype=np.float64))[::-1], (len(ratios), 1))
    if not ratios.all():
        raise ValueError("The alpha grid is undefined for l1_ratio=0; pass alphas as an array.")
    total_weight = inputs.compute_total_weight(weights, len(residuals))
    products = _multiply_transposed(X, inputs.multiply_weights(weights, residuals) / total_weight)
    max_alphas = np.max(np.maximum(products, 0) if positive else np.abs(products)) / ratios
    min_alpha = np.finfo(np.float64).resolution
    # The library reports any non-finite input value later, with its location.
    if not np.all(np.isfinite(max_alphas) & (max_alphas > min_alpha)):
        return np.full((len(ratios), int(alphas)), min_alpha)
    return np.geomspace(max_alphas, max_alphas * eps, int(alphas), axis=1)


def _convert_path_inputs(X: Any, y: Any) -> tuple[Any, FloatArray]:
    """Returns ``X`` as a float array or CSR matrix, and ``y`` as one value or column per row."""
    inputs.reject_dask(X, "A penalty path cannot run on a cluster")
    if is_on_gpu(X):
        raise TypeError("A penalty path does not run on a GPU; copy X to the host.")
    if y is None:
        raise ValueError("y is None; pass one target for each row of X.")
    if not inputs.is_float_matrix(X):
        X = check_array(X, **inputs.FEATURE_CONVERSION, input_name="X")
    y = inputs.convert_targets(
        None, y.toarray() if sparse.issparse(y) else y, make_matrix_view(X), multi_output=True
    )
    if y.size != len(y):
        raise ValueError(
            f"y has {y.shape[1]} columns, but the multi-task penalty is not supported; "
            "compute the path of each column separately."
        )
    return X, y


def _make_start(coef_init: Any, feature_count: int) -> FloatArray | None:
    if coef_init is None:
        return None
    if np.size(coef_init) != feature_count:
        raise ValueError(
            f"coef_init has the shape {np.shape(coef_init)}; give one value for each of the "
            f"{feature_count} columns of X."
        )
    return np.append(0.0, inputs.convert_vector(np.ravel(coef_init), "coef_init", feature_count))


def enet_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    n_alphas: int | str = "deprecated",
    alphas: Any = None,
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    coef_init: Any = None,
    verbose: int = False,
    return_n_iter: bool = False,
    positive: bool = False,
    check_input: bool = True,
    sample_weight: Any = None,
    tol: float = _DEFAULT_TOL,
    max_iter: int = 1000,
    **params: Any,
) -> tuple[Any, ...]:
    """Solve `ElasticNet` without an intercept for each of a sequence of ``alpha`` values.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
        The features. For the path of a model with an intercept, center ``X`` and ``y``.
    y : array of shape (n_samples,)
        The target.
    l1_ratio : float, default=0.5
        Fraction of the penalty that is L1.
    eps : float, default=1e-3
        Ratio of the smallest ``alpha`` in the grid to the smallest ``alpha`` at which all
        coefficients are zero.
    alphas : int or array, optional
        Number of ``alpha`` values in the grid, or the values themselves. By default 100.
    n_alphas : int, optional
        The older alternative to an integer ``alphas``.
    coef_init : array of shape (n_features,), optional
        The start of the first fit.
    verbose : int, default=False
        Print each ``alpha`` with its duality gap.
    return_n_iter : bool, default=False
        Also return the iteration counts.
    sample_weight : array of shape (n_samples,), optional
        Weight of each row.
    positive, tol, max_iter : optional
        As for `ElasticNet`.
    precompute, Xy, copy_X, check_input : optional
    random_state, selection, do_screening, early_stopping : optional
        Accepted for compatibility with scikit-learn. They do not affect the result.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
        The penalty strengths, in descending order.
    coefs : ndarray of shape (n_features, n_alphas)
        The coefficients for each of them.
    dual_gaps : ndarray of shape (n_alphas,)
        Upper bounds on the distance of each objective from its optimum.
    n_iters : list of int
        Only with ``return_n_iter``.

    Examples
    --------
    >>> from gradfit import enet_path
    >>> enet_path([[-1, 0], [0, 1], [1, 0]], [-2, 0, 2], alphas=[0.5, 4])[1].round(6)
    array([[0.      , 1.181818],
           [0.      , 0.      ]])
    """
    check_values("enet_path", locals() | params, _FUNCTION_CONSTRAINTS)
    if unknown_names := sorted(params.keys() - _IGNORED_PARAMETERS):
        raise ValueError(f"Unexpected parameters in params: {unknown_names}; remove them.")
    X, y = _convert_path_inputs(X, y)
    x, target = make_matrix_view(X), inputs.convert_to_doubles(y.ravel())
    weights = inputs.convert_weights(sample_weight, x)
    if alphas is None or isinstance(alphas, str):
        alphas = _DEFAULT_ALPHA_COUNT if isinstance(n_alphas, str) else n_alphas
    ratios = np.array([l1_ratio], np.float64)
    grid = make_alpha_grid(X, target, weights, ratios, alphas=alphas, eps=eps, positive=positive)[0]
    penalties = make_penalty_options(SQUARED_LOSS_FACTOR * grid, ratios)
    coefficients, reports = _core.fit_penalty_path(
        x,
        target,
        weights,
        list(zip(penalties["l1"].tolist(), penalties["l2"].tolist(), strict=True)),
        bool(positive),
        convert_tol_to_gap(tol, _DEFAULT_TOL),
        int(max_iter),
        _make_start(coef_init, x.columns),
    )
    gaps = np.array([compute_dual_gap(report) for report in reports])
    if verbose:
        for alpha, gap in zip(grid, gaps, strict=True):
            print(f"alpha {alpha:.6g}: duality gap {gap:.3g}")
    if unconverged_alphas := grid[[report.status != "converged" for report in reports]].tolist():
        diagnostics.warn_convergence(
            f"{len(unconverged_alphas)} of the path's fits did not converge, the first at "
            f"alpha={unconverged_alphas[0]:.6g}; raise max_iter, or remove the smallest alphas.",
            stacklevel=3,
        )
    coefs = coefficients.reshape(len(grid), -1).T
    results = (grid, coefs if y.ndim == 1 else coefs[None], gaps)
    return (*results, [report.iterations for report in reports]) if return_n_iter else results


def lasso_path(
    X: Any,
    y: Any,
    *,
    eps: float = 1e-3,
    n_alphas: int | str = "deprecated",
    alphas: Any = None,
    precompute: Any = "auto",
    Xy: Any = None,
    copy_X: bool = True,
    coef_init: Any = None,
    verbose: int = False,
    return_n_iter: bool = False,
    positive: bool = False,
    **params: Any,
) -> tuple[Any, ...]:
    """Solve `Lasso` without an intercept for each of a sequence of ``alpha`` values.

    The parameters and results are those of `enet_path` with ``l1_ratio=1``.

    Examples
    --------
    >>> from gradfit import lasso_path
    >>> lasso_path([[-1, 0], [0, 1], [1, 0]], [-2, 0, 2], alphas=[0.5, 4])[1].round(6)
    array([[0.  , 1.25],
           [0.  , 0.  ]])
    """
    check_values("lasso_path", locals() | params, _FUNCTION_CONSTRAINTS)
    return enet_path(
        X,
        y,
        l1_ratio=1.0,
        eps=eps,
        n_alphas=n_alphas,
        alphas=alphas,
        precompute=precompute,
        Xy=Xy,
        copy_X=copy_X,
        coef_init=coef_init,
        verbose=verbose,
        return_n_iter=return_n_iter,
        positive=positive,
        **params,
    )
