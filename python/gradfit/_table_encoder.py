"""Encodes the output of ``predict`` and ``generate`` as Parquet or Feather."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any

import pyarrow
from pyarrow import ipc, parquet, types

from gradfit._files import is_parquet_path
from gradfit._model import parse_labels
from gradfit._parquet import read_parquet_schema

# The writer holds each row group's metadata until the end, so a group must be much larger than it.
_MIN_ROW_GROUP_BYTES = 8 << 20
_MIN_ROW_GROUP_ROWS = 4096


class TableEncoder:
    """Converts batches of rows to the bytes of one file, and holds at most one row group."""

    def __init__(self, file_format: str, input_paths: Sequence[bytes]) -> None:
        self._file_format = file_format
        self._input_types = _find_input_types(input_paths)
        self._labels: Any = None
        self._batches: list[pyarrow.RecordBatch] = []
        self._pending_bytes = self._pending_rows = 0
        self._output = BytesIO()
        self._writer: Any = None

    def encode_batch(self, columns: Mapping[str, Any]) -> bytes:
        """Adds rows, and returns the next bytes of the file.

        A column is an array of doubles, a list of kept cells, or a tuple of labels and indices.
        """
        arrays = [self._convert_column(name, values) for name, values in columns.items()]
        batch = pyarrow.RecordBatch.from_arrays(arrays, names=list(columns))
        self._batches.append(batch)
        self._pending_bytes += batch.nbytes
        self._pending_rows += len(batch)
        if (
            self._pending_bytes >= _MIN_ROW_GROUP_BYTES
            and self._pending_rows >= _MIN_ROW_GROUP_ROWS
        ):
            self._write_row_group()
        return self._take_output()

    def finish_file(self) -> bytes:
        """Returns the remaining bytes of the file, which must have at least one batch."""
        if self._batches:
            self._write_row_group()
        self._writer.close()
        return self._take_output()

    def _convert_column(self, name: str, values: Any) -> Any:
        if isinstance(values, tuple):
            labels, indices = values
            if self._labels is None:
                self._labels = pyarrow.array(parse_labels(labels))
            return self._labels.take(indices)
        if isinstance(values, list):
            return _convert_kept_cells(name, values, self._input_types.get(name))
        return pyarrow.array(values)

    def _write_row_group(self) -> None:
        table = pyarrow.Table.from_batches(self._batches).combine_chunks()
        self._batches = []
        self._pending_bytes = self._pending_rows = 0
        if self._writer is None:
            self._writer = self._open_writer(table.schema)
        self._writer.write_table(table)

    def _open_writer(self, schema: pyarrow.Schema) -> Any:
        # The wrapper counts its own position, so the buffer can be emptied between writes.
        sink = pyarrow.PythonFile(self._output, mode="w")
        if self._file_format == "Feather":
            return ipc.new_file(sink, schema)
        # A dictionary of distinct floats would be built and then discarded.
        dictionary_columns = [field.name for field in schema if not types.is_floating(field.type)]
        return parquet.ParquetWriter(sink, schema, use_dictionary=dictionary_columns)

    def _take_output(self) -> bytes:
        content = self._output.getvalue()
        self._output.seek(0)
        self._output.truncate()
        return content


def _convert_kept_cells(name: str, cells: list[str], input_type: Any) -> Any:
    """Returns ``cells`` as ``input_type``, or as strings if that is None. A blank cell is null."""
    array = pyarrow.array([cell or None for cell in cells], pyarrow.string())
    if input_type is None:
        return array
    try:
        if types.is_timestamp(input_type):
            # The text is in UTC and has no offset, so it parses only as a naive timestamp.
            array = array.cast(pyarrow.timestamp(input_type.unit))
        return array.cast(input_type)
    except pyarrow.ArrowInvalid as error:
        raise ValueError(
            f"cannot write the kept column {name!r} as {input_type} ({error}); write a .csv file"
        ) from error


def _find_input_types(paths: Sequence[bytes]) -> dict[str, Any]:
    """Returns the type of each column that has the same restorable type in all ``paths``."""
    if not paths or not all(map(is_parquet_path, paths)):
        return {}
    column_sets = [
        {(field.name.strip(), field.type) for field in read_parquet_schema(path)} for path in paths
    ]
    return {
        name: data_type
        for name, data_type in set.intersection(*column_sets)
        if _is_restorable(data_type)
    }


def _is_restorable(data_type: Any) -> bool:
    """Returns whether the reader's text of a value of ``data_type`` parses to the same value."""
    predicates = (
        types.is_integer,
        types.is_float32,
        types.is_float64,
        types.is_decimal,
        types.is_boolean,
        types.is_date,
        types.is_timestamp,
    )
    return any(predicate(data_type) for predicate in predicates)
