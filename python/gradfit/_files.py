"""Opens a data file or directory. Readers are imported only for a file that needs them."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from io import BufferedIOBase, BytesIO
from typing import Any

from gradfit import _core
from gradfit._hive import find_omitted_columns

_PARQUET_MAGIC = b"PAR1"
_WORKBOOK_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

# Takes a path and the name of a sheet.
Opener = Callable[[bytes, str | None], _core.Source]


def make_opener(training_paths: Sequence[bytes], options: Mapping[str, Any]) -> Opener:
    """Returns a function that opens a path as a table source.

    The arguments determine which Hive partition keys become columns. If ``training_paths`` is
    empty, all keys do.
    """
    return partial(_open_path, omitted_columns=find_omitted_columns(training_paths, options))


def is_parquet_path(path: bytes) -> bool:
    """Returns whether an opener reads ``path`` as Parquet."""
    if path == b"-" or not os.access(path, os.R_OK):
        return False
    if not os.path.isfile(path):
        return os.path.isdir(path)
    with open(path, "rb") as file:
        return _read_binary_magic(file) == _PARQUET_MAGIC


def _read_binary_magic(file: BufferedIOBase) -> bytes:
    """Returns the first four bytes of ``file``, or none if it is text, which may start with any."""
    header = file.read(1024)
    return header[:4] if b"\0" in header else b""


def _open_path(path: bytes, sheet: str | None, omitted_columns: Collection[str]) -> _core.Source:
    if path != b"-" and os.access(path, os.R_OK):
        if os.path.isdir(path):
            return _open_parquet(path, path, sheet, omitted_columns)
        # Only a regular file is probed, since a pipe cannot be read twice.
        if os.path.isfile(path):
            with open(path, "rb") as file:
                if source := open_binary_file(file, path, sheet, omitted_columns):
                    return source
    return _core.make_file_source(path)


def open_binary_file(
    file: BufferedIOBase, name: bytes, sheet: str | None, omitted_columns: Collection[str] = ()
) -> _core.Source | None:
    """Opens a Parquet file or a workbook. Returns None for any other format."""
    magic = _read_binary_magic(file)
    if magic not in (_PARQUET_MAGIC, *_WORKBOOK_MAGICS):
        return None
    file.seek(0)
    if magic == _PARQUET_MAGIC:
        # A file on disk is opened again, since its batches are read after the caller closes it.
        return _open_parquet(
            file if isinstance(file, BytesIO) else name, name, sheet, omitted_columns
        )
    from gradfit._workbook import open_workbook

    try:
        return open_workbook(file, name, sheet)
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(
            f"{os.fsdecode(name)}: cannot read it as a workbook "
            f"(extract any other archive): {error}"
        ) from error


def _open_parquet(
    content: bytes | BytesIO, name: bytes, sheet: str | None, omitted_columns: Collection[str]
) -> _core.Source:
    if sheet is not None:
        raise ValueError(f"{os.fsdecode(name)}: Parquet has no sheets; remove --sheet")
    from gradfit._parquet import open_parquet

    return open_parquet(content, name, omitted_columns)
