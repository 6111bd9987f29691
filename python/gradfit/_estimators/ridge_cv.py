"""Ridge regression, with its penalty chosen by cross-validation."""

from __future__ import annotations

import warnings
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin, is_classifier
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import check_scoring
from sklearn.utils import assert_all_finite

from gradfit import _core
from gradfit._estimators import cross_validation, inputs
from gradfit._estimators.inputs import FloatArray
from gradfit._estimators.least_squares import RidgeModel
from gradfit._estimators.leave_one_out import LeaveOneOut, compute_leave_one_out
from gradfit._estimators.parameters import (
    BOOLEAN,
    NON_NEGATIVE,
    NONE,
    SQUARED_LOSS_FACTOR,
    Constraint,
    allow_choices,
    allow_list,
    make_penalty_options,
)
from gradfit._estimators.prediction import Regressor, compute_r2


class _IdentityRegressor(RegressorMixin, BaseEstimator):
    """Returns X as its predictions, so that a scorer can evaluate precomputed predictions."""

    def predict(self, X: FloatArray) -> FloatArray:
        return X


class RidgeCVModel(RidgeModel, cross_validation.CrossValidatedModel):
    """The base class of the estimators that select the ``alpha`` of ridge regression."""

    alpha_: Any
    best_score_: Any

    _constraints: ClassVar[dict[str, Constraint]] = {
        "alphas": NON_NEGATIVE | allow_list(NON_NEGATIVE),
        "gcv_mode": NONE | allow_choices("auto", "svd", "eigen"),
        "store_cv_results": BOOLEAN,
        "alpha_per_target": BOOLEAN,
    }
    _option_display_names: ClassVar[dict[str, str]] = {"l2": "alphas"}

    def _score_predictions(
        self, scorer: Any, predictions: FloatArray, y: FloatArray, weights: FloatArray | None
    ) -> float:
        """Applies ``scorer`` to the leave-one-out ``predictions`` of the numeric targets ``y``."""
        raise NotImplementedError

    def _select_and_fit(
        self,
        X: Any,
        x: _core.Matrix,
        y: FloatArray,
        original_y: Any,
        weights: FloatArray | None,
        groups: Any,
    ) -> None:
        """Fits the numeric targets ``y``. The splitter and the folds' scorer get ``original_y``."""
        alphas = np.atleast_1d(np.asarray(self.alphas, dtype=np.float64))
        self.__dict__.pop("cv_results_", None)
        dual_coefficients = None
        if self.cv is None:
            residuals, dual_coefficients = self._run_leave_one_out(X, y, weights, alphas)
            scores = self._score_leave_one_out(residuals, y, weights)
        else:
            scores = self._score_folds(X, x, y, original_y, weights, alphas, groups)

        best_index = np.argmax(np.nan_to_num(scores, nan=-np.inf), axis=-1)
        self.alpha_, self.best_score_ = alphas[best_index], np.nanmax(scores, axis=-1)
        if best_index.size == 1:
            self.alpha_ = self.alpha_.item()
        start = None
        if dual_coefficients is not None and dual_coefficients.shape[1] == 1:
            start = self._make_start(
                X, y.ravel(), weights, dual_coefficients[:, 0, best_index.item()]
            )
        self._fit_ridge(x, y, weights, self.alpha_, {}, start)

    def _make_start(
        self, X: Any, y: FloatArray, weights: FloatArray | None, dual_coefficients: FloatArray
    ) -> FloatArray | None:
        """Returns the intercept and coefficients of a dual solution, for the solver to verify."""
        fractions = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
        row_factors = np.stack([dual_coefficients, fractions])
        # einsum starts no BLAS threads, which would spin during the fit.
        coef, means = (
            row_factors @ X if sparse.issparse(X) else np.einsum("ki,ij->kj", row_factors, X)
        )
        intercept = np.sum(fractions * y) - np.sum(means * coef) if self.fit_intercept else 0
        start = np.append(intercept, coef)
        return start if np.isfinite(start).all() else None

    def _run_leave_one_out(
        self, X: Any, y: FloatArray, weights: FloatArray | None, alphas: FloatArray
    ) -> LeaveOneOut:
        """Validates the inputs, and computes each row's leave-one-out residuals."""
        if not alphas.all():
            raise ValueError("Leave-one-out requires alphas above 0; remove the 0, or pass cv.")
        if len(y) < 2:
            raise ValueError(
                "Leave-one-out requires at least 2 rows, but X has 1 sample; add rows."
            )
        assert_all_finite(X, input_name="X")
        assert_all_finite(y, input_name="y")
        row_weights = np.ones(len(y)) if weights is None else weights
        return compute_leave_one_out(
            X, y.reshape(len(y), -1), row_weights, alphas, intercept=self.fit_intercept
        )

    def _score_leave_one_out(
        self, residuals: FloatArray, y: FloatArray, weights: FloatArray | None
    ) -> FloatArray:
        """Returns a score for each alpha; with ``alpha_per_target``, one row of them per target."""
        row_weights = np.ones(len(y)) if weights is None else weights
        targets = y.reshape(len(y), -1)
        per_target = self.alpha_per_target and y.ndim > 1
        if self.scoring is None:
            results = residuals**2
            scores = -results.mean(axis=0 if per_target else (0, 1))
        else:
            results = (
                targets[:, :, None]
                - residuals / np.sqrt(np.where(row_weights > 0, row_weights, 1))[:, None, None]
            )
            scorer = check_scoring(self, self.scoring)
            target_selections = (
                range(targets.shape[1]) if per_target else [0 if y.ndim == 1 else slice(None)]
            )
            scores = np.array(
                [
                    [
                        self._score_predictions(
                            scorer, results[:, selection, k], targets[:, selection], weights
                        )
                        for k in range(residuals.shape[-1])
                    ]
                    for selection in target_selections
                ]
            )
            scores = scores if per_target else scores[0]
        if self.store_cv_results:
            self.cv_results_ = results[:, 0] if y.ndim == 1 else results
        return np.asarray(scores)

    def _score_folds(
        self,
        X: Any,
        x: _core.Matrix,
        y: FloatArray,
        original_y: Any,
        weights: FloatArray | None,
        alphas: FloatArray,
        groups: Any,
    ) -> FloatArray:
        """Returns the score of each alpha, averaged over the folds of ``cv``."""
        for name in ("store_cv_results", "alpha_per_target"):
            if getattr(self, name):
                raise ValueError(f"cv!=None and {name}=True are incompatible")
        splits = self._make_splits(X, original_y, groups)
        is_r2 = self.scoring is None and not is_classifier(self)
        if is_r2 and any(len(test) < 2 for _, test in splits):
            warnings.warn(
                "R² is undefined for a fold of one row; "
                "use cv=None, fewer folds or another scoring.",
                UndefinedMetricWarning,
                stacklevel=4,
            )
        order = np.argsort(-alphas)
        path = make_penalty_options(SQUARED_LOSS_FACTOR * alphas[order], 0)
        plan = cross_validation.make_plan([path], splits, is_on_sum=True, keeps_fits=not is_r2)
        cv_results = [
            cross_validation.get_results(
                self._run_fit(x, target, weights, {"loss": "squared"}, plan=plan)
            )
            for target in np.atleast_2d(y.T)
        ]
        scores = np.empty((len(alphas), len(splits)))
        for fold, (_, test) in enumerate(splits):
            test_weights = None if weights is None else weights[test]
            if is_r2:
                errors = np.array(
                    [result.get_losses()[fold :: len(splits)] for result in cv_results]
                )
                y_test = y[test].reshape(len(test), -1)
                variances = np.average(
                    (y_test - np.average(y_test, 0, test_weights)) ** 2, 0, test_weights
                )
                scores[order, fold] = compute_r2(errors, variances[:, None]).mean(axis=0)
                continue
            fold_parameters = np.stack(
                [
                    result.get_parameters().reshape(*scores.shape, -1)[:, fold]
                    for result in cv_results
                ],
                1,
            )
            scorer, X_test = check_scoring(self, self.scoring), X[test]
            for k, parameters in zip(order, fold_parameters, strict=True):
                candidate = self._make_estimator_with_coefficients(
                    parameters[0] if y.ndim == 1 else parameters
                )
                scores[k, fold] = cross_validation.apply_scorer(
                    candidate, scorer, X_test, original_y[test], test_weights
                )
        return np.asarray(scores.mean(axis=1))


class RidgeCV(MultiOutputMixin, Regressor, RidgeCVModel):
    """`Ridge` with ``alpha`` selected by cross-validation.

    Parameters
    ----------
    alphas : array, default=(0.1, 1.0, 10.0)
        The candidate penalty strengths.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    scoring : str or callable, optional
        The selection criterion. By default, negative mean squared error if ``cv`` is None, else R².
    cv : int, splitter or iterable, optional
        Cross-validation splits. By default, leave-one-out, which needs no fit per row.
    gcv_mode : {"auto", "svd", "eigen"}, optional
        Accepted for compatibility with scikit-learn. It does not affect the model.
    store_cv_results : bool, default=False
        Store ``cv_results_``. Requires ``cv=None``.
    alpha_per_target : bool, default=False
        Select ``alpha`` separately for each target. Requires ``cv=None``.

    Attributes
    ----------
    alpha_, best_score_ : float or ndarray of shape (n_targets,)
        The selected ``alpha`` and its score.
    cv_results_ : ndarray of shape (n_samples, n_alphas) or (n_samples, n_targets, n_alphas)
        With ``store_cv_results``: each row's leave-one-out squared error, or its prediction if
        ``scoring`` is set.
    coef_, intercept_, status_, gap_
        As for `Ridge`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gradfit import RidgeCV
    >>> RidgeCV([0.001, 0.01, 0.1, 1]).fit(*load_diabetes(return_X_y=True)).alpha_
    0.01
    """

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
    ) -> None:
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.scoring = scoring
        self.cv = cv
        self.gcv_mode = gcv_mode
        self.store_cv_results = store_cv_results
        self.alpha_per_target = alpha_per_target

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> RidgeCV:
        """Fit one target, or one for each column of ``y``. ``groups`` is passed to the splitter."""
        X, x = self._prepare_cv_features(X)
        y = inputs.convert_targets(self, y, x, multi_output=True)
        weights = inputs.convert_weights(sample_weight, x)
        self._select_and_fit(X, x, y, y, weights, groups)
        self._warn_if_not_converged()
        return self

    def _score_predictions(
        self, scorer: Any, predictions: FloatArray, y: FloatArray, weights: FloatArray | None
    ) -> float:
        return cross_validation.apply_scorer(_IdentityRegressor(), scorer, predictions, y, weights)
