"""Binary and multinomial logistic regression."""

from __future__ import annotations

import warnings
from typing import Any, ClassVar

import numpy as np

from gradfit._estimators import inputs
from gradfit._estimators.base import SparseCoefficientsMixin
from gradfit._estimators.parameters import (
    BOOLEAN,
    DEPRECATED,
    GLM_SOLVERS,
    L1_RATIOS,
    NONE,
    RATIO,
    SOLVER_NAME,
    Constraint,
    allow_choices,
    allow_number,
    make_optional_l1_options,
)
from gradfit._estimators.prediction import LogisticModel


def make_logistic_penalty(strength: float, ratio: float, total_weight: float) -> dict[str, Any]:
    """Returns the penalty options for the mean loss. ``strength`` applies to the summed loss."""
    return make_optional_l1_options(strength / total_weight, ratio)


INVERSE_STRENGTH = allow_number(lambda v: v > 0, "above 0")


class LogisticRegression(SparseCoefficientsMixin, LogisticModel):
    """Logistic regression, solved to the optimum. The columns need no scaling.

    Minimizes ``sum(weight * log_loss) + alpha * (r * ||coef||₁ + (1 - r) * ||coef||² / 2)``, where
    ``r`` is ``l1_ratio``. The intercept is not penalised. More than two classes use softmax.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet", None}, optional
        The older alternative to ``l1_ratio``. None is equivalent to ``alpha=0``.
    alpha : float, default=1.0
        Strength of the penalty.
    C : float, default=1.0
        The older alternative to ``alpha``, and its inverse. Set only one of the two.
    l1_ratio : float, default=0.0
        Fraction of the penalty that is L1. Above 0, some coefficients become exactly zero.
    dual : bool, default=False
        Accepted for compatibility with scikit-learn. It does not affect the model.
    solver : str, default="auto"
        Any of scikit-learn's solver names. gradfit's own solver finds their common optimum.
    tol : float, default=1e-4
        Convergence tolerance. The default corresponds to a relative gap of 1e-10,
        and the gap tolerance is proportional to ``tol ** 2``.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    intercept_scaling : float, default=1
        Only 1 is supported, since the intercept is not penalised.
    class_weight : dict or "balanced", optional
        Weight of each class. ``"balanced"`` uses the inverse class frequencies.
    random_state : int or RandomState, optional
        Ignored, since the fit is deterministic.
    max_iter : int, default=1000
        Maximum number of solver iterations.
    verbose : int, default=0
        Print the objective at each iteration.
    warm_start : bool, default=False
        Start from the coefficients of the previous fit.
    n_jobs : int, optional
        Number of threads. By default, all cores available to the process.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit. "cuda" needs a CUDA build, and uses a CuPy or PyTorch ``X`` in place.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        Fitted coefficients.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        Fitted intercept.
    n_iter_ : ndarray of shape (1,)
        Number of iterations run.
    solver_ : str
        Always ``"gradfit"``.
    status_ : str
        ``"converged"``; or ``"stalled"`` or ``"separable"``, with a ``ConvergenceWarning``.
    gap_ : float
        Estimated relative gap between the objective and its optimum.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from gradfit import LogisticRegression
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = LogisticRegression().fit(X, y)
    >>> model.status_, model.gap_ < 1e-10
    ('converged', True)
    >>> model.predict(X[18:21])
    array([0, 1, 1])
    """

    _constraints: ClassVar[dict[str, Constraint]] = {
        "penalty": NONE | allow_choices("deprecated", "l2", "l1", "elasticnet"),
        "C": INVERSE_STRENGTH | DEPRECATED,
        "l1_ratio": NONE | RATIO,
        "dual": BOOLEAN | DEPRECATED,
        "intercept_scaling": DEPRECATED
        | allow_number(lambda v: v == 1, "of 1, as the intercept is never penalised"),
        "solver": allow_choices(*GLM_SOLVERS, "liblinear", "sag", "saga"),
    }
    _option_display_names: ClassVar[dict[str, str]] = dict.fromkeys(
        ("l1", "l2"), "a larger alpha or a smaller C"
    )

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        alpha: float = 1.0,
        C: float | str = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool | str = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float | str = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "auto",
        max_iter: int = 1000,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> LogisticRegression:
        """Fit the model to the class labels ``y``."""
        x = self._prepare_features(X)
        strength, ratio = self._resolve_penalty()
        y, class_indices, classes = self._encode_labels(y, x)
        weights = inputs.convert_weights(sample_weight, x)
        weights = inputs.apply_class_weights(self.class_weight, classes, y, class_indices, weights)

        start = self._get_warm_start(1 if len(classes) == 2 else len(classes), x.columns)
        penalty = make_logistic_penalty(
            strength, ratio, inputs.compute_total_weight(weights, x.rows)
        )
        options = {"loss": "logistic"} | penalty | self._make_convergence_options()
        model = self._run_fit(
            x, class_indices, weights, options, labels=tuple(classes), start=start
        )
        self._store_results([model], single_output=False)
        self.classes_, self.solver_ = classes, SOLVER_NAME
        self.n_iter_ = np.array([model.report.iterations], dtype=np.int32)
        self._warn_if_not_converged()
        return self

    def _resolve_penalty(self) -> tuple[float, float]:
        """Returns the penalty strength and the L1 ratio."""
        uses_C = self.C not in (1, "deprecated")
        if uses_C and self.alpha != 1:
            raise ValueError(
                f"You must set either 'alpha' or 'C', but not both: got alpha={self.alpha} and "
                f"C={self.C}. Remove C, which is 1 / alpha."
            )
        strength = 1 / float(self.C) if uses_C else float(self.alpha)
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
        ratio = L1_RATIOS.get(self.penalty, float(self.l1_ratio or 0))
        # These are warnings, since a grid search over `penalty` includes such combinations.
        if self.penalty is None and strength not in (0, 1):
            ignored_name = "C" if uses_C else "alpha"
            warnings.warn(
                f"Setting penalty=None will ignore the {ignored_name} parameter.", stacklevel=3
            )
        if self.l1_ratio and self.l1_ratio != ratio:
            warnings.warn("l1_ratio is only used when penalty is 'elasticnet'.", stacklevel=3)
        return 0.0 if self.penalty is None else strength, ratio
