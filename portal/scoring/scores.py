"""Writing a run's scores."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import delete
from sqlalchemy.orm import Session

from evaluator.items import Split
from evaluator.scoring.assessment import Assessment
from evaluator.scoring.scores import Scores
from portal.store.tables import Run, Score


def as_results(found: Mapping[Split, Assessment]) -> dict[str, Any]:
    """In the form of `Rescore.results`."""
    return {
        split: {"checksum": one.references_checksum, **one.result.model_dump()}
        for split, one in found.items()
    }


def store_results(session: Session, run: Run, results: Mapping[str, Any]) -> None:
    session.execute(delete(Score).where(Score.submission_id == run.submission_id))
    for split, stored in results.items():
        result = Scores.model_validate(stored)
        session.add_all(
            Score(
                submission_id=run.submission_id,
                run_id=run.id,
                split=split,
                metric=metric,
                value=value,
                by_group=result.of_groups(metric),
                references_checksum=stored["checksum"],
            )
            for metric, value in result.scores.items()
        )
