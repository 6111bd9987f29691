"""The layout of a Parquet data set: its files, and the `key=value` directories of Hive."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

_NULL_VALUE = "__HIVE_DEFAULT_PARTITION__"
_DASK_INDEX = "__null_dask_index__"
# A directory that contains one of these also has files of deleted rows and of earlier versions.
_TRANSACTION_LOGS = {b"_delta_log": "Delta Lake", b".hoodie": "Hudi"}
_COLUMN_OPTIONS = (
    "target",
    "weight",
    "offset",
    "exposure",
    "group",
    "split_by",
    "features",
    "ignore",
    "categorical",
    "numeric",
)


def parse_partition_values(directory: bytes) -> dict[str, str | None]:
    """Returns the value of each `key=value` component of the absolute path."""
    components = (
        name.partition("=") for name in os.fsdecode(os.path.abspath(directory)).split("/")
    )
    return {
        unquote(key): None if value == _NULL_VALUE else unquote(value, errors="surrogateescape")
        for key, separator, value in components
        if key and separator
    }


def find_omitted_columns(training_paths: Sequence[bytes], options: Mapping[str, Any]) -> set[str]:
    """Returns the columns to omit: Dask's unnamed index, and partition keys with one value.

    A column that an option names is never omitted. Without this rule, a directory such as `seed=1`
    above the data would add a constant column, which every table passed to `predict` would then
    need.
    """
    if not training_paths:
        return set()
    values: dict[str, set[str | None]] = {}
    for path in training_paths:
        directory = path if os.path.isdir(path) else os.path.dirname(path)
        for key, value in parse_partition_values(directory).items():
            values.setdefault(key, set()).add(value)
    omitted = {_DASK_INDEX, *(key for key, distinct in values.items() if len(distinct) == 1)}
    for names in map(options.get, _COLUMN_OPTIONS):
        omitted.difference_update([names] if isinstance(names, str) else names or ())
    formula = str(options.get("formula") or "")
    return {key for key in omitted if not re.search(rf"(?<!\w){re.escape(key)}(?!\w)", formula)}


def list_data_files(directory: bytes) -> list[bytes]:
    """Returns the files at any depth, sorted by path."""
    paths = sorted(_walk_data_files(directory))
    if not paths:
        raise ValueError(
            f"{os.fsdecode(directory)}: the directory has no data files; pass a file, or a "
            "directory of Parquet files"
        )
    return paths


def _walk_data_files(directory: bytes) -> Iterator[bytes]:
    for name in os.listdir(directory):
        if name in _TRANSACTION_LOGS:
            raise ValueError(
                f"{os.fsdecode(directory)}: this is a {_TRANSACTION_LOGS[name]} table, whose files "
                "include deleted rows; export it to Parquet, or pass it as an Arrow table"
            )
        path = os.path.join(directory, name)
        is_directory = os.path.isdir(path)
        # Writers use these prefixes for markers, checksums and unfinished output.
        if name.startswith((b".", b"_")) and not (is_directory and b"=" in name):
            continue
        yield from _walk_data_files(path) if is_directory else [path]
