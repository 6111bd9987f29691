"""The default solver reaches the optimum, independently of storage, units and row order."""

import json
import warnings

import numpy as np
import pytest
import sklearn.linear_model as sklearn_models
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.exceptions import ConvergenceWarning

import gradfit

UNPENALISED_ESTIMATORS = [gradfit.LinearRegression(), gradfit.LogisticRegression(C=np.inf)]
NEWTON_ESTIMATORS = [
    *UNPENALISED_ESTIMATORS,
    gradfit.Ridge(3),
    gradfit.LogisticRegression(C=0.2, class_weight="balanced"),
]
GRADIENT_DESCENT_ESTIMATORS = [
    gradfit.GDRegressor(0.1, max_iter=300, tol=0),
    gradfit.GDClassifier(1, max_iter=300, tol=0),
]


def compute_margins(estimator, X):
    return getattr(estimator, "decision_function", estimator.predict)(X)


def assert_same_model(actual, expected, atol=1e-9):
    assert_allclose(actual.coef_, expected.coef_, atol=atol, rtol=0, strict=True)
    assert_allclose(actual.intercept_, expected.intercept_, atol=atol, rtol=0)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("LinearRegression", {}),
        ("Ridge", {"alpha": 7, "solver": "svd"}),
        ("LogisticRegression", {"C": 0.05, "solver": "newton-cholesky", "tol": 1e-13}),
        ("LogisticRegression", {"class_weight": {0: 3}, "solver": "newton-cholesky", "tol": 1e-13}),
        (
            "LogisticRegression",
            {"class_weight": "balanced", "solver": "newton-cholesky", "tol": 1e-13},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:'C' was deprecated:FutureWarning")
def test_optimum_matches_sklearn(name, parameters, fit_intercept, make_problem):
    actual = getattr(gradfit, name)(fit_intercept=fit_intercept, **parameters)
    expected = getattr(sklearn_models, name)(fit_intercept=fit_intercept, **parameters)
    X, y = make_problem(actual)
    for weights in (None, np.arange(len(y)) % 4):
        assert_same_model(actual.fit(X, y, weights), expected.fit(X, y, weights))
        assert actual.status_ == "converged"
        assert actual.gap_ < 1e-10


def test_multi_target_fit_matches_sklearn(make_problem):
    X, y = make_problem(gradfit.Ridge())
    Y = np.column_stack([y, X[:, 0] ** 2, -y])
    assert_same_model(
        gradfit.LinearRegression().fit(X, Y), sklearn_models.LinearRegression().fit(X, Y)
    )
    assert_same_model(
        gradfit.Ridge([1, 10, 100]).fit(X, Y),
        sklearn_models.Ridge(np.array([1, 10, 100])).fit(X, Y),
    )
    assert gradfit.Ridge().fit(X, Y).predict(X).shape == Y.shape
    assert gradfit.Ridge().fit(X, Y[:, :1]).intercept_.shape == (1,)


@pytest.mark.parametrize("row_count", [4, 100])
def test_rank_deficient_fit_matches_sklearn(row_count, make_problem):
    X, y = make_problem(gradfit.Ridge(), row_count=row_count)
    X = np.column_stack([X, 2 * X[:, 0] + 1, np.ones(row_count)])
    actual, expected = (
        gradfit.LinearRegression().fit(X, y),
        sklearn_models.LinearRegression().fit(X, y),
    )
    assert_same_model(actual, expected)
    assert actual.rank_ == expected.rank_
    assert_allclose(actual.singular_, expected.singular_, atol=1e-6)


def test_unscaled_breast_cancer_reaches_optimum():
    X, y = load_breast_cancer(return_X_y=True)
    expected = sklearn_models.LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_same_model(gradfit.LogisticRegression().fit(X, y), expected, atol=1e-7)


@pytest.mark.parametrize("case", ["timestamp_offset", "mixed_scale_cutoff", "float32_offset"])
def test_ill_conditioned_cases_give_expected_predictions(case, repository_root):
    directory = repository_root / "tests/data/cases" / case
    expected = json.loads((directory / "expect.json").read_text())
    table = np.loadtxt(directory / "data.csv", delimiter=",", skiprows=1)
    X = table[:, :-1].astype(np.float32 if case == "float32_offset" else np.float64)
    predictions = gradfit.LinearRegression().fit(X, table[:, -1]).predict(X)
    assert_allclose(predictions, expected["values"], atol=expected["tolerance"], rtol=0)


def test_predictions_are_accurate_with_large_feature_offset():
    steps = np.arange(50.0)
    X = (1e15 + steps)[:, None]
    assert_allclose(
        gradfit.LinearRegression().fit(X, 0.3 * steps).predict(X), 0.3 * steps, atol=1e-12
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(10))
class TestInvariance:
    @pytest.mark.parametrize("estimator", NEWTON_ESTIMATORS + GRADIENT_DESCENT_ESTIMATORS, ids=repr)
    def test_dense_equals_sparse(self, estimator, seed, make_problem):
        X, y = make_problem(estimator, seed)
        assert_same_model(clone(estimator).fit(X, y), clone(estimator).fit(sparse.csr_array(X), y))

    @pytest.mark.parametrize("estimator", NEWTON_ESTIMATORS + GRADIENT_DESCENT_ESTIMATORS, ids=repr)
    def test_integer_weights_equal_repeated_rows(self, estimator, seed, make_problem):
        X, y = make_problem(estimator, seed)
        repeat_counts = np.random.default_rng(seed).integers(3, size=len(y))
        repeated = clone(estimator).fit(X.repeat(repeat_counts, axis=0), y.repeat(repeat_counts))
        assert_same_model(clone(estimator).fit(X, y, sample_weight=repeat_counts), repeated)

    @pytest.mark.parametrize("estimator", UNPENALISED_ESTIMATORS, ids=repr)
    def test_margins_are_invariant_to_units_and_row_order(self, estimator, seed, make_problem):
        X, y = make_problem(estimator, seed)
        rng = np.random.default_rng(seed)
        rescaled_X = (X + rng.integers(1000, size=5)) * 10 ** rng.uniform(-12, 12, size=5)
        order = rng.permutation(len(y))
        rescaled_model = clone(estimator).fit(rescaled_X[order], y[order])
        assert_allclose(
            compute_margins(rescaled_model, rescaled_X),
            compute_margins(clone(estimator).fit(X, y), X),
            atol=1e-9,
        )


def test_convergence_warning_points_to_caller(make_problem):
    model = gradfit.LogisticRegression(max_iter=1)
    with pytest.warns(ConvergenceWarning, match="raise max_iter") as caught:
        model.fit(*make_problem(model))
    assert caught[0].filename == __file__
    assert model.status_ == "stalled"
    assert model.gap_ > 1e-10


def test_separation_warning_names_columns():
    X, y = load_iris(return_X_y=True, as_frame=True)
    with pytest.warns(ConvergenceWarning, match="separable.*petal.*smaller C"):
        model = gradfit.LogisticRegression(C=np.inf).fit(X, y == 0)
    assert model.status_ == "separable"
    assert model.score(X, y == 0) == 1


def test_warm_start_resumes_from_previous_fit(make_problem):
    model = gradfit.LogisticRegression(warm_start=True, max_iter=1)
    X, y = make_problem(model)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for _ in range(6):
            model.fit(X, y)
    assert_same_model(model, gradfit.LogisticRegression().fit(X, y))
