"""The progress line. Each call lasts until its test has seen the line, so none depends on speed."""

import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import sys
import termios
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

import gradfit
from gradfit import _progress

COMMAND = [sys.executable, "-m", "gradfit"]
ERASE_LINE = "\r\x1b[K"
ELAPSED_TIME = r"\d+\.\d s"
TIMEOUT_SECONDS = 120


class Terminal:
    def __init__(self, descriptor, process):
        self.descriptor, self.process, self.output = descriptor, process, ""

    def read_chunk(self):
        assert select.select([self.descriptor], [], [], TIMEOUT_SECONDS)[0], self.output
        with suppress(OSError):  # Linux reports the end of a terminal's output as EIO.
            chunk = os.read(self.descriptor, 4096).decode()
            self.output += chunk
            return chunk
        return ""

    def wait_for_match(self, pattern):
        while not re.search(pattern, self.output):
            assert self.read_chunk(), self.output

    def wait_for_exit(self):
        while self.read_chunk():
            pass
        return self.process.wait()


@contextmanager
def run_on_terminal(arguments, width=100):
    reader, writer = pty.openpty()
    fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack("HHHH", 24, width, 0, 0))
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=writer, env={**os.environ, "TERM": "xterm"}
    ) as process:
        os.close(writer)
        try:
            yield Terminal(reader, process)
        finally:
            process.kill()
            os.close(reader)


@pytest.fixture(autouse=True)
def table_text(tmp_path, monkeypatch, repository_root):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("pipe")
    return (repository_root / "examples/line.csv").read_text()


def write_to_pipe(text):
    with open("pipe", "w") as pipe:
        pipe.write(text)


@pytest.mark.parametrize(
    "arguments",
    [[*COMMAND, "fit", "pipe"], [sys.executable, "-c", "import gradfit; gradfit.fit('pipe')"]],
    ids=["command", "python"],
)
def test_elapsed_time_advances_without_input_and_line_is_erased(arguments, table_text):
    with run_on_terminal(arguments) as terminal:
        terminal.wait_for_match(rf"Reading: ({ELAPSED_TIME}).*Reading: (?!\1){ELAPSED_TIME}")
        write_to_pipe(table_text)
        assert terminal.wait_for_exit() == 0
    assert terminal.output.endswith(ERASE_LINE)
    assert "\n" not in terminal.output


def test_line_is_erased_before_warning_of_predict():
    gradfit.fit({"x": [1, 2, 3, 5], "y": [1, 2, 3, 4]}).save("model.json")
    with run_on_terminal([*COMMAND, "predict", "model.json", "pipe", "-o", "out.csv"]) as terminal:
        terminal.wait_for_match("Reading")
        write_to_pipe("x\n1000\n")
        assert terminal.wait_for_exit() == 0
    assert f"{ERASE_LINE}gradfit: column 'x'" in terminal.output


@pytest.mark.parametrize(
    ("width", "pattern"),
    [(100, r"fold \d+/20000, penalty \d+/\d+, gap \S+"), (48, r"fold \d+/20000")],
)
def test_command_shows_cross_validation_within_terminal_width(width, pattern):
    subprocess.run([*COMMAND, "generate", "logistic", "--rows", "40000", "-o", "a.csv"], check=True)
    arguments = [*COMMAND, "fit", "a.csv", "--l2", "cv", "--folds", "20000"]
    with run_on_terminal(arguments, width) as terminal:
        terminal.wait_for_match(f"Cross-validating: {pattern}, {ELAPSED_TIME}")
    assert max(map(len, terminal.output.split(ERASE_LINE))) < width


ESTIMATOR_SCRIPT = """
import contextlib, joblib, numpy as np, gradfit
from gradfit._progress import find_screen
X = np.random.default_rng(0).normal(size=(20000, 10))
models = gradfit.LogisticRegressionCV(Cs=50000, cv=3), gradfit.GDRegressor(max_iter=10**12, tol=0)
for model in models:
    with contextlib.suppress(KeyboardInterrupt):
        model.fit(X, X[:, 0] + X[::-1, 1] > 0)
print(find_screen(), joblib.Parallel(2)([joblib.delayed(find_screen)()]))
"""


def test_estimators_erase_line_when_interrupted_and_workers_show_none():
    with run_on_terminal([sys.executable, "-c", ESTIMATOR_SCRIPT], 77) as terminal:
        for pattern in (r"Cross-validating: fold 1/3, penalty \d+/50000", r"iteration \d+, loss"):
            terminal.wait_for_match(pattern)
            terminal.process.send_signal(signal.SIGINT)
        assert terminal.wait_for_exit() == 0
        assert terminal.process.stdout.read() == b"(77, True) [None]\n"
    assert terminal.output.endswith(ERASE_LINE)


class NotebookStream:
    """Stands in for ipykernel's `OutStream`, and supplies the input once it gets a line."""

    def __init__(self, input_text):
        self.input_text, self.output = input_text, ""

    def write(self, text):
        if not self.output:
            write_to_pipe(self.input_text)
        self.output += text

    def flush(self):
        pass


def test_notebook_line_is_overwritten_with_spaces(monkeypatch, table_text):
    iostream = types.SimpleNamespace(OutStream=NotebookStream)
    monkeypatch.setitem(sys.modules, "ipykernel.iostream", iostream)
    stream = NotebookStream(table_text)
    with monkeypatch.context() as patch, ThreadPoolExecutor(1) as executor:
        patch.setattr(sys, "stderr", stream)
        assert gradfit.fit("pipe").status == "converged"
        assert executor.submit(_progress.find_screen).result() is None
    *_, line, spaces, remainder = stream.output.split("\r")
    assert stream.output.startswith("Reading: ")
    assert (spaces, remainder) == (" " * len(line), "")


def test_nothing_is_written_to_pipe(monkeypatch, capfd, table_text):
    find_screen = _progress.find_screen

    def supply_input_and_find_screen():
        write_to_pipe(table_text)
        return find_screen()

    monkeypatch.setattr(_progress, "find_screen", supply_input_and_find_screen)
    assert gradfit.fit("pipe").status == "converged"
    assert capfd.readouterr() == ("", "")


def test_exception_while_showing_line_stops_blocked_threads(monkeypatch):
    def raise_timeout():
        raise TimeoutError

    def write_without_closing():
        with suppress(BrokenPipeError), open("pipe", "wb", buffering=0) as pipe:
            pipe.write(b"1,2\n" * 500_000)
            return has_returned.wait(TIMEOUT_SECONDS)
        return True

    monkeypatch.setattr(_progress, "find_screen", raise_timeout)
    has_returned = threading.Event()
    with ThreadPoolExecutor(1) as executor:
        writer = executor.submit(write_without_closing)
        with pytest.raises(TimeoutError):
            gradfit.fit("pipe", threads=4)
        has_returned.set()
        assert writer.result()
