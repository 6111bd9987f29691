"""Each database computes what `predict` does, from the query of its dialect."""

import datetime
import json
import re
import shutil

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import gradfit

from .export_runner import TOLERANCE, run_gradfit
from .sql_databases import DATABASES, connect_to_duckdb, run_in_sqlite

pytestmark = pytest.mark.filterwarnings("ignore::gradfit.DataWarning")

DIALECTS = ["sqlite", "duckdb", "postgresql", "spark"]


@pytest.fixture(params=DATABASES, ids=lambda database: database.name)
def database(request):
    if request.param.skip_reason:
        pytest.skip(request.param.skip_reason)
    return request.param


def assert_match_predict(database, model, table, source=None):
    """Compares the query on `table` with `predict` on `source`, which defaults to `table`."""
    source = table if source is None else source
    result = database.predict(model, table)
    expected = model.predict(source)
    if not len(model.labels):
        assert_allclose(result["prediction"].astype(float), expected, rtol=TOLERANCE)
        return
    assert list(map(str, result["prediction"])) == list(map(str, expected))
    if result.shape[1] > 1:
        probabilities = result.iloc[:, 1:].astype(float)
        assert_allclose(probabilities, model.predict_proba(source), rtol=TOLERANCE, atol=1e-300)


def cast_to_text(table):
    return pa.table([column.cast(pa.string()) for column in table.columns], table.column_names)


def make_numeric_model(tmp_path, coefficients, labels=()):
    """Returns a model without columns. `coefficients` has a row per feature, a column per class."""
    equation_count = coefficients.shape[1]
    content = {
        "format": "gradfit-model",
        "version": 2,
        "options": {"loss": "logistic" if labels else "squared"},
        "report": {
            "status": "converged",
            "iterations": 1,
            "objective": 1,
            "gap": 0,
            "rows": 1,
            "passes": 1,
        },
        "labels": list(labels),
        "intercept": [0.5] * equation_count if equation_count > 1 else 0.5,
        "coefficients": [[f"x{j}", *row] for j, row in enumerate(coefficients.tolist())],
    }
    (tmp_path / "model.json").write_text(json.dumps(content))
    return gradfit.load(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("amount", {"loss": "squared", "offset": "years"}),
        ("amount", {"loss": "huber", "intercept": False}),
        ("amount", {"loss": "gamma"}),
        ("count", {"loss": "poisson", "exposure": "years"}),
        ("count", {"loss": "tweedie", "tweedie_power": 1.5, "offset": "years"}),
        ("answer", {"loss": "logistic", "offset": "years"}),
        ("answer", {"loss": "hinge", "solver": "sgd"}),
        ("grade", {"loss": "logistic"}),
    ],
    ids=lambda value: value if isinstance(value, str) else value["loss"],
)
def test_every_loss_matches_on_natural_types_and_text(database, target, options):
    rng = np.random.default_rng(0)
    row_count = 80

    def add_nulls(values):
        return pa.array(values, mask=rng.random(row_count) < 0.2)

    features = {
        "x": add_nulls(rng.normal(size=row_count)),
        "n": add_nulls(rng.integers(-5, 50, row_count)),
        "flag": add_nulls(rng.random(row_count) < 0.5),
        "day": add_nulls(rng.integers(-900, 20000, row_count).astype("datetime64[D]")),
        "town": add_nulls(rng.choice(["a", "b", "c"], row_count)),
        "years": rng.uniform(0.5, 2, row_count),
    }
    targets = {
        "amount": rng.uniform(1, 9, row_count),
        "count": rng.poisson(3, row_count),
        "answer": rng.choice(["no", "yes"], row_count),
        "grade": rng.integers(1, 12, row_count),
    }
    table = pa.table(features)
    model = gradfit.fit(pa.table(features | {"y": targets[target]}), target="y", l2=0.1, **options)
    assert_match_predict(database, model, table)
    assert_match_predict(database, model, cast_to_text(table), table)


def test_timestamps_and_durations_match_in_any_session_time_zone(database):
    rng = np.random.default_rng(0)
    microseconds = rng.integers(-(10**14), 2 * 10**15, (3, 40))
    table = pa.table(
        {
            "local": pa.array(microseconds[0], pa.timestamp("us")),
            "zoned": pa.array(microseconds[1], pa.timestamp("us", "Asia/Kolkata")),
            "clock": pa.array(microseconds[2] % (86400 * 10**6), pa.time64("us")),
            "duration": pa.array(microseconds[0] % 10**12, pa.duration("us")),
        }
    )
    model = gradfit.fit(table.append_column("y", [rng.uniform(5, 9, 40)]), target="y")
    assert_match_predict(database, model, table)
    text = {name: list(map(str, cells)) for name, cells in table.to_pydict().items()}
    assert_match_predict(database, model, pa.table(text), table)


def test_iso_dates_are_validated_without_aborting(database):
    model = gradfit.fit({"day": ["2024-01-31", "2023-05-01", "2020-02-02"], "y": [1.5, 2, 4]})
    valid_cells = [
        *["2024-02-29", "2000-02-29", "0001-01-01", "9999-12-31", "2024-1-5", " 2024-01-31\n"],
        *["20240131", "2024-01-31 9:05", "2024-01-31T10:30:00Z", "2024-01-31 10:30:00.25-03:30"],
        *["2024-03-10 02:30:00", "2024-01-31 10:30:00+01", "1582-10-10", "NA"],
    ]
    assert_match_predict(database, model, pa.table({"day": valid_cells}))
    invalid_cells = [
        *["2023-02-29", "1900-02-29", "2024-02-30", "2024-04-31", "2024-13-01", "24-01-31"],
        *["20241301", "2024", "today", "infinity", "epoch", "2024-01-31 10:61", "2024-01-31 x"],
    ]
    assert database.predict(model, pa.table({"day": invalid_cells})).isna().all(axis=None)
    assert len(database.predict(model, pa.table({"day": ["0000-01-01"]}))) == 1
    compact_table = pa.table({"day": [20240131, 19991231]})
    assert_match_predict(database, model, compact_table)


def test_plain_number_column_parses_text_or_gives_null(database):
    model = gradfit.fit({"x": [1.5, 2, None, 7, 3], "y": [1.5, 2, 4, 9, 3]})
    valid_cells = ["1", " -2.5\t", "+.5", "7.", "1E3", "1e-120", "007", "9007199254740993"]
    valid_cells += [None, "", " ", "NA", "NaN", "null", "#REF!", "?", "\\N"]
    assert_match_predict(database, model, pa.table({"x": valid_cells}))
    invalid_cells = ["abc", "1_0", "+-1", "0x10", "0X1p3", "12d", "1f", "inf", "-Infinity", "1e999"]
    invalid_cells += ["1e", "1 2", "1.2.3", "12abc", "-", "9" * 400]
    assert database.predict(model, pa.table({"x": invalid_cells})).isna().all(axis=None)


def test_nan_is_missing_and_infinity_gives_null(database):
    model = gradfit.fit({"x": [1.5, 2, None, 7, 3], "y": [0, 1, 1, 1, 0]})
    assert_match_predict(database, model, pa.table({"x": [np.nan, None, 2.0]}))
    assert database.predict(model, pa.table({"x": [np.inf, -np.inf]})).isna().all(axis=None)


@pytest.mark.parametrize("labels", [("a", "b"), ("a", "b", "c")], ids=len)
def test_extreme_values_saturate_probabilities(database, tmp_path, labels):
    coefficients = np.array([[1e-30, 2, -3], [1e9, -1e9, 5]])[:, : 1 if len(labels) == 2 else 3]
    model = make_numeric_model(tmp_path, coefficients, labels)
    table = pa.table(
        {
            "x0": [5e-324, 1e-299, -1e300, 1e300, 0, 0, 0, 0],
            "x1": [5e-324, 0, 0, 0, 7.2e-7, -7.2e-7, 1e290, -1e290],
        }
    )
    assert_match_predict(database, model, table)
    overflowing_table = pa.table({"x0": [1.0], "x1": [1.7e308]})
    assert database.predict(model, overflowing_table).isna().all(axis=None)


def test_log_link_does_not_abort_beyond_range_of_exp(database):
    model = gradfit.fit({"x": [0, 1, 2, 3], "y": [1, 3, 7, 20]}, loss="poisson")
    low, high = database.predict(model, pa.table({"x": [-1e4, 1e4]}))["prediction"].astype(float)
    assert low == 0
    assert not np.isfinite(high)


def test_retyped_categories_and_indicators_match(database):
    rng = np.random.default_rng(0)
    columns = {
        "answer": rng.choice(["Yes", "No"], 60),
        "code": rng.choice(["1", "2", "30"], 60),
        "senior": rng.integers(0, 2, 60),
        "y": rng.uniform(5, 9, 60),
    }
    model = gradfit.fit(columns, categorical=["code"], missing=["-1"])
    for codes in ([1, 30, 4, None, -1], [1.0, 30.0, 2.5, np.nan, -1.0]):
        table = pa.table(
            {
                "answer": [True, False, None, True, False],
                "code": codes,
                "senior": [True, False, True, None, False],
            }
        )
        assert_match_predict(database, model, table)


def test_quoted_names_levels_and_labels_stay_text(database):
    rng = np.random.default_rng(0)
    texts = ["O'Hara", 'a "b"', "`c`", "d\\", "\\'; --", "e\nf", "/* g", "%s :h $1 {}", "é北😀"]
    levels = [*texts, "${env:HOME}", "(missing)", "(unseen)", "İzmir", "Izmir"]
    # These resemble the names that the query defines, or exceed PostgreSQL's 63 bytes.
    names = ["margin", "missing_texts", "source", "x", "x (raw)", "北" * 20, "n" * 62, "n" * 70]
    columns = {name: rng.normal(size=150).round(2) for name in [*texts[1:], *names]}
    columns[texts[0]] = rng.choice([*levels, None], 150)
    labels = [*texts[:6], "é北" * 30]
    model = gradfit.fit(columns | {"y": rng.choice(labels, 150)}, target="y")
    columns[texts[0]][:4] = ["never seen", "o'hara. ", "D\\", "${ENV:home}"]
    table = pa.table(columns)
    assert_match_predict(database, model, table)
    result = database.predict(model, table, keep=[texts[0], "margin"])
    assert list(result)[:3] == [texts[0], "margin", "prediction"]
    assert {f"p_{label}" for label in labels[:6]} <= set(result)
    assert list(result["margin"]) == table["margin"].to_pylist()


@pytest.mark.parametrize("class_count", [2, 3])
def test_many_levels_keep_row_order(database, class_count):
    rng = np.random.default_rng(0)
    shops = [f"Shop's {index}" for index in range(1000)] + ["İzmir", "Izmir", "Café"]
    codes = [f"{index:05}" for index in range(150)]
    columns = {"shop": np.resize([*shops, None], 3012), "zip": rng.choice(codes, 3012)}
    model = gradfit.fit(columns | {"y": rng.integers(0, class_count, 3012)}, target="y", l2=0.01)
    assert len(model.coefficients) > 1150
    columns = {name: list(rng.permutation(cells)) for name, cells in columns.items()}
    columns["shop"][:5] = ["new", " SHOP'S 7. ", "NA", "(missing)", "café"]
    columns["zip"][:5] = ["7", "12.0", "99999", "", "(unseen)"]
    assert_match_predict(database, model, pa.table(columns))


def test_sqlite_indexes_table_of_40000_levels():
    shops = np.resize([f"s{index}" for index in range(40_000)], 80_000)
    model = gradfit.fit({"shop": shops, "y": np.arange(80_000.0) % 7}, target="y", l2=0.01)
    query = model.to_sql(dialect="sqlite")
    plan = run_in_sqlite(f"EXPLAIN QUERY PLAN {query}", pa.table({"shop": ["s1"]}))["detail"]
    assert [step.split()[0] for step in plan if "LEFT-JOIN" in step] == ["SEARCH"] * 3


def test_many_classes_match(database, tmp_path):
    rng = np.random.default_rng(0)
    model = make_numeric_model(tmp_path, rng.normal(size=(2, 201)), list(map(str, range(201))))
    table = pa.table({"x0": [0, *rng.normal(size=9)], "x1": [0, *rng.normal(size=9)]})
    assert_match_predict(database, model, table)


@pytest.mark.parametrize("database", DATABASES[2::2], indirect=True, ids=lambda item: item.name)
def test_wide_table_is_parsed_in_batches_below_column_limit(database):
    rng = np.random.default_rng(0)
    columns = {f"x{index}": [None, *rng.integers(2, 99, 5).tolist()] for index in range(1001)}
    model = gradfit.fit(columns | {"y": rng.uniform(5, 9, 6)}, target="y", l2=1)
    assert_match_predict(
        database, model, pa.table(columns).cast(pa.schema({name: pa.int32() for name in columns}))
    )


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_old_model_formats_match(database, repository_root, tmp_path, version):
    path = shutil.copy(repository_root / f"tests/data/model-format-{version}.json", tmp_path)
    columns = {
        "x1": [1.5, -2],
        "x2": [0.25, 3],
        "x": ["2", "-"],
        "town": ["a", "new"],
        "day": ["02/01/2024", "2024-01-25"],
        "paid": [True, None],
        "years": [0.5, 2],
    }
    table = pa.table(columns)
    source = table.select(["x1", "x2"]) if version < 3 else table
    assert_match_predict(database, gradfit.load(path), table, source)


def test_model_without_used_columns_predicts_each_row(database, tmp_path):
    model = make_numeric_model(tmp_path, np.empty((0, 1)))
    result = database.predict(model, pa.table({"id": [3, 1, 2]}), keep="id")
    assert result.to_dict("list") == {"id": [3, 1, 2], "prediction": [0.5] * 3}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_query_shows_coefficients_of_summary(repository_root, dialect):
    model = gradfit.fit(repository_root / "examples/churn.csv")
    margin = re.search(r"(?s)gradfit_margins AS \(.*", model.to_sql(dialect=dialect))[0]
    number = r"(-?[\d.]+e[-+]?\d+)"
    shown = {"(intercept)": re.search(number, margin)[1]}
    shown |= {name: value for value, name in re.findall(rf"{number} \* .([^\"`]+)", margin)}
    for name, branches in re.findall(r"(?s)CASE .(\w+).\n(.*?)ELSE", margin):
        for level, value in re.findall(rf"WHEN '(.*)' THEN {number}", branches):
            shown[f"{name}={level}"] = value
    table = model.summary().partition("\nCoefficients")[2]
    expected = dict(re.findall(r"(?m)^  (\S.*?)  +(\S+)$", table.replace("reference", "0")))
    assert set(shown) == set(expected) == {"(intercept)", *model.coefficients}
    for name, value in expected.items():
        assert float(shown[name]) == pytest.approx(float(value), rel=1e-8), name


@pytest.mark.parametrize("dialect", [None, "duckdb"])
def test_duckdb_plan_has_no_text_operation_for_typed_columns(dialect):
    days = [datetime.date(2024, 1, day) for day in (1, 5, 9, 20)]
    table = pa.table({"x": [1.5, 2, 4, 7], "n": [3, 9, 4, 4], "day": days, "y": [1.5, 2, 4, 3]})
    query = gradfit.fit(table, l2=1).to_sql(dialect=dialect)
    connection = connect_to_duckdb()
    connection.execute("DROP TABLE IF EXISTS data")
    connection.from_arrow(table).create("data")
    plan = connection.execute(f"EXPLAIN (FORMAT json) {query}").fetchone()[1]
    assert "SCAN" in plan.upper()
    assert not re.search(r"(?i)regexp|glob|~~~|substr|window|order_by|materiali", plan)


@pytest.mark.parametrize(
    ("dialect", "names", "message"),
    [
        ("oracle", ["a", "b"], "sqlite, duckdb, postgresql or spark, not 'oracle'"),
        (None, ["age", "Age"], "'age' and 'Age' are the same in SQLite and DuckDB"),
        ("duckdb", ["age", "Age"], "letter case is ignored; rename one"),
        ("postgresql", ["n" * 63 + "a", "n" * 63 + "b"], "only the first 63 bytes are kept"),
        ("spark", ["a", "${b}"], "would substitute a variable"),
    ],
)
def test_inexpressible_names_are_rejected(dialect, names, message):
    model = gradfit.fit({names[0]: [1, 2, 4, 3], names[1]: [5, 1, 2, 7], "y": [1.5, 2, 4, 3]})
    with pytest.raises(ValueError, match=message):
        model.to_sql(dialect=dialect)


def test_model_wider_than_column_limit_is_rejected(tmp_path):
    model = make_numeric_model(tmp_path, np.ones((2001, 1)))
    for dialect, limit in (("sqlite", 2000), ("postgresql", 1664)):
        with pytest.raises(ValueError, match=f"2001 input .* limit of {limit} columns"):
            model.to_sql(dialect=dialect)
    assert '"x2000"' in model.to_sql()


def test_command_passes_dialect_table_and_keep(tmp_path):
    model = make_numeric_model(tmp_path, np.ones((1, 1)))
    options = ["--dialect", "spark", "--table", "sales.orders", "--keep", "id"]
    query = run_gradfit("export", tmp_path / "model.json", "--to", "sql", *options)
    assert query == model.to_sql("sales.orders", "id", "spark")
    assert "FROM `sales`.`orders`" in query


def test_float32_cells_match_their_levels(database):
    table = pa.table({"dose": np.tile(np.float32([0.1, 0.2, 0.7]), 9), "y": np.tile([1, 5, 2], 9)})
    assert_match_predict(database, gradfit.fit(table, categorical="dose"), table)


def test_timestamps_with_a_zone_match_their_levels(database):
    instants = [datetime.datetime(2024, month, 1, 10, tzinfo=datetime.UTC) for month in (1, 2, 7)]
    table = pa.table({"shift": instants * 9, "y": np.tile([1, 5, 2], 9)})
    assert_match_predict(database, gradfit.fit(table, categorical="shift"), table)


@pytest.mark.parametrize("is_typed", [False, True])
def test_missing_date_of_all_columns_matches_typed_dates(database, is_typed):
    dates = [datetime.date(2024, 1, 1), datetime.date(2024, 2, 1), datetime.date(2500, 3, 4)]
    table = pa.table({"end": dates * 9, "y": np.tile([1, 5, 2], 9)})
    model = gradfit.fit(
        table if is_typed else cast_to_text(table), missing="2500-03-04", loss="squared"
    )
    assert_allclose(model.predict(table), table["y"])
    assert_match_predict(database, model, table)
