"""The options with which clang should parse a file, taken from a GCC build's database."""

import json
import os
import re
import shlex
from pathlib import Path

# Only these change what a file means. The others are warnings, code generation and GCC's
# precompiled headers, many of which clang does not know.
JOINED_OPTIONS = ("-D", "-U", "-I", "-std=", "-pthread")
INCLUDE_OPTIONS = ("-I", "-isystem")
INCLUDED_FILE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


class CompileCommands:
    def __init__(self, root: Path, build: Path) -> None:
        self._root = root
        entries = json.loads((build / "compile_commands.json").read_text())
        self._options: dict[Path, list[str]] = {}
        self._units: dict[Path, Path] = {}
        for entry in entries:
            unit = Path(entry["file"]).resolve()
            for file in _sources_in(unit):
                self._options[file] = _parsing_options(shlex.split(entry["command"]))
                self._units[file] = unit

    def in_batches(self, files: list[Path]) -> list[list[Path]]:
        """The files, grouped as the build compiles them together, the largest group first."""
        batches: dict[Path, list[Path]] = {}
        for file in files:
            batches.setdefault(self._units.get(file, file), []).append(file)
        return sorted(batches.values(), key=len, reverse=True)

    def options_for(self, file: Path) -> list[str]:
        return self._options.get(file) or self._guess(file)

    def _guess(self, file: Path) -> list[str]:
        """For headers, fuzzers and the programs that tests compile themselves."""
        nearest = max(self._options, key=lambda known: len(os.path.commonpath([known, file])))
        definitions = [option for option in self._options[nearest] if option.startswith("-D")]
        includes = dict.fromkeys(
            option
            for options in self._options.values()
            for option in options
            if option.startswith(INCLUDE_OPTIONS)
        )
        language = ["-xc"] if file.suffix == ".c" else ["-xc++", "-std=c++20"]
        return [*language, *definitions, f"-I{self._root}", *includes]


def _sources_in(unit: Path) -> list[Path]:
    if unit.parent.name != "Unity":
        return [unit]
    return [Path(name).resolve() for name in INCLUDED_FILE.findall(unit.read_text())]


def _parsing_options(command: list[str]) -> list[str]:
    options = []
    for word, following in zip(command, [*command[1:], ""], strict=True):
        if word == "-isystem":
            options.append(word + following)
        elif word.startswith(JOINED_OPTIONS):
            options.append(word)
    return options
