"""The thread count under threadpoolctl's limits, and in the tasks of a Dask fit."""

import os
import subprocess
import sys

import dask
import dask.array as da
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import gradfit
from gradfit import _core

requires_two_threads = pytest.mark.skipif(
    _core.get_default_thread_count() < 2, reason="only one thread is available"
)


@pytest.fixture(autouse=True)
def remove_inherited_limit(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)  # Starting a Dask cluster sets it.


def get_library_info():
    [info] = [info for info in threadpool_info() if info["user_api"] == "gradfit"]
    return info


class ThreadCounter:
    """A replacement for stdout that records the IDs of this process's threads at each write."""

    def __init__(self):
        self.initial_ids = set(os.listdir("/proc/self/task"))
        self.new_ids = set()

    def write(self, _text):
        self.new_ids |= set(os.listdir("/proc/self/task")) - self.initial_ids


def count_worker_threads(monkeypatch, X, y, **parameters):
    """Returns how many threads a fit starts, as seen whenever it prints its progress."""
    counter = ThreadCounter()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", counter)
        gradfit.LogisticRegression(verbose=1, **parameters).fit(X, y)
    return len(counter.new_ids)


def test_threadpool_info_lists_library_and_its_limit():
    initial_info = get_library_info()
    assert initial_info["version"] == gradfit.__version__
    assert os.path.samefile(initial_info["filepath"], _core.__file__)
    with threadpool_limits(1):
        assert get_library_info()["num_threads"] == 1
    with threadpool_limits(1, user_api="blas"):
        assert get_library_info() == initial_info
    assert get_library_info() == initial_info


@requires_two_threads
@pytest.mark.skipif(sys.platform != "linux", reason="counts the threads in /proc")
def test_limit_applies_to_fit_without_explicit_thread_count(make_problem, monkeypatch):
    X, y = make_problem(gradfit.LogisticRegression(), row_count=50000, column_count=20)
    with threadpool_limits(1):
        assert count_worker_threads(monkeypatch, X, y) == 0
        assert count_worker_threads(monkeypatch, X, y, n_jobs=2) == 1
    assert count_worker_threads(monkeypatch, X, y) > 0


@requires_two_threads
def test_restored_limit_does_not_override_omp_num_threads(monkeypatch):
    with threadpool_limits(1):
        pass
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert get_library_info()["num_threads"] == 1


def test_limit_applies_before_any_estimator_is_imported():
    script = """
import gradfit, threadpoolctl
with threadpoolctl.threadpool_limits(1):
    assert gradfit._core.get_default_thread_count() == 1
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@requires_two_threads
@pytest.mark.parametrize(("partition_count", "expected_thread_count"), [(1, 2), (2, 1)])
def test_dask_tasks_divide_scheduler_threads(
    make_problem, monkeypatch, partition_count, expected_thread_count
):
    X, y = make_problem(gradfit.Ridge(), row_count=40000, column_count=10)
    arrays = [da.from_array(array, {0: len(y) // partition_count}) for array in (X, y)]
    expected = gradfit.Ridge()
    with dask.config.set(scheduler="synchronous"):
        expected.fit(*arrays)

    reduce_partition, thread_counts = _core.reduce_array_partition, set()

    def record_thread_count(*arguments):
        thread_counts.add(arguments[-1])
        return reduce_partition(*arguments)

    monkeypatch.setattr(_core, "reduce_array_partition", record_thread_count)
    with dask.config.set(scheduler="threads", num_workers=2):
        assert_array_equal(gradfit.Ridge().fit(*arrays).coef_, expected.coef_)
    assert thread_counts == {expected_thread_count}
