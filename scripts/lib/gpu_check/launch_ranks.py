"""Starts a command once for each rank, and ends them all as soon as one fails.

Not torchrun, which would listen on every network interface: the ranks meet through a file.
"""

from __future__ import annotations

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

# A job makes these files in its folder: to be killed now, and before a rank fails on purpose.
KILL_US = "kill-us"
WILL_FAIL = "will-fail"


def variables_of(rank: int, ranks: int, gpus: int) -> dict[str, str]:
    variables = {"RANK": str(rank), "LOCAL_RANK": str(rank % gpus)}
    variables |= {"WORLD_SIZE": str(ranks), "LOCAL_WORLD_SIZE": str(ranks)}
    if ranks > gpus:
        # NCCL allows a GPU twice if it takes the ranks for different hosts, and then joins them by
        # sockets. It must not find out that they are in one NVLink domain.
        variables["NCCL_HOSTID"] = f"nccltap-rank{rank}"
        variables |= {"NCCL_MNNVL_ENABLE": "0", "NCCL_NVLS_ENABLE": "0"}
    return variables


def supervise(running: list[subprocess.Popen[bytes]], folder: Path) -> int:
    while not (folder / KILL_US).exists():
        statuses = [process.poll() for process in running]
        if any(statuses):
            for rank, status in enumerate(statuses):
                if status:
                    how = f"died of signal {-status}" if status < 0 else f"gave status {status}"
                    print(f"rank {rank} {how}", file=sys.stderr)
            return 0 if (folder / WILL_FAIL).exists() else 1
        if None not in statuses:
            break
        time.sleep(0.05)
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, required=True)
    parser.add_argument("--gpus", type=int, required=True)
    parser.add_argument("--seconds", type=int, required=True, help="after which a rank ends itself")
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("command", nargs="+")
    options = parser.parse_args()

    def set_alarm() -> None:
        # It outlasts exec, and ends a hung rank even if all that watch it were killed.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(options.seconds)

    running = []
    try:
        for rank in range(options.ranks):
            env = os.environ | variables_of(rank, options.ranks, options.gpus)
            # This process has no other thread.
            process = subprocess.Popen(options.command, env=env, preexec_fn=set_alarm)  # noqa: PLW1509
            running.append(process)
        return supervise(running, options.folder)
    finally:
        for process in running:
            process.kill()
        for process in running:
            process.wait()


if __name__ == "__main__":
    sys.exit(main())
