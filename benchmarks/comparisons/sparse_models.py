"""L1-penalized models of dense data with many more columns than rows, and their paths."""

import importlib.util
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import sklearn.linear_model
from scipy import signal

import gradfit
from comparisons import competitors
from comparisons.competitors import MAX_ITERATIONS, Fit, Implementation
from comparisons.problems import Problem, add_l1_penalty
from comparisons.timing import BenchmarkResult, run_benchmark

FOLD_COUNT = 5

# Loads the arrays, and then runs one fit for each tolerance on its standard input.
GLMNET_SCRIPT = """
suppressMessages(library(glmnet))
arguments <- commandArgs(TRUE)
read_array <- function(name) {
  path <- file.path(arguments[1], name)
  readBin(path, "double", file.size(path) / 8)
}
y <- read_array("y"); lambda <- read_array("alphas"); folds <- read_array("folds") + 1
x <- matrix(read_array("x"), length(y))
glmnet.control(fdev = 0, devmax = 1)
input <- file("stdin", "r")
cat("ready\\n")
while (length(line <- readLines(input, 1)) > 0) {
  settings <- list(x, y, family = arguments[2], intercept = as.logical(arguments[3]),
                   lambda = lambda, standardize = FALSE, thresh = as.numeric(line), maxit = 1e7)
  parameters <- if (length(folds) > 0) {
    coef(do.call(cv.glmnet, c(settings, list(foldid = folds))), s = "lambda.min")
  } else {
    coef(do.call(glmnet, settings), s = min(lambda))
  }
  writeBin(as.numeric(parameters), file.path(arguments[1], "parameters"))
  cat("done\\n")
}
"""


def make_wide_problem(*, is_logistic: bool, penalty_fraction: float, seed: int = 0) -> Problem:
    """1,000 × 20,000 autoregressive columns in column-major order, of which 100 have an effect."""
    row_count, column_count, effect_count, correlation = 1_000, 20_000, 100, 0.7
    rng = np.random.default_rng(seed)
    innovations = rng.standard_normal((row_count, column_count))
    X = np.asfortranarray(
        signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], innovations)
    )
    score = X[:, rng.permutation(column_count)[:effect_count]] @ rng.standard_normal(effect_count)
    score *= 3 / score.std()
    if is_logistic:
        y = (score + rng.logistic(size=row_count) > 0).astype(np.float64)
    else:
        y = score + rng.standard_normal(row_count)
    # celer's logistic regression cannot fit an intercept.
    problem = Problem(X, y, is_logistic, has_intercept=not is_logistic)
    return add_l1_penalty(problem, penalty_fraction)


def _assign_folds(row_count: int) -> Any:
    """Returns the fold of each row: consecutive rows, as scikit-learn's `KFold` has them."""
    return np.arange(row_count) * FOLD_COUNT // row_count


def _make_alphas(problem: Problem, count: int) -> Any:
    """Returns a path down to the penalty of `problem`, for the mean loss."""
    max_strength = add_l1_penalty(problem, 1).strength
    return np.geomspace(max_strength, problem.strength, count) / len(problem.y)


def _prepare_celer(problem: Problem) -> Fit:
    import celer

    def fit(tol: float) -> tuple[Any, Any]:
        if problem.is_logistic:
            model = celer.LogisticRegression(C=1 / problem.strength, tol=tol, max_iter=1000)
        else:
            model = celer.Lasso(problem.strength / len(problem.y), tol=tol, max_iter=1000)
        model.fit(problem.X, problem.y)
        return model.coef_, model.intercept_ if problem.has_intercept else 0

    return fit


def _prepare_adelie(problem: Problem, *, alphas: Any, cross_validates: bool) -> Fit:
    import adelie

    X = np.asfortranarray(problem.X)
    make_loss = adelie.glm.binomial if problem.is_logistic else adelie.glm.gaussian
    folds = _assign_folds(len(problem.y))

    def fit_path(is_training: Any, path: Any, tol: float) -> Any:
        return adelie.grpnet(
            X,
            make_loss(problem.y, weights=is_training / is_training.sum()),
            lmda_path=path,
            intercept=problem.has_intercept,
            tol=tol,
            irls_tol=tol,
            max_iters=100 * MAX_ITERATIONS,
            early_exit=False,
            progress_bar=False,
        )

    def fit(tol: float) -> tuple[Any, Any]:
        path = alphas
        if cross_validates:  # adelie's own cross-validation cannot use given folds.
            losses = np.zeros(len(alphas))
            for fold in range(FOLD_COUNT):
                state = fit_path(folds != fold, alphas, tol)
                support = np.unique(state.betas.indices)
                predictions = state.betas[:, support] @ X[np.ix_(folds == fold, support)].T
                errors = predictions + state.intercepts[:, None] - problem.y[folds == fold]
                losses += np.mean(errors**2, axis=1)
            path = alphas[: np.argmin(losses) + 1]
        state = fit_path(folds >= 0, path, tol)
        return state.betas[-1].toarray(), state.intercepts[-1]

    return fit


def _prepare_glmnet(
    problem: Problem, *, alphas: Any, cross_validates: bool, directory: Path
) -> Fit:
    """Starts R with the data loaded, so that only the fits are timed."""
    folds = _assign_folds(len(problem.y)) if cross_validates else []
    for name, values in {
        "x": problem.X.T,
        "y": problem.y,
        "alphas": alphas,
        "folds": folds,
    }.items():
        np.asarray(values, np.float64).tofile(directory / name)
    (directory / "fit.R").write_text(GLMNET_SCRIPT)
    family = "binomial" if problem.is_logistic else "gaussian"
    process = subprocess.Popen(
        ["Rscript", directory / "fit.R", directory, family, str(problem.has_intercept)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )

    def wait_for_reply() -> None:
        assert process.stdout is not None
        if not process.stdout.readline():
            raise RuntimeError("R exited; glmnet may not be installed")

    def fit(tol: float) -> tuple[Any, Any]:
        print(tol, file=process.stdin, flush=True)
        wait_for_reply()
        parameters = np.fromfile(directory / "parameters")
        return parameters[1:], parameters[0]

    wait_for_reply()
    return fit


def _find_path_solvers(
    alphas: Any, directory: str, *, cross_validates: bool
) -> dict[str, Implementation]:
    """Returns the installed libraries that reach a penalty along the path `alphas`."""
    settings = {"alphas": alphas, "cross_validates": cross_validates}
    solvers: dict[str, Implementation] = {}
    if importlib.util.find_spec("adelie"):
        solvers["adelie"] = partial(_prepare_adelie, **settings)
    if shutil.which("Rscript"):
        solvers["R glmnet"] = partial(_prepare_glmnet, directory=Path(directory), **settings)
    return solvers


def benchmark_wide_fit(*, is_logistic: bool) -> BenchmarkResult:
    problem = make_wide_problem(is_logistic=is_logistic, penalty_fraction=0.01)
    competitors.preload_competitors(problem)
    with tempfile.TemporaryDirectory() as directory:
        solvers: dict[str, Implementation] = {}
        if importlib.util.find_spec("celer"):
            solvers["celer"] = _prepare_celer
        solvers |= _find_path_solvers(_make_alphas(problem, 20), directory, cross_validates=False)
        general_solvers = competitors.find_competitors(problem)
        general_solvers.pop("scikit-learn with Gram", None)  # Its matrix would take 3 GB.
        return run_benchmark(
            "Logistic, wide, L1" if is_logistic else "Lasso, wide",
            2 if is_logistic else 3,
            problem,
            competitors.prepare_gradfit,
            solvers | general_solvers,
        )


def _prepare_lasso_cv(make_estimator: Callable[[float], Any], problem: Problem) -> Fit:
    def fit(tol: float) -> tuple[Any, Any]:
        model = make_estimator(tol).fit(problem.X, problem.y)
        return model.coef_, model.intercept_

    return fit


def benchmark_wide_path() -> BenchmarkResult:
    """A competitor must select gradfit's penalty, or it cannot reach the objective."""
    problem = make_wide_problem(is_logistic=False, penalty_fraction=0.04)
    alphas = _make_alphas(problem, 100)
    selected_alpha = gradfit.LassoCV(alphas=alphas).fit(problem.X, problem.y).alpha_
    settings = {"alphas": alphas, "cv": FOLD_COUNT, "n_jobs": len(os.sched_getaffinity(0))}
    with tempfile.TemporaryDirectory() as directory:
        solvers = _find_path_solvers(alphas, directory, cross_validates=True)
        solvers["scikit-learn"] = partial(
            _prepare_lasso_cv,
            lambda tol: sklearn.linear_model.LassoCV(tol=tol, max_iter=MAX_ITERATIONS, **settings),
        )
        return run_benchmark(
            "Lasso, wide, 100 penalties × 5 folds",
            2,
            replace(problem, strength=selected_alpha * len(problem.y)),
            partial(_prepare_lasso_cv, lambda _: gradfit.LassoCV(alphas=alphas)),
            solvers,
            max_seconds=60,
        )


BENCHMARKS: dict[str, Callable[[], BenchmarkResult]] = {
    "lasso-wide": partial(benchmark_wide_fit, is_logistic=False),
    "logistic-wide-l1": partial(benchmark_wide_fit, is_logistic=True),
    "lasso-wide-path": benchmark_wide_path,
}
