from typing import Annotated

from typer import Option

from portal.cli.options import Folder


def init(
    folder: Folder, preset: Annotated[str, Option(help="The benchmark to start from.")] = "custom"
) -> None:
    """Make a challenge folder from a preset."""
    from evaluator.benchmarks import PRESETS, format_of, preset_text
    from evaluator.challenge.config import FILE_NAME, Config
    from evaluator.errors import InputError

    if preset != "demo" and preset not in PRESETS:
        raise InputError(f"{preset!r} is not one of demo, {', '.join(PRESETS)}.")
    path = folder / FILE_NAME
    if path.exists():
        raise InputError(f"{path} exists already, and was left as it is.")
    if preset == "demo":
        from evaluator.demo.build import build_challenge

        build_challenge(folder)
        print(f"Wrote {path} and its data. Serve it with: medvqa serve {folder}")
        return
    folder.mkdir(parents=True, exist_ok=True)
    path.write_text(preset_text(preset), "utf-8")
    has_own_folder = format_of(Config.read(path).tasks[0]).file_name
    source = "--source FOLDER" if has_own_folder else "--task 1 --source FILE --data_root IMAGES"
    print(
        f"Wrote {path}. Read it, then load your questions:\n"
        f"  medvqa import {folder} {source} --cut sample=2,public=49,private=49\n"
        f"Or do that in the browser: medvqa serve {folder} --rehearsal"
    )
