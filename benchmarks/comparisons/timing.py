"""Measures the time to the optimum. Each library runs in its own process, with a timeout."""

import contextlib
import math
import multiprocessing
import os
import signal
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, cast

from threadpoolctl import threadpool_limits

from comparisons.competitors import Implementation
from comparisons.problems import Problem

MAX_COMPETITOR_GAP = 1e-6  # How far, relatively, a competitor's objective may exceed gradfit's.
MAX_GRADFIT_GAP = 1e-9  # How far, relatively, gradfit's objective may exceed the best known.
# Some libraries compare their tolerance with a sum over the rows, so it can usefully exceed 1.
MAX_TOLERANCE = 1e4
MIN_TOLERANCE = 1e-12
LONG_RUN_SECONDS = 10  # A longer run is timed only once.
LONG_COMPETITOR_RUN_SECONDS = 2  # The same, for the suites with about a hundred cases.
MIN_TIMEOUT_SECONDS = 0.1  # Long enough for the warm-up of a first call.
# The thread pools of NumPy, SciPy and OpenMP can contend, which slows a solver several times.
THREAD_LIMITS = {"one BLAS thread": "blas", "one thread": None}
# The solvers that alternate between those pools in every iteration.
ALTERNATING_SOLVERS = ("lbfgs", "newton-cg")


@dataclass
class Timing:
    seconds: float = math.inf
    note: str = ""
    objective: float = math.inf
    timeout: float = math.inf  # In seconds, if the run timed out.
    tol: float | None = None


@dataclass
class BenchmarkResult:
    workload: str
    size: str
    target_ratio: float
    gradfit_timing: Timing
    competitor_timings: dict[str, Timing] = field(default_factory=dict)

    @property
    def fastest_competitor(self) -> str:
        return min(self.competitor_timings, key=lambda name: self.competitor_timings[name].seconds)

    @property
    def ratio(self) -> float:
        return (
            self.competitor_timings[self.fastest_competitor].seconds / self.gradfit_timing.seconds
        )

    @property
    def min_ratio(self) -> float:
        """A lower bound on `ratio`, for when every competitor timed out or failed."""
        return (
            min(timing.timeout for timing in self.competitor_timings.values())
            / self.gradfit_timing.seconds
        )


def measure_seconds(workload: Callable[[], Any]) -> float:
    start = time.perf_counter()
    workload()
    return time.perf_counter() - start


def measure_median_seconds(workload: Callable[[], Any]) -> float:
    """Returns the median of at least three runs that take at least 0.3 s in total."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.3:
        times.append(measure_seconds(workload))
    return statistics.median(times)


def measure_competitor_seconds(workload: Callable[[], Any]) -> float:
    """Returns the faster of all threads and one thread: thread pools contend on small inputs."""
    times = []
    for thread_count in (None, 1):
        with threadpool_limits(thread_count):
            first_seconds = measure_seconds(workload)
            times.append(
                first_seconds
                if first_seconds > LONG_COMPETITOR_RUN_SECONDS
                else measure_median_seconds(workload)
            )
    return min(times)


def _search_tolerances(
    evaluate_objective: Callable[[float], float], max_objective: float
) -> tuple[float, float] | None:
    """Returns the loosest tolerance that reaches `max_objective`, and the resulting objective.

    The tolerance is accurate to a factor of about 3. Returns None if no tolerance suffices.
    """
    tol = 1.0
    if math.isinf(max_objective):
        return tol, evaluate_objective(tol)
    while (objective := evaluate_objective(tol)) > max_objective or math.isnan(objective):
        if (tol := tol / 10) < MIN_TOLERANCE:
            return None
    while (
        1 <= tol < MAX_TOLERANCE
        and (looser_objective := evaluate_objective(10 * tol)) <= max_objective
    ):
        tol, objective = 10 * tol, looser_objective
    if tol < MAX_TOLERANCE and (looser_objective := evaluate_objective(3 * tol)) <= max_objective:
        return 3 * tol, looser_objective
    return tol, objective


def _measure_in_child(
    problem: Problem,
    implementation: Implementation,
    max_objective: float,
    timeout: float,
    known_tol: float | None,
    send: Any,
) -> None:
    """Runs in a forked process, and passes the resulting `Timing` to `send`."""
    os.setpgid(0, 0)
    warnings.simplefilter("ignore")
    try:
        signal.alarm(180)  # For imports, conversions and compiling, none of which is timed.
        implementation(problem.sample_rows(200))(1.0)
        fit = implementation(problem)

        seconds: dict[float, float] = {}

        def evaluate_objective(tol: float) -> float:
            signal.setitimer(signal.ITIMER_REAL, timeout)
            start = time.perf_counter()
            solution = fit(tol)
            seconds[tol] = time.perf_counter() - start
            signal.setitimer(signal.ITIMER_REAL, 0)
            return problem.compute_objective(*solution)

        search_result: tuple[float, float] | None
        if known_tol and (objective := evaluate_objective(known_tol)) <= max_objective:
            search_result = known_tol, objective
        else:
            search_result = _search_tolerances(evaluate_objective, max_objective)
        if search_result is None:
            send(Timing(note="did not converge at any tolerance"))
            return
        tol, objective = search_result
        median_seconds = (
            seconds[tol]
            if seconds[tol] > LONG_RUN_SECONDS
            else measure_median_seconds(lambda: fit(tol))
        )
        send(Timing(median_seconds, f"tol {tol:.0e}", objective, tol=tol))
    except Exception as error:
        send(Timing(note=f"failed: {type(error).__name__}: {error}"[:80]))


def measure_time_to_objective(
    max_objective: float,
    problem: Problem,
    implementation: Implementation,
    timeout: float,
    known_tol: float | None = None,
) -> Timing:
    """Returns the median time at the loosest tolerance that reaches `max_objective`.

    It tries `known_tol` first, which is the result of an earlier search.
    """
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(
        target=_measure_in_child,
        args=(problem, implementation, max_objective, timeout, known_tol, sender.send),
    )
    child.start()
    try:
        # A library's worker processes may keep the child alive after it has sent its result.
        while child.is_alive() and not receiver.poll(0.1):
            pass
    finally:
        # Otherwise the subprocess of a timed-out run would overlap with the next measurement.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(cast(int, child.pid), signal.SIGKILL)
    if receiver.poll():
        timing: Timing = receiver.recv()
        return timing
    if child.exitcode == -signal.SIGALRM:
        return Timing(note=f"over {timeout:.2g} s", timeout=timeout)
    return Timing(note=f"crashed ({child.exitcode})")


def _limit_threads(implementation: Implementation, user_api: str | None) -> Implementation:
    def prepare(problem: Problem) -> Any:
        # These hold for the rest of the forked process, and the variables for its subprocesses.
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        if user_api is None:
            os.environ["OMP_NUM_THREADS"] = "1"
        fit = implementation(problem)
        threadpool_limits(1, user_api=user_api)
        return fit

    return prepare


def run_benchmark(
    workload: str,
    target_ratio: float,
    problem: Problem,
    gradfit_implementation: Implementation,
    competitors: dict[str, Implementation],
    max_ratio: float = math.inf,
    max_seconds: float = 20,
) -> BenchmarkResult:
    """Times gradfit and then each competitor.

    A competitor times out at `max_ratio` times gradfit's time or, once it is slower than gradfit,
    at `max_seconds`. The fastest and `ALTERNATING_SOLVERS` also run with each of `THREAD_LIMITS`.
    """
    benchmark = BenchmarkResult(
        workload,
        problem.size,
        target_ratio,
        measure_time_to_objective(math.inf, problem, gradfit_implementation, 600),
    )
    if not math.isfinite(benchmark.gradfit_timing.seconds):
        raise AssertionError(
            f"gradfit has no result on {workload}: {benchmark.gradfit_timing.note}"
        )

    def measure_competitor(name: str, competitor: Implementation, tol: float | None = None) -> None:
        # A competitor that takes 20% longer than the fastest so far cannot be the fastest.
        fastest_seconds = min(
            (timing.seconds for timing in benchmark.competitor_timings.values()), default=math.inf
        )
        timeout = min(
            max(max_seconds, 1.1 * benchmark.gradfit_timing.seconds),
            1.2 * fastest_seconds,
            max_ratio * benchmark.gradfit_timing.seconds,
        )
        benchmark.competitor_timings[name] = timing = measure_time_to_objective(
            benchmark.gradfit_timing.objective * (1 + MAX_COMPETITOR_GAP),
            problem,
            competitor,
            max(timeout, MIN_TIMEOUT_SECONDS),
            tol,
        )
        print(f"  {name}: {timing}", flush=True)
        if benchmark.gradfit_timing.objective > timing.objective * (1 + MAX_GRADFIT_GAP):
            raise AssertionError(f"{name} reaches a lower objective than gradfit on {workload}")

    for name, competitor in competitors.items():
        measure_competitor(name, competitor)
    fastest_name = benchmark.fastest_competitor if competitors else ""
    for name, competitor in competitors.items():
        if name != fastest_name and not name.endswith(ALTERNATING_SOLVERS):
            continue
        for label, user_api in THREAD_LIMITS.items():
            tol = benchmark.competitor_timings[name].tol
            measure_competitor(f"{name}, {label}", _limit_threads(competitor, user_api), tol)
    return benchmark
