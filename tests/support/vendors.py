"""Marks for the tests in tests/tracing, which otherwise run on both vendors."""

import pytest

nvidia_only = pytest.mark.vendor("nvidia")
amd_only = pytest.mark.vendor("amd")


def on_nvidia(*values, **options):
    return pytest.param(*values, marks=nvidia_only, **options)


# The timing mode that needs NCCL's profiler interface.
KERNEL = on_nvidia("kernel")
