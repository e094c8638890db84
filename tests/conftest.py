"""Markers and fixtures for all tests."""

from pathlib import Path

import pytest

from tests.support import tools

MARKERS = {
    "slow": "takes more than a few seconds",
    "torch": "runs real PyTorch",
    "browser": "needs Chromium",
    "release": "needs a large download: glibc 2.28, aarch64, nsys or the real libnccl",
    "sanitize": "is run again against the ASan with UBSan, and the TSan builds",
}


def pytest_configure(config: pytest.Config) -> None:
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


@pytest.fixture(scope="session")
def build_dir() -> Path:
    """The build under test: $NCCLTAP_BUILD, or ./build."""
    return tools.build_dir()
