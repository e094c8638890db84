"""No file that we write holds a variable's value, unless it is known to be harmless."""

import csv
import json
import shutil

from tests.analysis.small_jobs import Ranks
from tests.support.puppet import Puppet

HARMLESS = {
    "NCCL_ALGO": "allreduce:Ring,Tree",
    "NCCL_IB_HCA": "=mlx5_0:1,mlx5_1:1",
    "NCCL_IB_PKEY": "0x7fff",
    "NCCL_NET_GDR_LEVEL": "PHB",
    "NCCL_MNNVL_UUID": "0x1234567890abcdef",
    "NCCL_VENDORS_CHUNK": "-1048576",
    "NCCL_VENDORS_RATIO": "0.25",
    "TORCH_NCCL_BLOCKING_WAIT": "True",
    "TORCH_FR_BUFFER_SIZE": "2000",
}
SECRETS = {
    "NCCL_APIKEY": "hunter2-a",
    "NCCL_PLUGIN_AUTH": "hunter2-b",
    "NCCL_lower_case": "hunter2-c",
    "NCCL_TELEMETRY": "https://me:hunter2-d@example.invalid/",
    "NCCL_TOPO_FILE": "https://example.invalid/topo.xml?token=hunter2-e",
    "NCCL_RAS_ADDR": "me:hunter2-f@example.invalid",
    "NCCL_SOCKET_MAGIC": "0x5ec2e75ec2e7",
    "TORCH_NCCL_ENCRYPTION_PSK": "hunter2-g",
    "NCCL_vault_pin": "90817263",
    "NCCL_DB_PW": "8675309",
    "NCCL_TOPO_DUMP_FILE": "/x?sig=hunter2-h",
    "NCCL_ACCOUNT": "4929173650284417",
}


def everything_made_from(job, source):
    made = job.folder / "made"
    made.mkdir()
    commands = [
        ["report", source, "--html", made / "report.html"],
        ["report", source, "--json"],
        ["diff", source, source, "--json"],
        *[["export", source, "--format", it, "-o", made / it] for it in ("csv", "chrome", "ranks")],
        ["export", source, "--format", "otlp", "-o", made / "otlp"],
    ]
    runs = [job.cli(*words) for words in commands]
    assert [run.returncode for run in runs] == [0] * len(runs), [run.stderr for run in runs]
    files = [path for path in made.rglob("*") if path.is_file()]
    return b"".join([*(run.stdout.encode() for run in runs), *map(type(made).read_bytes, files)])


def leaks_in(data):
    return [name for name, value in SECRETS.items() if value.encode() in data]


def test_only_harmless_values_are_recorded(tmp_path):
    job = Puppet(tmp_path, env=HARMLESS | SECRETS).play("init size=2\nAllReduce\nsync")
    assert {name: job.facts[name].lstrip("'") for name in HARMLESS} == HARMLESS
    assert {job.facts[name] for name in SECRETS} == {"(hidden)"}
    assert leaks_in(b"".join(path.read_bytes() for path in job.files())) == []


def test_a_digest_depends_on_a_key_that_each_run_draws_anew(tmp_path):
    def digests(run, **env):
        job = Puppet(tmp_path / run, env=SECRETS | env).play("init size=2")
        return [row.info.split()[1:] for row in job.rows if row.op == "hidden_digest"]

    first, second = digests("first"), digests("second")
    assert [name for _, name in first] == [name for _, name in second] == sorted(SECRETS)
    assert first != second
    assert digests("with a known id", NCCL_COMM_ID="127.0.0.1:1") == []


def hidden_settings(job, source):
    done = job.cli("report", source, "--json")
    settings = json.loads(done.stdout)["settings"]
    return [(it["name"], it["value"], it["ranks"]) for it in settings if "hidden" in it["value"]]


def test_the_report_says_which_ranks_differ(tmp_path):
    job = Ranks(tmp_path, 3, lambda rank: ["AllReduce", "sync"], env={"NCCL_A": "x", "NCCL_B": "x"})
    job.own_env = {1: {"NCCL_B": "y"}}
    job.finish()
    expected = [
        ("NCCL_A", "(hidden)", [0, 1, 2]),
        ("NCCL_B", "(hidden value 1)", [0, 2]),
        ("NCCL_B", "(hidden value 2)", [1]),
    ]
    assert hidden_settings(job, job.out) == expected
    (tmp_path / "tables").mkdir()
    for table in job.files("*.csv"):
        shutil.copy(table, tmp_path / "tables")
    assert hidden_settings(job, tmp_path / "tables") == expected


def test_values_in_a_file_go_no_further(tmp_path):
    """The first release recorded them. tests/unit/journal_rows_test.cpp has such a journal."""
    job = Ranks(tmp_path, 2, lambda rank: ["AllReduce", "sync"], env=SECRETS).finish()
    old = tmp_path / "old"
    old.mkdir()
    for rank, table in enumerate(job.files("*.csv")):
        values = SECRETS | {"NCCL_APIKEY": SECRETS["NCCL_APIKEY"] + str(rank)}
        with table.open(newline="") as lines, (old / table.name).open("w", newline="") as copy:
            rows = csv.DictReader(lines)
            writer = csv.DictWriter(copy, rows.fieldnames)
            writer.writeheader()
            for row in rows:
                if row["op"] != "hidden_digest":
                    writer.writerow(row | {"info": values.get(row["op"], row["info"])})
    assert leaks_in(next(old.iterdir()).read_bytes()) == list(SECRETS)
    assert leaks_in(everything_made_from(job, old)) == []
    assert [it for it in hidden_settings(job, old) if it[2] != [0, 1]] == [
        ("NCCL_APIKEY", "(hidden value 1)", [0]),
        ("NCCL_APIKEY", "(hidden value 2)", [1]),
    ]
