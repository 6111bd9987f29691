"""Huber regression with a jointly estimated scale.

For a fixed scale, the objective is the library's Huber loss with an L2 penalty. Its minimum over
the coefficients is convex in the scale, so a one-dimensional search finds the joint optimum.
"""

import math
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import assert_all_finite

from gradfit import _core
from gradfit._estimators import diagnostics, inputs
from gradfit._estimators.inputs import FloatArray
from gradfit._estimators.parameters import Constraint, allow_number
from gradfit._estimators.prediction import Regressor

# If most rows are fitted exactly, the optimal scale is 0. The search then ends at this fraction of
# the targets' spread, where the residuals still have six digits.
_MIN_SCALE_FRACTION = 1e-10
# Limits each decrease of the scale, so that the next fit starts with some inliers.
_MIN_SCALE_RATIO = 1e-2
# The gap is quadratic in the scale's relative error. This fraction of the permitted error makes the
# coefficients about as accurate as those of the other estimators.
_SCALE_TOLERANCE_FRACTION = 1e-2


def _solve_scale(residuals: FloatArray, weights: FloatArray | None, epsilon: float) -> float:
    """Returns the scale that minimizes the objective for fixed ``residuals``.

    Its square s is the largest root of ``mean(min(residuals², epsilon² s)) - s``. That function is
    concave and piecewise linear, so Newton's method reaches the root from above in a few steps.
    """
    squares = residuals**2
    weighted_squares = inputs.multiply_weights(weights, squares)
    total_weight = inputs.compute_total_weight(weights, len(squares))
    variance = weighted_squares.sum() / total_weight
    while True:
        is_inlier = squares <= epsilon**2 * variance
        inlier_weight = (
            np.count_nonzero(is_inlier) if weights is None else np.einsum("i,i", weights, is_inlier)
        )
        slope = total_weight - epsilon**2 * (total_weight - inlier_weight)
        inlier_sum = np.einsum("i,i", weighted_squares, is_inlier)
        if not 0 <= inlier_sum < slope * variance or inlier_sum / slope >= variance:
            return math.sqrt(variance)
        variance = inlier_sum / slope


def _measure_targets(y: FloatArray, weights: FloatArray | None) -> tuple[float, float]:
    """Returns a robust spread of ``y``, and the smallest scale that its precision supports."""
    values = y if weights is None else y[weights > 0]
    center = float(np.median(values))
    distances = np.abs(values[values != center] - center)
    spread = float(np.median(distances)) if len(distances) else abs(center) or 1.0
    return spread, max(_MIN_SCALE_FRACTION * spread, math.ulp(center))


class _ScaleSearch:
    """The secant method for the scale that `_solve_scale` leaves unchanged, within a bracket."""

    def __init__(self, scale: float, min_scale: float, tolerance: float) -> None:
        self.scale = max(scale, min_scale)
        self._min_scale, self._tolerance = min_scale, tolerance
        self._low, self._high = 0.0, math.inf
        self._previous: tuple[float, float] | None = None  # A scale and its correction.

    def advance(self, solved_scale: float) -> bool:
        """Moves on from the result of `_solve_scale`. Returns False if ``scale`` is optimal."""
        scale, correction = self.scale, solved_scale - self.scale
        self._low, self._high = (scale, self._high) if correction > 0 else (self._low, scale)
        bracket_width = self._high - max(self._low, self._min_scale)
        if min(abs(correction), bracket_width) <= self._tolerance * scale:
            return False
        proposal = solved_scale
        if self._previous is not None:
            slope = (correction - self._previous[1]) / (scale - self._previous[0])
            # Without a negative slope, the correction only gives the direction.
            doubling_step = scale * (2 if correction > 0 else 0.5)
            proposal = scale - correction / slope if slope < 0 else doubling_step
        proposal = min(
            max(proposal, _MIN_SCALE_RATIO * scale, self._min_scale),
            max(solved_scale, scale / _MIN_SCALE_RATIO),
        )
        is_bracketed = self._low < proposal < self._high
        self.scale = proposal if is_bracketed else math.sqrt(self._low) * math.sqrt(self._high)
        self._previous = scale, correction
        return True


class HuberRegressor(Regressor):
    """Linear regression that is robust to outliers in the target. The columns need no scaling.

    Minimizes ``sum(weight * scale * (1 + H(residual / scale))) + alpha * ||coef||²`` over the
    coefficients and the scale, where ``H(z)`` is ``z²`` up to ``|z| = epsilon`` and linear beyond.

    Parameters
    ----------
    epsilon : float, default=1.35
        The residual, in units of ``scale_``, beyond which a row is an outlier. At least 1.
    max_iter : int, default=1000
        Maximum number of updates of the scale, and of solver iterations for each.
    alpha : float, default=1e-4
        Strength of the L2 penalty.
    warm_start : bool, default=False
        Start from the coefficients and the scale of the previous fit.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    tol : float, default=1e-5
        Convergence tolerance. The default corresponds to a relative gap of 1e-10,
        and the gap tolerance is proportional to ``tol ** 2``.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        Fitted coefficients.
    intercept_ : float
        Fitted intercept.
    scale_ : float
        Fitted scale of the residuals. If its optimum is 0, it is 1e-10 of the target's spread.
    outliers_ : ndarray of shape (n_samples,)
        Whether each training row's absolute residual exceeds ``epsilon * scale_``.
    n_iter_ : int
        Number of updates of the scale.
    status_ : str
        ``"converged"``, or ``"stalled"`` with a ``ConvergenceWarning``.
    gap_ : float
        Estimated relative gap between the objective and its optimum at ``scale_``.

    Examples
    --------
    >>> from gradfit import HuberRegressor
    >>> model = HuberRegressor().fit([[0], [1], [2], [3], [4], [5]], [0, 2.1, 3.9, 60, 8.1, 9.9])
    >>> model.coef_.round(1), model.outliers_.nonzero()
    (array([2.]), (array([3]),))
    """

    scale_: float

    _constraints: ClassVar[dict[str, Constraint]] = {
        "epsilon": allow_number(lambda v: 1 <= v < math.inf, "of 1 or more")
    }
    _option_display_names: ClassVar[dict[str, str]] = {"l2": "alpha"}
    _default_tol = 1e-5

    def __init__(
        self,
        *,
        epsilon: float = 1.35,
        max_iter: int = 1000,
        alpha: float = 1e-4,
        warm_start: bool = False,
        fit_intercept: bool = True,
        tol: float = 1e-5,
    ) -> None:
        self.epsilon = epsilon
        self.max_iter = max_iter
        self.alpha = alpha
        self.warm_start = warm_start
        self.fit_intercept = fit_intercept
        self.tol = tol

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the coefficients and the scale."""
        inputs.reject_dask(
            X, "HuberRegressor cannot run on a cluster. Use gradfit.fit(frame, loss='huber')"
        )
        x = self._prepare_features(X)
        y = inputs.convert_targets(self, y, x)
        assert_all_finite(y, input_name="y")
        is_scale_optimal = self._search_scale(x, y, inputs.convert_weights(sample_weight, x))
        self._warn_if_not_converged()
        if self.status_ == "converged" and not is_scale_optimal:
            self.status_ = "stalled"
            diagnostics.warn_convergence(
                f"The scale did not converge in {self.n_iter_} iterations; raise max_iter.",
                stacklevel=3,
            )
        return self

    def _search_scale(self, x: _core.Matrix, y: FloatArray, weights: FloatArray | None) -> bool:
        """Sets the fitted attributes. Returns whether the search reached the optimal scale."""
        epsilon = float(self.epsilon)
        options: dict[str, Any] = {"loss": "huber"} | self._make_convergence_options()
        l2_per_scale = float(self.alpha) / inputs.compute_total_weight(weights, x.rows)
        start = self._get_warm_start(1, x.columns)
        spread, min_scale = _measure_targets(y, weights)
        search = _ScaleSearch(
            spread if start is None else getattr(self, "scale_", spread),
            min_scale,
            max(_SCALE_TOLERANCE_FRACTION * math.sqrt(options["tol"]), 4 * math.ulp(1)),
        )
        previous_fit = None
        for iteration in range(self.max_iter):
            self.n_iter_ = iteration
            scale = self.scale_ = search.scale
            options |= {"epsilon": epsilon * scale, "l2": l2_per_scale * scale}
            model = self._run_fit(x, y, weights, options, start=start)
            self._store_results([model], single_output=True)
            residuals = y - self._compute_matrix_margins(x)[:, 0]
            self.outliers_ = np.abs(residuals) > epsilon * scale
            if not search.advance(_solve_scale(residuals, weights, epsilon)):
                return True
            start = parameters = np.append(self.intercept_, self.coef_)
            # While the outliers stay the same, the optimum is nearly linear in the scale.
            if previous_fit is not None:
                previous_scale, previous_parameters = previous_fit
                step_ratio = (search.scale - scale) / (scale - previous_scale)
                start = parameters + step_ratio * (parameters - previous_parameters)
            previous_fit = scale, parameters
        self.n_iter_ = self.max_iter
        return False
