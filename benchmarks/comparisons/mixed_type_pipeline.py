"""A pandas pipeline for a table of mixed types. Run as a script, it is timed as a whole process."""

import sys
from typing import Any

import numpy as np
import pandas as pd

NUMERIC_COLUMNS = [*(f"x{j}" for j in range(8)), "joined", "active"]
COLUMNS_WITH_MISSING = ["x0", "x1"]
LEVEL_COUNTS = {"c0": 3, "c1": 5, "c2": 12, "c3": 50, "c4": 200, "c5": 1000}


def read_table(path: str) -> pd.DataFrame:
    types = dict.fromkeys(LEVEL_COUNTS, "category")
    return pd.read_csv(path, engine="pyarrow", dtype=types, parse_dates=["joined"])


def convert_dates_to_days(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(joined=(table["joined"] - pd.Timestamp(0)).dt.days)


def make_preprocessor() -> Any:
    from sklearn.compose import make_column_transformer
    from sklearn.impute import MissingIndicator, SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    return make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), NUMERIC_COLUMNS),
        (MissingIndicator(), COLUMNS_WITH_MISSING),
        (OneHotEncoder(handle_unknown="ignore"), list(LEVEL_COUNTS)),
    )


def fit(table: pd.DataFrame, solver: str, tol: float) -> tuple[Any, Any]:
    """Returns the coefficients (numeric columns, missing indicators, levels) and the intercept."""
    table, y = convert_dates_to_days(table), table["y"] == "yes"
    if solver == "glum":
        from glum import GeneralizedLinearRegressor

        numbers = table[NUMERIC_COLUMNS].astype(float)
        numbers = numbers.fillna(numbers.mean())
        X = pd.concat(
            [
                (numbers - numbers.mean()) / numbers.std(ddof=0),
                table[COLUMNS_WITH_MISSING].isna().astype(float).add_suffix(" missing"),
                table[list(LEVEL_COUNTS)],
            ],
            axis=1,
        )
        model = GeneralizedLinearRegressor(
            family="binomial", alpha=1 / len(y), l1_ratio=0, gradient_tol=tol
        ).fit(X, y)
    else:
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(solver=solver, tol=tol, max_iter=10_000)
        model.fit(make_preprocessor().fit_transform(table), y)
    return model.coef_, model.intercept_


if __name__ == "__main__":
    data, output, solver, tol = sys.argv[1:]
    np.save(output, np.append(*fit(read_table(data), solver, float(tol))))
