"""From a data frame to a model with splines and interactions, against glum and mgcv."""

import importlib.util
import math
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from comparisons.categories import fit_table
from comparisons.competitors import MAX_ITERATIONS, Fit
from comparisons.cross_validation import CLAIMS_PATH
from comparisons.r_process import prepare_r_fit
from comparisons.table_problems import Loss, TableProblem
from comparisons.timing import BenchmarkResult, measure_time_to_objective, run_benchmark

TARGET_RATIO = 3
# How far, relatively, gradfit's training deviance may exceed mgcv's. Their penalties differ.
MAX_SMOOTH_GAP = 2e-3
TIMEOUT_SECONDS = 300

CLAIMS_CATEGORIES = ["coverage", "sex", "fuel", "use", "fleet"]
CLAIMS_SPLINES = (
    "bs(ageph, df=6) * sex + bs(bm, df=5) + bs(agec, df=5) + fuel * np.log(power)"
    " + bs(long, df=5) + bs(lat, df=5) + coverage + use + fleet"
)
CLAIMS_SMOOTHS = " + ".join(
    [
        *(f"s({name})" for name in ("ageph", "bm", "power", "agec", "long", "lat")),
        *CLAIMS_CATEGORIES,
    ]
)
GENERATED_SPLINES = (
    "bs(x0, df=8) + bs(x1, df=8) + bs(x2, df=6) * c0 + bs(x3, df=6)"
    " + x4 * x5 + c1 * x6 + np.log(x7)"
)
GENERATED_SMOOTHS = " + ".join([*(f"s(x{index})" for index in range(8)), "c0", "c1"])


@dataclass(frozen=True)
class FormulaProblem(TableProblem):
    """``terms`` is the right-hand side. A column "expo" in the table is the exposure."""

    terms: str = ""

    @property
    def has_exposure(self) -> bool:
        return "expo" in self.table

    @property
    def formula(self) -> str:
        return f"y ~ {self.terms}" + " + offset(log(expo))" * self.has_exposure

    @property
    def size(self) -> str:
        return f"{len(self.table):,} rows; {self.terms.count('s(')} splines"

    def sample_rows(self, row_count: int) -> "FormulaProblem":
        """Returns enough rows for every spline and level, which is more than ``row_count``."""
        step = max(1, len(self.table) // (10 * row_count))
        return replace(self, table=self.table.iloc[::step])


def load_claims_problem(terms: str) -> FormulaProblem:
    table = pd.read_csv(CLAIMS_PATH).astype(dict.fromkeys(CLAIMS_CATEGORIES, "category"))
    names = ["ageph", "bm", "power", "agec", "long", "lat", *CLAIMS_CATEGORIES, "expo"]
    return FormulaProblem(table[names].assign(y=table["nclaims"]), "poisson", terms=terms)


def make_generated_problem(terms: str, loss: Loss, row_count: int = 1_000_000) -> FormulaProblem:
    """Eight continuous columns, most with a nonlinear effect, and two small categories."""
    rng = np.random.default_rng(0)
    x = [*rng.uniform(size=(4, row_count)), *rng.normal(size=(3, row_count))]
    x.append(rng.lognormal(0, 0.5, row_count))
    groups, regions = rng.integers(3, size=row_count), rng.integers(10, size=row_count)
    margins = np.sin(6 * x[0]) + np.exp(x[1]) + np.cos(4 * x[2]) * (1 + groups / 4)
    margins += 4 * (x[3] - 0.5) ** 2 + x[4] * (1 + x[5] / 4) / 2 + np.tanh(x[5])
    margins += x[6] * regions / 20 + np.log(x[7]) + regions / 10
    margins = (margins - margins.mean()) / 3
    y = rng.poisson(np.exp(margins)) if loss == "poisson" else rng.normal(margins)
    columns: dict[str, Any] = {f"x{index}": values for index, values in enumerate(x)}
    columns["c0"] = pd.Categorical.from_codes(groups, list("abc"))
    columns["c1"] = pd.Categorical.from_codes(regions, list("abcdefghij"))
    return FormulaProblem(pd.DataFrame(columns | {"y": y.astype(float)}), loss, terms=terms)


def prepare_gradfit(problem: FormulaProblem) -> Fit:
    def fit(_: float) -> tuple[Any, Any]:
        return partial(fit_table(problem, formula=problem.formula).predict, problem.table), None

    return fit


def prepare_glum(problem: FormulaProblem, solver: str) -> Fit:
    from glum import GeneralizedLinearRegressor

    offsets = np.log(problem.table["expo"].to_numpy()) if problem.has_exposure else None

    def fit(tol: float) -> tuple[Any, Any]:
        model = GeneralizedLinearRegressor(
            formula=f"y ~ {problem.terms}",
            family="normal" if problem.loss == "squared" else problem.loss,
            drop_first=True,
            solver=solver,
            gradient_tol=tol,
            max_iter=MAX_ITERATIONS,
        ).fit(problem.table, offset=offsets)
        return partial(model.predict, problem.table, offset=offsets), None

    return fit


def prepare_bam(problem: FormulaProblem, thread_count: int) -> Fit:
    """Uses cubic regression splines, which mgcv builds faster than its default thin-plate ones."""
    formula = re.sub(r"\bs\((\w+)\)", r"s(\1, bs = 'cr')", problem.formula)
    # OpenBLAS's own threads would contend with those of mgcv.
    environment = {"OPENBLAS_NUM_THREADS": "1"} if thread_count > 1 else {}
    settings = [formula, problem.loss, str(thread_count)]
    return prepare_r_fit("mgcv.R", problem.table, settings, **environment)


def benchmark_splines(workload: str, make_problem: Callable[[], Any]) -> BenchmarkResult:
    competitors: dict[str, Any] = {
        f"glum {solver}": partial(prepare_glum, solver=solver) for solver in ("auto", "lbfgs")
    }
    gradfit_implementation: Any = prepare_gradfit
    return run_benchmark(
        workload, TARGET_RATIO, make_problem(), gradfit_implementation, competitors, max_seconds=60
    )


def benchmark_smooths(workload: str, make_problem: Callable[[], Any]) -> BenchmarkResult:
    """Each library estimates its own penalties, to its default tolerance."""
    problem = make_problem()
    measure: Any = partial(measure_time_to_objective, math.inf, problem, timeout=TIMEOUT_SECONDS)
    result = BenchmarkResult(workload, problem.size, TARGET_RATIO, measure(prepare_gradfit))
    for thread_count in sorted({1, len(os.sched_getaffinity(0))}):
        timing = measure(partial(prepare_bam, thread_count=thread_count))
        name = f"mgcv bam, {thread_count} thread{'s' * (thread_count > 1)}"
        print(f"  {name}: {timing}", flush=True)
        if result.gradfit_timing.objective > timing.objective * (1 + MAX_SMOOTH_GAP):
            raise AssertionError(f"{name} reaches a lower deviance than gradfit on {workload}")
        result.competitor_timings[name] = (
            replace(timing, note="defaults") if math.isfinite(timing.seconds) else timing
        )
    return result


def list_benchmarks() -> dict[str, Callable[[], BenchmarkResult]]:
    """Returns those whose competitor and table are available."""
    kinds = []
    if importlib.util.find_spec("glum"):
        kinds.append(("splines", benchmark_splines, CLAIMS_SPLINES, GENERATED_SPLINES))
    if shutil.which("Rscript"):
        kinds.append(("smooths", benchmark_smooths, CLAIMS_SMOOTHS, GENERATED_SMOOTHS))
    benchmarks: dict[str, Callable[[], BenchmarkResult]] = {}
    for kind, run, claims_terms, generated_terms in kinds:
        make_generated = partial(make_generated_problem, generated_terms)
        benchmarks[kind] = partial(
            run, f"Least squares, {kind}", partial(make_generated, "squared")
        )
        benchmarks[f"{kind}-poisson"] = partial(
            run, f"Poisson, {kind}", partial(make_generated, "poisson")
        )
        if CLAIMS_PATH.exists():
            benchmarks[f"{kind}-claims"] = partial(
                run, f"Poisson, motor claims, {kind}", partial(load_claims_problem, claims_terms)
            )
    return benchmarks
