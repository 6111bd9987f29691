"""The stochastic and batch gradient descent estimators."""

import pickle

import numpy as np
import pytest
import sklearn.linear_model as sklearn_models
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

import gradfit

REGRESSION_LOSSES = ["squared_error", "huber", "epsilon_insensitive", "squared_epsilon_insensitive"]
CLASSIFICATION_LOSSES = [
    "hinge",
    "log_loss",
    "modified_huber",
    "squared_hinge",
    "perceptron",
    "squared_error",
]
LOSSES = [("SGDRegressor", loss) for loss in REGRESSION_LOSSES] + [
    ("SGDClassifier", loss) for loss in CLASSIFICATION_LOSSES
]
UNSHUFFLED_SETTINGS = {"shuffle": False, "tol": None, "max_iter": 3, "alpha": 0.01}
SETTINGS = [
    {"learning_rate": "constant", "eta0": 0.01},
    {"learning_rate": "invscaling", "eta0": 0.02, "power_t": 0.3, "fit_intercept": False},
    {"learning_rate": "constant", "eta0": 0.01, "penalty": None, "average": True},
    {"learning_rate": "constant", "eta0": 0.01, "average": 400},
    {"learning_rate": "constant", "eta0": 0.01, "penalty": "l1"},
    {"learning_rate": "constant", "eta0": 0.01, "penalty": "elasticnet", "l1_ratio": 0.5},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize(("name", "loss"), LOSSES)
def test_explicit_schedule_matches_sklearn(name, loss, settings, make_problem):
    actual = getattr(gradfit, name)(loss, **UNSHUFFLED_SETTINGS, **settings)
    expected = getattr(sklearn_models, name)(loss, **UNSHUFFLED_SETTINGS, **settings)
    X, y = make_problem(actual)
    # Integer weights could cancel to a margin of exactly 0, where rounding decides the step.
    weights = np.random.default_rng(1).uniform(0.5, 2.5, len(y))
    expected.fit(X, y, sample_weight=weights)
    # Lazy sparse updates apply the pending L1 and L2 penalties in sequence, not interleaved.
    sparse_tolerance = 1e-3 if settings.get("penalty") == "elasticnet" else 1e-10
    for features, tolerance in ((X, 1e-10), (sparse.csr_array(X), sparse_tolerance)):
        actual.fit(features, y, sample_weight=weights)
        assert_allclose(actual.coef_, expected.coef_, atol=tolerance, rtol=0, strict=True)
        assert_allclose(actual.intercept_, expected.intercept_, atol=tolerance, rtol=0, strict=True)
    assert (actual.n_iter_, actual.t_) == (expected.n_iter_, expected.t_)


@pytest.mark.parametrize("loss", ["hinge", "log_loss", "modified_huber"])
def test_weighted_multiclass_with_optimal_schedule_matches_sklearn(loss):
    X, y = load_wine(return_X_y=True)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    settings = UNSHUFFLED_SETTINGS | {
        "learning_rate": "optimal",
        "class_weight": "balanced",
        "alpha": 0.3,
    }
    actual, expected = (
        module.SGDClassifier(loss, **settings).fit(X, y) for module in (gradfit, sklearn_models)
    )
    assert_allclose(actual.decision_function(X), expected.decision_function(X), atol=1e-8)
    if loss != "hinge":
        assert_allclose(actual.predict_proba(X), expected.predict_proba(X), atol=1e-8)


@pytest.mark.parametrize("average", [False, True, 150])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_partial_fit_with_pickling_between_batches_equals_one_epoch(
    average, container, make_problem
):
    single_epoch = gradfit.SGDClassifier(
        "log_loss", eta0=0.1, average=average, **UNSHUFFLED_SETTINGS | {"max_iter": 1}
    )
    X, y = make_problem(single_epoch)
    incremental = clone(single_epoch)
    for row_indices in np.split(np.arange(len(y)), [1, 2, 100, 200]):
        incremental = pickle.loads(
            pickle.dumps(incremental.partial_fit(container(X[row_indices]), y[row_indices], [0, 1]))
        )
    assert_allclose(incremental.coef_, single_epoch.fit(X, y).coef_, atol=1e-12)
    assert incremental.t_ == single_epoch.t_


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "settings",
    [{}, {"average": True}, {"penalty": "elasticnet"}, {"loss": "squared_epsilon_insensitive"}],
    ids=str,
)
def test_defaults_reach_expected_r2_on_unscaled_diabetes(settings, seed):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    assert gradfit.SGDRegressor(random_state=seed, **settings).fit(X, y).score(X, y) > 0.518 - 0.01


@pytest.mark.parametrize("loss", ["huber", "epsilon_insensitive"])
@pytest.mark.parametrize("target_scale", [1e-3, 1, 1e6])
def test_robust_losses_fit_any_target_scale(loss, target_scale):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    model = gradfit.SGDRegressor(loss, penalty=None, epsilon=0.1 * target_scale, random_state=0)
    assert model.fit(X, y * target_scale).score(X, y * target_scale) > 0.49


@pytest.mark.parametrize("loss", CLASSIFICATION_LOSSES)
def test_defaults_reach_expected_accuracy_on_unscaled_breast_cancer(loss):
    X, y = load_breast_cancer(return_X_y=True)
    model = gradfit.SGDClassifier(loss, random_state=0).fit(X, y)
    assert model.score(X, y) > 0.95
    if loss == "log_loss":
        assert model.status_ == "converged"
        assert model.gap_ <= 1e-3


def test_automatic_rate_converges_on_sparse_rows():
    rng = np.random.default_rng(0)
    X = sparse.random(3000, 200, density=0.03, random_state=0, format="csr") @ sparse.diags(
        10 ** rng.uniform(-1, 2, 200)
    )
    y = X @ (rng.normal(size=200) / X.max(axis=0).toarray().ravel()) + rng.normal(size=3000)
    assert (
        gradfit.SGDRegressor(alpha=0.01, tol=None, max_iter=200, random_state=0).fit(X, y).gap_
        < 1e-3
    )


@pytest.mark.parametrize("batch_size", [1, 20, 442])
def test_partial_fit_selects_rate_on_unscaled_columns(batch_size):
    X, y = load_diabetes(return_X_y=True, scaled=False)
    model = gradfit.SGDRegressor(random_state=0)
    for _ in range(15):
        for start in range(0, len(y), batch_size):
            model.partial_fit(X[start : start + batch_size], y[start : start + batch_size])
    assert model.score(X, y) > 0.49


def test_one_epoch_on_rows_of_varying_density_is_as_accurate_as_sklearn():
    rng = np.random.default_rng(0)
    densities = np.minimum(0.5, 0.01 * np.exp(rng.normal(size=(4000, 1))))
    X = sparse.csr_array(normalize(rng.random((4000, 1000)) < densities))
    y = X @ rng.normal(size=1000) > 0
    scores = []
    for module in (gradfit, sklearn_models):
        model = module.SGDClassifier(random_state=0)
        for start in range(0, 3000, 500):
            model.partial_fit(X[start : start + 500], y[start : start + 500], classes=[False, True])
        scores.append(model.score(X[3000:], y[3000:]))
    assert scores[0] > scores[1] - 0.02


def test_sample_weights_are_not_normalized_per_batch():
    model = gradfit.SGDRegressor(random_state=0)
    for _ in range(300):
        model.partial_fit([[0.0]], [10], [1]).partial_fit([[0.0]], [0], [0.01])
    assert model.intercept_[0] == pytest.approx(10 / 1.01, abs=0.05)


def test_zero_weight_batch_leaves_coefficients_unchanged():
    model = gradfit.SGDClassifier(class_weight={0: 0, 1: 1}).partial_fit([[0], [1]], [0, 1], [0, 1])
    before = model.coef_.copy()
    assert_array_equal(model.partial_fit([[5]], [0]).coef_, before)


def test_partial_fit_converges_on_batches_sorted_by_target():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    model = gradfit.SGDRegressor(random_state=0)
    for row_indices in np.array_split(np.argsort(y), 9) * 20:
        model.partial_fit(X[row_indices], y[row_indices])
    assert model.score(X, y) > 0.48


def test_divergence_error_includes_stable_rate():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    with pytest.raises(gradfit.DivergenceError, match="largest stable eta0") as caught:
        gradfit.SGDRegressor(learning_rate="invscaling", eta0=0.01).fit(X, y)
    rate = float(str(caught.value).split("eta0 is ")[1].split(". ")[0])
    model = gradfit.SGDRegressor(
        learning_rate="constant", eta0=rate / 2, tol=None, max_iter=50, random_state=0
    )
    assert np.abs(model.fit(X, y).predict(X)).max() < 1000
    with pytest.raises(gradfit.DivergenceError, match="largest stable rate"):
        gradfit.GDRegressor(0.01, standardize=False).fit(X, y)


def test_unconverged_fit_warns():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        gradfit.SGDRegressor(max_iter=2).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="above it"):
        gradfit.SGDRegressor(eta0=1e-7, tol=10).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="the optimum is"):
        gradfit.GDRegressor(max_iter=3).fit(X, y)


def test_l1_gives_exact_zeros(make_problem):
    model = gradfit.SGDRegressor(penalty="l1", alpha=0.2, random_state=0, tol=1e-6)
    X, y = make_problem(model, row_count=1000, column_count=12)
    expected = sklearn_models.Lasso(0.2, tol=1e-12).fit(X, y).coef_
    for features in (X, sparse.csr_array(X)):
        assert_allclose(model.fit(features, y).coef_, expected, atol=0.01)
        assert np.count_nonzero(model.coef_) <= np.count_nonzero(expected) + 1 < 12


def test_warm_start_resumes_and_early_stopping_holds_out_rows(make_problem):
    model = gradfit.SGDRegressor(learning_rate="constant", eta0=0.001, **UNSHUFFLED_SETTINGS)
    X, y = make_problem(model)
    resumed = clone(model).set_params(warm_start=True).fit(X, y).fit(X, y)
    assert_allclose(resumed.coef_, model.set_params(max_iter=6).fit(X, y).coef_, atol=1e-12)
    stopped = gradfit.SGDRegressor(
        early_stopping=True, validation_fraction=0.5, random_state=0
    ).fit(X, y)
    assert stopped.t_ == 1 + 150 * stopped.n_iter_ < 1 + 150 * 1000


def test_example_datasets_reproduce_reference_results(load_example):
    line = gradfit.GDRegressor(0.01, tol=1e-8, standardize=False).fit(*load_example("line.csv"))
    assert line.n_iter_ == len(line.loss_history_) == 1751
    assert [line.intercept_, *line.coef_] == pytest.approx([4.02145786, 3.00706277], abs=5e-9)

    boston = gradfit.GDRegressor(0.01, tol=1e-8).fit(*load_example("boston_train.csv"))
    assert boston.n_iter_ == 4566
    assert boston.score(*load_example("boston_test.csv")) == pytest.approx(
        0.8129873310487505, abs=1e-12
    )

    X, y = load_example("blobs.csv")
    blobs = gradfit.GDClassifier(
        0.01, max_iter=100, standardize=False, init="uniform", random_state=0
    )
    with pytest.warns(ConvergenceWarning, match="separable"):
        blobs.fit(X, y)
    assert (np.diff(blobs.loss_history_) < 0).all()
    assert_array_equal(blobs.predict(X), y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_first_step_from_explicit_init_is_plain_gradient_step():
    model = gradfit.GDRegressor(0.1, max_iter=1, standardize=False, init=[1, 2]).fit(
        [[0], [2]], [3, 3]
    )
    assert [model.intercept_, *model.coef_] == pytest.approx([1, 1.6])
