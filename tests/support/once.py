"""Slow work that several tests share, done once even where xdist spreads them over workers."""

import fcntl
import os
import pickle
import shutil


def once(tmp_path_factory, name, make):
    """Returns `make(folder)`, or a copy of what it returned to whichever test asked first."""
    root = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        root = root.parent
    folder = root / name
    saved = root / f"{name}.pickle"
    with (root / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not saved.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            saved.write_bytes(pickle.dumps(_outcome(make, folder)))
    value, failure = pickle.loads(saved.read_bytes())
    assert failure is None, failure
    return value


def _outcome(make, folder):
    """A failure is shared too, or each test would repeat the work only to fail again."""
    try:
        return make(folder), None
    except Exception as error:
        return None, f"{type(error).__name__}: {error}"
