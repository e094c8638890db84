import pytest

from tests.pytorch.launches import LAUNCHES
from tests.support.once import once


@pytest.fixture(scope="session")
def launch(tmp_path_factory):
    """Gives the finished job of that name, and runs it if no test has yet."""
    jobs = {}

    def finished(name):
        if name not in jobs:
            jobs[name] = once(tmp_path_factory, f"torch-{name}", LAUNCHES[name].run)
        return jobs[name]

    return finished
