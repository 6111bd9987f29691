"""Tables with many levels, checked against dense linear algebra on their indicator columns.

GRADFIT_PROBLEMS=500 runs that many random problems instead of the default; add -s for the counts.
"""

import os
import warnings
from collections import Counter

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special

import gradfit

ROW_COUNT = 6000
MAX_RELATIVE_GAP = 1e-9


def draw_chain(rng, worker_count, firm_count):
    """Each worker has rows at two adjacent firms, so the firms are connected as a path."""
    workers = np.arange(ROW_COUNT) * worker_count // ROW_COUNT
    return [workers, workers * (firm_count - 1) // worker_count + rng.integers(2, size=ROW_COUNT)]


def draw_categories(structure, rng):
    def draw(level_count):
        return rng.integers(level_count, size=ROW_COUNT)

    first, second = draw(420), draw(60)
    return {
        "single": lambda: [first],
        "crossed": lambda: [second, first],
        "chain": lambda: draw_chain(rng, 400, 150),
        "disconnected": lambda: [first, first // 60 * 10 + draw(10)],
        "nested": lambda: [first, first // 7, first // 21, draw(5)],
        "skewed": lambda: [np.minimum(first, draw(420)), second // (1 + draw(3)), draw(2)],
        "cohorts": lambda: [first, second // 6, first + second // 6],
    }[structure]()


STRUCTURES = ["single", "crossed", "chain", "disconnected", "nested", "skewed", "cohorts"]


def make_table(structure, loss="squared", seed=0, numeric_count=2):
    rng = np.random.default_rng(seed)
    categories = draw_categories(structure, rng)
    effects = sum(rng.normal(0, 0.3, codes.max() + 1)[codes] for codes in categories)
    numbers = rng.normal(size=(numeric_count, ROW_COUNT)) + effects
    margins = effects + 0.2 * numbers.sum(axis=0)
    y = {
        "squared": lambda: margins + rng.normal(size=ROW_COUNT),
        "huber": lambda: margins + rng.standard_t(2, ROW_COUNT),
        "poisson": lambda: 1.0 + rng.poisson(np.exp(margins)),
        "gamma": lambda: rng.gamma(2, np.exp(margins) / 2),
        "logistic": lambda: 1.0 * (margins + rng.logistic(size=ROW_COUNT) > 0),
    }[loss]()
    columns = [(f"x{j}", column) for j, column in enumerate(numbers)]
    for k, codes in enumerate(categories):
        columns.insert(2 * k, (f"c{k}", pd.Categorical(codes)))
    return pd.DataFrame(dict(columns) | {"y": y})


def fit_quietly(table, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gradfit.DataWarning)
        return gradfit.fit(table, target="y", **{"standardize": False} | options)


class Reference:
    """The derivatives of the objective at the coefficients of `model`. The intercept is first."""

    def __init__(self, table, model, loss, l2=0):
        features = table.drop(columns=["y", "w"], errors="ignore")
        indicators = pd.get_dummies(features, prefix_sep="=", dtype=float)
        self.names = ["(intercept)", *indicators]
        self.X = sparse.csr_matrix(np.column_stack([np.ones(len(table)), indicators]))
        coefficients = model.coefficients
        self.theta = np.array([model.intercept, *(coefficients[name] for name in indicators)])
        self.weights = np.asarray(table.get("w", np.ones(len(table))))
        y, margins = table["y"].to_numpy(), self.X @ self.theta
        residuals = margins - y
        if loss == "squared":
            losses, self.slopes, self.curvatures = residuals**2 / 2, residuals, np.ones_like(y)
        elif loss == "huber":  # With epsilon 1. A unit curvature bounds the true one.
            losses, self.slopes = special.huber(1, residuals), residuals.clip(-1, 1)
            self.curvatures = 1.0 * (abs(residuals) <= 1) + 1e-3
        elif loss == "poisson":
            self.curvatures = np.exp(margins)
            losses, self.slopes = special.kl_div(y, self.curvatures), self.curvatures - y
        elif loss == "gamma":
            self.curvatures = y * np.exp(-margins)
            losses, self.slopes = self.curvatures - 1 - np.log(self.curvatures), 1 - self.curvatures
        else:
            means = special.expit(margins)
            losses = np.logaddexp(0, margins) - y * margins
            self.slopes, self.curvatures = means - y, means * (1 - means)
        self.penalty = l2 * self.weights.sum() * (np.arange(len(self.theta)) > 0)
        self.value = self.weights @ losses + self.penalty @ self.theta**2 / 2
        hessian = self.sum_outer_products(self.curvatures) + np.diag(self.penalty)
        scale = 1 / np.sqrt(np.diag(hessian))
        values, vectors = np.linalg.eigh(hessian * np.outer(scale, scale))
        self.rank = int((values > 1e-11).sum())
        self.null_vectors = scale[:, None] * vectors[:, : -self.rank]
        root = scale[:, None] * vectors[:, -self.rank :] / np.sqrt(values[-self.rank :])
        self.inverse = root @ root.T

    def sum_outer_products(self, factors):
        return (self.X.T @ sparse.diags(self.weights * factors) @ self.X).toarray()

    def compute_relative_gap(self):
        gradient = self.X.T @ (self.weights * self.slopes) + self.penalty * self.theta
        return gradient @ self.inverse @ gradient / 2 / self.value


def make_random_fit(seed):
    rng = np.random.default_rng(seed)
    loss = ["squared", "poisson", "logistic", "gamma", "huber"][seed % 5]
    table = make_table(STRUCTURES[seed % 7], loss, seed, rng.choice([0, 1, 3, 9]))
    options = {"loss": loss, "l2": rng.choice([0, 0, 1e-9, 1e-5, 1e-2])}
    if loss == "huber":
        options["epsilon"] = 1
    if rng.random() < 0.3:
        table["w"], options["weight"] = rng.lognormal(0, 2, ROW_COUNT), "w"
    if rng.random() < 0.3:  # The levels determine this column.
        table.insert(0, "absorbed", np.sin(table["c0"].to_numpy(float)))
    if "x0" in table and rng.random() < 0.3:
        table["x0"] = 1e3 * table["x0"] + 1e4
    return table, options


def test_converged_fits_of_random_tables_are_optimal():
    statuses = Counter()
    for seed in range(int(os.environ.get("GRADFIT_PROBLEMS", "21"))):
        table, options = make_random_fit(seed)
        try:
            model = fit_quietly(table, **options)
        except gradfit.FitError as error:
            statuses[options["loss"], options["l2"], str(error).split(":")[0]] += 1
            continue
        statuses[model.status] += 1
        # gradfit's squared loss is twice the reference's.
        l2 = options["l2"] / (2 if options["loss"] == "squared" else 1)
        gap = Reference(table, model, options["loss"], l2).compute_relative_gap()
        assert gap <= MAX_RELATIVE_GAP, seed
    print(statuses)
    assert set(statuses) <= {"converged", ("logistic", 0, "separable")}


@pytest.mark.parametrize("structure", STRUCTURES)
def test_standard_errors_and_rank_equal_those_of_indicator_columns(structure):
    table = make_table(structure)
    model = fit_quietly(table, stats=True)
    reference = Reference(table, model, "squared")
    statistics = model.statistics
    assert statistics["degrees_of_freedom"] == ROW_COUNT - reference.rank
    variance = 2 * reference.value / (ROW_COUNT - reference.rank)
    meat = reference.sum_outer_products(reference.slopes**2)

    def make_contrast(name):
        contrast = 1.0 * (np.array(reference.names) == name)
        for level in statistics["references"]:
            if level.split("=")[0] == name.split("=")[0]:
                contrast[reference.names.index(level)] = -1
        return contrast

    estimates = {estimate["feature"]: estimate for estimate in statistics["estimates"]}
    names = [name for name in reference.names[1:] if name not in statistics["references"]]
    contrasts = np.array([make_contrast(name) for name in names])
    is_identified = abs(contrasts @ reference.null_vectors).max(axis=1) < 1e-7
    assert set(estimates) - {None} == set(np.array(names)[is_identified])
    solutions = contrasts[is_identified] @ reference.inverse
    actual = [estimates[name] for name in np.array(names)[is_identified]]
    assert_allclose(
        [estimate["standard_error"] ** 2 for estimate in actual],
        variance * (solutions * contrasts[is_identified]).sum(axis=1),
        rtol=1e-6,
    )
    assert_allclose(
        [estimate["robust_standard_error"] ** 2 for estimate in actual],
        (solutions @ meat * solutions).sum(axis=1),
        rtol=1e-5,
    )


def test_numeric_terms_have_standard_errors_at_any_number_of_levels():
    rng = np.random.default_rng(0)
    workers = np.arange(60_000) // 3
    x, y = rng.normal(size=(2, len(workers))) + rng.normal(size=20_000)[workers]
    table = pd.DataFrame({"x": x, "worker": pd.Categorical(workers), "y": y})
    with pytest.warns(gradfit.DataWarning, match="the levels of 'worker'"):
        model = gradfit.fit(table, stats=True)
    x, y = (values - values.reshape(-1, 3).mean(axis=1)[workers] for values in (x, y))
    slope = x @ y / (x @ x)
    variance = np.sum((y - slope * x) ** 2) / (60_000 - 20_001) / (x @ x)
    assert_allclose(model.coefficients["x"], slope, rtol=1e-10)
    assert model.info["standard_errors"] == {"x": pytest.approx(np.sqrt(variance), rel=1e-9)}


@pytest.mark.parametrize("structure", ["disconnected", "nested", "cohorts"])
def test_collinear_levels_get_the_least_norm_solution(structure):
    table = make_table(structure)
    table.insert(0, "absorbed", np.cos(table["c0"].to_numpy(float)))
    model = fit_quietly(table, stats=True)
    reference = Reference(table, model, "squared")
    is_free = ~np.isin(reference.names, model.statistics["references"])
    X = reference.X[:, is_free][:, 1:].toarray()
    X -= X.mean(axis=0)
    expected = np.linalg.pinv(X.T @ X, 1e-12, hermitian=True) @ (X.T @ table["y"])
    assert_allclose(reference.theta[is_free][1:], expected, atol=1e-6)


def test_levels_with_only_zero_counts_have_infinite_estimates():
    table = make_table("chain", "poisson")
    is_separated = table["c0"].isin([5, 77, 300])
    table.loc[is_separated, "y"] = 0
    with pytest.raises(gradfit.FitError, match="separable"):
        fit_quietly(table, loss="poisson", l2=0)
    model = fit_quietly(table, loss="poisson", stats=True)
    infinite = {term["feature"] for term in model.statistics["infinite"]}
    assert infinite == {"c0=5", "c0=77", "c0=300"}
    expected = fit_quietly(table[~is_separated], loss="poisson", stats=True)
    assert_allclose(model.coefficients["x0"], expected.coefficients["x0"], rtol=1e-6)


def make_bridged_table(structure, seed):
    """Only row 0, whose target is 0, connects two groups of levels."""
    rng = np.random.default_rng(seed)
    if structure == "blocks":
        first = rng.integers(500, size=ROW_COUNT)
        second = first // 250 * 20 + rng.integers(20, size=ROW_COUNT)
    else:
        first = np.arange(ROW_COUNT) // 15
        second = first // 4 + rng.integers(2, size=ROW_COUNT) + (first >= 200)
    y = 1.0 + rng.poisson(2, ROW_COUNT)
    first[0], second[0], y[0] = 0, second.max(), 0
    columns = {"c0": pd.Categorical(first), "c1": pd.Categorical(second), "y": y}
    return pd.DataFrame({"x0": rng.normal(size=ROW_COUNT)} | columns)


@pytest.mark.parametrize("structure", ["blocks", "chain"])
@pytest.mark.parametrize("tol", [None, 1e-15])
def test_separated_row_between_groups_of_levels_is_detected(structure, tol):
    for seed in range(6):
        with pytest.raises(gradfit.FitError, match="separable"):
            fit_quietly(make_bridged_table(structure, seed), loss="poisson", l2=0, tol=tol)


def test_light_row_between_groups_of_levels_is_fitted():
    table = make_bridged_table("blocks", 0).assign(w=np.r_[1e-6, np.ones(ROW_COUNT - 1)])
    assert abs(fit_quietly(table, weight="w", l2=0).predict(table[:1])[0]) < 0.05


@pytest.mark.parametrize("structure", ["nested", "cohorts"])
def test_tiny_penalty_selects_the_least_norm_among_redundant_levels(structure):
    table = make_table(structure)
    noise = np.random.default_rng(1).normal(size=ROW_COUNT)
    table["x0"] = np.sin(table["c1"].to_numpy(float)) + 1e-5 * noise
    table["y"] += noise
    l2 = 1e-15
    reference = Reference(table, fit_quietly(table, l2=l2), "squared", l2 / 2)
    rows = np.vstack([reference.X.toarray(), np.diag(np.sqrt(reference.penalty))])
    targets = np.r_[table["y"], np.zeros(rows.shape[1])]
    residuals = rows @ np.linalg.lstsq(rows, targets, rcond=1e-15)[0] - targets
    assert reference.value <= (1 + MAX_RELATIVE_GAP) * residuals @ residuals / 2


@pytest.mark.parametrize("effect", [5, 5000])
def test_shrinkage_of_levels_ignores_collinearity_of_numbers(effect):
    table = make_table("crossed", numeric_count=0)
    start, duration = np.random.default_rng(1).normal(size=(2, ROW_COUNT))
    table = table.assign(start=1.6e9 + 3e7 * start, y=table["y"] + effect * duration)

    def count_level_parameters(end):
        groups = fit_quietly(table.assign(end=end), standardize=True).info["shrinkage"]
        return [group["effective_parameters"] for group in groups[:2]]

    assert_allclose(
        count_level_parameters(table["start"] + 300 * duration),
        count_level_parameters(duration),
        rtol=0.05,
    )


@pytest.mark.parametrize(("loss", "max_passes"), [("squared", 4), ("poisson", 12)])
@pytest.mark.parametrize("l2", [0, 1e-7])
def test_badly_connected_levels_take_few_passes(loss, max_passes, l2):
    assert fit_quietly(make_table("chain", loss), loss=loss, l2=l2).info["passes"] <= max_passes


@pytest.mark.parametrize("options", [{"stats": True}, {"l2": 1e-5}])
def test_result_does_not_depend_on_threads_or_storage(options):
    table = pd.concat([make_table("skewed", "poisson", seed) for seed in range(8)])
    table = table.astype(dict.fromkeys(["c0", "c1", "c2"], "category")).reset_index(drop=True)
    options = options | {"loss": "poisson"}
    model = fit_quietly(table, threads=1, **options)
    assert fit_quietly(table, threads=5, **options).coefficients == model.coefficients
    for other in (
        fit_quietly(table, memory="4MB", **options),
        fit_quietly(dd.from_pandas(table, npartitions=3), **options),
    ):
        assert other.info["passes"] < 25
        assert_allclose(other.predict(table), model.predict(table), rtol=1e-3)
        assert other.info["objective"] == pytest.approx(model.info["objective"], rel=1e-9)


def test_fit_converges_if_the_combinations_of_levels_exceed_the_memory_budget():
    rng = np.random.default_rng(0)
    codes = {name: pd.Categorical(rng.integers(4000, size=100_000)) for name in ("a", "b")}
    table = pd.DataFrame(codes | {"y": rng.normal(size=100_000)})
    streamed = fit_quietly(table, stats=True, memory="4MB")
    assert "raise" in streamed.statistics["withheld"]
    assert streamed.info["objective"] == pytest.approx(
        fit_quietly(table, l2=0).info["objective"], rel=1e-9
    )


def test_dictionary_column_equals_text_column_with_missing_cells_and_dropped_rows():
    rng = np.random.default_rng(0)
    row_count = 70_000  # Several chunks.
    names = np.array(["NA", "b", " b", "unused", "dropped", *(f"n{k}" for k in range(50))])
    keys = rng.choice([0, 1, 2, *range(5, 55)], row_count)
    y = rng.normal(size=row_count)
    keys[::1000], y[::1000] = 4, np.nan
    x = np.where(rng.random(row_count) < 0.01, np.nan, rng.normal(size=row_count))
    levels = pa.DictionaryArray.from_arrays(keys, names, mask=rng.random(row_count) < 0.01)
    table = pa.table({"x": x, "level": levels, "y": y})
    text = table.set_column(1, "level", levels.dictionary_decode())
    expected = fit_quietly(text, categorical="level")
    assert "level=dropped" not in expected.coefficients
    assert fit_quietly(table).coefficients == expected.coefficients
    batches = pa.concat_tables([table[:30_001], table[30_001:]])
    assert fit_quietly(batches).coefficients == expected.coefficients
    assert fit_quietly(table, memory="1MB").coefficients == pytest.approx(expected.coefficients)
