"""A table that exceeds `--memory` gives the same results as in memory."""

import gzip
import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file

import gradfit

COMMAND = Path(sys.executable).with_name("gradfit")
ROW_COUNT = 60_000
TARGETS = ["label", "kind", "count", "amount"]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    a, b = rng.normal(1000, 30, ROW_COUNT).round(2), rng.normal(size=ROW_COUNT).round(4)
    town = rng.choice(["Ayr", "Bath", "Cork", "Derry"], ROW_COUNT)
    margin = (a - 1000) / 60 + b / 2 + (town == "Cork") / 2
    table = pd.DataFrame(
        {
            "a": a,
            "b": np.where(rng.random(ROW_COUNT) < 0.02, np.nan, b),
            "town": town,
            "day": rng.choice(pd.date_range("2020", "2022").strftime("%d/%m/%Y"), ROW_COUNT),
            "price": [f"${price:,.2f}" for price in rng.uniform(0, 3000, ROW_COUNT)],
            "label": np.where(margin > rng.logistic(size=ROW_COUNT), "yes", "no"),
            "kind": rng.choice(["p", "q", "r"], ROW_COUNT),
            "count": rng.poisson(np.exp(margin)),
            "amount": rng.gamma(2, np.exp(margin)).round(5) + 0.01,
        }
    ).sort_values("label", ignore_index=True)
    table.loc[ROW_COUNT - 900 :: 3, "town"] = "Zetland"
    table.loc[ROW_COUNT - 900 :: 6, "label"] = "no"
    return table


@pytest.fixture(scope="module")
def path(table, tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "table.csv"
    table.to_csv(path, index=False)
    return path


def fit_target(data, target="label", **options):
    return gradfit.fit(data, target, ignore=[t for t in TARGETS if t != target], **options)


def assert_same_fit(streamed, in_memory):
    assert streamed.status == in_memory.status == "converged"
    assert list(streamed.coefficients) == list(in_memory.coefficients)
    assert streamed.info["rows"] == in_memory.info["rows"]
    assert streamed.info["objective"] == pytest.approx(in_memory.info["objective"], rel=1e-9)
    return streamed, in_memory


def run_command(*arguments, **settings):
    return subprocess.run([COMMAND, *arguments], capture_output=True, check=False, **settings)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("label", {}),
        ("label", {"l1": 0.003}),
        ("label", {"l2": "cv"}),
        ("label", {"test_size": 0.2, "seed": 3}),
        ("kind", {}),
        ("amount", {}),
        ("amount", {"positive": True}),
        ("amount", {"l1": "cv"}),
        ("amount", {"loss": "huber"}),
        ("amount", {"loss": "gamma", "weight": "a"}),
        ("count", {"loss": "poisson", "exposure": "a"}),
        ("count", {"loss": "tweedie"}),
    ],
    ids=str,
)
def test_streamed_fit_matches_in_memory_for_each_loss_and_split(path, target, options):
    streamed, in_memory = (
        fit_target(path, target, memory=budget, **options) for budget in ("2MB", "1GB")
    )
    assert_same_fit(streamed, in_memory)


def test_streamed_standard_errors_match_in_memory(path):
    models = assert_same_fit(
        *(fit_target(path, stats=True, memory=budget) for budget in ("2MB", "1GB"))
    )
    streamed, in_memory = (
        [estimate["standard_error"] for estimate in model.statistics["estimates"]]
        for model in models
    )
    assert_allclose(streamed, in_memory, rtol=1e-5)


@pytest.mark.parametrize("source_type", ["gzip", "parquet", "arrow", "frame", "files"])
def test_each_source_type_can_be_streamed(table, path, tmp_path, source_type):
    data = tmp_path / "table"
    if source_type == "gzip":
        data.write_bytes(gzip.compress(path.read_bytes(), 1))
    elif source_type == "parquet":
        table.to_parquet(data, row_group_size=7000)
    elif source_type == "files":
        data = [tmp_path / "first.csv", tmp_path / "second.csv"]
        table[:25_000].to_csv(data[0], index=False)
        table[25_000:].to_csv(data[1], index=False)
    else:
        data = table if source_type == "frame" else pa.Table.from_pandas(table).to_reader(5000)
    assert_same_fit(fit_target(data, memory="2MB"), fit_target(path))


def test_libsvm_file_can_be_streamed(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(ROW_COUNT, 40)).round(3) * (rng.random((ROW_COUNT, 40)) < 0.2)
    y = X.sum(axis=1) > 3 * rng.logistic(size=ROW_COUNT)
    dump_svmlight_file(X[y.argsort()], np.sort(y), str(tmp_path / "rows"))
    assert_same_fit(*(gradfit.fit(tmp_path / "rows", memory=budget) for budget in ("2MB", "1GB")))


def test_hessian_spilled_to_disk_matches_in_memory():
    X = np.random.default_rng(0).normal(size=(3000, 401))
    table = {f"x{j}": column for j, column in enumerate(X.T)}
    models = assert_same_fit(
        *(gradfit.fit(table, stats=True, memory=budget) for budget in ("6MB", "1GB"))
    )
    assert_allclose(*(list(model.info["standard_errors"].values()) for model in models))


def test_streamed_sgd_on_sorted_rows_is_close_to_in_memory(path):
    min_log_loss = fit_target(path).score(path)["log_loss"]
    streamed, in_memory = (
        fit_target(path, solver="sgd", max_iter=5, memory=budget).score(path)["log_loss"]
        - min_log_loss
        for budget in ("2MB", "1GB")
    )
    assert streamed < 2 * in_memory + 1e-3


def test_stdin_fit_predict_and_score_can_be_streamed(path, tmp_path):
    model_path = tmp_path / "model.json"
    arguments = [
        "fit",
        "-",
        "--target",
        "label",
        "--ignore",
        "kind",
        "--memory",
        "2MB",
        "-o",
        model_path,
    ]
    assert run_command(*arguments, input=path.read_bytes()).returncode == 0
    streamed, in_memory = (
        run_command("predict", model_path, path, "--memory", budget) for budget in ("2MB", "1GB")
    )
    assert streamed.stdout == in_memory.stdout
    assert streamed.stdout.count(b"\n") == ROW_COUNT + 1
    streamed, in_memory = (
        json.loads(run_command("score", model_path, path, "--json", "--memory", budget).stdout)
        for budget in ("2MB", "1GB")
    )
    assert streamed.pop("confusion") == in_memory.pop("confusion")
    assert streamed == pytest.approx(in_memory, abs=1e-5)


def test_error_in_last_batch_includes_line_number(path, tmp_path):
    (tmp_path / "bad.csv").write_bytes(path.read_bytes() + b"1,2,3\n")
    with pytest.raises(ValueError, match=f"line {ROW_COUNT + 2}"):
        fit_target(tmp_path / "bad.csv", memory="2MB")


def test_temporary_file_write_failure_is_reported(path, tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    result = run_command(
        *("fit", path, "--memory", "2MB", "-o", tmp_path / "model.json"),
        preexec_fn=limit_file_size,
        env=os.environ | {"TMPDIR": str(tmp_path)},
    )
    assert result.returncode != 0
    assert b"TMPDIR" in result.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("event", ["change", "kill"])
def test_changed_input_or_killed_process_leaves_no_files(path, tmp_path, event):
    data, cache = tmp_path / "table.csv", tmp_path / "cache"
    data.write_bytes(path.read_bytes())
    cache.mkdir()
    # The command blocks on its second source, with the first in a temporary file in `cache`.
    with subprocess.Popen(
        [COMMAND, "fit", data, "-", "--memory", "2MB", "-o", cache / "model.json"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(cache)},
    ) as process:
        descriptors = Path(f"/proc/{process.pid}/fd")
        while not any(
            str(cache) in os.path.realpath(descriptor) for descriptor in descriptors.iterdir()
        ):
            assert process.poll() is None
            time.sleep(0.01)
        if event == "kill":
            process.kill()
        else:
            data.write_bytes(path.read_bytes() * 2)
            assert b"changed while it was in use" in process.communicate(path.read_bytes())[1]
    assert process.returncode != 0
    assert not list(cache.iterdir())
