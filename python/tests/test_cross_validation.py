"""Cross-validation, bounds and the log-link estimators, compared with scikit-learn and SciPy."""

import numpy as np
import pandas as pd
import pytest
import sklearn.linear_model as sklearn_models
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special
from sklearn.datasets import load_diabetes, load_iris
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.model_selection import KFold, ShuffleSplit, cross_val_predict, cross_val_score

import gradfit


def fit_gradfit_and_sklearn(name, X, y, weights=None, sklearn_parameters=None, **parameters):
    """Returns both libraries' fitted estimator `name`, with gradfit's first."""
    actual = getattr(gradfit, name)(**parameters).fit(X, y, sample_weight=weights)
    expected = getattr(sklearn_models, name)(**parameters, **(sklearn_parameters or {})).fit(
        X, y, sample_weight=weights
    )
    return actual, expected


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"l1_ratio": [0.3, 1.0], "cv": KFold(4, shuffle=True, random_state=0)},
        {"cv": ShuffleSplit(3, random_state=0), "fit_intercept": False, "alphas": 9},
        {"positive": True, "alphas": 12},
    ],
)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
def test_elastic_net_cv_matches_sklearn(parameters, storage):
    X, y = load_diabetes(return_X_y=True)
    weights = np.arange(len(y)) % 3 + 1.0
    sklearn_parameters = {"tol": 1e-12, "max_iter": 10**5}
    actual, expected = fit_gradfit_and_sklearn(
        "ElasticNetCV", storage(X), y, weights, sklearn_parameters, **parameters
    )
    for name in ("alphas_", "mse_path_", "alpha_", "l1_ratio_", "coef_"):
        assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-5, atol=1e-6)


def test_zero_bounds_give_same_cv_losses_as_general_solver():
    table = load_diabetes(as_frame=True).frame
    # A bound of 0 uses the sufficient statistics; any other bound uses the general solver.
    statistics_result, general_result = (
        gradfit.fit(table, l2="cv", lower={"s3": bound}, upper={"bmi": bound}).info[
            "cross_validation"
        ]
        for bound in (0, 1e-300)
    )
    losses = [
        [candidate["loss"] for candidate in result["candidates"]]
        for result in (statistics_result, general_result)
    ]
    assert_allclose(*losses, rtol=1e-4)  # The general solver stops at a gap of 1e-8, or rtol².


def test_held_out_loss_that_overflows_is_bounded():
    x = np.append(np.linspace(0, 1, 49), 1e9)
    table = {"x": x, "y": np.round(np.exp(3 * np.minimum(x, 1)))}
    validation = gradfit.fit(table, loss="poisson", l2="cv").info["cross_validation"]
    assert all(candidate["loss"] < 10 for candidate in validation["candidates"])


@pytest.mark.parametrize("shape", [(60, 5), (20, 40)])
@pytest.mark.parametrize(
    "parameters",
    [
        {"store_cv_results": True},
        {"fit_intercept": False, "alpha_per_target": True},
        {"scoring": "neg_mean_absolute_error", "store_cv_results": True},
        {"cv": 4},
        {"cv": 3, "scoring": "neg_mean_absolute_error"},
    ],
)
def test_ridge_cv_matches_sklearn(shape, parameters):
    rng = np.random.default_rng(0)
    X = rng.normal(5, 1, shape)
    y = X @ rng.normal(size=(shape[1], 2)) + rng.normal(0, 2, (shape[0], 2))
    weights = rng.uniform(0.5, 2, shape[0])
    actual, expected = fit_gradfit_and_sklearn(
        "RidgeCV", X, y, weights, alphas=[1, 0.01, 100, 10], **parameters
    )
    for name in ("alpha_", "best_score_", "coef_", "cv_results_"):
        assert_allclose(getattr(actual, name, 0), getattr(expected, name, 0), rtol=1e-6)


@pytest.mark.parametrize("shape", [(30, 5), (8, 40)])
def test_leave_one_out_is_accurate_with_badly_scaled_columns(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    y = X[:, 0] + X[:, 1]
    X[:, 0] *= 1e9
    model = gradfit.RidgeCV(0.1, scoring="r2", store_cv_results=True).fit(X, y)
    refitted = cross_val_predict(gradfit.Ridge(0.1), X, y, cv=len(y))
    assert_allclose(model.cv_results_[:, 0], refitted, atol=1e-5)


def test_leave_one_out_accepts_large_collinear_columns():
    for seed in range(100):
        x, factor, noise = np.random.default_rng(seed).normal(size=(3, 30))
        X = 1e9 * np.column_stack([x, factor[0] * x])
        expected = gradfit.RidgeCV().fit(X[:, :1], x + noise).best_score_
        assert gradfit.RidgeCV().fit(X, x + noise).best_score_ == pytest.approx(expected, rel=1e-3)


def test_class_weights_do_not_weight_scores_of_cs():
    X, y = load_iris(return_X_y=True)
    parameters = {"class_weight": {1: 3}}
    model = gradfit.LogisticRegressionCV(Cs=[0.1], use_legacy_attributes=False, **parameters)
    expected = cross_val_score(
        gradfit.LogisticRegression(C=0.1, **parameters), X, y, scoring="neg_log_loss"
    )
    assert_allclose(model.fit(X, y).scores_.ravel(), expected, rtol=1e-4)


def test_r2_on_single_row_folds_warns():
    with pytest.warns(UndefinedMetricWarning, match="one row"):
        gradfit.RidgeCV(cv=3).fit([[0], [1], [2]], [0, 1, 3])


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("scoring", ["neg_brier_score", "accuracy"])
def test_held_out_fold_without_a_class_matches_sklearn(class_count, scoring):
    X, y = load_iris(return_X_y=True)
    y = np.array(["a", "b", "c"])[np.minimum(y, class_count - 1)]
    sklearn_parameters = {"tol": 1e-12, "solver": "newton-cholesky"}
    parameters = {
        "Cs": [0.1, 1],
        "cv": KFold(5),
        "scoring": scoring,
        "use_legacy_attributes": False,
    }
    actual, expected = fit_gradfit_and_sklearn(
        "LogisticRegressionCV", X, y, None, sklearn_parameters, **parameters
    )
    assert_allclose(actual.scores_, expected.scores_, atol=1e-5)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(
    "parameters",
    [{}, {"use_legacy_attributes": False, "refit": False}],
)
def test_logistic_cv_matches_sklearn(class_count, parameters):
    X, y = load_iris(return_X_y=True)
    y = y if class_count == 3 else y // 2
    sklearn_parameters = {"tol": 1e-12, "solver": "newton-cholesky", "scoring": "neg_log_loss"}
    parameters = {"use_legacy_attributes": True, "l1_ratios": [0.0]} | parameters
    actual, expected = fit_gradfit_and_sklearn(
        "LogisticRegressionCV", X, y, None, sklearn_parameters, Cs=[10, 0.1, 1], **parameters
    )
    for name in ("scores_", "coefs_paths_", "C_", "coef_"):
        actual_value, expected_value = getattr(actual, name), getattr(expected, name)
        if isinstance(actual_value, dict):
            actual_value, expected_value = (
                list(actual_value.values()),
                list(expected_value.values()),
            )
        assert_allclose(actual_value, expected_value, rtol=1e-4, atol=1e-5)


@pytest.mark.filterwarnings("ignore::gradfit.DataWarning")
@pytest.mark.parametrize("options", [{"l2": "cv"}, {"l1": "cv", "class_weight": "balanced"}])
def test_preprocessing_is_fitted_per_fold(options):
    """With one fold per row, the folds do not depend on the random assignment."""
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"x": rng.lognormal(size=16), "z": rng.normal(size=16)})
    table["kind"] = ["a", "b", "c"] * 5 + ["rare"]
    table["y"] = table.x + (table.kind == "a") + rng.normal(size=16)
    table.loc[[1, 5, 6], "x"] = np.nan
    is_classifier = "class_weight" in options
    if is_classifier:
        table["y"] = table.y > table.y.quantile(0.6)
    fit_options = {"categorical": "kind", "l2": 0.01, **options}
    candidate = gradfit.fit(table, folds=16, **fit_options).info["cross_validation"]["candidates"][
        9
    ]
    fit_options |= {"l1": candidate["l1"], "l2": candidate["l2"]}
    losses = []
    for row in range(16):
        model = gradfit.fit(table.drop(row), **fit_options)
        losses.append(model.score(table.loc[[row]])["log_loss" if is_classifier else "mse"])
    assert candidate["loss"] == pytest.approx(np.mean(losses), rel=1e-5)


def test_report_includes_cv_curve_and_coefficient_path(repository_root, tmp_path):
    model = gradfit.fit(
        repository_root / "examples/churn.csv", l1="cv", l2="cv", report=tmp_path / "r.html"
    )
    validation = model.info["cross_validation"]
    best = min(validation["candidates"], key=lambda candidate: candidate["loss"])
    assert model.info["options"]["l1"] == best["l1"]
    html = (tmp_path / "r.html").read_text()
    assert "Cross-validation" in html
    assert "The coefficients along the path" in html


@pytest.mark.parametrize("shape", [(200, 30), (25, 60), (30_000, 40)])
def test_nonnegative_least_squares_matches_scipy(shape):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=shape) + rng.normal(size=(shape[0], 1))) * np.logspace(-3, 3, shape[1])
    y = X @ (rng.normal(size=shape[1]) / X.std(axis=0)) + rng.normal(size=shape[0])
    model = gradfit.LinearRegression(positive=True, fit_intercept=False).fit(X, y)
    assert model.coef_.min() == 0
    min_residual_norm = optimize.nnls(X, y)[1]
    assert np.linalg.norm(model.predict(X) - y) == pytest.approx(
        min_residual_norm, rel=1e-9, abs=1e-9
    )


def test_bounds_give_separable_classes_finite_optimum():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 3))
    y = X[:, 0] > 0
    table = {"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "y": y}
    model = gradfit.fit(table, l2=0, lower=["-0.1", "c=0.25"], upper=3)
    expected = optimize.minimize(
        lambda t: -special.log_expit(np.where(y, 1, -1) * (X @ t[:3] + t[3])).mean(),
        np.zeros(4),
        bounds=[(-0.1, 3), (-0.1, 3), (0.25, 3), (None, None)],
        tol=1e-14,
    )
    assert model.coefficients["a"] == 3
    assert_allclose([*model.coefficients.values(), model.intercept], expected.x, atol=1e-5)
    with pytest.raises(gradfit.FitError, match="separable"):
        gradfit.fit(table, l2=0, positive=True)
    with pytest.raises(ValueError, match="no feature 'd'"):
        gradfit.fit(table, lower={"d": 0})


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("PoissonRegressor", {}),
        ("GammaRegressor", {"alpha": 0, "fit_intercept": False}),
        ("TweedieRegressor", {}),
        ("TweedieRegressor", {"power": 1.2, "alpha": 0.01}),
        ("TweedieRegressor", {"power": 3, "alpha": 0.01}),
        ("TweedieRegressor", {"link": "log"}),
    ],
)
def test_log_link_estimators_match_sklearn(name, parameters):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    y = rng.gamma(3, np.exp(X @ [0.3, -0.2, 0, 0.1]))
    actual, expected = fit_gradfit_and_sklearn(
        name, X, y, rng.uniform(size=300), {"tol": 1e-12}, **parameters
    )
    assert_allclose(actual.predict(X), expected.predict(X), rtol=1e-5)
    assert actual.score(X, y) == pytest.approx(expected.score(X, y), abs=1e-6)
