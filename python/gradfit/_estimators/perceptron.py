"""The perceptron."""

from typing import Any, ClassVar

from gradfit._estimators.parameters import POSITIVE, RATIO, Constraint
from gradfit._estimators.sgd import SGDClassifierModel
from gradfit._estimators.sgd_base import SGD_CONSTRAINTS


class Perceptron(SGDClassifierModel):
    """The perceptron: `SGDClassifier` with the perceptron loss and a constant learning rate.

    Each misclassified row moves the coefficients by ``eta0`` times the row. The columns are not
    scaled, and the coefficients do not converge unless the classes are separable.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet"}, optional
        The type of penalty. By default there is none.
    eta0 : float, default=1.0
        The learning rate.
    random_state : int or RandomState, default=0
        Seed for the shuffling and the validation split.
    alpha, l1_ratio, fit_intercept, max_iter, tol, shuffle, verbose, n_jobs : optional
    early_stopping, validation_fraction, n_iter_no_change, class_weight, warm_start : optional
        As for `SGDClassifier`.

    Attributes
    ----------
    classes_, coef_, intercept_, n_iter_, t_, status_, gap_
        As for `SGDClassifier`.

    Examples
    --------
    >>> from gradfit import Perceptron
    >>> Perceptron().fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 0, 0, 1]).predict([[1, 1], [1, 0]])
    array([1, 0])
    """

    _constraints: ClassVar[dict[str, Constraint]] = SGD_CONSTRAINTS | {
        "eta0": POSITIVE,
        "l1_ratio": RATIO,
    }

    # The parameters of `SGDClassifier` that are fixed here.
    loss = "perceptron"
    learning_rate = "constant"
    power_t = 0.5
    epsilon = 0.1
    average = False

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 1e-4,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int = 1000,
        tol: float | None = 1e-3,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.max_iter = max_iter
        self.tol = tol
        self.shuffle = shuffle
        self.verbose = verbose
        self.eta0 = eta0
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.class_weight = class_weight
        self.warm_start = warm_start
