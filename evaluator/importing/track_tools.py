"""Copies a benchmark's tools, with their data, into the folders that its tracks name."""

import filecmp
import shutil
from collections.abc import Mapping
from pathlib import Path

from evaluator.benchmarks import format_of
from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.challenge.toolbox import Toolbox
from evaluator.errors import InputError
from evaluator.importing.sources import Source


def require_source_apart(challenge: Challenge, source: Source) -> None:
    for box in (task.toolbox for task in challenge.config.tasks if task.toolbox):
        if Path(source.location).resolve().is_relative_to(box.folder.resolve()):
            raise InputError(
                f"{source.location} has the answers, and all in {box.folder} goes to runners. Move it out."
            )


def bring_tools(challenge: Challenge, task: Task, source: Source, *, overwrite: bool) -> list[str]:
    """Returns what to tell the organizer."""
    notes = []
    for track in challenge.config.tracks_of(task.number):
        if box := track.toolbox:
            try:
                files = format_of(task).tool_files(box.folder.name, source.root)
            except InputError as error:
                notes += [] if box.exists else [f"There are no {box.folder.name} tools, since {error}."]
                continue
            if files and source.is_confined:
                notes += (
                    [] if box.exists else [f"The {box.folder.name} tools need `medvqa import` on the server."]
                )
            elif files:
                notes += _copy(files, box, overwrite=overwrite)
    return notes


def _copy(files: Mapping[str, Path], box: Toolbox, *, overwrite: bool) -> list[str]:
    """Code that is there already may be the organizer's own, so only data is replaced."""
    notes, changed = [], {}
    for name, path in files.items():
        target = box.folder / (box.file if name == "tools.py" else name)
        if not path.is_file():
            notes += (
                []
                if target.exists()
                else [f"The {box.folder.name} tools do without {path}, which is missing."]
            )
        elif not target.exists() or (target.suffix != ".py" and not filecmp.cmp(path, target, shallow=False)):
            changed[target] = path
    if changed and box.exists and not overwrite:
        return [
            f"The data of the {box.folder.name} tools differs. --replace takes it, and asks for new runs."
        ]
    # The track opens once the tools' own file is there, so that comes last.
    for target in sorted(changed, key=lambda target: target.name == box.file):
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(changed[target], target)
    return notes
