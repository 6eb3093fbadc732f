"""Tracks: tasks that ask another task's rows, and give a run something else to answer them with."""

from collections.abc import Collection, Sequence
from pathlib import PurePosixPath
from typing import Any

from evaluator.answering.questions import view_of
from evaluator.items import Item, with_arrays

# Beside the name of a view, what a task's `gives` can be.
ALL, NOTHING = "all", "nothing"
# A track does not take these over from its task.
_OWN_KEYS = ("number", "title", "gives", "tools")
# Scores stand side by side only if they are measured alike.
SHARED_KEYS = ("kind", "format", "metrics", "rank_by", "direction", "groups", "encoder", "language")


def with_inherited_keys(tasks: Sequence[Any]) -> list[Any]:
    """The tables of `[[tasks]]`. Whatever is malformed stays as it is, for validation to name."""
    tables = [task for task in tasks if isinstance(task, dict)]
    filled = []
    for task in tasks:
        if isinstance(task, dict) and task.get("track_of") is not None:
            mains = [
                own for own in tables if own.get("number") == task["track_of"] and not own.get("track_of")
            ]
            if not mains:
                raise ValueError(
                    f"track_of = {task['track_of']!r} must name a task that is not itself a track"
                )
            task = _inheriting(task, mains[0])
        filled.append(task)
    return filled


def _inheriting(track: dict[str, Any], main: dict[str, Any]) -> dict[str, Any]:
    name = name_of_track(str(track.get("gives", ALL)), str(track.get("tools", "")))
    filled = {key: value for key, value in main.items() if key not in _OWN_KEYS}
    filled["title"] = f"{main.get('title')}: {name}"
    for key, value in track.items():
        is_table = isinstance(value, dict) and isinstance(filled.get(key), dict)
        filled[key] = filled[key] | value if is_table else value
    return filled


def name_of_track(gives: str, tools: str) -> str:
    """That of its tools' folder, or else of what it gives."""
    return PurePosixPath(tools).parent.name or gives


def as_given(item: Item, gives: str) -> Item:
    """With only the media that a run gets. Each view is one image, but the last, which may be a video."""
    views = item.inputs.get("views")
    if gives == NOTHING:
        return item._replace(media=(), inputs={**item.inputs, "views": []} if views else item.inputs)
    if gives == ALL or not isinstance(views, list) or not views:
        return item
    view = view_of(views, gives)
    position, pages = views.index(view), with_arrays(item.media)
    if position < len(views) - 1:
        media = tuple(filter(None, pages[position]))
    else:
        media = (*(name for page in pages[position:] for name in page if name), *filter(None, [item.video]))
    return item._replace(media=media, inputs={**item.inputs, "views": [view]})


def views_given(gives: str, views_of_rows: Collection[Sequence[str]]) -> set[str]:
    """A row that lacks the wanted view is given its first. One that has no views counts as ""."""
    return {view_of(views, gives) for views in views_of_rows}
