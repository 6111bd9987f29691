"""The estimators have the names, parameters and attributes of the installed scikit-learn."""

import inspect
import re

import numpy as np
import pytest
import sklearn.linear_model
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.utils.fixes import parse_version

import gradfit

NAMES = [name for name in gradfit.__all__ if name in sklearn.linear_model.__all__]
ESTIMATOR_NAMES = [name for name in NAMES if name[0].isupper()]
GLM_NAMES = ["PoissonRegressor", "GammaRegressor", "TweedieRegressor"]

requires_latest_sklearn = pytest.mark.skipif(
    parse_version(sklearn.__version__) < parse_version("1.10"), reason="an older scikit-learn"
)
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning:sklearn")

# The defaults that docs/migration.md lists as different, with gradfit's value.
DIFFERENT_DEFAULTS = {
    "LogisticRegressionCV": {"alphas": None, "l1_ratios": None},
    "SGDClassifier": {"learning_rate": "auto", "eta0": None},
    "SGDRegressor": {"learning_rate": "auto", "eta0": None},
}
# `param` is a loop variable that remains in the body of some of scikit-learn's classes.
ABSENT_MEMBERS = {"set_callbacks", "loss_functions", "param"}


def get_parameters(function):
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p for p in parameters if p.kind != p.VAR_KEYWORD}


def get_positional_names(function):
    return [name for name, p in get_parameters(function).items() if p.kind != p.KEYWORD_ONLY]


def assert_accepts_same_calls(actual, expected):
    assert set(get_parameters(expected)) <= set(get_parameters(actual))
    positional_names = get_positional_names(expected)
    assert get_positional_names(actual)[: len(positional_names)] == positional_names


@requires_latest_sklearn
@pytest.mark.parametrize("name", NAMES)
def test_signature_and_defaults_match_sklearn(name):
    actual, expected = getattr(gradfit, name), getattr(sklearn.linear_model, name)
    assert_accepts_same_calls(actual, expected)
    expected_defaults = {
        parameter.name: 1000
        if (parameter.name, parameter.default) == ("max_iter", 100)
        else parameter.default
        for parameter in get_parameters(expected).values()
        if parameter.default not in ("deprecated", "warn")
    } | DIFFERENT_DEFAULTS.get(name, {})
    assert {
        key: get_parameters(actual)[key].default for key in expected_defaults
    } == expected_defaults


@requires_latest_sklearn
@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("name", ESTIMATOR_NAMES)
def test_sklearn_parameters_give_its_attributes_and_methods(name, class_count, make_problem):
    expected = getattr(sklearn.linear_model, name)()
    actual = getattr(gradfit, name)(**expected.get_params())
    if "cv" in expected.get_params() and not name.startswith("Ridge"):
        actual.cv = expected.cv = 2  # Five folds take scikit-learn seconds.
    X, y = make_problem(actual, row_count=60)
    if y.dtype.kind == "i":
        y[:15] = class_count - 1
    actual.fit(X, y)
    expected.fit(X, y)
    members = {member for member in dir(expected) if member[0] != "_" and hasattr(expected, member)}
    assert {member for member in members if not hasattr(actual, member)} <= ABSENT_MEMBERS
    for member in members - ABSENT_MEMBERS:
        value = getattr(expected, member)
        if callable(value):
            assert_accepts_same_calls(getattr(actual, member), value)
        elif value is not None:
            assert np.shape(getattr(actual, member)) == np.shape(value), member


@pytest.mark.parametrize(
    "name", [name for name in ESTIMATOR_NAMES if "solver" in get_parameters(getattr(gradfit, name))]
)
def test_every_sklearn_solver_gives_same_model(name, make_problem):
    solver_names = getattr(sklearn.linear_model, name)._parameter_constraints["solver"][0].options
    estimator = getattr(gradfit, name)()
    X, y = make_problem(estimator, row_count=60)
    expected = clone(estimator).fit(X, y).coef_
    for solver in solver_names:
        assert_array_equal(estimator.set_params(solver=solver).fit(X, y).coef_, expected)
        assert estimator.solver_ == "gradfit"


def test_migration_guide_lists_absent_names(repository_root):
    text = (repository_root / "docs/migration.md").read_text()
    rows = text.partition("## Absent names")[2].partition("\n## ")[0].split("\n|")[1:]
    listed_names = {name for row in rows for name in re.findall(r"`(\w+)`", row.split("|")[0])}
    assert set(sklearn.linear_model.__all__) - set(gradfit.__all__) <= listed_names
    assert not listed_names & set(gradfit.__all__)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize(("alpha", "C"), [(4, 0.25), (0, np.inf)])
def test_alpha_is_inverse_of_c(alpha, C, l1_ratio, make_problem):
    actual = gradfit.LogisticRegression(alpha=alpha, l1_ratio=l1_ratio)
    X, y = make_problem(actual)
    expected = gradfit.LogisticRegression(C=C, l1_ratio=l1_ratio).fit(X, y)
    assert_array_equal(actual.fit(X, y).coef_, expected.coef_)


@pytest.mark.parametrize(
    "estimator",
    [gradfit.LogisticRegression(alpha=2, C=3), gradfit.LogisticRegressionCV(alphas=[1], Cs=3)],
    ids=repr,
)
def test_alpha_together_with_c_is_rejected(estimator, make_problem):
    with pytest.raises(ValueError, match="but not both"):
        estimator.fit(*make_problem(estimator))


@requires_latest_sklearn
@pytest.mark.parametrize(
    "settings",
    [{}, {"refit": False}, {"class_weight": {1: 3}}, {"class_weight": "balanced", "scoring": "f1"}],
    ids=str,
)
@pytest.mark.parametrize("alphas", [4, [30, 0, 3, 10]], ids=str)
def test_alphas_match_sklearn(alphas, settings, make_problem):
    parameters = {"alphas": alphas, "scoring": "neg_log_loss", "cv": 3} | settings
    actual = gradfit.LogisticRegressionCV(**parameters)
    expected = sklearn.linear_model.LogisticRegressionCV(
        **parameters, solver="newton-cholesky", tol=1e-10
    )
    X, y = make_problem(actual, row_count=90)
    actual.fit(X, y)
    expected.fit(X, y)
    for name in ("alphas_", "alpha_", "C_", "Cs_", "scores_", "coefs_paths_", "coef_"):
        assert_allclose(
            getattr(actual, name), getattr(expected, name), atol=1e-4, strict=True, err_msg=name
        )


def test_attributes_keep_per_class_shapes_without_alphas():
    X, y = load_iris(return_X_y=True)
    model = gradfit.LogisticRegressionCV().fit(X, y)
    assert_allclose(model.C_, np.full(3, 166.81), rtol=1e-5, strict=True)
    assert model.scores_[2].shape == (5, 10)
    assert model.alpha_ == 1 / model.C_[0]
    assert gradfit.LogisticRegressionCV(alphas=10).fit(X, y).scores_.shape == (5, 1, 10)


@requires_latest_sklearn
@pytest.mark.parametrize("l1_ratio", [0.4, 1])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [*((name, {}) for name in GLM_NAMES), ("TweedieRegressor", {"power": 1.5})],
    ids=str,
)
def test_glm_l1_ratio_matches_sklearn(name, parameters, l1_ratio, make_problem):
    X, y = make_problem(gradfit.GammaRegressor(), column_count=12)
    parameters = parameters | {
        "alpha": 0.05 / l1_ratio,
        "l1_ratio": l1_ratio,
        "solver": "newton-cd",
    }
    weights = 1 + np.arange(len(y)) % 3
    actual = getattr(gradfit, name)(**parameters).fit(X, y, weights)
    expected = getattr(sklearn.linear_model, name)(**parameters, tol=1e-12).fit(X, y, weights)
    assert 0 < np.count_nonzero(actual.coef_) < 12
    assert_array_equal(actual.coef_ == 0, expected.coef_ == 0)
    assert_allclose(actual.predict(X), expected.predict(X), rtol=1e-6)


@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize("name", [*ESTIMATOR_NAMES, "GDRegressor", "GDClassifier"])
def test_xarray_input_equals_numpy(name, is_chunked, make_problem):
    estimator = getattr(gradfit, name)()
    if "random_state" in estimator.get_params():
        estimator.set_params(random_state=0)
    X, y = make_problem(estimator, row_count=60)
    weights = 1.0 + np.arange(len(y)) % 3
    X_labeled, y_labeled, labeled_weights = (
        array.chunk(row=30) if is_chunked else array
        for array in (
            xarray.DataArray(values, dims=("row", "column")[: values.ndim])
            for values in (X, y, weights)
        )
    )
    actual = clone(estimator).fit(X_labeled, y_labeled, sample_weight=labeled_weights)
    expected = estimator.fit(X, y, sample_weight=weights)
    assert_array_equal(actual.predict(X_labeled), expected.predict(X), strict=True)
    assert actual.score(X_labeled, y_labeled, labeled_weights) == expected.score(X, y, weights)
