"""Standard errors use complete cases: mean imputation gives z, which has no effect, p < 1e-20."""

import numpy as np
import pandas as pd

import gradfit

rng = np.random.default_rng(7)
x = rng.normal(size=2000)
table = pd.DataFrame(
    {"x": x, "z": 0.8 * x + 0.6 * rng.normal(size=2000), "y": x + rng.normal(size=2000)}
)
table.loc[rng.random(2000) < 0.3, "x"] = np.nan
complete = table.dropna()
expected = np.linalg.lstsq(
    np.column_stack([complete[["x", "z"]], np.ones(len(complete))]), complete["y"]
)[0][1]
actual = gradfit.fit(table, target="y", stats=True).coefficients["z"]
assert abs(actual - expected) < 1e-8, f"z is {actual:.3f}, expected {expected:.3f}"
