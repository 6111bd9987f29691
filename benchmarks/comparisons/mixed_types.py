"""Fits a million rows of numbers, missing values, categories, a date, a boolean and an ID."""

import json
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import gradfit
from comparisons import mixed_type_pipeline, problems
from comparisons.mixed_type_pipeline import COLUMNS_WITH_MISSING, LEVEL_COUNTS, NUMERIC_COLUMNS
from comparisons.other_workloads import COMMAND
from comparisons.problems import Problem
from comparisons.timing import BenchmarkResult, run_benchmark

ROW_COUNT = 1_000_000
COMPETITOR_SOLVERS = {
    "pandas, glum": "glum",
    **{f"pandas, scikit-learn {s}": s for s in ("newton-cholesky", "newton-cg", "lbfgs")},
}


def make_table() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    X = problems.make_correlated_problem(ROW_COUNT, 8, is_logistic=True, is_unscaled=True).X.round(
        2
    )
    table = pd.DataFrame(X, columns=NUMERIC_COLUMNS[:8])
    margin = ((X - X.mean(axis=0)) / X.std(axis=0)) @ rng.normal(0, 0.3, 8)
    for name in COLUMNS_WITH_MISSING:
        table[name] = table[name].mask(rng.random(ROW_COUNT) < 0.1)
    for name, level_count in LEVEL_COUNTS.items():
        frequencies = 1 / np.arange(1, level_count + 1)
        codes = rng.choice(level_count, ROW_COUNT, p=frequencies / frequencies.sum())
        table[name] = pd.Categorical.from_codes(
            codes, [f"level {k:04}" for k in range(level_count)]
        )
        margin += rng.normal(0, 0.5, level_count)[codes]
    days = rng.integers(0, 2000, ROW_COUNT)
    table["joined"] = pd.Timestamp("2018-01-01") + pd.to_timedelta(days, "D")
    table["active"] = rng.random(ROW_COUNT) < 0.6
    table["id"] = [f"C{number:08}" for number in rng.permutation(ROW_COUNT)]
    margin += days / 2000 - table["active"]
    return table.assign(y=np.where(margin > rng.logistic(size=ROW_COUNT), "yes", "no"))


def _make_problem(table: pd.DataFrame) -> tuple[Problem, Callable[[Any, float], tuple[Any, Any]]]:
    """Returns the problem, and a function that maps gradfit's named coefficients to its units."""
    preprocessor = mixed_type_pipeline.make_preprocessor()
    X = preprocessor.fit_transform(mixed_type_pipeline.convert_dates_to_days(table))
    scaler = preprocessor.named_transformers_["pipeline"][-1]
    names = [*NUMERIC_COLUMNS, *(f"{name}=(missing)" for name in COLUMNS_WITH_MISSING)]
    names += [f"{name}={level}" for name in LEVEL_COUNTS for level in table[name].cat.categories]

    def convert_coefficients(by_name: Any, intercept: float) -> tuple[Any, Any]:
        coef = np.array([by_name[name] for name in names])
        intercept += coef[: len(NUMERIC_COLUMNS)] @ scaler.mean_
        coef[: len(NUMERIC_COLUMNS)] *= scaler.scale_
        return coef, intercept

    return Problem(X, (table["y"] == "yes").to_numpy(float), True), convert_coefficients


def benchmark_frame() -> BenchmarkResult:
    table = make_table()
    problem, convert_coefficients = _make_problem(table)

    def fit_gradfit(_: float) -> tuple[Any, Any]:
        with warnings.catch_warnings(action="ignore", category=gradfit.DataWarning):
            model = gradfit.fit(table)
        return convert_coefficients(model.coefficients, model.intercept)

    competitors = {
        name: (lambda _, solver=solver: partial(mixed_type_pipeline.fit, table, solver))
        for name, solver in COMPETITOR_SOLVERS.items()
    }
    benchmark = run_benchmark(
        "Mixed types, from a DataFrame", 4, problem, lambda _: fit_gradfit, competitors
    )
    benchmark.size = f"{ROW_COUNT:,} × {table.shape[1] - 1}"
    return benchmark


def benchmark_file() -> BenchmarkResult:
    table = make_table()
    problem, convert_coefficients = _make_problem(table)
    with tempfile.TemporaryDirectory() as name:
        data, output = Path(name) / "data.csv", Path(name) / "out.npy"
        table.to_csv(data, index=False)

        def fit_gradfit(_: float) -> tuple[Any, Any]:
            subprocess.run([COMMAND, "fit", data, "-o", output], check=True, capture_output=True)
            model = json.loads(output.read_text())
            return convert_coefficients(dict(model["coefficients"]), model["intercept"])

        def run_pipeline(solver: str, tol: float) -> tuple[Any, Any]:
            script = [sys.executable, mixed_type_pipeline.__file__, data, output, solver, str(tol)]
            subprocess.run(script, check=True, capture_output=True)
            return np.load(output)[:-1], np.load(output)[-1]

        competitors = {
            name: (lambda _, s=solver: partial(run_pipeline, s))
            for name, solver in COMPETITOR_SOLVERS.items()
        }
        benchmark = run_benchmark(
            "Mixed types, from a CSV file", 4, problem, lambda _: fit_gradfit, competitors
        )
        benchmark.size = f"{ROW_COUNT:,} × {table.shape[1] - 1}, {data.stat().st_size / 1e6:.0f} MB"
    return benchmark
