"""Runs the tests on the device, alone and under compute-sanitizer."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

REPOSITORY_ROOT = Path(__file__).parents[2]
TIMEOUT_SECONDS = 120
SHARD_COUNT = 8  # The sanitizers spend most of their time on the host.


@dataclass
class Row:
    name: str
    result: str
    target: str = ""
    is_met: bool | None = None


def _run_command(command: list[str], **environment: str) -> tuple[bool, str]:
    """Returns whether `command` succeeded, and its output, which is shown if it failed."""
    process = subprocess.run(
        ["timeout", str(TIMEOUT_SECONDS), *command],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if process.returncode:
        print(process.stdout[-4000:], file=sys.stderr)
    return process.returncode == 0, process.stdout


def _run_cpp_tests(name: str, prefix: list[str]) -> Row:
    command = [*prefix, "gradfit_gpu_tests", "--gtest_filter=*Cuda*", "--gtest_brief=1"]

    def run_shard(index: int) -> tuple[bool, str]:
        return _run_command(
            command, GTEST_TOTAL_SHARDS=str(SHARD_COUNT), GTEST_SHARD_INDEX=str(index)
        )

    with ThreadPoolExecutor(SHARD_COUNT) as pool:
        successes, outputs = zip(*pool.map(run_shard, range(SHARD_COUNT)), strict=True)
    count = sum(map(int, re.findall(r"PASSED +\] (\d+)", "".join(outputs))))
    return Row(name, f"{count} tests pass", "no failure", all(successes) and count > 0)


def run_tests() -> Iterator[Row]:
    yield _run_cpp_tests("Conformance suite and whole fits", [])
    path = REPOSITORY_ROOT / "python/tests/test_gpu.py"
    is_success, output = _run_command([sys.executable, "-m", "pytest", "--quiet", str(path)])
    counts = ", ".join(re.findall(r"\d+ (?:passed|failed|skipped)", output.splitlines()[-1]))
    yield Row("CuPy and PyTorch arrays", counts, "no failure", is_success)


def run_sanitizers() -> Iterator[Row]:
    # The filter skips the kernels of cuBLAS.
    command = ["compute-sanitizer", "--kernel-name", "kns=gradfit", "--error-exitcode=1"]
    for tool in ("memcheck", "racecheck"):
        yield _run_cpp_tests(f"The suite under {tool}", [*command, "--tool", tool])
