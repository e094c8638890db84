"""Runs clang-tidy on all cores, passing over files that were clean and have not changed since."""

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compile_commands import CompileCommands

ROOT = Path(__file__).resolve().parents[2]
FINDING_START = re.compile(r"^(?=\S+:\d+:\d+: (?:error|warning): )", re.MULTILINE)


@functools.cache
def content_hash(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else "absent"


class CleanFiles:
    """Remembers, for each clean check, the content of every file that the check read.

    Paths are stored without the source and build folders, so that clones share their results.
    """

    def __init__(self, folder: Path, build: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._placeholders = {"<build>": str(build), "<root>": str(ROOT)}

    def contains(self, check: str) -> bool:
        try:
            inputs = json.loads(self._entry(check).read_text())
        except (OSError, ValueError):
            return False
        return all(content_hash(self._expand(name)) == known for name, known in inputs.items())

    def add(self, check: str, inputs: list[Path]) -> None:
        hashes = {self._abbreviate(str(file)): content_hash(file) for file in inputs}
        self._entry(check).write_text(json.dumps(hashes))

    def _entry(self, check: str) -> Path:
        return self._folder / hashlib.sha256(self._abbreviate(check).encode()).hexdigest()

    def _abbreviate(self, text: str) -> str:
        for placeholder, folder in self._placeholders.items():
            text = text.replace(folder, placeholder)
        return text

    def _expand(self, name: str) -> Path:
        for placeholder, folder in self._placeholders.items():
            name = name.replace(placeholder, folder)
        return Path(name)


class Checker:
    def __init__(self, program: str, commands: CompileCommands, clean: CleanFiles) -> None:
        self._program = program
        self._version = subprocess.check_output([program, "--version"], text=True)
        self._commands = commands
        self._clean = clean

    def check(self, batch: list[Path]) -> str:
        """What clang-tidy has to say about the files, parsed as one: nothing, if they are clean."""
        *others, file = batch
        command = [self._program, "--quiet", str(file), "--", *self._commands.options_for(file)]
        command += [f"-include{other}" for other in others]
        # GCC's build reports compiler warnings; clang's differ, and fire on a header by itself.
        command.append("-w")
        identity = " ".join([self._version, *command])
        if self._clean.contains(identity):
            return ""

        # In a folder, since clang removes the file when a header is missing.
        with tempfile.TemporaryDirectory() as folder:
            dependencies = Path(folder, "dependencies")
            started = Path(folder).stat().st_mtime_ns
            # clang-tidy drops a plain -MD, but not one that is addressed to the preprocessor.
            result = subprocess.run(
                [*command, f"-Wp,-MD,{dependencies}"],
                capture_output=True,
                text=True,
                errors="replace",
            )
            if result.returncode != 0:
                return result.stdout or f"{file}: clang-tidy failed\n{result.stderr}"
            inputs = read_dependencies(dependencies) + configurations_for(file)

        if not any(path.exists() and path.stat().st_mtime_ns >= started for path in inputs):
            self._clean.add(identity, inputs)
        return ""


def read_dependencies(makefile: Path) -> list[Path]:
    prerequisites = makefile.read_text().replace("\\\n", " ").partition(": ")[2]
    names = re.split(r"(?<!\\)\s+", prerequisites.strip())
    return [Path(name.replace("\\ ", " ")) for name in names]


def configurations_for(file: Path) -> list[Path]:
    return [folder / ".clang-tidy" for folder in file.parents if folder.is_relative_to(ROOT)]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang-tidy", required=True)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("files", type=Path, nargs="*")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    commands = CompileCommands(ROOT, arguments.build)
    checker = Checker(arguments.clang_tidy, commands, CleanFiles(arguments.cache, arguments.build))
    batches = commands.in_batches([file.resolve() for file in arguments.files])

    # A finding in a header comes back from every source that includes it.
    printed: set[str] = set()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for output in pool.map(checker.check, batches):
            for finding in FINDING_START.split(output):
                if finding and finding not in printed:
                    printed.add(finding)
                    print(finding, end="", flush=True)
    return 1 if printed else 0


if __name__ == "__main__":
    sys.exit(main())
