"""A folder that includes from a layer which it may not use does not build."""

import shutil
import subprocess

import pytest

from tests.support import tools

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layers") / "tree"
    left_out = shutil.ignore_patterns(".*", "build", "build-*", "tests", "docs", "nccltap-out*")
    shutil.copytree(tools.ROOT, folder, ignore=left_out)
    configure = ["cmake", "-G", "Ninja", "-B", "build", "-DNCCLTAP_TESTS=OFF"]
    subprocess.run(configure, cwd=folder, check=True, capture_output=True)
    return folder


def check(tree, layer, file, line):
    """Builds the step that the layer's target begins with, with one more line in that file."""
    original = (tree / file).read_text()
    (tree / file).write_text(f"{original}{line}\n")
    stamp = f"nccltap_{layer}.includes"
    steps = subprocess.check_output(
        ["ninja", "-C", "build", "-t", "commands", f"nccltap_{layer}"], cwd=tree, text=True
    )
    assert stamp in steps
    done = subprocess.run(["ninja", "-C", "build", stamp], cwd=tree, capture_output=True, text=True)
    (tree / file).write_text(original)
    return done.returncode, " ".join(done.stdout.split())


@pytest.mark.parametrize(
    ("layer", "file", "line", "forbidden"),
    [
        ("model", "model/row.h", '#include "journal/format.h"', "journal"),
        ("analysis", "analysis/run/scan.cpp", "# include <report/table.h>", "report"),
        ("analysis", "analysis/run/scan.cpp", '#include "../../importers/import.h"', "importers"),
        ("journal", "journal/reader.cpp", '#include "live/tail.h"', "journal/live"),
        ("preload", "shim/lifecycle.cpp", '#include "exporters/otlp/sender.h"', "exporters/otlp"),
    ],
)
def test_a_forbidden_include_fails(tree, layer, file, line, forbidden):
    status, output = check(tree, layer, file, line)
    assert status != 0
    assert f"may not use {forbidden}/." in output


def test_what_a_used_layer_uses_may_be_included(tree):
    assert check(tree, "report", "report/text.cpp", '#include "model/hash.h"')[0] == 0
