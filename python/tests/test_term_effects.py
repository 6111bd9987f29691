"""The plots of each term's effect, and the other plots of a model with a formula."""

import html

import matplotlib
import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import special, stats

import gradfit
from gradfit._model import attach_plot_data

from .formula_cases import make_table
from .test_formulas import fit_statsmodels

matplotlib.use("agg")

TABLE = make_table()
NORMAL_QUANTILE = stats.norm.ppf(0.975)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def list_plots(model, table=None, name="term"):
    return [plot for plot in attach_plot_data(model, table).make_plots() if plot.name == name]


def fit_plots(formula, table=TABLE, **options):
    return list_plots(gradfit.fit(table, formula=formula, plots=True, **options))


def list_series(plot, kind):
    return [series for series in plot.series if series.kind.name == kind]


def read_effects(plot):
    """Returns a frame of the points of a term plot: curve label, x or level, effect, half-width."""
    frames = []
    if plot.y.names:
        for points, line in zip(
            list_series(plot, "points"), list_series(plot, "line"), strict=True
        ):
            frames.append((points.label, plot.y.names[::-1], points.x, line.x[1::3] - points.x))
    else:
        for line, band in zip(list_series(plot, "line"), list_series(plot, "band"), strict=True):
            frames.append((line.label, line.x, line.y, line.y - band.y[: len(line.x)]))
    names = ["label", "x", "effect", "half_width"]
    return pd.concat([pd.DataFrame(dict(zip(names, frame, strict=True))) for frame in frames])


def compute_contrasts(design_info, plot, table=TABLE):
    """Returns the design row of each point of `plot`, averaged over the other columns, centred."""
    effects = read_effects(plot)
    rows = table.iloc[[0] * len(effects)].assign(**{plot.keys[0]: effects.x.to_numpy()})
    settings = [dict(s.split("=") for s in label.split(", ") if s) for label in effects.label]
    for name in settings[0]:
        rows[name] = [setting[name] for setting in settings]
    variables = {plot.keys[0], *settings[0]}
    training, points = (
        np.asarray(patsy.build_design_matrices([design_info], frame)[0]) for frame in (table, rows)
    )
    contrasts = np.zeros_like(points)
    for term, columns in design_info.term_slices.items():
        if any(name in factor.name() for factor in term.factors for name in variables):
            contrasts[:, columns] = (points - training.mean(axis=0))[:, columns]
    return contrasts


def get_design_info(result):
    data = result.model.data
    return getattr(data, "model_spec", None) or data.design_info


def assert_matches_statsmodels(plot, expected, table=TABLE):
    contrasts = compute_contrasts(get_design_info(expected), plot, table)
    errors = np.sqrt(np.sum(contrasts @ np.asarray(expected.cov_params()) * contrasts, axis=1))
    is_linear = isinstance(expected.model, sm.OLS | sm.WLS)
    quantile = stats.t.ppf(0.975, expected.df_resid) if is_linear else NORMAL_QUANTILE
    actual = read_effects(plot)
    assert_allclose(actual.effect, contrasts @ expected.params, rtol=1e-6, atol=1e-9)
    assert_allclose(actual.half_width, quantile * errors, rtol=1e-6, atol=1e-12)


def assert_same_effects(plots, expected_plots):
    assert [plot.keys for plot in plots] == [plot.keys for plot in expected_plots]
    for plot, expected in zip(plots, expected_plots, strict=True):
        # The curves share their equally spaced points, but not those at sampled quantiles.
        both = read_effects(plot).merge(read_effects(expected), on=["label", "x"])
        assert len(both) >= 0.8 * len(read_effects(expected))
        assert_allclose(both.effect_x, both.effect_y, rtol=1e-6, atol=1e-8)
        assert_allclose(both.half_width_x, both.half_width_y, rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(
    ("loss", "formula", "titles"),
    [
        ("squared", "y ~ x + fuel", ["x", "fuel"]),
        ("squared", "y ~ z + I(z**2) + np.log(age)", ["z", "age"]),
        ("squared", "y ~ bs(z, df=6) + region", ["z", "region"]),
        ("squared", "y ~ 0 + fuel + z", ["fuel", "z"]),
        ("squared", "y ~ fuel * region + z", ["z", "region by fuel"]),
        ("squared", "y ~ fuel:z", ["z by fuel"]),
        ("squared", "y ~ sex * fuel * z", ["z by fuel by sex"]),
        ("squared", "np.log(y) ~ sex * bs(z, df=4)", ["z by sex"]),
        ("poisson", "claims ~ bs(age, df=6) + fuel * np.log(z)", ["age", "z by fuel"]),
        ("gamma", "y ~ np.sqrt(z) + fuel", ["z", "fuel"]),
        ("logistic", "bad ~ bs(z, df=4) + fuel * x", ["z", "x by fuel"]),
    ],
)
def test_bands_match_statsmodels(loss, formula, titles):
    plots = fit_plots(formula, loss=loss)
    assert [plot.title for plot in plots] == titles
    for plot in plots:
        assert_matches_statsmodels(plot, fit_statsmodels(formula, loss))


def test_bands_use_offsets_and_robust_errors():
    for plot in fit_plots("claims ~ z + fuel + offset(log(expo))", loss="poisson"):
        expected = fit_statsmodels("claims ~ z + fuel", "poisson", offset=np.log(TABLE.expo))
        assert_matches_statsmodels(plot, expected)
    expected = smf.ols("y ~ z + fuel", TABLE).fit(cov_type="HC0")
    for plot in fit_plots("y ~ z + fuel", stats=True, robust=True):
        assert_matches_statsmodels(plot, expected)


@pytest.mark.parametrize("loss", ["squared", "huber"])
def test_weighted_band_of_line_matches_coefficient_interval(loss):
    model = gradfit.fit(
        TABLE, formula="y ~ z + x", loss=loss, weight="expo", stats=True, plots=True
    )
    effects = read_effects(list_plots(model)[0])
    distances = effects.x - np.average(TABLE.z, weights=TABLE.expo)
    error = model.info["standard_errors"]["z"]
    quantile = stats.t.ppf(0.975, len(TABLE) - 3) if loss == "squared" else NORMAL_QUANTILE
    assert_allclose(effects.half_width, quantile * error * abs(distances), rtol=1e-6)


def test_ridge_band_is_posterior_interval():
    formula, l2 = "y ~ bs(z, df=6)", 0.02
    (plot,) = fit_plots(formula, l2=l2, standardize=False)
    y, design = patsy.dmatrices(formula, TABLE)
    gram = design.T @ design
    inverse = np.linalg.inv(gram + len(y) * l2 / 2 * np.diag([0] + [1] * 6))
    coefficients = inverse @ design.T @ y
    residual_df = len(y) - np.trace(inverse @ gram)
    covariance = np.sum(np.square(y - design @ coefficients)) / residual_df * inverse
    contrasts = compute_contrasts(design.design_info, plot)
    errors = np.sqrt(np.sum(contrasts @ covariance * contrasts, axis=1))
    actual = read_effects(plot)
    assert_allclose(actual.effect, contrasts @ coefficients[:, 0], rtol=1e-6)
    assert_allclose(actual.half_width, stats.t.ppf(0.975, residual_df) * errors, rtol=1e-6)


def test_softmax_bands_match_statsmodels():
    (plot,) = fit_plots("fuel ~ z", loss="logistic")
    codes, labels = pd.factorize(TABLE.fuel, sort=True)
    expected = sm.MNLogit(codes, sm.add_constant(TABLE.z.to_numpy())).fit(disp=0, tol=1e-13)
    for weights, label in zip((np.eye(3) - 1 / 3)[:, 1:], labels, strict=True):
        actual = read_effects(plot).set_index("label").loc[label]
        distances = actual.x - TABLE.z.mean()
        error = np.sqrt(weights @ expected.cov_params()[1::2, 1::2] @ weights)
        assert_allclose(actual.effect, distances * (weights @ expected.params[1]), rtol=1e-6)
        assert_allclose(actual.half_width, NORMAL_QUANTILE * error * abs(distances), rtol=1e-6)
    titles = [plot.title for plot in fit_plots("fuel ~ z * sex", loss="logistic")]
    assert titles == [f"z by sex, for {label}" for label in labels]


def test_band_covers_true_curve():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 80)
    coverages = []
    for _ in range(200):
        table = {"x": x, "y": x**3 + rng.normal(size=len(x))}
        actual = read_effects(fit_plots("y ~ bs(x, df=5)", table)[0])
        errors = actual.effect - (actual.x**3 - np.mean(x**3))
        coverages.append(np.mean(abs(errors) <= actual.half_width))
    assert np.mean(coverages) == pytest.approx(0.95, abs=0.02)


def test_overlapping_interactions_give_centred_mean_predictions():
    model = gradfit.fit(TABLE, formula="y ~ z * grade + z * fuel", plots=True)
    plot = list_plots(model)[0]
    effects = read_effects(plot).iloc[::40]
    assert plot.title == "z by grade"
    assert list(effects.label.unique()) == ["grade=1", "grade=3", "grade=4"]
    means = [
        model.predict(TABLE.assign(z=point.x, grade=int(point.label[-1]))).mean()
        for point in effects.itertuples()
    ]
    assert np.ptp(effects.effect - means) < 1e-9


def make_firm_table():
    rng = np.random.default_rng(1)
    table = make_table(4000)
    table["firm"] = [f"firm {k}" for k in rng.integers(0, 600, len(table))]
    table["plant"] = [f"plant {k}" for k in rng.integers(0, 30, len(table))]
    return table


def test_absorbed_effects_enter_band_but_have_no_plot():
    table = make_firm_table()
    (plot,) = fit_plots("y ~ z | firm", table)
    within = table[["y", "z"]] - table.groupby("firm")[["y", "z"]].transform("mean")
    expected = sm.OLS(within.y, within.z).fit()
    residual_df = len(table) - table.firm.nunique() - 1
    error = expected.bse.z * np.sqrt(expected.df_resid / residual_df)
    actual = read_effects(plot)
    distances = abs(actual.x - table.z.mean())
    assert_allclose(actual.half_width, stats.t.ppf(0.975, residual_df) * error * distances, 1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "claims ~ s(z) + fuel * log(age) + cut(x, 3)", "loss": "poisson"},
        {"formula": "y ~ I(x * (fuel == 'gas')) + owner"},
        {"target": "y", "features": ["z", "fuel", "region"]},
        {"target": "y", "features": ["z", "firm", "plant"]},
        {"target": "y", "features": ["z", "firm", "plant"], "l2": 0},
        {"target": "y", "features": ["z", "firm"], "intercept": False},
        {"target": "fuel", "features": ["z", "region"], "l2": 0},
        {"target": "bad", "features": ["z", "fuel"]},
    ],
    ids=str,
)
def test_loaded_model_has_same_bands(options, tmp_path):
    table = make_firm_table()
    model = gradfit.fit(table, plots=True, **options)
    model.save(tmp_path / "model.json")
    plots = list_plots(gradfit.load(tmp_path / "model.json"), table)
    assert [plot.band_note for plot in plots] == [""] * len(plots)
    assert_same_effects(plots, list_plots(model))


def test_streamed_fit_has_same_bands(tmp_path):
    path = tmp_path / "rows.csv"
    make_table(60_000)[["y", "z", "fuel"]].to_csv(path, index=False)
    formula = "y ~ fuel * bs(z, df=4)"
    streamed = gradfit.fit(path, formula=formula, plots=True, memory="1M")
    assert_same_effects(list_plots(streamed), fit_plots(formula, path))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"l1": 0.01}, "L1 penalty"),
        ({"upper": ["x=0"]}, "bound"),
        ({"solver": "gd", "steps": 2, "learning_rate": 0.01}, "gradient descent stopped"),
        ({"formula": "bad ~ x", "class_weight": "balanced"}, "class weights"),
        ({"formula": "y ~ x + z + I(x + z)"}, "collinear"),
    ],
)
def test_invalid_band_is_omitted_with_reason(options, reason, tmp_path):
    options = {"formula": "y ~ x + z", "report": tmp_path / "page.html"} | options
    plot = list_plots(gradfit.fit(TABLE, **options))[0]
    assert reason in plot.band_note
    assert plot.band_note in (tmp_path / "page.html").read_text()
    assert list_series(plot, "band") == []
    assert np.isfinite(list_series(plot, "line")[0].y).all()


def test_other_rows_give_no_band():
    model = gradfit.fit(TABLE, formula="y ~ z")
    assert "training rows" in list_plots(model, make_table(seed=5))[0].band_note


def test_empty_combination_of_levels_has_no_interval():
    table = TABLE.query("fuel != 'diesel' or sex != 'f'")
    effects = read_effects(fit_plots("y ~ fuel * sex", table)[0])
    assert effects[effects.half_width.isna()][["label", "x"]].values.tolist() == [
        ["sex=f", "diesel"]
    ]


def test_axes_name_column_and_scale():
    table = TABLE.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(TABLE.age, "D"))
    table.loc[:9, "z"] = np.nan
    curve, day = fit_plots("log(y) ~ log(z) + bs(day, df=4)", table)
    assert (curve.x.label, curve.y.label) == ("z", "effect on log(y)")
    assert_allclose(list_series(curve, "line")[0].x[[0, -1]], [table.z.min(), table.z.max()])
    assert_allclose(list_series(curve, "rug")[0].x[50], table.z.median(), rtol=0.01)
    assert day.x.is_date
    assert fit_plots("claims ~ z", loss="poisson")[0].y.label == "log rate ratio"
    assert fit_plots("bad ~ owner")[0].x.label == "log-odds of bad=1"


def test_report_limits_plots_and_levels_and_wraps_labels(tmp_path):
    rng = np.random.default_rng(0)
    label = "<b>Managers & senior officials</b>"
    table = {f"x{j}": rng.normal(size=900) for j in range(40)}
    table["job"] = np.array([label] * 300 + [f"job {k}" for k in range(30)] * 20)
    table["y"] = 3 * table["x39"] + 3 * (table["job"] == label) + rng.normal(size=900)
    plots = list_plots(gradfit.fit(table, report=tmp_path / "page.html"))
    assert len(plots) == 24
    assert [plot.title for plot in plots[-2:]] == ["x39", "job"]
    assert len(plots[-1].y.names) == 20
    page = (tmp_path / "page.html").read_text()
    assert "largest 24 of 41" in page
    assert "<b>" not in page
    figure = page.split('class="plot-term"')[-1]
    texts = [text.split("</text>")[0].split(">")[1] for text in figure.split("<text ")[1:]]
    assert label in html.unescape("".join(texts))
    assert len(page) < 400_000


@pytest.mark.parametrize("formula", ["y ~ bs(z, df=6)", "y ~ log(z)", "bad ~ z + I(z^2)"])
def test_fitted_curve_of_one_column_matches_predictions(formula):
    model = gradfit.fit(TABLE, formula=formula, plots=True)
    (plot,) = list_plots(model, name="fit")
    (line,) = list_series(plot, "line")
    rows = {"z": line.x}
    expected = model.predict_proba(rows)[:, 1] if len(model.labels) else model.predict(rows)
    assert_allclose(line.y, expected, rtol=1e-9)
    points = np.concatenate([series.x for series in list_series(plot, "points")])
    assert_allclose(np.sort(points), np.sort(TABLE.z))
    assert list_plots(model, name="boundary") == []


@pytest.mark.parametrize(
    "options", [{"formula": "grade ~ log(z)"}, {"formula": "bad ~ log(z)", "event": "0"}]
)
def test_fitted_curve_groups_rows_by_numeric_label(options):
    model = gradfit.fit(TABLE, loss="logistic", plots=True, **options)
    target = TABLE[options["formula"].split()[0]]
    for table in (None, TABLE):
        points = list_series(list_plots(model, table, "fit")[0], "points")
        assert [len(series.x) for series in points] == [sum(target == k) for k in model.labels]


def test_coefficient_plots_omit_basis_functions():
    model = gradfit.fit(TABLE, formula="y ~ bs(z, df=5) + x + age", l2="cv", plots=True)
    assert list_plots(model, name="effects") == []
    (path,) = list_plots(model, name="shrinkage")
    assert {series.label for series in list_series(path, "line")} == {"x", "age"}


def test_matplotlib_draws_terms():
    model = gradfit.fit(TABLE, formula="bad ~ x + fuel * log(z) + region")
    axes = gradfit.plot.draw_term("x", model, TABLE)
    x, effect = axes.lines[-1].get_data()
    margins = special.logit(model.predict_proba(TABLE.iloc[[0] * len(x)].assign(x=x))[:, 1])
    assert np.ptp(effect - margins) < 1e-9
    assert len(axes.patches) == 1
    assert gradfit.plot.draw_term("fuel:log(z)", model, TABLE).get_title() == "z by fuel"
    titles = [axes.get_title() for axes in gradfit.plot.draw_terms(model, TABLE)]
    assert titles == ["x", "region", "z by fuel"]
    with pytest.raises(ValueError, match=r"no term plot of 'age'\. Valid names: x, region"):
        gradfit.plot.draw_term("age", model, TABLE)
