"""Times the exported DuckDB query against a handwritten weighted sum of the same columns."""

from functools import partial

import duckdb

import gradfit
from comparisons.report import format_duration, format_table
from comparisons.timing import measure_median_seconds

ROW_COUNT = 3_000_000
TRAINING_ROW_COUNT = 20_000
MAX_RATIO = 3
LEVELS = ["north", "south", "east", "west", "centre", "islands", "overseas territories", "abroad"]

# For each kind of column: the SQL that generates it, and its term in the plain sum.
COLUMN_KINDS = {
    "number": ("random() * 100", "0.25e0 * {}"),
    "integer": ("(random() * 100)::INTEGER", "0.25e0 * {}"),
    "sparse": ("CASE WHEN random() < 0.8 THEN random() END", "0.25e0 * coalesce({}, 0.5e0)"),
    "boolean": ("random() < 0.3", "0.25e0 * {}::DOUBLE"),
    "date": ("DATE '2020-01-01' + (random() * 999)::INTEGER", "0.25e0 * ({} - DATE '1970-01-01')"),
    "category": (
        f"CASE WHEN random() < 0.95 THEN {LEVELS}[ceil(random() * {len(LEVELS)})::INTEGER] END",
        "CASE {} "
        + " ".join(f"WHEN '{level}' THEN {index}.5e0" for index, level in enumerate(LEVELS))
        + " ELSE 0e0 END",
    ),
}
TABLES = {
    "10 numbers": ["number"] * 8 + ["integer"] * 2,
    "4 numbers with 20% missing, 4 categories": ["sparse"] * 4 + ["category"] * 4,
    "6 numbers, 2 booleans, a date": ["number"] * 6 + ["boolean"] * 2 + ["date"],
}


def measure_table(title: str) -> list[str]:
    """Returns a row of the results. Each query is aggregated, so that no transfer is timed."""
    kinds = [COLUMN_KINDS[kind] for kind in TABLES[title]]
    columns = ", ".join(f"{generator} AS x{j}" for j, (generator, _) in enumerate(kinds))
    plain_sum = " + ".join(term.format(f"x{j}") for j, (_, term) in enumerate(kinds))
    with duckdb.connect() as database:
        database.execute("SET enable_progress_bar = false; SELECT setseed(0)")
        database.execute(f"CREATE TABLE data AS SELECT {columns} FROM range({ROW_COUNT})")
        sample = f"SELECT *, {plain_sum} + random() AS y FROM data LIMIT {TRAINING_ROW_COUNT}"
        model = gradfit.fit(database.sql(sample).to_arrow_table(), target="y")

        def run_query(query: str) -> None:
            subquery = query.rstrip().removesuffix(";")
            database.execute(f"SELECT sum(prediction) FROM ({subquery})").fetchall()

        queries = [
            f"SELECT {plain_sum} AS prediction FROM data",
            model.to_sql(dialect="duckdb"),
            model.to_sql(),
        ]
        plain_seconds, *export_seconds = (
            measure_median_seconds(partial(run_query, query)) for query in queries
        )
    return [
        title,
        format_duration(plain_seconds),
        *(f"{format_duration(time)}, {time / plain_seconds:.1f}×" for time in export_seconds),
    ]


def run_suite(filters: list[str]) -> dict[str, str]:
    header = [
        f"{ROW_COUNT:,} rows",
        "Plain sum",
        f"`--dialect duckdb` (target: {MAX_RATIO}×)",
        "No dialect",
    ]
    rows = [measure_table(title) for title in TABLES if all(word in title for word in filters)]
    return {"sql": format_table(header, rows)}
