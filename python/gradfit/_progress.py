"""The screen of the progress line. `_core` formats the line, and calls these functions."""

import os
import sys
import threading
from contextlib import suppress

_NOTEBOOK_WIDTH = 100  # A notebook does not report its width.


def find_screen() -> tuple[int, bool] | None:
    """Returns the width of ``sys.stderr``, or 0, and whether it interprets escape sequences.

    Returns None unless it is a terminal or a notebook cell. The same holds in a worker thread or
    process, since concurrent lines would overwrite each other.
    """
    if threading.current_thread() is not threading.main_thread() or _is_worker_process():
        return None
    iostream = sys.modules.get("ipykernel.iostream")
    if iostream is not None and isinstance(sys.stderr, iostream.OutStream):
        return _NOTEBOOK_WIDTH, False
    # The stream may be None, closed, or an object with only a `write` method.
    with suppress(AttributeError, OSError, ValueError):
        if sys.stderr.isatty():
            return _get_terminal_width(), os.environ.get("TERM") != "dumb"
    return None


def write_text(text: str) -> None:
    """Writes and flushes ``text``. Ignores write errors, which must not stop a fit."""
    with suppress(AttributeError, OSError, ValueError):
        sys.stderr.write(text)
        sys.stderr.flush()


def _is_worker_process() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing is not None and multiprocessing.current_process().name != "MainProcess"


def _get_terminal_width() -> int:
    try:
        return os.get_terminal_size(sys.stderr.fileno()).columns
    except (AttributeError, OSError, ValueError):
        return 0
