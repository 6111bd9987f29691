"""The library names options by identifier, and each front end spells them in its own syntax."""

import json
import re
import subprocess
import sys
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn.exceptions import ConvergenceWarning

import gradfit
from gradfit import _core

TABLE = {"x": [1.0, 2, 3, 4, 5, 6], "y": [1.5, 2.5, 2, 4.5, 5, 7]}
# Column names and values that resemble a flag or a placeholder.
FLAG_LIKE_TEXTS = ["--l2", "a --max-iter b", "it's --no-header", "@l2(cv) {}"]
# Parameters of functions other than `fit`, which are not in the option table.
OTHER_PARAMETERS = {"test", "table", "prefix", "json", "help", "rows", "columns", "noise"}

# A comment, a raw string, a character, or adjacent string literals with the call that they start.
CPP_TOKEN = re.compile(
    r"""//.*|R"(?P<delimiter>\w*)\((?s:.*?)\)(?P=delimiter)"|'(?:[^'\\\n]|\\.)'"""
    r"""|(?:(?P<function>\w+)\(\s*|(?P<rejection>reject_cell|reject_token|reject)\([^";]*)?"""
    r"""(?P<literals>(?:"(?:[^"\\\n]|\\.)*"\s*)+)"""
)
PLACEHOLDER = re.compile(r"@([a-z]\w*|\{\})(?:\(([^)]*)\))?")


@pytest.fixture
def source_strings(repository_root):
    """Returns each string in the library as its file name, its text and whether it is a pattern."""
    return [
        (
            path.name,
            re.sub(r'"\s+"', "", token["literals"].strip())[1:-1],
            token["function"] in ("fail", "make_diagnostic") or bool(token["rejection"]),
        )
        for path in (repository_root / "src").rglob("*.[chi][pn][pl]")
        for token in CPP_TOKEN.finditer(path.read_text())
        if token["literals"]
    ]


def run_command(*arguments):
    command = [sys.executable, "-m", "gradfit", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def get_error_message(data, **options):
    with pytest.raises(ValueError) as error:  # noqa: PT011
        gradfit.fit(data, **options)
    return str(error.value)


def fit_with_notes(data, **options):
    with warnings.catch_warnings(record=True) as records:
        warnings.simplefilter("always")
        model = gradfit.fit(data, **options)
    return model, "\n".join(str(record.message) for record in records)


def test_only_the_renderer_spells_flags(source_strings):
    texts = [text for _, text, _ in source_strings if re.search(r"(?<!iconv )--[a-z{]", text)]
    assert texts == ["--{}"]


def test_placeholders_are_only_in_patterns(source_strings):
    for file_name, text, is_pattern in source_strings:
        if is_pattern:
            assert not re.search(r"[{}]", re.sub(r"\{(:[^{}]*)?\}", "", text)), text
            assert "@" not in PLACEHOLDER.sub("", text), text
        elif file_name != "option_table.cpp":  # Its help texts are expanded at run time.
            assert not PLACEHOLDER.search(text), text
    help_text = run_command("fit", "--help").stdout
    assert "--init uniform" in " ".join(help_text.split())
    assert "@" not in help_text


def test_placeholders_name_options_and_valid_values(source_strings):
    placeholders = {match for _, text, _ in source_strings for match in PLACEHOLDER.findall(text)}
    assert len(placeholders) > 50
    for name, value in placeholders:
        assert name in {*_core.options, *OTHER_PARAMETERS, "{}"}
        if value not in ("", "{}"):
            # A valid value reaches the check of the second option.
            message = get_error_message(TABLE, **{name: value.strip("'"), "threads": 0})
            assert message.startswith("`threads` needs"), message


def test_each_front_end_spells_an_error(tmp_path):
    message = get_error_message(TABLE, tweedie_power=1.5)
    assert message.endswith('`tweedie_power` has no effect alone; add `loss="tweedie"`')
    pd.DataFrame(TABLE).to_csv(tmp_path / "table.csv", index=False)
    result = run_command("fit", tmp_path / "table.csv", "--tweedie-power", 1.5)
    assert "table.csv: --tweedie-power has no effect alone; add --loss tweedie\n" in result.stderr


def test_values_are_python_literals():
    assert "add `stats=True`" in get_error_message(TABLE, robust=True)
    assert '`l2="cv"` or `l1="cv"`' in get_error_message(TABLE, folds=3)
    table = {"x": TABLE["x"], "y": list("ababab")}
    assert "`event='false'` is not a label" in get_error_message(table, event="false")
    with pytest.raises(ValueError, match=r"^`prefix` must start"):
        gradfit.fit(TABLE).to_c("1")


def test_false_flag_value(tmp_path):
    (tmp_path / "table.csv").write_text("x,2\n1,3\n2,5\n3,6\n")
    assert "`header=True` or `header=False`" in get_error_message(tmp_path / "table.csv")
    assert "add --header or --no-header" in run_command("fit", tmp_path / "table.csv").stderr


@pytest.mark.parametrize("text", FLAG_LIKE_TEXTS)
def test_user_text_is_unchanged_in_errors(text, tmp_path):
    path = tmp_path / f"{text}.csv"
    pd.DataFrame({text: TABLE["x"], "y": TABLE["y"]}).to_csv(path, index=False)
    message = get_error_message(path, ignore=f"{text}2")
    assert message.startswith(f"{path}: there is no column '{text}2' for `ignore`")
    assert message.endswith(f"The columns are '{text}', 'y'")

    message = get_error_message({text: TABLE["x"], "y": list("aaabbb")}, l2=0)
    assert message.startswith(f"separable: the column '{text}' separates")
    assert message.endswith("with `l2`, or if it is target leakage, exclude it with `ignore`")


@pytest.mark.parametrize("text", FLAG_LIKE_TEXTS)
def test_notes_have_keywords_and_saved_models_have_flags(text, tmp_path):
    model, notes = fit_with_notes({text: TABLE["x"], **TABLE}, stats=True)
    reason = f"those of '{text}', 'x', because these are collinear"
    assert re.search(f"statistics omitted: {re.escape(reason)}.* with `ignore`$", notes)
    model.save(tmp_path / "model.json")
    withheld = json.loads((tmp_path / "model.json").read_text())["statistics"]["withheld"]
    assert re.fullmatch(f"{re.escape(reason)}.* with --ignore", withheld)


@pytest.mark.parametrize("is_partitioned", [False, True])
def test_notes_on_rows_and_target(is_partitioned):
    def get_notes(frame, **options):
        return fit_with_notes(dd.from_pandas(frame, 2) if is_partitioned else frame, **options)[1]

    frame = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["x", "y"])
    assert 'add `loss="logistic"`' in get_notes(frame.assign(y=np.arange(200) % 3))
    frame.loc[:9, "y"] = -9999
    frame.loc[20, "x"] = np.nan
    notes = get_notes(frame, stats=True)
    assert "the target: -9999 read as missing in 10 rows (`numeric` keeps it)" in notes
    assert '(`missing_rows="impute"` keeps them)' in notes


def test_errors_from_worker_processes():
    frame = dd.from_pandas(pd.DataFrame({"a --l2": TABLE["x"], "y": -np.array(TABLE["y"])}), 2)
    X = frame[["a --l2"]].to_dask_array(lengths=True)
    with Client(n_workers=1, threads_per_worker=1, dashboard_address=None):
        assert re.search("for `weight`;.* 'a --l2'", get_error_message(frame, weight="w"))
        assert 'but `loss="poisson"` needs' in get_error_message(frame, loss="poisson")
        with pytest.raises(ValueError, match=r"^partition \d: X\[0, 0\] is infinity"):
            gradfit.Ridge().fit(X * np.inf, X[:, 0])


def test_estimators_use_their_parameter_names(make_problem):
    estimator = gradfit.LogisticRegression(max_iter=1)
    with pytest.warns(ConvergenceWarning, match=r"iterations; raise max_iter\.$"):
        estimator.fit(*make_problem(estimator))
    X, y = make_problem(gradfit.Ridge())
    arrays = (_core.make_dense_view(X), y, None)
    with pytest.raises(ValueError, match=r'add solver="sgd" or batch_size$'):
        gradfit.Ridge()._run_fit(*arrays, {"solver": "gd", "schedule": "adaptive"})
    with pytest.raises(ValueError, match=r"^alpha needs a number of 0 or more"):
        gradfit.Ridge()._run_fit(*arrays, {"l2": -1})


def test_multi_target_error_names_y():
    y = np.ones((6, 2))
    y[4, 1] = np.nan
    with pytest.raises(ValueError, match=r"^y\[4, 1\] is NaN"):
        _core.fit_targets(*map(_core.make_dense_view, (np.eye(6), y)), None, {}, False)
