"""Spark's INT96 timestamps include dates before 1677."""

import json
from pathlib import Path

import numpy as np

import gradfit

directory = Path(__file__).with_suffix("")
expected = json.loads((directory / "expect.json").read_text())
path = directory / "data.parquet"
predictions = gradfit.fit(path, target="y", l2=0).predict(path)
np.testing.assert_allclose(predictions, expected["values"], rtol=0, atol=expected["tolerance"])
