"""Data larger than memory: a label-sorted file under a memory limit, and a two-process cluster."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import gradfit
from comparisons import problems
from comparisons.other_workloads import COMMAND
from comparisons.timing import MAX_COMPETITOR_GAP, measure_median_seconds, measure_seconds

COLUMN_COUNT = 50
BLOCK_ROW_COUNT = 200_000
BUDGET_MB = 200
MEMORY_LIMIT_MB = 250
PASS_COUNTS = (14, 15, 16, 18, 20, 25, 40)


def _generate_sorted_blocks(block_count: int) -> Iterator[tuple[Any, Any]]:
    """Yields all the rows of class 0, then all those of class 1."""
    for label in (0, 1):
        rng = np.random.default_rng(0)
        loadings, true_coefficients = (
            rng.normal(size=(5, COLUMN_COUNT)),
            rng.normal(size=COLUMN_COUNT) / 14,
        )
        for _ in range(block_count):
            X = rng.normal(size=(BLOCK_ROW_COUNT, COLUMN_COUNT))
            X += rng.normal(size=(BLOCK_ROW_COUNT, 5)) @ loadings
            has_label = (X @ true_coefficients > rng.logistic(size=BLOCK_ROW_COUNT)) == label
            yield X[has_label].round(4), np.full(has_label.sum(), label)


def write_csv(path: Path, block_count: int) -> None:
    import polars

    with path.open("wb") as file:
        for k, (X, y) in enumerate(_generate_sorted_blocks(block_count)):
            table = polars.DataFrame(X, [f"x{j}" for j in range(COLUMN_COUNT)]).with_columns(y=y)
            table.write_csv(file, include_header=k == 0)


def _run_fit(path: Path, *, has_memory_limit: bool) -> dict[str, Any]:
    limit_command = ["prlimit", f"--data={MEMORY_LIMIT_MB * 10**6}"] if has_memory_limit else []
    budget = f"{BUDGET_MB}MB" if has_memory_limit else "1TB"
    command = [
        "time",
        "--format=%M",
        *limit_command,
        COMMAND,
        "fit",
        path,
        "--json",
        "--memory",
        budget,
    ]
    start = time.perf_counter()
    result = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    report = json.loads(result.stdout)
    return report | {"seconds": seconds, "peak": int(result.stderr.split()[-1]) * 1024 / 1e6}


def benchmark_memory_limit(directory: Path) -> None:
    path = directory / "sorted.csv"
    if not path.exists():
        write_csv(path, 55)
    print(f"{path.stat().st_size / 1e9:.2f} GB")
    for has_memory_limit in (False, True) * 2:
        fit = _run_fit(path, has_memory_limit=has_memory_limit)
        print(
            f"{'streamed' if has_memory_limit else 'in memory'}: {fit['seconds']:.2f} s,"
            f" {fit['peak']:.0f} MB, {fit['passes']:.1f} passes, {fit['rows']:,} rows,"
            f" objective {fit['objective']!r}"
        )


def benchmark_vowpal_wabbit(directory: Path) -> None:
    """Its online solver fails on sorted rows, so the comparison uses L-BFGS over its cache file."""
    import polars

    path, vw_path = directory / "part.csv", directory / "part.vw"
    write_csv(path, 10)
    table = polars.read_csv(path)
    pairs = [polars.format(f"{j + 1}:{{}}", f"x{j}") for j in range(COLUMN_COUNT)]
    line = polars.concat_str(2 * polars.col("y") - 1, polars.lit("|"), *pairs, separator=" ")
    table.select(line).write_csv(vw_path, include_header=False)
    X, signs = table.drop("y").to_numpy(), 2 * table["y"].to_numpy() - 1
    os.sync()  # Pending writeback of those files would slow the first run.
    median_fit = sorted(
        (_run_fit(path, has_memory_limit=True) for _ in range(3)), key=lambda fit: fit["seconds"]
    )[1]
    best = gradfit.LogisticRegression(C=math.inf).fit(X, signs)
    min_loss = np.logaddexp(0, -signs * best.decision_function(X)).mean()
    print(
        f"gradfit: {median_fit['seconds']:.2f} s on {median_fit['rows']:,} rows;"
        f" log-loss {min_loss:.7f}"
    )
    weights_path = directory / "weights"
    for method in (
        ["--passes", "1"],
        *(["--bfgs", "--l2", "1", "--termination", "0", "--passes", f"{n}"] for n in PASS_COUNTS),
    ):
        command = [sys.executable, "-m", "vowpalwabbit", "-d", vw_path, "-k", "-c", "--holdout_off"]
        command += ["--loss_function", "logistic", "-b", "8", "--readable_model", weights_path]
        command += ["--predict_only_model", *method]
        start = time.perf_counter()
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        seconds = time.perf_counter() - start
        theta = np.zeros(256)
        for entry in weights_path.read_text().splitlines():
            index, _, value = entry.partition(":")
            if index.isdigit():
                theta[int(index)] = float(value.split()[0])
        constant = theta[11650396 % 256]  # Its fixed hash of the intercept.
        gap = (
            np.logaddexp(0, -signs * (X @ theta[1 : COLUMN_COUNT + 1] + constant)).mean() / min_loss
            - 1
        )
        print(f"vw {' '.join(method)}: {seconds:.1f} s, gap {gap:.1e}", flush=True)
        if gap <= MAX_COMPETITOR_GAP:
            break


def benchmark_cluster(_: Path) -> None:
    import dask.array as da
    from dask_ml.linear_model import LogisticRegression
    from distributed import Client, wait

    warnings.simplefilter("ignore", FutureWarning)
    problem = problems.make_correlated_problem(2_000_000, COLUMN_COUNT, is_logistic=True)
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        X, y = (
            da.concatenate(
                [
                    da.from_delayed(client.scatter(part), part.shape, part.dtype)
                    for part in np.array_split(array, 8)
                ]
            ).persist()
            for array in (problem.X, problem.y)
        )
        wait([X, y])
        model = gradfit.LogisticRegression()
        seconds = measure_median_seconds(lambda: model.fit(X, y))
        min_objective = problem.compute_objective(model.coef_, model.intercept_)
        print(f"gradfit: {seconds:.2f} s", flush=True)
        for solver in ("lbfgs", "newton", "admm"):
            for step_count in (2, 3, 4, 5, 7, 10, 14, 20, 28, 40):
                competitor = LogisticRegression(solver=solver, max_iter=step_count, tol=1e-12)
                competitor_seconds = measure_seconds(
                    lambda competitor=competitor: competitor.fit(X, y)
                )
                gap = (
                    problem.compute_objective(competitor.coef_, competitor.intercept_)
                    / min_objective
                    - 1
                )
                if gap <= MAX_COMPETITOR_GAP or competitor_seconds > 20 * seconds:
                    break
            print(
                f"dask-ml {solver}, {step_count} steps: {competitor_seconds:.2f} s, gap {gap:.1e}",
                flush=True,
            )


def main(names: list[str]) -> None:
    benchmarks = {
        "cap": benchmark_memory_limit,
        "vw": benchmark_vowpal_wabbit,
        "cluster": benchmark_cluster,
    }
    with tempfile.TemporaryDirectory() as name:
        for benchmark_name in names or benchmarks:
            benchmarks[benchmark_name](Path(name))
