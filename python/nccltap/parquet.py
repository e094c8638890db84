"""A run as Parquet, with a partition for each node."""

from __future__ import annotations

import os
import tempfile
import uuid
from collections import defaultdict
from pathlib import Path
from typing import IO, Any, Iterable, Iterator
from urllib.parse import quote

from nccltap import columns
from nccltap.program import AnyPath, Error, Paths, import_extra, output_of

pyarrow = import_extra("pyarrow", "parquet")
compute = import_extra("pyarrow.compute", "parquet")
csv = import_extra("pyarrow.csv", "parquet")
parquet = import_extra("pyarrow.parquet", "parquet")

# About 50 MB in memory.
ROWS_AT_ONCE = 128 * 1024

_TYPES = {"integer": pyarrow.int64(), "real": pyarrow.float64(), "text": pyarrow.string()}


def to_parquet(
    path: Paths, folder: AnyPath, *, run: int | str | None = None, replace: bool = False
) -> list[Path]:
    """Writes FOLDER/node=HOST/calls.parquet for each host of the run, and returns those files.

    No column depends on another node, so each node may convert its own files into the same folder.
    """
    if "://" in os.fspath(folder):
        raise Error(f"{folder} is a URL: write to a local or mounted folder, and copy that")
    # The rows come in order of time. Setting them aside by host lets one file be open at a time.
    with tempfile.TemporaryFile() as spool:
        with output_of("export", path, {"format": "csv", "output": "-", "run": run}) as output:
            batches_of = _spool_by_host(_read_tables(output), spool)
        files = {host: _file_of(host, folder) for host in sorted(batches_of)}
        for file in files.values():
            if file.exists() and not replace:
                raise Error(f"{file} exists: choose another folder, or ask to replace it")
        reader = pyarrow.ipc.open_file(spool)
        for host, file in files.items():
            _write(map(reader.get_batch, batches_of[host]), reader.schema, file)
    return list(files.values())


def _file_of(host: str, folder: AnyPath) -> Path:
    # Engines guess a partition's type from its name, so `host` stays a column of its own.
    return Path(folder).expanduser() / f"node={quote(host, safe='') or '_'}" / "calls.parquet"


def _read_tables(output: IO[bytes]) -> Iterator[Any]:
    types = columns.read_header(output)
    reader = csv.open_csv(
        output,
        csv.ReadOptions(column_names=list(types), use_threads=False),
        csv.ParseOptions(newlines_in_values=True),
        csv.ConvertOptions(
            column_types={name: _TYPES[kind] for name, kind in types.items()},
            include_columns=[name for name in types if name not in columns.ACROSS_RANKS],
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    for table in _gathered(reader):
        yield pyarrow.table([_unguarded(column) for column in table.columns], table.schema.names)


def _unguarded(column: Any) -> Any:
    if column.type == pyarrow.string() and compute.any(compute.starts_with(column, "'")).as_py():
        return compute.replace_substring_regex(column, columns.GUARDED_TEXT, r"\1")
    return column


def _gathered(batches: Iterable[Any]) -> Iterator[Any]:
    """Joins record batches into tables of about ROWS_AT_ONCE."""
    held: list[Any] = []
    rows = 0
    for batch in batches:
        held.append(batch)
        rows += batch.num_rows
        if rows >= ROWS_AT_ONCE:
            yield pyarrow.Table.from_batches(held)
            held, rows = [], 0
    if held:
        yield pyarrow.Table.from_batches(held)


def _spool_by_host(tables: Iterator[Any], spool: IO[bytes]) -> dict[str, list[int]]:
    """Writes batches that each hold one host's rows. Returns the numbers of each host's batches."""
    batches_of: dict[str, list[int]] = defaultdict(list)
    writer = None
    for table in tables:
        if writer is None:
            options = pyarrow.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
            writer = pyarrow.ipc.new_file(spool, table.schema, options=options)
        for host, rows in _split_by_host(table):
            for batch in rows.to_batches():
                batches_of[host].append(writer.stats.num_record_batches)
                writer.write_batch(batch)
    if writer is not None:
        writer.close()
    return batches_of


def _split_by_host(table: Any) -> Iterator[tuple[str, Any]]:
    hosts = table["host"].fill_null("")
    order = compute.sort_indices(hosts)
    table = table.take(order)
    start = 0
    for counted in compute.value_counts(hosts.take(order)).to_pylist():
        yield counted["values"], table.slice(start, counted["counts"])
        start += counted["counts"]


def _write(batches: Iterable[Any], schema: Any, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    # Engines pass over a name that begins with a dot, so they never meet half a file.
    unfinished = file.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with unfinished.open("wb") as sink:
            writer = parquet.ParquetWriter(sink, schema, compression="zstd")
            with writer:
                for table in _gathered(batches):
                    writer.write_table(table)
        unfinished.replace(file)
    finally:
        unfinished.unlink(missing_ok=True)
