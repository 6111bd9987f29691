"""Checks that the installed gradfit fits a model through each interface, outside the checkout."""

import importlib.metadata
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import gradfit


def check_installation(directory: Path) -> None:
    command = str(Path(sys.executable).with_name("gradfit"))
    data_path = directory / "line.csv"
    subprocess.run([command, "generate", "line", "-o", data_path], check=True)
    x, y = np.loadtxt(data_path, delimiter=",", skiprows=1, unpack=True)
    expected = np.polyfit(x, y, 1)[0]

    output = subprocess.check_output([command, "fit", data_path, "--json"])
    coefficients = [
        json.loads(output)["coefficients"]["x"],
        gradfit.fit(data_path).coefficients["x"],
        gradfit.LinearRegression().fit(x[:, None], y).coef_[0],
    ]
    np.testing.assert_allclose(coefficients, expected, rtol=1e-9)

    file_names = {file.name for file in importlib.metadata.files("gradfit") or []}
    assert {"LICENSE", "highway.txt", "gradfit.1"} <= file_names


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        check_installation(Path(name))
    print(f"gradfit {gradfit.__version__} works on Python {sys.version.split()[0]}")
