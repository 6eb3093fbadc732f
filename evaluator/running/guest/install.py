"""Builds an environment with uv, by the plan that `environments/uv.py` passes as JSON.

uv cannot see into a base, so a layer shows it a stub of each base package while it resolves. It keeps
those that fit, and installs its own copy, which comes first on the path, of those that do not.
"""

from __future__ import annotations

import importlib.metadata
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from typing import Any

_STUB_MARK = "MEDVQA_STUB"
# What the set-ups of packages such as flash-attn import without declaring it.
_LACKING = re.compile(r"No module named\W+(torch|numpy|packaging|psutil|ninja|wheel)'")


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


def run_uv(plan: dict[str, Any], arguments: list[str], env: dict[str, str]) -> tuple[int, str]:
    """The exit status, and the end of what it said."""
    command = [plan["uv"], "pip", "install", "--compile-bytecode", f"--python={plan['folder']}/bin/python"]
    said = ""
    with subprocess.Popen(
        [*command, *plan["options"], *arguments], stderr=subprocess.PIPE, env={**os.environ, **env}
    ) as process:
        for line in process.stderr or ():
            os.write(2, line)
            said = (said + line.decode(errors="replace"))[-20_000:]
    return process.returncode, said


def seeing_the_environment(plan: dict[str, Any]) -> dict[str, str]:
    """Variables with which a build also finds the environment's packages, after those that it declares."""
    folders = [str(site_packages(Path(folder))) for folder in (plan["folder"], plan["base"]) if folder]
    hook = Path(tempfile.mkdtemp())
    (hook / "sitecustomize.py").write_text(f"import sys\nsys.path += {folders!r}\n")
    # What is built against one torch must not be cached for the next.
    return {"PYTHONPATH": str(hook), "UV_NO_CACHE": "1", "PATH": f"{plan['folder']}/bin:{os.environ['PATH']}"}


def install(plan: dict[str, Any], arguments: list[str]) -> int:
    status, said = run_uv(plan, arguments, {})
    given = set()
    while status:
        lacking = _LACKING.search(said)
        if not lacking or lacking[1] in given:
            break
        module = lacking[1]
        given.add(module)
        print(f"[medvqa] A package needs {module} to be built, so it is built against the environment's own.")
        sys.stdout.flush()
        status, _ = run_uv(plan, [module, *plan["torch"]], {})
        if status:
            break
        status, said = run_uv(plan, arguments, seeing_the_environment(plan))
    return status


def main() -> int:
    plan = json.loads(sys.argv[1])
    folder, base = Path(plan["folder"]), plan["base"]
    venv.create(folder, symlinks=True)
    packages = site_packages(folder)
    if base:
        add_stubs(site_packages(Path(base)), packages)
    steps = [[f"--requirements={name}" for name in plan["files"]]]
    if plan["without_dependencies"]:
        steps.append(["--no-deps", f"--requirements={plan['without_dependencies']}"])
    for arguments in filter(None, steps):
        if status := install(plan, arguments):
            return status
    versions = {
        package.metadata["Name"].lower(): package.version
        for package in importlib.metadata.distributions(path=[str(packages)])
    }
    for mark in list(packages.glob(f"*.dist-info/{_STUB_MARK}")):
        shutil.rmtree(mark.parent)
    if base:
        # Named to be read last, so that the team's own path files come first.
        line = f"import site; site.addsitedir({str(site_packages(Path(base)))!r})\n"
        (packages / "zz_base.pth").write_text(line)
    record = {"python": platform.python_version(), "packages": dict(sorted(versions.items()))}
    (folder / "installed.json").write_text(json.dumps(record))
    return 0


if __name__ == "__main__":
    sys.exit(main())
