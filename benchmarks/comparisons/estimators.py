"""Each estimator against scikit-learn's of the same name, both with default parameters."""

import pickle
import warnings
from collections.abc import Callable
from functools import partial
from inspect import isclass
from typing import Any

import numpy as np
import sklearn.linear_model
from sklearn.base import is_classifier
from sklearn.utils import get_tags

import gradfit
from comparisons import problems
from comparisons.features import SEED, format_comparison
from comparisons.report import format_table
from comparisons.timing import measure_competitor_seconds, measure_median_seconds

Workload = Callable[[], Any]

LIBRARIES = gradfit, sklearn.linear_model
SIZES = [(300, 8), (150_000, 60)]
SHAPES = [(500, 12), (60_000, 80), (400, 2000)]
PARAMETER_VARIANTS = [
    # The estimator name, the target count and the parameters.
    ("LinearRegression", 1, {"positive": True}),
    ("Ridge", 1, {"positive": True}),
    ("Lasso", 1, {"alpha": 0.01, "positive": True}),
    ("LinearRegression", 10, {}),
    ("Ridge", 10, {}),
    ("Lasso", 10, {"alpha": 0.05}),
    ("RidgeCV", 1, {}),
    ("RidgeCV", 1, {"cv": 5}),
    ("lasso_path", 1, {}),
    ("enet_path", 1, {}),
]


def _pickle_predict_and_score(model: Any, X: Any, y: Any) -> None:
    model = pickle.loads(pickle.dumps(model))
    model.predict(X)
    model.score(X, y)


def _make_workloads(model: Any, row_count: int, column_count: int) -> list[Workload]:
    problem = problems.make_correlated_problem(
        row_count, column_count, is_logistic=is_classifier(model), seed=SEED
    )
    X, y = problem.X, problem.y
    if get_tags(model).target_tags.positive_only or "Tweedie" in type(model).__name__:
        y = np.exp(y / 4)
    return [partial(model.fit, X, y), partial(_pickle_predict_and_score, model, X, y)]


def _compare(gradfit_workload: Workload, sklearn_workload: Workload) -> str:
    return format_comparison(
        measure_median_seconds(gradfit_workload), measure_competitor_seconds(sklearn_workload)
    )


def _measure_defaults(name: str) -> list[str]:
    cells = [f"`{name}`"]
    for size in SIZES:
        cells += map(
            _compare, *(_make_workloads(getattr(library, name)(), *size) for library in LIBRARIES)
        )
    row_count, column_count = SIZES[-1]
    fits = (
        _make_workloads(getattr(gradfit, name)(), count, column_count)[0]
        for count in (row_count, row_count // 10)
    )
    full_seconds, tenth_seconds = map(measure_median_seconds, fits)
    return [*cells, f"{full_seconds / tenth_seconds:.1f}×"]


def _make_fit(estimator_or_path: Any, settings: dict[str, Any], X: Any, y: Any) -> Workload:
    if isclass(estimator_or_path):
        return partial(estimator_or_path(**settings).fit, X, y)
    return partial(estimator_or_path, X, y, **settings)


def _measure_variant(name: str, target_count: int, settings: dict[str, Any]) -> list[str]:
    cells = [f"`{name}({', '.join(f'{key}={value}' for key, value in settings.items())})`"]
    cells[0] += f", {target_count} targets" * (target_count > 1)
    for shape in SHAPES:
        problem = problems.make_correlated_problem(*shape, is_logistic=False, seed=SEED)
        y = (problem.y[:, None] + problem.X[:, :target_count]).squeeze()
        fits = (_make_fit(getattr(library, name), settings, problem.X, y) for library in LIBRARIES)
        cells.append(_compare(*fits))
    return cells


def _make_hashed_workloads(library: Any, X: Any, y: Any) -> dict[str, Workload]:
    model = library.SGDClassifier(max_iter=5, tol=None).fit(X, y)
    return {
        "`Ridge().fit`": partial(library.Ridge().fit, X, y),
        "`SGDClassifier`, five epochs": partial(model.fit, X, y),
        "Its `partial_fit` of 500 rows": partial(model.partial_fit, X[:500], y[:500]),
        "Its `predict` of one row": partial(model.predict, X[:1]),
        "Pickling and loading it": lambda: pickle.loads(pickle.dumps(model)),
    }


def _measure_hashed() -> list[list[str]]:
    problem = problems.make_text_like_problem(20_000, 1_000_000, 1, seed=SEED)
    gradfit_workloads, sklearn_workloads = (
        _make_hashed_workloads(library, problem.X, problem.y) for library in LIBRARIES
    )
    return [
        [workload, _compare(gradfit_workloads[workload], sklearn_workloads[workload])]
        for workload in gradfit_workloads
    ]


def run_suite(filters: list[str]) -> dict[str, str]:
    warnings.simplefilter("ignore")
    names = filters or [name for name in gradfit.__all__ if name in sklearn.linear_model.__all__]
    header = [
        f"{row_count:,} × {column_count}: {workload}"
        for row_count, column_count in SIZES
        for workload in ("fit", "use")
    ]
    return {
        "estimators": format_table(
            ["Estimator", *header, "Growth"],
            [_measure_defaults(name) for name in names if isclass(getattr(gradfit, name))],
        ),
        "settings": format_table(
            ["Fit", *(f"{row_count:,} × {column_count:,}" for row_count, column_count in SHAPES)],
            [_measure_variant(*variant) for variant in PARAMETER_VARIANTS if variant[0] in names],
        ),
        "hashed": format_table(
            ["20,000 sparse rows of 1,000,000 columns", "Time"], _measure_hashed()
        ),
    }
