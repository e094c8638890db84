"""The library asks little of its host, and gives it nothing but the wrappers."""

import shutil
import subprocess

import pytest

from tests.loading.platforms import PLATFORMS, TRACER, workload_calls
from tests.support import elf, tools
from tests.support.tracing import Job

COLLECTIVES = [
    *("AllGather", "AllReduce", "AlltoAll", "Broadcast", "Gather", "Reduce", "ReduceScatter"),
    "Scatter",
]
OTHER_CALLS = [
    *("Bcast", "Send", "Recv", "PutSignal", "Signal", "WaitSignal"),
    *("GroupStart", "GroupEnd", "GroupSimulateEnd", "GetUniqueId", "CommGetUniqueId"),
    *("CommInitAll", "CommInitRank", "CommInitRankConfig", "CommInitRankScalable"),
    *("CommSplit", "CommShrink", "CommGrow", "CommGetAsyncError"),
    *("CommFinalize", "CommDestroy", "CommAbort", "CommRevoke"),
    *("CommWindowRegister", "DevCommCreate", "CommSuspend", "CommResume"),
]
RUNTIME_CALLS_ON_STREAMS = [
    *("EventRecord", "EventRecordWithFlags", "StreamWaitEvent", "StreamSynchronize"),
    *("StreamBeginCapture", "StreamBeginCaptureToGraph", "StreamEndCapture"),
    *("GraphInstantiateWithParams", "GraphLaunch", "MemcpyAsync"),
]
OTHER_RUNTIME_CALLS = [
    *("EventSynchronize", "EventDestroy", "StreamDestroy", "DeviceSynchronize", "DeviceReset"),
    *("GraphClone", "GraphAddChildGraphNode", "GraphAddNode", "GraphAddNode_v2", "GraphDestroy"),
    *("GraphInstantiate", "GraphInstantiateWithFlags", "GraphExecUpdate", "GraphExecDestroy"),
    *("GraphExecChildGraphNodeSetParams", "GraphCreate"),
    *("StreamCreate", "StreamCreateWithFlags", "StreamCreateWithPriority"),
]
RCCL_CALLS = ["AllToAll", "AllToAllv", "AlltoAllv", "AllReduceWithBias"]
HIP_CALLS_WITHOUT_PER_THREAD_FORM = {
    *("EventRecordWithFlags", "StreamBeginCaptureToGraph", "GraphInstantiateWithParams"),
}
HIP_CALLS = {
    *RUNTIME_CALLS_ON_STREAMS,
    *(f"{name}_spt" for name in set(RUNTIME_CALLS_ON_STREAMS) - HIP_CALLS_WITHOUT_PER_THREAD_FORM),
    *(set(OTHER_RUNTIME_CALLS) - {"GraphAddNode_v2"}),
    *("MemcpyWithStream", "ExtStreamCreateWithCUMask"),
}
EXPORTS = {
    *(f"hip{name}" for name in HIP_CALLS),
    *(f"nccl{name}" for name in RCCL_CALLS),
    *(f"cuda{name}{variant}" for name in RUNTIME_CALLS_ON_STREAMS for variant in ("", "_ptsz")),
    *(f"cuda{name}" for name in OTHER_RUNTIME_CALLS),
    *(f"nccl{name}{variant}" for name in COLLECTIVES for variant in ("", "Config")),
    *(f"nccl{name}" for name in OTHER_CALLS),
    *("ncclProfiler_v4", "ncclProfiler_v5", "nccltap_api_v1", "InitializeInjectionNvtx2", "dlsym"),
    *("cuStreamCreate", "cuStreamCreateWithPriority", "cuStreamDestroy_v2"),
    *("cuDevicePrimaryCtxReset_v2", "cuCtxDestroy_v2", "dlclose", "__asan_default_options"),
}
PARTS_OF_GLIBC = {
    *("libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"),
    *("ld-linux-x86-64.so.2", "ld-linux-aarch64.so.1"),
}


def test_the_exports_are_exactly_these(host):
    assert elf.exports(host.platform.tracer()) == EXPORTS


def test_it_needs_only_glibc(host):
    library = host.platform.tracer()
    assert {"libc.so.6"} <= elf.needed_libraries(library) <= PARTS_OF_GLIBC
    assert not elf.dynamic_tags(library) & {"RPATH", "RUNPATH", "TEXTREL"}
    assert elf.stack_permissions(library) == "RW"


@pytest.mark.release
def test_the_release_needs_nothing_after_glibc_2_28():
    versions = elf.needed_versions(tools.release_library())
    numbers = [tuple(map(int, name.removeprefix("GLIBC_").split("."))) for name in versions]
    assert max(numbers) <= (2, 28)


def test_an_old_libstdcxx_is_enough(host):
    """This one is so old that it has no symbol at all."""
    ancient = host.folder / "libstdc++.so.6"
    host.platform.compile(ancient, [])
    outcome = host.run_unchanged("linked", "call program workload 5", preloads=(TRACER, ancient))
    assert outcome.calls == workload_calls(5)


@pytest.mark.release
@pytest.mark.parametrize("build", ["native", "glibc-2.28"])
def test_a_job_gets_the_newer_libstdcxx_that_it_brings(native_host, build):
    newer = tools.release_compiler().parents[1] / "lib/libstdc++.so.6"
    brought = shutil.copy(newer, native_host.folder / "brought-libstdc++.so")
    client = native_host.folder / "throwing-client.so"
    command = ["g++", "-shared", "-fPIC", "-o", client, "programs/throwing_client.cpp"]
    command += ["-L", native_host.built, "-l:libnccl.so.2"]
    subprocess.run(command, cwd=tools.ROOT / "tests/loading", check=True)
    outcome = native_host.run(
        "plain",
        *(f"open {brought}", f"open {client}", f"call {client} workload 5"),
        f"locate program {client} __cxa_throw",
        "find program default __cxa_throw",
        preloads=[PLATFORMS[build].tracer()],
    )
    assert outcome.lines[-3:] == [
        "caught the job's own exception",
        "__cxa_throw: found in brought-libstdc++.so",
        "__cxa_throw: missing, undefined symbol: __cxa_throw",
    ]
    assert outcome.calls == workload_calls(5)


@pytest.mark.parametrize("driver", ["old", "present"])
@pytest.mark.parametrize("build", ["native", pytest.param("glibc-2.28", marks=pytest.mark.release)])
def test_drivers_from_cuda_11_on(tmp_path, build, driver):
    job = Job(tmp_path, env={"LD_PRELOAD": PLATFORMS[build].tracer()}, gpus=2, driver=driver)
    job.run(tools.build_dir() / "bin/nccl-example")
    done = [row for row, op in job.paired() if op.state == "done"]
    assert len(done) > 100
    assert {(row.status, row.timing) for row in done} == {("ok", "events")}
    assert all(row.gpu_dur_ns > 0 for row in done)
    assert ("11.4" in job.facts.values()) == (driver == "old")
    assert job.warnings == []
    job.check_no_harm()
