"""How each library fits a `Problem`. Input conversions happen in `prepare_*`, which is untimed."""

import contextlib
import importlib.util
import os
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from comparisons.problems import Problem

# Given a tolerance, fits and returns the coefficients and the intercept.
Fit = Callable[[Any], tuple[Any, Any]]
# Converts a problem to one library's input format, and returns the function to time.
Implementation = Callable[[Problem], Fit]

MAX_ITERATIONS = 100_000
MAX_HESSIAN_COLUMN_COUNT = 10_000  # A larger Hessian would not fit in memory.


def _fit_model(model: Any, problem: Problem, X: Any = None) -> tuple[Any, Any]:
    weights = {} if problem.weights is None else {"sample_weight": problem.weights}
    model.fit(problem.X if X is None else X, problem.y, **weights)
    return model.coef_, model.intercept_


def _compute_mean_loss_strength(problem: Problem) -> float:
    """Returns the penalty strength for a library that averages the loss instead of summing it."""
    total = len(problem.y) if problem.weights is None else problem.weights.sum()
    return problem.strength / float(total)


def _make_estimator(module: str, problem: Problem, **settings: Any) -> Any:
    models = importlib.import_module(module)
    settings["fit_intercept"] = problem.has_intercept
    if problem.is_logistic:
        ratio = problem.l1_ratio
        return models.LogisticRegression(C=1 / problem.strength, l1_ratio=ratio, **settings)
    if problem.l1_ratio:
        return models.ElasticNet(
            _compute_mean_loss_strength(problem), l1_ratio=problem.l1_ratio, **settings
        )
    return models.Ridge(alpha=problem.strength, **settings)


def prepare_gradfit(problem: Problem) -> Fit:
    return lambda _: _fit_model(_make_estimator("gradfit", problem), problem)


def prepare_sklearn(module: str, problem: Problem, **settings: Any) -> Fit:
    def fit(tol: float) -> tuple[Any, Any]:
        # intelex accelerates Ridge only if `tol` and `max_iter` have their default values.
        is_direct = settings.get("solver") == "auto"
        limits = {} if is_direct else {"tol": tol, "max_iter": MAX_ITERATIONS}
        return _fit_model(_make_estimator(module, problem, **settings, **limits), problem)

    return fit


def prepare_glum(problem: Problem) -> Fit:
    from glum import GeneralizedLinearRegressor

    X = problem.X.tocsc() if sparse.issparse(problem.X) else problem.X
    settings = {
        "family": "binomial" if problem.is_logistic else "normal",
        "alpha": _compute_mean_loss_strength(problem),
        "l1_ratio": problem.l1_ratio,
        "fit_intercept": problem.has_intercept,
        "solver": "lbfgs" if sparse.issparse(X) and not problem.l1_ratio else "auto",
        "max_iter": MAX_ITERATIONS,
    }
    return lambda tol: _fit_model(
        GeneralizedLinearRegressor(gradient_tol=tol, **settings), problem, X
    )


def prepare_snap_ml(problem: Problem, *, dual: bool) -> Fit:
    import snapml

    estimator_class = snapml.LogisticRegression if problem.is_logistic else snapml.LinearRegression

    def fit(tol: float) -> tuple[Any, Any]:
        model = estimator_class(
            regularizer=problem.strength,
            fit_intercept=problem.has_intercept,
            penalty="l1" if problem.l1_ratio else "l2",
            dual=dual,
            tol=tol,
            max_iter=MAX_ITERATIONS,
            n_jobs=len(os.sched_getaffinity(0)),
        )
        model.fit(X, y)
        return model.coef_, model.intercept_ if problem.has_intercept else 0

    X, y = problem.X.astype(np.float32), problem.y.astype(np.float32)  # Its native precision.
    return fit


def prepare_skglm(problem: Problem) -> Fit:
    from skglm import ElasticNet, GeneralizedLinearEstimator, datafits, penalties, solvers

    X = problem.X.tocsc() if sparse.issparse(problem.X) else np.asfortranarray(problem.X)
    alpha, ratio = _compute_mean_loss_strength(problem), problem.l1_ratio

    def fit(tol: float) -> tuple[Any, Any]:
        settings = {"tol": tol, "max_iter": 1000, "fit_intercept": problem.has_intercept}
        if not problem.is_logistic:
            return _fit_model(ElasticNet(alpha, l1_ratio=ratio, **settings), problem, X)
        # Without an L1 penalty, the initial working set must contain every column.
        solver = solvers.ProxNewton(**settings, **({} if ratio else {"p0": X.shape[1]}))
        penalty = penalties.L1_plus_L2(alpha, ratio)
        return _fit_model(
            GeneralizedLinearEstimator(datafits.Logistic(), penalty, solver), problem, X
        )

    return fit


def prepare_liblinear(problem: Problem, *, solver: int) -> Fit:
    from liblinear import liblinearutil as library

    converted = library.problem(problem.y, sparse.csr_matrix(problem.X))
    # -R leaves the intercept unpenalised, which only the primal solvers support.
    intercept = "-B 1 -R" if problem.has_intercept else ""

    def fit(tol: float) -> tuple[Any, Any]:
        settings = library.parameter(
            f"-q -s {solver} -c {1 / problem.strength} -e {tol} {intercept}"
        )
        model = library.train(converted, settings)
        sign = 1 if model.get_labels()[0] == 1 else -1
        weights = sign * np.ctypeslib.as_array(model.w, (model.nr_feature + problem.has_intercept,))
        coef = np.zeros(problem.X.shape[1])
        coef[: model.nr_feature] = weights[: model.nr_feature]
        return coef, weights[-1] if problem.has_intercept else 0

    return fit


def find_competitors(problem: Problem) -> dict[str, Implementation]:
    """Returns the installed competitors that support `problem`, likely fastest first.

    The fastest time so far sets the timeout of the later ones.
    """
    prepare_stock = partial(prepare_sklearn, "sklearn.linear_model")
    prepare_intelex = partial(prepare_sklearn, "sklearnex.linear_model")
    is_binary = problem.is_logistic and not problem.is_softmax
    is_unweighted = problem.weights is None
    is_elastic_net = 0 < problem.l1_ratio < 1
    competitors: dict[tuple[str, str], Implementation] = {}
    if problem.l1_ratio and not problem.is_logistic:
        competitors["sklearn", "scikit-learn with Gram"] = partial(prepare_stock, precompute=True)
        competitors["sklearn", "scikit-learn"] = partial(prepare_stock, precompute=False)
        competitors["daal4py", "intelex"] = partial(prepare_sklearn, "daal4py.sklearn.linear_model")
        solvers = []
    elif problem.l1_ratio:
        if is_binary and is_unweighted and not is_elastic_net:
            competitors["liblinear", "LIBLINEAR"] = partial(prepare_liblinear, solver=6)
        solvers = ["saga"]
    elif problem.is_logistic:
        competitors["sklearnex", "intelex lbfgs"] = partial(prepare_intelex, solver="lbfgs")
        if is_binary and is_unweighted and not problem.has_intercept:
            competitors["liblinear", "LIBLINEAR dual"] = partial(prepare_liblinear, solver=7)
        if is_binary and is_unweighted:
            competitors["liblinear", "LIBLINEAR primal"] = partial(prepare_liblinear, solver=0)
        solvers = ["newton-cholesky"] * (problem.X.shape[1] <= MAX_HESSIAN_COLUMN_COUNT)
        solvers += ["lbfgs", "newton-cg", "sag", "saga"]
    else:
        competitors["sklearnex", "intelex"] = partial(prepare_intelex, solver="auto")
        solvers = ["cholesky", "lsqr", "sparse_cg", "svd", "sag", "saga"]
    competitors |= {
        ("sklearn", f"scikit-learn {name}"): partial(prepare_stock, solver=name) for name in solvers
    }
    if not problem.is_softmax:  # The other libraries fit one-vs-rest.
        competitors["glum", "glum"] = prepare_glum
        if is_unweighted and not problem.l1_ratio:
            competitors["snapml", "Snap ML dual"] = partial(prepare_snap_ml, dual=True)
        if is_unweighted and not is_elastic_net:
            competitors["snapml", "Snap ML primal"] = partial(prepare_snap_ml, dual=False)
        if is_unweighted:
            competitors["skglm", "skglm"] = prepare_skglm
    likely_fastest = (
        "Snap ML primal" if sparse.issparse(problem.X) else "scikit-learn newton-cholesky"
    )
    has_likely_fastest = is_binary and not problem.l1_ratio
    ordered = sorted(
        competitors.items(),
        key=lambda competitor: not (has_likely_fastest and competitor[0][1] == likely_fastest),
    )
    return {
        name: competitor
        for (module, name), competitor in ordered
        if importlib.util.find_spec(module)
    }


def preload_competitors(problem: Problem) -> None:
    """Imports and JIT-compiles the competitors once, so that forked processes inherit them."""
    for module in ("sklearnex.linear_model", "glum", "snapml", "liblinear.liblinearutil"):
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    if prepare_jit_fit := find_competitors(problem).get("skglm"):
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception):
            prepare_jit_fit(problem.sample_rows(200))(1.0)
