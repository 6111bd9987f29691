import sys
from collections.abc import Callable
from functools import partial

from comparisons import (
    categories,
    competitors,
    cross_validation,
    estimators,
    exported_sql,
    features,
    formulas,
    large_data,
    many_classes,
    mixed_types,
    other_workloads,
    problems,
    report,
    scaling,
    serving,
    sparse_models,
    sweep,
    wide_models,
)
from comparisons.problems import Problem, make_correlated_problem
from comparisons.timing import BenchmarkResult, run_benchmark


def make_optimum_benchmark(
    workload: str, target_ratio: float, make_problem: Callable[[], Problem]
) -> Callable[[], BenchmarkResult]:
    """Returns a function that times every library to the optimum of `make_problem()`."""

    def run() -> BenchmarkResult:
        problem = make_problem()
        competitors.preload_competitors(problem)
        return run_benchmark(
            workload,
            target_ratio,
            problem,
            competitors.prepare_gradfit,
            competitors.find_competitors(problem),
        )

    return run


BENCHMARKS = {
    "tall": make_optimum_benchmark(
        "Logistic, tall", 12, partial(make_correlated_problem, 1_000_000, 50, is_logistic=True)
    ),
    "raw": make_optimum_benchmark(
        "Logistic, raw columns",
        15,
        partial(make_correlated_problem, 500_000, 100, is_logistic=True, is_unscaled=True),
    ),
    "small": make_optimum_benchmark(
        "Logistic, breast cancer", 5, problems.load_breast_cancer_problem
    ),
    "images": make_optimum_benchmark("Logistic, Fashion-MNIST", 17, problems.load_fashion_problem),
    "softmax": make_optimum_benchmark(
        "Softmax, Fashion-MNIST", 6, problems.load_fashion_softmax_problem
    ),
    "sparse": make_optimum_benchmark(
        "Logistic, sparse", 5, partial(problems.make_text_like_problem, 400_000, 300_000, 0.1)
    ),
    "sparse-l1": make_optimum_benchmark(
        "Logistic, sparse, L1",
        2,
        partial(problems.make_text_like_problem, 150_000, 100_000, 1, l1_ratio=1),
    ),
    "ridge-tall": make_optimum_benchmark(
        "Ridge, tall", 3, partial(make_correlated_problem, 1_000_000, 100, is_logistic=False)
    ),
    "ridge-wide": make_optimum_benchmark(
        "Ridge, wide", 2, partial(make_correlated_problem, 100_000, 1000, is_logistic=False)
    ),
    "lasso": make_optimum_benchmark("Lasso", 4, problems.make_lasso_problem),
    "logistic-path": cross_validation.benchmark_logistic_path,
    "lasso-path": cross_validation.benchmark_lasso_path,
    **(
        {"poisson": cross_validation.benchmark_poisson}
        if cross_validation.CLAIMS_PATH.exists()
        else {}
    ),
    **categories.BENCHMARKS,
    **formulas.list_benchmarks(),
    **sparse_models.BENCHMARKS,
    **many_classes.BENCHMARKS,
    **wide_models.BENCHMARKS,
    "boston": other_workloads.benchmark_boston,
    "sgd": other_workloads.benchmark_sgd_epoch,
    "csv": other_workloads.benchmark_csv_file,
    "mixed-file": mixed_types.benchmark_file,
    "mixed-frame": mixed_types.benchmark_frame,
    "libsvm": other_workloads.benchmark_libsvm_file,
    "predict-one": partial(other_workloads.benchmark_predict, 1, 3),
    "predict-many": partial(other_workloads.benchmark_predict, 1_000_000, 1.5),
    **serving.BENCHMARKS,
}


DOCS_DIRECTORY = other_workloads.REPOSITORY_ROOT / "docs"
DETAIL_PAGE = DOCS_DIRECTORY / "performance-in-detail.md"


def run_sweep(filters: list[str]) -> dict[str, str]:
    sections = {"sweep": report.format_sweep_table(sweep.run_suite(filters))}
    if not filters:
        sections["growth"] = report.format_growth_table(list(sweep.measure_growth()))
    return sections


def run_level_sweep(filters: list[str]) -> dict[str, str]:
    return {"levels": report.format_benchmarks_table(categories.run_sweep(filters))}


def run_class_sweep(filters: list[str]) -> dict[str, str]:
    return {"classes": report.format_benchmarks_table(many_classes.run_sweep(filters))}


SUITES = {
    "sweep": run_sweep,
    "levels": run_level_sweep,
    "classes": run_class_sweep,
    "scaling": scaling.run_suite,
    "features": features.run_suite,
    "estimators": estimators.run_suite,
    "sql": exported_sql.run_suite,
}


def main(arguments: list[str]) -> None:
    if arguments and arguments[0] in SUITES:
        sections = SUITES[arguments[0]](arguments[1:])
        print(*sections.values(), sep="\n")
        if not arguments[1:]:
            report.replace_sections(DETAIL_PAGE, sections)
        return
    if arguments[:1] == ["large"]:
        large_data.main(arguments[1:])
        return
    if not set(arguments) <= set(BENCHMARKS):
        sys.exit(
            f"Valid benchmarks: {' '.join(BENCHMARKS)}; valid suites: {' '.join(SUITES)} large"
        )
    benchmarks = []
    for name in arguments or BENCHMARKS:
        print(name, flush=True)
        benchmarks.append(BENCHMARKS[name]())
    print(report.format_benchmarks_table(benchmarks))
    if arguments:
        return

    engine = other_workloads.run_engine_benchmarks()
    passes = next(entry["passes"] for entry in engine if "passes" in entry)
    costs = [
        ["Passes of a default logistic fit, 1,000,000 × 50", f"{passes:.1f}", "at most 7"],
        [
            "Its extra memory, as a fraction of X",
            f"{other_workloads.measure_extra_memory_fraction():.1%}",
            "under 10%",
        ],
        *(
            [
                f"What `--report` adds to a fit from a file, 1,000,000 × {column_count}",
                f"{other_workloads.measure_report_overhead(column_count):.1%}",
                "under 10%",
            ]
            for column_count in (2, 20)
        ),
        [
            "Start-up of the wheel's command",
            report.format_duration(other_workloads.measure_startup_seconds()),
            "under 50 ms",
        ],
    ]
    report.draw_chart(benchmarks, DOCS_DIRECTORY / "performance.svg")
    sections = {
        "benchmarks": report.format_benchmarks_table(benchmarks),
        "costs": report.format_table(["Cost", "Measured", "Target"], costs),
        "machine": report.describe_machine(),
    }
    report.replace_sections(DOCS_DIRECTORY / "performance.md", sections)
    report.replace_sections(
        DETAIL_PAGE,
        {
            "competitors": report.format_competitors_table(benchmarks),
            "passes": report.format_passes_table(engine),
        },
    )


if __name__ == "__main__":
    main(sys.argv[1:])
