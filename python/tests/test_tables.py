"""`gradfit.fit` on files, data frames, Arrow tables and workbooks."""

import csv
import datetime as dt
import decimal
import doctest
import io
import json
import pickle
import subprocess
import sys
import sysconfig
import warnings
from pathlib import Path

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

import gradfit

pytestmark = pytest.mark.filterwarnings("ignore:excluded as text")


def run_command(*arguments, check=True):
    program = Path(sysconfig.get_path("scripts")) / "gradfit"
    return subprocess.run([program, *arguments], capture_output=True, check=check, text=True)


@pytest.fixture
def churn_path(repository_root):
    return repository_root / "examples/churn.csv"


@pytest.fixture
def frame(churn_path):
    table = pd.read_csv(churn_path, parse_dates=["joined"])
    table["monthly fee"] = table["monthly fee"].str.lstrip("$").astype(float)
    return table


def make_batch_reader(frame):
    table = pa.Table.from_pandas(pd.concat([frame[:3], frame]), preserve_index=False).slice(3)
    return pa.RecordBatchReader.from_batches(table.schema, table.to_batches(37))


TABLE_CONVERTERS = {
    "pandas": lambda frame: frame.set_index(frame.index[::-1]),
    "pandas of objects": lambda frame: frame.astype(object),
    "pandas of categories": lambda frame: frame.astype({"plan": "category", "age": "Int8"}),
    "polars": lambda frame: pl.from_pandas(frame).cast({"joined": pl.Date, "plan": pl.Categorical}),
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "pyarrow": make_batch_reader,
    "duckdb": duckdb.from_df,
    "rows": lambda frame: frame.to_dict("records"),
    "two tables": lambda frame: [frame[:100], pl.from_pandas(frame[100:])],
    "open file": lambda frame: io.StringIO(frame.to_csv(index=False, sep=";", decimal=",")),
}


@pytest.mark.parametrize("convert", TABLE_CONVERTERS.values(), ids=TABLE_CONVERTERS)
def test_each_table_type_gives_same_model_as_csv(convert, frame, churn_path):
    model = gradfit.fit(churn_path, target="churned")
    assert gradfit.fit(convert(frame), target="churned").coefficients == model.coefficients
    assert_array_equal(model.predict_proba(convert(frame)), model.predict_proba(churn_path))


def test_model_matches_equivalent_sklearn_pipeline(frame):
    numbers = frame[["joined", "age", "monthly fee", "autopay"]].assign(
        joined=(frame.joined - pd.Timestamp(0)).dt.days, age=frame.age.fillna(frame.age.mean())
    )
    numbers = numbers.astype(float)
    levels = pd.get_dummies(frame[["plan", "region"]].fillna("none"))
    X = np.column_stack(
        [(numbers - numbers.mean()) / numbers.std(ddof=0), frame.age.isna(), levels]
    )
    expected = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, frame.churned)
    model = gradfit.fit(frame)
    assert_allclose(model.predict_proba(frame), expected.predict_proba(X), atol=1e-7)
    assert_array_equal(model.predict(frame), expected.predict(X))
    assert model.score(frame)["accuracy"] == expected.score(X, frame.churned)


def test_command_and_python_write_same_model_file(frame, churn_path, tmp_path):
    run_command("fit", churn_path, "-o", tmp_path / "command.json")
    gradfit.fit(churn_path).save(tmp_path / "python.json")
    assert (tmp_path / "python.json").read_text() == (tmp_path / "command.json").read_text()
    output_rows = csv.DictReader(
        run_command("predict", tmp_path / "python.json", churn_path).stdout.split()
    )
    model = pickle.loads(pickle.dumps(gradfit.load(tmp_path / "command.json")))
    assert [float(row["p_yes"]) for row in output_rows] == list(model.predict_proba(frame)[:, 1])
    assert model.summary() in run_command("fit", churn_path).stdout


NOON = dt.datetime(1969, 12, 31, 12, 0, 0, 250_000)
ARROW_ARRAYS = [
    *((kind, [1, None, 100], "1;;100") for kind in ("int8", "uint16", "int32", "uint64")),
    ("float32", [0.5, float("nan"), -2], "0.5;;-2"),
    ("float16", np.float16([0.5, 6e-8, -2]), "0.5;5.960464477539063e-08;-2"),
    (pa.decimal128(9, 2), [decimal.Decimal(n) for n in ("0.1", "-7.07", "3")], "0.1;-7.07;3"),
    (pa.decimal256(50, 1), [decimal.Decimal(n) for n in ("0.1", "-7", "3")], "0.1;-7;3"),
    ("bool", [True, None, False], "true;;false"),
    *(
        (kind, ["a level of many bytes", " b ", None], "a level of many bytes;b;")
        for kind in (pa.string(), pa.large_string(), pa.string_view())
    ),
    *(
        (kind, [NOON.date(), None, dt.date(2024, 2, 1)], "1969-12-31;;2024-02-01")
        for kind in ("date32", "date64")
    ),
    (
        pa.timestamp("ns"),
        [NOON, None, dt.datetime(2024, 2, 1)],
        "1969-12-31 12:00:00.25;;2024-02-01",
    ),
    (pa.timestamp("s", "Asia/Tokyo"), [0, None, 60], "1970-01-01T09:00+09;;1970-01-01 00:01"),
    ("time32[ms]", [NOON.time(), None, dt.time(1)], "12:00:00.25;;1:00"),
    ("duration[us]", [dt.timedelta(2), None, dt.timedelta(0)], "48:00;;0:00"),
]


@pytest.mark.parametrize(
    ("arrow_type", "values", "cells"), ARROW_ARRAYS, ids=[str(a[0]) for a in ARROW_ARRAYS]
)
def test_each_arrow_type_is_parsed_like_its_text(arrow_type, values, cells):
    table = pa.table({"a": pa.array(values, arrow_type), "y": [1, 2, 4]})
    text = "a,y\n" + "".join(f"{a},{y}\n" for a, y in zip(cells.split(";"), (1, 2, 4), strict=True))
    assert gradfit.fit(table).info["columns"] == gradfit.fit(io.StringIO(text)).info["columns"]


@pytest.mark.parametrize(
    "arrow_type",
    [
        pa.decimal128(38, 18),
        pa.decimal128(38, 30),
        pa.decimal128(9, -5),
        pa.decimal128(18, 2),
        pa.decimal256(76, 0),
    ],
    ids=str,
)
def test_decimal_is_rounded_like_its_text(arrow_type):
    rng = np.random.default_rng(0)
    unscaled_values = [
        int("".join(map(str, rng.integers(10, size=n)))) for n in range(1, arrow_type.precision)
    ]
    unscaled_values += [
        unscaled for unscaled in (0, 2**32, 2**53 + 1, 2**64) if unscaled < 10**arrow_type.precision
    ]
    cells = [
        f"{sign * unscaled}e{-arrow_type.scale}" for unscaled in unscaled_values for sign in (1, -1)
    ]
    table = pa.table({"a": pa.array(map(decimal.Decimal, cells), arrow_type)})
    identity = gradfit.fit({"a": [-1, 1], "y": [-1, 1]}, loss="squared", intercept=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gradfit.DataWarning)
        assert_array_equal(identity.predict(table), [float(cell) for cell in cells])


def test_null_struct_row_is_dropped():
    columns = [pa.array([0, 1, 2, 100, 4]), pa.array([9, 1, 2, -7, 4])]
    rows = pa.StructArray.from_arrays(columns, ["x", "y"], mask=pa.array(np.arange(5) == 3))
    with pytest.warns(gradfit.DataWarning, match="1 row"):
        model = gradfit.fit(pa.chunked_array([rows[1:]]))
    assert model.coefficients == {"x": pytest.approx(1)}


def test_numeric_categorical_is_category_and_labels_keep_dtype():
    table = pd.DataFrame({"code": pd.Categorical([7, 7, 9, 9]), "y": [False, False, True, True]})
    model = gradfit.fit(table)
    assert list(model.coefficients) == ["code=7", "code=9"]
    assert_array_equal(model.predict({"code": [9.0, 7.0]}), [True, False], strict=True)
    assert gradfit.fit(table.assign(y=[3, 3, 5, 5])).predict({"code": [9]}).tolist() == [5]


def test_parquet_and_workbook_give_same_model_as_csv(frame, churn_path, tmp_path):
    frame.sample(frac=1, random_state=0).sort_index().set_axis(frame.index**2).to_parquet(
        tmp_path / "table.parquet"
    )
    workbook = openpyxl.Workbook()
    sheet = workbook.create_sheet("Data")
    sheet["B2"] = "Customers"
    for row in [frame.columns, *frame.astype(object).where(frame.notna(), None).to_numpy()]:
        sheet.append([None, *row])
    workbook.save(tmp_path / "table.xlsx")
    expected = gradfit.fit(churn_path).coefficients
    for path in (tmp_path / "table.parquet", tmp_path / "table.xlsx"):
        assert gradfit.fit(path).coefficients == expected
        assert json.loads(run_command("fit", path, "--json").stdout)["coefficients"] == expected

    sheet["F9"] = "forty"
    workbook.save(tmp_path / "table.xlsx")
    with pytest.raises(ValueError, match=r"line 9, column 6 \('age'\): 'forty'"):
        gradfit.fit(tmp_path / "table.xlsx", sheet="Data")
    result = run_command("fit", tmp_path / "table.xlsx", "--sheet", "Other", check=False)
    assert result.returncode == 2
    assert "'Data'" in result.stderr
    (tmp_path / "truncated.parquet").write_bytes((tmp_path / "table.parquet").read_bytes()[:2000])
    assert (
        "cannot read it as Parquet"
        in run_command("fit", tmp_path / "truncated.parquet", check=False).stderr
    )


def test_vertically_merged_cell_applies_to_each_row(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["town", "y"], ["a", 1], [None, 2], ["b", 3]]:
        workbook.active.append(row)
    workbook.active.merge_cells("A2:A3")
    workbook.save(tmp_path / "merged.xlsx")
    assert list(gradfit.fit(tmp_path / "merged.xlsx").coefficients) == ["town=a", "town=b"]


def test_hidden_sheet_is_skipped_in_file_object():
    workbook = openpyxl.Workbook()
    for sheet, name in ((workbook.active, "old"), (workbook.create_sheet(), "new")):
        for row in [[name, "y"], [dt.timedelta(hours=-1.5), 1], [dt.timedelta(hours=30), 2]]:
            sheet.append(row)
    workbook.active = 1
    workbook.worksheets[0].sheet_state = "hidden"
    workbook.save(file := io.BytesIO())
    (column,) = gradfit.fit(io.BytesIO(file.getvalue())).info["columns"]
    assert (column["name"], column["low"], column["high"]) == ("new", -1.5, 30)


def test_single_row_may_be_dict_or_series(frame):
    model = gradfit.fit(frame)
    for row in (frame.iloc[0], frame.iloc[0].to_dict()):
        assert_array_equal(model.predict_proba(row), model.predict_proba(frame[:1]))


def test_floats_in_text_column_keep_their_value():
    table = pd.DataFrame({"a": [1.125, "n/a", 4.125], "b": ["1,5", "2,5", "1"], "y": [1, 2, 4]})
    assert gradfit.fit(table).info["columns"][0]["high"] == 4.125
    with_sentinel = {"a": np.float32([-99.9, 1, 3]), "y": [1, 2, 4]}
    assert gradfit.fit(with_sentinel, missing=-99.9).info["columns"][0]["low"] == 1


def test_energy_workbook_matches_least_squares(repository_root):
    path = repository_root.parent / "shared/data/tables/ENB2012_data.xlsx"
    if not path.exists():
        pytest.skip("the third-party tables are absent")
    model = gradfit.fit(path, target="Y1", ignore="Y2")
    assert model.info["rows"] == 768
    assert list(model.coefficients) == [f"X{j}" for j in range(1, 9)]
    table = pd.read_excel(path, engine="openpyxl").iloc[:768, :9].assign(one=1).astype(float)
    y = table.pop("Y1")
    assert_allclose(model.predict(path), table @ np.linalg.lstsq(table, y, rcond=1e-12)[0], 1e-7)


def test_data_warnings_point_to_caller(frame):
    with pytest.warns(gradfit.DataWarning, match="dropped 1 row") as fit_warnings:
        model = gradfit.fit(frame.assign(churned=frame.churned.mask(frame.index == 5)), ignore="id")
    with pytest.warns(
        gradfit.DataWarning, match="400 rows with a category unseen"
    ) as predict_warnings:
        model.predict(frame.assign(plan="gold"))
    assert {warning.filename for warning in [*fit_warnings, *predict_warnings]} == {__file__}


def test_errors_use_row_numbers_and_python_keywords(frame, repository_root):
    frame["age"] = frame.age.astype(object).mask(frame.index == 2, "old")
    with pytest.raises(ValueError, match=r"row 3, column 5 \('age'\): 'old'.*`missing`"):
        gradfit.fit(frame)
    with pytest.raises(ValueError, match="lists"):
        gradfit.fit(pa.table({"a": [[1], [2]], "y": [1, 2]}))
    with pytest.raises(TypeError, match="no option 'colour'"):
        gradfit.fit(frame, colour=1)
    with pytest.raises(TypeError, match="use an estimator"):
        gradfit.fit(np.eye(3))
    with pytest.raises(FileNotFoundError):
        gradfit.load(repository_root / "absent.json")
    with pytest.raises(gradfit.FitError, match="separable"):
        gradfit.fit(repository_root / "examples/blobs.csv", l2=0)


def test_stream_error_is_propagated():
    batch = pa.record_batch({"x": [1, 2, 3], "y": [1, 2, 4]})

    def generate_batches():
        yield batch
        raise OSError("the line went dead")

    with pytest.raises(ValueError, match="the line went dead"):
        gradfit.fit(pa.RecordBatchReader.from_batches(batch.schema, generate_batches()))


def test_fitting_file_does_not_import_sklearn(churn_path):
    script = "import sys, gradfit; gradfit.fit(sys.argv[1]); assert 'sklearn' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, churn_path], check=True, capture_output=True)


@pytest.mark.parametrize("sql_type", ["date", "timestamp"])
def test_infinite_date_is_rejected(sql_type):
    table = duckdb.sql(
        f"select if(k = 7, 'infinity', date '2024-01-01' + k::int)::{sql_type} as until, "
        "sin(k) as y from range(50) rows(k)"
    )
    with pytest.raises(ValueError, match=r"row 8.*'infinity' is infinite"):
        gradfit.fit(table)
    assert gradfit.fit(table, missing="infinity").info["columns"][0]["missing"] == 1


def test_fit_docstring_example_passes():
    examples = doctest.DocTestParser().get_doctest(gradfit.fit.__doc__, {}, "fit", None, 0)
    assert tuple(doctest.DocTestRunner().run(examples)) == (0, 3)


def test_relations_of_one_duckdb_connection_are_read_in_turn():
    connection = duckdb.connect()
    # Large enough that DuckDB streams the result, instead of buffering all of it.
    rows = "select sin(range) as x, 2 * x + cos(7 * range) as y from range({}, {})"
    first, second = (connection.sql(rows.format(k, k + 300_000)) for k in (0, 300_000))
    tables = [pa.table(first), pa.table(second)]
    model = gradfit.fit(first, test=second)
    assert model.info["test"] == gradfit.fit(tables[0], test=tables[1]).info["test"]
    assert gradfit.fit([first, second]).coefficients == gradfit.fit(tables).coefficients
    assert_array_equal(
        model.predict([second, first, second]), model.predict([*tables[::-1], tables[1]])
    )
    with pytest.raises(ValueError, match="no column") as caught:
        gradfit.fit([first, second], target="absent")
    # The traceback still refers to the sources, but their stream is closed.
    assert caught.tb is not None
    assert connection.sql("select 1").fetchall() == [(1,)]


def test_error_of_deferred_stream_propagates():
    frame = pl.LazyFrame({"x": ["a"], "y": [1]}).with_columns(pl.col("x").cast(int))
    with pytest.raises(pl.exceptions.InvalidOperationError):
        gradfit.fit(frame)
