"""The estimators follow scikit-learn's API and work with its meta-estimators."""

import doctest
import inspect
import pickle
import re

import numpy as np
import pytest
import sklearn.linear_model
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

import gradfit

SKLEARN_ESTIMATOR_NAMES = [
    name for name in gradfit.__all__ if inspect.isclass(getattr(sklearn.linear_model, name, None))
]
ESTIMATORS = [
    getattr(gradfit, name)() for name in [*SKLEARN_ESTIMATOR_NAMES, "GDRegressor", "GDClassifier"]
]


def get_expected_failed_checks(estimator):
    """Returns the checks that scikit-learn's own estimator of this name is declared to fail."""
    if not type(estimator).__name__.startswith(("SGD", "Perceptron")):
        return {}
    reason = "One SGD step on a weighted row differs from several steps on copies of the row."
    return {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=get_expected_failed_checks)
def test_estimator_passes_sklearn_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("target_count", [1, 2])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        *((name, {}) for name in ("LinearRegression", "Ridge", "Lasso", "RidgeCV")),
        ("RidgeCV", {"alpha_per_target": True}),
        ("RidgeCV", {"alpha_per_target": True, "scoring": "r2"}),
        ("RidgeCV", {"cv": 3}),
    ],
    ids=str,
)
def test_multi_target_shapes_match_sklearn(
    name, parameters, fit_intercept, target_count, make_problem
):
    X, y = make_problem(gradfit.Ridge())
    y = np.column_stack([y, -y])[:, :target_count]
    actual, expected = (
        getattr(package, name)(fit_intercept=fit_intercept, **parameters).fit(X, y)
        for package in (gradfit, sklearn.linear_model)
    )
    assert actual.predict(X).shape == expected.predict(X).shape
    for attribute in ("coef_", "intercept_", "alpha_", "best_score_"):
        assert np.shape(getattr(actual, attribute, 0)) == np.shape(getattr(expected, attribute, 0))


@pytest.mark.parametrize("inner_splitter", [KFold(2), GroupKFold(2)], ids=repr)
@pytest.mark.parametrize("name", [name for name in SKLEARN_ESTIMATOR_NAMES if name.endswith("CV")])
def test_groups_are_routed_to_splitters_that_request_them(name, inner_splitter, make_problem):
    estimator = getattr(gradfit, name)(cv=inner_splitter)
    X, y = make_problem(estimator)
    with sklearn.config_context(enable_metadata_routing=True):
        groups = {"groups": np.arange(len(y)) % 6}
        cross_validate(estimator, X, y, cv=GroupKFold(2), params=groups, error_score="raise")


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="an older scikit-learn")
def test_sparse_coefficients_have_configured_type(make_problem):
    model = gradfit.LogisticRegression()
    with sklearn.config_context(sparse_interface="sparray"):
        assert isinstance(model.fit(*make_problem(model)).sparsify().coef_, sparse.csr_array)


def test_all_zero_class_weights_are_rejected(make_problem):
    model = gradfit.LogisticRegression(class_weight={0: 0, 1: 0})
    with pytest.raises(ValueError, match="weights sum to 0"):
        model.fit(*make_problem(model))


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_every_parameter_is_validated_and_documented(estimator, make_problem):
    for name in estimator.get_params():
        assert re.search(rf"\b{name}\b[\w, ]* :", type(estimator).__doc__)
        with pytest.raises(ValueError, match=f"'{name}' parameter"):
            clone(estimator).set_params(**{name: object()}).fit(*make_problem(estimator))


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (gradfit.TweedieRegressor(power=1, link="identity"), 'use link="log"'),
        (gradfit.LogisticRegression(intercept_scaling=5), "never penalised"),
        (gradfit.SGDClassifier(learning_rate="pa1"), "not supported"),
        (gradfit.GDRegressor(0.1, t0=1), "t0 and learning_rate"),
    ],
    ids=repr,
)
def test_unsupported_parameters_are_rejected(estimator, message, make_problem):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*make_problem(estimator))


def test_ignored_parameter_warns(make_problem):
    model = gradfit.LogisticRegression(None, C=2)
    with pytest.warns(UserWarning, match="ignore the C"):
        model.fit(*make_problem(model))


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_pickle_round_trips_and_rejects_newer_format(estimator, make_problem):
    X, y = make_problem(estimator)
    fitted = clone(estimator).fit(X, y)
    pickled = pickle.dumps(fitted)
    assert_array_equal(pickle.loads(pickled).coef_, fitted.coef_, strict=True)
    with pytest.raises(ValueError, match="upgrade gradfit"):
        pickle.loads(re.sub(rb'"version": \d', b'"version": 9', pickled))

    fitted.coef_ *= -1
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(X), fitted.predict(X))


def test_pipeline_grid_search_scores_match_sklearn():
    X, y = load_diabetes(return_X_y=True)
    scores = [
        GridSearchCV(
            make_pipeline(PolynomialFeatures(), ridge), {"ridge__alpha": [0.01, 1]}, n_jobs=2
        )
        .fit(X, y)
        .cv_results_["mean_test_score"]
        for ridge in (gradfit.Ridge(), sklearn.linear_model.Ridge())
    ]
    assert scores[0] == pytest.approx(scores[1], abs=1e-9)


@pytest.mark.parametrize(
    "estimator", [gradfit.LogisticRegression(), gradfit.SGDClassifier()], ids=repr
)
def test_classifier_works_with_calibrated_classifier_cv(estimator):
    X, y = load_breast_cancer(return_X_y=True)
    assert CalibratedClassifierCV(estimator).fit(X, y).score(X, y) > 0.94


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_docstring_examples_pass(estimator):
    examples = doctest.DocTestParser().get_doctest(
        type(estimator).__doc__, {}, repr(estimator), None, 0
    )
    result = doctest.DocTestRunner().run(examples)
    assert result.attempted > 0
    assert result.failed == 0
