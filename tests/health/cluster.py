"""Jobs on made-up hosts, each of which has InfiniBand ports of its own under /sys/class."""

import shutil
import subprocess

from tests.analysis.small_jobs import Ranks
from tests.support import tools
from tests.support.puppet import Puppet
from tests.support.tracing import wait_until

# Counters go on from earlier jobs.
COUNTERS = {
    "counters/link_downed": 3,
    "hw_counters/local_ack_timeout_err": 700,
    "hw_counters/packet_seq_err": 9000,
    "hw_counters/out_of_sequence": 8000,
    "hw_counters/rnr_nak_retry_err": 0,
}
ADAPTERS = ("mlx5_0", "mlx5_3")
STUCK = "set name=HANG value=on"  # Its next kernel starts, and never reaches its peers.
WORK = ["kernel us=2000", "AllReduce count=1024", "sync"]


class Ports:
    """The files of one host. mlx5_9 has no cable."""

    def __init__(self, folder, adapters=ADAPTERS):
        self.folder = folder
        for adapter in (*adapters, "mlx5_9"):
            self.write(adapter, "state", "1: DOWN" if adapter == "mlx5_9" else "4: ACTIVE")
            for name, value in COUNTERS.items():
                self.write(adapter, name, value)

    def _file(self, adapter, name):
        return self.folder / "infiniband" / adapter / "ports/1" / name

    def write(self, adapter, name, value):
        file = self._file(adapter, name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.with_suffix(".new").write_text(f"{value}\n")
        file.with_suffix(".new").replace(file)

    def count(self, adapter, name, more):
        self.write(adapter, name, int(self._file(adapter, name).read_text()) + more)

    def go_down(self, adapter):
        self.write(adapter, "state", "1: DOWN")
        self.count(adapter, "counters/link_downed", 1)

    def remove(self, adapter):
        shutil.rmtree(self.folder / "infiniband" / adapter)

    def around(self, command):
        """The command, in a mount namespace where these are the machine's ports."""
        script = 'mount --bind "$0" /sys/class && exec "$@"'
        isolate = ["unshare", "--mount", "--map-root-user", "sh", "-c", script, str(self.folder)]
        if subprocess.run([*isolate, "true"], check=False, capture_output=True).returncode != 0:
            tools.missing("A private mount namespace", "this where `unshare --mount` is allowed")
        return [*isolate, *map(str, command)]


class Host(Puppet):
    """One process, with ports."""

    def __init__(self, folder, adapters=ADAPTERS, **options):
        super().__init__(folder, **options)
        self.ports = Ports(folder / "sys", adapters)

    def _command(self, script):
        return self.ports.around(super()._command(script))

    def said_of(self, name):
        return [row.info for row in self.journal_rows() if row.op == name]

    def readings(self):
        return [info.split(" ", 1)[1] for info in self.said_of("health")]

    def await_reading(self, reading):
        wait_until(lambda: reading in self.readings(), reading, timeout=60)

    def await_ports(self, count):
        wait_until(lambda: len(self.said_of("port_health")) == count, "the ports", timeout=60)


class Cluster(Ranks):
    """Each rank works for 20 steps, waits for `go_on`, and then does `ending(rank)`."""

    def __init__(self, folder, ending=lambda _: WORK, hosts="node0,node0,node1,node1", **options):
        def script(rank):
            return ["repeat times=20 {", *WORK, "}", "pause", *ending(rank)]

        self.hosts = hosts.split(",")
        super().__init__(folder, len(self.hosts), script, hosts=hosts, **options)
        self.ports = {host: Ports(folder / "sys" / host) for host in set(self.hosts)}

    def puppet_for(self, name, lines):
        command = super().puppet_for(name, lines)
        if not name.startswith("rank"):
            return command
        return self.ports[self.hosts[int(name.removeprefix("rank"))]].around(command)

    def await_report(self, condition):
        def meeting():
            done = self.cli("report", self.out)
            report = self.report("--stall", "1") if done.returncode == 0 else None
            return report if report and condition(report) else None

        return wait_until(meeting, "the report", timeout=60)

    def await_sensors(self):
        """Until every rank has done its steps, and knows where its counters began."""

        def are_read():
            rows = self.journal_rows()
            done = sum(row.op == "AllReduce" and row.status == "ok" for row in rows)
            ports = {row.rank for row in rows if row.op == "port_health"}
            gpus = {row.rank for row in rows if row.op == "gpu_health"}
            return done == 20 * self.count and len(ports) == len(gpus) == self.count

        wait_until(are_read, "the sensors", timeout=60)


def go_on(processes):
    for process in processes.values():
        process.stdin.write(b"\n")
        process.stdin.flush()


def on_rank(culprit, *lines):
    """An ending: that rank does these things first, and all then take another step."""
    return lambda rank: [*(lines if rank == culprit else ()), *WORK]


def orders(finding):
    return finding["action"], finding["exclude_hosts"]
