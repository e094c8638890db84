"""However NCCL was loaded, its calls are recorded, and reach the copy that they were meant for."""

import shutil

import pytest

from tests.loading.platforms import workload_calls, workload_lines

WAYS = {
    "linked": ("linked", "call program workload 5"),
    "linked without PIE": ("linked-no-pie", "call program workload 5"),
    "local": ("plain", "open client-a.so", "call client-a.so workload 5"),
    "global": ("plain", "open-global client-a.so", "call client-a.so workload 5"),
    "no PLT": ("plain", "open client-a-no-plt.so", "call client-a-no-plt.so workload 5"),
    "handle": ("plain", "open libnccl.so.2", "use program libnccl.so.2 5"),
    "handle of a linked NCCL": ("linked", "open libnccl.so.2", "use program libnccl.so.2 5"),
    "handle of its client": ("plain", "open client-a.so", "use program client-a.so 5"),
    "handle of the program": ("linked", "use program program 5"),
    "default scope": ("plain", "open-global libnccl.so.2", "use program default 5"),
    "default scope of a library": ("plain", "open client-a.so", "use client-a.so default 5"),
    "next after the program": ("linked", "use program next 5"),
}


@pytest.mark.parametrize("way", WAYS)
def test_one_nccl(host, way):
    outcome = host.run_unchanged(*WAYS[way])
    assert outcome.lines == workload_lines("A", 5)
    assert outcome.calls == workload_calls(5)
    rows = [row for row in outcome.rows if row.kind != "meta"]
    assert [rows[0].op, rows[-1].op] == ["CommInitRank", "CommDestroy"]
    assert {(row.comm_rank, row.comm_size) for row in rows} == {(1, 2)}


def test_a_file_of_any_name_that_is_gone_by_the_first_call(host):
    shutil.copy(host.built / "libnccl-b.so", host.folder / "vendored.bin")
    opening = ["open ./vendored.bin", "unlink vendored.bin", "chdir /"]
    outcome = host.run("plain", *opening, "use program ./vendored.bin 5")
    assert outcome.lines == workload_lines("B", 5)
    assert outcome.calls == workload_calls(5)


def test_nccl_inside_a_library_that_exports_it(host):
    client = "client-with-nccl-inside.so"
    outcome = host.run_unchanged("plain", f"open {client}", f"call {client} workload 5")
    assert outcome.lines == workload_lines("C", 5)
    assert outcome.calls == workload_calls(5)


def test_nccl_that_is_loaded_only_after_a_miss(host):
    probe = "find program default ncclAllReduce"
    outcome = host.run_unchanged(
        "plain", probe, "open-global libnccl.so.2", "use program default 5"
    )
    assert outcome.calls == workload_calls(5)


def test_libraries_in_a_gap_of_another_object(native_host):
    program = native_host.folder / "with-a-gap"
    placement = ["-fno-pie", "-no-pie", "-Wl,--section-start=.far=0x7ffb00000000"]
    native_host.platform.compile(program, ["host.c", "gap.c", *placement])
    outcome = native_host.run_unchanged(program, "open client-a.so", "call client-a.so workload 5")
    assert outcome.calls == workload_calls(5)


def test_closing_and_reopening_nccl(host):
    cycle = ["open libnccl.so.2", "use program libnccl.so.2 5", "close libnccl.so.2"]
    outcome = host.run_unchanged("plain", *cycle * 20)
    assert outcome.calls == workload_calls(5) * 20


def test_a_client_that_is_closed_is_unloaded(host):
    cycle = ["open client-a.so", "call client-a.so workload 5", "close client-a.so"]
    outcome = host.run_unchanged("plain", *cycle * 300)
    assert outcome.lines == [*workload_lines("A", 5), "client unloaded"] * 300
    assert outcome.calls == workload_calls(5) * 300


@pytest.mark.parametrize(
    ("use_a", "use_b"),
    [
        ("use program libnccl.so.2", "use program libnccl-b.so"),
        ("call client-a.so workload", "call client-b.so workload"),
        ("call client-a.so workload", "use program libnccl-b.so"),
        ("use client-a.so default", "use client-b.so default"),
        ("call client-a.so workload", "call underlinked.so workload"),
        ("use client-a.so default", "use underlinked.so default"),
    ],
)
def test_two_copies_each_get_their_own_calls(host, use_a, use_b):
    files = ["client-a.so", "client-b.so", "bundle-b.so"]
    opening = [
        f"open {file}" for file in [*files, "underlinked.so", "libnccl.so.2", "libnccl-b.so"]
    ]
    outcome = host.run_unchanged("plain", *opening, f"{use_a} 1", f"{use_b} 2", f"{use_a} 3")
    assert outcome.lines == workload_lines("A", 1) + workload_lines("B", 2) + workload_lines("A", 3)
    assert outcome.calls == workload_calls(1, 2, 3)


def test_a_global_copy_serves_every_client_as_it_does_untraced(host):
    outcome = host.run_unchanged("linked", "open client-b.so", "call client-b.so workload 5")
    assert outcome.lines == workload_lines("A", 5)
    assert outcome.calls == workload_calls(5)


def test_a_client_at_the_address_of_a_closed_one_gets_its_own_copy(host):
    def visit(client, count):
        return [f"open {client}", f"call {client} workload {count}", f"close {client}"]

    # With both copies loaded first, each client lands in the hole that the other has left.
    opening = ["open libnccl.so.2", "open libnccl-b.so"]
    visits = [*visit("client-a.so", 1), *visit("client-b.so", 2)] * 3
    outcome = host.run_unchanged("plain", *opening, *visits)
    assert outcome.calls == workload_calls(1, 2) * 3


@pytest.mark.parametrize("functions", [["tail_bcast", "tail_destroy"], ["tail_group_end"]], ids=str)
def test_tail_calls_reach_their_own_copy(host, functions):
    clients = ["client-a.so", "client-b.so"]
    commands = [f"open {client}" for client in clients]
    for function in ["connect_only", *functions]:
        commands += [f"call {client} {function} 5" for client in clients]
    outcome = host.run_unchanged("plain", *commands)
    assert not [line for line in outcome.lines if "failed" in line]
