"""The solvers for L2-penalized models with more columns than rows, against NumPy references."""

import json

import numpy as np
import pytest
import sklearn.linear_model
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special
from sklearn.base import is_classifier
from threadpoolctl import threadpool_limits

import gradfit

COLUMN_COUNT = 50_000


def make_documents(row_count=1500, entries_per_row=30, seed=0):
    """Returns unit-length rows whose first columns are the most frequent, and binary targets."""
    rng = np.random.default_rng(seed)
    columns = (COLUMN_COUNT ** rng.random(row_count * entries_per_row)).astype(np.int32)
    row_starts = np.arange(0, len(columns) + 1, entries_per_row)
    values = rng.random(len(columns)) / np.sqrt(entries_per_row)
    X = sparse.csr_matrix((values, columns, row_starts), (row_count, COLUMN_COUNT))
    X.sum_duplicates()
    return X, (4 * X @ rng.normal(size=COLUMN_COUNT) > rng.logistic(size=row_count)).astype(float)


def bound_relative_gap(model, X, y, weights):
    """Bounds the gap by strong convexity, at the best intercept for the model's coefficients."""
    coef, is_logistic = model.coef_.ravel(), is_classifier(model)
    penalty = 1 / model.C if is_logistic else model.alpha
    margins = X @ coef + model.intercept_

    def compute_loss(shift):
        shifted = margins + shift
        losses = np.logaddexp(0, shifted) - y * shifted if is_logistic else (shifted - y) ** 2 / 2
        return weights @ losses

    def compute_derivatives(shift):
        return weights * ((special.expit(margins + shift) if is_logistic else margins + shift) - y)

    shift = 0
    if model.fit_intercept:
        shift = optimize.brentq(lambda shift: compute_derivatives(shift).sum(), -1, 1, xtol=1e-15)
    gradient = X.T @ compute_derivatives(shift) + penalty * coef
    gap = compute_loss(0) - compute_loss(shift) + gradient @ gradient / (2 * penalty)
    return gap / (compute_loss(0) + penalty * coef @ coef / 2)


def get_report(model):
    return json.loads(model._models[0].pack()[0])["report"]


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("storage", ["float64", "float32", "int64"])
@pytest.mark.parametrize("estimator", [gradfit.LogisticRegression, gradfit.Ridge])
def test_sparse_fit_is_optimal_for_any_thread_count(estimator, storage, fit_intercept):
    X, y = make_documents()
    if storage == "int64":
        X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    else:
        X = X.astype(storage)
    weights = np.random.default_rng(1).integers(0, 3, len(y)).astype(float)
    model = estimator(fit_intercept=fit_intercept).fit(X, y, weights)
    assert bound_relative_gap(model, X, y, weights) < 2e-10
    assert not model.coef_.ravel()[(X.T @ weights) == 0].any()
    # Nonlinear conjugate gradients take one pass per iteration; Newton-CG takes several.
    assert get_report(model)["passes"] < np.max(model.n_iter_) + 5
    with threadpool_limits(1):
        serial_model = estimator(fit_intercept=fit_intercept).fit(X, y, weights)
    assert_array_equal(serial_model.coef_, model.coef_)


def test_ill_conditioned_sparse_fit_continues_with_newton_cg():
    X, y = make_documents(400)
    X = sparse.diags(np.geomspace(1, 1000, len(y))) @ X
    model = gradfit.Ridge().fit(X, y)
    assert model.n_iter_ < 10
    assert bound_relative_gap(model, X, y, np.ones(len(y))) < 1e-9


def test_sparse_column_with_large_offset_gives_same_coefficients():
    X, y = make_documents()
    column = np.round(1024 * (y + np.random.default_rng(1).normal(size=len(y))))[:, None] / 1024
    expected, actual = (
        gradfit.Ridge().fit(sparse.hstack([X, column + offset], "csr"), y).coef_
        for offset in (0, 2.0**40)
    )
    assert_allclose(actual, expected, atol=1e-4)


def test_nan_in_wide_sparse_matrix_is_reported():
    X, y = make_documents()
    X.data[X.indptr[700]] = np.nan
    with pytest.raises(ValueError, match=r"X\[700, \d+\] is NaN"):
        gradfit.Ridge().fit(X, y)


def make_wide_rows(row_count, column_count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, column_count)) + rng.normal(size=(row_count, 1))
    X = (X + rng.uniform(-5, 5, column_count)) * 10 ** rng.uniform(-1, 1, column_count)
    return X, X[:, :5].sum(axis=1) + rng.normal(size=row_count), rng.integers(0, 3, row_count)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(("column_count", "alpha"), [(70, 0.1), (300, 1e-3), (300, 100)])
def test_wide_positive_ridge_matches_nnls(column_count, alpha, fit_intercept):
    X, y, weights = make_wide_rows(60, column_count)
    X[:, 7], X[:, 8] = 0, X[:, 0]
    model = gradfit.Ridge(alpha, fit_intercept=fit_intercept, positive=True).fit(X, y, weights)
    table = np.column_stack([X, y])
    table -= fit_intercept * np.average(table, 0, weights)
    table *= np.sqrt(weights)[:, None]
    expected = optimize.nnls(
        np.vstack([table[:, :-1], np.sqrt(alpha) * np.eye(column_count)]),
        np.append(table[:, -1], np.zeros(column_count)),
        maxiter=100 * column_count,
    )[0]
    assert_allclose(model.coef_, expected, atol=1e-7)
    # The dual solution only needs to be verified. Primal steps alone take hundreds of passes.
    assert get_report(model)["passes"] < 30


def test_wide_ridge_within_bounds_matches_bounded_least_squares():
    X, y, _ = make_wide_rows(40, 120)
    table = {f"x{j}": column for j, column in enumerate(X.T)} | {"y": y}
    model = gradfit.fit(table, target="y", l2=0.01, standardize=False, lower=-0.02, upper=0.05)
    expected = optimize.lsq_linear(
        np.vstack([X - X.mean(axis=0), np.sqrt(0.01 * len(y) / 2) * np.eye(120)]),
        np.append(y - y.mean(), np.zeros(120)),
        (-0.02, 0.05),
        "bvls",
        tol=1e-14,
    ).x
    assert_allclose(list(model.coefficients.values()), expected, atol=1e-7)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, sparse.csr_matrix])
@pytest.mark.parametrize("alpha_count", [3, 10])
def test_wide_leave_one_out_matches_refits(alpha_count, convert, fit_intercept):
    X, y, weights = make_wide_rows(12, 40)
    weights, alphas = weights + 0.5, np.geomspace(0.1, 1000, alpha_count)
    model = gradfit.RidgeCV(alphas, fit_intercept=fit_intercept, store_cv_results=True)
    model.fit(convert(X), y, weights)

    def fit_reference(alpha, rows):
        reference = sklearn.linear_model.Ridge(alpha, fit_intercept=fit_intercept)
        return reference.fit(X[rows], y[rows], weights[rows])

    for row, k in [(0, 0), (5, 1), (11, -1)]:
        prediction = fit_reference(alphas[k], np.arange(12) != row).predict(X[[row]])[0]
        assert_allclose(model.cv_results_[row, k], weights[row] * (y[row] - prediction) ** 2, 1e-6)
    assert_allclose(model.coef_, fit_reference(model.alpha_, slice(None)).coef_, atol=1e-7)
