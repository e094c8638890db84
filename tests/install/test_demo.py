"""The first thing that a newcomer runs."""

import os
import re
import subprocess

import pytest

from tests.cli.program import report_json
from tests.support import tools


@pytest.mark.slow
def test_the_report_names_the_rank_that_the_demo_delays(tmp_path):
    done = subprocess.run(
        [tools.ROOT / "scripts/demo", "--simulate", "-o", tmp_path],
        env=os.environ | {"NCCLTAP_BUILD": str(tools.build_dir())},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    assert re.search(r"Rank 2 is delayed.*1\. Straggler\. Rank 2 ", done.stdout, re.DOTALL)
    report = report_json(tmp_path)
    stragglers = [one for one in report["findings"] if one["kind"] == "straggler"]
    assert [(one["ranks"], one["cause"]) for one in stragglers] == [([2], "cpu_late")]
    assert (report["coverage"]["errors"], report["steps"]["count"]) == (0, 60)
