"""Least squares with an L1 penalty, which sets some coefficients exactly to zero."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from sklearn.base import MultiOutputMixin
from sklearn.utils.metadata_routing import UNUSED

from gradfit._estimators import inputs
from gradfit._estimators.base import convert_to_sparse
from gradfit._estimators.parameters import (
    BOOLEAN,
    MATRIX,
    RATIO,
    SQUARED_LOSS_FACTOR,
    Constraint,
    make_penalty_options,
)
from gradfit._estimators.paths import compute_dual_gap, enet_path
from gradfit._estimators.prediction import Regressor

_SHARED_DOC = """fit_intercept : bool, default=True
        Whether to fit an intercept.
    precompute : bool or array, default=False
        Ignored: the solver forms XᵀX of its working set whenever that is faster.
    max_iter : int, default=1000
        Maximum number of solver iterations.
    copy_X : bool, default=True
        Accepted for compatibility with scikit-learn. X is never modified.
    tol : float, default=1e-4
        Convergence tolerance. The default corresponds to a relative duality gap of 1e-10,
        and the gap tolerance is proportional to ``tol ** 2``.
    warm_start : bool, default=False
        Start from the coefficients of the previous fit.
    positive : bool, default=False
        Constrain the coefficients to be non-negative.
    random_state : int or RandomState, optional
        Ignored, since the fit is deterministic.
    selection : {"cyclic", "random"}, default="cyclic"
        Ignored, since the fit is deterministic.
    device : {"cpu", "cuda"}, default="cpu"
        Where to fit. "cuda" needs a CUDA build, and uses a CuPy or PyTorch ``X`` in place.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
        Fitted coefficients.
    sparse_coef_ : sparse matrix of shape (n_targets, n_features)
        ``coef_`` as a sparse matrix.
    intercept_ : float or ndarray of shape (n_targets,)
        Fitted intercept.
    n_iter_ : int or list of int
        Number of iterations run.
    dual_gap_ : float or ndarray of shape (n_targets,)
        Duality gap: an upper bound on the distance of the objective from its optimum.
    status_ : str
        ``"converged"``, or ``"stalled"`` with a ``ConvergenceWarning``.
    gap_ : float
        The duality gap relative to the objective.
"""


class ElasticNet(MultiOutputMixin, Regressor):
    __doc__ = f"""Least squares with L1 and L2 penalties, solved to the optimum.

    Minimizes ``mean(error²) / 2 + alpha * (r * ||coef||₁ + (1 - r) * ||coef||² / 2)``, where
    ``r`` is ``l1_ratio``.

    Parameters
    ----------
    alpha : float, default=1.0
        Strength of the penalty.
    l1_ratio : float, default=0.5
        Fraction of the penalty that is L1.
    {_SHARED_DOC}
    Examples
    --------
    >>> from gradfit import ElasticNet
    >>> ElasticNet(0.5).fit([[-1, 0], [0, 1], [1, 0]], [-2, 0, 2]).coef_.round(6)
    array([1.181818, 0.      ])
    """

    n_iter_: Any
    dual_gap_: Any

    __metadata_request__fit: ClassVar[dict[str, str]] = {"check_input": UNUSED}
    _constraints: ClassVar[dict[str, Constraint]] = {
        "l1_ratio": RATIO,
        "precompute": BOOLEAN | MATRIX,
    }
    _option_display_names: ClassVar[dict[str, str]] = {"l1": "alpha", "l2": "alpha"}

    path = staticmethod(enet_path)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        device: str = "cpu",
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.precompute = precompute
        self.max_iter = max_iter
        self.copy_X = copy_X
        self.tol = tol
        self.warm_start = warm_start
        self.positive = positive
        self.random_state = random_state
        self.selection = selection
        self.device = device

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True
    ) -> ElasticNet:
        """Fit one target, or one for each column of ``y``. Input is always checked."""
        x = self._prepare_features(X)
        y = inputs.convert_targets(self, y, x, multi_output=True)
        targets = np.atleast_2d(y.T)
        weights = inputs.convert_weights(sample_weight, x)
        warm_start = self._get_warm_start(len(targets), x.columns)
        starts: list[Any] = (
            [None] * len(targets) if warm_start is None else np.split(warm_start, len(targets))
        )
        penalty = make_penalty_options(SQUARED_LOSS_FACTOR * float(self.alpha), self.l1_ratio)
        options = {"loss": "squared"} | penalty | self._make_convergence_options()
        models = [
            self._run_fit(x, target, weights, options, start=start)
            for target, start in zip(targets, starts, strict=True)
        ]
        self._store_regression_results(models, y)
        iterations = [model.report.iterations for model in models]
        gaps = np.array([compute_dual_gap(model.report) for model in models])
        self.n_iter_, self.dual_gap_ = (
            (iterations, gaps) if len(models) > 1 else (*iterations, *gaps)
        )
        self._warn_if_not_converged()
        return self

    @property
    def sparse_coef_(self) -> Any:
        """``coef_`` as a sparse matrix."""
        return convert_to_sparse(np.atleast_2d(self.coef_))


class Lasso(ElasticNet):
    __doc__ = f"""Least squares with an L1 penalty, solved to the optimum.

    Minimizes ``mean(error²) / 2 + alpha * ||coef||₁``.

    Parameters
    ----------
    alpha : float, default=1.0
        Strength of the L1 penalty.
    {_SHARED_DOC}
    Examples
    --------
    >>> from gradfit import Lasso
    >>> Lasso(0.5).fit([[-1, 0], [0, 1], [1, 0]], [-2, 0, 2]).coef_.round(6)
    array([1.25, 0.  ])
    """

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
        device: str = "cpu",
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            precompute=precompute,
            max_iter=max_iter,
            copy_X=copy_X,
            tol=tol,
            warm_start=warm_start,
            positive=positive,
            random_state=random_state,
            selection=selection,
            device=device,
        )
