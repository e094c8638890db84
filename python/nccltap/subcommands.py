"""The subcommands that are written in Python."""

from __future__ import annotations

import argparse
import sys
import warnings
from typing import NoReturn

import nccltap
from nccltap.program import Error
from nccltap.queries import ENGINES


class _Parser(argparse.ArgumentParser):
    def __init__(self, subcommand: str, description: str, *examples: str) -> None:
        super().__init__(
            prog=f"nccltap {subcommand}",
            description=description,
            epilog="\n  ".join(["Example:", *examples]),
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        raise Error(f"{message}\nAdd --help to see the options and an example.")


def run(words: list[str]) -> None:
    {"parquet": _parquet, "sql": _sql}[words[0]](words[1:])


def _parquet(words: list[str]) -> None:
    parser = _Parser(
        "parquet",
        "Write a run as Parquet, with a partition for each node",
        "nccltap parquet nccltap-out -o calls",
        "srun --ntasks-per-node 1 nccltap parquet /local/nccltap-out -o /shared/calls",
    )
    parser.add_argument("paths", nargs="+", metavar="PATH", help="Folders or files, as for report")
    parser.add_argument("-o", "--output", required=True, metavar="FOLDER", help="Where to write")
    parser.add_argument("--run", help="Which run, by number or job name (the newest)")
    parser.add_argument("--replace", action="store_true", help="Replace files of the same nodes")
    options = parser.parse_args(words)
    with warnings.catch_warnings(record=True) as remarks:
        warnings.simplefilter("always", UserWarning)
        files = nccltap.to_parquet(
            options.paths, options.output, run=options.run, replace=options.replace
        )
    for remark in remarks:
        print(f"nccltap: {remark.message}", file=sys.stderr)
    print(*files, sep="\n")


def _sql(words: list[str]) -> None:
    parser = _Parser(
        "sql",
        "Print the SQL that finds wait, transfer and last arrival in that Parquet",
        "nccltap sql calls > waits.sql",
        "nccltap sql /shared/calls --engine spark > waits.sql",
    )
    parser.add_argument("folder", metavar="FOLDER", help="What parquet wrote, as a path or a URL")
    parser.add_argument("--engine", choices=ENGINES, default="duckdb", help="For which (duckdb)")
    parser.add_argument("--scratch", metavar="FOLDER", help="Where Spark may write (FOLDER)")
    options = parser.parse_args(words)
    statements = nccltap.sql(options.folder, options.engine, scratch=options.scratch)
    print(*(f"{statement};\n" for statement in statements), sep="\n")
