"""The ridge classifiers and the perceptron give the models of scikit-learn."""

import dask.array as da
import numpy as np
import pytest
import sklearn.linear_model
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import LeaveOneOut, cross_val_score

import gradfit

ALPHAS = [0.1, 30, 300]


def make_data(kind, row_count=90, column_count=6):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, column_count))
    scores = X[:, :3] + rng.normal(size=(row_count, 3)) + [0.5, 0, 0]
    return X, {
        "binary": np.where(scores[:, 0] > 0, "yes", "no"),
        "multiclass": np.array([7, 3, 5])[scores.argmax(axis=1)],
        "multilabel": (scores > 0).astype(int),
    }[kind]


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("kind", ["binary", "multiclass", "multilabel"])
@pytest.mark.parametrize(
    ("name", "parameters", "column_count"),
    [
        ("RidgeClassifier", {"alpha": 3}, 6),
        ("RidgeClassifier", {"fit_intercept": False}, 120),
        ("RidgeClassifierCV", {"alphas": ALPHAS, "store_cv_results": True}, 6),
        ("RidgeClassifierCV", {"alphas": ALPHAS}, 120),
        ("RidgeClassifierCV", {"alphas": ALPHAS, "cv": 2}, 6),
    ],
    ids=str,
)
def test_ridge_classifier_matches_sklearn(name, parameters, column_count, kind, class_weight):
    X, y = make_data(kind, column_count=column_count)
    actual, expected = (
        getattr(package, name)(**parameters, class_weight=class_weight).fit(
            X, y, 1 + np.arange(len(y)) % 3
        )
        for package in (gradfit, sklearn.linear_model)
    )
    for attribute in ("coef_", "intercept_", "alpha_", "best_score_", "cv_results_"):
        assert_allclose(getattr(actual, attribute, 0), getattr(expected, attribute, 0), atol=1e-8)
    assert_array_equal(actual.predict(X), expected.predict(X), strict=True)
    assert_array_equal(actual.classes_, expected.classes_)


@pytest.mark.parametrize("kind", ["binary", "multiclass", "multilabel"])
def test_leave_one_out_accuracy_equals_separate_fits(kind):
    X, y = make_data(kind, row_count=25)
    model = gradfit.RidgeClassifierCV(ALPHAS, scoring="accuracy").fit(X, y)
    scores = cross_val_score(gradfit.RidgeClassifier(model.alpha_), X, y, cv=LeaveOneOut())
    assert model.best_score_ == pytest.approx(scores.mean())


@pytest.mark.parametrize("kind", ["binary", "multiclass"])
def test_ridge_classifier_accepts_dask_arrays(kind):
    X, y = make_data(kind)
    X_chunked, y_chunked = da.from_array(X, (45, -1)), da.from_array(y, 45)
    actual = gradfit.RidgeClassifier(class_weight="balanced").fit(X_chunked, y_chunked)
    expected = gradfit.RidgeClassifier(class_weight="balanced").fit(X, y)
    assert_allclose(actual.coef_, expected.coef_, atol=1e-10, strict=True)
    assert_array_equal(actual.predict(X_chunked).compute(), expected.predict(X))


@pytest.mark.parametrize("kind", ["binary", "multiclass"])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"eta0": 0.5, "class_weight": "balanced"}, {"penalty": "l2", "alpha": 0.01}],
    ids=str,
)
def test_perceptron_takes_steps_of_sklearn(parameters, kind):
    X, y = make_data(kind)
    actual, expected = (
        package.Perceptron(**parameters, shuffle=False, max_iter=3, tol=None).fit(X, y)
        for package in (gradfit, sklearn.linear_model)
    )
    assert_allclose(actual.coef_, expected.coef_, atol=1e-10, strict=True)
    assert_allclose(actual.intercept_, expected.intercept_, atol=1e-10, strict=True)
    assert actual.t_ == expected.t_


def test_ridge_classifier_predicts_single_class():
    X, _ = make_data("binary")
    model = gradfit.RidgeClassifier(fit_intercept=False).fit(X, ["only"] * len(X))
    assert_array_equal(model.predict(X), "only")


def test_perceptron_partial_fit_on_sparse_rows_equals_fit():
    X, y = make_data("multiclass")
    actual = gradfit.Perceptron(shuffle=False)
    for _ in range(2):
        actual.partial_fit(sparse.csr_array(X), y, classes=[3, 5, 7])
    expected = gradfit.Perceptron(shuffle=False, max_iter=2, tol=None).fit(X, y)
    assert_allclose(actual.coef_, expected.coef_, atol=1e-10)
