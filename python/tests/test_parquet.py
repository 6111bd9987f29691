"""Parquet directories, Hive partition columns and INT96 timestamps."""

import datetime as dt
import io
import json
import resource
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pyarrow import parquet

import gradfit


def run_command(*arguments, **options):
    return subprocess.run(
        [sys.executable, "-m", "gradfit", *arguments], capture_output=True, text=True, **options
    )


@pytest.fixture
def table():
    rng = np.random.default_rng(5)
    table = pd.DataFrame(
        {
            "region": rng.choice(np.array(["east", "São Paulo/a=b", None]), 120),
            "dose": rng.choice([1.125, 2.5, 4.0], 120),
            "x": rng.normal(size=120),
        }
    )
    noise = 0.1 * rng.normal(size=120)
    return table.assign(y=table.x + table.dose + 5 * (table.region == "east") + noise)


@pytest.fixture
def directory(table, tmp_path):
    path = tmp_path / "seed=1" / "data"
    table.to_parquet(path, partition_cols=["region", "dose"], index=False)
    for marker in ("_SUCCESS", ".part.crc"):
        (path / marker).touch()
    (path / "_temporary").mkdir()
    table.to_parquet(path / "_temporary/part.parquet")
    return path


def list_files(directory):
    return sorted(directory.glob("region=*/*/*.parquet"), key=str)


def test_partition_keys_are_columns_in_fit(table, directory):
    expected = pytest.approx(gradfit.fit(table).coefficients)
    for paths in ([directory], list_files(directory), list(directory.glob("region=*"))):
        assert gradfit.fit(paths).coefficients == expected
        assert json.loads(run_command("fit", *paths, "--json").stdout)["coefficients"] == expected


def test_partition_keys_are_columns_in_predict_and_score(table, directory, tmp_path, monkeypatch):
    model = gradfit.fit(table)
    files = list_files(directory)
    for data in (directory, files):
        assert model.score(data) == pytest.approx(model.score(table))
    assert_allclose(model.predict(directory), model.predict(files))
    assert gradfit.fit(table, test=directory).info["test"] == pytest.approx(model.score(table))

    (file,) = directory.glob("region=east/dose=2.5/*")
    expected = model.predict(table[(table.region == "east") & (table.dose == 2.5)])
    model.save(tmp_path / "model.json")
    monkeypatch.chdir(file.parent)
    assert_allclose(model.predict(file.name), expected)
    output = run_command("predict", tmp_path / "model.json", file.name).stdout
    assert_allclose(pd.read_csv(io.StringIO(output)).prediction, expected)


def test_constant_key_is_omitted_from_fit_unless_named(directory):
    (file,) = directory.glob("region=east/dose=2.5/*")
    assert list(gradfit.fit(file).coefficients) == ["x"]
    assert list(gradfit.fit(file, weight="dose", ignore="region").coefficients) == ["x"]
    output = run_command("fit", file, "--weight", "dose", "--json").stdout
    assert list(json.loads(output)["coefficients"]) == ["x"]


def test_unnamed_dask_index_is_not_a_feature(table, tmp_path):
    dd.from_pandas(table, 2).to_parquet(tmp_path, partition_on=["dose"])
    expected = pytest.approx(gradfit.fit(table).coefficients)
    assert gradfit.fit(tmp_path).coefficients == expected
    assert gradfit.fit(tmp_path, ignore="__null_dask_index__").coefficients == expected


def test_stored_column_takes_precedence_over_key(tmp_path):
    for bucket in (0, 1):
        (tmp_path / f"x={bucket}").mkdir()
        x = np.arange(5.0) + 5 * bucket
        parquet.write_table(pa.table({"x": x, "y": 2 * x}), tmp_path / f"x={bucket}/part")
    assert gradfit.fit(tmp_path).coefficients == {"x": pytest.approx(2)}


def test_schemas_of_directory_are_merged(tmp_path):
    parts = [
        {"x": [1, 2, 3], "y": [1, 2, 4]},
        {"y": [1.5, 7.0, 3.0, 2.0], "z": ["a", "b", "b", "a"], "x": [0.5, 4.0, 2.0, 1.0]},
    ]
    for index, part in enumerate(parts):
        parquet.write_table(pa.table(part), tmp_path / f"{index}.parquet")
    expected = gradfit.fit(pd.concat(map(pd.DataFrame, parts)), "y")
    assert gradfit.fit(tmp_path, "y").coefficients == expected.coefficients
    parquet.write_table(pa.table({"x": ["a"], "y": [1]}), tmp_path / "2.parquet")
    with pytest.raises(ValueError, match=r"2\.parquet: .*incompatible types"):
        gradfit.fit(tmp_path)


def test_file_count_may_exceed_descriptor_limit(tmp_path):
    for index in range(60):
        parquet.write_table(pa.table({"x": [index % 7], "y": [index]}), tmp_path / str(index))
    result = run_command(
        "fit",
        *tmp_path.iterdir(),
        "--json",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40)),
    )
    assert json.loads(result.stdout)["rows"] == 60


def test_directory_without_valid_parquet_is_rejected(tmp_path):
    with pytest.raises(ValueError, match="no data files"):
        gradfit.fit(tmp_path)
    (tmp_path / "part.csv").write_text("x,y\n1,2\n3,4\n")
    with pytest.raises(ValueError, match=r"part\.csv: cannot read it as Parquet"):
        gradfit.fit(tmp_path)
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(ValueError, match="Delta Lake"):
        gradfit.fit(tmp_path)


def test_output_cannot_replace_file_of_input_directory(directory):
    file = list_files(directory)[0]
    content = file.read_bytes()
    assert "would overwrite an input" in run_command("fit", directory, "-o", file).stderr
    assert file.read_bytes() == content


@pytest.mark.parametrize("store_schema", [True, False])
def test_int96_timestamps_keep_their_value(tmp_path, store_schema):
    times = [dt.datetime(year, 12, 31, 6, 0, 0, 250) for year in (1, 1521, 2024, 2263, 9999)]
    table = pa.table({"time": times, "y": [1, 2, 4, 3, 7]})
    path = tmp_path / "part.parquet"
    parquet.write_table(
        table, path, use_deprecated_int96_timestamps=True, store_schema=store_schema
    )
    for data in (path, tmp_path, io.BytesIO(path.read_bytes())):
        assert gradfit.fit(data).info["columns"] == gradfit.fit(table).info["columns"]
