"""The exported SQL query and C header give the same predictions as `predict`."""

import csv
import json
import shutil
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest

import gradfit

from .export_runner import Exports, fit_model, read_text_table, run_gradfit, write_csv
from .sql_databases import DATABASES

pytestmark = pytest.mark.filterwarnings("ignore::gradfit.DataWarning")


def write_training_table(path, columns, row_count=60, **csv_options):
    """Samples each column's cells, all of which occur, and adds a numeric target."""
    rng = np.random.default_rng(0)
    sampled = {
        name: rng.permutation(np.resize(cells, row_count)) for name, cells in columns.items()
    }
    return write_csv(path, sampled | {"y": rng.poisson(20, row_count) + 0.5}, **csv_options)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (
            "titanic_train.csv",
            ["--target", "Survived", "--ignore", "PassengerId,Name,Ticket,Cabin"],
        ),
        ("telco_churn.csv", ["--target", "Churn", "--ignore", "customerID"]),
        ("penguins.csv", ["--target", "species"]),
        ("bike_hour.csv", ["--target", "cnt", "--ignore", "casual"]),
    ],
)
def test_exports_match_predict_on_public_tables(repository_root, tmp_path, name, options):
    path = repository_root.parent / "shared/data/tables" / name
    if not path.exists():
        pytest.skip("the third-party tables are absent")
    Exports(fit_model(path, *options, directory=tmp_path)).assert_match(path)


def test_special_characters_in_names_and_levels_are_escaped(tmp_path):
    rng = np.random.default_rng(0)
    special_names = [
        "O'Hara",
        'a "b"',
        "'); DROP TABLE data; --",
        "*/ x /*",
        "c\\",
        "??/",
        "@é北",
        "%s{}",
    ]
    columns = {f"{name} 1": rng.normal(size=90).round(3) for name in special_names}
    # These resemble the names that the query and the header define.
    columns |= {"cell_1": rng.choice(["cell_1", "text_2", "gradfit_x"], 90)}
    columns |= {
        special_names[2]: rng.choice(special_names, 90),
        special_names[1]: rng.choice(special_names[:3], 90),
    }
    exports = Exports(fit_model(write_csv(tmp_path / "train.csv", columns)))
    columns[special_names[2]][:3] = ["never seen", "", "o'hara "]
    columns[f"{special_names[0]} 1"] = ["NA", *columns[f"{special_names[0]} 1"][1:]]
    exports.assert_match(write_csv(tmp_path / "new.csv", columns))


@pytest.mark.parametrize(
    ("separator", "options"), [(",", ["--loss", "poisson", "--exposure", "years"]), (";", [])]
)
def test_exports_match_predict_for_every_column_kind(tmp_path, separator, options):
    rng = np.random.default_rng(0)
    timestamps = pd.Timestamp("1999-12-01") + pd.to_timedelta(rng.integers(0, 8e8, 80), "s")
    translation = str.maketrans(",.", ".,") if separator == ";" else {}

    def format_values(template, values):
        return [template.format(value).translate(translation) for value in values]

    columns = {
        "day": ["", *timestamps[1:].strftime("%Y-%m-%d")],
        "stamp": timestamps[::-1].strftime("%Y-%m-%dT%H:%M:%S-05:30"),
        "european": timestamps.sort_values().strftime("%d/%m/%Y"),
        "clock": timestamps.strftime("%I:%M %p"),
        "dotted": timestamps[::-1].strftime("%H.%M.%S"),
        "price": format_values("${:,.2f}", rng.uniform(5, 5e6, 80)),
        "share": format_values("{:.1f}%", rng.uniform(0, 99, 80)),
        "coded": rng.choice([-999, 1, 2, 3], 80),
        "ticks": 1_700_000_000_000_000 + rng.integers(0, 10**6, 80),
        "flag": rng.choice(["TRUE", "false", ""], 80),
        "zip": rng.choice(["007", "12", "3"], 80),
        "years": format_values("{:.2f}", rng.uniform(0.1, 2, 80)),
        "y": rng.poisson(3, 80),
    }
    path = write_csv(tmp_path / "all.csv", columns, separator)
    options = [*options, "--missing=-999", "--categorical", "zip", "--numeric", "ticks"]
    Exports(fit_model(path, "--l2", "0.01", *options)).assert_match(path, separator)


def test_training_spellings_match_their_levels(tmp_path):
    columns = {
        "town": ["München", "München", "MÜNCHEN", "Mu\u0308nchen", "New York", "new\xa0 york"],
        "firm": ["Acme Inc", "Acme Inc", "Acme Inc.", "O'Neil", "O\u2019Neil", "Co.", "x\n"],
        "genotype": ["AA", "Aa", "aa"],
        "forced": ["É", "é", "a", "a.", "a\n", "B"],
        "size": ["12", "12.0", "1.50", "1e3", "+5", "0.1", "large"],
        "zip": ["01960", "00501", "10001", ""],
        "padded": ["007", "007.0", "7", "x"],
        "age": ["18-24", "25-64", "65+"],
        "answer": ["Yes", "No"],
        "day": ["2024-01-31", "2024-02-01", "2023-05-06"],
    }
    path = write_training_table(tmp_path / "train.csv", columns, 120)
    exports = Exports(fit_model(path, "--l2", "0.01", "--categorical", "forced,size,padded,day"))
    assert sum(len(column.get("aliases", [])) for column in exports.info["columns"]) >= 5
    exports.assert_match(path)

    new_cells = {
        "town": ["münchen.", "\tNEW YORK \r\n", "Paris", ""],
        "firm": ["CO", "acme inc.", "Acme", "#REF!"],
        "genotype": ["aA", " Aa ", "AA", "?"],
        "size": ["12.00", "1.5", "1000", "13"],
        "zip": ["1960", "501.0", "10001.0", "2"],
        "answer": ["true", "0", "1.0", "N"],
        "day": ["2024-01-31 00:00:00", "2024-02-01", "2020-01-01", ""],
    }
    table = read_text_table(path).head(4).assign(**new_cells)
    exports.assert_match_on_text(write_csv(tmp_path / "new.csv", table.to_dict("list")))


def test_missing_values_apply_to_their_columns(tmp_path):
    columns = {
        "reading": ["-9999", "-9999.0", "1.5", "2.5", "7", "#DIV/0!"],
        "balance": ["-9999", "-12000", "5000", "0", "-1"],
        "level": ["-99.9", "-99.90", "3", "0", "4"],
        "end": ["9999-12-31", "9999-12-31 23:59:59", "2024-01-31", "2023-06-01", "1969-12-31"],
        "start": ["01/01/1900", "31/01/2024", "15/06/2023", "01/02/2022"],
        "compact": ["99991231", "20240131", "20230601", "20220315", ""],
        "clock": ["00:00", "12:30", "-1", "18:45"],
        "grade": ["a", "b", "-1", "-1.00", "#VALUE!", "Не указано", "unknown"],  # noqa: RUF001
        "source": ["unknown", "web", "shop"],
    }
    path = write_training_table(tmp_path / "train.csv", columns, 120)
    markers = ["-1,Не указано", "level=-99.9,0", "grade=unknown", "start=1900-01-01"]  # noqa: RUF001
    exports = Exports(fit_model(path, "--l2", "0.01", *(f"--missing={x}" for x in markers)))
    detected = {"reading=-9999", "end=9999-12-31", "compact=99991231"}
    assert detected <= set(exports.info["options"]["missing"])
    exports.assert_match(path)


def test_exposure_with_currency_is_parsed(tmp_path):
    columns = {"x": ["1", "2", "5"], "insured": ["$1,200.50", "$80", "$3,000", "$15.25"]}
    path = write_training_table(tmp_path / "train.csv", columns)
    Exports(
        fit_model(path, "--loss", "tweedie", "--tweedie-power", "0", "--exposure", "insured")
    ).assert_match(path)


def test_column_with_other_decimal_separator_is_parsed(tmp_path):
    path = tmp_path / "train.csv"
    path.write_text("a;b;y\n1,5;1.125;1\n2,5;2.5;4\n3,25;7.25;2\n4,5;3.5;9\n")
    Exports(fit_model(path)).assert_match(path, separator=";")


def test_na_level_differs_from_missing(tmp_path):
    columns = {"region": ["NA", "EU", "APAC", "", "null"], "x": ["1", "2", "", "5"]}
    path = write_training_table(tmp_path / "train.csv", columns, quoting=csv.QUOTE_ALL)
    exports = Exports(fit_model(path))
    assert "NA" in exports.info["columns"][0]["levels"]
    exports.assert_match(path)


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_old_model_formats_export(repository_root, tmp_path, version):
    path = shutil.copy(
        repository_root / f"tests/data/model-format-{version}.json", tmp_path / "model.json"
    )
    assert "gradfit_predict" in run_gradfit("export", path, "--to", "c")
    assert "AS prediction" in run_gradfit("export", path, "--to", "sql")


def test_spreadsheet_error_is_text_in_old_category(repository_root, tmp_path):
    model = json.loads((repository_root / "tests/data/model-format-4.json").read_text())
    model = json.loads(json.dumps(model).replace('"b"', '"#REF!"').replace("town=b", "town=#REF!"))
    (tmp_path / "model.json").write_text(json.dumps(model))
    exports = Exports(tmp_path / "model.json")
    path = write_csv(tmp_path / "new.csv", {"town": ["#REF!", "a", "c"], "years": [1, 1, 1]})
    assert exports.predict_with_command(path)["prediction"].nunique() == 3
    exports.assert_match(path)


@pytest.mark.parametrize(
    "compile_command",
    [
        "cc -std=c99 -O2 -ffast-math",
        "c++ -xc++ -std=c++26 -Ofast",
        "clang-22 -std=c99 -O2 -ffast-math",
        "clang++-22 -xc++ -std=c++26 -O3 -ffast-math",
    ],
)
@pytest.mark.parametrize(
    "options", [["--loss", "poisson", "--exposure", "years"], ["--loss", "logistic"]], ids=" ".join
)
def test_header_works_with_fast_math(tmp_path, compile_command, options):
    if shutil.which(compile_command.split()[0]) is None:
        pytest.skip("The compiler is not installed")
    rng = np.random.default_rng(0)
    columns = {
        "x": rng.choice(["1.5", "-99.9", "", "7", "3"], 60),
        "stamp": [f"2024-01-31 10:{minute:02}:07.25" for minute in rng.integers(0, 60, 60)],
        "town": rng.choice(["a", "b", ""], 60),
        "years": rng.choice([0.5, 1, 2], 60),
        "y": rng.integers(0, 3, 60),
    }
    path = write_csv(tmp_path / "train.csv", columns)
    exports = Exports(fit_model(path, "--missing=-99.9", *options))
    exports.compile_header(*compile_command.split())
    text_table, typed_table = read_text_table(path), pd.read_csv(path)
    assert typed_table["x"].isna().any()
    results = {"text": exports.predict_in_c(text_table), "typed": exports.predict_in_c(typed_table)}
    exports.assert_equal_results(results, exports.predict_with_command(path))
    invalid_table = text_table.head(4).assign(x=["abc", "1e999", np.inf, -np.inf])
    assert exports.predict_in_c(invalid_table).isna().all(axis=None)


def test_query_accepts_duckdb_column_types(tmp_path):
    cells_by_type = {
        "FLOAT": [repr(float(np.float32(value))) for value in (0.1, 2.7, 1e-7)],
        "DECIMAL(9, 3)": ["1.125", "-2.5", "100"],
        "INTERVAL": ["2 days 03:00:00", "00:30:00", "1 day", "-01:30:00"],
        "TIMESTAMP_NS": ["2024-01-31 10:30:00.123456789", "1969-06-01 00:00:00"],
        "TIMESTAMPTZ": ["2024-01-31 10:30:00+01:00", "2024-07-01 00:00:00-05:00"],
        "ENUM('1', '65+')": ["1", "65+"],
        "INTEGER": ["01960", "00501", "10001"],
    }
    columns = {f"x{index}": cells for index, cells in enumerate(cells_by_type.values())}
    path = write_training_table(tmp_path / "train.csv", columns)
    exports = Exports(fit_model(path, "--l2", "0.01", "--categorical", "x5"))
    casts = ", ".join(f"x{k}::{name} AS x{k}" for k, name in enumerate(cells_by_type))
    with duckdb.connect() as database:
        database.read_csv(str(path), all_varchar=True).select(casts).create("data")
        results = {
            dialect: database.sql(exports.model.to_sql(dialect=dialect)).df()
            for dialect in (None, "duckdb")
        }
    exports.assert_equal_results(results, exports.predict_with_command(path))


def test_zero_exposure_predicts_zero(tmp_path):
    columns = {"x": ["1", "2", "4"], "years": ["0.5", "2"]}
    path = write_training_table(tmp_path / "train.csv", columns)
    exports = Exports(fit_model(path, "--loss", "poisson", "--exposure", "years"))
    table = pd.DataFrame({"x": ["1", "1", "1", "1", "abc"], "years": ["0", "-0.0", "-1", "", "0"]})
    expected = pd.DataFrame({"prediction": [0, 0, np.nan, np.nan, np.nan]})
    exports.assert_equal_results(exports.predict_in_all_runtimes(table), expected)


def test_sqlite_accepts_600_numeric_columns_with_missing_values(tmp_path):
    rng = np.random.default_rng(0)
    columns = {f"x{index}": ["", *rng.normal(size=9).round(2)] for index in range(600)}
    path = write_training_table(tmp_path / "train.csv", columns, 10)
    exports = Exports(fit_model(path, "--l2", "1"))
    results = {"SQLite": DATABASES[0].predict(exports.model, read_text_table(path))}
    exports.assert_equal_results(results, exports.predict_with_command(path))


def test_python_export_accepts_table_name_and_prefix():
    model = gradfit.fit({"x": [1, 2, 4], "y": [1, 3, 4]})
    assert "double price_predict(const price_cell *row)" in model.to_c("price")
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute('CREATE TABLE "my rows" AS SELECT 7 AS id, 2 AS x')
        assert database.execute(model.to_sql("my rows", "id")).fetchone()[0] == 7
        database.execute("CREATE TABLE data AS SELECT 2 AS z")
        with pytest.raises(sqlite3.OperationalError, match="no such column"):
            database.execute(model.to_sql())
