"""Benchmarks other than fitting arrays to the optimum: descent, prediction, files and overheads."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import sklearn.linear_model
from sklearn.datasets import dump_svmlight_file

import gradfit
from comparisons import problems
from comparisons.competitors import Fit
from comparisons.problems import Problem
from comparisons.timing import (
    BenchmarkResult,
    Timing,
    measure_median_seconds,
    measure_seconds,
    run_benchmark,
)

REPOSITORY_ROOT = Path(__file__).parents[2]
COMMAND = Path(sys.executable).with_name("gradfit")


def _compare(
    workload: str,
    size: str,
    target_ratio: float,
    run_gradfit: Callable[[], Any],
    competitor_name: str,
    run_competitor: Callable[[], Any],
) -> BenchmarkResult:
    return BenchmarkResult(
        workload,
        size,
        target_ratio,
        Timing(measure_median_seconds(run_gradfit)),
        {competitor_name: Timing(measure_median_seconds(run_competitor))},
    )


def benchmark_boston() -> BenchmarkResult:
    table = np.loadtxt(REPOSITORY_ROOT / "examples/boston_train.csv", delimiter=",", skiprows=1)
    X, y = table[:, :-1].copy(), table[:, -1].copy()

    def fit_with_numpy() -> int:
        Z = np.column_stack([np.ones(len(y)), (X - X.mean(axis=0)) / X.std(axis=0)])
        theta, residual, losses = np.zeros(Z.shape[1]), -y, [y @ y / len(y)]
        while len(losses) == 1 or abs(losses[-1] - losses[-2]) >= 1e-8:
            theta -= 0.01 * 2 / len(y) * (Z.T @ residual)
            residual = Z @ theta - y
            losses.append(residual @ residual / len(y))
        return len(losses) - 1

    model = gradfit.GDRegressor(0.01, tol=1e-8)
    assert model.fit(X, y).n_iter_ == fit_with_numpy()
    return _compare(
        "Boston batch descent",
        f"{model.n_iter_:,} steps",
        100,
        lambda: model.fit(X, y),
        "NumPy loop",
        fit_with_numpy,
    )


def benchmark_sgd_epoch() -> BenchmarkResult:
    problem = problems.make_correlated_problem(1_000_000, 100, is_logistic=False)
    settings = {"learning_rate": "invscaling", "eta0": 0.001, "max_iter": 1, "tol": None}
    model, sklearn_model = (
        module.SGDRegressor(**settings) for module in (gradfit, sklearn.linear_model)
    )
    benchmark = _compare(
        "One shuffled SGD epoch",
        problem.size,
        3,
        lambda: model.fit(problem.X, problem.y),
        "scikit-learn",
        lambda: sklearn_model.fit(problem.X, problem.y),
    )
    assert model.score(problem.X, problem.y) > sklearn_model.score(problem.X, problem.y) - 0.01
    return benchmark


def benchmark_predict(row_count: int, target_ratio: float) -> BenchmarkResult:
    problem = problems.make_correlated_problem(1_000_000, 50, is_logistic=True)
    train, X = problem.sample_rows(10_000), problem.X[:row_count]
    model = gradfit.LogisticRegression().fit(train.X, train.y)
    sklearn_model = sklearn.linear_model.LogisticRegression().fit(train.X, train.y)
    sklearn_model.coef_, sklearn_model.intercept_ = model.coef_, model.intercept_
    assert np.array_equal(model.predict(X), sklearn_model.predict(X))
    return _compare(
        f"`predict`, {row_count:,} row{'s' * (row_count > 1)}",
        f"{row_count:,} × 50",
        target_ratio,
        lambda: model.predict(X),
        "scikit-learn",
        lambda: sklearn_model.predict(X),
    )


def run_command(*command: Any) -> None:
    subprocess.run([str(argument) for argument in command], check=True, capture_output=True)


def _measure_peak_megabytes(*command: Any) -> int:
    timed = ["time", "--format=%M", *map(str, command)]
    return int(subprocess.run(timed, check=True, capture_output=True).stderr.split()[-1]) // 1024


def _read_coefficients(path: Path, column_count: int, first_index: int) -> tuple[Any, float]:
    model = json.loads(path.read_text())
    coef = np.zeros(column_count)
    for name, value in model["coefficients"]:
        coef[int(name.lstrip("x")) - first_index] = value
    return coef, model["intercept"]


PIPELINE_SCRIPT = """
import sys, numpy, polars
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
table = polars.read_csv(sys.argv[1])
X = StandardScaler(copy=False).fit_transform(table.drop("y").to_numpy(writable=True))
model = LogisticRegression(solver=sys.argv[3], tol=float(sys.argv[4]), max_iter=10000)
model.fit(X, table["y"])
numpy.save(sys.argv[2], numpy.append(model.coef_, model.intercept_))
"""


def benchmark_csv_file() -> BenchmarkResult:
    import polars

    raw = problems.make_correlated_problem(750_000, 50, is_logistic=True, is_unscaled=True)
    X = raw.X.round(3)
    mean, deviation = X.mean(axis=0), X.std(axis=0)
    problem = Problem((X - mean) / deviation, raw.y, True)
    with tempfile.TemporaryDirectory() as name:
        data, output = Path(name) / "data.csv", Path(name) / "out.npy"
        table = polars.DataFrame(X, [f"x{j}" for j in range(50)])
        table.with_columns(y=raw.y.astype(int)).write_csv(data)
        gradfit_command = [COMMAND, "fit", data, "-o", output]

        def fit_gradfit(_: float) -> tuple[Any, Any]:
            run_command(*gradfit_command)
            coef, intercept = _read_coefficients(output, 50, 0)
            return coef * deviation, intercept + coef @ mean

        def make_pipeline_fit(solver: str) -> Fit:
            def fit(tol: float) -> tuple[Any, Any]:
                run_command(sys.executable, "-c", PIPELINE_SCRIPT, data, output, solver, tol)
                return np.load(output)[:-1], np.load(output)[-1]

            return fit

        solvers = ("newton-cholesky", "lbfgs")
        competitors = {
            f"Polars, scikit-learn {s}": (lambda _, s=s: make_pipeline_fit(s)) for s in solvers
        }
        benchmark = run_benchmark(
            "CSV file to a model", 8, problem, lambda _: fit_gradfit, competitors
        )
        competitor_memory = _measure_peak_megabytes(
            sys.executable,
            "-c",
            PIPELINE_SCRIPT,
            data,
            output,
            next(solver for solver in solvers if solver in benchmark.fastest_competitor),
            1e-4,
        )
        memory = (
            f"memory {_measure_peak_megabytes(*gradfit_command)} MB against {competitor_memory}"
        )
        benchmark.size = f"{data.stat().st_size / 1e6:.0f} MB; {memory}"
    return benchmark


def benchmark_libsvm_file() -> BenchmarkResult:
    problem = problems.make_text_like_problem(250_000, 200_000, strength=1)
    problem.X.data = problem.X.data.round(6)
    column_count = problem.X.shape[1]
    with tempfile.TemporaryDirectory() as name:
        data, output, vw_data = (Path(name) / file for file in ("data.txt", "out", "data.vw"))
        dump_svmlight_file(problem.X, 2 * problem.y.astype(int) - 1, str(data), zero_based=False)
        with data.open() as lines, vw_data.open("w") as converted:
            converted.writelines(line.replace(" ", " | ", 1) for line in lines)

        # The timings include reading the model back, which costs each library about the same.
        def fit_gradfit(_: float) -> tuple[Any, Any]:
            run_command(COMMAND, "fit", data, "--no-intercept", "-o", output)
            return _read_coefficients(output, column_count, 1)

        def make_liblinear_fit(solver: int) -> Fit:
            def fit(tol: float) -> tuple[Any, Any]:
                run_command("liblinear-train", "-q", "-s", solver, "-e", tol, data, output)
                header, weights = output.read_text().split("\nw\n")
                coef = np.array(weights.split(), dtype=float) * (1 if "label 1" in header else -1)
                return np.pad(coef, (0, column_count - len(coef))), 0

            return fit

        def fit_vowpal_wabbit(tol: float) -> tuple[Any, Any]:
            settings = "--quiet --loss_function logistic --bfgs --l2 1 --noconstant"
            settings += " --predict_only_model --holdout_off -b 18 --passes 1000 -c -k"
            run_command(
                sys.executable,
                "-m",
                "vowpalwabbit",
                vw_data,
                *settings.split(),
                "--termination",
                tol,
                "--readable_model",
                output,
            )
            coef = np.zeros(column_count)
            for index, _, value in (
                line.partition(":") for line in output.read_text().splitlines()
            ):
                if index.isdigit():
                    coef[int(index) - 1] = float(value)
            return coef, 0

        competitors = {
            "liblinear-train dual": lambda _: make_liblinear_fit(7),
            "liblinear-train primal": lambda _: make_liblinear_fit(0),
            "Vowpal Wabbit BFGS": lambda _: fit_vowpal_wabbit,
        }
        benchmark = run_benchmark(
            "LIBSVM file to a model", 6.2, problem, lambda _: fit_gradfit, competitors
        )
        benchmark.size = f"{data.stat().st_size / 1e6:.0f} MB"
    return benchmark


MEMORY_SCRIPT = """
import re, numpy, gradfit
def read_kb(key): return int(re.search(key + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
X = numpy.random.default_rng(0).standard_normal((1_000_000, 50))
y = X[:, 0] + X[:, 1] > X[::-1, 2]
model = gradfit.LogisticRegression()  # Imports scikit-learn, which is not counted.
open("/proc/self/clear_refs", "w").write("5")
before = read_kb("VmRSS")
model.fit(X, y)
print((read_kb("VmHWM") - before) * 1024 / X.nbytes)
"""


def measure_extra_memory_fraction() -> float:
    return float(subprocess.check_output([sys.executable, "-c", MEMORY_SCRIPT]))


def measure_report_overhead(column_count: int) -> float:
    """Returns the relative time that `--report` adds to a logistic fit of a million-row file."""
    with tempfile.TemporaryDirectory() as name:
        data, page = Path(name) / "data.csv", Path(name) / "page.html"
        run_command(
            COMMAND, "generate", "logistic", "--rows", 10**6, "--columns", column_count, "-o", data
        )
        fits = [
            partial(run_command, COMMAND, "fit", data, *options)
            for options in ([], ["--report", page])
        ]
        # Alternate the runs, so that drift in the machine's speed affects both equally.
        plain_seconds, report_seconds = np.array(
            [[measure_seconds(fit) for fit in fits] for _ in range(21)]
        ).T
    return float(np.median(report_seconds / plain_seconds)) - 1


def measure_startup_seconds() -> float:
    return measure_median_seconds(lambda: run_command(COMMAND, "--version"))


def run_engine_benchmarks() -> list[dict[str, Any]]:
    program = REPOSITORY_ROOT / "build/release/benchmarks/gradfit_benchmarks"
    selected = "--benchmark_filter=one_pass|rows:1000000/columns:50/"
    output = subprocess.check_output([program, selected, "--benchmark_format=json"])
    return list(json.loads(output)["benchmarks"])
