"""Least squares, with and without an L2 penalty."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from sklearn.base import MultiOutputMixin

from gradfit import _core
from gradfit._estimators import diagnostics, inputs
from gradfit._estimators.base import LinearModel
from gradfit._estimators.inputs import FloatArray
from gradfit._estimators.parameters import (
    ARRAY,
    NON_NEGATIVE,
    NONE,
    POSITIVE_INTEGER,
    SOLVER_NAME,
    SQUARED_LOSS_FACTOR,
    Constraint,
    allow_choices,
)
from gradfit._estimators.prediction import Regressor
from gradfit._matrices import make_matrix_view


class LeastSquaresModel(LinearModel):
    """The base class of the least-squares estimators without an L1 penalty."""

    def _fit_targets(
        self,
        x: Any,
        y: Any,
        weights: Any,
        options: dict[str, Any],
        *,
        singular_values: bool = False,
        start: FloatArray | None = None,
    ) -> list[_core.Model]:
        """Returns one model per target. The first also has the ``singular_values`` if requested.

        ``start`` is only for a single target.
        """
        targets = np.atleast_2d(y.T)
        if len(targets) == 1 or inputs.is_partitioned(x) or getattr(self, "positive", False):
            options = options | {"loss": "squared"}
            return [
                self._run_fit(
                    x,
                    target,
                    weights,
                    options,
                    start=start,
                    singular_values=singular_values and k == 0,
                )
                for k, target in enumerate(targets)
            ]
        try:
            return _core.fit_targets(
                x, make_matrix_view(y), weights, self._make_core_options(options), singular_values
            )
        except ValueError as error:
            diagnostics.raise_with_parameter_names(error, self._option_display_names)


class LinearRegression(MultiOutputMixin, Regressor, LeastSquaresModel):
    """Ordinary least squares, accurate for any scale and offset of the columns.

    If columns are collinear, the result is the minimum-norm solution.

    Parameters
    ----------
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    copy_X : bool, default=True
        Accepted for compatibility with scikit-learn. X is neither copied nor modified.
    tol : float, default=1e-6
        Convergence tolerance. The default corresponds to a relative gap of 1e-10,
        and the gap tolerance is proportional to ``tol ** 2``.
    n_jobs : int, optional
        Number of threads. By default, all cores available to the process.
    positive : bool, default=False
        Constrain the coefficients to be non-negative.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit. "cuda" needs a CUDA build, and uses a CuPy or PyTorch ``X`` in place.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        Fitted coefficients.
    intercept_ : float or ndarray of shape (n_targets,)
        Fitted intercept.
    rank_ : int
        The number of independent columns. It may be absent for very wide data.
    singular_ : ndarray
        The singular values of the centered X. They are computed for up to 512 columns.
    status_ : str
        ``"converged"``, or ``"stalled"`` with a ``ConvergenceWarning``.
    gap_ : float
        Estimated relative gap between the objective and its optimum.

    Examples
    --------
    >>> from gradfit import LinearRegression
    >>> X = [[1.7e15, 0.0], [1.7e15 + 1e9, 1.0], [1.7e15 + 3e9, 1.0]]
    >>> model = LinearRegression().fit(X, [1.0, 5.0, 7.0])
    >>> model.predict([[1.7e15 + 2e9, 0.0]]).round(6)
    array([3.])
    >>> model.status_
    'converged'
    """

    _option_display_names: ClassVar[dict[str, str]] = {"l2": "Ridge"}
    _default_tol = 1e-6

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        tol: float = 1e-6,
        n_jobs: int | None = None,
        positive: bool = False,
        device: str = "cpu",
    ) -> None:
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.tol = tol
        self.n_jobs = n_jobs
        self.positive = positive
        self.device = device

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> LinearRegression:
        """Fit one target, or one for each column of ``y``."""
        x = self._prepare_features(X)
        y = inputs.convert_targets(self, y, x, multi_output=True)
        weights = inputs.convert_weights(sample_weight, x)
        models = self._fit_targets(
            x, y, weights, self._make_convergence_options(), singular_values=not self.positive
        )
        self._store_regression_results(models, y, squeeze=False)
        self._store_singular_values(models[0].report, x)
        self._warn_if_not_converged()
        return self

    def _store_singular_values(self, report: _core.Report, x: _core.Matrix) -> None:
        """Sets ``singular_`` and ``rank_``, or deletes them if ``report`` lacks them."""
        self.__dict__.pop("singular_", None)
        self.__dict__.pop("rank_", None)
        singular_values = report.singular_values[: x.rows]
        if singular_values.size:
            self.singular_ = singular_values
        if report.rank is not None:
            self.rank_ = report.rank
        elif singular_values.size:
            # The values are computed from XᵀX, so they have only half of the significant digits.
            rank_tolerance = 1e-7
            self.rank_ = int(
                np.count_nonzero(singular_values > rank_tolerance * singular_values[0])
            )


class RidgeModel(LeastSquaresModel):
    """The base class of the least-squares estimators with an L2 penalty."""

    def _fit_ridge(
        self,
        x: Any,
        y: FloatArray,
        weights: FloatArray | None,
        alpha: Any,
        options: dict[str, Any],
        start: FloatArray | None = None,
    ) -> None:
        """Fits and stores the models. ``alpha`` is a scalar, or has one value per target."""
        target_count = 1 if y.ndim == 1 else y.shape[1]
        alphas = np.atleast_1d(np.asarray(alpha, dtype=np.float64))
        if len(alphas) not in (1, target_count):
            raise ValueError(
                "Number of targets and number of penalties do not correspond: "
                f"{len(alphas)} != {target_count}"
            )
        penalties = SQUARED_LOSS_FACTOR * alphas / inputs.compute_total_weight(weights, x.rows)
        targets_by_penalty: dict[float, list[int]] = {}
        for k, l2 in enumerate(np.resize(penalties, target_count).tolist()):
            targets_by_penalty.setdefault(l2, []).append(k)
        models: dict[int, _core.Model] = {}
        for l2, target_indices in targets_by_penalty.items():
            targets = y if len(targets_by_penalty) == 1 else y[:, target_indices]
            group_models = self._fit_targets(x, targets, weights, options | {"l2": l2}, start=start)
            models.update(zip(target_indices, group_models, strict=True))
        self._store_regression_results([models[k] for k in range(target_count)], y)

    def _fit_given_alpha(self, x: Any, y: FloatArray, weights: FloatArray | None) -> None:
        """Fits with the parameters of `Ridge`, and sets its attributes."""
        self._fit_ridge(x, y, weights, self.alpha, self._make_convergence_options())
        self.n_iter_ = np.array([model.report.iterations for model in self._models])
        self.solver_ = SOLVER_NAME


class Ridge(MultiOutputMixin, Regressor, RidgeModel):
    """Least squares with the penalty ``alpha * ||coef||²`` on the sum of squared errors.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
        Strength of the L2 penalty.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    copy_X : bool, default=True
        Accepted for compatibility with scikit-learn. X is neither copied nor modified.
    max_iter : int, optional
        Maximum number of solver iterations.
    tol : float, default=1e-4
        Convergence tolerance. The default corresponds to a relative gap of 1e-10,
        and the gap tolerance is proportional to ``tol ** 2``.
    solver : str, default="auto"
        Any of scikit-learn's solver names. gradfit's own solver finds their common optimum.
    positive : bool, default=False
        Constrain the coefficients to be non-negative.
    random_state : int or RandomState, optional
        Ignored, since the fit is deterministic.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit. "cuda" needs a CUDA build, and uses a CuPy or PyTorch ``X`` in place.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        Fitted coefficients.
    intercept_ : float or ndarray of shape (n_targets,)
        Fitted intercept.
    n_iter_ : ndarray of shape (n_targets,)
        Number of iterations run.
    solver_ : str
        Always ``"gradfit"``.
    status_ : str
        ``"converged"``, or ``"stalled"`` with a ``ConvergenceWarning``.
    gap_ : float
        Estimated relative gap between the objective and its optimum.

    Examples
    --------
    >>> from gradfit import Ridge
    >>> Ridge(alpha=2.0).fit([[0], [1], [2]], [1, 3, 5]).coef_.round(6)
    array([1.])
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        "alpha": NON_NEGATIVE | ARRAY,
        "max_iter": NONE | POSITIVE_INTEGER,
        "solver": allow_choices(
            "auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs"
        ),
    }
    _option_display_names: ClassVar[dict[str, str]] = {"l2": "alpha"}

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        device: str = "cpu",
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.copy_X = copy_X
        self.max_iter = max_iter
        self.tol = tol
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.device = device

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Ridge:
        """Fit one target, or one for each column of ``y``."""
        x = self._prepare_features(X)
        y = inputs.convert_targets(self, y, x, multi_output=True)
        self._fit_given_alpha(x, y, inputs.convert_weights(sample_weight, x))
        self._warn_if_not_converged()
        return self
