"""Times an R library in a process that has already loaded the table."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from comparisons.competitors import Fit

SERVER_SCRIPT = Path(__file__).with_name("r_process.R")


def prepare_r_fit(
    script_name: str, table: pd.DataFrame, settings: Sequence[str], **environment: str
) -> Fit:
    """Loads ``table`` into an R process, in which the script ``script_name`` defines the fit."""
    directory = tempfile.TemporaryDirectory()
    path = Path(directory.name) / "values"
    codes = {name: table[name].cat.codes for name in table.select_dtypes("category")}
    table.assign(**codes).to_numpy(float).T.tofile(path)
    script_path = SERVER_SCRIPT.with_name(script_name)
    command = [SERVER_SCRIPT, script_path, path, ",".join(table), ",".join(codes), *settings]
    process = subprocess.Popen(
        ["Rscript", *map(str, command)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    )

    def send_request(request: str) -> None:
        assert process.stdin
        assert process.stdout
        print(request, file=process.stdin, flush=True)
        if not process.stdout.readline():
            raise RuntimeError(f"R stopped, with its data in {directory.name}")

    def read_means() -> Any:
        send_request("write")
        return np.fromfile(path)

    def fit(tol: float) -> tuple[Any, Any]:
        send_request(str(min(tol, 0.5)))
        return read_means, None

    send_request("wait")
    return fit
