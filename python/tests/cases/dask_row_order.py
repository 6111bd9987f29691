"""X and y come from one Dask frame whose row order changes on each computation."""

import dask.dataframe as dd
import numpy as np
import pandas as pd

import gradfit

rng = np.random.default_rng(3)
table = pd.DataFrame({"a": rng.normal(size=2000)})
table["y"] = 3 * table["a"] + 0.1 * rng.normal(size=2000)
frame = dd.from_pandas(table, npartitions=4).map_partitions(
    lambda partition: partition.sample(frac=1), meta=table
)
coefficient = gradfit.LinearRegression().fit(frame[["a"]], frame["y"]).coef_[0]
assert abs(coefficient - 3) < 0.02, f"the coefficient is {coefficient:.3f}, expected 3"
