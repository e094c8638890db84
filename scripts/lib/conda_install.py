"""Installs conda-forge packages with py-rattler, on machines that have no micromamba."""

import argparse
import asyncio
from pathlib import Path

import rattler


async def create(
    prefix: Path, downloads: Path, specs: list[str], dependencies: bool, platform: str | None
) -> None:
    target = rattler.Platform(platform) if platform else rattler.Platform.current()
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        platforms=[target, rattler.Platform("noarch")],
        gateway=rattler.Gateway(cache_dir=downloads / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    if not dependencies:
        names = {spec.partition("=")[0] for spec in specs}
        records = [record for record in records if record.name.normalized in names]
    await rattler.install(
        records, prefix, cache_dir=downloads / "packages", platform=target, show_progress=False
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="the folder to install into")
    parser.add_argument("downloads", type=Path, help="a folder for what is downloaded")
    parser.add_argument("--no-deps", action="store_true")
    parser.add_argument("--platform", help="such as linux-aarch64; by default this machine's")
    parser.add_argument("specs", nargs="+", metavar="NAME=VERSION")
    arguments = parser.parse_intermixed_args()
    asyncio.run(
        create(
            arguments.prefix,
            arguments.downloads,
            arguments.specs,
            not arguments.no_deps,
            arguments.platform,
        )
    )


if __name__ == "__main__":
    main()
