"""The latency of predicting one raw row, against a scikit-learn pipeline."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import gradfit
from comparisons.timing import BenchmarkResult, Timing, measure_median_seconds

NUMBER_NAMES = [f"x{j}" for j in range(8)]
CATEGORY_NAMES = ["shop", "plan"]


def make_table(level_count: int, class_count: int) -> pd.DataFrame:
    """Returns a table with a numeric target, or with labels if `class_count` is positive."""
    rng = np.random.default_rng(0)
    row_count = max(3 * level_count, 3000)
    table = pd.DataFrame(rng.normal(size=(row_count, len(NUMBER_NAMES))), columns=NUMBER_NAMES)
    table["shop"] = [f"shop {k % level_count}" for k in range(row_count)]
    table["plan"] = rng.choice(["basic", "plus", "pro"], row_count)
    score = table["x0"] + rng.normal(size=row_count)
    table["y"] = pd.qcut(score, class_count, labels=False) if class_count else score
    return table


def make_competitor(class_count: int) -> Any:
    """Returns a pipeline with gradfit's preprocessing. Its latency does not depend on `tol`."""
    return make_pipeline(
        make_column_transformer(
            (SimpleImputer(), NUMBER_NAMES),
            (OneHotEncoder(handle_unknown="ignore"), CATEGORY_NAMES),
        ),
        LogisticRegression(tol=0.01) if class_count else Ridge(tol=0.01),
    )


def benchmark_one_row(level_count: int, class_count: int, target_ratio: float) -> BenchmarkResult:
    """Times each library on the same one-row frame, which is the only input that both accept."""
    table = make_table(level_count, class_count)
    features = table.drop(columns="y")
    model = gradfit.fit(table, loss="logistic" if class_count else "squared", l2=0.01)
    pipeline = make_competitor(class_count).fit(features, table["y"])
    row = features.iloc[[-1]]
    method = "predict_proba" if class_count else "predict"
    return BenchmarkResult(
        f"`{method}`, one raw row",
        f"{class_count:,} classes" if class_count else f"{level_count:,} levels",
        target_ratio,
        Timing(measure_median_seconds(partial(getattr(model, method), row))),
        {"scikit-learn": Timing(measure_median_seconds(partial(getattr(pipeline, method), row)))},
    )


BENCHMARKS: dict[str, Callable[[], BenchmarkResult]] = {
    "row-10-levels": partial(benchmark_one_row, 10, 0, 5),
    "row-100000-levels": partial(benchmark_one_row, 100_000, 0, 5),
    "row-1000-classes": partial(benchmark_one_row, 10, 1000, 5),
}
