"""Markers and fixtures for all tests."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from selenium.webdriver import Chrome

from tests.support import browser, tools
from tests.support.perfetto import Perfetto, start_perfetto

MARKERS = {
    "slow": "takes more than a few seconds",
    "torch": "runs real PyTorch",
    "browser": "needs Chromium",
    "release": "needs a large download: glibc 2.28, aarch64, nsys, Prometheus, HIP or NCCL",
    "vendor": "is about what only nvidia or only amd has",
    "sanitize": "is run again against the ASan with UBSan, and the TSan builds",
}


def pytest_configure(config: pytest.Config) -> None:
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")


@pytest.fixture(scope="session")
def build_dir() -> Path:
    """The build under test: $NCCLTAP_BUILD, or ./build."""
    return tools.build_dir()


@pytest.fixture
def chromium() -> Iterator[Chrome]:
    """A headless browser that can open files, and nothing on the network."""
    with browser.chromium() as driver:
        yield driver


@pytest.fixture(scope="module")
def perfetto() -> Iterator[Perfetto]:
    """The Perfetto UI, ready to open a trace."""
    with start_perfetto() as ui:
        yield ui
