"""Estimates a model's optimality gap with NumPy, independently of gradfit's code."""

from typing import Any

import numpy as np
from scipy import sparse, special
from scipy.sparse.linalg import LinearOperator, cg

from comparisons.problems import Problem

MAX_CG_ITERATIONS = 500


def _compute_means(problem: Problem, margins: Any) -> Any:
    if problem.is_softmax:
        return special.softmax(margins, axis=1)
    return special.expit(margins) if problem.is_logistic else margins


def _encode_targets(problem: Problem) -> Any:
    y = problem.y[:, None]
    return (y == np.arange(y.max() + 1)).astype(float) if problem.is_softmax else y


def _compute_duality_gap(problem: Problem, coef: Any, intercept: Any) -> float:
    """Uses the centred residuals as the dual point, scaled to be feasible if there is no L2."""
    weights, targets = problem.row_weights, _encode_targets(problem)
    l1, l2 = problem.strength * problem.l1_ratio, problem.strength * (1 - problem.l1_ratio)
    means = _compute_means(problem, problem.X @ coef + intercept)
    if problem.has_intercept:
        variances = means * (1 - means) if problem.is_logistic else np.ones_like(means)
        means = means - variances * (weights @ (means - targets)) / (weights @ variances)
    abs_gradient = np.abs(problem.X.T @ (weights[:, None] * (means - targets)))
    penalty_conjugate = np.sum(np.maximum(abs_gradient - l1, 0) ** 2) / (2 * l2) if l2 else 0
    dual_means = targets + (1 if l2 else min(1, l1 / abs_gradient.max())) * (means - targets)
    if not problem.is_logistic:
        conjugates = (dual_means**2 - targets**2) / 2
    elif problem.is_softmax:
        conjugates = special.xlogy(dual_means, dual_means)
    else:
        conjugates = special.xlogy(dual_means, dual_means) + special.xlogy(
            1 - dual_means, 1 - dual_means
        )
    dual = -weights @ conjugates.sum(axis=1) - penalty_conjugate
    return problem.compute_objective(coef.T, intercept) - float(dual)


def _estimate_newton_gap(problem: Problem, coef: Any, intercept: Any) -> float:
    """Returns the predicted decrease of a Newton step.

    With a small L2 penalty, the duality gap is far larger than this.
    """
    weights = problem.row_weights[:, None]
    means = _compute_means(problem, problem.X @ coef + intercept)
    X = problem.X.astype(np.float64)
    if problem.has_intercept and not sparse.issparse(X):
        X -= X.mean(axis=0)

    def compute_gradient(derivatives: Any, penalized: Any) -> Any:
        feature_gradient = X.T @ (weights * derivatives) + problem.strength * penalized
        return np.vstack(
            [feature_gradient, problem.has_intercept * (weights * derivatives).sum(axis=0)]
        ).ravel()

    def multiply_by_hessian(vector: Any) -> Any:
        direction = vector.reshape(-1, coef.shape[1])
        margin_changes = X @ direction[:-1] + problem.has_intercept * direction[-1]
        if problem.is_softmax:
            margin_changes = means * (
                margin_changes - (means * margin_changes).sum(axis=1, keepdims=True)
            )
        elif problem.is_logistic:
            margin_changes = margin_changes * means * (1 - means)
        return compute_gradient(margin_changes, direction[:-1])

    gradient = compute_gradient(means - _encode_targets(problem), coef)
    squares = np.ravel((X.multiply(X) if sparse.issparse(X) else X**2).sum(axis=0))
    diagonal = np.append(squares + problem.strength, len(weights)).repeat(coef.shape[1])
    hessian = LinearOperator((gradient.size,) * 2, multiply_by_hessian, dtype=float)
    step, _ = cg(
        hessian, gradient, rtol=1e-3, maxiter=MAX_CG_ITERATIONS, M=sparse.diags(1 / diagonal)
    )
    return float(gradient @ step) / 2


def compute_relative_gap(problem: Problem, coef: Any, intercept: Any, tolerance: float) -> float:
    """Uses the duality gap. Above `tolerance`, and with no L1 penalty, uses the Newton gap."""
    objective = problem.compute_objective(coef, intercept)
    coef, intercept = problem.reshape_parameters(coef, intercept)
    gap = _compute_duality_gap(problem, coef, intercept)
    if not gap <= tolerance * objective and not problem.l1_ratio:
        gap = _estimate_newton_gap(problem, coef, intercept)
    return max(gap, 0) / objective
