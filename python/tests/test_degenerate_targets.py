"""Targets that are mostly one value, and fits with many active bounds."""

import numpy as np
import pandas as pd
import pytest

import gradfit


def make_claims_table(claim_fraction, tied_value=0.0, row_count=2000):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.normal(size=row_count), "noise": rng.normal(size=row_count)})
    has_claim = rng.random(row_count) < claim_fraction * 2 / (1 + np.exp(-2 * table.age))
    return table.assign(y=tied_value + has_claim * rng.gamma(4, 250, row_count))


@pytest.mark.parametrize("tied_value", [0.0, 99.5])
@pytest.mark.parametrize("claim_fraction", [0.02, 0.2, 0.4])
def test_huber_estimates_epsilon_from_untied_targets(claim_fraction, tied_value):
    table = make_claims_table(claim_fraction, tied_value)
    model = gradfit.fit(table, loss="huber")
    untied_targets = (table.y - tied_value)[table.y != tied_value]
    epsilon = model.info["options"]["epsilon"]
    assert np.mean(np.minimum(untied_targets / epsilon, 1) ** 2) == pytest.approx(0.39257, 0.01)
    assert model.coefficients["age"] > 300 * claim_fraction
    assert f"of the targets are {tied_value:g}, so epsilon" in str(model.summary())


def test_huber_with_tied_targets_is_robust_to_outliers():
    table = make_claims_table(0.2)
    expected = gradfit.fit(table, loss="huber").coefficients["age"]
    table.loc[table.y.nlargest(10).index, "y"] = 1e12
    assert gradfit.fit(table, loss="huber").coefficients["age"] == pytest.approx(expected, 0.02)


def test_huber_summary_reports_mostly_exact_fit():
    x = np.arange(40.0)
    model = gradfit.fit({"x": x, "y": np.where(x % 10 == 3, 500, 3 * x + 4)}, loss="huber")
    assert "most rows are fitted almost exactly" in str(model.summary())


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_zero_targets_separated_by_column_sum_are_reported_as_separable(loss):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        level = np.append([0, 1, 2], rng.choice(3, 200, p=[0.1, 0.5, 0.4]))
        X = np.column_stack([level == 1, level == 2, rng.normal(size=(len(level), 2))])
        y = (level > 0) * (1 + rng.poisson(np.exp(X[:, 2])))
        X = (X + 10 ** rng.uniform(0, 6, 4)) * 10 ** rng.uniform(-3, 3, 4)
        with pytest.raises(gradfit.FitError, match="separable: the columns 'x0', 'x1' separate"):
            gradfit.fit(pd.DataFrame(X).add_prefix("x").assign(y=y), loss=loss, l2=0)


def test_every_cv_fit_with_bounds_converges(repository_root):
    path = repository_root.parent / "shared/data/tables/zh_beijing_flats_gbk.csv"
    if not path.exists():
        pytest.skip("needs the shared data")
    options = {"encoding": "gbk", "target": "价格(万元)", "ignore": ["小区"]}
    model = gradfit.fit(path, loss="gamma", l2="cv", positive=True, **options)
    assert "did not converge" not in str(model.summary())
