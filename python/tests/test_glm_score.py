"""D² with an offset is measured against the null model that has that offset."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from sklearn.base import clone
from sklearn.metrics import d2_tweedie_score, mean_tweedie_deviance

import gradfit


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("estimator", "power", "inverse_link"),
    [
        (gradfit.PoissonRegressor(), 1, np.exp),
        (gradfit.GammaRegressor(), 2, np.exp),
        (gradfit.TweedieRegressor(power=1.5), 1.5, np.exp),
        (gradfit.TweedieRegressor(power=0, link="log"), 0, np.exp),
        (gradfit.TweedieRegressor(power=0), 0, np.asarray),
    ],
    ids=str,
)
def test_null_model_has_intercept_and_offset(estimator, power, inverse_link, is_weighted):
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(300, 2)), rng.normal(size=300)
    y = rng.gamma(5, np.exp(0.3 * X[:, 0] + offset) / 5)
    weights = rng.integers(3, size=300) if is_weighted else None
    model = clone(estimator).fit(X, y, weights, offset)

    def compute_deviance(means):
        return mean_tweedie_deviance(y, means, sample_weight=weights, power=power)

    null_fit = minimize_scalar(lambda intercept: compute_deviance(inverse_link(intercept + offset)))
    expected = 1 - compute_deviance(model.predict(X, offset)) / null_fit.fun
    assert model.score(X, y, weights, offset) == pytest.approx(expected)

    constant_offset = np.full(300, 0.5)
    assert model.score(X, y, weights, constant_offset) == pytest.approx(
        d2_tweedie_score(y, model.predict(X, constant_offset), sample_weight=weights, power=power)
    )
