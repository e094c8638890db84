"""A run as a pandas frame."""

from __future__ import annotations

from typing import TYPE_CHECKING, Iterable, SupportsIndex, Union

from nccltap import columns
from nccltap.program import Paths, import_extra, output_of

if TYPE_CHECKING:
    import pandas

Numbers = Union[SupportsIndex, str, Iterable[SupportsIndex]]

_DTYPES = {"integer": "Int64", "real": "Float64", "text": "string"}
_CALL_KINDS = ("coll", "p2p", "rma")


def load(
    path: Paths,
    *,
    run: int | str | None = None,
    ranks: Numbers | None = None,
    steps: Numbers | None = None,
    comm: str | None = None,
    calls_only: bool = False,
) -> pandas.DataFrame:
    """The rows of `nccltap export --format csv`, in order of rank and id.

    Whole numbers are Int64, so nanoseconds are exact, and what is unknown is pandas.NA.

    `path` is a folder or a file, or several. `run` is a run's number or job name, by default the
    newest. `ranks` and `steps` are a number, several, or text like "0-7,12". `comm` is a
    communicator's name, or the start of its id.

    `calls_only` keeps the calls that communicate, and leaves out the `meta` and `setup` rows.
    """
    pandas = import_extra("pandas", "pandas")
    if int(pandas.__version__.split(".")[0]) < 2:
        raise ImportError("pandas before 2.0 rounds nanoseconds. Run: pip install 'pandas>=2'")

    selection = {"run": run, "rank": _listed(ranks), "step": _listed(steps), "comm": comm}
    with output_of("export", path, {"format": "csv", "output": "-", **selection}) as csv:
        types = columns.read_header(csv)
        texts = [name for name in types if types[name] == "text"]
        # Integers that are left to the parser are as exact as those it is told of, and far quicker.
        frame = pandas.read_csv(
            csv,
            names=list(types),
            dtype={name: _DTYPES[kind] for name, kind in types.items() if kind != "integer"},
            dtype_backend="numpy_nullable",
            keep_default_na=False,
            na_values=[""],
        )
    if calls_only:
        frame = frame[frame.kind.isin(_CALL_KINDS)]
    frame = frame.astype({name: _DTYPES[kind] for name, kind in types.items()})
    for name in texts:
        if any(text.startswith("'") for text in frame[name].dropna().unique()):
            frame[name] = frame[name].str.replace(columns.GUARDED_TEXT, r"\1", regex=True)
    return frame.sort_values(["rank", "host", "pid", "id"], ignore_index=True)


def _listed(numbers: Numbers | None) -> str | None:
    if numbers is None or isinstance(numbers, str):
        return numbers
    return ",".join(map(str, numbers)) if isinstance(numbers, Iterable) else str(numbers)
