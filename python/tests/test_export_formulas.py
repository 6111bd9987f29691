"""The exports of a model with a formula compute what `predict` does."""

import functools
import io
import json
import re
import subprocess
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import skl2onnx
from numpy.testing import assert_allclose

import gradfit

from .export_runner import TIMEOUT_SECONDS, TOLERANCE
from .formula_cases import FORMULAS, make_table
from .onnx_runner import create_session, run_session
from .sql_databases import AVAILABLE_DATABASES, run_in_sqlite

pytestmark = pytest.mark.filterwarnings("ignore::gradfit.DataWarning")

# Each model's function reads rows of NUL-terminated cells, and prints its outputs for each row.
C_RUNNER_TEMPLATE = r"""
static void run_model_INDEX(const char *cursor, const char *end) {
  while (cursor < end) {
    m_cell row[mINDEX_column_count];
    double outputs[OUTPUT_COUNT];
    for (int j = 0; j < mINDEX_column_count; ++j, cursor += strlen(cursor) + 1)
      row[j].text = cursor;
    PREDICTION;
    for (int k = 0; k < OUTPUT_COUNT; ++k) printf("%.17g ", outputs[k]);
    puts("");
  }
}
"""
C_MAIN_TEMPLATE = r"""
int main(int argument_count, char **arguments) {
  static char text[1 << 20];
  static void (*const runners[])(const char *, const char *) = {RUNNERS};
  runners[atoi(arguments[argument_count - 1])](text, text + fread(text, 1, sizeof text, stdin));
  return 0;
}
"""


def make_extended_table(row_count, seed):
    table = make_table(row_count, seed)
    rng = np.random.default_rng(seed)
    table["shop"] = [f"s{index % 150}" for index in rng.permutation(row_count)]
    table["town"] = [f"t{index % 110}" for index in rng.permutation(row_count)]
    table["income"] = np.where(rng.random(row_count) < 0.1, np.nan, table.z * 900 + table.age)
    table["plan"] = rng.choice(["basic", "plus", ""], row_count)
    table["stamp"] = 1e12 + table.x.round(2)
    table["kind"] = np.where(table.bad == 1, table.sex, "other")
    return table


def make_new_rows():
    """Returns rows with unseen levels, missing values, and values on and beyond the knots."""
    rows = make_extended_table(60, seed=1)
    rows.loc[:7, "z"] = [2, 3, 4.5, 6, 7, 0.01, 14, 8]
    rows.loc[:7, "age"] = [30, 50, 40, 100, 1, 18, 79, 64]
    rows.loc[4:9, "x"] = [0, -1, 5, -6, 1e-9, 1]
    rows.loc[8:11, "tied"] = [0, 1e-12, 9, TABLE.tied.max()]
    rows.loc[10:13, "income"] = [1000, 10, 1e5, 4096]
    rows["grade"] = [7, *rows.grade[1:]]
    for index, name in enumerate(["fuel", "region", "sex", "shop", "town", "plan"]):
        rows.loc[[12 + index, 20], name] = "unseen"
        rows.loc[[21 + index, 30], name] = ""
    for index, name in enumerate(["x", "z", "age", "tied", "unit price"]):
        rows.loc[[31 + index, 40], name] = np.nan
    return pd.concat([rows, TABLE[:20]], ignore_index=True)


def make_extreme_rows():
    """Returns rows on which a step is undefined, overflows or underflows."""
    pairs = [(0, 1), (-1, 1), (-2, 0.5), (-2, 3), (1, 0), (0, 0), (0, -1), (800, 2), (-800, 2)]
    pairs += [(2, 2000), (0.5, 2000), (1e-200, 1e-200), (np.inf, 1), (np.nan, 2), (2, np.nan)]
    rows = TABLE[: len(pairs)].copy()
    rows[["z", "expo"]] = pairs
    return rows


TABLE = make_extended_table(600, seed=0)
NEW_ROWS = make_new_rows()
EXTREME_ROWS = make_extreme_rows()


@dataclass(frozen=True)
class Case:
    formula: str
    options: tuple = ()
    has_extreme_rows: bool = False

    @functools.cached_property
    def model(self):
        return gradfit.fit(TABLE, formula=self.formula, **dict(self.options))


RIDGE = (("l2", 1e-3),)
CASES = [Case(formula, (("loss", loss),)) for loss, formula, _ in FORMULAS] + [
    Case("y ~ s(.) - shop - town - stamp - kind - claims - bad"),
    Case("y ~ s(z):fuel + s(x, k=40)", RIDGE),
    Case("y ~ log(income) * plan + I(plan != 'plus'):x + bs(income, df=4)", RIDGE),
    Case("y ~ floor(log10(income)) + ceil(log2(income)) + I(!(z > 3)) + I(age == 40)", RIDGE),
    Case("y ~ poly(z, 12):fuel:sex + I(owner / (owner + owner + 1))", RIDGE),
    Case("y ~ bs(z, df=4):cr(x, df=3):poly(age, 2):sex", RIDGE),
    Case("y ~ shop * x + bs(z, df=4):town:sex + cut(age, 40):region", RIDGE),
    Case("y ~ x + cut(z, 200):region:sex | shop^town", RIDGE),
    Case("y ~ stamp + fuel * log(z)"),
    Case("y ~ I(stamp + z) + sex"),
    Case("y ~ I(" + " + ".join(f"x * {index} / z" for index in range(1, 30)) + ")"),
    Case("kind ~ bs(z, df=5) * fuel + log(age) + x:shop + cr(x, df=3):poly(z, 2)", RIDGE),
    Case("claims ~ log(z) * x", (("loss", "poisson"), ("exposure", "expo"))),
]
EXTREME_CASES = [
    Case(formula, RIDGE, has_extreme_rows=True)
    for formula in [
        "y ~ I(log(z) > 0) + cut(sqrt(expo), 3)",
        "y ~ I(1 / (1 + exp(z))) + log1p(z)",
        "y ~ minimum(z ** expo, 5) + I(z * expo)",
        "y ~ I((x / z > 0) | (age > 0)) + sin(z / expo)",
        "y ~ expo + bs(z, df=5):expo + offset(log(expo))",
    ]
]
CASES += EXTREME_CASES


def predict_outputs(model, rows):
    return model.predict_proba(rows) if len(model.labels) else model.predict(rows)[:, None]


def predict_or_reject(model, row):
    try:
        return predict_outputs(model, row)[0]
    except ValueError:
        return [np.nan]


def format_headers(models):
    """Returns the C headers of ``models``, whose own names start with m0_, m1_, ….

    The parsers are the same in each header, and only the first keeps them, which shortens the
    compilation fourfold.
    """
    shared_pattern = re.compile(
        r"(?s)#ifndef m_MODEL_H.*?(?=enum \{ m_column_count)"
        r"|#define m_INFINITY_BITS.*?(?=#if m_HAS)"
    )
    headers = [model.to_c("m").removesuffix("#endif\n") for model in models]
    shared_names = set(re.findall(r"\bm_\w+", "".join(shared_pattern.findall(headers[0]))))
    source = ""
    for index, header in enumerate(headers):
        source += re.sub(
            r"\bm(_\w+)",
            lambda match, index=index: (
                match[0] if match[0] in shared_names else f"m{index}{match[1]}"
            ),
            shared_pattern.sub("", header) if index > 0 else header,
        )
    return source + "#endif\n"


def compile_models(models, directory, *command):
    """Compiles one program for all of ``models``, and returns its path."""
    (directory / "models.h").write_text(format_headers(models), "utf-8")
    source = '#include "models.h"'
    for index, model in enumerate(models):
        prediction = (
            "mINDEX_predict(row, outputs)"
            if len(model.labels)
            else "outputs[0] = mINDEX_predict(row)"
        )
        source += (
            C_RUNNER_TEMPLATE.replace("PREDICTION", prediction)
            .replace("OUTPUT_COUNT", str(len(model.labels) or 1))
            .replace("INDEX", str(index))
        )
    runners = ", ".join(f"run_model_{index}" for index in range(len(models)))
    (directory / "main.c").write_text(source + C_MAIN_TEMPLATE.replace("RUNNERS", runners))
    warnings = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
    subprocess.run([*command, *warnings, "main.c", "-lm"], cwd=directory, check=True)
    return directory / "a.out"


def predict_in_c(program, model_index, model, rows):
    names = re.findall(r'"(.*)"', re.search(r"(?s)_column_names\[\] = .*?}", model.to_c())[0])
    cells = "".join(f"{cell}\0" for cell in rows[names].to_numpy(object).ravel())
    output = subprocess.check_output(
        [program, str(model_index)], input=cells.encode(), timeout=TIMEOUT_SECONDS
    )
    return np.loadtxt(io.BytesIO(output), ndmin=2)


def predict_in_onnx(model, rows):
    session = create_session(model.to_onnx())
    texts = {
        x.name: rows[x.name].astype(object).fillna("").map(str)
        for x in session.get_inputs()
        if x.type == "tensor(string)"
    }
    outputs = run_session(session, rows.assign(**texts))
    return outputs.get("probabilities", outputs["prediction"][:, None])


def predict_in_all_runtimes(program, model_index, model, rows, databases=AVAILABLE_DATABASES):
    results = {
        "C": predict_in_c(program, model_index, model, rows),
        "ONNX": predict_in_onnx(model, rows),
    }
    for database in databases:
        outputs = database.predict(model, rows).iloc[:, 1 if len(model.labels) else 0 :]
        results[database.name] = outputs.to_numpy(float, na_value=np.nan)
    return results


def assert_equal_results(results, expected):
    for name, result in results.items():
        assert_allclose(result, expected, rtol=TOLERANCE, atol=TOLERANCE, err_msg=name)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    models = [case.model for case in CASES]
    return compile_models(models, tmp_path_factory.mktemp("c"), "cc", "-std=c99")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.formula[:70])
def test_exports_match_predict(case, program):
    if case.has_extreme_rows:
        rows = EXTREME_ROWS
        expected = [predict_or_reject(case.model, rows[k : k + 1]) for k in range(len(rows))]
        assert 1 < np.isnan(expected).sum() < len(rows) - 1
    else:
        rows, expected = NEW_ROWS, predict_outputs(case.model, NEW_ROWS)
    index = CASES.index(case)
    # The query without a dialect differs only in its parsers, which take long to plan.
    databases = [item for item in AVAILABLE_DATABASES if item.dialect or index >= len(FORMULAS)]
    results = predict_in_all_runtimes(program, index, case.model, rows, databases)
    assert_equal_results(results, expected)


def test_header_rejects_rows_in_cpp_with_fast_math(tmp_path):
    model = EXTREME_CASES[0].model
    program = compile_models([model], tmp_path, "c++", "-xc++", "-O1", "-ffast-math")
    expected = [predict_or_reject(model, EXTREME_ROWS[k : k + 1]) for k in range(len(EXTREME_ROWS))]
    assert_equal_results({"C++": predict_in_c(program, 0, model, EXTREME_ROWS)}, expected)


def test_formula_in_comment_stays_text(tmp_path):
    level = "*/ /* ??/ @ \n SELECT 1; --"
    table = TABLE.assign(fuel=TABLE.fuel.replace("gas", level))
    formula = f"y ~ x +\n I(fuel == '{level}')"
    model = gradfit.fit(table, formula=formula)
    program = compile_models([model], tmp_path, "cc", "-std=c99")
    rows = table[:9]
    assert_equal_results(
        predict_in_all_runtimes(program, 0, model, rows), predict_outputs(model, rows)
    )
    comment = "Formula: y ~ x +  I(fuel == '* / / * ? ?/ @   SELECT 1; --')"
    assert model.to_c().startswith(f"/* {comment} */\n")
    assert f"\n-- {comment}.\n" in model.to_sql()
    assert create_session(model.to_onnx()).get_modelmeta().custom_metadata_map["formula"] == formula


def test_spline_is_one_case_with_a_branch_for_each_piece():
    query = gradfit.fit(TABLE, formula="y ~ bs(z, df=5) + log(z)").to_sql(dialect="duckdb")
    margins = query.partition("gradfit_margins AS")[2]
    assert (margins.count("CASE"), margins.count("WHEN")) == (1, 5)
    assert query.count('AS "z (number)"') == 1


def test_query_omits_combinations_without_training_rows():
    model = gradfit.fit(TABLE, formula="y ~ x | shop^town", l2=1e-3)
    # There are 150 * 110 combinations.
    assert model.to_sql(dialect="duckdb").count("\n") < 3 * len(TABLE)


@pytest.mark.parametrize("dialect", [None, "sqlite"])
def test_sqlite_indexes_tables_that_follow_transforms(dialect):
    model = gradfit.fit(TABLE, formula="y ~ s(log(z)):town + shop", l2=1e-3)
    query = f"EXPLAIN QUERY PLAN {model.to_sql(dialect=dialect)}"
    plan = run_in_sqlite(query, pa.Table.from_pandas(TABLE[:1]))["detail"]
    assert {step.split()[0] for step in plan if "LEFT-JOIN" in step} == {"SEARCH"}


def test_wide_formula_is_computed_in_batches():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        rng.uniform(1, 2, (6, 1101)), columns=["y", *map("x{}".format, range(1100))]
    )
    terms = [f"poly(x{index}, 2)" for index in range(1100)]
    model = gradfit.fit(table, formula=f"y ~ {' + '.join(terms)} + x0:x1099", l2=1)
    assert "gradfit_margins_2" in model.to_sql(dialect="sqlite")
    database = next(item for item in AVAILABLE_DATABASES if item.dialect == "sqlite")
    assert_allclose(database.predict(model, table).prediction, model.predict(table), TOLERANCE)


def test_arithmetic_on_category_in_edited_model_file_is_rejected(tmp_path):
    gradfit.fit(TABLE, formula="y ~ I(fuel == 'gas')").save(tmp_path / "model.json")
    document = json.loads((tmp_path / "model.json").read_text())
    document["design"]["factors"][0]["argument"][1] = 99
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(ValueError, match="uses the category 'fuel' as a number"):
        gradfit.load(tmp_path / "model.json").to_sql()


@pytest.mark.parametrize("column_names", [["z", "x", "fuel"], ["z", "x"]])
def test_skl2onnx_converts_table_estimator_with_formula(column_names):
    formula = f"bad ~ bs(z, df=5) * {column_names[-1]} + cut(x, 3) + log2(z)"
    X, new_X = TABLE[column_names], NEW_ROWS[column_names]
    estimator = gradfit.TableClassifier(formula=formula).fit(X, TABLE.bad)
    model = skl2onnx.to_onnx(estimator, X[:1], options={"zipmap": False})
    session = create_session(model.SerializeToString())
    probabilities = session.run(None, {name: new_X[[name]].to_numpy() for name in X})[1]
    assert_allclose(probabilities, estimator.predict_proba(new_X), rtol=TOLERANCE)
