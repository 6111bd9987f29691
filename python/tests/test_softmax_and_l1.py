"""Softmax regression and L1 penalties, compared with scikit-learn."""

import pickle

import numpy as np
import pytest
import sklearn.linear_model as sklearn_models
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_diabetes, load_digits, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning

import gradfit


def assert_same_model(actual, expected, atol):
    assert_allclose(actual.coef_, expected.coef_, atol=atol, rtol=0, strict=True)
    assert_allclose(actual.intercept_, expected.intercept_, atol=atol, rtol=0)
    assert_array_equal(actual.coef_ == 0, expected.coef_ == 0)
    assert actual.status_ == "converged"


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_softmax_matches_sklearn(convert, class_weight):
    X, y = load_wine(return_X_y=True)
    y, weights = np.array(["c", "a", "b"])[y], 1 + np.arange(len(y)) % 3
    actual = gradfit.LogisticRegression(class_weight=class_weight).fit(convert(X), y, weights)
    expected = sklearn_models.LogisticRegression(
        class_weight=class_weight, solver="newton-cholesky", tol=1e-13
    ).fit(X, y, weights)
    assert_same_model(actual, expected, 1e-6)
    assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=1e-8)
    assert_allclose(np.exp(actual.predict_log_proba(X)), actual.predict_proba(X))
    assert_array_equal(actual.predict(X), expected.predict(X))
    assert_array_equal(pickle.loads(pickle.dumps(actual)).coef_, actual.coef_, strict=True)


def test_one_separable_class_warns():
    with pytest.warns(ConvergenceWarning, match="separable"):
        gradfit.LogisticRegression(C=np.inf).fit(*load_iris(return_X_y=True))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("name", ["Lasso", "ElasticNet"])
def test_l1_regression_matches_sklearn(name, fit_intercept):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    Y, weights = np.column_stack([y, np.sqrt(y)]), np.arange(len(y)) % 3
    actual = getattr(gradfit, name)(5, fit_intercept=fit_intercept)
    expected = getattr(sklearn_models, name)(
        5, fit_intercept=fit_intercept, tol=1e-13, max_iter=100_000
    )
    for convert in (np.asarray, sparse.csc_array):
        assert_same_model(actual.fit(convert(X), Y, weights), expected.fit(X, Y, weights), 1e-7)
    assert np.all(actual.dual_gap_ < 1e-6)
    assert_array_equal(actual.sparse_coef_.toarray(), actual.coef_)


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(
    "settings", [{"l1_ratio": 1}, {"l1_ratio": 0.6}, {"penalty": "l1"}], ids=str
)
@pytest.mark.filterwarnings("ignore:'C' was deprecated:FutureWarning")
def test_l1_classification_matches_sklearn(settings, class_count):
    X, y = load_wine(return_X_y=True)
    X, y = (X - X.mean(axis=0)) / X.std(axis=0), y % class_count
    ratio = settings.get("l1_ratio", 1)
    expected = sklearn_models.LogisticRegression(
        C=0.1, l1_ratio=ratio, solver="saga", tol=1e-12, max_iter=100_000, random_state=0
    )
    assert_same_model(
        gradfit.LogisticRegression(C=0.1, **settings).fit(X, y), expected.fit(X, y), 1e-6
    )


@pytest.mark.parametrize(
    "model",
    [gradfit.Lasso(0.01, warm_start=True), gradfit.LogisticRegression(l1_ratio=1, warm_start=True)],
    ids=repr,
)
def test_warm_start_saves_iterations_and_validates_shape(model):
    X, y = load_digits(return_X_y=True)
    X, y = X[:400], y[:400] % 4
    initial_coefficients = model.fit(X, y).coef_
    assert np.max(model.fit(X, y).n_iter_) <= 1
    assert_allclose(model.coef_, initial_coefficients, atol=1e-8)
    with pytest.raises(ValueError, match="warm_start needs"):
        model.fit(X[:, 1:], y)


def test_gradient_descent_finds_same_zero_coefficients():
    X, y = load_wine(return_X_y=True)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    expected = gradfit.LogisticRegression(C=0.1, l1_ratio=1).fit(X, y)
    assert_same_model(gradfit.GDClassifier(l1=10 / len(y)).fit(X, y), expected, 1e-3)
