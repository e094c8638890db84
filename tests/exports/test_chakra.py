"""Execution traces, read by Chakra's own tools, and the table of their collectives."""

import importlib
import json
import resource
import sys
from dataclasses import dataclass
from xml.etree import ElementTree

import pytest

from tests.cli.made_up import LARGE_BYTES, MS, PAIR_BYTES, SMALL_BYTES, Job, read_csv, write_csv
from tests.cli.program import nccltap, refusal, report_json
from tests.support import tools

JOB = Job(steps=12, straggler=3, pairs=True, skew_ns=7 * MS)
COLUMNS = "rank,node_id,coll_name,comm_size,og_comm_size,pg_name,og_pg_name,root_rank,og_root_rank"


@dataclass
class Node:
    id: int
    name: str
    type: str
    after: list[int]
    start_us: int
    duration_us: int
    # Each as Chakra's JSON has it, with its type: {"int64Val": "4096"}.
    attributes: dict

    def __getitem__(self, name):
        (value,) = self.attributes[name].values()
        return value


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return JOB.write(tmp_path_factory.mktemp("run"))


@pytest.fixture
def chakra_tool(monkeypatch):
    monkeypatch.syspath_prepend(tools.chakra_packages())

    def call(tool, trace, out):
        words = [tool, "--input_filename", str(trace), "--output_filename", str(out)]
        monkeypatch.setattr(sys, "argv", words)
        importlib.import_module(f"chakra.src.{tool}.{tool}").main()
        return out

    return call


@pytest.fixture
def nodes_of(chakra_tool, tmp_path):
    def read(rank):
        trace = tmp_path / f"out/chakra.{rank}.et"
        text = chakra_tool("jsonizer", trace, tmp_path / "nodes.json").read_text()
        metadata, *nodes = json.loads("[" + text.replace("}{", "},{") + "]")
        assert metadata == {"version": "1.0.0"}
        return [
            Node(
                id=int(node.get("id", 0)),
                name=node["name"],
                type=node["type"],
                after=[int(other) for other in node.get("dataDeps", [])],
                start_us=int(node.get("startTimeMicros", 0)),
                duration_us=int(node.get("durationMicros", 0)),
                attributes={attribute.pop("name"): attribute for attribute in node["attr"]},
            )
            for node in nodes
        ]

    return read


@pytest.fixture
def export(tmp_path):
    def both(run, *flags, **options):
        for kind in ("chakra-csv", "chakra"):
            words = ("export", run, "--format", kind, "-o", tmp_path / "out", *flags)
            messages = nccltap(*words, **options).stderr
        return messages

    return both


def groups_in(tmp_path):
    return json.loads((tmp_path / "out/comm_groups.json").read_text())


def table_of(tmp_path, rank):
    return read_csv(tmp_path / f"out/chakra_collectives_dump.{rank}.csv")


def write_calls(folder, calls, ranks=4, facts=()):
    """Each rank makes those calls, on a communicator in which the ranks are reversed."""
    for rank in range(ranks):
        same = {"rank": rank, "world_size": ranks, "host": "node", "pid": 100 + rank}
        comm = {"comm": JOB.comm, "comm_rank": ranks - 1 - rank, "comm_size": ranks}
        usual = comm | {"kind": "coll", "status": "issued", "stream": "0x1"}
        rows = [usual | {"launch": 1000 + index} | call for index, call in enumerate(calls)]
        rows += [{"kind": "meta", "op": name, "info": value} for name, value in facts]
        write_csv(folder / f"{rank}.csv", [same | {"id": n} | row for n, row in enumerate(rows)])
    return folder


def test_chakras_jsonizer_reads_each_call(run, export, nodes_of, tmp_path):
    assert export(run) == ""
    groups = groups_in(tmp_path)
    assert sorted(groups.values()) == [[0, 1], [0, 1, 2, 3], [2, 3]]
    assert "0" not in groups
    sender, receiver = nodes_of(2), nodes_of(3)
    assert [node.name for node in sender] == ["AllReduce", "AllReduce", "Send"] * JOB.steps
    assert [node.after for node in sender] == [[]] + [[node.id] for node in sender[:-1]]

    large, small, send = sender[30:33]
    assert (large.type, groups[large["pg_name"]]) == ("COMM_COLL_NODE", [0, 1, 2, 3])
    assert large.attributes["is_cpu_op"] == {"boolVal": False}
    assert large.attributes["comm_type"] == {"int64Val": "0"}
    assert large.attributes["comm_size"] == {"int64Val": str(LARGE_BYTES)}
    assert small["comm_size"] == str(SMALL_BYTES)
    assert receiver[30].duration_us == 3000
    assert large.start_us - nodes_of(0)[30].start_us == pytest.approx(0, abs=50)

    assert (send.type, receiver[32].type) == ("COMM_SEND_NODE", "COMM_RECV_NODE")
    assert send.attributes == receiver[32].attributes
    assert [send.attributes[end] for end in ("comm_src", "comm_dst")] == [
        {"int32Val": 2},
        {"int32Val": 3},
    ]
    assert (groups[send["pg_name"]], send["comm_size"]) == ([2, 3], str(PAIR_BYTES))


def test_chakras_visualizer_draws_the_graph(run, export, chakra_tool, tmp_path):
    export(run)
    drawing = chakra_tool("visualizer", tmp_path / "out/chakra.0.et", tmp_path / "0.graphml")
    graph = ElementTree.parse(drawing)
    assert len(graph.findall(".//{*}node")) == len(graph.findall(".//{*}edge")) + 1 == 3 * JOB.steps


def test_each_collectives_type_size_and_root(export, nodes_of, tmp_path):
    expected = {
        "AllReduce": ("ALL_REDUCE", 400),
        "Reduce": ("REDUCE", 400),
        "AllGather": ("ALL_GATHER", 100),
        "Gather": ("GATHER", 100),
        "Scatter": ("SCATTER", 400),
        "Broadcast": ("BROADCAST", 400),
        "AlltoAll": ("ALL_TO_ALL", 400),
        "ReduceScatter": ("REDUCE_SCATTER", 400),
    }
    roots = {"Reduce": 0, "Gather": 1, "Scatter": 2, "Broadcast": 3}
    calls = [
        {"op": op, "seq": seq, "bytes": 400, "root": roots.get(op)}
        for seq, op in enumerate(expected)
    ]
    export(write_calls(tmp_path / "run", calls))
    nodes = nodes_of(1)
    types = importlib.import_module("chakra.schema.protobuf.et_def_pb2").CollectiveCommType
    assert {
        node.name: (types.Name(int(node["comm_type"])), int(node["comm_size"])) for node in nodes
    } == expected
    assert groups_in(tmp_path) == {"1": [3, 2, 1, 0]}

    lines = (tmp_path / "out/chakra_collectives_dump.1.csv").read_text().splitlines()
    assert lines[0] == COLUMNS
    root_cells = {op: f"{3 - root},True" for op, root in roots.items()}
    assert lines[1:] == [
        f"1,{node.id},{node.name},{node['comm_size']},True,1,True,"
        + root_cells.get(node.name, "0,False")
        for node in nodes
    ]


def test_what_is_unknown_is_0_and_false_and_what_is_left_out_is_told(export, tmp_path):
    calls = [
        {"op": "Broadcast", "seq": 0},
        {"op": "AllReduce", "status": "error"},
        {"op": "AllReduce", "seq": 1, "status": "captured"},
        {"op": "PutSignal", "kind": "rma", "peer": 0},
    ]
    facts = [("comm_adopted", JOB.comm), ("dropped", 5)]
    messages = export(write_calls(tmp_path / "run", calls, ranks=1, facts=facts))
    (row,) = table_of(tmp_path, 0)
    assert ",".join(row.values()) == "0,0,Broadcast,0,False,0,False,0,False"
    assert groups_in(tmp_path) == {}
    for lack in ("1 captured call", "1 one-sided call", "5 dropped calls", "without a pg_name"):
        assert lack in messages


def test_only_a_streams_launches_are_ordered(export, nodes_of, tmp_path):
    def exchange(launch, peers):
        transfer = {"kind": "p2p", "launch": launch, "launch_ops": 2 * peers, "bytes": 4}
        return [transfer | {"op": op, "peer": to} for to in range(peers) for op in ("Recv", "Send")]

    beside = {"op": "AllReduce", "seq": 0, "stream": "0x2"}
    calls = [*exchange(1, 1), beside, *exchange(2, 9), *exchange(3, 9)]
    export(write_calls(tmp_path / "run", calls, ranks=9))
    nodes = nodes_of(0)
    assert [node.id for node in nodes] == list(range(40))
    join = [list(range(3, 21))]
    assert [node.after for node in nodes] == [[]] * 3 + [[0, 1]] * 18 + join + [[21]] * 18
    assert (nodes[21].type, nodes[21].duration_us) == ("COMP_NODE", 0)
    assert [row["node_id"] for row in table_of(tmp_path, 0)] == ["2"]


def test_selection(run, export, nodes_of, tmp_path):
    nothing = ("export", run, "--format", "chakra", "-o", tmp_path / "out", "--rank", 9)
    assert "no call of the run is selected" in refusal(*nothing)
    assert not (tmp_path / "out").exists()

    export(run, "--rank", "1-2", "--step", "5-6", "--comm", JOB.comm_of_group(2))
    assert sorted(file.name for file in tmp_path.glob("out/*.et")) == ["chakra.1.et", "chakra.2.et"]
    assert nodes_of(1) == table_of(tmp_path, 2) == []
    assert [(node["comm_dst"], node.after) for node in nodes_of(2)] == [(3, []), (3, [0])]
    assert list(groups_in(tmp_path).values()) == [[2, 3]]
    export(run, "--from", "0.52", "--to", "0.57", "--comm", "world")
    assert [node["nccl_seq"] for node in nodes_of(0)] == ["20", "21"]


def test_a_long_trace_is_whole_and_in_order(export, nodes_of, tmp_path):
    calls = [{"op": "AllReduce", "seq": seq, "bytes": seq} for seq in range(400)]
    export(write_calls(tmp_path / "run", calls, ranks=3))
    assert [int(node["comm_size"]) for node in nodes_of(1)] == list(range(400))
    assert [int(row["comm_size"]) for row in table_of(tmp_path, 2)] == list(range(400))


def test_more_ranks_than_open_files(export, tmp_path):
    def allow_few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (160, 160))

    job = Job(ranks=200, steps=1, ranks_per_host=8)
    run = job.write(tmp_path / "run")
    job.file_of(run, 7).unlink()
    assert "nothing of rank 7" in export(run, preexec_fn=allow_few_files)
    assert len(list(tmp_path.glob("out/*.et"))) == len(list(tmp_path.glob("out/*.csv"))) == 199
    assert groups_in(tmp_path) == {"1": list(range(200))}


def test_exports_beside_the_input_are_not_taken_for_input(export, tmp_path):
    run = Job(steps=2).write(tmp_path)
    before = report_json(run)
    export(run)
    for name in ("spans.jsonl", "spans.pb"):
        nccltap("export", run, "--format", "otlp", "-o", run / name)
    assert report_json(run) == before
