"""Control characters in names and labels are escaped in terminal output."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

import gradfit

CONTROL_CHARACTERS = "\x1b\x7f\x9b\u202e\u2066"
LABEL = f"yes{CONTROL_CHARACTERS}z"
FILE_NAME = f"data{CONTROL_CHARACTERS}.csv"
COMMAND = [sys.executable, "-m", "gradfit"]


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{k % 5},{LABEL if k % 3 else 'no'}\n" for k in range(20))
    (tmp_path / FILE_NAME).write_text(f"x\x9b\u202ez,y\n{rows}", "utf-8")
    model = gradfit.fit(FILE_NAME)
    model.save("model.json")
    return model


def run_on_terminal(*arguments):
    reader, writer = pty.openpty()
    output = b""
    with subprocess.Popen([*COMMAND, *arguments], stdout=writer, stderr=writer):
        os.close(writer)
        with suppress(OSError):  # Linux reports the end of a terminal's output as EIO.
            while chunk := os.read(reader, 4096):
                output += chunk
    os.close(reader)
    # The progress line erases itself with this sequence.
    return output.decode().replace("\r\x1b[K", "")


@pytest.mark.parametrize(
    "arguments",
    [
        [
            "fit",
            FILE_NAME,
            "-o",
            f"{CONTROL_CHARACTERS}.json",
            "--report",
            f"{CONTROL_CHARACTERS}.html",
        ],
        ["fit", FILE_NAME, "--json"],
        ["fit", b"absent\xc2\x9b\x9b"],
        ["fit", FILE_NAME, f"--{CONTROL_CHARACTERS}"],
        ["show", "model.json"],
        ["score", "model.json", FILE_NAME],
        ["predict", "model.json", FILE_NAME],
        ["predict", "model.json", FILE_NAME, "-o", "/dev/stdout"],
        ["export", "model.json", "--to", "sql"],
    ],
    ids=ascii,
)
def test_command_escapes_control_characters_on_terminal(arguments):
    output = run_on_terminal(*arguments)
    assert r"\u009b" in output
    assert not set(output) & set(CONTROL_CHARACTERS)


def test_escaped_json_has_same_value(model):
    assert json.loads(run_on_terminal("show", "model.json", "--json")) == model.info


def test_predictions_in_pipe_keep_exact_labels():
    output = subprocess.check_output([*COMMAND, "predict", "model.json", FILE_NAME])
    assert LABEL.encode() in output


def test_python_summary_and_errors_are_escaped(model):
    with pytest.raises(ValueError, match=r"data\\u001b") as caught:
        gradfit.fit(FILE_NAME, target="absent")
    assert not set(model.summary() + str(caught.value)) & set(CONTROL_CHARACTERS)
