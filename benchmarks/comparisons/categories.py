"""Tables with large categories, against libraries that absorb fixed effects or store codes."""

import importlib
import importlib.util
import shutil
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegressionCV, PoissonRegressor

import gradfit
from comparisons.competitors import MAX_ITERATIONS, Fit
from comparisons.r_process import prepare_r_fit
from comparisons.table_problems import (
    Codes,
    Loss,
    TableProblem,
    draw_panel_codes,
    draw_skewed_codes,
    draw_uniform_codes,
    make_table_problem,
)
from comparisons.timing import BenchmarkResult, Timing, measure_median_seconds, run_benchmark


def fit_table(problem: TableProblem, **options: Any) -> gradfit.Model:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gradfit.DataWarning)
        return gradfit.fit(problem.table, loss=problem.loss, **options)


def prepare_gradfit(problem: TableProblem) -> Fit:
    def fit(_: float) -> tuple[Any, Any]:
        model = fit_table(
            problem, l2=problem.l2, standardize=False, stats=problem.has_standard_errors or None
        )
        return (
            partial(model.predict, problem.table),
            lambda: np.square(list(model.coefficients.values())).sum(),
        )

    return fit


def prepare_fixed_effects(
    module: str, problem: TableProblem, demeaner: str | None = None, **settings: Any
) -> Fit:
    """fereg and PyFixest share an interface. Both always compute standard errors."""
    library = importlib.import_module(module)
    settings |= {"fixef_rm": "none", "vcov": "iid", "copy_data": False, "store_data": False}

    def fit(tol: float) -> tuple[Any, Any]:
        tol = min(tol, 0.5)
        options = settings | (
            {"demeaner": getattr(library, demeaner)().with_tol(tol)}
            if demeaner
            else {"fixef_tol": tol}
        )
        if problem.loss == "squared":
            model = library.feols(problem.formula, problem.table, **options)
            return lambda: problem.y - model.resid(), None
        model = library.fepois(problem.formula, problem.table, iwls_tol=tol, **options)
        return partial(model.predict, type="response"), None

    return fit


def prepare_fixest(problem: TableProblem) -> Fit:
    return prepare_r_fit("fixest.R", problem.table, [problem.formula, problem.loss])


def _prepare_estimator(problem: TableProblem, X: Any, make_estimator: Callable[..., Any]) -> Fit:
    def fit(tol: float) -> tuple[Any, Any]:
        model = make_estimator(tol).fit(X, problem.y)
        return partial(model.predict, X), lambda: np.square(model.coef_).sum()

    return fit


def prepare_glum(problem: TableProblem, solver: str) -> Fit:
    from glum import GeneralizedLinearRegressor

    make = partial(GeneralizedLinearRegressor, family=problem.loss, alpha=problem.l2, solver=solver)
    X = problem.table.drop(columns="y")
    return _prepare_estimator(
        problem, X, lambda tol: make(gradient_tol=tol, max_iter=MAX_ITERATIONS)
    )


def prepare_sklearn(problem: TableProblem) -> Fit:
    make = partial(PoissonRegressor, alpha=problem.l2, max_iter=MAX_ITERATIONS)
    return _prepare_estimator(problem, problem.encode_one_hot(), lambda tol: make(tol=tol))


def find_competitors(problem: TableProblem) -> dict[str, Any]:
    competitors: dict[str, Any] = {}
    if problem.l2:
        if importlib.util.find_spec("glum"):
            for solver in ("lbfgs", "irls-ls"):
                competitors[f"glum {solver}"] = partial(prepare_glum, solver=solver)
        return competitors | {"scikit-learn lbfgs": prepare_sklearn}
    if importlib.util.find_spec("fereg"):
        competitors["fereg"] = partial(prepare_fixed_effects, "fereg")
        competitors["fereg, 1 thread"] = partial(prepare_fixed_effects, "fereg", nthreads=1)
    if shutil.which("Rscript"):
        competitors["fixest"] = prepare_fixest
    if importlib.util.find_spec("pyfixest"):
        for method in ("Lsmr", "Map"):
            competitors[f"PyFixest {method.upper()}"] = partial(
                prepare_fixed_effects, "pyfixest", demeaner=f"{method}Demeaner"
            )
    return competitors


def benchmark_table(workload: str, target_ratio: float, problem: Any) -> BenchmarkResult:
    return run_benchmark(
        workload, target_ratio, problem, prepare_gradfit, find_competitors(problem)
    )


def make_panel_problem(loss: Loss) -> TableProblem:
    return make_table_problem(draw_panel_codes(50_000, 20, 2000), 5, loss)


def make_insurance_problem() -> TableProblem:
    """Three skewed categories. In 80% of the rows, the first determines the third."""
    row_count = 300_000
    postcodes, vehicles, agents = draw_skewed_codes(row_count, (4000, 2000, 1000))
    agents = np.where(np.arange(row_count) % 5 > 0, postcodes // 4, agents)
    return replace(make_table_problem([postcodes, vehicles, agents], 8, "poisson"), l2=1e-5)


def make_cross_validation_problem(loss: Loss) -> TableProblem:
    return make_table_problem(draw_skewed_codes(200_000, (2000, 300, 50, 10, 3)), 10, loss)


def benchmark_logistic_cross_validation() -> BenchmarkResult:
    """Each library has its own default candidates and tolerance. scikit-learn tries fewer."""
    problem = make_cross_validation_problem("logistic")
    X = problem.encode_one_hot()
    competitors = {
        f"scikit-learn, {job_count} job{'s' * (job_count > 1)}": partial(
            LogisticRegressionCV(n_jobs=job_count).fit, X, problem.y
        )
        for job_count in (1, 2)
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return BenchmarkResult(
            "Logistic, `--l2 cv` on a table",
            problem.size,
            3,
            Timing(measure_median_seconds(partial(fit_table, problem, l2="cv"))),
            {
                name: Timing(measure_median_seconds(fit), "defaults")
                for name, fit in competitors.items()
            },
        )


def benchmark_squared_cross_validation() -> BenchmarkResult:
    problem = make_cross_validation_problem("squared")
    return BenchmarkResult(
        "Least squares, `--l2 cv` on a table",
        problem.size,
        1,
        Timing(measure_median_seconds(partial(fit_table, problem, l2="cv"))),
        {"Ten default fits": Timing(10 * measure_median_seconds(partial(fit_table, problem)))},
    )


BENCHMARKS: dict[str, Callable[[], BenchmarkResult]] = {
    "panel": lambda: benchmark_table(
        "Least squares, fixed effects", 2, make_panel_problem("squared")
    ),
    "panel-stats": lambda: benchmark_table(
        "The same, with standard errors",
        2,
        replace(make_panel_problem("squared"), has_standard_errors=True),
    ),
    "panel-poisson": lambda: benchmark_table(
        "Poisson, fixed effects", 2, make_panel_problem("poisson")
    ),
    "categories": lambda: benchmark_table(
        "Poisson, three categories, L2", 3, make_insurance_problem()
    ),
    "table-cv": benchmark_logistic_cross_validation,
    "table-cv-squared": benchmark_squared_cross_validation,
}


def _draw_nested_codes() -> list[Codes]:
    pupils, tests = draw_uniform_codes(600_000, (30_000, 400), seed=1)
    return [pupils, pupils // 25, tests]


def _draw_disconnected_codes() -> list[Codes]:
    """500 markets, each with its own 40 buyers and 10 sellers."""
    markets, buyers, sellers = draw_uniform_codes(500_000, (500, 40, 10), seed=1)
    return [40 * markets + buyers, 10 * markets + sellers]


def _draw_panel_with_periods() -> list[Codes]:
    return [
        *draw_panel_codes(80_000, 10, 6000, move_probability=0.1, seed=1),
        np.arange(800_000) % 10,
    ]


def generate_sweep_cases() -> Iterator[tuple[str, Callable[[], list[Codes]]]]:
    uniform = partial(draw_uniform_codes, seed=1)
    skewed = partial(draw_skewed_codes, seed=1)
    panel = partial(draw_panel_codes, seed=1)
    for level_count in (100, 5500, 9000):
        yield "one category", partial(uniform, 400_000, [level_count])
    yield "one category", partial(uniform, 4_000_000, [1_000_000])
    yield "crossed", partial(uniform, 20_000, (300, 100))
    yield "crossed", partial(uniform, 700_000, (20_000, 3000))
    yield "crossed", partial(uniform, 500_000, (10_000, 1000, 300, 100))
    yield "skewed", partial(skewed, 600_000, (30_000, 5000, 200))
    yield "nested", _draw_nested_codes
    yield "disconnected", _draw_disconnected_codes
    yield (
        "well-connected panel",
        partial(panel, 100_000, 8, 5000, move_probability=0.3, distant_fraction=1),
    )
    yield (
        "badly connected panel",
        partial(panel, 100_000, 8, 5000, move_probability=0.05, distant_fraction=0),
    )
    yield "badly connected panel", partial(panel, 1_000_000, 4, 50_000, move_probability=0.1)
    yield "panel with periods", _draw_panel_with_periods


def run_sweep(filters: list[str]) -> list[BenchmarkResult]:
    """Runs the cases whose names contain every string in `filters`."""
    results = []
    for loss in ("squared", "poisson"):
        for structure, draw_codes in generate_sweep_cases():
            workload = f"{'Poisson' if loss == 'poisson' else 'Least squares'}, {structure}"
            if all(text in workload for text in filters):
                print(workload, flush=True)
                problem = make_table_problem(draw_codes(), 3, loss, seed=1)
                results.append(benchmark_table(workload, 1, problem))
    return results
