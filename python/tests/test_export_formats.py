"""The exports either parse a cell format as `predict` does, or reject it."""

import itertools

import numpy as np
import pandas as pd
import pytest

from .export_runner import Exports, fit_model, run_gradfit, write_csv
from .sql_databases import AVAILABLE_DATABASES

ROW_COUNT = 48
RNG = np.random.default_rng(0)
AMOUNTS = RNG.choice([-1, 1], ROW_COUNT) * 10 ** RNG.uniform(-1, 7, ROW_COUNT)
TIMESTAMPS = pd.Timestamp("1995-01-01") + pd.to_timedelta(RNG.integers(0, 1e12, ROW_COUNT), "ms")
DURATIONS = pd.to_timedelta(RNG.integers(-2e5, 9e5, ROW_COUNT), "s")
ORDINAL_SUFFIXES = {1: "st", 2: "nd", 3: "rd", 21: "st", 22: "nd", 23: "rd", 31: "st"}


def format_amounts(template, negative_template=None, separators=",."):
    """`separators` are the thousands separator and the decimal separator."""
    translation = str.maketrans(",.", separators)
    return [
        (template if value > 0 else negative_template or "-" + template).format(
            f"{abs(value):,.2f}".translate(translation)
        )
        for value in AMOUNTS
    ]


def format_timestamps(*templates):
    """Cycles through `templates`, in which %o is the day with its ordinal suffix."""
    return [
        timestamp.strftime(
            template.replace("%o", f"{timestamp.day}{ORDINAL_SUFFIXES.get(timestamp.day, 'th')}")
        )
        for timestamp, template in zip(TIMESTAMPS, itertools.cycle(templates))
    ]


def repeat_cells(*cells):
    return list(itertools.islice(itertools.cycle(cells), ROW_COUNT))


NUMBERS = [
    [f"{value:.3E}" for value in AMOUNTS],
    format_amounts("{}"),
    format_amounts("+{}", "- {}"),
    format_amounts("{}", "({})"),
    format_amounts("{}", "−{}"),
    format_amounts("${}"),
    format_amounts("${}", "$-{}"),
    format_amounts("${}", "(${})"),
    format_amounts(" $   {} ", " $   ({})"),
    format_amounts("USD {}", "-US${}"),
    format_amounts("Rs.{}"),
    format_amounts("{}円"),
    format_amounts("{} kg"),
    format_amounts("{} m²"),
    format_amounts("{}%", "({} %)"),
    format_amounts("{}\uff05"),
    format_amounts("CHF {}", separators="\u2019."),
    format_amounts("{}", separators=" ."),
    format_amounts("{}\xa0€", separators="\u202f,"),
    format_amounts("{}", separators=".,"),
    repeat_cells("$ -", "$.50", "$12.", "$1,200"),
    repeat_cells("1,23,456.5", "12,34,567", "999"),
    repeat_cells("1,5", "1,250", "2"),
]
DECIMAL_COMMA_NUMBERS = [
    [f"{value:.3f}".replace(".", ",") for value in AMOUNTS],
    format_amounts("{}", separators=".,"),
    format_amounts("{} EUR", "({} €)", separators=" ,"),
    format_amounts("{} kr.", separators=".,"),
    format_amounts("{}\xa0%", separators=".,"),
    format_amounts("R$ {}", separators=".,"),
    format_amounts("${}"),
    repeat_cells("1.5", "2.25", "1234.567"),
]
DAY_FIRST_DATES = [
    format_timestamps(template)
    for template in [
        "%Y%m%d",
        "%Y/%m/%d",
        "%Y.%m.%d",
        "%Y-%m",
        "%m/%Y",
        "%d/%m/%Y",
        "%-d.%-m.%Y %H:%M",
        "%d %b %y",
        "%d-%b-%Y",
        "%d%^b%Y",
        "%o of %B %Y",
        "%Y-%b-%d",
        "%B %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%Y年%-m月%-d日",
        "%Y年%-m月",
        "%Y년 %-m월 %-d일 %H:%M",
    ]
]
MONTH_FIRST_DATES = [
    format_timestamps("%-m/%-d/%y"),
    format_timestamps("%m/%d/%Y %-I:%M:%S %p"),
    format_timestamps("%b. %d, %Y"),
    format_timestamps("%A, %B %o, %Y at %-I:%M\u202f%p"),
    format_timestamps("%Y-%m-%dT%H:%M:%S.%fZ", "%Y-%m-%d %H:%M:%S,%f", "%Y-%m-%d"),
    format_timestamps(
        *(f"%Y-%m-%d %H:%M:%S{zone}" for zone in ["+01", "-0330", " +05:45", " UTC"])
    ),
    format_timestamps(*(f"%Y-%m-%d %H:%M {zone}" for zone in ["EST", "PDT", "CEST", "GMT+2"])),
    repeat_cells("01/01/2020", "01/01/2021", "02/02/2022"),
    repeat_cells("Sept 3 2020", "Tues, Feb 29 2000", "Dec 31 1899"),
]
TIMES = [
    format_timestamps("%H:%M"),
    format_timestamps("%H:%M:%S.%f"),
    format_timestamps("%-I:%M%P", "%I:%M:%S %p"),
    format_timestamps("%H.%M.%S"),
    repeat_cells("12:05 a.m.", "12:30 p.m.", "6:30 p.m."),
    repeat_cells("125:00:05", "-1:30:00.5", "0:00:00"),
    repeat_cells("2 days", "1 day", "-3 days"),
    [str(duration) for duration in DURATIONS],
    [str(duration.to_pytimedelta()) for duration in DURATIONS],
]
BOOLEANS = [repeat_cells("True", "FALSE", "1", "0.00", "")]


def write_columns(directory, columns, separator=","):
    named_columns = {f"x{index}": cells for index, cells in enumerate(columns)}
    target = np.random.default_rng(1).normal(size=ROW_COUNT).round(2) * 100
    return write_csv(directory / "train.csv", named_columns | {"y": target.astype(int)}, separator)


@pytest.mark.parametrize(
    ("kind", "columns", "separator"),
    [
        pytest.param("number", NUMBERS, ",", id="numbers"),
        pytest.param("number", DECIMAL_COMMA_NUMBERS, ";", id="decimal commas"),
        pytest.param("date", DAY_FIRST_DATES, ",", id="day first"),
        pytest.param("date", MONTH_FIRST_DATES, ",", id="month first"),
        pytest.param("time", TIMES, ",", id="times"),
        pytest.param("boolean", BOOLEANS, ",", id="booleans"),
    ],
)
def test_accepted_formats_match_predict(tmp_path, kind, columns, separator):
    path = write_columns(tmp_path, columns, separator)
    exports = Exports(fit_model(path, "--l2", "0.1"))
    assert [column["kind"] for column in exports.info["columns"]] == [kind] * len(columns)
    exports.assert_match(path, separator)


@pytest.mark.parametrize(
    "cells",
    [
        format_amounts("%{}"),
        repeat_cells("\uff11\uff12", "\uff13", "5"),
        repeat_cells("true", "false", "$1"),
        format_timestamps("%Y%m%dT%H%M%S"),
        format_timestamps("%a %b %d %H:%M:%S %Y"),
        format_timestamps("%H:%M %d/%m/%Y"),
        format_timestamps("%Y-%m-%d %a"),
        format_timestamps("%Y %B %o"),
        format_timestamps("%y年%m月%d日"),
        format_timestamps("%Y-%m-%d", "%Y-%m-%d", "%a %b %d %H:%M:%S +0000 %Y"),
    ],
    ids=lambda cells: ascii(cells[2]),
)
def test_unsupported_formats_are_rejected(tmp_path, cells):
    model_path = fit_model(write_columns(tmp_path, [cells]))
    for language in ("sql", "c"):
        message = run_gradfit("export", model_path, "--to", language, expected_code=2)
        assert "the column 'x0'" in message
        assert any(f"such as '{cell}'" in message for cell in cells)
        assert "convert the column to the format" in message


@pytest.mark.parametrize(
    "training_cells",
    [NUMBERS[1], NUMBERS[14], NUMBERS[19], DAY_FIRST_DATES[5], TIMES[0], BOOLEANS[0]],
    ids=lambda cells: cells[0],
)
def test_invalid_cell_gives_no_prediction(tmp_path, training_cells):
    exports = Exports(fit_model(write_columns(tmp_path, [training_cells])))
    invalid_cells = [
        *["65+", "1+2", "1-2", "12abc", "-", "+", ".", "e", "1e", "e5", "1e+", "1e5e5", "1e5.5"],
        *["--1", "+-1", "()", "(", "1.2.3", "1,2,345", "inf", "1e999", "9" * 400, "0x10", "1_0"],
        *["2024-02-30", "2024-13-01", "2024-W05", "before Jan 2024", "2024-01-31 10:30 XYZ"],
        *["10:", ":30", "10:61", "13:00 pm", "1:2:3", "days", "x days", "北京", "10:30+"],
    ]
    for name, result in exports.predict_in_all_runtimes(
        pd.DataFrame({"x0": invalid_cells})
    ).items():
        assert list(itertools.compress(invalid_cells, result["prediction"].notna())) == [], name


def test_random_text_never_aborts_query(tmp_path):
    columns = [NUMBERS[5], NUMBERS[19], DAY_FIRST_DATES[5], TIMES[0], BOOLEANS[0]]
    columns.append(repeat_cells("1", "2", "65+"))
    options = ["--categorical", "x5", "--missing=-1", "--missing", "x2=1900-01-01"]
    exports = Exports(fit_model(write_columns(tmp_path, columns), *options))
    tokens = [*"0159+-.,:e ()$%/t'\0é", "2024", "31", "jan", " days", "pm", "9" * 20, "1e308"]
    rng = np.random.default_rng(0)
    cells = ["".join(rng.choice(tokens, rng.integers(1, 7))) for _ in range(3000)]
    table = pd.DataFrame({f"x{index}": cells for index in range(len(columns))})
    for database in AVAILABLE_DATABASES:
        rows = table.head(1000) if database.dialect else table
        if database.dialect == "postgresql":  # It cannot store a NUL character.
            rows = rows.replace("\0", "\1", regex=True)
        assert len(database.predict(exports.model, rows)) == len(rows), database.name
