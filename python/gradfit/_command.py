"""The gradfit command, which also reads Parquet files and workbooks, and writes Parquet."""

import os
import signal
import sys

from gradfit import _core
from gradfit._files import make_opener


def main() -> int:
    # Python's signal handlers would not run until the command returns.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    arguments = [os.fsencode(argument) for argument in sys.argv]
    return _core.run_command(arguments, make_opener, _make_encoder)


def _make_encoder(file_format: str, input_paths: list[bytes]) -> object:
    from gradfit._table_encoder import TableEncoder

    return TableEncoder(file_format, input_paths)
