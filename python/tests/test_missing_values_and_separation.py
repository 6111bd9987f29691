"""Missing values, separation, offsets and outliers, compared with statsmodels."""

import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import gradfit

pytestmark = pytest.mark.filterwarnings("ignore::gradfit.DataWarning")
ROW_COUNT = 600
FAMILIES = {
    "logistic": sm.families.Binomial(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "tweedie": sm.families.Tweedie(var_power=1.5),
}


def make_table(loss):
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROW_COUNT)
    targets = {
        "logistic": (x > rng.logistic(size=ROW_COUNT)).astype(int),
        "poisson": rng.poisson(np.exp(x / 2)),
        "gamma": rng.gamma(2, np.exp(x / 2)),
        "tweedie": rng.gamma(rng.poisson(np.exp(x / 2))),
    }
    groups = rng.choice(["a", "b"], ROW_COUNT, p=[0.7, 0.3])
    return pd.DataFrame({"x": x, "g": groups, "y": targets[loss]})


def assert_matches_statsmodels(model, table, loss):
    expected = smf.glm("y ~ x + g", table, family=FAMILIES[loss]).fit(tol=1e-13)
    for name, term in (("x", "x"), ("g=b", "g[T.b]")):
        assert model.coefficients[name] == pytest.approx(expected.params[term], rel=1e-6)
        assert model.info["standard_errors"][name] == pytest.approx(expected.bse[term], rel=1e-6)
    assert model.info["statistics"]["degrees_of_freedom"] == expected.df_resid


def test_stats_uses_complete_cases_of_used_columns():
    table = make_table("logistic")
    table.loc[::7, "x"] = np.nan
    table.loc[::10, "g"] = None
    complete = table.dropna()
    table["remark"] = [f"text {index}" if index % 2 else None for index in range(ROW_COUNT)]
    model = gradfit.fit(table, "y", stats=True)
    assert_matches_statsmodels(model, complete, "logistic")
    assert model.info["incomplete_rows"] == ROW_COUNT - len(complete)
    assert gradfit.fit(table, "y", missing_rows="drop").info["rows"] == len(complete)
    assert gradfit.fit(table, "y", stats=True, missing_rows="impute").info["rows"] == ROW_COUNT


def test_table_without_complete_row_is_rejected():
    table = {"a": [1, None, 3, None], "b": [None, 2, None, 5], "y": [1, 2, 3, 5]}
    with pytest.raises(ValueError, match=r"no row is complete.*'a', 'b'"):
        gradfit.fit(table, "y", stats=True)


def test_error_after_dropped_rows_names_original_line():
    text = "x,w,y\n,1,1\n,1,2\n3,1,3\n4,-1,5\n5,1,4\n"
    with pytest.raises(ValueError, match="line 5"):
        gradfit.fit(io.StringIO(text), "y", weight="w", stats=True)


def test_titanic_matches_complete_case_estimates_of_r(repository_root):
    path = repository_root.parent / "shared/data/tables/titanic_train.csv"
    if not path.exists():
        pytest.skip("the third-party tables are absent")
    model = gradfit.fit(path, "Survived", stats=True)
    assert model.coefficients["Age"] == pytest.approx(-0.04334997, abs=5e-9)
    assert model.info["standard_errors"]["Age"] == pytest.approx(0.00823209, abs=5e-9)


@pytest.mark.parametrize("loss", ["logistic", "poisson", "tweedie"])
def test_separated_coefficients_are_infinite_and_others_are_estimated(loss, tmp_path):
    table = make_table(loss)
    table.loc[:4, ["g", "y"]] = "never", 0
    table["dose"] = 0.0
    table.loc[5:8, ["dose", "y"]] = [[0.01, 0], [1, 0], [5, 0], [300, 0]]
    gradfit.fit(table, "y", loss=loss, stats=True).save(tmp_path / "model.json")
    model = gradfit.load(tmp_path / "model.json")
    assert_matches_statsmodels(model, table[9:], loss)
    statistics = model.info["statistics"]
    assert statistics["infinite"] == [
        {"feature": "g=never", "sign": -1},
        {"feature": "dose", "sign": -1},
    ]
    assert statistics["separated_rows"] == 9
    assert "-inf" in model.summary()
    means = model.predict_proba(table)[:, 1] if loss == "logistic" else model.predict(table)
    assert means[:9].max() < 1e-8


def test_softmax_reports_infinite_coefficient_for_class_absent_from_level():
    table = make_table("logistic")
    table.loc[::3, "y"] = 2
    table.loc[table.index[table["y"] < 2][:12], "g"] = "rare"
    model = gradfit.fit(table, "y", loss="logistic", stats=True)
    assert model.info["statistics"]["infinite"] == [{"feature": "g=rare", "label": "2", "sign": -1}]
    expected = smf.mnlogit("y ~ x + g", table).fit(disp=False, maxiter=25, warn_convergence=False)
    assert model.coefficients["1"]["g=rare"] == pytest.approx(expected.params[0]["g[T.rare]"])
    assert model.info["standard_errors"]["2"]["x"] == pytest.approx(expected.bse[1]["x"])


def test_complete_separation_has_no_statistics():
    table = make_table("logistic")
    table["y"] = table["x"] > 0
    with pytest.raises(gradfit.FitError, match="separable"):
        gradfit.fit(table, "y", stats=True)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_d2_is_relative_to_null_model_with_exposure(loss):
    table = make_table(loss)
    table["years"] = np.random.default_rng(1).lognormal(0, 1.5, ROW_COUNT)
    table["y"] *= table["years"]
    arguments = {"family": FAMILIES[loss], "exposure": table["years"]}
    full, null = (smf.glm(formula, table, **arguments).fit() for formula in ("y ~ x + g", "y ~ 1"))
    model = gradfit.fit(table, "y", loss=loss, exposure="years")
    assert model.info["train"]["d2"] == pytest.approx(1 - full.deviance / null.deviance)


def test_zero_exposure_is_dropped_only_with_zero_target():
    table = make_table("poisson").assign(years=1.0)
    table.loc[:9, ["years", "y"]] = 0
    model = gradfit.fit(table, "y", loss="poisson", exposure="years", stats=True)
    assert_matches_statsmodels(model, table[10:], "poisson")
    assert model.info["rows_without_exposure"] == 10
    assert model.score(table)["rows"] == ROW_COUNT - 10
    assert (model.predict(table)[:10] == 0).all()
    table.loc[3, "y"] = 2
    with pytest.raises(ValueError, match=r"row 4.*exposure is 0 but the target is not"):
        gradfit.fit(table, "y", loss="poisson", exposure="years")


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("options", [{}, {"l2": 0.1}, {"l1": 0.1}, {"positive": True}])
def test_overflowing_offsets_end_as_stalled(loss, options):
    table = {"x": [1, 2, 3, 4, 5], "days": [30, 365, 9500, 700, 20000], "y": [3, 1, 2, 1, 4]}
    with pytest.raises(gradfit.FitError, match=r"stalled.*overflows.*exposure"):
        gradfit.fit(table, "y", loss=loss, offset="days", **options)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("outlier", [-1e4, 200, 1e4])
def test_outlier_row_does_not_dominate_cross_validation(loss, outlier):
    table = make_table(loss)
    table["z"] = np.random.default_rng(3).normal(size=ROW_COUNT)
    table["y"] *= np.exp(table["z"] / 2)
    expected = gradfit.fit(table, "y", loss=loss, l2="cv").coefficients["x"]
    table.loc[table["y"].rank(method="first") == ROW_COUNT * 2 // 3, "z"] = outlier
    model = gradfit.fit(table, "y", loss=loss, l2="cv")
    assert model.coefficients["x"] == pytest.approx(expected, rel=0.3)


def test_coefficient_matrix_exceeding_memory_budget_is_rejected():
    rows = [f"{row % 500} " + " ".join(f"{row * 9 + k}:1" for k in range(9)) for row in range(2000)]
    with pytest.raises(ValueError, match=r"500 classes × 18000 features.*budget is 200 MB"):
        gradfit.fit(io.StringIO("\n".join(rows)), loss="logistic", memory="200MB")
