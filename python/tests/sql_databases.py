"""Runs a query on an Arrow table in each database that the SQL export supports."""

import atexit
import functools
import importlib.util
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pandas as pd
import psycopg
import pyarrow as pa
import pyarrow.parquet
from psycopg import sql

# Not UTC, so that a query that depends on the session's time zone fails its tests.
SESSION_TIME_ZONE = "America/New_York"
POSTGRESQL_TYPES = {
    pa.types.is_boolean: "boolean",
    pa.types.is_integer: "bigint",
    pa.types.is_float32: "real",
    pa.types.is_floating: "double precision",
    pa.types.is_decimal: "numeric",
    pa.types.is_date: "date",
    pa.types.is_time: "time",
    pa.types.is_duration: "interval",
    lambda type: pa.types.is_timestamp(type) and type.tz: "timestamptz",
    pa.types.is_timestamp: "timestamp",
    lambda _: True: "text",
}


def list_rows(table):
    return zip(*(column.to_pylist() for column in table.columns), strict=True)


def fetch_frame(cursor):
    return pd.DataFrame(cursor.fetchall(), columns=[column[0] for column in cursor.description])


def run_in_sqlite(query, table):
    names = ", ".join('"{}"'.format(name.replace('"', '""')) for name in table.column_names)
    rows = [
        [cell if isinstance(cell, int | float | None) else str(cell) for cell in row]
        for row in list_rows(table)
    ]
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE data ({names})")
        connection.executemany(f"INSERT INTO data VALUES ({','.join('?' * len(rows[0]))})", rows)
        return fetch_frame(connection.execute(query))


@functools.cache
def connect_to_duckdb():
    return duckdb.connect().execute(f"SET TimeZone = '{SESSION_TIME_ZONE}'")


def run_in_duckdb(query, table):
    connection = connect_to_duckdb()
    connection.execute("DROP TABLE IF EXISTS data")
    connection.from_arrow(table).create("data")
    return fetch_frame(connection.execute(query))


def find_postgresql_directory():
    """Returns the directory of the server's programs, or None. Debian keeps them off PATH."""
    paths = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    return next((Path(path).resolve().parent for path in paths if path), None)


@functools.cache
def connect_to_postgresql():
    """Starts a server on loopback, which runs until this process exits."""
    directory = Path(tempfile.mkdtemp(prefix="gradfit-postgresql-"))
    atexit.register(shutil.rmtree, directory)
    user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
    if user:
        shutil.chown(directory, user)

    def run_program(name, *arguments):
        command = [find_postgresql_directory() / name, "-D", directory / "data", *arguments]
        subprocess.run(command, user=user, cwd=directory, check=True, stdout=subprocess.DEVNULL)

    password = os.urandom(16).hex()
    (directory / "password").write_text(password)
    if user:
        shutil.chown(directory / "password", user)
    authentication = ["--username=gradfit", "--auth=scram-sha-256", "--pwfile=password"]
    run_program("initdb", *authentication, "--encoding=UTF8", "--no-locale", "--no-sync")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    settings = f"-h 127.0.0.1 -p {port} -k '' -F -c timezone={SESSION_TIME_ZONE}"
    run_program("pg_ctl", "start", "--wait", "--log=server.log", f"--options={settings}")
    atexit.register(run_program, "pg_ctl", "stop", "--mode=immediate")
    connection = psycopg.connect(
        host="127.0.0.1",
        port=port,
        user="gradfit",
        password=password,
        dbname="postgres",
        autocommit=True,
        prepare_threshold=None,
    )
    atexit.register(connection.close)
    return connection


def run_in_postgresql(query, table):
    columns = sql.SQL(", ").join(
        sql.SQL("{} {}").format(
            sql.Identifier(field.name),
            sql.SQL(next(name for test, name in POSTGRESQL_TYPES.items() if test(field.type))),
        )
        for field in table.schema
    )
    connection = connect_to_postgresql()
    # In the transaction that creates a table, COPY stores the rows in order.
    with connection.transaction(), connection.cursor() as cursor:
        cursor.execute(sql.SQL("DROP TABLE IF EXISTS data; CREATE TABLE data ({})").format(columns))
        with cursor.copy("COPY data FROM STDIN") as copy:
            for row in list_rows(table):
                copy.write_row(row)
        cursor.execute("ANALYZE data")
        return fetch_frame(cursor.execute(query))


@functools.cache
def start_spark():
    from pyspark.sql import SparkSession

    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.ansi.enabled": "true",
        "spark.sql.session.timeZone": SESSION_TIME_ZONE,
        "spark.sql.shuffle.partitions": "2",
    }
    return SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()


def run_in_spark(query, table):
    """Spark has no times of day by default, and Parquet stores a duration as an integer."""
    columns = [
        column.cast(pa.string()) if pa.types.is_time(column.type) else column
        for column in table.columns
    ]
    names = [f"c{index}" for index in range(len(columns))]
    items = [
        f"make_dt_interval(0, 0, 0, {name} / 1000000)" if column.type == pa.duration("us") else name
        for name, column in zip(names, columns, strict=True)
    ]
    with tempfile.TemporaryDirectory() as directory:
        path = f"{directory}/data.parquet"
        pyarrow.parquet.write_table(pa.table(columns, names), path, coerce_timestamps="us")
        frame = start_spark().read.parquet(path).selectExpr(*items)
        frame.toDF(*table.column_names).createOrReplaceTempView("data")
        result = start_spark().sql(query)
        return pd.DataFrame(map(tuple, result.collect()), columns=result.columns)


@dataclass(frozen=True)
class Database:
    name: str
    dialect: str | None
    run_query: Callable
    skip_reason: str = ""

    def predict(self, model, table, **options):
        if isinstance(table, pd.DataFrame):
            table = pa.Table.from_pandas(table, preserve_index=False)
        return self.run_query(model.to_sql(dialect=self.dialect, **options), table)


DATABASES = [
    Database("SQLite, no dialect", None, run_in_sqlite),
    Database("DuckDB, no dialect", None, run_in_duckdb),
    Database("SQLite", "sqlite", run_in_sqlite),
    Database("DuckDB", "duckdb", run_in_duckdb),
    Database(
        "PostgreSQL",
        "postgresql",
        run_in_postgresql,
        "" if find_postgresql_directory() else "no PostgreSQL server (initdb) is installed",
    ),
    Database(
        "Spark",
        "spark",
        run_in_spark,
        "" if importlib.util.find_spec("pyspark") else "pyspark is not installed",
    ),
]
AVAILABLE_DATABASES = [database for database in DATABASES if not database.skip_reason]
