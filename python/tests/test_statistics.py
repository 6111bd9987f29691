"""The losses and their inference, compared with statsmodels and NIST's certified values."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import gradfit

LOG_LINK = sm.families.links.Log()
FAMILIES = {
    "squared": (sm.families.Gaussian(), lambda rng, m: m + rng.normal(size=len(m))),
    "logistic": (
        sm.families.Binomial(),
        lambda rng, m: 1.0 * (m > rng.logistic(size=len(m))),
    ),
    "poisson": (sm.families.Poisson(), lambda rng, m: 1.0 * rng.poisson(np.exp(m))),
    "gamma": (sm.families.Gamma(LOG_LINK), lambda rng, m: rng.gamma(2, np.exp(m) / 2)),
    "tweedie": (
        sm.families.Tweedie(LOG_LINK, 1.5),
        lambda rng, m: rng.gamma(rng.poisson(np.exp(m / 2)), np.exp(m / 2)),
    ),
}


def make_table(loss, row_count=600):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(
        {
            "a": rng.normal(1000, 30, row_count),
            "b": rng.normal(0, 1e-3, row_count),
            "town": rng.choice(["x", "y", "z"], row_count, p=[0.2, 0.5, 0.3]),
            "o": rng.normal(0, 0.3, row_count),
            "w": rng.integers(1, 4, row_count) / 2,
        }
    )
    margin = (table.a - 1000) / 60 + 300 * table.b + 0.5 * (table.town == "z") + table.o
    return table.assign(y=FAMILIES[loss][1](rng, margin.to_numpy()))


def make_design_matrix(table, levels="xz"):
    return np.column_stack(
        [np.ones(len(table)), table.a, table.b, *(table.town == level for level in levels)]
    )


def get_estimate_values(model, key):
    return [estimate[key] for estimate in model.statistics["estimates"]]


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("loss", FAMILIES)
def test_each_family_matches_statsmodels(loss, is_weighted):
    table = make_table(loss)
    roles = {"weight": "w"} if is_weighted else {"ignore": "w"}
    model = gradfit.fit(table, "y", loss=loss, offset="o", stats=True, **roles)
    weights = table.w.to_numpy() if is_weighted else np.ones(len(table))
    y, offsets = table.y.to_numpy(), table.o.to_numpy()
    glm = sm.GLM(y, make_design_matrix(table), FAMILIES[loss][0], offsets, var_weights=weights)
    expected = glm.fit(tol=1e-13, use_t=loss == "squared")
    estimated_coefficients = [
        value for name, value in model.coefficients.items() if name != "town=y"
    ]
    assert model.statistics["references"] == ["town=y"]
    assert model.coefficients["town=y"] == 0
    assert_allclose([model.intercept, *estimated_coefficients], expected.params, rtol=1e-6)
    assert_allclose(get_estimate_values(model, "standard_error"), expected.bse, rtol=1e-6)
    assert_allclose(get_estimate_values(model, "p_value"), expected.pvalues, rtol=1e-4)
    assert_allclose(get_estimate_values(model, "low"), expected.conf_int()[:, 0], rtol=1e-5)
    robust = glm.fit(tol=1e-13, cov_type="HC0")
    assert_allclose(get_estimate_values(model, "robust_standard_error"), robust.bse, rtol=1e-6)
    assert_allclose(model.statistics["deviance"], expected.deviance, rtol=1e-9)
    assert_allclose(model.statistics.get("dispersion", 1), expected.scale, rtol=1e-6)
    if loss == "squared":
        expected = sm.WLS(y - offsets, make_design_matrix(table), weights).fit()
    assert_allclose(model.statistics["aic"], expected.aic, rtol=1e-6)
    if loss != "logistic":
        assert_allclose(model.predict(table), glm.fit(tol=1e-13).mu, rtol=1e-6, atol=1e-9)


def test_softmax_uses_first_class_as_reference():
    table = make_table("squared")[["a", "b", "town", "y"]]
    table["y"] = pd.qcut(table.y, 3, labels=["p", "q", "r"]).astype(str)
    model = gradfit.fit(table, stats=True, reference={"town": "x"})
    logit = sm.MNLogit(table.y.to_numpy(), make_design_matrix(table, "yz"))
    expected = logit.fit(disp=False, tol=1e-12)
    assert_allclose(get_estimate_values(model, "standard_error"), expected.bse.T.ravel(), rtol=1e-6)
    assert_allclose(model.coefficients["r"]["town=z"], expected.params[4, 1], rtol=1e-6)
    assert_allclose(model.statistics["aic"], expected.aic, rtol=1e-9)
    robust = logit.fit(disp=False, tol=1e-12, cov_type="HC0").bse
    assert_allclose(
        get_estimate_values(model, "robust_standard_error"), robust.T.ravel(), rtol=1e-6
    )


def test_huber_fit_and_scale_match_statsmodels():
    table = make_table("squared")[["a", "b", "town", "y"]]
    table.loc[::25, "y"] += 1e6
    model = gradfit.fit(table, loss="huber", stats=True)
    epsilon = model.info["options"]["epsilon"]
    rlm = sm.RLM(table.y.to_numpy(), make_design_matrix(table))
    expected_scale = rlm.fit(
        scale_est=sm.robust.scale.HuberScale(1.345, maxiter=999), maxiter=999
    ).scale
    assert_allclose(epsilon, 1.345 * expected_scale, rtol=0.01)
    expected = rlm.fit(scale_est=lambda _, r: epsilon / 1.345, tol=1e-13, conv="coefs", maxiter=999)
    assert_allclose(model.predict(table), expected.fittedvalues, atol=1e-7)
    assert_allclose(get_estimate_values(model, "standard_error"), expected.bse, rtol=1e-6)


def test_huber_recovers_exact_line_with_outliers():
    x = np.arange(40.0)
    y = np.where(x % 10 == 3, 500, 3 * x + 4)
    model = gradfit.fit({"x": x, "y": y}, loss="huber")
    assert_allclose([model.intercept, model.coefficients["x"]], [4, 3], atol=1e-5)


def test_huber_converges_on_noise_free_data():
    X = np.random.default_rng(0).normal(size=(200, 4))
    table = pd.DataFrame(X).add_prefix("x").assign(y=X @ [1.8, -2, 0.3, 0] + 32)
    assert gradfit.fit(table, loss="huber").status == "converged"


def test_rounding_error_of_exact_fit_is_not_significant():
    table = pd.DataFrame(np.random.default_rng(0).integers(0, 50, (200, 3))).add_prefix("x")
    model = gradfit.fit(table.assign(y=table.x0 + table.x1), stats=True)
    intercept, first, second, unrelated = get_estimate_values(model, "p_value")
    assert max(first, second) < 1e-100
    assert min(intercept, unrelated) > 0.5


NIST_DATASETS = ["Filip", "Longley", "NoInt1", "NoInt2", "Norris", "Pontius"]


@pytest.mark.parametrize("name", [*NIST_DATASETS, *(f"Wampler{k}" for k in range(1, 6))])
def test_standard_errors_match_nist_certified_values(repository_root, name):
    path = repository_root.parent / "shared/data/nist" / f"{name}.dat"
    if not path.exists():
        pytest.skip("NIST's data sets are absent")
    lines = path.read_text().splitlines()
    matches = re.findall(r"^ +B(\d+) +\S+ +(\S+)", "\n".join(lines[:60]), re.MULTILINE)
    y, *x = np.loadtxt(lines[60:]).T
    if len(x) == 1:
        x = [x[0] ** k for k in range(1, int(matches[-1][0]) + 1)]
    table = {f"x{k}": column for k, column in enumerate(x)} | {"y": y}
    model = gradfit.fit(table, loss="squared", stats=True, intercept=matches[0][0] == "0")
    certified = np.array([float(error) for _, error in matches])
    assert_allclose(
        get_estimate_values(model, "standard_error"),
        certified,
        rtol=1e-5 if name == "Filip" else 1e-7,
        atol=0 if certified.any() else 1e-9,
    )


def test_poisson_on_motor_claims_matches_reference_values(repository_root):
    path = repository_root.parent / "shared/data/tables/beMTPL97.csv.gz"
    if not path.exists():
        pytest.skip("the third-party tables are absent")
    table = pd.read_csv(path)[["ageph", "bm", "power", "agec", "fuel", "expo", "nclaims"]]
    model = gradfit.fit(table, loss="poisson", exposure="expo", stats=True)
    errors = model.info["standard_errors"]
    actual = [model.coefficients["bm"], errors["bm"], model.coefficients["ageph"], errors["ageph"]]
    assert_allclose(actual, [0.064088, 0.001722, -0.007804, 0.000534], atol=5e-7)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"l2": 0.1}, "penalty"),
        ({"l1": "cv"}, "penalty"),
        ({"upper": {"a": 0}}, "a bound is active on the coefficient of 'a'"),
        ({"class_weight": "balanced"}, "balanced"),
    ],
)
def test_invalid_statistics_are_omitted_with_warning(options, reason):
    with pytest.warns(gradfit.DataWarning, match=reason):
        model = gradfit.fit(make_table("logistic"), stats=True, **options)
    assert set(model.statistics) - {"references"} == {"withheld"}
    assert "standard_errors" not in model.info
    assert "std error" not in model.summary()


def test_only_collinear_columns_lack_standard_errors():
    table = make_table("poisson")
    full_rank_model = gradfit.fit(table, "y", loss="poisson", stats=True)
    with pytest.warns(gradfit.DataWarning, match="'a', 'twice'"):
        model = gradfit.fit(table.assign(twice=2 * table.a), "y", loss="poisson", stats=True)
    expected = {k: v for k, v in full_rank_model.info["standard_errors"].items() if k != "a"}
    assert model.info["standard_errors"] == pytest.approx(expected, rel=1e-7)
    assert model.statistics["aic"] == pytest.approx(full_rank_model.statistics["aic"])


@pytest.mark.parametrize("loss", ["logistic", "poisson", "tweedie"])
def test_level_with_only_zero_targets_is_separable(loss):
    table = make_table(loss)
    table.loc[table.town == "x", "y"] = 0
    with pytest.raises(gradfit.FitError, match=r"separable.*'town=x'"):
        gradfit.fit(table, loss=loss, l2=0)
    statistics = gradfit.fit(table, loss=loss, stats=True).info["statistics"]
    assert statistics["infinite"] == [{"feature": "town=x", "sign": -1}]


@pytest.mark.parametrize(
    ("loss", "invalid_target"), [("poisson", -1), ("gamma", 0), ("tweedie", -0.5)]
)
def test_out_of_domain_target_error_includes_line(tmp_path, loss, invalid_target):
    path = tmp_path / "claims.csv"
    path.write_text(f"x,y\n1,2\n2,3\n\n3,{invalid_target}\n4,7\n")
    with pytest.raises(
        ValueError, match=f"claims.csv, line 5, column 2 .*target is {invalid_target}"
    ):
        gradfit.fit(path, loss=loss)


def test_predict_requires_and_applies_exposure():
    table = make_table("poisson")
    model = gradfit.fit(table, loss="poisson", exposure="w")
    assert_allclose(model.predict(table.assign(w=2 * table.w)), 2 * model.predict(table))
    with pytest.raises(ValueError, match="no column 'w'"):
        model.predict(table.drop(columns="w"))
    with pytest.raises(ValueError, match=r"row 1, .*exposure is -1"):
        model.predict(table.assign(w=-1.0))


@pytest.mark.parametrize("solver", ["gd", "sgd"])
@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie", "huber"])
def test_first_order_solvers_reach_optimum_for_each_loss(loss, solver):
    table = make_table("squared" if loss == "huber" else loss)
    options = {"loss": loss, "offset": "o", "epsilon": 1 if loss == "huber" else None}
    expected = gradfit.fit(table, **options).info["objective"]
    assert gradfit.fit(table, solver=solver, **options).info["objective"] == pytest.approx(
        expected, 0.01
    )


def test_saved_model_keeps_info_and_summary(tmp_path):
    table = make_table("gamma")
    for options in ({"stats": True}, {"l2": "cv", "lower": {"b": 0}}):
        model = gradfit.fit(table, loss="gamma", offset="o", **options)
        model.save(tmp_path / "model.json")
        loaded = gradfit.load(tmp_path / "model.json")
        assert loaded.info == model.info
        assert loaded.summary() == model.summary()
