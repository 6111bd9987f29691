"""Margins that overflow at the start end in a status or an error, never in an infinite loop."""

import subprocess

table = "x,days,claims\n1,30,0\n2,365,1\n3,1500,2\n4,700,1\n5,2000,4\n"
command = ["gradfit", "fit", "-", "--loss", "poisson", "--offset", "days"]
result = subprocess.run(command, input=table, text=True, capture_output=True, timeout=5)
assert result.returncode in (0, 2, 3), f"exit code {result.returncode}"
