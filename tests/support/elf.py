"""What a shared library offers and needs, by readelf, which reads any architecture."""

import re
import subprocess


def _readelf(option, library):
    command = ["readelf", "--wide", option, library]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def exports(library):
    rows = [line.split() for line in _readelf("--dyn-syms", library).splitlines()]
    symbols = [row for row in rows if len(row) >= 8 and row[0].rstrip(":").isdigit()]
    return {row[7] for row in symbols if row[4] != "LOCAL" and row[6] != "UND"}


def needed_libraries(library):
    return set(re.findall(r"\(NEEDED\).*\[(.*)\]", _readelf("--dynamic", library)))


def needed_versions(library):
    return set(re.findall(r"Name: (\S+) +Flags", _readelf("--version-info", library)))


def dynamic_tags(library):
    return set(re.findall(r"0x[0-9a-f]+ \((\w+)\)", _readelf("--dynamic", library)))


def stack_permissions(library):
    (stack,) = re.findall(r"GNU_STACK.*", _readelf("--segments", library))
    return stack.split()[6]
