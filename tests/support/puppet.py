"""Runs scripts of CUDA and NCCL calls through tests/jobs, the scriptable job."""

import contextlib
import subprocess

from tests.support import tools
from tests.support.tracing import Job, wait_until


class Puppet(Job):
    """By default its communicators' other ranks are imaginary, and its clocks are the real ones."""

    def __init__(self, folder, **options):
        super().__init__(folder, **({"loader": False, "phantom_peers": 1} | options))

    @property
    def program(self):
        return tools.build_dir() / "bin" / ("puppet-hip" if self.is_on_amd else "puppet")

    def _command(self, script):
        path = self.folder / "script"
        path.write_text(script)
        return [str(self.program), str(path)]

    def play(self, script, **options):
        return self.run(*self._command(script), **options)

    @property
    def said(self):
        """What the script printed, and each call that did not succeed."""
        return self.result.stdout.splitlines()

    @contextlib.contextmanager
    def playing(self, script, status=0):
        """Gives the running process once the script has reached `pause`, and then lets it end."""
        with (self.folder / "stderr").open("w+") as errors:
            process = subprocess.Popen(
                self._command(script),
                env=self.env,
                cwd=self.folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
            self._process, self._said = process, []
            try:
                self._await_pause()
                yield process
                process.stdin.close()
                self._said += process.stdout.read().splitlines()
                process.wait(timeout=120)
            finally:
                process.kill()
                process.wait()
                process.stdout.close()
            errors.seek(0)
            said = "\n".join(line for line in self._said if line != "paused")
            self.result = subprocess.CompletedProcess([], process.returncode, said, errors.read())
        assert process.returncode == status, self.result.stderr

    def resume(self):
        """Goes on to the next `pause`."""
        self._process.stdin.write("\n")
        self._process.stdin.flush()
        self._await_pause()

    def _await_pause(self):
        while (line := self._process.stdout.readline()) != "paused\n":
            assert line, (self.folder / "stderr").read_text()
            self._said.append(line.rstrip("\n"))

    def await_statuses(self, expected):
        """Waits until the journal's calls have these statuses, and returns those calls."""
        seen = []

        def matches():
            seen[:] = [row for row in self.journal_rows() if row.kind not in ("setup", "meta")]
            return [row.status for row in seen] == expected

        try:
            wait_until(matches, "the journal", timeout=30)
        except AssertionError:
            assert [row.status for row in seen] == expected
        return seen
