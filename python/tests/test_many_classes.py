"""Dense softmax with many classes, checked against a reference Newton solver.

GRADFIT_PROBLEMS=2000 runs a tenth as many random problems; add -s to see the counts.
"""

import json
import os
from collections import Counter
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np
import pytest
from scipy import linalg, special

import gradfit

from .random_problems import Problem, make_many_class_problem
from .test_random_problems import DEFAULT_PROBLEM_COUNT, MAX_RELATIVE_GAP, fit_problem


def compute_reference_gap(problem: Problem, model: Any) -> float:
    """Returns the relative decrease that exact Newton steps from `model` achieve or predict."""
    row_count, class_count = len(problem.y), problem.class_count
    weights = np.ones(row_count) if problem.weights is None else problem.weights
    X, y, weights = problem.X[weights > 0], problem.y[weights > 0].astype(int), weights[weights > 0]
    weights = weights / weights.sum()
    centered = X - X[0]
    deviations = np.sqrt(weights @ (centered - weights @ centered) ** 2)
    shifts = X[0] + weights @ centered if problem.has_intercept else np.zeros(X.shape[1])
    units = np.where(deviations > 0, deviations, 1)
    Z = (X - shifts) / units
    l2 = problem.l2 * (np.ones_like(units) if problem.standardize else units**-2)
    coefficients = model.coefficients.reshape(class_count, -1)
    theta = coefficients * units
    if problem.has_intercept:
        remainders = [remainder or 0 for remainder in model.intercept_remainders]
        intercepts = coefficients.astype(np.longdouble) @ shifts + model.intercepts + remainders
        theta = np.column_stack([theta, intercepts.astype(float)])
        Z, l2 = np.column_stack([Z, np.ones(len(Z))]), np.append(l2, 0)
    is_target = y[:, None] == np.arange(class_count)

    def compute_objective(parameters: np.ndarray) -> float:
        margins = Z @ parameters.T
        losses = special.logsumexp(margins - margins[is_target][:, None], axis=1)
        return float(weights @ losses + np.sum(l2 * parameters**2) / 2)

    initial_objective = objective = compute_objective(theta)
    for _ in range(5):
        probabilities = special.softmax(Z @ theta.T, axis=1)
        gradient = ((probabilities - is_target).T * weights) @ Z + l2 * theta
        rows = np.sqrt(weights)[:, None, None] * probabilities[:, :, None] * Z[:, None, :]
        rows = rows.reshape(len(Z), -1)
        blocks = [(Z.T * (weights * column)) @ Z + np.diag(l2) for column in probabilities.T]
        hessian = linalg.block_diag(*blocks)
        # A shift common to all intercepts has no curvature.
        hessian += np.diag(1e-13 * np.diag(hessian) + 1e-300) - rows.T @ rows
        step = -linalg.cho_solve(linalg.cho_factor(hessian), gradient.ravel()).reshape(theta.shape)
        predicted_decrease = -np.sum(gradient * step) / 2
        if predicted_decrease < objective * MAX_RELATIVE_GAP / 4:
            break
        theta = min((theta + length * step for length in (1, 0.1, 0.01)), key=compute_objective)
        objective = compute_objective(theta)
    return float((initial_objective - objective + predicted_decrease) / objective)


def test_converged_random_problems_are_at_optimum() -> None:
    problem_count = int(os.environ.get("GRADFIT_PROBLEMS", DEFAULT_PROBLEM_COUNT)) // 10
    statuses: Counter[str] = Counter()
    gaps = {}
    for seed in range(problem_count):
        problem = make_many_class_problem(seed)
        model = fit_problem(problem)
        statuses[model.report.status] += 1
        if model.report.status == "converged":
            gaps[seed] = compute_reference_gap(problem, model)
    print(statuses, "worst gap", max(gaps.values()))
    assert {seed: gap for seed, gap in gaps.items() if not gap <= MAX_RELATIVE_GAP} == {}
    assert problem_count - statuses["converged"] <= problem_count // 100


def test_reference_gap_detects_wrong_penalty() -> None:
    problem = replace(make_many_class_problem(0), l2=1e-2, standardize=True)
    model = fit_problem(replace(problem, l2=1.001e-2))
    assert compute_reference_gap(problem, model) > MAX_RELATIVE_GAP


def make_embeddings(row_count: int, column_count: int, class_count: int) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    y = np.arange(row_count) % class_count
    X = rng.normal(size=(row_count, column_count))
    X += 0.4 * rng.normal(size=(class_count, column_count))[y] + rng.normal(size=column_count)
    X = X / np.sqrt(1 + np.arange(column_count)) @ linalg.qr(X[:column_count])[0]
    return (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32), y


def get_pass_count(estimator: Any) -> float:
    return float(json.loads(estimator._models[0].format_summary_json())["passes"])


def compute_gap_bound(estimator: Any, X: Any, y: Any, weights: Any = 1.0) -> float:
    """Bounds the relative gap over the coefficients by strong convexity, for C = 1."""
    X = X.astype(float)
    margins = X @ estimator.coef_.T + estimator.intercept_
    is_target = y[:, None] == np.arange(margins.shape[1])
    gradient = (special.softmax(margins, axis=1) - is_target).T * weights @ X + estimator.coef_
    losses = special.logsumexp(margins, axis=1) - margins[is_target]
    return float(np.sum(gradient**2) / (2 * np.sum(weights * losses) + np.sum(estimator.coef_**2)))


@pytest.mark.parametrize("class_count", [3, 8, 40, 300])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_linear_probe_takes_few_passes(class_count: int, fit_intercept: bool) -> None:
    X, y = make_embeddings(3000, 120, class_count)
    estimator = gradfit.LogisticRegression(fit_intercept=fit_intercept).fit(X, y)
    assert compute_gap_bound(estimator, X, y) < MAX_RELATIVE_GAP
    assert get_pass_count(estimator) < 35


def test_linear_probe_is_identical_for_any_thread_count() -> None:
    X, y = make_embeddings(3000, 120, 60)
    serial, parallel = (gradfit.LogisticRegression(n_jobs=count).fit(X, y) for count in (1, 3))
    np.testing.assert_array_equal(serial.coef_, parallel.coef_)


def test_linear_probe_on_partitions_reaches_optimum() -> None:
    X, y = make_embeddings(2000, 60, 20)
    estimator = gradfit.LogisticRegression().fit(da.from_array(X, (700, -1)), da.from_array(y, 700))
    assert compute_gap_bound(estimator, X, y) < MAX_RELATIVE_GAP


def test_zero_weight_row_may_exceed_single_precision_range() -> None:
    X, y = make_embeddings(2000, 60, 20)
    weights = (np.arange(len(y)) != 7).astype(float)
    extreme = X.astype(float)
    extreme[7] = 1e60
    estimator = gradfit.LogisticRegression().fit(extreme, y, sample_weight=weights)
    assert estimator.status_ == "converged"
    assert compute_gap_bound(estimator, X, y, weights) < MAX_RELATIVE_GAP


def test_iteration_limit_reports_double_precision_objective() -> None:
    X, y = make_embeddings(2000, 60, 20)
    with pytest.warns(Warning, match="max_iter"):
        estimator = gradfit.LogisticRegression(max_iter=2).fit(X, y)
    margins = X.astype(float) @ estimator.coef_.T + estimator.intercept_
    losses = special.logsumexp(margins, axis=1) - margins[np.arange(len(y)), y]
    expected = (losses.sum() + np.sum(estimator.coef_**2) / 2) / len(y)
    assert estimator._models[0].report.objective == pytest.approx(expected, rel=1e-12)
