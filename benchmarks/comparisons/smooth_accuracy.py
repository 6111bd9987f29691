"""Compares the error of s(x) against the true function with that of mgcv.

Run it alone, with Rscript and mgcv installed: python smooth_accuracy.py --rows 400 10000
"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import gradfit

Vector = NDArray[np.float64]

MGCV_SCRIPT = Path(__file__).with_name("mgcv_accuracy.R")
MGCV_BASIS_SIZES = (10, 20)  # Its default, and twice that.
MGCV_FAMILIES = {"squared": "gaussian", "poisson": "poisson", "logistic": "binomial"}


def compute_two_bumps(x: Vector) -> Vector:
    return 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10


def compute_doppler(x: Vector) -> Vector:
    return 8 * np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.25))


# Each additive model has one function on [0, 1] per column.
MODELS: dict[str, list[Callable[[Vector], Vector]]] = {
    "Gu and Wahba": [
        lambda x: 2 * np.sin(np.pi * x),
        lambda x: np.exp(2 * x),
        compute_two_bumps,
        np.zeros_like,
    ],
    "sine": [lambda x: 4 * np.sin(np.pi * x)],
    "linear": [lambda x: 4 * x],
    "noise": [np.zeros_like],
    "Doppler": [compute_doppler],
}
DISTRIBUTIONS = ("uniform", "normal", "skewed")


def draw_column(
    distribution: str, row_count: int, random: np.random.Generator
) -> tuple[Vector, Vector]:
    """Returns a column, and its image in [0, 1], to which a function applies."""
    if distribution == "uniform":
        x = random.uniform(size=row_count)
        return x, x
    x = random.normal(size=row_count)
    if distribution == "normal":
        return x, np.clip(0.5 + x / 6, 0, 1)
    x = np.exp(x)
    x[: row_count // 200] *= 30
    return x, x / (x + 2)


@dataclass(frozen=True)
class Problem:
    model: str
    distribution: str
    loss: str
    row_count: int
    seed: int

    @property
    def name(self) -> str:
        return f"{self.model}-{self.distribution}-{self.loss}-{self.row_count}-{self.seed}"

    def draw_table(self) -> tuple[pd.DataFrame, Vector]:
        """Returns the table, whose last column is y, and the true linear predictor."""
        random = np.random.default_rng(self.seed)
        table = pd.DataFrame()
        margins = np.zeros(self.row_count)
        for index, function in enumerate(MODELS[self.model]):
            table[f"x{index}"], argument = draw_column(self.distribution, self.row_count, random)
            margins += function(argument)
        margins -= margins.mean()
        if self.loss == "squared":
            table["y"] = margins + 2 * random.normal(size=self.row_count)
        elif self.loss == "poisson":
            margins = 1 + margins / 5
            table["y"] = random.poisson(np.exp(margins))
        else:
            margins /= 2
            table["y"] = (random.logistic(size=self.row_count) < margins).astype(int)
        return table, margins


def make_formula(table: pd.DataFrame, arguments: str = "") -> str:
    return "y ~ " + " + ".join(f"s({name}{arguments})" for name in table.columns[:-1])


def measure_gradfit_error(problem: Problem) -> float:
    """Returns the mean squared error of the linear predictor."""
    table, margins = problem.draw_table()
    model = gradfit.fit(table, formula=make_formula(table), loss=problem.loss)
    if problem.loss == "logistic":
        fitted = np.diff(np.log(model.predict_proba(table)))[:, 0]
    else:
        fitted = model.predict(table)
    return float(
        np.mean(((np.log(fitted) if problem.loss == "poisson" else fitted) - margins) ** 2)
    )


def measure_mgcv_errors(problems: Sequence[Problem], size: int, directory: Path) -> list[float]:
    """Like measure_gradfit_error, with k=size. Reuses the results in directory."""
    lines = []
    for problem in problems:
        name = f"{problem.name}-{size}"
        if not (directory / f"{name}.out").exists():
            table, _ = problem.draw_table()
            table.to_numpy(float).T.tofile(directory / f"{name}.in")
            fields = [name, MGCV_FAMILIES[problem.loss], make_formula(table, f", k={size}"), *table]
            lines.append("\t".join(map(str, fields)) + "\n")
    if lines:
        (directory / "problems.tsv").write_text("".join(lines))
        subprocess.run(["Rscript", MGCV_SCRIPT, directory], check=True)
    results = [np.fromfile(directory / f"{problem.name}-{size}.out") for problem in problems]
    return [
        float(np.mean((fitted - problem.draw_table()[1]) ** 2))
        for fitted, problem in zip(results, problems, strict=True)
    ]


def compare_errors(problems: Sequence[Problem], directory: Path) -> pd.DataFrame:
    """Returns gradfit's root mean squared error over the seeds, and its ratio to each of mgcv's."""
    errors = pd.DataFrame([vars(problem) for problem in problems])
    errors["error"] = [measure_gradfit_error(problem) for problem in problems]
    for size in MGCV_BASIS_SIZES:
        errors[f"k={size}"] = measure_mgcv_errors(problems, size, directory)
    keys = ["row_count", "loss", "distribution", "model"]
    result = errors.drop(columns="seed").groupby(keys).mean() ** 0.5
    for size in MGCV_BASIS_SIZES:
        result[f"k={size}"] = result["error"] / result[f"k={size}"]
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[400, 10_000])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--distributions", nargs="+", choices=DISTRIBUTIONS, default=DISTRIBUTIONS)
    parser.add_argument("--losses", nargs="+", choices=MGCV_FAMILIES, default=list(MGCV_FAMILIES))
    parser.add_argument("--cache-directory", type=Path, help="keeps mgcv's results between runs")
    options = parser.parse_args()
    settings = product(
        options.models, options.distributions, options.losses, options.rows, range(options.seeds)
    )
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = options.cache_directory or Path(temporary_directory)
        directory.mkdir(exist_ok=True)
        result = compare_errors([Problem(*setting) for setting in settings], directory)
    print(result.to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
