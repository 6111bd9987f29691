import sys
import time
import traceback
from collections.abc import Callable, Iterator

import torch
from comparisons.report import format_table

from gpu import checks, speed, threads
from gpu.checks import Row

STEPS: dict[str, Callable[[], Iterator[Row]]] = {
    "tests": checks.run_tests,
    "pass": speed.measure_passes,
    "logistic": speed.measure_logistic_fits,
    "softmax": speed.measure_softmax_fit,
    "sanitizers": checks.run_sanitizers,
    "threads": threads.measure_scaling,
}


def run_step(name: str) -> Iterator[Row]:
    """A step that raises an exception is a miss, and does not stop the others."""
    try:
        yield from STEPS[name]()
    except Exception as error:
        traceback.print_exc()
        yield Row(name, f"raised {type(error).__name__}", "no failure", False)


def main(names: list[str]) -> None:
    if not set(names) <= set(STEPS):
        sys.exit(f"Valid steps: {' '.join(STEPS)}")
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no GPU")
    start = time.perf_counter()
    rows = []
    for name in names or STEPS:
        for row in run_step(name):
            print(f"[{time.perf_counter() - start:.0f} s] {row}", file=sys.stderr, flush=True)
            rows.append(row)
        torch.cuda.empty_cache()
    verdicts = {True: "met", False: "**missed**", None: ""}
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    print(
        format_table(
            ["Check", "Result", "Target", ""],
            [[row.name, row.result, row.target, verdicts[row.is_met]] for row in rows],
        )
    )
    sys.exit(any(row.is_met is False for row in rows))


if __name__ == "__main__":
    main(sys.argv[1:])
