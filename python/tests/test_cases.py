"""Runs each script in `cases`, which asserts the correct result for one kind of input."""

import os
import runpy
import sys
from pathlib import Path

import pytest

SCRIPTS = sorted(Path(__file__).with_name("cases").glob("*.py"))


@pytest.mark.filterwarnings("ignore::gradfit.DataWarning")
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_case_script_passes(script, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    runpy.run_path(str(script))
