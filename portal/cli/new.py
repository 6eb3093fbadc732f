from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from portal.cli.options import AnyCompetition, PortalUrl


def new(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder to make.")],
    task: Annotated[int, Option(help="The task's number.")] = 1,
    model: Annotated[str, Option(help="An image-text model on the Hub, to enter with no code.")] = "",
    starter: Annotated[str, Option(help="Another starter than the task's own.")] = "",
    competition: AnyCompetition = "",
    portal: PortalUrl = "",
) -> None:
    """Write a starter repo for a task."""
    from evaluator.answering.settings import Settings
    from evaluator.benchmarks import find_config
    from evaluator.errors import InputError
    from evaluator.repos import parse_repo
    from evaluator.starters import model_files, starter_files
    from portal.client.api import Client

    client = None if competition else Client.find(portal)
    chosen = (client.offer().config if client else find_config(competition or "demo")).task(task)
    if model:
        chosen.require_models()
        files = model_files(task, asdict(Settings(model=parse_repo(model)[0], **chosen.asking.model_dump())))
    else:
        files = starter_files(starter or chosen.starter, task)
    if existing := [name for name in files if (folder / name).exists()]:
        raise InputError(f"{folder / existing[0]} exists already. Nothing was written.")
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, "utf-8")
    print(f"Wrote {', '.join(sorted(files))} in {folder}. It runs as it is. Try it with:")
    where = "" if client else f" --competition {competition or 'demo'}"
    print(f"  medvqa validate{where} --task {task} --repo_id {folder}")
