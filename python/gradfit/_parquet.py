"""Streams a Parquet file, or a directory of them, as one Arrow table."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from io import BytesIO

import pyarrow
from pyarrow import parquet

from gradfit import _core
from gradfit._hive import list_data_files, parse_partition_values

_BATCH_CELLS = 1 << 20
_BUFFER_BYTES = 1 << 16  # Per column, so that a large row group is not read all at once.


def open_parquet(
    content: bytes | BytesIO, name: bytes, omitted_columns: Collection[str]
) -> _core.Source:
    """Opens ``content``, a path or an in-memory file, as an Arrow stream.

    ``omitted_columns`` applies only to partition keys and the index.
    """
    files, schema = _list_files(content, omitted_columns)
    batches = (batch for file in files for batch in file.read_batches(schema))
    stream = pyarrow.RecordBatchReader.from_batches(schema, batches)
    return _core.make_arrow_source(stream.__arrow_c_stream__(), name, "Parquet")


def read_parquet_schema(path: bytes) -> pyarrow.Schema:
    """Returns the schema of the table that `open_parquet` reads from ``path``."""
    return _list_files(path, ())[1]


def _list_files(
    content: bytes | BytesIO, omitted_columns: Collection[str]
) -> tuple[list["_ParquetFile"], pyarrow.Schema]:
    """Returns the files of ``content``, and their unified schema."""
    contents: Sequence[bytes | BytesIO] = [content]
    if isinstance(content, bytes) and os.path.isdir(content):
        contents = list_data_files(content)
    files = [_ParquetFile(file_content, omitted_columns) for file_content in contents]
    stored_schema = files[0].schema
    for file in files[1:]:
        with file.add_error_context():
            stored_schema = pyarrow.unify_schemas(
                [stored_schema, file.schema], promote_options="permissive"
            )
    keys = dict.fromkeys(key for file in files for key in file.partition_values)
    # Keys come first, so that the default target is the last stored column. As text, their values
    # get the same type inference as CSV cells.
    key_fields = [(key, pyarrow.string()) for key in keys if key not in stored_schema.names]
    return files, pyarrow.schema([*key_fields, *stored_schema])


class _ParquetFile:
    """One file of a data set.

    It keeps no descriptor open between reads, since the file count may exceed the descriptor limit.
    """

    def __init__(self, content: bytes | BytesIO, omitted_columns: Collection[str]) -> None:
        self._content = content
        values = (
            parse_partition_values(os.path.dirname(content)) if isinstance(content, bytes) else {}
        )
        self.partition_values = {key: values[key] for key in values if key not in omitted_columns}
        with self._open_reader() as reader:
            schema = reader.schema_arrow
        # pandas stores its index as the last columns, which would become the default target.
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        named_index = [
            field
            for field in schema
            if field.name in index
            and field.name not in omitted_columns
            and not field.name.startswith("__index_level_")
        ]
        self.schema = pyarrow.schema(named_index + [f for f in schema if f.name not in index])

    def read_batches(self, schema: pyarrow.Schema) -> Iterator[pyarrow.RecordBatch]:
        """Yields batches of ``schema``. A column not in the file is its partition value or null."""
        with self._open_reader() as reader:
            for batch in reader.iter_batches(max(256, _BATCH_CELLS // len(schema))):
                stored_columns = dict(zip(batch.schema.names, batch.columns, strict=True))
                columns = [
                    stored_columns[name]
                    if name in stored_columns
                    else pyarrow.repeat(self.partition_values.get(name), len(batch))
                    for name in schema.names
                ]
                # This also casts each column to its type in the schema.
                yield pyarrow.RecordBatch.from_arrays(columns, schema=schema)

    @contextmanager
    def add_error_context(self) -> Iterator[None]:
        """Converts a read error to a ValueError that names the file."""
        try:
            yield
        except MemoryError:
            raise
        except (pyarrow.ArrowException, OSError) as error:
            name = os.fsdecode(self._content) if isinstance(self._content, bytes) else "the file"
            raise ValueError(f"{name}: cannot read it as Parquet: {error}") from error

    @contextmanager
    def _open_reader(self) -> Iterator[parquet.ParquetFile]:
        content = self._content
        with (
            self.add_error_context(),
            open(content, "rb") if isinstance(content, bytes) else nullcontext(content) as file,
        ):
            # In the default unit, nanoseconds, an INT96 outside 1677 to 2262 would overflow.
            yield parquet.ParquetFile(
                file, buffer_size=_BUFFER_BYTES, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )
