import pytest

from tests.loading.platforms import PLATFORMS, Host
from tests.support.once import once

EVERY_PLATFORM = [
    pytest.param(name, marks=[] if name == "native" else [pytest.mark.release])
    for name in PLATFORMS
]


def make_host(name, tmp_path_factory, tmp_path):
    platform = PLATFORMS[name]
    built = once(tmp_path_factory, f"loading-{name}", platform.build)
    return Host(platform, built, tmp_path)


@pytest.fixture(params=EVERY_PLATFORM)
def host(request, tmp_path_factory, tmp_path):
    return make_host(request.param, tmp_path_factory, tmp_path)


@pytest.fixture
def native_host(tmp_path_factory, tmp_path):
    return make_host("native", tmp_path_factory, tmp_path)
