"""After a rehearsal that passed only with older packages, offers to pin them."""

import sys
from pathlib import Path

from evaluator.running.environments.requirements import read_requirements, read_text
from evaluator.running.environments.torch_builds import TORCH_PACKAGES, without_build
from evaluator.running.job import Record
from evaluator.running.log import Log
from portal.cli.asking import is_agreed


def offer_working_versions(record: Record, repo: str) -> None:
    """`repo` is as it was typed: a folder or a Hub repo."""
    if not record.packages_as_of:
        return
    # The version of torch was not the trouble, and must stay free to follow the GPU.
    versions = without_build(record.packages)
    pins = [f"{name}=={version}" for name, version in versions.items() if name not in TORCH_PACKAGES]
    folder = Path(repo).expanduser()
    path = folder / "requirements.txt"
    if folder.is_dir() and sys.stdin.isatty():
        if is_agreed(f"Add the {len(pins):,} versions that worked to {path}?", sys.stderr):
            lines = [*_present_lines(path), "", f"# As of {record.packages_as_of}, when they worked.", *pins]
            path.write_text("\n".join(lines).lstrip() + "\n", "utf-8")
            print(f"Wrote {path}.", file=sys.stderr)
        return
    print("These versions worked. Add them to requirements.txt:", *pins, sep="\n", file=sys.stderr)


def _present_lines(path: Path) -> list[str]:
    """A new requirements.txt takes the place of pyproject.toml, so it must begin with what that asks."""
    if path.is_file():
        return read_text(path).splitlines()
    wanted = read_requirements(path.parent, Log(1024))
    return ["."] if wanted.from_project else wanted.lines
