import pytest

from tests.support import tools


@pytest.fixture(autouse=True)
def package_under_test(monkeypatch):
    """Here and in child processes, the checkout's package with the program under test."""
    monkeypatch.setenv("NCCLTAP_CLI", str(tools.cli()))
    monkeypatch.setenv("PYTHONPATH", str(tools.ROOT / "python"))
