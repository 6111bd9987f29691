"""The lasso and the elastic net, with their penalty chosen by cross-validation."""

from __future__ import annotations

from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from gradfit._estimators import cross_validation, inputs
from gradfit._estimators.parameters import (
    RATIO,
    SQUARED_LOSS_FACTOR,
    Constraint,
    allow_list,
    make_penalty_options,
)
from gradfit._estimators.paths import (
    PATH_CONSTRAINTS,
    compute_dual_gap,
    enet_path,
    lasso_path,
    make_alpha_grid,
)
from gradfit._estimators.prediction import Regressor

_SHARED_DOC = """eps : float, default=1e-3
        Ratio of the smallest ``alpha`` in the grid to the smallest ``alpha`` at which all
        coefficients are zero.
    alphas : int or array, default=100
        Number of ``alpha`` values in the grid, or the values themselves.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    cv : int, splitter or iterable, optional
        Cross-validation splits. By default, five folds of consecutive rows.
    max_iter : int, default=1000
        Maximum number of solver iterations.
    tol : float, default=1e-4
        Convergence tolerance. The default corresponds to a relative duality gap of 1e-10,
        and the gap tolerance is proportional to ``tol ** 2``.
    positive : bool, default=False
        Constrain the coefficients to be non-negative.
    n_jobs : int, optional
        Number of threads. By default, all cores available to the process.
    verbose : int, default=0
        Print the solver's progress.
    precompute, copy_X, random_state, selection : optional
        Accepted for compatibility with scikit-learn. They do not affect the model.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit. "cuda" needs a CUDA build, and uses a CuPy or PyTorch ``X`` in place.

    Attributes
    ----------
    alpha_ : float
        The selected penalty strength.
    alphas_ : ndarray of shape (n_alphas,) or (n_l1_ratios, n_alphas)
        The grid of ``alpha`` values.
    mse_path_ : ndarray of shape (n_alphas, n_folds) or (n_l1_ratios, n_alphas, n_folds)
        Held-out mean squared error of each candidate on each fold.
    coef_ : ndarray of shape (n_features,)
        Fitted coefficients.
    intercept_ : float
        Fitted intercept.
    n_iter_ : int
        Number of iterations run.
    dual_gap_, status_, gap_
        As for `ElasticNet`.
"""


class ElasticNetCV(Regressor, cross_validation.CrossValidatedModel):
    __doc__ = f"""`ElasticNet` with ``alpha`` and ``l1_ratio`` selected by cross-validation.

    Parameters
    ----------
    l1_ratio : float or list of float, default=0.5
        Fraction of the penalty that is L1, or the candidates for it.
    {_SHARED_DOC}    l1_ratio_ : float
        The selected ``l1_ratio``.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gradfit import ElasticNetCV
    >>> ElasticNetCV(l1_ratio=[0.5, 1.0]).fit(*load_diabetes(return_X_y=True)).l1_ratio_
    1.0
    """

    _constraints: ClassVar[dict[str, Constraint]] = PATH_CONSTRAINTS | {
        "l1_ratio": RATIO | allow_list(RATIO)
    }
    _option_display_names: ClassVar[dict[str, str]] = {"l1": "alphas", "l2": "alphas"}

    path = staticmethod(enet_path)

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        cv: Any = None,
        copy_X: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        device: str = "cpu",
    ) -> None:
        self.l1_ratio = l1_ratio
        self.eps = eps
        self.alphas = alphas
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.tol = tol
        self.cv = cv
        self.copy_X = copy_X
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.device = device

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> ElasticNetCV:
        """Select the penalty and refit on all rows. ``groups`` is passed to the splitter."""
        X, x = self._prepare_cv_features(X)
        y = inputs.convert_targets(self, y, x)
        weights = inputs.convert_weights(sample_weight, x)
        ratios = np.atleast_1d(np.asarray(self.l1_ratio, dtype=np.float64))
        alphas = make_alpha_grid(
            X,
            y - np.average(y, weights=weights) if self.fit_intercept else y,
            weights,
            ratios,
            alphas=self.alphas,
            eps=self.eps,
            positive=self.positive,
        )
        paths = map(make_penalty_options, SQUARED_LOSS_FACTOR * alphas, ratios)
        splits = self._make_splits(X, y, groups)
        options = {"loss": "squared"} | self._make_convergence_options()
        model = self._run_fit(
            x, y, weights, options, plan=cross_validation.make_plan(paths, splits)
        )

        cv_results = cross_validation.get_results(model)
        self._store_results([model], single_output=True)
        self.alpha_ = float(alphas.flat[cv_results.chosen])
        if "l1_ratio" in self.get_params():
            self.l1_ratio_ = float(ratios[cv_results.chosen // alphas.shape[1]])
        self.alphas_ = (
            alphas if len(ratios) > 1 and isinstance(self.alphas, Integral) else alphas[0]
        )
        self.mse_path_ = np.squeeze(cv_results.get_losses().reshape(*alphas.shape, -1))
        self.n_iter_ = max(1, model.report.iterations)
        self.dual_gap_ = compute_dual_gap(model.report)
        self._warn_if_not_converged()
        return self


class LassoCV(ElasticNetCV):
    __doc__ = f"""`Lasso` with ``alpha`` selected by cross-validation.

    Parameters
    ----------
    {_SHARED_DOC}
    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from gradfit import LassoCV
    >>> round(LassoCV().fit(*load_diabetes(return_X_y=True)).alpha_, 6)
    0.003754
    """

    path = staticmethod(lasso_path)

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        device: str = "cpu",
    ) -> None:
        super().__init__(
            l1_ratio=1.0,
            eps=eps,
            alphas=alphas,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            tol=tol,
            cv=cv,
            copy_X=copy_X,
            verbose=verbose,
            n_jobs=n_jobs,
            positive=positive,
            random_state=random_state,
            selection=selection,
            device=device,
        )
