"""The exported SQL predicts the training rows as the model does, in each merged spelling."""

import sqlite3

import numpy as np
import pandas as pd

import gradfit

towns = ["München", "München", "MÜNCHEN", "Acme Inc", "Acme Inc", "Acme Inc.", "York"] * 30
table = pd.DataFrame({"town": towns, "y": np.tile([10, 11, 12, 1, 2, 3, 20], 30)})
model = gradfit.fit(table, target="y")
database = sqlite3.connect(":memory:")
table.to_sql("data", database, index=False)
error = np.abs(
    pd.read_sql(model.to_sql(), database)["prediction"].to_numpy(float) - model.predict(table)
).max()
assert error < 1e-9, f"the query differs from predict by {error:.3g}"
