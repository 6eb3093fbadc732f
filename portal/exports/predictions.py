"""A run's predictions, with each item's score and reading. For organizers alone."""

from math import isnan
from pathlib import Path
from typing import IO

from sqlalchemy.orm import Session

from evaluator.challenge.test_sets import TestSet
from evaluator.errors import NotAllowed
from evaluator.items import Answer
from evaluator.perturbing.design import CHANGED_KEY
from evaluator.reliance.controls import CONTROL_KEY
from evaluator.tables.sheets import as_csv
from portal.accounts.actors import Actor
from portal.accounts.audit import note_reading
from portal.context import Portal
from portal.runs.outputs import stored_output
from portal.scoring.readings import known_readings
from portal.scoring.statistics import item_values, keys_and_cases
from portal.store.editions import LIVE, find_edition
from portal.store.files import output_key, statistics_key
from portal.store.tables import Edition, Run


def predictions_file(portal: Portal, actor: Actor, run: int) -> bytes | IO[bytes]:
    """A table, or an open zip file of images."""
    actor.require_organizer()
    with portal.database.reading() as session:
        found = session.get(Run, run)
        if not found or not portal.files.has(output_key(run)):
            raise NotAllowed("This run has no predictions.")
        task = portal.task(found.submission.task)
        test_sets = portal.challenge.test_sets(task.number, found.submission.phase)
        editions = [_edition_of(portal, session, test_set, run) for test_set in test_sets]
    note_reading(portal, actor, "predictions read", f"run {run}")
    with stored_output(portal, found) as output:
        if isinstance(output.content, Path) and (download := task.task_kind.download_of(output.content)):
            return download
        answers = output.answers(task)
    further = task.task_kind.detail_columns

    def more(answer: Answer) -> list[object]:
        return [getattr(answer, name) for name in further]

    rows: list[tuple[object, ...]] = []
    for test_set, edition in zip(test_sets, editions, strict=True):
        if edition and (positions := test_set.positions(output.asked)):
            values = zip(test_set.by_key, item_values(portal.files, edition, run).tolist(), strict=False)
            known = {item.key: value for item, value in values if not isnan(value)}
            own = [answers[position] for position in positions]
            read = known_readings(portal, task, test_set.items, own)
            for position, (item, answer) in enumerate(zip(test_set.items, own, strict=True)):
                asked = item.key, item.split, item.image_key, item.inputs.get("question")
                reading = (read[position].reading, read[position].reference) if read else (None, None)
                rows += [
                    (*asked, text, known.get(item.key), *more(answer), *reading) for text in answer.texts
                ]
    # Its keys may have passed to other rows, so those are not shown beside its answers.
    rows = rows or [
        (key, "replaced", "", "", text, None, *more(answer), None, None)
        for (key, _), answer in zip(output.asked, answers, strict=True)
        if not key.startswith((CONTROL_KEY, CHANGED_KEY))
        for text in answer.texts
    ]
    return as_csv(
        ["key", "split", "image", "question", "answer", task.rank_by, *further, "reading", "reference"], rows
    )


def _edition_of(portal: Portal, session: Session, test_set: TestSet, run: int) -> Edition | None:
    """Until the run has been scored again, the board's, if that has the same rows."""
    live, shown = find_edition(session, test_set.id, LIVE), find_edition(session, test_set.id)
    if not (live and shown) or portal.files.has(statistics_key(run, live.tag)):
        return live
    return shown if keys_and_cases(portal.files, shown) == keys_and_cases(portal.files, live) else live
