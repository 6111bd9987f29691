import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import gradfit

from .formula_cases import FORMULAS, make_new_rows, make_table

pytestmark = pytest.mark.filterwarnings("ignore:.*rank.deficient")

TABLE = make_table()
NEW_ROWS = make_new_rows(TABLE)
FAMILIES = {
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(sm.families.links.Log()),
    "logistic": sm.families.Binomial(),
}


def fit_statsmodels(formula, loss="squared", table=TABLE, **options):
    options["eval_env"] = {"np": np, "pd": pd}
    if loss == "squared":
        return smf.ols(formula, table, **options).fit()
    return smf.glm(formula, table, family=FAMILIES[loss], **options).fit(tol=1e-13)


def predict_mean(model, rows):
    return model.predict_proba(rows)[:, 1] if len(model.labels) else model.predict(rows)


@pytest.mark.parametrize(("loss", "formula", "equivalent"), FORMULAS)
def test_predictions_match_statsmodels(loss, formula, equivalent, tmp_path):
    expected = fit_statsmodels(equivalent or formula, loss)
    model = gradfit.fit(TABLE, formula=formula, loss=loss)
    assert_allclose(predict_mean(model, TABLE), expected.fittedvalues, rtol=1e-7, atol=1e-9)
    model.save(tmp_path / "model.json")
    actual = predict_mean(gradfit.load(tmp_path / "model.json"), NEW_ROWS)
    assert_allclose(actual, expected.predict(NEW_ROWS), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(("loss", "formula", "equivalent"), FORMULAS)
def test_contrasts_have_full_rank(loss, formula, equivalent):
    expected = fit_statsmodels(equivalent or formula, loss)
    statistics = gradfit.fit(TABLE, formula=formula, loss=loss, stats=True).statistics
    assert "withheld" not in statistics
    assert statistics["degrees_of_freedom"] == expected.df_resid


def test_coefficients_and_errors_match_treatment_contrasts():
    expected = fit_statsmodels("y ~ fuel * x + sex:fuel + np.log(z)")
    model = gradfit.fit(
        TABLE,
        formula="y ~ C(fuel, ref='diesel') * x + sex:fuel + log(z)",
        reference="sex=f",
        stats=True,
    )
    for name, patsy_name in {
        "fuel=gas": "fuel[T.gas]",
        "x": "x",
        "fuel=gas:x": "fuel[T.gas]:x",
        "sex=m:fuel=diesel": "sex[T.m]:fuel[diesel]",
        "log(z)": "np.log(z)",
    }.items():
        assert model.coefficients[name] == pytest.approx(expected.params[patsy_name], rel=1e-9)
        assert model.info["standard_errors"][name] == pytest.approx(
            expected.bse[patsy_name], rel=1e-9
        )


def test_poly_is_orthonormal_as_in_r():
    model = gradfit.fit(TABLE, formula="y ~ poly(z, 4)")
    q, r = np.linalg.qr(np.vander(TABLE.z - TABLE.z.mean(), 5, increasing=True))
    assert_allclose(
        list(model.coefficients.values()), (TABLE.y @ q * np.sign(np.diag(r)))[1:], rtol=1e-9
    )


def test_ns_has_knots_at_quantiles_of_rows():
    knots = np.quantile(TABLE.age, [0.25, 0.5, 0.75]).tolist()
    expected = fit_statsmodels(f"y ~ cr(age, knots={knots})").fittedvalues
    assert_allclose(
        gradfit.fit(TABLE, formula="y ~ ns(age, df=4)").predict(TABLE), expected, rtol=1e-9
    )


def test_cut_with_count_has_equal_widths():
    expected = fit_statsmodels("y ~ pd.cut(z, 5)").fittedvalues
    assert_allclose(gradfit.fit(TABLE, formula="y ~ cut(z, 5)").predict(TABLE), expected, rtol=1e-9)


def test_cut_adds_outer_bins_and_merges_empty_ones():
    model = gradfit.fit(TABLE, formula="y ~ cut(age, [30, 30.5, 60, 200, 300])")
    assert [name.split("=")[1] for name in model.coefficients] == [
        "(-inf, 30]",
        "(30.5, 60]",
        "(60, 200]",
    ]
    means = [TABLE.y[TABLE.age <= 30].mean(), TABLE.y[TABLE.age > 60].mean()]
    assert_allclose(model.predict({"age": [30.2, 100]}), means)


@pytest.mark.parametrize("term", ["bs(z, df=6)", "cr(z, df=5)", "ns(z, 3)", "s(z)"])
def test_splines_extrapolate_along_tangent(term):
    model = gradfit.fit(TABLE, formula=f"y ~ {term}")
    for boundary, sign in [(TABLE.z.min(), -1), (TABLE.z.max(), 1)]:
        inner, edge, near, far = model.predict({"z": boundary + sign * np.array([-1e-6, 0, 1, 5])})
        assert far - edge == pytest.approx(5 * (near - edge), rel=1e-9)
        assert near - edge == pytest.approx((edge - inner) * 1e6, rel=1e-4)


def test_offsets_match_statsmodels_and_are_needed_for_prediction():
    def compute_offset(rows):
        return np.log(rows.expo) + rows.z / 10

    expected = fit_statsmodels("claims ~ fuel + z", "poisson", offset=compute_offset(TABLE))
    formula = "claims ~ offset(log(expo)) + fuel + z + offset(z / 10)"
    model = pickle.loads(pickle.dumps(gradfit.fit(TABLE, formula=formula, loss="poisson")))
    assert_allclose(
        model.predict(NEW_ROWS),
        expected.predict(NEW_ROWS, offset=compute_offset(NEW_ROWS)),
        rtol=1e-7,
    )
    assert model.score(TABLE) == pytest.approx(model.info["train"])
    with pytest.raises(ValueError, match=r"row 1, column .*'expo'.*missing, but offset"):
        model.predict(NEW_ROWS.assign(expo=np.nan))


def test_computed_response_is_scored_but_not_needed_for_prediction():
    table = TABLE.assign(expo=TABLE.expo.mask(TABLE.index < 7))
    with pytest.warns(gradfit.DataWarning, match="dropped 7 rows without a target"):
        model = gradfit.fit(table, formula="I(y / expo) ~ x")
    residuals = NEW_ROWS.y / NEW_ROWS.expo - model.predict(NEW_ROWS[["x"]])
    assert model.score(NEW_ROWS)["mse"] == pytest.approx(np.mean(residuals**2))
    assert "regression of 'I(y / expo)'" in model.summary()
    classifier = gradfit.fit(TABLE, formula="I(y > 6) ~ x")
    assert classifier.score(NEW_ROWS)["accuracy"] == pytest.approx(
        np.mean(classifier.predict(NEW_ROWS) == (NEW_ROWS.y > 6))
    )


def test_weight_may_be_in_response_and_terms():
    expected = smf.wls("I(claims / expo) ~ expo", TABLE, weights=TABLE.expo).fit()
    model = gradfit.fit(TABLE, formula="I(claims / expo) ~ expo", weight="expo")
    assert_allclose(model.predict(TABLE), expected.fittedvalues, rtol=1e-9)
    assert model.score(TABLE)["r2"] == pytest.approx(expected.rsquared)


@pytest.mark.parametrize("formula", ["y ~ fuel * x * sex", "y ~ sex:fuel + fuel:bs(z, 4)"])
def test_unseen_level_gets_mean_over_levels(formula):
    model = gradfit.fit(TABLE, formula=formula)
    fractions = TABLE.fuel.value_counts(normalize=True)
    expected = sum(
        fraction * model.predict(NEW_ROWS.assign(fuel=level))
        for level, fraction in fractions.items()
    )
    with pytest.warns(gradfit.DataWarning, match="unseen"):
        assert_allclose(model.predict(NEW_ROWS.assign(fuel="steam")), expected, rtol=1e-12)
    assert "unseen" not in model.summary()


def test_missing_number_is_imputed_before_transforms():
    table = TABLE.assign(z=TABLE.z.mask(TABLE.index % 9 == 0))
    filled = table.assign(z=table.z.fillna(table.z.mean()), absent=table.z.isna())
    expected = fit_statsmodels("y ~ np.log(z) * sex + absent", table=filled).fittedvalues
    assert_allclose(gradfit.fit(table, formula="y ~ log(z) * sex").predict(table), expected)


@pytest.mark.filterwarnings("ignore:excluded as a row index")
def test_dot_gives_default_model():
    table = TABLE.assign(id=range(len(TABLE)), town=[f"t{k % 70}" for k in range(len(TABLE))])
    actual = gradfit.fit(table, formula="y ~ . - claims")
    expected = gradfit.fit(table, target="y", ignore="claims")
    assert actual.info["shrinkage"] == expected.info["shrinkage"]
    assert actual.coefficients == expected.coefficients


def test_dot_skips_offsets_fixed_effects_and_transformed_columns():
    table = TABLE[["y", "x", "z", "expo", "grade", "region", "sex"]]
    model = gradfit.fit(table, formula="y ~ . + C(grade) - sex + offset(expo) | region")
    assert {name.split("=")[0] for name in model.coefficients} == {"x", "z", "grade", "region"}
    assert "grade" not in model.coefficients
    assert model.predict(table.drop(columns="sex")).shape == (len(table),)


def test_dates_compare_with_text_and_take_splines():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(TABLE.age * 9, "D")
    model = gradfit.fit(TABLE.assign(day=days), formula='y ~ bs(day, 4) + I(day >= "2021-03-01")')
    table = TABLE.assign(late=days >= "2021-03-01")
    assert_allclose(
        model.predict({"day": days}),
        fit_statsmodels("y ~ bs(age, 4) + late", table=table).fittedvalues,
        rtol=1e-9,
    )


def test_knots_come_from_rows_of_positive_weight():
    table = TABLE.assign(w=(TABLE.index % 3 > 0) * 1.0)
    actual = gradfit.fit(table, formula="y ~ bs(z, 6)", weight="w")
    expected = gradfit.fit(table[table.w > 0], formula="y ~ bs(z, 6)")
    assert_allclose(actual.predict(NEW_ROWS), expected.predict(NEW_ROWS), rtol=1e-9)


@pytest.mark.parametrize("stats", [False, True])
@pytest.mark.parametrize("loss", ["poisson", "logistic"])
def test_fixed_effects_exclude_perfectly_predicted_levels(loss, stats):
    # Firm 0 is the reference level.
    table = TABLE.assign(firm=TABLE.index % 30, bad=TABLE.bad * (TABLE.index % 30 > 3))
    remaining = table[table.firm > 3]
    expected = fit_statsmodels("bad ~ x + C(firm) + sex", loss, remaining)
    model = gradfit.fit(table, formula="bad ~ x | firm + sex", loss=loss, stats=stats)
    assert model.coefficients["x"] == pytest.approx(expected.params["x"], rel=1e-7)
    assert_allclose(predict_mean(model, remaining), expected.fittedvalues, rtol=1e-7)
    assert predict_mean(model, table[table.firm <= 3]).max() < 1e-6
    assert "predict 80 rows perfectly" in model.summary()
    with pytest.warns(gradfit.DataWarning, match="unseen"):
        assert 0.3 < predict_mean(model, table.assign(firm=99)).mean() < 0.7
    if stats:
        assert model.info["standard_errors"] == {"x": pytest.approx(expected.bse["x"], rel=1e-6)}


def test_penalized_fit_excludes_perfectly_predicted_levels():
    table = TABLE.assign(firm=TABLE.index % 30, bad=TABLE.bad * (TABLE.index % 30 > 3))
    options = {"formula": "bad ~ x + z + fuel | firm", "l1": 0.01, "l2": 0.01}
    expected = gradfit.fit(table[table.firm > 3], **options)
    actual = gradfit.fit(table, **options)
    rows = table[table.firm > 3]
    assert_allclose(predict_mean(actual, rows), predict_mean(expected, rows), rtol=1e-5)


PANEL = TABLE.assign(firm=TABLE.index % 30, year=2018 + TABLE.grade, treated=TABLE.index % 2)


@pytest.mark.parametrize(
    "options", [{"l2": 0.01}, {"l1": "cv"}, {"formula": "claims ~ x | firm^sex"}]
)
def test_unseen_level_ignores_infinite_effects(options):
    table = PANEL.assign(claims=PANEL.claims * (PANEL.firm > 3))
    model = gradfit.fit(table, loss="poisson", **{"formula": "claims ~ x | firm"} | options)
    with pytest.warns(gradfit.DataWarning, match="unseen"):
        mean = model.predict(table.assign(firm=99)).mean()
    assert mean == pytest.approx(table.claims[table.firm > 3].mean(), rel=0.2)


def test_difference_in_differences_is_relative_to_reference():
    table = PANEL.assign(day=pd.to_datetime(PANEL.year, format="%Y"))
    expected = fit_statsmodels("y ~ I(treated * (year > 2020)) + C(firm) + C(year)", table=table)
    name = "I(treated * (year > 2020))"
    for terms in [
        "treated:I(year > 2020) | firm + year",
        'treated:I(day > "2020-06-01") | firm + day',
    ]:
        model = gradfit.fit(table, formula=f"y ~ {terms}", stats=True)
        ((feature, error),) = model.info["standard_errors"].items()
        assert (model.coefficients[feature], error) == pytest.approx(
            (expected.params[name], expected.bse[name])
        )
    study = gradfit.fit(table, formula="y ~ treated:C(year, ref=2020) | firm + year", stats=True)
    assert [feature[-4:] for feature in study.info["standard_errors"]] == ["2019", "2021", "2022"]


def test_ambiguous_use_of_column_is_rejected():
    with pytest.raises(ValueError, match=r"C\(firm\) for its levels, or I\(firm\)"):
        gradfit.fit(PANEL, formula="y ~ firm:x | firm")
    assert len(gradfit.fit(PANEL, formula="y ~ I(firm):x | firm").coefficients) == 31
    with pytest.raises(ValueError, match="has dates; compare it with one in quotes"):
        gradfit.fit(PANEL.assign(day=PANEL.year * 10000 + 131), formula="y ~ I(day >= 20210101)")


def test_table_estimator_takes_response_from_y():
    expected = gradfit.fit(TABLE, formula="y ~ bs(z, 5) * sex").predict(NEW_ROWS)
    X = TABLE.drop(columns="y")
    for formula in ["~ bs(z, 5) * sex", "price ~ bs(z, 5) * sex"]:
        estimator = gradfit.TableRegressor(formula=formula).fit(X, TABLE.y.to_numpy())
        assert_allclose(estimator.predict(NEW_ROWS), expected)
    with pytest.raises(ValueError, match="TransformedTargetRegressor"):
        gradfit.TableRegressor(formula="log(y) ~ z").fit(X, TABLE.y)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y x", "needs a ~"),
        ("y ~ x +", "at its end: expected a column"),
        ("y ~ (x", r"at its end: expected \)"),
        ("y ~ unit price", "character 10, at 'price'.*backticks"),
        ("y ~ `x", "character 5.*closing `"),
        ("y ~ x + lg(z)", "character 9, at 'lg'.*no such function"),
        ("y ~ `é` + xx", "no column 'é' for `formula`, character 5"),
        ("y ~ x^2", r"write I\(x\^2\)"),
        ("y ~ x * 2", "character 9.*only 0 and 1"),
        ("y ~ x:offset(z)", "can only be added"),
        ("y ~ x | sex | fuel", "character 13.*only one"),
        ("y ~ x | bs(z)", "must have levels"),
        ("y ~ 1", "no term has a column"),
        ("y + x ~ z", "only one response"),
        ("y ~ y + x", "two roles"),
        ("y ~ __import__('os')", "no such function"),
        ("y ~ log(x)", r"row 2, column 1 \('x'\): log\(x\) is not a finite number"),
        ("y ~ I(1 / (1 / tied))", "not a finite number where 'tied' is 0"),
        ("y ~ log(fuel)", "row 1, column 6.*'gas' is not a number"),
        ("y ~ I(fuel == 'gaz')", "has no level 'gaz'"),
        ("y ~ I(fuel < 'gas')", "have no order"),
        ("y ~ bs(x, dff=2)", "character 11.*no such parameter"),
        ("y ~ bs(x, df=2)", "df must be at least 3"),
        ("y ~ bs(x, knots=[99])", "knot 99 is outside"),
        ("y ~ poly(grade, 4)", "only 4 distinct"),
        ("y ~ cut(x, [100])", "in one bin"),
        ("y ~ s(x, z)", "takes one variable"),
        ("y ~ bs(x, 201)", "from 1 to 200"),
        pytest.param("y ~ " + "(" * 33 + "x" + ")" * 33, "limit of 32", id="nesting"),
        pytest.param("y ~ x" + " + x" * 25000, "limit of 100000", id="length"),
        pytest.param("y ~ I(x" + " + x" * 100 + ")", "limit of 200", id="operations"),
        pytest.param(
            "y ~ (" + "+".join(f"I(x+{k})" for k in range(50)) + ")^3", "limit of 10000", id="terms"
        ),
        ("y ~ C(x):C(z):C(expo)", "limit of 5000000"),
    ],
)
def test_invalid_formula_error_gives_location_and_cause(formula, message):
    with pytest.raises(ValueError, match=message):
        gradfit.fit(TABLE, formula=formula)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "age"}, "not the response"),
        ({"features": "x"}, "both choose"),
        ({"intercept": True}, "contradicts"),
        ({"categorical": "z"}, "needs numbers"),
    ],
)
def test_conflicting_option_is_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        gradfit.fit(TABLE, formula="y ~ 0 + x + log(z)", **options)


def test_format_6_model_reproduces_saved_predictions(repository_root):
    directory = repository_root / "tests/data"
    model = gradfit.load(directory / "model-format-6.json")
    rows = pd.read_csv(directory / "model-format-6-predictions.csv")
    with pytest.warns(gradfit.DataWarning):
        assert_allclose(model.predict(rows), rows.prediction, rtol=1e-13)
