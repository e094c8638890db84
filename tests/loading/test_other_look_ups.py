"""Every dlsym gives what it gives without the tracer, and other preloads go on working."""

import pytest

from tests.loading.platforms import TRACER, workload_calls, workload_lines

ORDERS = [
    (TRACER, "tool-1.so", "tool-2.so"),
    ("tool-1.so", TRACER, "tool-2.so"),
    ("tool-1.so", "tool-2.so", TRACER),
]
NCCL_IS = {
    "absent": ["plain"],
    "linked": ["linked"],
    "local": ["plain", "open client-a.so"],
    "global": ["plain", "open-global client-a.so"],
}
# Wrapped, wrapped but not in this NCCL, not wrapped, our plugin's, and nobody's.
NCCL_NAMES = ["ncclAllReduce", "ncclAlltoAll", "ncclGetVersion", "ncclProfiler_v5", "ncclNothing"]


def missing(name):
    return f"{name}: missing, undefined symbol: {name}"


@pytest.mark.parametrize("loaded", NCCL_IS)
def test_probes_from_every_place(host, loaded):
    files = ["bystander.so", "bundle-b.so", "underlinked.so", "client-b.so", "libnccl-b.so"]
    files = files[:1] if loaded == "absent" else files
    probes = [
        f"find {asker} {scope} {name}"
        for asker in ["program", *files]
        for scope in ["default", "next", "program", *files]
        for name in NCCL_NAMES
    ]
    outcome = host.run_unchanged(*NCCL_IS[loaded], *[f"open {file}" for file in files], *probes)
    assert len(outcome.lines) == len(probes)
    assert missing("ncclAlltoAll") in outcome.lines
    assert ("ncclAllReduce: found" in outcome.lines) == (loaded != "absent")
    assert outcome.files == []


def test_a_local_library_finds_its_own_scope(host):
    outcome = host.run_unchanged(
        "plain",
        "open client-a.so",
        "locate client-a.so default workload",
        "locate client-a.so next look_up",
        "locate client-a.so default ncclGetVersion",
        "locate program default workload",
    )
    assert outcome.lines == [
        "workload: found in client-a.so",
        "look_up: found in libnccl.so.2",
        "ncclGetVersion: found in libnccl.so.2",
        missing("workload"),
    ]


@pytest.mark.parametrize("preloads", ORDERS, ids="+".join)
@pytest.mark.parametrize("loaded", NCCL_IS)
def test_next_from_other_preloads(host, preloads, loaded):
    askers = ["program", "tool-1.so", "tool-2.so"]
    outcome = host.run_unchanged(
        *NCCL_IS[loaded],
        *[f"open {tool}" for tool in askers[1:]],
        *[f"locate {asker} next getppid" for asker in askers],
        *[f"find {asker} next {name}" for asker in askers for name in [*NCCL_NAMES, "ncclSend"]],
        preloads=preloads,
    )
    places = [line.removeprefix("getppid: found in ") for line in outcome.lines[:3]]
    assert places == ["tool-1.so", "tool-2.so", "libc.so.6"]


@pytest.mark.parametrize("preloads", ORDERS, ids="+".join)
@pytest.mark.parametrize(("loaded", "client"), [("linked", "program"), ("local", "client-a.so")])
def test_other_wrappers_of_nccl_see_each_call_once(host, preloads, loaded, client):
    outcome = host.run_unchanged(*NCCL_IS[loaded], f"call {client} workload 5", preloads=preloads)
    assert [line for line in outcome.lines if line.startswith("tool")] == [
        *["tool 1: AllReduce", "tool 2: AllReduce"],
        *["tool 1: Broadcast", "tool 2: Broadcast"],
    ]
    assert outcome.calls == workload_calls(5)


@pytest.mark.parametrize("preloads", ORDERS, ids="+".join)
def test_a_handle_passes_other_wrappers_by(host, preloads):
    outcome = host.run(
        "plain", "open libnccl.so.2", "use program libnccl.so.2 5", preloads=preloads
    )
    assert "tool 1: AllReduce" not in outcome.lines
    assert [line for line in outcome.lines if line.startswith("A:")] == workload_lines("A", 5)
    assert outcome.calls == workload_calls(5)


@pytest.mark.parametrize("is_first", [True, False], ids=["before", "after"])
@pytest.mark.parametrize("tool", ["dlsym-tool.so", "malloc-tool.so"])
def test_preloads_that_replace_dlsym_or_call_it_early(host, tool, is_first):
    outcome = host.run_unchanged(
        "plain",
        "open client-a.so",
        "locate program default only_through_the_tool",
        "locate client-a.so default workload",
        "call client-a.so workload 1",
        "use program client-a.so 2",
        preloads=(tool, TRACER) if is_first else (TRACER, tool),
    )
    assert ("found" in outcome.lines[0]) == (tool == "dlsym-tool.so")
    assert outcome.calls[:3] == workload_calls(1)
    # An earlier dlsym goes straight to glibc's, so what it finds by handle is not ours to see.
    if not (is_first and tool == "dlsym-tool.so"):
        assert outcome.calls == workload_calls(1, 2)


def test_a_static_plugin_is_the_jobs_own(host):
    versions = [f"locate program program ncclProfiler_v{version}" for version in (5, 4)]
    outcome = host.run_unchanged("linked", *versions, "open-global profiler.so", *versions)
    assert outcome.lines == [
        *[missing("ncclProfiler_v5"), missing("ncclProfiler_v4")],
        *[missing("ncclProfiler_v5"), "ncclProfiler_v4: found in profiler.so"],
    ]


def test_a_weak_reference_that_is_guarded_by_version(host):
    outcome = host.run_unchanged("linked", "call program all_to_all_by_version 5")
    assert outcome.lines == ["all_to_all_by_version failed with -1"]


def test_a_weak_reference_that_only_the_tracer_satisfies_is_refused(host):
    outcome = host.run("linked", *["call program all_to_all_by_address 5"] * 2)
    assert outcome.lines == ["all_to_all_by_address failed with 5"] * 2
    assert outcome.stderr == "nccltap: the job called ncclAlltoAll, which no loaded NCCL has\n"
