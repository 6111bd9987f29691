"""Times the large CPU benchmarks on 1 to 16 threads, since a machine with a GPU has the cores."""

import os
from collections.abc import Iterator

from comparisons.report import format_duration
from comparisons.scaling import JOBS
from comparisons.timing import measure_seconds
from threadpoolctl import threadpool_limits

from gpu.checks import Row

THREAD_COUNTS = [count for count in (1, 2, 4, 8, 16) if count <= len(os.sched_getaffinity(0))]
RUN_COUNT = 3
LONG_RUN_SECONDS = 0.5  # A longer job is timed once for each thread count.


def measure_scaling() -> Iterator[Row]:
    for name, job in JOBS.items():
        workload = job()
        workload()
        times = []
        for thread_count in THREAD_COUNTS:
            with threadpool_limits(thread_count, user_api="gradfit"):
                runs = [measure_seconds(workload)]
                while len(runs) < RUN_COUNT and runs[0] < LONG_RUN_SECONDS:
                    runs.append(measure_seconds(workload))
            times.append(min(runs))
        gains = ", ".join(
            f"{times[0] / seconds:.1f}× on {count}"
            for count, seconds in zip(THREAD_COUNTS[1:], times[1:], strict=True)
        )
        yield Row(f"CPU: {name}", f"{format_duration(times[0])} on one thread; {gains}")
