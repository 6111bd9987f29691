"""Generalized linear models with Poisson, gamma and Tweedie deviance."""

from __future__ import annotations

import math
from typing import Any, ClassVar, TypeVar

import numpy as np
from scipy.special import logsumexp
from sklearn.metrics import d2_tweedie_score, mean_tweedie_deviance

from gradfit._devices import copy_to_host
from gradfit._estimators import inputs
from gradfit._estimators.inputs import FloatArray
from gradfit._estimators.parameters import (
    GLM_SOLVERS,
    RATIO,
    SOLVER_NAME,
    SQUARED_LOSS_FACTOR,
    Constraint,
    allow_choices,
    allow_number,
    make_optional_l1_options,
)
from gradfit._estimators.prediction import Regressor, map_over_partitions
from gradfit._tables import is_dask

_Self = TypeVar("_Self", bound="_DevianceRegressor")

_SHARED_DOC = """alpha : float, default=1.0
        Strength of the penalty. The objective is
        ``mean(deviance) / 2 + alpha * (r * ||coef||₁ + (1 - r) * ||coef||² / 2)``.
    l1_ratio : float, default=0.0
        Fraction ``r`` of the penalty that is L1. Above 0, some coefficients become exactly zero.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    solver : str, default="auto"
        Any of scikit-learn's solver names. gradfit's own solver finds their common optimum.
    max_iter : int, default=1000
        Maximum number of solver iterations.
    tol : float, default=1e-4
        Convergence tolerance. The default corresponds to a relative gap of 1e-10,
        and the gap tolerance is proportional to ``tol ** 2``.
    warm_start : bool, default=False
        Start from the coefficients of the previous fit.
    verbose : int, default=0
        Print the objective at each iteration.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit. "cuda" needs a CUDA build, and uses a CuPy or PyTorch ``X`` in place.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        Fitted coefficients.
    intercept_ : float
        Fitted intercept.
    n_iter_ : int
        Number of iterations run.
    solver_ : str
        Always ``"gradfit"``.
    status_ : str
        ``"converged"``; or ``"stalled"`` or ``"separable"``, with a ``ConvergenceWarning``.
    gap_ : float
        Estimated relative gap between the objective and its optimum.
"""


class _DevianceRegressor(Regressor):
    """The base class of the regressors that minimize a Tweedie deviance."""

    _constraints: ClassVar[dict[str, Constraint]] = {
        "solver": allow_choices(*GLM_SOLVERS),
        "l1_ratio": RATIO,
        "power": allow_number(math.isfinite, "that is finite"),
        "link": allow_choices("auto", "identity", "log"),
    }
    _option_display_names: ClassVar[dict[str, str]] = {"l1": "alpha", "l2": "alpha"}

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        solver: str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        verbose: int = 0,
        device: str = "cpu",
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose
        self.device = device

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        power = self._get_power()
        tags.target_tags.positive_only = isinstance(power, int | float) and power > 0
        return tags

    def _get_power(self) -> float:
        """Returns the Tweedie variance power."""
        raise NotImplementedError

    def _make_objective_options(self) -> dict[str, Any]:
        """Returns the library's options for the loss and the penalty."""
        loss_name = {1.0: "poisson", 2.0: "gamma"}.get(self._get_power())
        loss = (
            {"loss": loss_name}
            if loss_name
            else {"loss": "tweedie", "tweedie_power": self._get_power()}
        )
        return loss | make_optional_l1_options(float(self.alpha), self.l1_ratio)

    def fit(self: _Self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> _Self:
        """Fit the model. ``offset``, such as log(exposure), is added to the linear predictor."""
        x = self._prepare_features(X)
        y = inputs.convert_targets(self, y, x)
        weights = inputs.convert_weights(sample_weight, x)
        start = self._get_warm_start(1, x.columns)
        options = self._make_objective_options() | self._make_convergence_options()
        offsets = inputs.convert_offsets(offset, x)
        model = self._run_fit(x, y, weights, options, start=start, offsets=offsets)
        self._store_results([model], single_output=True)
        self.n_iter_, self.solver_ = model.report.iterations, SOLVER_NAME
        self._warn_if_not_converged()
        return self

    @map_over_partitions
    def predict(self, X: Any, offset: Any = None) -> FloatArray:
        """Return each row's expected value. ``offset`` is required if the fit had one."""
        margins = super().predict(X)
        model = next(iter(vars(self).get("_models", ())), None)
        if offset is not None:
            margins += inputs.convert_vector(offset, "offset", len(margins))
        elif model is not None and model.get_option("offset") is not None:
            raise ValueError("The model was fitted with an offset; pass offset, even if all zeros.")
        return np.exp(margins, out=margins) if self._has_log_link() else margins

    def _has_log_link(self) -> bool:
        models = vars(self).get("_models")
        return bool(
            (models[0].get_option("loss") if models else self._make_objective_options()["loss"])
            != "squared"
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """Return D², relative to the null model that has only an intercept and ``offset``."""
        if is_dask(X):
            raise TypeError("D² cannot be computed on a cluster; use gradfit.fit and Model.score.")
        predicted = self.predict(X, offset)
        y, sample_weight = copy_to_host(y), copy_to_host(sample_weight)
        metric_options = {"sample_weight": sample_weight, "power": self._get_power()}
        # For a single row, D² is undefined for any null model.
        if offset is None or len(predicted) < 2:
            return float(d2_tweedie_score(y, predicted, **metric_options))
        deviance = mean_tweedie_deviance(y, predicted, **metric_options)
        null_predictions = self._predict_null_model(
            np.asarray(y, np.float64).ravel(),
            np.ones(len(predicted)) if sample_weight is None else np.asarray(sample_weight, float),
            inputs.convert_vector(offset, "offset", len(predicted)),
        )
        null_deviance = mean_tweedie_deviance(y, null_predictions, **metric_options)
        return float(1 - np.divide(deviance, null_deviance))

    def _predict_null_model(
        self, y: FloatArray, weights: FloatArray, offsets: FloatArray
    ) -> FloatArray:
        """Returns the predictions of the minimum-deviance intercept-only model with ``offsets``."""
        if not self._has_log_link():
            return offsets + float(np.average(y - offsets, weights=weights))
        # This solves sum(weights * (y - mean) * mean ** (1 - power)) = 0 for the intercept in
        # mean = exp(intercept + offsets). Logarithms prevent overflow.
        power = self._get_power()
        log_numerator, sign = logsumexp((1 - power) * offsets, b=weights * y, return_sign=True)
        log_denominator = logsumexp((2 - power) * offsets, b=weights)
        intercept = log_numerator - log_denominator if sign > 0 else -np.inf
        # The deviance requires a positive mean.
        means: FloatArray = np.maximum(np.exp(intercept + offsets), np.finfo(np.float64).tiny)
        return means


class PoissonRegressor(_DevianceRegressor):
    __doc__ = f"""Poisson regression with a log link, for non-negative counts or rates.

    Parameters
    ----------
    {_SHARED_DOC}
    Examples
    --------
    >>> from gradfit import PoissonRegressor
    >>> PoissonRegressor(alpha=0).fit([[0], [0], [1], [1]], [1, 3, 4, 8]).predict([[1]]).round(6)
    array([6.])
    """

    def _get_power(self) -> float:
        return 1.0


class GammaRegressor(_DevianceRegressor):
    __doc__ = f"""Gamma regression with a log link, for positive targets.
    The model assumes that the standard deviation of the target is proportional to its mean.

    Parameters
    ----------
    {_SHARED_DOC}
    Examples
    --------
    >>> from gradfit import GammaRegressor
    >>> GammaRegressor(alpha=0).fit([[0], [1], [2]], [1, 10, 100]).predict([[3]]).round(6)
    array([1000.])
    """

    def _get_power(self) -> float:
        return 2.0


class TweedieRegressor(_DevianceRegressor):
    __doc__ = f"""Tweedie regression, for a target whose variance is a power of its mean.

    Parameters
    ----------
    power : float, default=0
        The variance power. Values between 1 and 2 suit targets that are often exactly 0. Outside
        that range the loss is not convex under the log link, and the optimum may be a local one.
    link : {{"auto", "identity", "log"}}, default="auto"
        ``"auto"`` selects the log link if ``power > 0``. The identity link requires ``power=0``.
    {_SHARED_DOC}
    Examples
    --------
    >>> from gradfit import TweedieRegressor
    >>> model = TweedieRegressor(power=1.5, alpha=0).fit([[0], [0], [1], [1]], [0, 4, 0, 9])
    >>> model.predict([[0], [1]]).round(6)
    array([2. , 4.5])
    """

    def __init__(
        self,
        *,
        power: float = 0.0,
        alpha: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        link: str = "auto",
        solver: str = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        verbose: int = 0,
        device: str = "cpu",
    ) -> None:
        super().__init__(
            alpha=alpha,
            l1_ratio=l1_ratio,
            fit_intercept=fit_intercept,
            solver=solver,
            max_iter=max_iter,
            tol=tol,
            warm_start=warm_start,
            verbose=verbose,
            device=device,
        )
        self.power = power
        self.link = link

    def _get_power(self) -> float:
        return self.power

    def _make_objective_options(self) -> dict[str, Any]:
        if self.link == "log" or (self.link == "auto" and self.power > 0):
            return super()._make_objective_options()
        if self.power != 0:
            raise ValueError(
                f"With power={self.power} the identity link can leave the loss's domain; "
                'use link="log".'
            )
        strength = SQUARED_LOSS_FACTOR * float(self.alpha)
        return {"loss": "squared"} | make_optional_l1_options(strength, self.l1_ratio)
