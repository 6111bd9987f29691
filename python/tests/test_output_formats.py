"""`predict` and `generate` write the format that the name of their output file implies."""

import datetime as dt
import gzip
import os
import resource
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pyarrow import csv, feather, parquet

import gradfit


def run_command(*arguments, check=True, **options):
    return subprocess.run(
        [sys.executable, "-m", "gradfit", *arguments], capture_output=True, check=check, **options
    )


@pytest.fixture(autouse=True)
def _change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_model(labels):
    targets = [labels[k % 7 % len(labels)] for k in range(70)]
    model = gradfit.fit({"x": [k % 7 + k % 3 for k in range(70)], "y": targets}, loss="logistic")
    model.save("model.json")
    return model


@pytest.mark.parametrize(
    ("labels", "label_type", "name", "read_table"),
    [
        (["=no", "yes"], pa.string(), "out.parquet", parquet.read_table),
        ([False, True], pa.bool_(), "OUT.PQ", parquet.read_table),
        ([3, 10, 200], pa.int64(), "out.feather", feather.read_table),
    ],
)
def test_binary_output_has_typed_labels_and_exact_text(labels, label_type, name, read_table):
    model = save_model(labels)
    Path("new.csv").write_text('id,x\n007,0\n"=1+1, é",4\n,8\n', "utf-8")
    run_command("predict", "model.json", "new.csv", "--keep", "id", "-o", name)
    table = read_table(name)
    assert table.column_names == ["id", "prediction", *(f"p_{x}" for x in model._model.labels)]
    assert table["id"].to_pylist() == ["007", "=1+1, é", None]
    assert table["prediction"].type == label_type
    assert table["prediction"].to_pylist() == model.predict("new.csv").tolist()
    assert_array_equal(np.column_stack(table.columns[2:]), model.predict_proba("new.csv"))


def test_kept_parquet_columns_keep_their_types():
    save_model(["a", "b"])
    instant = dt.datetime(2024, 3, 31, 1, 30, 5, 120000)
    columns = {
        "id": pa.array([2**63 - 1, None, -7]),
        "small": pa.array([255, 0, None], pa.uint8()),
        "x": pa.array([0.1 + 0.2, 1e-300, 3.0]),
        "ratio": pa.array([0.1, None, 1e30], pa.float32()),
        "flag": pa.array([True, None, False]),
        "day": pa.array([dt.date(1969, 12, 31), None, dt.date(9999, 12, 31)]),
        "local": pa.array([instant, None, dt.datetime(2024, 1, 1)], pa.timestamp("ms")),
        "zoned": pa.array([1711848605123456789, 0, None], pa.timestamp("ns", "Europe/Oslo")),
        "code": pa.array(["007", "NA", None]),
        "key": pa.array([Decimal(2**53 + 1), Decimal(-(10**38) + 1), 0], pa.decimal128(38, 0)),
        "amount": pa.array([Decimal("19.90"), Decimal("-0.01"), None], pa.decimal128(9, 2)),
        "wide": pa.array([Decimal(2**200), Decimal(-(2**64)), 100], pa.decimal256(76, 5)),
    }
    parquet.write_table(pa.table(columns), "new.parquet")
    run_command("predict", "model.json", "new.parquet", "--keep", ",".join(columns), "-o", "o.pq")
    assert parquet.read_table("o.pq", columns=list(columns)).equals(pa.table(columns))


def test_streamed_predictions_form_row_groups_in_order():
    gradfit.fit({"x": [0, 1, 2, 4], "y": [1, 3, 4, 9]}).save("model.json")
    row_count = 700_000
    table = pa.table({"id": np.arange(row_count), "x": np.arange(row_count) % 1000 / 250})
    parquet.write_table(table, "new.parquet")
    options = ["--keep", "id", "--memory", "8MB", "--threads", "3"]
    run_command("predict", "model.json", "new.parquet", *options, "-o", "out.parquet")
    assert parquet.read_metadata("out.parquet").num_row_groups == 2
    output = parquet.read_table("out.parquet")
    assert output["id"].equals(table["id"])
    assert_array_equal(output["prediction"], gradfit.load("model.json").predict(table))


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


@pytest.mark.parametrize(
    ("text", "prepare_process", "message"),
    [
        ("x,prediction\n1,2\n", None, b"has its own column 'prediction'"),
        ("x,id\n1,2\n", limit_file_size, b"free some disk space"),
    ],
)
def test_failure_leaves_existing_parquet_file_unchanged(text, prepare_process, message):
    save_model(["a", "b"])
    Path("new.csv").write_text(text)
    Path("out.parquet").write_text("before")
    arguments = ["model.json", "new.csv", "--keep", text.split()[0], "-o", "out.parquet"]
    result = run_command("predict", *arguments, check=False, preexec_fn=prepare_process)
    assert (result.returncode, result.stderr.count(b"\n")) == (2, 1)
    assert message in result.stderr
    assert Path("out.parquet").read_text() == "before"
    assert sorted(os.listdir()) == ["model.json", "new.csv", "out.parquet"]


def test_generate_writes_same_table_in_each_format():
    arguments = ["generate", "logistic", "--rows", "8000"]
    for name in ("a.csv", "a.tsv.gz", "a.parquet"):
        run_command(*arguments, "-o", name)
    text = Path("a.csv").read_bytes()
    assert gzip.decompress(Path("a.tsv.gz").read_bytes()) == text.replace(b",", b"\t")
    assert parquet.read_table("a.parquet").equals(csv.read_csv("a.csv"))
