"""Runs a job under the real Nsight Systems, and reads our ranges from its export."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import dataclass

from tests.support import tools, tracing

ONLY_NVTX = ("--trace=nvtx", "--sample=none", "--cpuctxsw=none")
RANGE, MARK = 59, 34

_OUR_EVENTS = """
select events.globalTid, names.value, events.color, events.start, events.end, events.uint64Value,
  events.jsonText
from NVTX_EVENTS events
join StringIds names on names.id = events.textId
join NVTX_EVENTS domains on domains.eventType = 75 and domains.domainId = events.domainId
  and domains.globalTid >> 24 = events.globalTid >> 24
where domains.text = 'nccltap' and events.eventType = ?
order by events.start
"""


@dataclass
class Event:
    """Times count from the start of the session."""

    global_tid: int
    name: str
    colour: int
    start: int
    end: int | None
    scalar: int | None
    json_text: str | None

    @property
    def pid(self):
        return (self.global_tid >> 24) & 0xFFFFFF

    @property
    def payload(self):
        return json.loads(self.json_text)


def variables_of(job):
    prefixes = ("LD_", "NCCL_", "GPUSIM_", "TORCH_")
    return {name: value for name, value in job.env.items() if name.startswith(prefixes)}


def profile(folder, variables, *command, options=()):
    """Leaves profile.nsys-rep and profile.sqlite in the folder, and returns what was printed."""
    words = ["profile", "--export=sqlite", "-o", folder / "profile", *options]
    # Through -e, since nsys adds its own libraries to the LD_PRELOAD that it is given there.
    words += ["-e", ",".join(f"{name}={value}" for name, value in variables.items())]
    return _nsys(folder, *words, *command)


def export_with_payloads(folder):
    export = folder / "payloads.sqlite"
    report = folder / "profile.nsys-rep"
    _nsys(folder, "export", "--type=sqlite", "--include-json=true", "-o", export, report)
    return export


def query(export, sql, *values):
    with closing(sqlite3.connect(export)) as database:
        return database.execute(sql, values).fetchall()


def session_start_ns(export):
    return query(export, "select utcEpochNs from TARGET_INFO_SESSION_START_TIME")[0][0]


def our_events(export, event_type):
    return [Event(*row) for row in query(export, _OUR_EVENTS, event_type)]


def _nsys(folder, *words):
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "TMPDIR": str(folder)}
    done = subprocess.run(
        tracing.on_private_network([tools.nsys(), *words]),
        env=env,
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
