"""Times each feature, file to file, in the command, C++ and Python, against a baseline pipeline."""

import gzip
import pickle
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import sklearn.linear_model
from sklearn.datasets import dump_svmlight_file

import gradfit
from comparisons import baseline_pipelines, problems
from comparisons.other_workloads import COMMAND, REPOSITORY_ROOT, run_command
from comparisons.report import format_duration, format_table
from comparisons.timing import (
    LONG_COMPETITOR_RUN_SECONDS,
    measure_competitor_seconds,
    measure_median_seconds,
    measure_seconds,
)

LIBRARY_JOB = REPOSITORY_ROOT / "build/release/benchmarks/gradfit_library_job"
SMALL_ROW_COUNT = 2000
SEED = 7  # Not used by the main benchmarks or for tuning.


@dataclass
class Feature:
    title: str
    baseline: str | None  # A key of `baseline_pipelines.JOBS`.
    data: str  # The kind of target and the file extension.
    job: str = "fit"
    options: dict[str, str] = field(default_factory=dict)
    row_count: int = 1_000_000


FEATURES = [
    Feature("Least squares", "ridge", "amount.csv"),
    Feature("Logistic", "logistic", "two.csv"),
    Feature("Logistic, from gzip", "logistic", "two.csv.gz"),
    Feature("Logistic, from Parquet", "logistic", "two.parquet"),
    Feature("Logistic, from a workbook", "logistic", "two.xlsx", row_count=100_000),
    Feature("Logistic, from LIBSVM", "libsvm", "two.libsvm", row_count=200_000),
    Feature("Logistic, streamed", "logistic", "two.csv", options={"memory": "20MB"}),
    Feature("Softmax", "logistic", "five.csv"),
    Feature("Lasso", "lasso", "amount.csv", options={"l1": "0.01"}),
    Feature("Bounds", "positive", "amount.csv", options={"positive": "true"}),
    Feature("Poisson", "poisson", "count.csv", options={"loss": "poisson", "l2": "1e-4"}),
    Feature("Gamma", "gamma", "amount.csv", options={"loss": "gamma", "l2": "1e-4"}),
    Feature("Huber", "huber", "amount.csv", options={"loss": "huber"}, row_count=300_000),
    Feature("Five SGD epochs", "sgd", "amount.csv", options={"solver": "sgd", "max_iter": "5"}),
    Feature("Ridge, cross-validated", "ridge-cv", "amount.csv", options={"l2": "cv"}),
    Feature("Lasso, cross-validated", "lasso-cv", "amount.csv", options={"l1": "cv"}),
    Feature("Logistic, cross-validated", "logistic-cv", "two.csv", "fit", {"l2": "cv"}, 300_000),
    Feature("Standard errors", "statistics", "two.csv", options={"stats": "true"}),
    Feature("Report", "report", "two.csv", "report"),
    Feature("Predictions", "predict", "two.csv", "predict"),
    Feature("Metrics", "score", "two.csv", "score"),
    Feature("Saving coefficients", None, "wide.libsvm", "save"),
    Feature("Loading coefficients", "load", "wide.libsvm", "load"),
]


def _make_table(target: str, row_count: int) -> Any:
    """Returns 14 unscaled numeric columns, categories of 6 and 25 levels, and the target `y`."""
    import polars

    rng = np.random.default_rng(SEED)
    X = problems.make_correlated_problem(
        row_count, 14, is_logistic=False, is_unscaled=True, seed=SEED
    ).X.round(3)
    margins = (X - X.mean(axis=0)) / X.std(axis=0) @ rng.normal(0, 0.2, (14, 5))
    columns = polars.DataFrame(X, [f"x{j}" for j in range(14)])
    for level_count in (6, 25):
        codes = rng.integers(0, level_count, row_count)
        margins += rng.normal(0, 0.4, (level_count, 5))[codes]
        columns = columns.with_columns(polars.format("kind {}", codes).alias(f"c{level_count}"))
    targets = {
        "amount": rng.gamma(3, np.exp(margins[:, 0] / 2)).round(4) + 1e-4,
        "count": rng.poisson(np.exp(margins[:, 0])),
        "two": (margins[:, 0] > rng.logistic(size=row_count)).astype(int),
        "five": np.array(list("abcde"))[np.argmax(margins + rng.gumbel(size=(row_count, 5)), 1)],
    }
    return columns.with_columns(y=polars.Series(targets[target]))


def _write_data(path: Path, target: str, extension: str, row_count: int) -> None:
    if target == "wide":  # A model with `row_count` coefficients.
        values = np.random.default_rng(SEED).random((row_count // 100, 100)).round(4)
        with path.open("w") as file:
            for i, row in enumerate(values):
                print(i % 2, *(f"{100 * i + j}:{x}" for j, x in enumerate(row, 1)), file=file)
    elif extension == "libsvm":
        problem = problems.make_text_like_problem(row_count, 50_000, 1, seed=SEED)
        dump_svmlight_file(problem.X, problem.y, str(path), zero_based=False)
    elif extension == "csv.gz":
        path.write_bytes(gzip.compress(_make_table(target, row_count).write_csv().encode(), 1))
    else:
        getattr(_make_table(target, row_count), f"write_{extension.replace('xlsx', 'excel')}")(path)


@dataclass
class Files:
    data: Path
    model: Path
    baseline_model: Path
    output: Path


def _prepare_files(feature: Feature, row_count: int, directory: Path) -> Files:
    data = directory / f"{row_count}-{feature.data}"
    files = Files(
        data, directory / "model.json", directory / "model.pickle", directory / "output.html"
    )
    target, extension = feature.data.split(".", 1)
    if not data.exists():
        _write_data(data, target, extension, row_count)
    if feature.job not in ("fit", "report"):
        gradfit.fit(data).save(files.model)
    if target == "wide":  # A model that reads columns by name must store the names.
        baseline, coefficients = (
            sklearn.linear_model.Ridge(),
            gradfit.load(files.model).coefficients,
        )
        baseline.feature_names_in_ = np.array(list(coefficients), dtype=object)
        baseline.coef_ = np.array(list(coefficients.values()))
        files.baseline_model.write_bytes(pickle.dumps(baseline))
    elif feature.job in ("predict", "score"):
        baseline_pipelines.JOBS["logistic"](data, data, files.baseline_model)
    return files


def _get_command_arguments(feature: Feature, files: Files) -> list[Any] | None:
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in feature.options.items()]
    return {
        "fit": ["fit", files.data, "-o", files.output, *flags],
        "report": ["fit", files.data, "--report", files.output],
        "predict": ["predict", files.model, files.data, "-o", files.output],
        "score": ["score", files.model, files.data],
        "load": ["show", files.model],
    }.get(feature.job)


def _make_python_job(feature: Feature, files: Files) -> Callable[[], Any]:
    import polars

    def predict() -> None:
        probabilities = gradfit.load(files.model).predict_proba(files.data)
        polars.DataFrame(probabilities).with_columns(prediction=probabilities.argmax(1)).write_csv(
            files.output
        )

    if feature.job == "save":
        return partial(gradfit.load(files.model).save, files.output)
    return {
        "fit": lambda: gradfit.fit(files.data, **feature.options).save(files.output),
        "report": lambda: gradfit.fit(files.data, report=files.output),
        "predict": predict,
        "score": lambda: gradfit.load(files.model).score(files.data),
        "load": lambda: gradfit.load(files.model),
    }[feature.job]


def _measure_baseline(feature: Feature, files: Files) -> tuple[float, float]:
    """Returns the baseline's seconds as a whole process, and as an in-process call."""
    if feature.baseline is None:
        model = pickle.loads(files.baseline_model.read_bytes())
        return np.nan, measure_median_seconds(lambda: files.output.write_bytes(pickle.dumps(model)))
    paths = files.data, files.baseline_model, files.output
    run_process = partial(
        run_command, sys.executable, baseline_pipelines.__file__, feature.baseline, *paths
    )
    first_seconds = measure_seconds(run_process)
    process_seconds = (
        first_seconds
        if first_seconds > LONG_COMPETITOR_RUN_SECONDS
        else min(first_seconds, measure_seconds(run_process))
    )
    return process_seconds, measure_competitor_seconds(
        partial(baseline_pipelines.JOBS[feature.baseline], *paths)
    )


def _measure_gradfit(feature: Feature, files: Files) -> list[float]:
    """Returns the seconds of the command, C++ and Python, or NaN where the job is unsupported."""
    seconds = [np.nan, np.nan, measure_median_seconds(_make_python_job(feature, files))]
    if arguments := _get_command_arguments(feature, files):
        seconds[0] = measure_median_seconds(partial(run_command, COMMAND, *arguments))
    if files.data.suffix not in (".parquet", ".xlsx"):
        options = [argument for pair in feature.options.items() for argument in pair]
        job = [LIBRARY_JOB, feature.job, files.data, files.model, files.output, *options]
        seconds[1] = float(subprocess.check_output(job))
    return seconds


def format_comparison(gradfit_seconds: float, baseline_seconds: float) -> str:
    """Formats gradfit's time and its speedup, which is bold if it is below 1."""
    if np.isnan(gradfit_seconds):
        return ""
    speedup = baseline_seconds / gradfit_seconds
    ratio = f"{speedup:.1g}×" if speedup < 0.1 else f"{speedup:.{1 if speedup < 10 else 0}f}×"
    marked_ratio = ratio if baseline_seconds >= gradfit_seconds else f"**{ratio}**"
    return f"{format_duration(gradfit_seconds)}, {marked_ratio}"


def _measure_feature(feature: Feature, directory: Path) -> list[str]:
    cells = [feature.title, f"{feature.row_count:,}"]
    for row_count in (SMALL_ROW_COUNT, feature.row_count):
        files = _prepare_files(feature, row_count, directory)
        gradfit_seconds, (process_seconds, call_seconds) = (
            _measure_gradfit(feature, files),
            _measure_baseline(feature, files),
        )
        cells += map(
            format_comparison, gradfit_seconds, (process_seconds, call_seconds, call_seconds)
        )
    tenth_seconds = measure_median_seconds(
        _make_python_job(feature, _prepare_files(feature, feature.row_count // 10, directory))
    )
    return [*cells, f"{gradfit_seconds[-1] / tenth_seconds:.1f}×"]


def measure_imports() -> Iterator[list[str]]:
    for gradfit_import, baseline_import in (
        ("from gradfit import Ridge", "from sklearn.linear_model import Ridge"),
        ("from gradfit import fit", "import polars, sklearn.linear_model"),
    ):
        runs = (
            partial(run_command, sys.executable, "-c", text)
            for text in (gradfit_import, baseline_import)
        )
        yield [
            f"`{gradfit_import}`",
            f"`{baseline_import}`",
            format_comparison(*map(measure_median_seconds, runs)),
        ]


def run_suite(filters: list[str]) -> dict[str, str]:
    warnings.simplefilter("ignore")
    table_rows = []
    with tempfile.TemporaryDirectory() as name:
        for feature in FEATURES:
            if not filters or any(text.lower() in feature.title.lower() for text in filters):
                table_rows.append(_measure_feature(feature, Path(name)))
                print(*table_rows[-1], sep=" | ", flush=True)
    interfaces = ["command", "C++", "Python"]
    header = [f"{size}: {interface}" for size in ("Small", "Large") for interface in interfaces]
    return {
        "features": format_table(["Feature", "Large", *header, "Growth"], table_rows),
        "imports": format_table(["Import", "Against", "Time"], list(measure_imports())),
    }
