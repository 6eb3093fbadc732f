"""Handing out the hidden questions of a task that takes run files."""

import hashlib
import threading
from pathlib import Path

from evaluator.challenge.config import Config, Task
from evaluator.challenge.folder import Challenge
from evaluator.challenge.handout import pack_questions
from evaluator.challenge.test_sets import TestSet
from evaluator.errors import NotAllowed
from evaluator.items import HIDDEN_SPLITS, Split
from portal.accounts.actors import Actor
from portal.accounts.audit import note_reading
from portal.context import Portal
from portal.submissions.admission import Admission
from portal.submissions.phases import current_or_next
from portal.submissions.rounds import round_with

_packing = threading.Lock()


def offers_questions(config: Config, task: Task) -> bool:
    return config.hands_out_questions and "file" in task.accepts


def questions_file(portal: Portal, actor: Actor, number: int) -> Path:
    """Of the phase that the actor's team can submit to now. Organizers may look before it opens."""
    actor.require_user()
    challenge, task = portal.challenge, portal.task(number)
    if not offers_questions(challenge.config, task):
        raise NotAllowed(f"Task {number} does not hand out its questions.")
    test_sets = _to_answer(challenge, task, _phase_for(portal, actor, number))
    media = {name for test_set in test_sets for item in test_set.items for name in item.media}
    _require_no_other_secret(challenge, number, media)
    if actor.is_organizer:
        note_reading(portal, actor, "questions read", f"task {number}")
    folder = portal.database.path.parent / "cache"
    stem = f"{number}-questions-{_digest([test_set.id for test_set in test_sets])}"
    version = _digest((challenge.config.seed, [test_set.asked for test_set in test_sets], task.gives))
    path = folder / f"{stem}-{version}.zip"
    with _packing:
        if not path.exists():
            if not all((challenge.media / name).exists() for name in media):
                raise NotAllowed("The images are not on this portal. Ask the organizers for the questions.")
            for old in folder.glob(f"{stem}-*.zip"):
                old.unlink()
            pack_questions(challenge, task, [item for test_set in test_sets for item in test_set.items], path)
    return path


def _phase_for(portal: Portal, actor: Actor, number: int) -> str:
    if actor.is_organizer:
        phases = portal.challenge.config.phases_with(number)
        return (current_or_next(phases, portal.now()) or phases[-1]).name
    with portal.database.reading() as session:
        _, phase = Admission(portal, actor, number, portal.now()).team_and_phase(session)
    return phase


def _to_answer(challenge: Challenge, task: Task, phase: str) -> list[TestSet]:
    """A file cannot be run again, so it answers the private rows at once, but only where they rank it."""
    needs_private = (
        Split(task.final_split) == Split.PRIVATE and round_with(challenge, task, phase) is not None
    )
    return [
        test_set
        for test_set in challenge.test_sets(task.number, phase)
        if needs_private or test_set.id.split == Split.PUBLIC
    ]


def _require_no_other_secret(challenge: Challenge, number: int, media: set[str]) -> None:
    """A task that takes no run files has not given up the secrecy of its images."""
    for other in challenge.config.tasks:
        if "file" in other.accepts:
            continue
        splits = (split_id for split_id in challenge.stored(other.number) if split_id.split in HIDDEN_SPLITS)
        hidden = (item for split_id in splits for item in challenge.test_set(split_id).items)
        if any(media.intersection(item.media) for item in hidden):
            raise NotAllowed(
                f"Task {number} cannot hand out its questions, since task {other.number} keeps the same "
                "images hidden. Ask the organizers."
            )


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]
