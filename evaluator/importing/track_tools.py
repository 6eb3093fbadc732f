"""What an import does for a task's tracks: it copies the benchmark's tools, and closes no track."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from evaluator.benchmarks import format_of
from evaluator.benchmarks.plain import Format
from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.challenge.test_sets import SplitId
from evaluator.challenge.toolbox import Toolbox
from evaluator.errors import InputError
from evaluator.importing.sources import Source
from evaluator.items import Item, Split
from evaluator.messages import Message, OnServer
from evaluator.paths import write_whole


def require_source_apart(challenge: Challenge, source: Source) -> None:
    for box in (task.toolbox for task in challenge.config.tasks if task.toolbox):
        if Path(source.location).resolve().is_relative_to(box.folder.resolve()):
            raise InputError(
                source.name, " has the answers, and all in ", box.folder, " goes to runners. Move it out."
            )


def require_tracks_stay_open(challenge: Challenge, task: Task, new: Mapping[SplitId, Sequence[Item]]) -> None:
    rows = [item for split_id, items in new.items() if split_id.split != Split.TRAIN for item in items]
    for track in challenge.config.tracks_of(task.number):
        is_open = track.gives_one_view and not challenge.lacks(track.number)
        view = (track.gives if track.track_of else challenge.track_name(track.number)) if is_open else ""
        if view and any(view not in (item.inputs.get("views") or ()) for item in rows):
            raise InputError(
                f"Task {track.number} gives each case's {view}, and this source has none. No split was "
                "changed. Add those files, or change that task."
            )


def bring_tools(challenge: Challenge, task: Task, source: Source, *, overwrite: bool) -> list[str]:
    """Returns what to tell the organizer."""
    notes: list[str] = []
    format_ = format_of(task)
    for box in (track.toolbox for track in challenge.config.tracks_of(task.number) if track.toolbox):
        try:
            files = format_.tool_files(box.folder.name, source.root)
        except InputError as error:
            notes += (
                []
                if box.exists
                else [Message(f"There are no {box.folder.name} tools, since ", str(error), ".")]
            )
            continue
        if files and not source.is_confined:
            notes += _copy(files, box, format_, overwrite=overwrite)
        elif files:
            fix = OnServer("They come with `medvqa import` on the server.")
            notes.append(Message(f"The {box.folder.name} tools cannot be uploaded. ", fix))
    return notes


def _copy(files: Mapping[str, Path], box: Toolbox, format_: Format, *, overwrite: bool) -> list[str]:
    """Code that is there already may be the organizer's own, so only data is changed."""
    tools, changed = f"The {box.folder.name} tools", {}
    notes: list[str] = []
    for name, path in files.items():
        target = box.folder / (box.file if name == "tools.py" else name)
        if not path.is_file():
            notes += [] if target.exists() else [Message(f"{tools} do without ", path, ", which is missing.")]
        elif not target.exists() or (
            target.suffix != ".py" and format_.tool_data(path, target) != target.read_bytes()
        ):
            changed[target] = path
    if changed and box.exists:
        if not overwrite:
            fix = OnServer("--replace takes it, and asks for new runs.")
            return [Message(f"{tools} have other data in this source. ", fix)]
        notes.append(f"{tools} have new data, so their track's submissions must be run again.")
    # The track opens once the tools' own file is there, so that comes last.
    for target in sorted(changed, key=lambda target: target.name == box.file):
        write_whole(target, format_.tool_data(changed[target], target))
    return notes
