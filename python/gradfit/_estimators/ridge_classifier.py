"""Classification by ridge regression on targets of -1 and 1."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import is_multilabel

from gradfit._devices import copy_to_host
from gradfit._estimators import cross_validation, inputs
from gradfit._estimators.inputs import FloatArray
from gradfit._estimators.least_squares import Ridge, RidgeModel
from gradfit._estimators.parameters import Constraint
from gradfit._estimators.prediction import Classifier, map_over_partitions
from gradfit._estimators.ridge_cv import RidgeCVModel


class _SignedTargetClassifier(Classifier):
    """A classifier that regresses a target of 1 for each class against -1 for the others."""

    _is_multilabel = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _encode_targets(self, y: Any, x: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
        """Sets ``classes_``. Returns the validated ``y``, the targets and the row weights.

        Two classes have one column of targets. As in scikit-learn, ``"balanced"`` class weights
        count rows, not their ``sample_weight``.
        """
        weights = inputs.convert_weights(sample_weight, x)
        y = copy_to_host(y.toarray() if sparse.issparse(y) else y)
        is_indicator_matrix = not inputs.is_partitioned(x) and _is_indicator_matrix(y)
        if is_indicator_matrix:
            y = inputs.convert_targets(self, y, x, multi_output=True)
            is_member, classes = y > 0, np.arange(y.shape[1])
            factors = self.class_weight and compute_sample_weight(self.class_weight, y)
        else:
            y, class_indices, classes = self._encode_labels(y, x)
            positive_indices = np.arange(len(classes)) if len(classes) > 2 else np.array([1])
            is_member = class_indices[:, None] == positive_indices
            factors = inputs.apply_class_weights(self.class_weight, classes, y, class_indices, None)
        if self.class_weight:
            weights = inputs.multiply_weights(weights, factors)
        self.classes_, self._is_multilabel = classes, is_indicator_matrix
        return y, 2.0 * is_member - 1, weights

    def _check_class_count(self, classes: NDArray[Any]) -> None:
        """Accepts a single class, since least squares has a finite optimum for it."""

    def _is_positive(self, margins: FloatArray) -> NDArray[np.bool_]:
        return (margins > 0) & (len(self.classes_) > 1)

    @map_over_partitions
    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class of each row or, after a multilabel fit, its row of 0 and 1."""
        if self._is_multilabel:
            return (self.decision_function(X) > 0).astype(int)
        return super().predict(X)


def _is_indicator_matrix(y: Any) -> bool:
    return getattr(y, "ndim", None) != 1 and bool(is_multilabel(np.asarray(y)))


class _IdentityClassifier(_SignedTargetClassifier):
    """Returns X as its margins, so that a scorer can evaluate precomputed margins."""

    def _compute_margins(self, X: Any) -> FloatArray:
        return np.asarray(X)


class RidgeClassifier(_SignedTargetClassifier, RidgeModel):
    """`Ridge` on a target of 1 for each class and -1 for the others, fitted together.

    Parameters
    ----------
    alpha, fit_intercept, copy_X, max_iter, tol, solver, positive, random_state, device : optional
        As for `Ridge`.
    class_weight : dict or "balanced", optional
        Weight of each class. ``"balanced"`` uses the inverse class frequencies.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    coef_ : ndarray of shape (n_features,) or (n_classes, n_features)
        Fitted coefficients.
    intercept_, n_iter_, solver_, status_, gap_
        As for `Ridge`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from gradfit import RidgeClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> RidgeClassifier().fit(X, y).score(X, y)
    1.0
    """

    _constraints: ClassVar[dict[str, Constraint]] = Ridge._constraints
    _option_display_names: ClassVar[dict[str, str]] = Ridge._option_display_names

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        class_weight: Any = None,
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
        self.class_weight = class_weight
        self.solver = solver
        self.positive = positive
        self.random_state = random_state
        self.device = device

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the class labels ``y``, or a multilabel matrix of 0 and 1."""
        x = self._prepare_features(X)
        _, targets, weights = self._encode_targets(y, x, sample_weight)
        self._fit_given_alpha(x, targets, weights)
        self._warn_if_not_converged()
        return self


class RidgeClassifierCV(_SignedTargetClassifier, RidgeCVModel):
    """`RidgeClassifier` with ``alpha`` selected by cross-validation.

    Parameters
    ----------
    alphas, fit_intercept, cv, store_cv_results : optional
        As for `RidgeCV`.
    scoring : str or callable, optional
        The selection criterion. By default, the negative mean squared error of the margins if
        ``cv`` is None, else accuracy.
    class_weight : dict or "balanced", optional
        Weight of each class. ``"balanced"`` uses the inverse class frequencies.

    Attributes
    ----------
    alpha_, best_score_, cv_results_
        As for `RidgeCV`.
    classes_, coef_, intercept_, status_, gap_
        As for `RidgeClassifier`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from gradfit import RidgeClassifierCV
    >>> RidgeClassifierCV([0.01, 1, 100]).fit(*load_wine(return_X_y=True)).alpha_
    1.0
    """

    # The parameters of `RidgeCV` that are fixed here.
    gcv_mode = None
    alpha_per_target = False

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        class_weight: Any = None,
        store_cv_results: bool = False,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.class_weight = class_weight
        self.store_cv_results = store_cv_results

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit class labels or a multilabel matrix ``y``. ``groups`` is passed to the splitter."""
        X, x = self._prepare_cv_features(X)
        y, targets, weights = self._encode_targets(y, x, sample_weight)
        self._select_and_fit(X, x, targets, y, weights, groups)
        self._warn_if_not_converged()
        return self

    def _make_estimator_with_coefficients(self, parameters: FloatArray) -> Any:
        estimator = super()._make_estimator_with_coefficients(parameters)
        estimator.classes_, estimator._is_multilabel = self.classes_, self._is_multilabel
        return estimator

    def _score_predictions(
        self, scorer: Any, predictions: FloatArray, y: FloatArray, weights: FloatArray | None
    ) -> float:
        estimator = _IdentityClassifier()
        estimator.classes_ = np.arange(len(self.classes_))
        estimator._is_multilabel = self._is_multilabel
        return cross_validation.apply_scorer(
            estimator, scorer, predictions, estimator.predict(y), weights
        )
