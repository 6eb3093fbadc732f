"""Starting and closing a review."""

import random
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from uuid import uuid4

from PIL import Image, ImageOps
from sqlalchemy import func, or_, select, update
from sqlalchemy.orm import Session

from evaluator.challenge.config import Task
from evaluator.challenge.test_sets import TestSet
from evaluator.errors import InputError, NotAllowed
from evaluator.items import Item, Split
from evaluator.media.pixels import bare_png, open_rgb
from evaluator.scoring.generated import Generated
from portal.accounts.actors import Actor
from portal.accounts.audit import organizing
from portal.context import Portal
from portal.leaderboard.entries import Entry, best_of_each_team, entries_on
from portal.leaderboard.finals import final_entries
from portal.store.editions import find_edition
from portal.store.tables import Review, ReviewImage, Run, Submission, User
from portal.submissions.outputs import stored_output
from portal.submissions.phases import is_scored_on
from portal.submissions.rounds import rounds_of

MOST_IMAGES_A_TEAM = 200
_LARGEST_SIDE = 512


def start_review(portal: Portal, actor: Actor, *, task: int, reviewers: str, images_a_team: int) -> int:
    """Every team, and the real images, get the same number of images of the same prompts."""
    actor.require_organizer()
    if not (chosen := portal.task(task)).task_kind.writes_images:
        raise InputError(f"Task {task} has no generated images to review.")
    shuffle = random.SystemRandom()
    with portal.database.reading() as session:
        names = _checked_names(session, reviewers)
        test_set, entries = _entries_to_rate(portal, session, chosen)
        outputs = {e.submission: stored_output(portal, session.get_one(Run, e.run)) for e in entries}
    slots = list(islice(_slots(test_set.items, chosen.limits.images_per_prompt), max(0, images_a_team)))
    if not 2 <= images_a_team <= min(len(slots), MOST_IMAGES_A_TEAM):
        most = min(len(slots), MOST_IMAGES_A_TEAM) if images_a_team >= 2 else MOST_IMAGES_A_TEAM
        raise InputError(f"Choose from 2 to {most} images a team.")
    real = [open_rgb(portal.challenge.media / media) for _, _, media in slots]
    side = min(_LARGEST_SIDE, *(min(image.size) for image in real))
    images = [
        _store(portal, image, side, submission_id=None, name=item.files[media], prompt=item.inputs["prompt"])
        for (item, _, media), image in zip(slots, real, strict=True)
    ]
    for submission, output in outputs.items():
        generated = Generated(output.content)
        if (positions := test_set.positions(output.asked)) is None:
            raise InputError(f"Submission {submission} ran on other prompts. Run it again first.")
        answers = output.answers(chosen)
        images_of = {item.key: answers[at].parts for item, at in zip(test_set.items, positions, strict=True)}
        for item, number, _ in slots:
            name, prompt = images_of[item.key][number], item.inputs["prompt"]
            images.append(
                _store(portal, generated.open(name), side, submission_id=submission, name=name, prompt=prompt)
            )
    shuffle.shuffle(images)
    with organizing(portal, actor, "review started", f"task {task}: {', '.join(names)}") as action:
        session = action.session
        session.execute(update(Review).where(Review.task == task).values(is_open=False))
        session.add(review := Review(task=task, created_at=portal.now(), reviewers=names, images=images))
    return review.id


def change_review(
    portal: Portal, actor: Actor, review: int, *, reviewers: str | None = None, on_board: bool | None = None
) -> None:
    """Showing the ratings ends the review: a mean that moves would tell a reviewer whose image it was."""
    with organizing(portal, actor, "review changed", f"{review}: {reviewers=}, {on_board=}") as action:
        session = action.session
        if not (found := session.get(Review, review)):
            raise NotAllowed("There is no such review.")
        if reviewers is not None:
            found.reviewers = _checked_names(session, reviewers)
        if on_board:
            session.execute(update(Review).where(Review.task == found.task).values(on_board=False))
            found.is_open = False
        if on_board is not None:
            found.on_board = on_board


def _entries_to_rate(portal: Portal, session: Session, task: Task) -> tuple[TestSet, list[Entry]]:
    """From the latest board that has any. A final entry goes first, since a release shows its ratings."""
    challenge = portal.challenge
    finals = {
        e.submission
        for one in rounds_of(challenge, task)
        for e in final_entries(challenge, session, one).entries
    }
    for phase in reversed(challenge.config.phases):
        place = challenge.split_in(task.number, Split.PUBLIC, phase.name)
        edition = find_edition(session, place)
        if edition and (entries := entries_on(session, edition, is_scored_on(challenge, place))):
            return challenge.test_set(place), best_of_each_team(
                sorted(entries, key=lambda e: e.submission not in finals)
            )
    raise InputError(f"Task {task.number} has no scored entry yet.")


def _slots(items: Sequence[Item], images_a_prompt: int) -> Iterator[tuple[Item, int, str]]:
    """A prompt, which of its images, and a real one. No prompt comes twice before all have come once."""
    shuffle = random.SystemRandom()
    used: set[str] = set()
    prompts = shuffle.sample(items, len(items))
    numbers = {item.key: shuffle.sample(range(images_a_prompt), images_a_prompt) for item in prompts}
    for turn in range(images_a_prompt):
        for item in prompts:
            if free := sorted(set(item.reference_media) - used):
                used.add(media := shuffle.choice(free))
                yield item, numbers[item.key][turn], media


def _store(portal: Portal, image: Image.Image, side: int, **facts: object) -> ReviewImage:
    """All in one size, shape and format, none of which can then tell where an image is from."""
    square = ImageOps.fit(image, (side, side), Image.Resampling.LANCZOS)
    portal.files.put(key := f"reviews/{uuid4().hex}.png", bare_png(square))
    return ReviewImage(file=key, **facts)


def _checked_names(session: Session, reviewers: str) -> list[str]:
    if not (names := list(dict.fromkeys(re.findall(r"[^\s,;@]+", reviewers.lower())))):
        raise InputError("Name the reviewers by their Hub user names.")
    entrants = select(User.name).join(Submission, Submission.team_id == User.team_id)
    if entrant := session.scalar(entrants.where(or_(func.lower(User.name).in_(names), User.sub.in_(names)))):
        raise InputError(f"{entrant} is in a team that has entered the challenge, and so cannot review.")
    return names
