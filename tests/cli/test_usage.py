"""Help, the version, and command lines that make no sense."""

import re
from pathlib import Path

import pytest

from tests.cli.made_up import Job
from tests.cli.program import nccltap, refusal, report_json
from tests.support import tools

# Each with the page that explains its flags.
SUBCOMMANDS = {
    **dict.fromkeys(["run", "report", "export", "diff", "watch"], "command-line"),
    **dict.fromkeys(["pause", "resume"], "command-line"),
    "correlate": "nsight",
    "doctor": "doctor",
    "path": "install",
}


def test_version() -> None:
    assert re.fullmatch(r"nccltap \d+\.\d+\.\d+\n", nccltap("--version").stdout)


@pytest.mark.parametrize("subcommand", SUBCOMMANDS)
def test_help_has_an_example_and_the_manual_has_each_flag(subcommand: str) -> None:
    assert f"\n  {subcommand} " in nccltap("--help").stdout
    text = nccltap(subcommand, "--help").stdout
    assert f"nccltap {subcommand}" in text.split("Example:")[1]

    manual = (tools.ROOT / f"docs/{SUBCOMMANDS[subcommand]}.md").read_text()
    flags = set(re.findall(r"--[a-z][a-z-]+", text.split("Example:")[0]))
    flags.remove("--help")
    assert flags
    assert flags <= set(re.findall(r"--[a-z][a-z-]+", manual))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "run, report, export, diff"),
        ("reprot x", "no subcommand reprot"),
        ("report", "name a folder or file"),
        ("report x --jsno", "--jsno"),
        ("report x --stall soon", "--stall: expected seconds"),
        ("report x --stall nan", "--stall: expected seconds"),
        ("report x --stall=-1", "--stall: expected seconds"),
        ("report x --rows 0", "--rows: expected a whole number"),
        ("report x --json --html -", "standard output"),
        ("export x -o y", "--format is needed"),
        ("export x --format csv", "-o is needed"),
        ("export x --format xml -o y", "csv, chrome, ranks"),
        ("export x --format csv -o y --rank 3-1", "--rank: expected numbers and ranges"),
        ("export x --format csv -o y --step 1,,2", "--step: expected numbers and ranges"),
        ("export x --format csv -o y --max-calls 5", "only for --format chrome"),
        ("export x --format ranks -o y --step 1", "whole processes"),
        ("diff x", "two folders or files"),
        ("run", "name the command"),
        ("run --levle full -- true", "no option --levle"),
        ("run --level loud -- true", "off, basic, detailed, full"),
        ("run --timing fast -- true", "auto, events, poll, kernel, host"),
        ("run --sample 0 -- true", "from 1 up, or auto"),
        ("run --export csv,xml -- true", "csv, chrome, none"),
        ("run --export csv,none -- true", "none cannot be combined"),
        ("run -o 100%done -- true", "% must begin"),
        ("run --nvtx 2 -- true", "0, 1"),
        ("run --max-mb 1.5 -- true", "whole number"),
        ("run --log all -- true", "quiet, warn, info, debug"),
    ],
)
def test_bad_usage_is_status_2_with_the_cause(words: str, cause: str, tmp_path: Path) -> None:
    assert cause in refusal(*words.split(), cwd=tmp_path)


@pytest.mark.parametrize("name", ["run", "-odd", "[a,b]"])
def test_a_folder_may_have_any_name(name: str, tmp_path: Path) -> None:
    job = Job(steps=2)
    job.write(tmp_path / name)
    words = [name] if name == "run" else ["--", name]
    assert report_json(*words, cwd=tmp_path)["coverage"]["ops"] == job.ops
