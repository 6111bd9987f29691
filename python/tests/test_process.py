"""Signals, threads, forks, resource limits and the installed package."""

import importlib.metadata
import importlib.resources
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from joblib import Parallel, delayed, parallel_config
from numpy.testing import assert_array_equal

import gradfit

UNREACHABLE_MAX_ITER = 10**12


def fit_coefficients(X, y):
    return gradfit.LogisticRegression().fit(X, y).coef_


@pytest.mark.parametrize(
    "model",
    [
        gradfit.GDRegressor(max_iter=UNREACHABLE_MAX_ITER, tol=0),
        gradfit.SGDRegressor(max_iter=UNREACHABLE_MAX_ITER, tol=None),
    ],
    ids=repr,
)
def test_fit_releases_gil_and_can_be_interrupted(model, make_problem):
    X, y = make_problem(model, row_count=2000, column_count=200)
    # The timer thread can send the signal only if the running fit has released the GIL.
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert not hasattr(model, "coef_")


@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_forks_threads_and_joblib_give_identical_coefficients(make_problem):
    X, y = make_problem(gradfit.LogisticRegression(), row_count=50000, column_count=20)
    expected = fit_coefficients(X, y)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        results = [pool.apply_async(fit_coefficients, (X, y)).get(timeout=60)]
    with ThreadPoolExecutor(4) as executor:
        results += executor.map(fit_coefficients, [X] * 4, [y] * 4)
    results += Parallel(2)(delayed(fit_coefficients)(X, y) for _ in range(2))
    for result in results:
        assert_array_equal(result, expected)


@pytest.mark.parametrize("row_count", [0, 500_000])
def test_blocked_pipe_read_can_be_interrupted(tmp_path, row_count):
    os.mkfifo(tmp_path / "pipe")
    done = threading.Event()

    def write_to_pipe():
        with open(tmp_path / "pipe", "wb") as pipe:
            pipe.write(b"1,2\n" * row_count)
            pipe.flush()
            signal.raise_signal(signal.SIGINT)
            done.wait()

    threading.Thread(target=write_to_pipe, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        gradfit.fit(tmp_path / "pipe", threads=4)
    done.set()


def test_handled_signal_does_not_abort_read(tmp_path, repository_root):
    os.mkfifo(tmp_path / "pipe")
    handled = threading.Event()

    def write_to_pipe():
        with open(tmp_path / "pipe", "wb") as pipe:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
            handled.wait()
            pipe.write((repository_root / "examples/line.csv").read_bytes())

    previous_handler = signal.signal(signal.SIGUSR1, lambda *_: handled.set())
    threading.Thread(target=write_to_pipe, daemon=True).start()
    assert gradfit.fit(tmp_path / "pipe").status == "converged"
    signal.signal(signal.SIGUSR1, previous_handler)


def test_model_can_be_saved_and_loaded_through_pipe_across_threads(tmp_path, repository_root):
    model = gradfit.fit(repository_root / "examples/line.csv")
    os.mkfifo(tmp_path / "pipe")
    with ThreadPoolExecutor(1) as executor:
        loaded = executor.submit(gradfit.load, tmp_path / "pipe")
        model.save(tmp_path / "pipe")
        assert loaded.result().coefficients == model.coefficients


DAEMON_THREADS_SCRIPT = """
import sys, threading, time
import gradfit

def fit_repeatedly(path, steps):
    while True:
        gradfit.fit(path, solver="gd", steps=steps)

class SlowFinalizer:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)

gradfit.fit(sys.argv[1])
sys.modules["slow"] = SlowFinalizer()
for steps in (10**4, 10**12):
    threading.Thread(target=fit_repeatedly, args=(sys.argv[1], steps), daemon=True).start()
time.sleep(0.1)
"""


def test_interpreter_exits_cleanly_while_daemon_threads_fit(repository_root):
    subprocess.run(
        [sys.executable, "-c", DAEMON_THREADS_SCRIPT, repository_root / "examples/line.csv"],
        check=True,
    )


MEMORY_LIMIT_SCRIPT = """
import os, re, resource, sys
from gradfit import _core

data = [_core.make_file_source(sys.argv[1].encode())]
for headroom in range(1 << 20, 4 << 20, 1 << 15):
    if os.fork() == 0:
        used = int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
        resource.setrlimit(resource.RLIMIT_DATA, (used + headroom, used + headroom))
        try:
            _core.fit_table(data, {"threads": 3}, [], False, False)
        except MemoryError:
            pass
        os._exit(0)
    assert os.wait()[1] == 0, headroom
"""


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="memory is measured in /proc")
def test_thread_start_near_memory_limit_does_not_crash(tmp_path):
    (tmp_path / "rows.csv").write_text("1,2\n" * 500_000)
    subprocess.run([sys.executable, "-c", MEMORY_LIMIT_SCRIPT, tmp_path / "rows.csv"], check=True)


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="files are counted in /proc")
def test_failed_fits_do_not_leak_file_descriptors(tmp_path):
    (tmp_path / "bad.csv").write_text("x,y\n" + "1,2\n" * 200_000 + "3\n")
    before = set(os.listdir("/proc/self/fd"))
    for _ in range(3):
        with pytest.raises(ValueError, match="line 200002"):
            gradfit.fit(tmp_path / "bad.csv", memory="1MB", threads=3)
    assert set(os.listdir("/proc/self/fd")) <= before


def count_threads_started_by_fit():
    tasks = Path("/proc/self/task")
    before = len(list(tasks.iterdir()))
    counts = []
    signal.signal(signal.SIGALRM, lambda *_: counts.append(len(list(tasks.iterdir()))))
    X = np.random.default_rng(0).normal(size=(20000, 50))
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    while len(counts) < 5:
        gradfit.GDClassifier(0.01, steps=500, l2=10).fit(X, X[:, 0] > 0)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return max(counts) - before


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="threads are counted in /proc")
def test_fit_respects_joblib_worker_thread_limit():
    with parallel_config("loky", inner_max_num_threads=1):
        assert Parallel(2)([delayed(count_threads_started_by_fit)()]) == [0]


def test_wheel_includes_command_and_py_typed(repository_root):
    command = Path(sysconfig.get_path("scripts")) / "gradfit"
    result = subprocess.run(
        [command, "fit", repository_root / "examples/line.csv", "--json"],
        capture_output=True,
        check=True,
    )
    assert json.loads(result.stdout)["intercept"] == pytest.approx(4.02369667)
    assert gradfit.__version__ == importlib.metadata.version("gradfit")
    assert (importlib.resources.files("gradfit") / "py.typed").is_file()
