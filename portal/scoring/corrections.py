"""The references that organizers have corrected, or propose to."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.corrections import Correction
from evaluator.challenge.folder import Challenge
from evaluator.errors import InputError
from portal.context import Portal
from portal.store.tables import CorrectedReference


@dataclass(frozen=True)
class ReferenceChange:
    key: str
    # One that uses the row's split, since another phase may have a row with the same key.
    phase: str
    question: str
    imported: tuple[str, ...]
    now: tuple[str, ...]
    proposed: tuple[str, ...]


def reference_changes(portal: Portal, session: Session, task: int) -> list[ReferenceChange]:
    """The rows whose references differ from the imported ones, or are to."""
    challenge, proposed = portal.challenge, proposed_challenge(portal, session, task)
    if not proposed.corrections[task]:
        return []
    phases = {
        test_set.id: phase.name
        for phase in reversed(challenge.config.phases)
        for test_set in challenge.test_sets(task, phase.name)
    }
    changes = []
    for test_set in challenge.test_sets(task):
        versions = challenge.imported(test_set.id), test_set.items, proposed.test_set(test_set.id).items
        changes += [
            ReferenceChange(
                key=imported.key,
                phase=phases.get(test_set.id, ""),
                question=str(imported.inputs.get("question", "")),
                imported=imported.references,
                now=now.references,
                proposed=new.references,
            )
            for imported, now, new in zip(*versions, strict=True)
            if imported is not now or imported is not new
        ]
    return changes


def count_corrected(challenge: Challenge, task: int) -> int:
    """The hidden rows whose references are not the imported ones."""
    return sum(
        imported.references != now.references
        for test_set in challenge.test_sets(task)
        for imported, now in zip(challenge.imported(test_set.id), test_set.items, strict=True)
    )


def stored_corrections(session: Session, task: int, *, is_applied: bool) -> list[Correction]:
    own = (
        select(CorrectedReference).filter_by(task=task, is_applied=is_applied).order_by(CorrectedReference.id)
    )
    return [
        Correction(
            correction.key,
            correction.picture,
            correction.asked,
            tuple(correction.was),
            tuple(correction.references),
        )
        for correction in session.scalars(own)
    ]


def with_applied_corrections(challenge: Challenge, session: Session) -> Challenge:
    for task in challenge.config.tasks:
        challenge = challenge.with_corrections(
            task.number, stored_corrections(session, task.number, is_applied=True)
        )
    return challenge


def proposed_challenge(portal: Portal, session: Session, task: int) -> Challenge:
    applied, proposed = (stored_corrections(session, task, is_applied=flag) for flag in (True, False))
    return portal.challenge.with_corrections(task, [*applied, *proposed])


def propose(
    portal: Portal, session: Session, number: int, key: str, given: Sequence[str], phase: str
) -> None:
    challenge, task = portal.challenge, portal.task(number)
    test_sets = challenge.test_sets(number, challenge.config.require_phase(phase) if phase else None)
    items = [item for test_set in test_sets for item in challenge.imported(test_set.id) if item.key == key]
    if not items:
        raise InputError(f"No hidden question has the key {key[:80]!r}. A predictions file lists the keys.")
    if len({Correction.of(item, ()) for item in items}) > 1:
        raise InputError(f"Several phases have a question with the key {key}. Name the phase.")
    texts = [text.strip() for text in given if text.strip()]
    if not texts:
        raise InputError(f"{key} needs a reference.")
    try:
        correction = Correction.of(items[0], task.task_kind.references(texts, items[0].inputs))
    except ValueError as error:
        raise InputError(f"{key} cannot be corrected so: {error}.") from None
    session.add(CorrectedReference(task=number, **correction._asdict()))
