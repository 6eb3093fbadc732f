"""Which of a team's submissions count."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from evaluator.challenge.config import Task
from evaluator.items import Split
from portal.store.tables import Run, Score, Submission


def best_runs(session: Session, task: Task) -> list[Run]:
    """The run behind each team's best public score."""
    order = Score.value.desc() if task.direction == "higher" else Score.value.asc()
    query = (
        select(Submission.team_id, Run)
        .select_from(Score)
        .join(Run, Score.run_id == Run.id)
        .join(Submission, Score.submission_id == Submission.id)
        .where(Submission.task == task.number, Score.split == Split.PUBLIC, Score.metric == task.rank_by)
        .order_by(order, Submission.accepted_at)
    )
    best: dict[int, Run] = {}
    for team, run in session.execute(query):
        best.setdefault(team, run)
    return list(best.values())
