"""Estimators that run batch, mini-batch or stochastic gradient descent as specified."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gradfit import _core
from gradfit._estimators import diagnostics, inputs
from gradfit._estimators.base import LinearModel
from gradfit._estimators.inputs import FloatArray
from gradfit._estimators.parameters import (
    ARRAY,
    BOOLEAN,
    MATRIX,
    NON_NEGATIVE,
    NONE,
    POSITIVE,
    POSITIVE_INTEGER,
    Constraint,
    allow_choices,
    allow_number,
    make_seed,
)
from gradfit._estimators.prediction import LogisticModel, Regressor

_SHARED_DOC = """
    Parameters
    ----------
    learning_rate : float or "auto", default="auto"
        ``"auto"`` selects a rate that converges. A rate that diverges raises ``DivergenceError``.
    max_iter : int, optional
        Maximum number of steps (10,000 by default), or with ``batch_size`` of epochs (1,000).
    tol : float, optional
        Stop when the loss changes by less than ``tol``. By default, a small fraction of the loss.
    standardize : bool, default=True
        Apply the steps and penalties to standardized features. ``coef_`` is always in the units
        of X.
    init : "zeros", "uniform" or array, default="zeros"
        Initial parameters. An array has the intercept and then the coefficients, in the units of
        X; with more than two classes, it has one such row per class.
    batch_size : int, optional
        Rows per step: 1 for stochastic gradient descent. By default, all rows.
    random_state : int or RandomState, optional
        Seed for the batches, ``init="uniform"`` and the validation split.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    l2 : float, default=0.0
        Adds ``l2 / 2 * ||coef||²`` to the mean loss.
    l1 : float, default=0.0
        Adds ``l1 * ||coef||₁``, applied by a proximal step that produces exact zeros.
    momentum : float, default=0.0
        Fraction of the previous step that is added to each step.
    t0, t1 : float, optional
        Use the rate ``t0 / (t + t1)`` at step ``t``, and draw batches with replacement.
    power : float, optional
        Use the rate ``learning_rate / (t + 1) ** power`` at step ``t``.
    steps : int, optional
        Number of steps to take, which may be less than an epoch.
    early_stopping : bool, default=False
        Stop when the validation loss stops decreasing, and keep the best epoch.
    validation_fraction : float, default=0.1
        Fraction of the rows held out for ``early_stopping``.
    n_iter_no_change : int, optional
        Number of epochs without improvement before stopping; 5 by default.
    verbose : bool, default=False
        Print the loss of each step or epoch.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit. "cuda" needs a CUDA build, and uses a CuPy or PyTorch ``X`` in place.

    Attributes
    ----------
    coef_, intercept_ : ndarray or float
        Fitted coefficients and intercepts.
    loss_history_ : ndarray
        The objective after each step or epoch.
    learning_rate_ : float
        The initial learning rate.
    n_iter_ : int
        Number of steps or epochs run.
    status_ : str
        ``"converged"``, or ``"completed"`` if the run ended without converging to the optimum.
    gap_ : float
        Relative gap between the objective and its optimum; NaN if it was not computed.
"""


class _GradientDescentModel(LinearModel):
    _constraints: ClassVar[dict[str, Constraint]] = {
        "learning_rate": allow_choices("auto") | NONE | POSITIVE,
        "max_iter": NONE | POSITIVE_INTEGER,
        "tol": NONE | NON_NEGATIVE,
        "standardize": BOOLEAN,
        "init": allow_choices("zeros", "uniform") | ARRAY | MATRIX,
        "batch_size": NONE | POSITIVE_INTEGER,
        "l2": NON_NEGATIVE,
        "l1": NON_NEGATIVE,
        "momentum": allow_number(lambda v: 0 <= v < 1, "from 0 to below 1"),
        "t0": NONE | POSITIVE,
        "t1": NONE | POSITIVE,
        "power": NONE | NON_NEGATIVE,
        "steps": NONE | POSITIVE_INTEGER,
        "n_iter_no_change": NONE | POSITIVE_INTEGER,
    }

    def __init__(
        self,
        learning_rate: float | str | None = "auto",
        *,
        max_iter: int | None = None,
        tol: float | None = None,
        standardize: bool = True,
        init: Any = "zeros",
        batch_size: int | None = None,
        random_state: Any = None,
        fit_intercept: bool = True,
        l2: float = 0.0,
        l1: float = 0.0,
        momentum: float = 0.0,
        t0: float | None = None,
        t1: float | None = None,
        power: float | None = None,
        steps: int | None = None,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        verbose: bool = False,
        device: str = "cpu",
    ) -> None:
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.standardize = standardize
        self.init = init
        self.batch_size = batch_size
        self.random_state = random_state
        self.fit_intercept = fit_intercept
        self.l2 = l2
        self.l1 = l1
        self.momentum = momentum
        self.t0 = t0
        self.t1 = t1
        self.power = power
        self.steps = steps
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.verbose = verbose
        self.device = device

    def _run_descent(
        self, x: _core.Matrix, y: NDArray[Any], sample_weight: Any, labels: tuple[object, ...] = ()
    ) -> bool:
        """Fits the model. Returns whether it was expected to converge and did not."""
        forwarded_names = ("max_iter", "tol", "standardize", "batch_size", "l2", "l1", "momentum",
                           "t0", "t1", "power", "steps", "early_stopping",
                           "n_iter_no_change")  # fmt: skip
        is_named_init = isinstance(self.init, str)
        is_random = (
            self.batch_size or self.early_stopping or (is_named_init and self.init == "uniform")
        )
        options = {name: getattr(self, name) for name in forwarded_names} | {
            "solver": "gd",
            "loss": "logistic" if labels else "squared",
            "learning_rate": None if self.learning_rate == "auto" else self.learning_rate,
            "init": self.init if is_named_init else None,
            "validation_size": self.validation_fraction if self.early_stopping else None,
            "seed": make_seed(self.random_state) if is_random else None,
        }
        start = None if is_named_init else np.array(self.init, dtype=np.float64).ravel()
        weights = inputs.convert_weights(sample_weight, x)
        model = self._run_fit(x, y, weights, options, labels=labels, start=start, record_path=True)
        report = model.report
        if report.status == "diverged":
            diagnostics.raise_divergence(report, "rate", 1, "use learning_rate='auto'")
        self._store_results([model], single_output=not labels)
        self.loss_history_ = report.loss_history
        self.n_iter_ = report.iterations
        self.learning_rate_ = model.get_option("learning_rate") or model.get_option(
            "t0"
        ) / model.get_option("t1")
        reached_iteration_limit = not report.stopped_early and report.gap is None and not self.steps
        return bool(report.message or reached_iteration_limit) and not (
            self.early_stopping and report.stopped_early
        )


class GDRegressor(Regressor, _GradientDescentModel):
    __doc__ = f"""Linear regression by batch, mini-batch or stochastic gradient descent on the MSE.
    {_SHARED_DOC}
    Examples
    --------
    >>> from gradfit import GDRegressor
    >>> model = GDRegressor(0.1, standardize=False).fit([[0], [1], [2]], [4, 7, 10])
    >>> model.coef_.round(4), model.intercept_.round(4).item()
    (array([3.]), 4.0)
    >>> model.loss_history_[:3].round(2)
    array([15.4 ,  4.55,  1.55])
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> GDRegressor:
        """Fit the model by gradient descent, starting from ``init``."""
        x = self._prepare_features(X)
        if self._run_descent(x, inputs.convert_targets(self, y, x), sample_weight):
            self._warn_if_not_converged()
        return self


class GDClassifier(LogisticModel, _GradientDescentModel):
    __doc__ = f"""Logistic regression by batch, mini-batch or stochastic gradient descent.

    With two classes, a probability of 0.5 or more predicts the positive class. With more than two,
    the model is multinomial (softmax).
    {_SHARED_DOC}
    Examples
    --------
    >>> from gradfit import GDClassifier
    >>> model = GDClassifier(l2=0.1).fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"])
    >>> model.predict([[0.5], [2.5]]).tolist()
    ['no', 'yes']
    """

    def _is_positive(self, margins: FloatArray) -> NDArray[np.bool_]:
        return margins >= 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> GDClassifier:
        """Fit the model by gradient descent, starting from ``init``."""
        x = self._prepare_features(X)
        _, class_indices, classes = self._encode_labels(y, x)
        is_unconverged = self._run_descent(x, class_indices, sample_weight, tuple(classes))
        self.classes_ = classes
        if is_unconverged:
            self._warn_if_not_converged()
        return self
