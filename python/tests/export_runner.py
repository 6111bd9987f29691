"""Runs the exported queries and header of a model, and compares them with `gradfit predict`."""

import csv
import io
import json
import subprocess
import sys

import duckdb
import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

import gradfit

from .sql_databases import AVAILABLE_DATABASES

TOLERANCE = 1e-9  # The bound that docs/export.md states.
TIMEOUT_SECONDS = 60  # Turns an infinite loop in the header into a failure.

# Reads NUL-terminated cells, each prefixed with a type tag: `t` for text, `n` for a number.
C_MAIN_SOURCE = r"""
#include "model.h"
int main(void) {
  static char text[1 << 22];
  gradfit_cell row[gradfit_column_count];
  const char *end = text + fread(text, 1, sizeof text, stdin);
  for (const char *cursor = text; cursor < end;) {
    for (int j = 0; j < gradfit_column_count; ++j, cursor += strlen(cursor) + 1) {
      row[j].text = *cursor == 't' ? cursor + 1 : NULL;
      if (*cursor == 'n') row[j].number = strtod(cursor + 1, NULL);
    }
#if CLASS_COUNT
    double p[gradfit_class_count];
    printf("%d", gradfit_predict(row, p));
    for (int k = 0; k < gradfit_class_count; ++k) printf(" %.17g", p[k]);
    puts("");
#else
    const double prediction = gradfit_predict(row);
    if (gradfit_is_nan(&prediction)) printf("nan\n"); else printf("%.17g\n", prediction);
#endif
  }
  return 0;
}
"""


def run_gradfit(*arguments, expected_code=0):
    result = subprocess.run(
        [sys.executable, "-m", "gradfit", *map(str, arguments)], capture_output=True
    )
    assert result.returncode == expected_code, result.stderr.decode()
    return (result.stderr if expected_code else result.stdout).decode()


def write_csv(path, columns, separator=",", quoting=csv.QUOTE_MINIMAL):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=separator, quoting=quoting)
        writer.writerows([list(columns), *zip(*columns.values(), strict=True)])
    return path


def read_text_table(path, separator=","):
    return pd.read_csv(path, sep=separator, dtype=str, keep_default_na=False)


def read_typed_table(path, separator=","):
    """Returns an Arrow table with the types that DuckDB infers, including booleans and dates."""
    with duckdb.connect() as database:
        return database.read_csv(str(path), sep=separator, header=True).to_arrow_table()


def fit_model(table_path, *options, directory=None):
    model_path = (directory or table_path.parent) / "model.json"
    run_gradfit("fit", table_path, "-o", model_path, *options)
    return model_path


class Exports:
    """The exported SQL queries and C header of `model_path`, compiled in that file's directory."""

    def __init__(self, model_path):
        self.model_path = model_path
        self.directory = model_path.parent
        self.info = json.loads(model_path.read_text("utf-8"))
        self.labels = [str(label) for label in self.info.get("labels", [])]
        self.model = gradfit.load(model_path)
        run_gradfit("export", model_path, "--to", "c", "-o", self.directory / "model.h")
        (self.directory / "main.c").write_text(C_MAIN_SOURCE)
        self.compile_header("cc", "-std=c99")

    def compile_header(self, *command):
        warnings = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
        subprocess.run(
            [*command, *warnings, f"-DCLASS_COUNT={len(self.labels)}", "main.c", "-lm"],
            cwd=self.directory,
            check=True,
        )

    def predict_with_command(self, path):
        return read_text_table(io.StringIO(run_gradfit("predict", self.model_path, path)))

    def predict_in_c(self, table):
        """Cells that are not strings are passed as numbers."""
        unused_kinds = ("text", "empty", "identifier")
        names = [
            column["name"] for column in self.info["columns"] if column["kind"] not in unused_kinds
        ]
        names += filter(None, map(self.info["options"].get, ("offset", "exposure")))
        cells = "".join(
            f"t{cell}\0" if isinstance(cell, str) else f"n{float(cell)!r}\0"
            for cell in table[names].to_numpy(object).ravel()
        )
        output = subprocess.check_output(
            [self.directory / "a.out"], input=cells.encode(), timeout=TIMEOUT_SECONDS
        )
        values = np.loadtxt(io.BytesIO(output), ndmin=2)
        result = pd.DataFrame(values, columns=["prediction", *(f"p_{x}" for x in self.labels)])
        if self.labels:
            result["prediction"] = [[*self.labels, None][int(index)] for index in values[:, 0]]
        return result

    def predict_in_databases(self, table, prefix=""):
        return {
            prefix + database.name: database.predict(self.model, table)
            for database in AVAILABLE_DATABASES
        }

    def predict_in_all_runtimes(self, table):
        return {"C": self.predict_in_c(table)} | self.predict_in_databases(table)

    def assert_equal_results(self, results, expected):
        for name, result in results.items():
            assert list(result) == list(expected), name
            if self.labels:
                assert list(map(str, result["prediction"])) == list(expected["prediction"]), name
            first_numeric_index = 1 if self.labels else 0
            assert_allclose(
                result.iloc[:, first_numeric_index:].to_numpy(float, na_value=np.nan),
                expected.iloc[:, first_numeric_index:].to_numpy(float),
                rtol=TOLERANCE,
                atol=0 if self.labels else TOLERANCE,
                err_msg=name,
            )

    def assert_match_on_text(self, path, separator=","):
        results = self.predict_in_all_runtimes(read_text_table(path, separator))
        self.assert_equal_results(results, self.predict_with_command(path))

    def assert_match(self, path, separator=","):
        """Compares on text columns, and on the types that pandas and DuckDB infer."""
        results = self.predict_in_all_runtimes(read_text_table(path, separator))
        typed_table = pd.read_csv(path, sep=separator, keep_default_na=False, na_values=[""])
        results["typed C"] = self.predict_in_c(typed_table)
        results["pandas types"] = AVAILABLE_DATABASES[0].predict(self.model, typed_table)
        results |= self.predict_in_databases(read_typed_table(path, separator), "typed ")
        self.assert_equal_results(results, self.predict_with_command(path))
