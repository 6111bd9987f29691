"""Cross-validated paths and Poisson regression. A competitor must reach the same objective."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import sklearn.linear_model
from scipy import special
from sklearn.model_selection import KFold, StratifiedKFold

import gradfit
from comparisons import problems
from comparisons.competitors import Implementation
from comparisons.other_workloads import REPOSITORY_ROOT
from comparisons.problems import Problem
from comparisons.timing import BenchmarkResult, run_benchmark

CLAIMS_PATH = REPOSITORY_ROOT.parent / "shared/data/tables/beMTPL97.csv.gz"


def _wrap_estimator(make_estimator: Callable[[Problem, float], Any]) -> Implementation:
    def prepare_fit(problem: Problem) -> Any:
        def fit(tol: float) -> tuple[Any, Any]:
            model = make_estimator(problem, tol).fit(problem.X, problem.y)
            return model.coef_, model.intercept_

        return fit

    return prepare_fit


def _make_glum_cv(**settings: Any) -> Implementation:
    import glum

    return _wrap_estimator(
        lambda _, tol: glum.GeneralizedLinearRegressorCV(gradient_tol=tol, n_jobs=-1, **settings)
    )


def benchmark_logistic_path() -> BenchmarkResult:
    problem = problems.make_correlated_problem(100_000, 100, is_logistic=True)
    Cs = np.logspace(-4, 4, 10)
    best_C = gradfit.LogisticRegressionCV().fit(problem.X, problem.y).C_[0]

    def make_competitor(solver: str, job_count: int) -> Implementation:
        return _wrap_estimator(
            lambda _, tol: sklearn.linear_model.LogisticRegressionCV(
                solver=solver, tol=tol, scoring="neg_log_loss", max_iter=10_000, n_jobs=job_count
            )
        )

    competitors = {
        f"scikit-learn {solver}, {job_count} job{'s' * (job_count > 1)}": make_competitor(
            solver, job_count
        )
        for solver in ("newton-cholesky", "lbfgs", "newton-cg")
        for job_count in (1, 2)
    }
    alphas = 1 / Cs / len(problem.y)
    competitors["glum"] = _make_glum_cv(
        family="binomial", l1_ratio=0, alphas=alphas, cv=StratifiedKFold()
    )
    gradfit_implementation = _wrap_estimator(lambda *_: gradfit.LogisticRegressionCV())
    return run_benchmark(
        "Logistic, 10 penalties × 5 folds",
        4,
        replace(problem, strength=1 / best_C),
        gradfit_implementation,
        competitors,
    )


def benchmark_lasso_path() -> BenchmarkResult:
    problem = problems.make_lasso_problem()
    cv_model = gradfit.LassoCV().fit(problem.X, problem.y)

    def make_competitor(job_count: int) -> Implementation:
        return _wrap_estimator(
            lambda _, tol: sklearn.linear_model.LassoCV(tol=tol, n_jobs=job_count)
        )

    competitors = {"scikit-learn": make_competitor(1), "scikit-learn, 2 jobs": make_competitor(2)}
    competitors["glum"] = _make_glum_cv(
        family="normal", l1_ratio=1, alphas=cv_model.alphas_, cv=KFold()
    )
    problem = replace(problem, strength=cv_model.alpha_ * len(problem.y))
    return run_benchmark(
        "Lasso, 100 penalties × 5 folds",
        4,
        problem,
        _wrap_estimator(lambda *_: gradfit.LassoCV()),
        competitors,
    )


@dataclass(frozen=True)
class ClaimsProblem(Problem):
    """A Poisson problem, whose fits return a prediction function instead of coefficients."""

    def compute_objective(self, predict: Any, _: Any) -> float:
        return float(special.kl_div(self.y, predict()).sum())

    def sample_rows(self, row_count: int) -> "ClaimsProblem":
        return self


def benchmark_poisson() -> BenchmarkResult:
    import glum

    table = pd.read_csv(CLAIMS_PATH)
    categories = ["coverage", "sex", "fuel", "use", "fleet"]
    X = table[["ageph", "bm", "power", "agec", *categories]].astype(
        dict.fromkeys(categories, "category")
    )
    y, exposure = table["nclaims"].to_numpy(float), table["expo"].to_numpy()
    full_table = X.assign(expo=exposure, nclaims=y)

    def fit_gradfit(_: float) -> tuple[Any, Any]:
        model = gradfit.fit(full_table, loss="poisson", exposure="expo")
        return lambda: model.predict(full_table), None

    def make_competitor(solver: str) -> Implementation:
        def fit(tol: float) -> tuple[Any, Any]:
            settings = {"family": "poisson", "drop_first": True, "solver": solver, "max_iter": 1000}
            model = glum.GeneralizedLinearRegressor(gradient_tol=tol, **settings)
            model.fit(X, y, offset=np.log(exposure))
            return lambda: model.predict(X, offset=np.log(exposure)), None

        return lambda _: fit

    competitors = {f"glum {solver}": make_competitor(solver) for solver in ("irls-ls", "lbfgs")}
    return run_benchmark(
        "Poisson, motor claims", 3, ClaimsProblem(X, y, False), lambda _: fit_gradfit, competitors
    )
