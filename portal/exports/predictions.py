"""Results for each item. For organizers alone."""

from collections.abc import Iterator

import numpy as np

from evaluator.challenge.config import Task
from evaluator.errors import NotAllowed
from evaluator.items import HIDDEN_SPLITS, Item, Split
from evaluator.kinds import KINDS
from evaluator.metrics.base import Metric, texts
from evaluator.scoring.assessment import unpack_statistics
from evaluator.tables.sheets import as_csv
from portal.accounts.actors import Actor
from portal.accounts.audit import note_reading
from portal.context import Portal
from portal.store.files import output_key, statistics_key
from portal.store.tables import Run
from portal.submissions.outputs import stored_output

_BLOCK = 1000


def item_values(portal: Portal, task: Task, split: Split, run: int) -> Iterator[tuple[Item, float]]:
    """The ranking metric on each item that it counts. Only a metric that is a mean is the mean of these."""
    metric = next(metric for metric in task.scorers if metric.name == task.rank_by)
    path = portal.files.path(statistics_key(run, portal.challenge.checksum(task.number, split)))
    rows = unpack_statistics(path).get(metric.name) if path.exists() else None
    if rows is None or not isinstance(metric, Metric):
        return
    items = sorted(portal.challenge.items(task.number, split), key=lambda item: item.key)
    for start in range(0, len(items), _BLOCK):
        block = rows[start : start + _BLOCK].toarray()
        values = metric.value(block).tolist()
        yield from ((items[start + at], values[at]) for at in np.flatnonzero(block.any(axis=1)))


def predictions_file(portal: Portal, actor: Actor, run: int) -> bytes:
    """A table, or for generated images their zip file."""
    actor.require_organizer()
    with portal.database.reading() as session:
        if not (found := session.get(Run, run)) or not portal.files.has(output_key(run)):
            raise NotAllowed("This run has no predictions.")
        output = stored_output(portal, found)
    note_reading(portal, actor, "predictions read", f"run {run}")
    if (task := portal.task(output.task)).is_generation:
        return output.path.read_bytes()
    answers = KINDS[task.kind].parse(output.path.read_bytes(), rows=len(output.keys), limits=task.limits)
    given = dict(zip(output.keys, answers, strict=True))
    values = {
        item.key: value for split in HIDDEN_SPLITS for item, value in item_values(portal, task, split, run)
    }
    rows = (
        (item.key, item.split, item.image_key, item.inputs.get("question"), text, values.get(item.key))
        for item in portal.challenge.hidden_items(task.number)
        for text in texts(given.get(item.key, ()))
    )
    return as_csv(["key", "split", "image", "question", "answer", task.rank_by], rows)
