import secrets
from typing import Annotated

from typer import Option

from portal.cli.options import Folder


def init(
    folder: Folder, preset: Annotated[str, Option(help="The benchmark to start from.")] = "custom"
) -> None:
    """Make a challenge folder from a preset."""
    from evaluator.benchmarks import PRESETS
    from evaluator.challenge.config import FILE_NAME
    from evaluator.errors import InputError

    if preset != "demo" and preset not in PRESETS:
        raise InputError(f"{preset!r} is not one of demo, {', '.join(PRESETS)}.")
    if (path := folder / FILE_NAME).exists():
        raise InputError(f"{path} exists already, and was left as it is.")
    if preset == "demo":
        from evaluator.demo.build import build_challenge

        build_challenge(folder)
        print(f"Wrote {path} and its data. Serve it with: medvqa serve {folder}")
        return
    folder.mkdir(parents=True, exist_ok=True)
    # With a known seed, anyone who has the source can tell which images are in which split.
    text = PRESETS[preset].read_text("utf-8").replace("\nseed = 0\n", f"\nseed = {secrets.randbits(63)}\n")
    path.write_text(text, "utf-8")
    print(
        f"Wrote {path}. Read it, then load your questions:\n  medvqa import {folder} --task 1 --source FILE "
        "--data_root IMAGES --cut sample=2,public=49,private=49"
    )
