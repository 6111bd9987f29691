"""Linear models by stochastic gradient descent."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import special
from sklearn.utils.metaestimators import available_if

from gradfit import _core
from gradfit._estimators import inputs
from gradfit._estimators.inputs import FloatArray
from gradfit._estimators.parameters import Constraint, allow_choices
from gradfit._estimators.prediction import (
    Classifier,
    Regressor,
    map_over_partitions,
    stack_binary_margins,
)
from gradfit._estimators.sgd_base import (
    CLASSIFICATION_LOSSES,
    REGRESSION_LOSSES,
    SGD_CONSTRAINTS,
    FitTask,
    InitialParameters,
    SGDModel,
)

_SHARED_DOC = """penalty : {"l2", "l1", "elasticnet", None}, default="l2"
        The type of penalty.
    alpha : float, default=1e-4
        Strength of the penalty.
    l1_ratio : float, default=0.15
        Fraction of the ``"elasticnet"`` penalty that is L1.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    max_iter : int, default=1000
        Maximum number of epochs in ``fit``.
    tol : float or None, default=1e-3
        Minimum decrease of the loss that counts as an improvement; relative to the loss if
        ``learning_rate="auto"``. None runs all ``max_iter`` epochs.
    shuffle : bool, default=True
        Shuffle the rows in each epoch.
    verbose : int, default=0
        Print the objective of each epoch.
    epsilon : float, default=0.1
        The threshold of the ``"huber"`` and epsilon-insensitive losses.
    random_state : int or RandomState, optional
        Seed for the shuffling and the validation split.
    learning_rate : {"auto", "constant", "optimal", "invscaling", "adaptive"}, default="auto"
        ``"auto"`` selects the feature scaling and the rates, so the columns need no scaling. Any
        other schedule is applied as specified, and divergence raises ``DivergenceError``.
    eta0 : float, optional
        The initial learning rate; 0.01 if only a schedule is given.
    power_t : float
        The exponent of ``"invscaling"``. With ``learning_rate="auto"``, setting it or ``eta0``
        selects that schedule.
    early_stopping : bool, default=False
        Measure improvement by the validation loss, and keep the best epoch.
    validation_fraction : float, default=0.1
        Fraction of the rows held out for ``early_stopping``.
    n_iter_no_change : int, default=5
        Number of epochs without improvement before stopping.
    warm_start : bool, default=False
        Start from the coefficients of the previous fit.
    average : bool or int, default=False
        Return the mean of the parameters over all steps, or from the given step onward.

    Attributes
    ----------
    coef_, intercept_ : ndarray
        Fitted coefficients and intercepts.
    n_iter_ : int
        Number of epochs in the last call.
    t_ : float
        Number of steps taken, plus 1.
    status_ : str
        ``"converged"`` if the result was verified to be optimal, else ``"completed"``.
    gap_ : float
        Relative gap between the objective and its optimum. It is computed for the squared and log
        losses without an L1 penalty, and is otherwise NaN.
"""


class SGDRegressor(Regressor, SGDModel):
    __doc__ = f"""Linear regression by stochastic gradient descent. The columns need no scaling.

    Minimizes ``mean(weight * loss) + alpha * penalty``.

    Parameters
    ----------
    loss : str, default="squared_error"
        Or ``"huber"``, ``"epsilon_insensitive"`` or ``"squared_epsilon_insensitive"``.
    {_SHARED_DOC}
    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gradfit import SGDRegressor
    >>> X, y = load_diabetes(return_X_y=True, scaled=False)
    >>> round(SGDRegressor(random_state=0).fit(X, y).score(X, y), 2)
    0.52
    """

    _constraints: ClassVar[dict[str, Constraint]] = SGD_CONSTRAINTS | {
        "loss": allow_choices(*REGRESSION_LOSSES)
    }
    _default_power = 0.25

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        random_state: Any = None,
        learning_rate: str = "auto",
        eta0: float | None = None,
        power_t: float = _default_power,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        warm_start: bool = False,
        average: bool | int = False,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.warm_start = warm_start
        self.average = average

    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> SGDRegressor:
        """Fit the model, running epochs until the loss stops improving."""
        x = self._prepare_local_features(X)
        start = self._make_initial_parameters(
            1, x.columns, use_previous=self.warm_start, coef=coef_init, intercept=intercept_init
        )
        self._fit_regression_task(x, y, sample_weight, start, resume=False)
        self._warn_if_sgd_not_converged()
        return self

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> SGDRegressor:
        """Continue the fit with one epoch over these rows."""
        x = self._prepare_local_features(X, reset=not hasattr(self, "coef_"))
        self._fit_regression_task(
            x,
            y,
            sample_weight,
            self._make_initial_parameters(1, x.columns, use_previous=True),
            resume=True,
        )
        return self

    def _fit_regression_task(
        self,
        x: _core.Matrix,
        y: Any,
        sample_weight: Any,
        start: InitialParameters | None,
        *,
        resume: bool,
    ) -> None:
        task = FitTask(inputs.convert_targets(self, y, x), inputs.convert_weights(sample_weight, x))
        self._fit_tasks(x, [task], start, resume=resume)
        self.coef_ = self.coef_[0]


class SGDClassifierModel(Classifier, SGDModel):
    """The base class of the classifiers that fit each class against the rest by SGD."""

    def fit(
        self,
        X: Any,
        y: Any,
        coef_init: Any = None,
        intercept_init: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """Fit the model, running epochs until the loss stops improving."""
        x = self._prepare_local_features(X)
        y, classes = inputs.convert_labels(self, y, x)
        tasks = self._make_tasks(y, classes, inputs.convert_weights(sample_weight, x))
        start = self._make_initial_parameters(
            len(tasks),
            x.columns,
            use_previous=self.warm_start,
            coef=coef_init,
            intercept=intercept_init,
        )
        self._fit_tasks(x, tasks, start, resume=False)
        self.classes_ = classes
        self._warn_if_sgd_not_converged()
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Continue the fit with one epoch over these rows. The first call requires ``classes``."""
        x = self._prepare_local_features(X, reset=not hasattr(self, "classes_"))
        if self.class_weight == "balanced":
            raise ValueError(
                "class_weight 'balanced' is not supported for partial_fit. Pass a dict instead, "
                "from sklearn.utils.compute_class_weight on a large sample of the labels."
            )
        y, present_classes = inputs.convert_labels(self, y, x)
        classes = self._resolve_classes(classes)
        if len(unknown_labels := np.setdiff1d(present_classes, classes)):
            raise ValueError(
                f"y has labels that are not in classes: {unknown_labels}; pass all classes in the "
                "first call."
            )
        tasks = self._make_tasks(y, classes, inputs.convert_weights(sample_weight, x))
        self._fit_tasks(
            x,
            tasks,
            self._make_initial_parameters(len(tasks), x.columns, use_previous=True),
            resume=True,
        )
        self.classes_ = classes
        return self

    def _resolve_classes(self, requested_classes: Any) -> NDArray[Any]:
        """Returns the sorted classes, which must equal those of any previous call."""
        previous_classes = getattr(self, "classes_", None)
        if requested_classes is None and previous_classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        classes: NDArray[Any] = np.unique(
            np.asarray(previous_classes if requested_classes is None else requested_classes)
        )
        if previous_classes is not None and not np.array_equal(classes, previous_classes):
            raise ValueError(
                f"`classes={requested_classes!r}` is not the same as on last call to partial_fit, "
                f"was: {previous_classes!r}"
            )
        return classes

    def _make_tasks(self, y: NDArray[Any], classes: NDArray[Any], weights: Any) -> list[FitTask]:
        """Returns one task for two classes, and else a one-vs-rest task for each class."""
        self._check_class_count(classes)
        factors = inputs.compute_class_weights(self.class_weight, classes, y)
        is_binary = len(classes) == 2
        tasks = []
        for k in range(1 if is_binary else 0, len(classes)):
            is_member = y == classes[k]
            task = FitTask(
                is_member,
                weights,
                tuple(classes) if is_binary else (f"not {classes[k]}", classes[k]),
            )
            if factors is not None:
                task.weights = inputs.multiply_weights(
                    weights, np.where(is_member, factors[k], factors[0] if is_binary else 1)
                )
            if self.loss in REGRESSION_LOSSES:
                task.y, task.labels = np.where(is_member, 1.0, -1.0), ()
            tasks.append(task)
        return tasks


def _has_probabilities(estimator: SGDClassifier) -> bool:
    if estimator.loss not in ("log_loss", "modified_huber"):
        raise AttributeError(f"probability estimates are not available for loss={estimator.loss!r}")
    return True


class SGDClassifier(SGDClassifierModel):
    __doc__ = f"""Linear classification by stochastic gradient descent. The columns need no scaling.

    Minimizes ``mean(weight * loss) + alpha * penalty``. More than two classes are fitted
    one-vs-rest.

    Parameters
    ----------
    loss : str, default="hinge"
        Or ``"log_loss"``, ``"modified_huber"``, ``"squared_hinge"``, ``"perceptron"``, or a loss of
        ``SGDRegressor``.
    class_weight : dict or "balanced", optional
        Weight of each class. ``"balanced"`` uses the inverse class frequencies.
    n_jobs : int, optional
        Number of threads for the passes between epochs. By default, all available cores.
    {_SHARED_DOC}
    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from gradfit import SGDClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> SGDClassifier(random_state=0).fit(X, y).score(X, y)
    1.0
    """

    _constraints: ClassVar[dict[str, Constraint]] = SGD_CONSTRAINTS | {
        "loss": allow_choices(*CLASSIFICATION_LOSSES, *REGRESSION_LOSSES)
    }
    _default_power = 0.5

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float | None = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        n_jobs: int | None = None,
        random_state: Any = None,
        learning_rate: str = "auto",
        eta0: float | None = None,
        power_t: float = _default_power,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
        average: bool | int = False,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.epsilon = epsilon
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.average = average

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    @map_over_partitions
    def predict_proba(self, X: Any) -> FloatArray:
        """Return the class probabilities. Requires ``"log_loss"`` or ``"modified_huber"``."""
        margins = self.decision_function(X)
        if margins.ndim == 1:
            margins = stack_binary_margins(margins)
        if self.loss == "log_loss":
            return np.asarray(special.softmax(special.log_expit(margins), axis=1))
        scores = np.clip(margins, -1, 1) + 1
        scores[~scores.any(axis=1)] = 1  # If all scores are 0, the classes are equally likely.
        return np.asarray(scores / scores.sum(axis=1, keepdims=True))

    @available_if(_has_probabilities)  # type: ignore[untyped-decorator]
    @map_over_partitions
    def predict_log_proba(self, X: Any) -> FloatArray:
        """Return the logarithm of ``predict_proba``."""
        return np.asarray(np.log(self.predict_proba(X)))
