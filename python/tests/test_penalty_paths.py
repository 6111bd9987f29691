"""lasso_path and enet_path return the optimum of each penalty."""

import doctest

import numpy as np
import pytest
import sklearn.linear_model
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

import gradfit


def make_data(row_count=80, column_count=8):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count)) * (rng.random((row_count, column_count)) < 0.6)
    return X, X[:, :4] @ [3, -2, 1, 0.5] + rng.normal(size=row_count)


def compute_objectives(X, y, alphas, coefs, l1_ratio):
    penalties = l1_ratio * np.abs(coefs).sum(axis=0) + (1 - l1_ratio) * (coefs**2).sum(axis=0) / 2
    return np.mean((y[:, None] - X @ coefs) ** 2, axis=0) / 2 + alphas * penalties


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("l1_ratio", [0.3, 1])
@pytest.mark.parametrize(
    ("shape", "convert"),
    [((80, 8), np.asarray), ((30, 60), np.asfortranarray), ((40, 6000), sparse.csc_array)],
    ids=["tall", "wide", "too wide for a Gram matrix"],
)
def test_path_matches_sklearn(shape, convert, l1_ratio, positive):
    X, y = make_data(*shape)
    parameters = {"l1_ratio": l1_ratio, "positive": positive}
    alphas, coefs, gaps = gradfit.enet_path(convert(X), y, alphas=5, eps=0.1, **parameters)
    _, expected_coefs, _ = sklearn.linear_model.enet_path(
        X, y, alphas=alphas, tol=1e-12, max_iter=10**5, **parameters
    )
    objectives = compute_objectives(X, y, alphas, coefs, l1_ratio)
    assert_allclose(
        objectives, compute_objectives(X, y, alphas, expected_coefs, l1_ratio), rtol=1e-10
    )
    assert_allclose(coefs, expected_coefs, atol=1e-5, strict=True)  # The square root of the gap.
    assert np.all((gaps >= 0) & (gaps <= 1e-10 * objectives))


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("l1_ratio", [0.1, 1])
def test_long_path_on_correlated_columns_is_optimal_on_any_threads(l1_ratio, positive):
    X, y = make_data(300, 120)
    X += 2 * X[:, :1]
    parameters = {"l1_ratio": l1_ratio, "positive": positive}
    alphas, coefs, _ = gradfit.enet_path(X, y, **parameters)
    expected_coefs = np.column_stack(
        [
            gradfit.ElasticNet(alpha, fit_intercept=False, **parameters).fit(X, y).coef_
            for alpha in alphas[::11]
        ]
    )
    assert_allclose(
        compute_objectives(X, y, alphas, coefs, l1_ratio)[::11],
        compute_objectives(X, y, alphas[::11], expected_coefs, l1_ratio),
        rtol=1e-10,
    )
    assert (coefs.min() >= 0) == positive
    with threadpool_limits(1):
        assert_array_equal(gradfit.enet_path(X, y, **parameters)[1], coefs)


def test_default_grid_matches_sklearn():
    X, y = make_data()
    alphas, coefs, _, iteration_counts = gradfit.lasso_path(X, y, return_n_iter=True)
    assert_allclose(alphas, sklearn.linear_model.lasso_path(X, y)[0], rtol=1e-12)
    assert not coefs[:, 0].any()
    assert coefs[:, 1].any()
    assert len(iteration_counts) == 100
    assert_array_equal(
        gradfit.lasso_path(X, y, n_alphas=7)[0], gradfit.lasso_path(X, y, alphas=7)[0]
    )


@pytest.mark.parametrize("offset", [0, 1e7])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_path_equals_separate_fits(l1_ratio, offset):
    X, y = make_data()
    X += offset  # Rounding then makes the Gram matrix nearly singular.
    weights = np.arange(len(y)) % 3
    alphas, coefs, _ = gradfit.ElasticNet.path(
        X, y, l1_ratio=l1_ratio, alphas=[0.1, 0, 1], sample_weight=weights, coef_init=np.ones(8)
    )
    assert_array_equal(alphas, [1, 0.1, 0])
    for alpha, coef in zip(alphas, coefs.T, strict=True):
        expected = gradfit.ElasticNet(alpha, l1_ratio=l1_ratio, fit_intercept=False)
        assert_allclose(coef, expected.fit(X, y, weights).coef_, atol=1e-5)


def test_one_column_of_targets_adds_axis():
    X, y = make_data()
    assert_array_equal(
        gradfit.lasso_path(X, y[:, None])[1], gradfit.lasso_path(X, y)[1][None], strict=True
    )


def test_iteration_limit_warns():
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        gradfit.lasso_path(*make_data(40, 6000), alphas=[1e-3], max_iter=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": np.ones((80, 2))}, "multi-task penalty is not supported"),
        ({"y": np.ones(79)}, "inconsistent numbers of samples"),
        ({"y": np.full(80, np.nan)}, "NaN"),
        ({"X": np.full((80, 8), np.inf)}, "inf"),
        ({"alphas": [1, -1]}, "'alphas' parameter of enet_path"),
        ({"l1_ratio": 0}, "pass alphas as an array"),
        ({"fit_intercept": True}, "Unexpected parameters.*fit_intercept"),
        ({"coef_init": [1, 2]}, "each of the 8 columns"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    X, y = make_data()
    with pytest.raises(ValueError, match=message):
        gradfit.enet_path(**{"X": X, "y": y} | arguments)


@pytest.mark.parametrize("function", [gradfit.lasso_path, gradfit.enet_path])
def test_docstring_examples_pass(function):
    examples = doctest.DocTestParser().get_doctest(function.__doc__, {}, function.__name__, None, 0)
    assert doctest.DocTestRunner().run(examples) == (0, 2)
