"""What participants are told of the challenge."""

import hashlib
import threading
from pathlib import Path

from evaluator.challenge.config import Task
from evaluator.challenge.sample import pack_published, pack_sample
from evaluator.errors import NotAllowed
from evaluator.items import Split
from portal.accounts.actors import Actor
from portal.accounts.registration import require_registered
from portal.api_types import Description
from portal.context import Portal
from portal.submissions.checks import task_for_repos
from portal.submissions.phases import current_or_next

_packing = threading.Lock()


def describe(portal: Portal) -> Description:
    challenge = portal.challenge
    sizes = {task.number: hidden_sizes(portal, task) for task in challenge.ready_tasks}
    return Description(
        # The seed would tell which images of a published data set are in which split.
        config=challenge.config.model_copy(
            update={"seed": 0, "tasks": list(map(_as_told, challenge.config.tasks))}
        ),
        base=challenge.base,
        hidden_rows={number: sum(own.values()) for number, own in sizes.items()},
        rows_a_run={
            task.number: task.rows_a_run(sizes[task.number].values()) for task in challenge.ready_tasks
        },
        hub_account=portal.hub.account,
    )


def _as_told(task: Task) -> Task:
    return task.model_copy(
        update={"metrics": [metric if isinstance(metric, str) else metric.as_told for metric in task.metrics]}
    )


def hidden_sizes(portal: Portal, task: Task) -> dict[Split, int]:
    """In the phase that is open, or else the next or the last."""
    phases = portal.challenge.config.phases
    phase = current_or_next(phases, portal.now()) or phases[-1]
    return {
        test_set.id.split: len(test_set.items)
        for test_set in portal.challenge.test_sets(task.number, phase.name)
    }


def sample_of(portal: Portal, actor: Actor, task: int) -> Path:
    if not actor.is_organizer:
        with portal.database.reading() as session:
            require_registered(portal, session, actor)
    chosen = task_for_repos(portal, task)
    version = hashlib.sha256(
        repr((portal.challenge.items(task, Split.SAMPLE), chosen.extra_columns, chosen.gives)).encode()
    )
    path = portal.database.path.parent / "cache" / f"{task}-rehearsal-{version.hexdigest()}.zip"
    if not path.exists():
        pack_sample(portal.challenge, chosen, path)
    return path


def downloads_of(portal: Portal) -> list[tuple[Task, Split]]:
    """Those whose images are here, which they are not with --media_on_runners."""
    challenge = portal.challenge
    return [
        (task, split)
        for task in challenge.ready_tasks
        for split in map(Split, task.downloads)
        for items in [challenge.items(task.number, split)]
        if items and all((challenge.media / name).exists() for name in (*items[0].files, *items[-1].files))
    ]


def published_split(portal: Portal, actor: Actor, task: int, split: Split) -> Path:
    if not actor.is_organizer:
        with portal.database.reading() as session:
            require_registered(portal, session, actor)
    chosen = portal.task(task)
    if split not in chosen.downloads or not portal.challenge.items(task, split):
        raise NotAllowed(f"Task {task} has no {split} split to download.")
    version = hashlib.sha256(
        repr((portal.challenge.items(task, split), chosen.extra_columns, chosen.gives)).encode()
    )
    path = portal.database.path.parent / "cache" / f"{task}-{split}-{version.hexdigest()}.zip"
    with _packing:
        if not path.exists():
            for old in path.parent.glob(f"{task}-{split}-*.zip"):
                old.unlink()
            pack_published(portal.challenge, chosen, split, path)
    return path
