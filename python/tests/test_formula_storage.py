"""Computed terms give the same model in memory, streamed and on Dask, and are never expanded."""

import json
import subprocess
import sys

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import lsqr

import gradfit
from gradfit import _distributed

from .formula_cases import make_new_rows, make_table

pytestmark = pytest.mark.filterwarnings("ignore:.*rank.deficient")

TABLE = make_table(12_000)
NEW_ROWS = make_new_rows(TABLE)
TABLE["partial"] = TABLE.x.where(TABLE.age > 25) ** 2
NEW_ROWS["partial"] = NEW_ROWS.x.where(NEW_ROWS.age > 25) ** 2

CASES = [
    ("y ~ x:z", {}),
    ("y ~ bs(z, df=5) * fuel + cr(x, df=4) + poly(age, 2)", {"stats": True}),
    ("y ~ bs(z, df=4):bs(age, df=4) + log(z) + cut(x, 4):sex", {"test_size": 0.25}),
    ("y ~ C(age):x + C(age):bs(z, df=4) | region^grade", {}),
    ("y ~ s(z) + s(x) + fuel", {}),
    ("y ~ partial + bs(z, df=6) + fuel:x", {"l2": "cv", "folds": 3}),
    ("y ~ bs(z, df=8) * fuel + x * age", {"l1": 0.01}),
    ("claims ~ bs(z, df=5) + fuel * x + offset(log(expo)) | region", {"loss": "poisson"}),
    ("fuel ~ bs(z, df=5) + x * sex", {"loss": "logistic"}),
]


def predict_mean(model, rows):
    return model.predict_proba(rows) if len(model.labels) else model.predict(rows)


def read_knots(model, path):
    model.save(path)
    factors = json.loads(path.read_text())["design"]["factors"]
    return [factor["knots"] for factor in factors if "knots" in factor]


@pytest.fixture(autouse=True)
def _use_serial_scheduler():
    with dask.config.set(scheduler="sync"):
        yield


@pytest.mark.parametrize(("formula", "options"), CASES, ids=str)
def test_streamed_and_dask_fits_equal_the_resident_fit(formula, options, tmp_path):
    expected = gradfit.fit(TABLE, formula=formula, **options)
    expected_knots = read_knots(expected, tmp_path / "model.json")
    assert len(expected_knots) == formula.count("s(") + formula.count("cr(") + formula.count("poly")
    for actual in (
        gradfit.fit(TABLE, formula=formula, memory="1MB", **options),
        gradfit.fit(dd.from_pandas(TABLE, npartitions=3), formula=formula, **options),
    ):
        assert actual.status == expected.status == "converged"
        assert actual.info["rows"] == expected.info["rows"]
        assert actual.info["objective"] == pytest.approx(expected.info["objective"], rel=1e-9)
        assert read_knots(actual, tmp_path / "model.json") == expected_knots
        assert_allclose(
            predict_mean(actual, NEW_ROWS), predict_mean(expected, NEW_ROWS), rtol=1e-4, atol=1e-6
        )


def test_memory_budget_triggers_streaming(tmp_path):
    TABLE.to_csv(tmp_path / "table.csv", index=False)
    arguments = ["fit", tmp_path / "table.csv", "--formula", CASES[0][0], "--memory", "1MB"]
    process = subprocess.run(
        [sys.executable, "-m", "gradfit", *arguments], capture_output=True, check=True, text=True
    )
    assert "streamed" in process.stdout


@pytest.mark.parametrize(("formula", "options"), CASES[1:4], ids=str)
def test_result_is_independent_of_thread_count_and_batch_size(formula, options):
    serial, parallel = (
        gradfit.fit(TABLE, formula=formula, threads=count, **options) for count in (1, 3)
    )
    assert serial.coefficients == parallel.coefficients
    single_rows = [serial.predict(NEW_ROWS[index : index + 1])[0] for index in range(10)]
    assert_array_equal(single_rows, serial.predict(NEW_ROWS)[:10])


def test_dask_partitions_hold_only_the_inputs(monkeypatch):
    shapes = []
    encode_partition = _distributed._encode_partition

    def record_shape(*arguments):
        arrays = encode_partition(*arguments)
        shapes.append(arrays[0].shape)
        return arrays

    monkeypatch.setattr(_distributed, "_encode_partition", record_shape)
    gradfit.fit(dd.from_pandas(TABLE, npartitions=2), formula="y ~ cr(z, df=9) + s(x) + fuel")
    assert set(shapes) == {(len(TABLE) // 2, 3)}


def test_varying_slopes_with_fixed_effects_match_sparse_least_squares():
    rng = np.random.default_rng(0)
    row_count = 30_000
    groups, firms = rng.integers(60, size=row_count), rng.integers(1500, size=row_count)
    x, z = rng.normal(size=row_count), rng.normal(100, 1, row_count)
    y = x * np.sin(groups) + z + np.cos(firms) + rng.normal(size=row_count)
    table = pd.DataFrame({"g": groups, "firm": firms, "x": x, "z": z, "y": y})
    model = gradfit.fit(table, formula="y ~ C(g):x + z | firm")
    starts = np.arange(row_count + 1)
    slopes = sparse.csr_matrix((x, groups, starts))
    effects = sparse.csr_matrix((np.ones(row_count), firms, starts))
    X = sparse.hstack([slopes, effects, z[:, None] - 100], "csr")
    assert_allclose(model.predict(table), X @ lsqr(X, y, atol=1e-14, btol=1e-14)[0], rtol=1e-7)
    assert model.info["passes"] <= 4  # The levels are eliminated, where CG would need dozens.


@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(0).normal(size=20_000),
        np.random.default_rng(0).lognormal(0, 8, 20_000),
        np.random.default_rng(0).integers(6000, size=20_000) / 7,
    ],
    ids=["normal", "heavy tail", "ties"],
)
def test_knots_are_exact_quantiles(values, tmp_path):
    table = pd.DataFrame({"x": values, "y": np.arange(len(values)) % 7.5})
    model = gradfit.fit(table, formula="y ~ bs(x, df=20, degree=1)", l2=1)
    [knots] = read_knots(model, tmp_path / "model.json")
    assert_allclose(knots, np.quantile(values, np.linspace(0, 1, 21)), rtol=1e-12)


MEASURE_PEAK_MEMORY = """
import pathlib, re, sys
import numpy as np, pandas as pd, gradfit
def read_peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
table = pd.DataFrame(np.random.default_rng(0).normal(size=(100_000, 3)), columns=list("xzy"))
table["y"] += np.sin(3 * table.x)
table.loc[::9, "z"] = np.nan
gradfit.fit(table[:1000], "y")
start = read_peak()
for options in ({}, {"memory": "4MB"}, {"l2": "cv", "folds": 2}, {"l1": 1e-4}):
    gradfit.fit(table, formula="y ~ cr(x, df=100) + z", threads=2, **options)
print(read_peak() - start)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_peak_memory_is_far_below_the_expanded_design():
    process = subprocess.run(
        [sys.executable, "-c", MEASURE_PEAK_MEMORY], capture_output=True, check=True
    )
    expanded_kilobytes = 100_000 * 100 * 8 / 1024
    assert int(process.stdout) < expanded_kilobytes / 2
