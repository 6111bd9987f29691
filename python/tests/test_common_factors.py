"""Least squares on many columns that share a few factors, checked against the normal equations."""

import json

import numpy as np
import pytest

import gradfit


@pytest.mark.parametrize(
    ("factor_count", "fit_intercept", "has_near_duplicate"),
    [(3, True, False), (0, True, False), (2, False, False), (3, True, True)],
)
def test_ridge_reaches_optimum(
    factor_count: int, fit_intercept: bool, has_near_duplicate: bool
) -> None:
    row_count, column_count = 30_000, 700
    rng = np.random.default_rng(factor_count)
    X = rng.standard_normal((row_count, column_count), np.float32)
    scores = rng.standard_normal((row_count, factor_count), np.float32)
    X += scores @ rng.standard_normal((factor_count, column_count), np.float32)
    y = X @ rng.normal(size=column_count).astype(np.float32) / 30 + rng.normal(size=row_count)
    if has_near_duplicate:  # A direction of low curvature that the factor model does not contain.
        X[:, 1] = X[:, 0] + X[:, 1] / 50
        y += X[:, 1] - X[:, 0]
    estimator = gradfit.Ridge(fit_intercept=fit_intercept).fit(X, y)

    Z = X - fit_intercept * X.mean(axis=0, dtype=float)
    residuals = X @ estimator.coef_.astype(float) + estimator.intercept_ - y
    gradient = residuals @ Z + estimator.coef_
    gap = gradient @ np.linalg.solve(Z.T @ Z + np.eye(column_count), gradient)
    gap += fit_intercept * residuals.sum() ** 2 / row_count
    assert gap < 1e-9 * (residuals @ residuals + estimator.coef_ @ estimator.coef_)
    pass_count = json.loads(estimator._models[0].format_summary_json())["passes"]
    assert pass_count < (20 if has_near_duplicate else 12)
