"""The tables and the chart of docs/performance.md."""

import importlib.metadata
import math
import os
import re
from pathlib import Path
from typing import Any

from comparisons.sweep import SweepResult
from comparisons.timing import MAX_GRADFIT_GAP, BenchmarkResult

PACKAGES = [
    "numpy",
    "scikit-learn",
    "scikit-learn-intelex",
    "glum",
    "snapml",
    "skglm",
    "liblinear-official",
    "vowpalwabbit",
    "polars",
    "pandas",
    "statsmodels",
    "dask-ml",
    "fereg",
    "pyfixest",
    "celer",
    "adelie",
]


def format_duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-4 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def format_table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def _format_fastest_competitor(benchmark: BenchmarkResult) -> list[str]:
    if not math.isfinite(benchmark.ratio):
        return ["All timed out", "", f"**over {benchmark.min_ratio:.2g}×**"]
    return [
        benchmark.fastest_competitor,
        format_duration(benchmark.competitor_timings[benchmark.fastest_competitor].seconds),
        f"**{benchmark.ratio:.1f}×**",
    ]


def format_benchmarks_table(benchmarks: list[BenchmarkResult]) -> str:
    rows = [
        [
            benchmark.workload,
            benchmark.size,
            format_duration(benchmark.gradfit_timing.seconds),
            *_format_fastest_competitor(benchmark),
            f"{benchmark.target_ratio:g}×"
            + ("" if benchmark.ratio >= benchmark.target_ratio else ", missed"),
        ]
        for benchmark in benchmarks
    ]
    return format_table(
        ["Workload", "Size", "gradfit", "Fastest competitor", "Its time", "Ratio", "Target"], rows
    )


def format_competitors_table(benchmarks: list[BenchmarkResult]) -> str:
    def format_outcomes(benchmark: BenchmarkResult) -> str:
        groups: dict[str, list[str]] = {}
        for name, timing in sorted(
            benchmark.competitor_timings.items(), key=lambda competitor: competitor[1].seconds
        ):
            finished = math.isfinite(timing.seconds)
            groups.setdefault(
                f"{format_duration(timing.seconds)} at {timing.note}" if finished else timing.note,
                [],
            ).append(name)
        return ". ".join(f"{', '.join(names)}: {outcome}" for outcome, names in groups.items())

    return format_table(
        ["Workload", "Competitors"],
        [
            [benchmark.workload, format_outcomes(benchmark)]
            for benchmark in benchmarks
            if len(benchmark.competitor_timings) > 1
        ],
    )


def format_sweep_table(results: list[SweepResult]) -> str:
    def format_row(result: SweepResult) -> list[str]:
        benchmark = result.benchmark
        fastest = benchmark.fastest_competitor
        has_competitor = math.isfinite(benchmark.ratio)
        competitor = (
            f"{fastest}, {format_duration(benchmark.competitor_timings[fastest].seconds)}"
            if has_competitor
            else ""
        )
        ratio = f"{benchmark.ratio:.1f}×" if has_competitor else f"over {benchmark.min_ratio:.2g}×"
        gap = "below 1e-14" if result.gap < 1e-14 else f"{result.gap:.0e}"
        return [
            benchmark.workload,
            benchmark.size,
            format_duration(benchmark.gradfit_timing.seconds),
            competitor,
            ratio + (", **slower**" if benchmark.ratio < 1 else ""),
            gap + ("" if result.gap <= MAX_GRADFIT_GAP else ", **above tolerance**"),
        ]

    header = ["Workload", "Size", "gradfit", "Fastest competitor", "Ratio", "gradfit's gap"]
    return format_table(header, [format_row(result) for result in results])


def format_growth_table(measurements: list[tuple[str, str, float, float]]) -> str:
    rows = [
        [workload, size, format_duration(small), format_duration(large), f"{large / small:.1f}×"]
        for workload, size, small, large in measurements
    ]
    return format_table(["Workload", "Size", "Time", "On ten times the rows", "Growth"], rows)


def format_passes_table(benchmarks: list[dict[str, Any]]) -> str:
    cells: dict[str, dict[str, str]] = {}
    for entry in benchmarks:
        if shape := re.match(r"one_pass<(\w+)>/columns:(\d+)/by_rows:(\d)", entry["name"]):
            layout = f"{shape[1]}, {'row' if shape[3] == '1' else 'column'}-major"
            cell = f"{entry['times_read']:.2f} × {entry['read_ms']:.1f} ms"
            cells.setdefault(layout, {})[f"{shape[2]} columns"] = cell
    header = ["Storage", *next(iter(cells.values()))]
    return format_table(header, [[layout, *row.values()] for layout, row in cells.items()])


def describe_machine() -> str:
    def format_version(package: str) -> str:
        try:
            return f"{package} {importlib.metadata.version(package)}"
        except importlib.metadata.PackageNotFoundError:
            return f"{package} (did not install)"

    processor = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", processor)
    widest_first = {"avx512f": " with AVX-512", "avx2": " with AVX2"}
    simd = next(
        (description for flag, description in widest_first.items() if flag in processor), ""
    )
    cores = len(os.sched_getaffinity(0))
    hardware = f"{cores} cores of {name[1] if name else 'an unnamed processor'}{simd}"
    return f"{hardware}; {', '.join(map(format_version, PACKAGES))}.\n"


def draw_chart(benchmarks: list[BenchmarkResult], path: Path) -> None:
    import matplotlib.pyplot as plt

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "gradfit"}
    figure, axes = plt.subplots(figsize=(8, 1 + 0.33 * len(benchmarks)), layout="constrained")
    names = [benchmark.workload.replace("`", "") for benchmark in benchmarks]
    ratios = [
        benchmark.ratio if math.isfinite(benchmark.ratio) else benchmark.min_ratio
        for benchmark in benchmarks
    ]
    axes.barh(names, [ratio - 1 for ratio in ratios], left=1, color="#56B4E9", label="measured")
    axes.scatter(
        [benchmark.target_ratio for benchmark in benchmarks],
        names,
        marker="|",
        s=200,
        color="black",
        label="target",
    )
    for name, benchmark, ratio in zip(names, benchmarks, ratios, strict=True):
        label = _format_fastest_competitor(benchmark)[-1].strip("*")
        axes.text(1.08 * max(ratio, benchmark.target_ratio), name, label, va="center")
    ticks = [0.5, 1, 2, 5, 10, 20, 50, 100]
    axes.set(xscale="log", xlim=(min(1, 0.8 * min(ratios)), 2 * max(100, *ratios)))
    visible_ticks = [tick for tick in ticks if tick >= axes.get_xlim()[0]]
    axes.set_xticks(visible_ticks, [f"{tick:g}×" for tick in visible_ticks])
    axes.set_xlabel("gradfit's speed as a multiple of the fastest competitor's")
    axes.invert_yaxis()
    axes.legend(loc="lower right")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def replace_sections(page: Path, sections: dict[str, str]) -> None:
    """Replaces the text between `<!-- name -->` and `<!-- /name -->` with `sections[name]`."""
    text = page.read_text()
    for name, body in sections.items():
        opening, closing = f"<!-- {name} -->\n", f"<!-- /{name} -->"
        text = text[: text.index(opening)] + opening + body + text[text.index(closing) :]
    page.write_text(text)
