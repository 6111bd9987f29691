"""Large jobs on one thread and on all, with the serial fraction that Amdahl's law implies."""

import statistics
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

import gradfit
from comparisons import categories, competitors, problems
from comparisons.problems import Problem, make_correlated_problem
from comparisons.report import format_duration, format_table
from comparisons.table_problems import Loss
from comparisons.timing import measure_seconds

# Generates the data, which is not timed, and returns the function to time.
Job = Callable[[], Callable[[], Any]]

MAX_SERIAL_FRACTION = 0.05
RUN_COUNT = 5
LONG_RUN_SECONDS = 2  # A job that takes longer is timed only once for each thread count.


def make_fit_job(make_problem: Callable[[], Problem]) -> Job:
    """Returns the job of fitting an estimator to `make_problem()`."""
    return lambda: partial(competitors.prepare_gradfit(make_problem()), 0)


def _prepare_estimator(estimator: Any, row_count: int, column_count: int) -> Callable[[], Any]:
    problem = make_correlated_problem(row_count, column_count, is_logistic=False)
    return partial(estimator.fit, problem.X, problem.y)


def _prepare_prediction() -> Callable[[], Any]:
    problem = make_correlated_problem(1_000_000, 50, is_logistic=True)
    return partial(gradfit.LogisticRegression().fit(problem.X, problem.y).predict_proba, problem.X)


def _prepare_table(row_count: int, **options: Any) -> Callable[[], Any]:
    """A table of ten numbers and three categories, with a binary target."""
    rng = np.random.default_rng(0)
    problem = make_correlated_problem(row_count, 10, is_logistic=False)
    table, margins = pd.DataFrame(problem.X).add_prefix("x"), problem.y
    for level_count in (10, 50, 200):
        codes = rng.integers(level_count, size=row_count)
        levels = [f"level {k}" for k in range(level_count)]
        table[f"c{level_count}"] = pd.Categorical.from_codes(codes, levels)
        margins = margins + rng.normal(0, 0.5, level_count)[codes]
    table["y"] = margins > rng.logistic(size=row_count)
    return partial(gradfit.fit, table, target="y", **options)


def _prepare_panel(loss: Loss) -> Callable[[], Any]:
    return partial(categories.fit_table, categories.make_panel_problem(loss))


_make_logistic = partial(make_correlated_problem, is_logistic=True)
_make_ridge = partial(make_correlated_problem, is_logistic=False)
_make_text = problems.make_text_like_problem

JOBS: dict[str, Job] = {
    "Logistic, 1,000,000 × 50": make_fit_job(partial(_make_logistic, 1_000_000, 50)),
    "Logistic, 200 × 200,000": make_fit_job(partial(_make_logistic, 200, 200_000)),
    "Softmax, 50,000 × 200, 20 classes": make_fit_job(
        partial(_make_logistic, 50_000, 200, class_count=20)
    ),
    "Ridge, 1,000,000 × 100": make_fit_job(partial(_make_ridge, 1_000_000, 100)),
    "Ridge, 100,000 × 1,000": make_fit_job(partial(_make_ridge, 100_000, 1000)),
    "Ridge, positive, 1,500 × 8,000": partial(
        _prepare_estimator, gradfit.Ridge(positive=True), 1500, 8000
    ),
    "Lasso, 60,000 × 1,000": make_fit_job(problems.make_lasso_problem),
    "Sparse logistic, 400,000 × 300,000": make_fit_job(partial(_make_text, 400_000, 300_000, 0.1)),
    "Sparse logistic, 100,000 × 1,000,000": make_fit_job(
        partial(_make_text, 100_000, 1_000_000, 1)
    ),
    "Sparse ridge, 100,000 × 1,000,000": make_fit_job(
        lambda: replace(_make_text(100_000, 1_000_000, 1), is_logistic=False)
    ),
    "Sparse L1 logistic, 150,000 × 100,000": make_fit_job(
        partial(_make_text, 150_000, 100_000, 1, l1_ratio=1)
    ),
    "Probabilities, 1,000,000 × 50": _prepare_prediction,
    "Table, 1,000,000 rows": partial(_prepare_table, 1_000_000),
    "Table, cross-validated, 100,000 rows": partial(_prepare_table, 100_000, l2="cv"),
    "Least squares, fixed effects": partial(_prepare_panel, "squared"),
    "Poisson, fixed effects": partial(_prepare_panel, "poisson"),
}


def compute_serial_fraction(speedup: float, thread_count: int) -> float:
    """Solves Amdahl's law, 1 / speedup = fraction + (1 − fraction) / thread_count.

    The result also includes any contention for the memory bus.
    """
    return (thread_count / speedup - 1) / (thread_count - 1)


def _measure_job(job: Job, controller: ThreadpoolController) -> tuple[float, float]:
    """Returns the median seconds on one thread and on all."""
    workload = job()
    run_count = 1 if measure_seconds(workload) > LONG_RUN_SECONDS else RUN_COUNT
    serial_times, parallel_times = [], []
    # Alternate the runs, so that drift in the machine's speed affects both equally.
    for _ in range(run_count):
        with controller.limit(limits=1):
            serial_times.append(measure_seconds(workload))
        parallel_times.append(measure_seconds(workload))
    return statistics.median(serial_times), statistics.median(parallel_times)


def run_suite(filters: list[str]) -> dict[str, str]:
    """Runs the jobs whose names contain every string in `filters`."""
    controller = ThreadpoolController()
    thread_count = controller.select(user_api="gradfit").info()[0]["num_threads"]
    if thread_count == 1:
        sys.exit("The scaling suite needs at least two threads")
    rows = []
    for name, job in JOBS.items():
        if not all(text in name for text in filters):
            continue
        serial_seconds, parallel_seconds = _measure_job(job, controller)
        speedup = serial_seconds / parallel_seconds
        fraction = compute_serial_fraction(speedup, thread_count)
        cell = f"{fraction:.0%}" if fraction < MAX_SERIAL_FRACTION else f"**{fraction:.0%}**"
        durations = map(format_duration, (serial_seconds, parallel_seconds))
        rows.append([name, *durations, f"{speedup:.2f}×", cell])
        print(*rows[-1], sep=" | ", flush=True)
    header = ["Job", "One thread", f"{thread_count} threads", "Gain", "Serial fraction"]
    return {"scaling": format_table(header, rows)}
