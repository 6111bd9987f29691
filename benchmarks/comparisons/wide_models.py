"""L2-penalized models with more columns than rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import sklearn.linear_model
from threadpoolctl import ThreadpoolController

import gradfit
from comparisons import competitors, problems
from comparisons.competitors import MAX_ITERATIONS, Fit
from comparisons.problems import Problem
from comparisons.timing import (
    BenchmarkResult,
    Timing,
    measure_competitor_seconds,
    measure_median_seconds,
    run_benchmark,
)

TARGET_RATIO = 2
DENSE_SHAPE = 400, 2000


def benchmark_million_columns(*, is_logistic: bool) -> BenchmarkResult:
    problem = replace(
        problems.make_text_like_problem(100_000, 1_000_000, 1), is_logistic=is_logistic
    )
    competitors.preload_competitors(problem)
    return run_benchmark(
        f"{'Logistic' if is_logistic else 'Ridge'}, a million sparse columns",
        TARGET_RATIO,
        problem,
        competitors.prepare_gradfit,
        competitors.find_competitors(problem),
    )


def _prepare_positive_ridge(library: Any, problem: Problem, thread_count: int | None = None) -> Fit:
    controller = ThreadpoolController()

    def fit(tol: float) -> tuple[Any, Any]:
        limits = {} if library is gradfit else {"tol": tol, "max_iter": MAX_ITERATIONS}
        with controller.limit(limits=thread_count):
            model = library.Ridge(problem.strength, positive=True, **limits).fit(
                problem.X, problem.y
            )
        return model.coef_, model.intercept_

    return fit


def benchmark_positive_ridge() -> BenchmarkResult:
    prepare_sklearn = partial(_prepare_positive_ridge, sklearn.linear_model)
    return run_benchmark(
        "Ridge, wide, positive",
        TARGET_RATIO,
        problems.make_correlated_problem(*DENSE_SHAPE, is_logistic=False),
        partial(_prepare_positive_ridge, gradfit),
        {
            "scikit-learn, one thread": partial(prepare_sklearn, thread_count=1),
            "scikit-learn": prepare_sklearn,
        },
    )


def benchmark_leave_one_out() -> BenchmarkResult:
    """Both libraries solve this directly, so there is no tolerance to search."""
    problem = problems.make_correlated_problem(*DENSE_SHAPE, is_logistic=False)
    model, reference = gradfit.RidgeCV(), sklearn.linear_model.RidgeCV()
    benchmark = BenchmarkResult(
        "RidgeCV, wide",
        problem.size,
        TARGET_RATIO,
        Timing(measure_median_seconds(partial(model.fit, problem.X, problem.y))),
        {
            "scikit-learn": Timing(
                measure_competitor_seconds(partial(reference.fit, problem.X, problem.y))
            )
        },
    )
    if model.alpha_ != reference.alpha_:
        raise AssertionError(f"gradfit selects {model.alpha_}, and scikit-learn {reference.alpha_}")
    return benchmark


BENCHMARKS: dict[str, Callable[[], BenchmarkResult]] = {
    "sparse-wide": partial(benchmark_million_columns, is_logistic=True),
    "ridge-sparse-wide": partial(benchmark_million_columns, is_logistic=False),
    "ridge-positive": benchmark_positive_ridge,
    "ridge-leave-one-out": benchmark_leave_one_out,
}
