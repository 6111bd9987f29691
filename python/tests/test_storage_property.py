"""Memory, streaming and Dask give the same model or the same error, on seeded random tables."""

import os
import re
import subprocess
import sys
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gradfit

pytestmark = pytest.mark.filterwarnings("ignore::gradfit.DataWarning")
TABLE_COUNT = int(os.environ.get("GRADFIT_TABLES", "40"))
ROW_COUNT = 12_000  # Several segments under a budget of 1 MB.


def make_table_and_options(seed):
    """Each irregularity is confined to adjacent rows, so that only some segments contain it."""
    rng = np.random.default_rng(seed)

    def draw_bernoulli(probability=0.3):
        return rng.random() < probability

    def choose_rows(count):
        return slice(start := rng.choice([0, 5000, ROW_COUNT - count]), start + count - 1)

    x = rng.normal(20, 3, ROW_COUNT).round(3)
    codes = rng.integers(rng.choice([4, 40, 900]), size=ROW_COUNT)
    margin = (x - 20) / 6 + rng.normal(0, 0.4, 900)[codes]
    table = pd.DataFrame({"x": x, "town": [f"town {code}" for code in codes]})
    table["u"] = rng.uniform(0, 50, ROW_COUNT).round(5)
    table["v"] = rng.uniform(0, 50, ROW_COUNT).round(5)
    loss = rng.choice(["squared", "huber", "poisson", "gamma", "tweedie", "logistic", "softmax"])
    options = {"loss": "logistic" if loss == "softmax" else str(loss)}
    table["y"] = (
        {
            "poisson": lambda: rng.poisson(np.exp(margin)),
            "gamma": lambda: rng.gamma(2, np.exp(margin)) + 1e-3,
            "tweedie": lambda: rng.gamma(rng.poisson(np.exp(margin))),
            "logistic": lambda: 1 * (margin > rng.logistic(size=ROW_COUNT)),
            "softmax": lambda: np.digitize(margin + rng.logistic(size=ROW_COUNT), [-1, 1]),
        }.get(loss, lambda: 10 + margin + rng.normal(size=ROW_COUNT))()
        .round(4)
        .astype(float)
    )

    if draw_bernoulli():
        table["row_id"] = np.arange(ROW_COUNT)
    if draw_bernoulli():
        table["zip"] = rng.choice(["10115", "98101"], ROW_COUNT)
        table.loc[choose_rows(30), "zip"] = "01960"
    if draw_bernoulli():
        table["version"] = rng.choice(["1.2.10", "2.4.12"], ROW_COUNT)
    if draw_bernoulli():
        table["end"] = rng.choice(pd.date_range("2020", "2022").strftime("%F"), ROW_COUNT)
        table.loc[choose_rows(50), "end"] = "9999-12-31"
    if draw_bernoulli():
        table.loc[choose_rows(2), "x"] = -9999
    if draw_bernoulli():
        table.loc[choose_rows(5000), "u"] = np.nan
    if draw_bernoulli():
        table.loc[choose_rows(25), "town"] = "TOWN 1"
    if draw_bernoulli() and loss != "gamma":
        table.loc[choose_rows(4), ["town", "y"]] = "island", 0
    if draw_bernoulli(0.15):
        table.loc[choose_rows(3), "y"] = -9999
    if draw_bernoulli():
        options["weight"] = "w"
        table["w"] = rng.integers(4, size=ROW_COUNT)
    if loss in ("poisson", "gamma", "tweedie") and draw_bernoulli(0.5):
        options["exposure"] = "years"
        table["years"] = rng.uniform(0.5, 2, ROW_COUNT).round(3)
        table.loc[choose_rows(10), ["years", "y"]] = 0, 1 * draw_bernoulli(0.2)
    if draw_bernoulli() and codes.max() < 40:
        options["stats"] = True
    if draw_bernoulli():
        options["test_size"] = 0.2
    if loss == "logistic" and draw_bernoulli():
        options["event"] = "0"
    if draw_bernoulli(0.15):
        table.loc[ROW_COUNT] = table.sum(numeric_only=True)
        table.loc[ROW_COUNT, "town"] = "Total" if draw_bernoulli(0.5) else None
    return table, options


def call_or_describe_error(function, *arguments, **options):
    try:
        return function(*arguments, **options)
    except (ValueError, gradfit.FitError) as error:
        # The location is a line of a file, or a row of a partition.
        return re.sub(r"^[^:]*: ", "", str(error))


@pytest.mark.parametrize("seed", range(TABLE_COUNT))
def test_every_storage_gives_same_model_or_error(seed, tmp_path):
    table, options = make_table_and_options(seed)
    path = tmp_path / "table.csv"
    table.to_csv(path, index=False)
    frame = dd.from_pandas(table, npartitions=5)
    expected = call_or_describe_error(gradfit.fit, path, "y", **options)
    for source, storage in ((path, {"memory": "1MB"}), (frame, {})):
        actual = call_or_describe_error(gradfit.fit, source, "y", **options, **storage)
        if isinstance(expected, str) or isinstance(actual, str):
            assert actual == expected
            continue
        for key in ("rows", "rows_without_target", "rows_without_exposure", "incomplete_rows"):
            assert actual.info.get(key) == expected.info.get(key)
        for key in ("labels", "separating", "shrinkage"):
            assert actual.info.get(key) == expected.info.get(key)
        for key in ("name", "kind", "missing", "levels", "level_weights", "note"):
            columns = [
                [column.get(key) for column in m.info["columns"]] for m in (actual, expected)
            ]
            assert columns[0] == columns[1]
        method = "predict_proba" if options["loss"] == "logistic" else "predict"
        predictions = [getattr(model, method)(path) for model in (actual, expected)]
        assert_allclose(*predictions, rtol=1e-3, atol=1e-4)
        assert actual.info["objective"] == pytest.approx(expected.info["objective"], rel=1e-8)
        metric = "log_loss" if options["loss"] == "logistic" else "r2"
        metric = "d2" if "d2" in expected.info["train"] else metric
        scores = call_or_describe_error(actual.score, source, **storage)
        expected_scores = call_or_describe_error(expected.score, path)
        if isinstance(expected_scores, str):
            assert scores == expected_scores
        else:
            assert scores[metric] == pytest.approx(expected_scores[metric], abs=1e-5)


def test_memory_budget_of_property_test_triggers_streaming(tmp_path, capfd):
    table, _ = make_table_and_options(0)
    table[["x", "town", "u", "v", "y"]].to_csv(tmp_path / "table.csv", index=False)
    command = Path(sys.executable).with_name("gradfit")
    subprocess.run([command, "fit", tmp_path / "table.csv", "--memory", "1MB"], check=True)
    assert "streamed" in capfd.readouterr().out
