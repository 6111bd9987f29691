"""Logistic regression, with its penalty chosen by cross-validation."""

from __future__ import annotations

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import check_scoring

from gradfit._devices import copy_to_host
from gradfit._estimators import cross_validation, inputs
from gradfit._estimators.base import SparseCoefficientsMixin
from gradfit._estimators.inputs import FloatArray
from gradfit._estimators.logistic import INVERSE_STRENGTH, LogisticRegression, make_logistic_penalty
from gradfit._estimators.parameters import (
    BOOLEAN,
    DEPRECATED,
    L1_RATIOS,
    NON_NEGATIVE,
    NONE,
    POSITIVE_INTEGER,
    RATIO,
    SOLVER_NAME,
    Constraint,
    allow_list,
    make_penalty_options,
)
from gradfit._estimators.prediction import LogisticModel

_DEFAULT_CANDIDATE_COUNT = 10
_UNSET_SCORINGS = (None, "warn")  # The latter is scikit-learn's default.
_LOG_LOSS_SCORINGS = (*_UNSET_SCORINGS, "neg_log_loss")


class LogisticRegressionCV(
    SparseCoefficientsMixin, LogisticModel, cross_validation.CrossValidatedModel
):
    """`LogisticRegression` with ``alpha`` and ``l1_ratio`` selected by cross-validation.

    Parameters
    ----------
    alphas : int or array, optional
        Number of ``alpha`` values on a logarithmic grid from 1e4 to 1e-4, or the values themselves.
        If it is given, ``class_weight`` also weights the held-out scores.
    Cs : int or array, default=10
        The older alternative to ``alphas``, and their inverses. Set only one of the two.
    l1_ratios : array, optional
        Candidates for ``l1_ratio``. By default only 0, the L2 penalty.
    cv : int, splitter or iterable, optional
        Cross-validation splits. By default, five stratified folds, or fewer if no class has five
        rows.
    scoring : str or callable, optional
        The selection criterion; ``"neg_log_loss"`` by default. If given, ``score`` also uses it
        instead of accuracy.
    refit : bool, default=True
        If False, the coefficients are the mean of the best fit of each fold.
    use_legacy_attributes : bool, optional
        Whether the attributes have scikit-learn's older per-class shapes. By default they do unless
        ``alphas`` is given, except that ``alpha_`` is always a float.
    fit_intercept, dual, penalty, solver, tol, max_iter : optional
    class_weight, n_jobs, verbose, intercept_scaling, random_state : optional
        As for `LogisticRegression`.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit. "cuda" needs a CUDA build, and uses a CuPy or PyTorch ``X`` in place.

    Attributes
    ----------
    alpha_, C_, l1_ratio_ : float
        The selected values.
    alphas_, Cs_, l1_ratios_ : ndarray
        The candidate values.
    scores_, n_iter_ : ndarray of shape (n_folds, n_l1_ratios, n_alphas)
        The held-out score and the iteration count of each fit.
    coefs_paths_ : ndarray of shape (n_folds, n_l1_ratios, n_alphas, n_equations, n_parameters)
        The parameters of each fit. ``use_legacy_attributes`` changes the shapes above.
    classes_, coef_, intercept_, solver_, status_, gap_
        As for `LogisticRegression`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from gradfit import LogisticRegressionCV
    >>> round(LogisticRegressionCV(alphas=10).fit(*load_iris(return_X_y=True)).alpha_, 3)
    0.006
    """

    alpha_: Any
    C_: Any
    l1_ratio_: Any
    scores_: Any
    coefs_paths_: Any

    _constraints: ClassVar[dict[str, Constraint]] = LogisticRegression._constraints | {
        "alphas": NONE | POSITIVE_INTEGER | allow_list(NON_NEGATIVE),
        "Cs": POSITIVE_INTEGER | allow_list(INVERSE_STRENGTH) | DEPRECATED,
        "l1_ratios": NONE | allow_list(RATIO),
        "refit": BOOLEAN,
        "use_legacy_attributes": NONE | BOOLEAN | DEPRECATED,
    }
    _option_display_names: ClassVar[dict[str, str]] = dict.fromkeys(
        ("l1", "l2"), "larger alphas or smaller Cs"
    )

    def __init__(
        self,
        *,
        alphas: Any = None,
        Cs: Any = _DEFAULT_CANDIDATE_COUNT,
        l1_ratios: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool | str = False,
        penalty: str = "deprecated",
        scoring: Any = None,
        solver: str = "auto",
        tol: float = 1e-4,
        max_iter: int = 1000,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float | str = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool | str | None = None,
        device: str = "cpu",
    ) -> None:
        self.alphas = alphas
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.fit_intercept = fit_intercept
        self.cv = cv
        self.dual = dual
        self.penalty = penalty
        self.scoring = scoring
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.refit = refit
        self.intercept_scaling = intercept_scaling
        self.random_state = random_state
        self.use_legacy_attributes = use_legacy_attributes
        self.device = device

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> LogisticRegressionCV:
        """Select the penalty and fit the model. ``groups`` is passed to the splitter."""
        X, x = self._prepare_cv_features(X)
        y, class_indices, classes = self._encode_labels(copy_to_host(y), x)
        row_weights = inputs.convert_weights(sample_weight, x)
        weights = inputs.apply_class_weights(
            self.class_weight, classes, y, class_indices, row_weights
        )
        alphas, Cs = self._make_candidates()
        ratios = self._get_l1_ratios()
        order = np.argsort(Cs)
        splits = self._make_splits(
            X, y, groups, int(np.clip(np.bincount(class_indices).max(), 2, 5))
        )
        paths = [make_penalty_options(alphas[order], ratio) for ratio in ratios]
        plan = cross_validation.make_plan(paths, splits, is_on_sum=True, keeps_fits=True)
        options = {"loss": "logistic"} | self._make_convergence_options()
        model = self._run_fit(x, class_indices, weights, options, labels=tuple(classes), plan=plan)
        cv_results = cross_validation.get_results(model)
        self.classes_, self.alphas_, self.Cs_, self.solver_ = classes, alphas, Cs, SOLVER_NAME

        def reshape_by_fold(values: FloatArray, *trailing_shape: int) -> FloatArray:
            grid = values.reshape(len(ratios), len(Cs), len(splits), *trailing_shape)
            return np.moveaxis(grid[:, np.argsort(order)], 2, 0)

        fold_parameters = reshape_by_fold(cv_results.get_parameters(), -1, x.columns + 1)
        scores = -reshape_by_fold(cv_results.get_losses())
        # Class weights apply to the scores only since scikit-learn 1.10, which added `alphas`.
        score_weights = row_weights if self.alphas is None else weights
        if self.scoring not in _LOG_LOSS_SCORINGS or score_weights is not weights:
            scores = self._score_candidates(fold_parameters, X, y, score_weights, splits)
        best_index = np.unravel_index(np.argmax(scores.mean(axis=0).T), (len(Cs), len(ratios)))
        alpha_indices: Any = best_index[0]
        ratio_indices: Any = best_index[1]
        if (
            self.refit
            and cv_results.chosen != best_index[1] * len(Cs) + np.argsort(order)[best_index[0]]
        ):
            penalty = make_logistic_penalty(
                alphas[alpha_indices],
                ratios[ratio_indices],
                inputs.compute_total_weight(weights, x.rows),
            )
            model = self._run_fit(
                x, class_indices, weights, options | penalty, labels=tuple(classes)
            )
        self._store_results([model], single_output=False)
        self._warn_if_not_converged()
        if not self.refit:
            ratio_indices, alpha_indices = np.unravel_index(
                scores.reshape(len(splits), -1).argmax(axis=1), scores.shape[1:]
            )
            best_fits = fold_parameters[np.arange(len(splits)), ratio_indices, alpha_indices]
            self.coef_ = best_fits[..., :-1].mean(axis=0)
            self.intercept_, self.gap_ = best_fits[..., -1].mean(axis=0), np.nan

        # Without `refit`, these are means over the folds, in the units that the grid was given in.
        if self._uses_alphas():
            self.alpha_ = float(alphas[alpha_indices].mean())
            self.C_ = 1 / self.alpha_ if self.alpha_ else np.inf
        else:
            self.C_ = float(Cs[alpha_indices].mean())
            self.alpha_ = 1 / self.C_
        self.l1_ratio_ = float(ratios[ratio_indices].mean())
        self.l1_ratios_, self.scores_ = ratios, scores
        self.coefs_paths_ = fold_parameters if self.fit_intercept else fold_parameters[..., :-1]
        self.n_iter_ = reshape_by_fold(cv_results.get_iteration_counts()).astype(np.int32)
        if self._has_legacy_attributes():
            self._reshape_by_class()
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the ``scoring`` metric if one is set, and else the accuracy."""
        if self.scoring in _UNSET_SCORINGS:
            return float(super().score(X, y, sample_weight))
        self._reject_dask(X)
        return cross_validation.apply_scorer(
            self, check_scoring(self, self.scoring), X, copy_to_host(y), copy_to_host(sample_weight)
        )

    def _uses_alphas(self) -> bool:
        """Returns whether ``alphas`` defines the candidates, rather than ``Cs``."""
        if self.alphas is None:
            return False
        if isinstance(self.Cs, str) or _is_default_count(self.Cs):
            return True
        if _is_default_count(self.alphas):
            return False
        raise ValueError(
            "You must set either 'alphas' or 'Cs', but not both. Remove Cs, which is 1 / alphas."
        )

    def _make_candidates(self) -> tuple[FloatArray, FloatArray]:
        """Returns the candidates for ``alpha``, and their inverses."""
        if self._uses_alphas():
            alphas = _make_grid(self.alphas, 4, -4)
            with np.errstate(divide="ignore"):
                return alphas, 1 / alphas
        Cs = _make_grid(_DEFAULT_CANDIDATE_COUNT if isinstance(self.Cs, str) else self.Cs, -4, 4)
        return 1 / Cs, Cs

    def _has_legacy_attributes(self) -> bool:
        if self.use_legacy_attributes is None:
            return self.alphas is None
        return self.use_legacy_attributes != "deprecated" and bool(self.use_legacy_attributes)

    def _get_l1_ratios(self) -> FloatArray:
        if self.penalty == "elasticnet" and self.l1_ratios is None:
            raise ValueError("l1_ratios must be specified when penalty is elasticnet.")
        if self.penalty is None:
            raise ValueError(
                "With penalty=None there is no penalty to select; use LogisticRegression."
            )
        ratios = [L1_RATIOS[self.penalty]] if self.penalty in L1_RATIOS else self.l1_ratios
        return np.array([0] if ratios is None else ratios, np.float64)

    def _score_candidates(
        self,
        fold_parameters: FloatArray,
        X: Any,
        y: Any,
        weights: FloatArray | None,
        splits: list[cross_validation.Split],
    ) -> FloatArray:
        """Returns the held-out scores, with the shape (folds, L1 ratios, alphas)."""
        is_named_scorer = not callable(self.scoring)
        is_log_loss = self.scoring in _LOG_LOSS_SCORINGS
        scorer = _compute_log_likelihood if is_log_loss else check_scoring(self, self.scoring)
        classes = self.classes_
        if is_named_scorer:  # A named scorer treats 1 as the positive class.
            y, classes = np.searchsorted(classes, y), np.arange(len(classes))
        scores = np.empty(fold_parameters.shape[:3])
        for fold, (_, test) in enumerate(splits):
            test_weights = None if weights is None else weights[test]
            if is_named_scorer:
                test, test_weights = _add_missing_classes(y, test, test_weights)
            X_test = X[test]
            for k in np.ndindex(scores.shape[1:]):
                candidate = self._make_estimator_with_coefficients(fold_parameters[fold][k])
                candidate.classes_ = classes
                scores[fold][k] = cross_validation.apply_scorer(
                    candidate, scorer, X_test, y[test], test_weights
                )
        return scores

    def _reshape_by_class(self) -> None:
        """Converts the fitted attributes to scikit-learn's legacy per-class shapes."""
        labels = self.classes_[1:] if len(self.classes_) == 2 else self.classes_

        has_ratio_axis = self.l1_ratios is not None or self.alphas is not None

        def to_legacy_shape(values: Any) -> Any:
            return np.swapaxes(values, 1, 2) if has_ratio_axis else values[:, 0]

        if self.use_legacy_attributes:
            self.alpha_ = np.full(len(labels), self.alpha_)
        self.C_ = np.full(len(labels), self.C_)
        self.l1_ratio_ = np.full(len(labels), self.l1_ratio_)
        self.scores_ = dict.fromkeys(labels, to_legacy_shape(self.scores_))
        paths = to_legacy_shape(self.coefs_paths_)
        self.coefs_paths_ = {label: paths[..., k, :] for k, label in enumerate(labels)}
        self.n_iter_ = to_legacy_shape(self.n_iter_)[None]


def _is_default_count(candidates: Any) -> bool:
    return isinstance(candidates, Integral) and candidates == _DEFAULT_CANDIDATE_COUNT


def _make_grid(candidates: Any, first_exponent: int, last_exponent: int) -> FloatArray:
    """Returns ``candidates`` as an array or, for an integer, that many powers of 10."""
    if isinstance(candidates, Integral):
        return np.logspace(first_exponent, last_exponent, int(candidates))
    return np.array(candidates, np.float64)


def _add_missing_classes(
    class_indices: Any, test: Any, weights: FloatArray | None
) -> tuple[Any, Any]:
    """Appends a row of weight 0 to ``test`` and ``weights`` for each class that ``test`` lacks.

    A scorer infers the classes from the rows that it is given.
    """
    missing_classes = np.flatnonzero(
        np.bincount(class_indices[test], minlength=class_indices.max() + 1) == 0
    )
    if not len(missing_classes):
        return test, weights
    added_rows = [np.argmax(class_indices == k) for k in missing_classes]
    weights = np.ones(len(test)) if weights is None else weights
    return np.append(test, added_rows), np.append(weights, np.zeros(len(added_rows)))


def _compute_log_likelihood(
    estimator: LogisticModel, X: Any, y: Any, sample_weight: Any = None
) -> float:
    """Returns ``neg_log_loss`` as the library computes it, without clipping probabilities."""
    log_probabilities = estimator.predict_log_proba(X)[np.arange(len(y)), y]
    return float(np.average(log_probabilities, weights=sample_weight))
