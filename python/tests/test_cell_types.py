"""Python objects and workbook cells are parsed like the equivalent CSV cells."""

import datetime as dt
import io
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import gradfit

DAY = dt.date(2024, 1, 1)
EVENING = dt.datetime(2024, 1, 2, 18)
MIXED_CELLS = {
    "date and datetime": {DAY: "2024-01-01", EVENING: "2024-01-02 18:00"},
    "date and Timestamp": {DAY: "2024-01-01", pd.Timestamp(EVENING): "2024-01-02 18:00"},
    "date and zoned datetime": {
        DAY: "2024-01-01",
        EVENING.replace(tzinfo=dt.timezone(dt.timedelta(hours=9))): "2024-01-02 09:00",
    },
    "date and datetime64": {DAY: "2024-01-01", np.datetime64(EVENING): "2024-01-02 18:00"},
    "datetime64 units": {
        np.datetime64(DAY): "2024-01-01",
        np.datetime64(EVENING): "2024-01-02 18:00",
    },
    "timedelta64 units": {np.timedelta64(3, "h"): "3:00", np.timedelta64(90, "s"): "0:01:30"},
    "timedelta and Timedelta": {dt.timedelta(hours=-1.5): "-1:30", pd.Timedelta(hours=50): "50:00"},
    "int and float16": {3: "3", np.float16(0.5): "0.5"},
    "int and Decimal": {3: "3", Decimal("0.25"): "0.25"},
}
CONTAINERS = {
    "list": list,
    "iterator": iter,
    "object array": lambda cells: np.array(cells, object),
    "object series": lambda cells: pd.Series(cells, dtype=object),
}


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
@pytest.mark.parametrize("cells", MIXED_CELLS.values(), ids=MIXED_CELLS)
def test_mixed_objects_keep_their_values_in_either_order(cells, container):
    for first, second in (cells, reversed(cells)):
        text = f"a,y\nNA,1\n{cells[first]},2\n{cells[second]},4\n"
        actual = gradfit.fit({"a": container([None, first, second]), "y": [1, 2, 4]})
        assert actual.info["columns"] == gradfit.fit(io.StringIO(text)).info["columns"]


@pytest.mark.parametrize("first_cell", [DAY, EVENING, dt.time(3), dt.timedelta(hours=3)], ids=repr)
def test_number_is_not_cast_to_temporal_type_of_first_cell(first_cell):
    model = gradfit.fit({"a": [first_cell] * 3, "x": [0, 1, 2], "y": [1, 2, 4]})
    with pytest.raises(ValueError, match=r"row 2.*'-999'"):
        model.predict({"a": [first_cell, -999], "x": [0, 0]})
    model_with_sentinel = gradfit.fit(
        {"a": [first_cell, -999, first_cell], "y": [1, 2, 4]}, missing=-999
    )
    assert model_with_sentinel.info["columns"][0]["missing"] == 1


def test_categories_keep_time_of_day():
    levels = pd.Index([EVENING.date(), EVENING], dtype=object)
    table = pd.DataFrame({"a": pd.Categorical.from_codes([0, 1, 0, 1], levels), "y": [1, 5, 2, 6]})
    assert gradfit.fit(table).predict(table) == pytest.approx([1.5, 5.5, 1.5, 5.5])


def save_workbook(rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(file := io.BytesIO())
    return io.BytesIO(file.getvalue())


def save_csv(rows):
    return io.StringIO("".join(",".join(map(str, row)) + "\n" for row in rows))


SPREADSHEET_ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]


@pytest.mark.filterwarnings("ignore::gradfit.DataWarning")
@pytest.mark.parametrize("save", [save_workbook, save_csv])
@pytest.mark.parametrize("error", SPREADSHEET_ERRORS)
def test_spreadsheet_error_is_missing_value(error, save):
    def make_rows(cell):
        rows = [[k % 5, "ab"[k % 2], k] for k in range(12)]
        return [["x", "kind", "y"], *rows, [cell, "a", 3], [2, cell, 4], [1, "b", cell]]

    expected = gradfit.fit(save_csv(make_rows("NA")))
    assert gradfit.fit(save(make_rows(error))).coefficients == expected.coefficients
    # Unlike an empty row, a row of errors has a prediction.
    assert_array_equal(
        expected.predict(save([["x", "kind"], [error, error], [1, "a"]])),
        expected.predict({"x": [None, 1], "kind": [None, "a"]}),
    )


def test_long_decimal_codes_are_distinct_levels():
    codes = pa.array([Decimal(10**18 + index % 3) for index in range(60)], pa.decimal128(38, 0))
    table = pa.table({"code": codes, "y": np.arange(60) % 3 * 1.5})
    np.testing.assert_allclose(
        gradfit.fit(table, categorical="code").predict(table), table["y"], atol=1e-9
    )


def test_long_decimal_code_matches_a_rounded_level():
    model = gradfit.fit({"code": [1e18, 2e18, 3e18] * 9, "y": [1, 5, 2] * 9}, categorical="code")
    codes = pa.array([Decimal(2 * 10**18 + 1)], pa.decimal128(38, 0))
    assert model.predict(pa.table({"code": codes})) == pytest.approx([5])


def test_labels_that_are_equal_as_numbers_stay_distinct():
    table = pd.DataFrame({"x": [0, 1, 2, 3, 4, 5]})
    y = np.array(["1.1", "1.1", "1.10", "1.1", "1.10", "1.10"])
    assert gradfit.LogisticRegression().fit(table, y).to_model().labels.tolist() == ["1.1", "1.10"]
