"""The exported C header terminates under -ffast-math, or fails to compile with #error."""

import subprocess
import tempfile
from pathlib import Path

import gradfit

model = gradfit.fit({"x": [1.0, 2.5, 4.0, 7.0], "y": [3.0, 6.0, 9.0, 15.0]}, target="y")
program = """
#include <stdio.h>
int main(int count, char** arguments) {
  gradfit_cell row[] = {{arguments[count - 1], 0}};
  printf("%f", gradfit_predict(row));
}
"""
with tempfile.TemporaryDirectory() as directory:
    Path(directory, "main.c").write_text(model.to_c() + program)
    build = subprocess.run(
        ["cc", "-O2", "-ffast-math", "main.c", "-lm"], cwd=directory, capture_output=True, text=True
    )
    if build.returncode != 0:
        assert "#error" in build.stderr, build.stderr[-200:]
    else:
        prediction = float(subprocess.check_output(["./a.out", "2.5"], cwd=directory, timeout=3))
        assert abs(prediction - 6) < 1e-5, f"the prediction is {prediction}, expected 6"
