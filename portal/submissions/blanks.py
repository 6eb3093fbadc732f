"""Run files that leave hidden rows unanswered. A script's are left out: its team must not learn of them."""

from dataclasses import dataclass, replace

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from evaluator.challenge.folder import Challenge
from evaluator.items import Split
from portal.entrants import whose_entrant
from portal.store.editions import SHOWN
from portal.store.tables import NOT_ASKED, Edition, EditionState, Run, Score, Submission

# A model's empty replies fall on both splits alike, and its public score has paid for them already.
_LEEWAY = 0.05


@dataclass(frozen=True)
class Blanks:
    public: int = 0
    public_rows: int = 0
    private: int = 0
    private_rows: int = 0
    # A file that lacks a private row altogether has no private score.
    lacks_private_rows: bool = False

    @property
    def is_incomplete(self) -> bool:
        """Whether its public score promises more than its private answers can keep."""
        return self.private / max(self.private_rows, 1) > self.public / max(self.public_rows, 1) + _LEEWAY

    @property
    def cannot_rank(self) -> bool:
        return self.lacks_private_rows or 0 < self.private == self.private_rows

    def warning(self, *, private_ranks: bool) -> str:
        counts = [(self.public, self.public_rows, "public"), (self.private, self.private_rows, "private")]
        parts = [f"{count:,} of the {rows:,} {split} rows" for count, rows, split in counts if count]
        text = f"The file has no answer for {' and '.join(parts)}."
        if private_ranks and self.cannot_rank:
            return f"{text} So it is not your final submission unless you choose it."
        if private_ranks and self.is_incomplete:
            return f"{text} So a complete submission is final before it, unless you choose this one."
        return text


def blanks_of_files(
    challenge: Challenge,
    session: Session,
    *conditions: ColumnElement[bool],
    states: tuple[EditionState, ...] = SHOWN,
) -> dict[int, Blanks]:
    """By submission, for those that have any. A split's edition in an earlier one of `states` wins."""
    query = (
        select(Submission.id, Submission.phase, Edition, Score.blanks, Score.problem)
        .join_from(Score, Run)
        .join(Submission)
        .join(Edition, Edition.id == Score.edition_id)
        .where(whose_entrant(lambda entrant: entrant.has_seen_inputs))
        .where(Edition.state.in_(states), *conditions)
        .order_by(Run.id)
    )
    found = sorted(session.execute(query), key=lambda row: -states.index(EditionState(row[2].state)))
    by_submission: dict[int, Blanks] = {}
    for submission, phase, edition, count, problem in found:
        if challenge.split_in(edition.task, Split(edition.split), phase) != edition.split_id:
            continue
        blanks = by_submission.get(submission, Blanks())
        if edition.split == Split.PUBLIC:
            blanks = replace(blanks, public=count, public_rows=edition.size)
        else:
            blanks = replace(
                blanks, private=count, private_rows=edition.size, lacks_private_rows=problem == NOT_ASKED
            )
        by_submission[submission] = blanks
    return {
        submission: blanks for submission, blanks in by_submission.items() if blanks.public or blanks.private
    }
