"""Saying whose submission or run a line of the audit log is about."""

import re
from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import select

from portal.accounts.audit import AuditLine
from portal.context import Portal
from portal.store.tables import Run, Submission, Team

_SUBJECT = re.compile(r"(run|submission) (\d{1,9})\b")


def with_teams(portal: Portal, lines: Sequence[AuditLine]) -> list[AuditLine]:
    subjects = [_SUBJECT.match(line.detail) for line in lines]
    numbers = {int(subject[2]) for subject in subjects if subject}
    runs = select(Run.id, Submission.id, Team.name).join_from(Run, Submission).join(Team)
    submissions = select(Submission.id, Team.name).join(Team)
    whose = {}
    with portal.database.reading() as session:
        for run, submission, team in session.execute(runs.where(Run.id.in_(numbers))):
            whose[f"run {run}"] = f", of submission {submission} by {team}"
        for submission, team in session.execute(submissions.where(Submission.id.in_(numbers))):
            whose[f"submission {submission}"] = f" by {team}"
    return [
        replace(line, detail=subject[0] + whose.get(subject[0], "") + line.detail[subject.end() :])
        if subject
        else line
        for line, subject in zip(lines, subjects, strict=True)
    ]
