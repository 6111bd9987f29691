"""The partition column of Hive-style Parquet data is a column, given the files or the directory."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import gradfit

rng = np.random.default_rng(5)
table = pd.DataFrame({"x": rng.normal(size=300), "region": rng.choice(["east", "west"], 300)})
table["y"] = table["x"] + 5 * (table["region"] == "east") + 0.1 * rng.normal(size=300)
with tempfile.TemporaryDirectory() as directory:
    table.to_parquet(directory, partition_cols=["region"], index=False)
    for source in ([str(path) for path in Path(directory).glob("*/*.parquet")], directory):
        r2 = gradfit.fit(source, target="y").info["train"]["r2"]
        assert r2 > 0.99, f"R2 is {r2:.3f}: the column 'region' was lost"
