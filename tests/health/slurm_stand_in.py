"""scontrol, squeue, sinfo, scancel and srun for one job, by the name that this is called under.

They answer as Slurm 22.05 does. The job's state is in the file $SLURM_STAND_IN.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

STATE = Path(os.environ["SLURM_STAND_IN"])


def save(job):
    STATE.with_suffix(".new").write_text(json.dumps(job))
    STATE.with_suffix(".new").replace(STATE)


def end(job, **changes):
    save(job | changes)
    # Slurm signals every process of the job, the caller's too.
    os.killpg(0, signal.SIGTERM)


def scontrol(job, verb, *words):
    if verb == "update":
        nodes = dict(word.split("=", 1) for word in words)["ExcNodeList"]
        if job["state"] == "RUNNING":
            sys.exit("Job is no longer pending execution for job 7")
        if not set(nodes.split(",")) <= {*job["nodes"], job["excluded"]}:
            sys.exit("Invalid node name specified for job 7")
        save(job | {"excluded": nodes})
    elif verb == "release":
        save(job | {"held": False})
    else:
        held = {"requeue": False, "requeuehold": True}[verb]
        end(job, state="PENDING", held=held, requeues=job["requeues"] + 1)


def srun():
    """The test runs the ranks itself, and says if they have ended."""
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    while (status := json.loads(STATE.read_text()).get("status")) is None:
        time.sleep(0.05)
    sys.exit(status)


def main(program, *words):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    job = json.loads(STATE.read_text())
    if program == "scontrol":
        scontrol(job, *words)
    elif program == "squeue":
        print(job[{"%T": "state", "%x": "excluded"}[words[-1]]])
    elif program == "sinfo":
        print("\n".join(f"{node} {host}" for node, host in job["nodes"].items()))
    elif program == "scancel":
        end(job, state="CANCELLED")
    else:
        srun()


if __name__ == "__main__":
    main(Path(sys.argv[0]).name, *sys.argv[1:])
