"""Under AMD's profilers, calls and the job's ranges are rocTX ranges."""

import pytest

from tests.support import tools
from tests.support.puppet import Puppet
from tests.support.vendors import amd_only

pytestmark = [pytest.mark.sanitize, amd_only]
RANGED = """
    step number=7
    range name=forward {
      init size=2
      AllToAllv sent=2,3
      group {
        Send peer=1 count=2
        Recv peer=1 count=4
      }
    }
    step_end
    sync
"""


def roctx_calls(job):
    lines = job.result.stderr.splitlines()
    return [line.removeprefix("roctx ") for line in lines if line.startswith("roctx ")]


@pytest.mark.parametrize("variable", ["ROCP_TOOL_LIBRARIES", "HSA_TOOLS_LIB", "LD_PRELOAD"])
def test_under_a_profiler_calls_and_ranges_are_roctx_ranges(tmp_path, variable):
    job = Puppet(tmp_path)
    tool = tools.build_dir() / "sim/rocm/libroctx64.so.4"
    job.env[variable] = f"{job.env.get(variable, '')}:{tool}".lstrip(":")
    job.play(RANGED)
    (init,), (uneven, send, recv) = job.setups, job.calls
    comm = f"comm={init.comm}"
    assert roctx_calls(job) == [
        "start 1 Step 7",
        "push forward",
        *(f"push nccltap CommInitRank id={init.id} {comm}", "pop"),
        *(f"push nccltap AlltoAll id={uneven.id} {comm} bytes=20 seq=0", "pop"),
        *(f"push nccltap Send id={send.id} {comm} bytes=8 seq=0", "pop"),
        *(f"push nccltap Recv id={recv.id} {comm} bytes=16 seq=0", "pop"),
        *(f"push nccltap GroupEnd id={send.id} {comm} bytes=24 seq=0", "pop"),
        "pop",
        "stop 1",
    ]


@pytest.mark.parametrize(
    "env", [{}, {"ROCP_TOOL_LIBRARIES": "tool.so", "NCCL_TAP_NVTX": 0}], ids=["no profiler", "off"]
)
def test_otherwise_roctx_is_loaded_and_never_called(tmp_path, env):
    job = Puppet(tmp_path, env=env)
    with job.playing(RANGED + "pause") as process, open(f"/proc/{process.pid}/maps") as maps:
        assert "libroctx64" in maps.read()
    assert (len(job.calls), roctx_calls(job)) == (3, [])
