"""The options `penalty_factor` and `cv_rule`."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import gradfit

from .export_runner import run_gradfit

FACTORS = {"x0": 0, "x1": 0.25, "x2": 3, "firm": 0}
PENALTIES = [(0.03, 0), (0, 0.3), (0.02, 0.1)]


def make_table(loss="squared", row_count=600, level_counts=(6, 5), numeric_count=5, seed=0):
    """Returns correlated numeric columns, the categories `firm` and `year`, and the target `y`."""
    rng = np.random.default_rng(seed)
    codes = [rng.permutation(row_count) % count for count in level_counts]
    effects = sum(
        rng.normal(0, 0.3, count)[code] for code, count in zip(codes, level_counts, strict=True)
    )
    x = rng.normal(size=(row_count, numeric_count)) + rng.normal(size=(row_count, 1))
    x += effects[:, None]
    margin = effects + x[:, :4] @ [0.3, -0.3, 0.2, 0.1]
    table = pd.DataFrame({f"x{j}": x[:, j] * (1 + j % 5) + j for j in range(numeric_count)})
    for name, code in zip(("firm", "year"), codes, strict=False):
        table[name] = [f"{name[0]}_{chr(97 + level % 26)}{level}" for level in code]
    if loss == "softmax":
        utilities = np.outer(margin, [1, 0, -1]) + rng.gumbel(size=(row_count, 3))
        table["y"] = np.array(list("abc"))[utilities.argmax(axis=1)]
    elif loss == "logistic":
        table["y"] = (rng.random(row_count) < special.expit(margin)).astype(int)
    elif loss == "poisson":
        table["y"] = rng.poisson(np.exp(margin + 1))
    else:
        table["y"] = margin + rng.standard_t(5, row_count)
    return table


def fit_table(table, loss="squared", **options):
    if loss == "huber":
        options["epsilon"] = 1
    categories = [name for name in ("firm", "year") if name in table]
    loss = "logistic" if loss == "softmax" else loss
    return gradfit.fit(table, target="y", loss=loss, categorical=categories, **options)


def compute_kkt_violation(model, table, loss, l1, l2, factors, lower=None):
    """Returns the largest violation of an optimality condition, on standardized columns."""
    blocks, names, units, weights = [], [], [], []
    for column in table.columns.drop("y"):
        if column in ("firm", "year"):
            levels, codes = np.unique(table[column].to_numpy(str), return_inverse=True)
            blocks.append(sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes))))
            names += [f"{column}={level}" for level in levels]
            units += [1] * len(levels)
        else:
            blocks.append(sparse.csr_array(table[[column]].to_numpy()))
            names.append(column)
            units.append(table[column].std(ddof=0))
        weights += [factors.get(column, 1)] * blocks[-1].shape[1]
    x = sparse.hstack(blocks, format="csr")
    units, weights = np.array(units)[:, None], np.array(weights)[:, None]
    equations = list(model.coefficients.values()) if loss == "softmax" else [model.coefficients]
    coefficients = np.array([[equation[name] for equation in equations] for name in names])
    intercepts = list(model.intercept.values()) if loss == "softmax" else model.intercept
    margins = x @ coefficients + intercepts
    y = table[["y"]].to_numpy()
    derivatives = {
        "squared": lambda: 2 * (margins - y),
        "huber": lambda: np.clip(margins - y, -1, 1),
        "logistic": lambda: special.expit(margins) - y,
        "poisson": lambda: np.exp(margins) - y,
        "softmax": lambda: special.softmax(margins, axis=1) - (y == np.array([list("abc")])),
    }[loss]()
    scaled = coefficients * units
    gradient = x.T @ derivatives / len(y) / units + l2 * weights * scaled
    violation = np.where(
        scaled != 0,
        np.abs(gradient + l1 * weights * np.sign(scaled)),
        np.maximum(np.abs(gradient) - l1 * weights, 0),
    )
    for name, bound in (lower or {}).items():
        j = names.index(name)
        assert coefficients[j, 0] == bound
        violation[j] = np.maximum(-gradient[j] - l1 * weights[j], 0)
    return max(violation.max(), np.abs(derivatives.mean(axis=0)).max())


@pytest.mark.parametrize(("l1", "l2"), PENALTIES)
@pytest.mark.parametrize("loss", ["squared", "huber", "logistic", "poisson", "softmax"])
def test_optimum_satisfies_kkt_conditions(loss, l1, l2):
    table = make_table(loss)
    model = fit_table(table, loss, l1=l1, l2=l2, penalty_factor=FACTORS)
    assert compute_kkt_violation(model, table, loss, l1, l2, FACTORS) < 1e-6
    assert "collinear" not in model.summary()


@pytest.mark.parametrize(("l1", "l2"), PENALTIES[:2])
@pytest.mark.parametrize(
    ("loss", "unpenalized"),
    [
        ("squared", ["firm"]),
        ("squared", ["year"]),
        ("squared", ["firm", "year", "x0"]),
        ("poisson", ["firm", "year"]),
        ("huber", ["firm"]),
    ],
)
def test_large_unpenalized_categories(loss, unpenalized, l1, l2):
    table = make_table(loss, 12_000, (800, 230))
    table["firm_size"] = table.groupby("firm")["x1"].transform("mean")
    factors = dict.fromkeys(unpenalized, 0)
    model = fit_table(table, loss, l1=l1 / 10, l2=l2 / 10, penalty_factor=factors)
    assert compute_kkt_violation(model, table, loss, l1 / 10, l2 / 10, factors) < 1e-6


@pytest.mark.parametrize(("l1", "l2"), PENALTIES)
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_more_features_than_rows(loss, l1, l2):
    table = make_table(loss, 150, (3,), numeric_count=400)
    model = fit_table(table, loss, l1=l1, l2=l2, penalty_factor=FACTORS, tol=1e-13)
    assert compute_kkt_violation(model, table, loss, l1, l2, FACTORS) < 1e-6


@pytest.mark.parametrize(("l1", "l2"), PENALTIES)
@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_bounds(loss, l1, l2):
    table, lower = make_table(loss), {"x0": 0.5, "x1": 0}
    model = fit_table(table, loss, l1=l1, l2=l2, penalty_factor=FACTORS, lower=lower)
    assert compute_kkt_violation(model, table, loss, l1, l2, FACTORS, lower) < 1e-6


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_duplicate_unpenalized_columns_do_not_change_predictions(penalty):
    table = make_table()
    expected = fit_table(table, penalty_factor={"x0": 0}, **{penalty: 0.1}).predict(table)
    table["copy"] = 2 * table["x0"] + 1
    model = fit_table(table, penalty_factor={"x0": 0, "copy": 0}, **{penalty: 0.1})
    np.testing.assert_allclose(model.predict(table), expected, atol=1e-8)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_all_factors_zero_give_the_unpenalized_fit(penalty):
    table = make_table()
    factors = dict.fromkeys(table.columns.drop("y"), 0)
    model = fit_table(table, penalty_factor=factors, **{penalty: 0.1})
    assert model.coefficients == pytest.approx(fit_table(table, l2=0).coefficients, abs=1e-10)


@pytest.mark.parametrize(("l1", "l2"), PENALTIES)
@pytest.mark.parametrize("level_count", [6, 600])
def test_absorbed_terms_are_partialled_out(level_count, l1, l2):
    table = make_table(row_count=6000, level_counts=(level_count,))
    options = {"l1": l1, "l2": l2, "standardize": False}
    model = gradfit.fit(table, formula="y ~ x0 + x1 | firm", **options)
    columns = ["x0", "x1", "y"]
    within = table[columns] - table.groupby("firm")[columns].transform("mean")
    expected = gradfit.fit(within, **options)
    np.testing.assert_allclose(
        table["y"] - model.predict(table), within["y"] - expected.predict(within), atol=1e-7
    )
    with pytest.raises(ValueError, match="never penalized"):
        gradfit.fit(table, formula="y ~ x0 | firm", penalty_factor={"firm": 1}, **options)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("bs(x0,df=4)", {"bs(x0, df=4)"}),
        ("x1", {"log(x1 + 50)", "x1:x2"}),
        ("x2", {"x2"}),
    ],
)
def test_a_name_is_a_term_or_else_a_column(name, expected):
    formula = "y ~ bs(x0, df=4) + log(x1 + 50) + x2 + x1:x2"
    model = gradfit.fit(make_table(), formula=formula, l1=100, penalty_factor={name: 0})
    assert {key.split("[")[0] for key, value in model.coefficients.items() if value} == expected


def test_default_logistic_penalty():
    table = make_table("logistic")
    model = fit_table(table, "logistic", penalty_factor=FACTORS)
    assert compute_kkt_violation(model, table, "logistic", 0, 1 / len(table), FACTORS) < 1e-7


@pytest.mark.parametrize(("l1", "l2"), PENALTIES)
def test_gradient_descent(l1, l2):
    table, factors = make_table(level_counts=(2,)).drop(columns="firm"), {"x0": 0, "x2": 3}
    options = {"l1": l1, "l2": l2, "penalty_factor": factors}
    model = fit_table(table, solver="gd", steps=1000, **options)
    assert compute_kkt_violation(model, table, "squared", l1, l2, factors) < 1e-6
    stochastic = fit_table(table, solver="sgd", **options)
    assert stochastic.coefficients == pytest.approx(model.coefficients, abs=0.01)


@pytest.mark.parametrize(
    "options", [{}, {"l1": 0.01}, {"l2": 1}, {"l1": "cv"}, {"stats": True, "l2": 1}]
)
@pytest.mark.filterwarnings("ignore:statistics omitted")
def test_separation_by_an_unpenalized_feature_is_reported(options):
    table = make_table("logistic")
    table["leak"] = table["y"] * (np.arange(len(table)) < 20)
    with pytest.raises(gradfit.FitError, match=r"separable.*'leak' separates.*penalty_factor"):
        fit_table(table, "logistic", penalty_factor={"leak": 0, "x0": 0}, **options)
    assert fit_table(table, "logistic", penalty_factor={"x0": 0}, **options).status == "converged"


def get_cross_validation(model, tmp_path):
    model.save(tmp_path / "model.json")
    return json.loads((tmp_path / "model.json").read_text())["cross_validation"]


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize(
    ("loss", "row_count", "level_count"),
    [("squared", 600, 6), ("logistic", 600, 6), ("squared", 6000, 600)],
)
def test_cross_validation(loss, row_count, level_count, penalty, tmp_path):
    table = make_table(loss, row_count, (level_count,))
    model = fit_table(table, loss, penalty_factor=FACTORS, **{penalty: "cv"})
    results = get_cross_validation(model, tmp_path)
    chosen = results["candidates"][results["chosen"]]
    assert "did not converge" not in model.summary()
    assert compute_kkt_violation(model, table, loss, chosen["l1"], chosen["l2"], FACTORS) < 1e-6
    # At its weakest penalty, a path has the held-out loss of the unpenalized model.
    plain = get_cross_validation(fit_table(table, loss, l2="cv"), tmp_path)
    assert results["candidates"][-1]["loss"] == pytest.approx(plain["candidates"][-1]["loss"], 1e-3)


def test_l1_path_starts_where_the_first_penalized_feature_enters(tmp_path):
    table, factors = make_table(), FACTORS | {"x1": 0.01}
    results = get_cross_validation(fit_table(table, l1="cv", penalty_factor=factors), tmp_path)
    first, second = (
        fit_table(table, l1=candidate["l1"], penalty_factor=factors).coefficients
        for candidate in results["candidates"][:2]
    )
    assert [name for name in first if first[name] != 0 and not name.startswith("firm")] == ["x0"]
    assert second["x1"] != 0


def test_a_level_that_separates_only_in_a_fold_does_not_decide_the_penalty():
    table = make_table("logistic", 2000)
    expected = fit_table(table, "logistic", l1="cv", penalty_factor={"firm": 0}).coefficients
    table.loc[table.groupby("y").head(1).index, "firm"] = "rare"
    model = fit_table(table, "logistic", l1="cv", penalty_factor={"firm": 0})
    assert "did not converge" not in model.summary()
    assert model.coefficients["x0"] == pytest.approx(expected["x0"], rel=0.1)


@pytest.mark.parametrize("options", [{"l1": "cv"}, {"l2": "cv"}, {"l1": "cv", "l2": "cv"}])
def test_one_standard_error_rule(options, tmp_path):
    table = make_table()
    best_index = get_cross_validation(fit_table(table, **options), tmp_path)["chosen"]
    model = fit_table(table, cv_rule="1se", report=tmp_path / "report.html", **options)
    results = get_cross_validation(model, tmp_path)
    best = results["candidates"][best_index]
    expected = next(
        candidate
        for candidate in results["candidates"]
        if candidate["path"] == best["path"] and candidate["loss"] <= best["loss"] + best["error"]
    )
    assert results["candidates"][results["chosen"]] == expected != best
    assert compute_kkt_violation(model, table, "squared", expected["l1"], expected["l2"], {}) < 1e-6
    assert "strongest within one standard error" in gradfit.load(tmp_path / "model.json").summary()
    assert "strongest within one standard error" in (tmp_path / "report.html").read_text()


def test_factor_zero_makes_a_shrunk_category_a_fixed_effect():
    table = make_table(level_counts=(100, 60))
    model = fit_table(table, penalty_factor={"firm": 0, "x0": 0})
    residuals = table["y"] - model.predict(table)
    assert residuals.groupby(table["firm"]).mean().abs().max() < 1e-3
    assert residuals.groupby(table["year"]).mean().abs().max() > 0.1
    with pytest.raises(ValueError, match=r"the factor 2, because.*l2"):
        fit_table(table, penalty_factor={"firm": 2})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty_factor": "x0=0"}, "no effect without a penalty; add `l1` or `l2`"),
        ({"penalty_factor": "x0=-1", "l1": 1}, "0 or more, as in age=0, not 'x0=-1'"),
        ({"penalty_factor": {"x0": np.nan}, "l1": 1}, "not 'x0=nan'"),
        ({"penalty_factor": {"x0": np.inf}, "l1": 1}, "not 'x0=inf'"),
        ({"penalty_factor": "x0=1e200", "l1": 1}, "a factor from"),
        ({"penalty_factor": "2", "l1": 1}, "NAME=NUMBER"),
        ({"penalty_factor": "age=0", "l1": 1}, "there is no feature 'age'"),
        ({"cv_rule": "1se", "l1": 1}, "`cv_rule` has no effect alone"),
    ],
)
def test_invalid_options(options, message):
    with pytest.raises(ValueError, match=message):
        fit_table(make_table(), **options)


def test_command_keeps_commas_inside_parentheses(tmp_path):
    table = make_table().rename(columns={"x0": "price (a, b=1)"})
    table.to_csv(tmp_path / "table.csv", index=False)
    factors = "price (a,b=1)=0,,firm=f_a0=2"
    path = tmp_path / "model.json"
    run_gradfit("fit", tmp_path / "table.csv", "--l1", 0.1, "--penalty-factor", factors, "-o", path)
    expected = fit_table(table, l1=0.1, penalty_factor=["price (a, b=1)=0", "firm=f_a0=2"])
    assert gradfit.load(path).coefficients == pytest.approx(expected.coefficients, abs=1e-9)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_every_storage_gives_the_same_model(penalty, tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    table = make_table("poisson", 15_000, (400, 5))
    options = {"loss": "poisson", penalty: 0.01, "penalty_factor": FACTORS, "tol": 1e-13}
    expected = gradfit.fit(table, **options).coefficients
    table.to_csv(tmp_path / "table.csv", index=False)
    for model in (
        gradfit.fit(tmp_path / "table.csv", memory="1MB", **options),
        gradfit.fit(dd.from_pandas(table, 2), **options),
        gradfit.TableRegressor(**options).fit(table.drop(columns="y"), table["y"]).model_,
    ):
        assert model.coefficients == pytest.approx(expected, abs=1e-5)
