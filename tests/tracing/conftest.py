"""Every test here runs on both vendors' faces of the simulator, unless it is marked for one."""

import pytest


def pytest_collection_modifyitems(items):
    def suits(item):
        chosen = getattr(item, "callspec", None) and item.callspec.params.get("vendor")
        return not chosen or all(chosen in mark.args for mark in item.iter_markers("vendor"))

    items[:] = filter(suits, items)


@pytest.fixture(autouse=True, params=["nvidia", "amd"])
def vendor(request, monkeypatch):
    monkeypatch.setenv("GPUSIM_VENDOR", request.param)
    return request.param
