"""s(x) is a spline whose smoothness REML estimates."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

import gradfit

pytestmark = pytest.mark.filterwarnings("ignore::gradfit.DataWarning")

TERMS = "s(x) + s(z) + w + g"


def make_table(row_count=600, seed=0):
    """Returns columns, the true margin, and a target for each loss."""
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(size=(2, row_count))
    w = rng.normal(size=row_count)
    g = rng.choice(["a", "b", "c"], size=row_count, p=[0.5, 0.3, 0.2])
    margin = np.sin(2 * np.pi * x) + z + 0.3 * w + 0.5 * (g == "b")
    mean = np.exp(margin)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "w": w,
            "g": g,
            "margin": margin,
            "squared": margin + 0.5 * rng.normal(size=row_count),
            "huber": margin + 0.4 * rng.standard_t(2, size=row_count),
            "poisson": rng.poisson(mean),
            "gamma": rng.gamma(4, mean / 4),
            "tweedie": rng.gamma(2 * rng.poisson(np.sqrt(mean)), np.sqrt(mean) / 2),
            "logistic": (rng.logistic(size=row_count) < margin).astype(int),
        }
    )


def get_effective_parameters(model, term):
    groups = model.info["shrinkage"]
    return [group["effective_parameters"] for group in groups if group["column"] == term]


def predict_margins(model, table):
    loss = model.info["options"]["loss"]
    if loss == "logistic":
        return np.diff(np.log(model.predict_proba(table)))[:, 0]
    predictions = model.predict(table)
    return predictions if loss in {"squared", "huber"} else np.log(predictions)


def compute_error(model, table):
    return np.sqrt(np.mean((predict_margins(model, table) - table["margin"]) ** 2))


# From mgcv's gam(method="REML") with s(k=20, bs="cr"), and quasipoisson for counts: the effective
# parameters of both smooth terms, the error of the margins, and the residual degrees of freedom.
MGCV_FITS = {
    "squared": ([8.28, 3.42], 0.0779, 584.3),
    "poisson": ([6.76, 2.16], 0.0933, 587.1),
    "gamma": ([7.77, 1.00], 0.0736, 587.2),
    "logistic": ([4.15, 2.38], 0.3423, 589.5),
}
# The same fits' coefficients and standard errors of the intercept, w, g=b and g=c.
MGCV_ESTIMATES = {
    "squared": ([0.43466, 0.31351, 0.46121, -0.08365], [0.026301, 0.019241, 0.047216, 0.053001]),
    "gamma": ([0.48461, 0.31891, 0.50649, -0.06853], [0.027275, 0.019977, 0.048882, 0.054862]),
    "logistic": ([0.39530, 0.21323, 0.67961, 0.43502], [0.118526, 0.089617, 0.224245, 0.245266]),
}


@pytest.mark.parametrize("loss", MGCV_FITS)
def test_smoothness_and_error_match_mgcv(loss):
    table = make_table()
    model = gradfit.fit(table, formula=f"{loss} ~ {TERMS}", loss=loss, stats=True)
    expected_counts, expected_error, expected_degrees = MGCV_FITS[loss]
    counts = get_effective_parameters(model, "s(x)") + get_effective_parameters(model, "s(z)")
    assert_allclose(counts, expected_counts, atol=0.3)
    assert compute_error(model, table) == pytest.approx(expected_error, rel=0.03)
    assert model.statistics["degrees_of_freedom"] == pytest.approx(expected_degrees, abs=0.4)


@pytest.mark.parametrize("loss", MGCV_ESTIMATES)
def test_parametric_standard_errors_match_mgcv(loss):
    model = gradfit.fit(make_table(), formula=f"{loss} ~ {TERMS}", loss=loss, stats=True)
    estimates = model.statistics["estimates"]
    assert [estimate["feature"] for estimate in estimates] == [None, "w", "g=b", "g=c"]
    coefficients = [model.intercept, *(model.coefficients[name] for name in ("w", "g=b", "g=c"))]
    expected_coefficients, expected_errors = MGCV_ESTIMATES[loss]
    assert_allclose(
        (np.array(coefficients) - expected_coefficients) / expected_errors, 0, atol=0.05
    )
    assert_allclose([entry["standard_error"] for entry in estimates], expected_errors, rtol=0.01)


@pytest.mark.parametrize(("loss", "max_error"), [("huber", 0.12), ("tweedie", 0.17)])
def test_other_losses_recover_the_function(loss, max_error):
    table = make_table()
    model = gradfit.fit(table, formula=f"{loss} ~ {TERMS}", loss=loss)
    assert compute_error(model, table) < max_error
    assert 5 < get_effective_parameters(model, "s(x)")[0] < 10


def test_overdispersion_does_not_change_the_smoothness():
    table = make_table()
    model = gradfit.fit(table, formula=f"poisson ~ {TERMS}", loss="poisson")
    scaled = gradfit.fit(table, formula=f"I(50 * poisson) ~ {TERMS}", loss="poisson")
    assert_allclose(scaled.predict(table), 50 * model.predict(table), rtol=0.01)


@pytest.mark.parametrize("slope", [0, 3])
def test_exact_line_is_reproduced(slope):
    table = make_table(100).assign(y=lambda rows: 1.5 + slope * rows["x"])
    model = gradfit.fit(table, formula="y ~ s(x)", loss="squared")
    assert_allclose(model.predict(pd.DataFrame({"x": [-1, 2]})), [1.5 - slope, 1.5 + 2 * slope])


def test_by_gives_each_level_its_own_constant_and_smoothness():
    table = make_table(1500)
    noise = table["squared"] - table["margin"]
    table["margin"] = np.where(table["g"] == "a", np.sin(12 * table["x"]), 5 + table["x"])
    table["y"] = table["margin"] + noise
    model = gradfit.fit(table, formula="y ~ s(x, by=g)")
    curved, *straight = get_effective_parameters(model, "g:s(x)")
    assert curved > 9
    assert max(straight) < 4
    assert compute_error(model, table) < 0.08
    explicit = gradfit.fit(table, formula="y ~ g + s(x, by=g)")
    assert_allclose(explicit.predict(table), model.predict(table), atol=1e-9)


def test_product_of_smooth_terms_does_not_depend_on_units():
    table = make_table(1000)
    noise = table["squared"] - table["margin"]
    table["margin"] = np.sin(5 * table["x"]) * np.cos(4 * table["z"])
    table["y"] = table["margin"] + noise
    formula = "y ~ s(x, k=8) * s(z, k=8)"
    model = gradfit.fit(table, formula=formula)
    assert compute_error(model, table) < 0.11
    scaled = table.assign(x=1e6 * table["x"] + 1e9)
    assert_allclose(
        gradfit.fit(scaled, formula=formula).predict(scaled), model.predict(table), atol=1e-6
    )


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_absorbed_effects_are_not_penalized(loss):
    table = make_table(6000)
    rng = np.random.default_rng(1)
    table["firm"] = rng.integers(300, size=len(table))
    absorbed = gradfit.fit(table, formula=f"{loss} ~ s(x) + w + z | firm + g", loss=loss)
    listed = gradfit.fit(table, formula=f"{loss} ~ s(x) + w + z + C(firm) + g", loss=loss)
    assert_allclose(predict_margins(absorbed, table), predict_margins(listed, table), atol=0.01)
    assert get_effective_parameters(absorbed, "firm")[0] == pytest.approx(299.5, abs=1.5)
    assert 8 < get_effective_parameters(absorbed, "s(x)")[0] < 15


def test_explicit_l2_and_bounds_apply_to_the_other_terms():
    table = make_table()
    formula = "squared ~ s(x) + s(z) + w"
    unpenalized = gradfit.fit(table, formula=formula, l2=0)
    assert unpenalized.coefficients == gradfit.fit(table, formula=formula).coefficients
    for options in ({"l2": 1e6}, {"upper": "w=0"}):
        model = gradfit.fit(table, formula=formula, **options)
        assert model.coefficients["w"] == pytest.approx(0, abs=1e-5)
        assert 6 < get_effective_parameters(model, "s(x)")[0] < 10
        assert model.coefficients["s(z)[1]"] == pytest.approx(1 / np.sqrt(12), abs=0.06)


def test_integer_weights_of_a_classifier_are_frequencies():
    table = make_table().assign(count=3)
    formula = "logistic ~ s(x, k=10) + w"
    weighted = gradfit.fit(table, formula=formula, weight="count")
    repeated = gradfit.fit(pd.concat([table] * 3), formula=formula)
    assert_allclose(weighted.predict_proba(table), repeated.predict_proba(table), atol=2e-3)


@pytest.mark.parametrize("formula", ["y ~ s(x)", "y ~ s(.)"])
def test_separable_classes_have_a_finite_fit(formula):
    table = make_table(300)[["x"]].assign(y=lambda rows: abs(rows["x"] - 0.5) < 0.2)
    model = gradfit.fit(table, formula=formula)
    assert model.status == "converged"
    assert np.mean(model.predict(table) == table["y"]) > 0.98
    assert max(map(abs, model.coefficients.values())) < 1e4


def test_softmax_improves_on_the_default_fit():
    table = load_iris(as_frame=True).frame
    options = {"loss": "logistic", "test_size": 0.3}
    smooth = gradfit.fit(table, formula="target ~ s(.)", **options)
    linear = gradfit.fit(table, "target", **options)
    assert smooth.info["test"]["log_loss"] < linear.info["test"]["log_loss"]


def test_saved_streamed_and_distributed_fits_agree(tmp_path):
    table = make_table(30_000)[["x", "z", "w", "g", "poisson"]]
    table.loc[::50, "x"] = np.nan
    options = {"formula": "poisson ~ s(.)", "loss": "poisson"}
    model = gradfit.fit(table, **options)
    model.save(tmp_path / "model.json")
    loaded = gradfit.load(tmp_path / "model.json")
    assert loaded.info["shrinkage"] == model.info["shrinkage"]
    table.to_csv(tmp_path / "table.csv", index=False)
    streamed = gradfit.fit(tmp_path / "table.csv", memory="1MB", **options)
    distributed = gradfit.fit(dd.from_pandas(table, npartitions=3), **options)
    for other in (loaded, streamed, distributed):
        assert_allclose(other.predict(table), model.predict(table), rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1": 0.1}, "with `l1`; drop"),
        ({"l2": "cv"}, "cross-validated penalty; drop `l2`"),
        ({"solver": "gd"}, "with `solver=.gd.`; drop"),
        ({"l2": 1, "penalty_factor": "w=2"}, "with `penalty_factor`; drop"),
        ({"positive": True}, "bounds on its coefficients"),
    ],
)
def test_unsupported_options_are_rejected(options, message):
    with pytest.raises(ValueError, match=f"smoothness of .s\\(x\\). cannot .*{message}"):
        gradfit.fit(make_table(50), formula="squared ~ s(x) + w", **options)


def test_california_housing_reaches_mgcv(repository_root):
    path = repository_root.parent / "shared/data/tables/california_housing.csv"
    if not path.exists():
        pytest.skip("needs the shared data")
    table = pd.read_csv(path).dropna()
    is_test = np.arange(len(table)) % 5 == 0
    model = gradfit.fit(table[~is_test], formula="median_house_value ~ s(.)")
    assert model.score(table[is_test])["r2"] > 0.7
