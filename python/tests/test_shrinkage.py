"""The default regression shrinks where least squares would overfit."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import gradfit

pytestmark = pytest.mark.filterwarnings("ignore::gradfit.DataWarning")


def make_table(row_count, categories, numeric_count=2, loss="squared", noise=1.0, seed=0):
    """Each item of `categories` is a level count and the standard deviation of the effects."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, numeric_count))
    margin = X @ rng.normal(size=numeric_count) / np.sqrt(numeric_count)
    table = pd.DataFrame(X).add_prefix("x")
    for index, (level_count, deviation) in enumerate(categories):
        codes = rng.integers(level_count, size=row_count)
        margin += deviation * rng.normal(size=level_count)[codes]
        table[f"c{index}"] = [f"level_{code}" for code in codes]
    mean = np.exp(margin.clip(-50, 50) / 2)
    table["y"] = {
        "squared": lambda: margin + noise * rng.normal(size=row_count),
        "huber": lambda: margin + noise * rng.standard_t(2, size=row_count),
        "poisson": lambda: rng.poisson(0.3 * mean),
        "gamma": lambda: rng.gamma(2, mean),
        "tweedie": lambda: rng.gamma(2 * rng.poisson(0.2 * np.sqrt(mean)), np.sqrt(mean)),
    }[loss]()
    return table


def compute_best_reference_r2(train, test, target):
    """Returns the higher held-out R² of least squares and a cross-validated ridge pipeline."""
    features = train.drop(columns=target)
    numeric = list(features.select_dtypes("number"))
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), [n for n in features if n not in numeric]),
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), numeric),
    )
    search = GridSearchCV(Ridge(), {"alpha": np.logspace(-2, 3, 6)}, cv=5)
    ridge = make_pipeline(encoder, search).fit(features, train[target])
    least_squares = gradfit.fit(train, target, l2=0)
    return max(r2_score(test[target], ridge.predict(test)), least_squares.score(test)["r2"])


@pytest.mark.parametrize(
    ("row_count", "categories", "numeric_count", "noise"),
    [
        (400, [(150, 1), (120, 0.1)], 2, 1),
        (400, [(150, 1), (120, 1)], 2, 0.1),
        (1000, [(400, 0), (300, 0)], 3, 1),
        (5000, [(2000, 0.5), (100, 1), (5, 1)], 4, 1),
        (150, [(60, 1)], 30, 0.5),
        (300, [], 250, 0.5),
        (150, [], 400, 0.5),
    ],
)
def test_held_out_r2_matches_best_reference(row_count, categories, numeric_count, noise):
    table = make_table(row_count + 2000, categories, numeric_count, noise=noise)
    train, test = table[:row_count], table[row_count:]
    model = gradfit.fit(train, "y")
    assert model.info["shrinkage"]
    assert model.score(test)["r2"] > compute_best_reference_r2(train, test, "y") - 0.02


@pytest.mark.parametrize(
    ("name", "target", "read_options"),
    [
        ("california_housing.csv", "median_house_value", {}),
        ("winequality-red.csv", "quality", {"sep": ";"}),
        ("boston_house_prices.csv", "MEDV", {"skiprows": 1}),
        ("zh_beijing_flats_gbk.csv", "价格(万元)", {"encoding": "gbk"}),
    ],
)
def test_held_out_r2_matches_best_reference_on_public_table(
    repository_root, name, target, read_options
):
    path = repository_root.parent / "shared/data/tables" / name
    if not path.exists():
        pytest.skip("the third-party tables are absent")
    table = pd.read_csv(path, **read_options).sample(frac=1, random_state=0)
    train, test = table[len(table) // 5 :], table[: len(table) // 5]
    r2 = gradfit.fit(train, target).score(test)["r2"]
    assert r2 > compute_best_reference_r2(train, test, target) - 0.02


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie", "huber"])
@pytest.mark.parametrize("deviation", [0, 1])
def test_other_losses_match_best_penalty_on_held_out_rows(loss, deviation):
    table = make_table(6000, [(400, deviation), (100, deviation)], loss=loss)
    train, test = table[:1500], table[1500:]

    def compute_error(**options):
        scores = gradfit.fit(train, "y", loss=loss, **options).score(test)
        return scores["mae" if loss == "huber" else "deviance"]

    best_error = min(compute_error(l2=alpha / len(train)) for alpha in (0.3, 1, 3, 10, 100))
    assert compute_error() < 1.02 * best_error


@pytest.mark.parametrize("level_count", [40, 600])
def test_strength_is_variance_ratio_of_random_intercept(level_count):
    table = make_table(4 * level_count, [(level_count, 0.7)])
    mixed = smf.mixedlm("y ~ x0 + x1", table, groups="c0").fit(reml=True)
    model = gradfit.fit(table, "y")
    expected_l2 = 2 * mixed.scale / mixed.cov_re.iloc[0, 0] / len(table)
    assert model.info["shrinkage"][0]["column"] == "c0"
    assert model.info["shrinkage"][0]["l2"] == pytest.approx(expected_l2, rel=0.1)
    assert model.coefficients["x0"] == pytest.approx(mixed.params["x0"], abs=2e-3)


def test_coefficients_are_optimum_under_stored_strengths(tmp_path):
    table = make_table(500, [(100, 1), (60, 0.3)])
    table["w"] = np.random.default_rng(1).uniform(0.5, 2, len(table))
    gradfit.fit(table, "y", weight="w").save(tmp_path / "model.json")
    model = gradfit.load(tmp_path / "model.json")
    strengths = {group["column"]: group["l2"] for group in model.info["shrinkage"]}
    assert f"{strengths['c0']:g} for 'c0'" in model.summary()
    assert json.loads((tmp_path / "model.json").read_text())["version"] == 5

    design = pd.get_dummies(table.drop(columns=["y", "w"]), prefix_sep="=", dtype=float)
    weights = table["w"].to_numpy() / table["w"].sum()
    X = design.to_numpy() - weights @ design.to_numpy()
    penalties = [
        strengths[name.split("=")[0]] if "=" in name else strengths[None] * variance
        for name, variance in zip(design, weights @ X**2, strict=True)
    ]
    expected = np.linalg.solve(
        2 * (X.T * weights) @ X + np.diag(penalties), 2 * (X.T * weights) @ table["y"]
    )
    assert_allclose([model.coefficients[name] for name in design], expected, atol=1e-4)


@pytest.mark.parametrize("loss", ["squared", "huber"])
@pytest.mark.parametrize(("row_count", "level_count"), [(200, 20), (2000, 600)])
@pytest.mark.parametrize("extra_columns", [[], ["x0"]])
def test_difference_of_correlated_columns_is_kept(loss, row_count, level_count, extra_columns):
    table = make_table(row_count, [(level_count, 1)])
    rng = np.random.default_rng(1)
    table["start"] = rng.uniform(0, 1e5, row_count)
    table["end"] = table["start"] + rng.uniform(1, 60, row_count)
    table["y"] += table["end"] - table["start"]
    model = gradfit.fit(table, "y", loss=loss, features=["start", "end", "c0", *extra_columns])
    assert model.coefficients["end"] == pytest.approx(1, abs=0.02)


def test_category_with_large_effects_does_not_reduce_shrinkage_of_another():
    model = gradfit.fit(make_table(1000, [(30, 1000), (300, 0)]), "y")
    assert model.info["shrinkage"][1]["effective_parameters"] < 60


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie"])
def test_levels_absorb_large_mean_without_intercept(loss):
    table = make_table(300, [(40, 1)], loss="gamma")
    table["y"] *= 1e5
    model = gradfit.fit(table, "y", loss=loss, intercept=False)
    assert model.intercept == 0
    assert_allclose(model.predict(table), gradfit.fit(table, "y", loss=loss).predict(table))


def test_huber_with_tiny_epsilon_is_not_overshrunk():
    table = make_table(3000, [(100, 1)])
    table["y"] *= 1e6
    train, test = table[:500], table[500:]
    model = gradfit.fit(train, "y", loss="huber", epsilon=1.35)
    assert model.score(test)["r2"] > gradfit.fit(train, "y").score(test)["r2"] - 0.06


def test_noise_free_table_is_fitted_exactly():
    table = make_table(200, [(40, 1)], noise=0)
    assert_allclose(gradfit.fit(table, "y").predict(table), table["y"], atol=1e-7)


@pytest.mark.parametrize(
    "options", [{"l2": 0}, {"stats": True}, {"solver": "gd"}, {"solver": "sgd"}, {"l1": 0.01}]
)
def test_options_disable_shrinkage(options):
    model = gradfit.fit(make_table(200, [(40, 1)]), "y", **options)
    assert "shrinkage" not in model.info
    assert model.info["options"]["l2"] == 0


@pytest.mark.parametrize(("rare_row_count", "is_shrunk"), [(19, True), (20, False)])
def test_level_with_under_20_rows_triggers_shrinkage(rare_row_count, is_shrunk):
    table = make_table(300, [(3, 1)])
    table.loc[: rare_row_count - 1, "c0"] = "rare"
    assert ("shrinkage" in gradfit.fit(table, "y").info) == is_shrunk


@pytest.mark.parametrize(
    ("row_count", "numeric_count", "is_shrunk"), [(62, 21, True), (63, 21, False), (25, 20, False)]
)
def test_under_3_rows_per_coefficient_triggers_shrinkage(row_count, numeric_count, is_shrunk):
    model = gradfit.fit(make_table(row_count, [], numeric_count), "y")
    assert ("shrinkage" in model.info) == is_shrunk


@pytest.mark.parametrize(
    "options", [{"intercept": False}, {"standardize": False}, {"positive": True}]
)
def test_shrinkage_combines_with_model_options(options):
    table = make_table(3000, [(200, 0.3)])
    train, test = table[:500], table[500:]
    shrunk = gradfit.fit(train, "y", **options)
    assert shrunk.score(test)["mse"] < gradfit.fit(train, "y", l2=0, **options).score(test)["mse"]
