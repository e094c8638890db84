"""DeepEP asserts that all mapped files with `libnccl` in their path are one, and ASan that it is
the first library. Neither may end a job because of ours."""

import shutil
import subprocess
from dataclasses import replace

import pytest

from tests.loading.platforms import workload_calls
from tests.support import tools
from tests.support.tracing import DATA_KINDS, read_rows


def copied(library, path):
    path.parent.mkdir(exist_ok=True)
    return shutil.copy(library, path)


NAMES = {
    "real": lambda library, folder: library,
    "link": lambda library, folder: library.with_name("libnccltap.so"),
    "copy": lambda library, folder: copied(library, folder / "libnccltap.so"),
    "folder": lambda library, folder: copied(library, folder / "libnccl-tools/nccltap.so"),
}


@pytest.mark.parametrize("name", NAMES)
def test_nccl_is_the_only_mapped_file_with_its_name(host, name):
    library = NAMES[name](host.platform.tracer(), host.folder)
    host = replace(host, platform=replace(host.platform, tracer=lambda: library))
    outcome = host.run("linked", "call program workload 5", "maps")
    files = {line.split()[-1] for line in outcome.lines if "libnccl" in line}
    assert files == {str(host.built / "libnccl.so.2")}
    assert outcome.calls == workload_calls(5)


def test_a_job_that_links_the_address_sanitizer(native_host):
    program = native_host.folder / "sanitized"
    recipe = ["host.c", "client.c", "-l:libnccl.so.2", "-fsanitize=address"]
    native_host.platform.compile(program, [*recipe, "-L", native_host.built])
    # Leaks are looked for through ptrace, which containers forbid.
    settings = {"ASAN_OPTIONS": "detect_leaks=0"}
    outcome = native_host.run(program, "call program workload 5", settings=settings)
    assert outcome.calls == workload_calls(5)


@pytest.mark.parametrize("earlier", ["libnccl.so.2", "dlsym-tool.so"])
def test_run_sees_past_the_jobs_own_preloads(native_host, earlier):
    built, out = native_host.built, native_host.folder / "out"
    job = [built / "linked", "open libnccl.so.2", "call program workload 1"]
    job += ["use program libnccl.so.2 2"]
    env = {"LD_PRELOAD": built / earlier, "LD_LIBRARY_PATH": built, "NCCL_TAP_TIMING": "host"}
    command = [tools.cli(), "run", "--no-report", "-o", out, "--", *job]
    subprocess.run(command, env=env, capture_output=True, check=True)
    (table,) = out.rglob("*.csv")
    calls = [(row.op, row.count) for row in read_rows(table) if row.kind in DATA_KINDS]
    assert calls == workload_calls(1, 2)
