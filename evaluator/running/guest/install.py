"""Builds an environment with uv: `install.py UV FOLDER BASE [uv's arguments]`. BASE may be empty.

uv cannot see into a base, so a layer shows it a stub of each base package while it resolves. It keeps
those that fit, and installs its own copy, which comes first on the path, of those that do not.
"""

import importlib.metadata
import json
import platform
import shutil
import subprocess
import sys
import venv
from pathlib import Path

_STUB_MARK = "MEDVQA_STUB"


def site_packages(environment: Path) -> Path:
    return environment / f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"


def add_stubs(base: Path, layer: Path) -> None:
    for original in base.glob("*.dist-info"):
        stub = layer / original.name
        stub.mkdir()
        for name in ("METADATA", "WHEEL"):
            shutil.copyfile(original / name, stub / name)
        (stub / _STUB_MARK).touch()
        names = ("METADATA", "WHEEL", "RECORD", _STUB_MARK)
        (stub / "RECORD").write_text("".join(f"{stub.name}/{name},,\n" for name in names))


def main() -> int:
    uv, folder, base, *arguments = sys.argv[1:]
    venv.create(folder, symlinks=True)
    packages = site_packages(Path(folder))
    if base:
        add_stubs(site_packages(Path(base)), packages)
    if arguments:
        command = [uv, "pip", "install", "--compile-bytecode", "--python", f"{folder}/bin/python", *arguments]
        if status := subprocess.call(command):
            return status
    versions = {
        package.name.lower(): package.version
        for package in importlib.metadata.distributions(path=[str(packages)])
    }
    for mark in list(packages.glob(f"*.dist-info/{_STUB_MARK}")):
        shutil.rmtree(mark.parent)
    if base:
        # Named to be read last, so that the team's own path files come first.
        line = f"import site; site.addsitedir({str(site_packages(Path(base)))!r})\n"
        (packages / "zz_base.pth").write_text(line)
    record = {"python": platform.python_version(), "packages": dict(sorted(versions.items()))}
    Path(folder, "installed.json").write_text(json.dumps(record))
    return 0


if __name__ == "__main__":
    sys.exit(main())
