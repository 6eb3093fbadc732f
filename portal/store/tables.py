"""The tables. A change here needs a migration; a test compares the two."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, ClassVar
from uuid import uuid4

from sqlalchemy import JSON, DateTime, Dialect, ForeignKey, MetaData, String, TypeDecorator, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship

from evaluator.challenge.test_sets import SplitId
from evaluator.items import Split
from portal.api_types import ENDED as ENDED
from portal.api_types import Purpose as Purpose
from portal.api_types import State as State

# A score's `problem` where the run's output lacks some of the edition's rows.
NOT_ASKED = "It was not asked these rows."


class Instant(TypeDecorator[datetime]):
    """Stored in UTC, since SQLite drops the zone."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class EditionState(StrEnum):
    # What the board ranks.
    SHOWN = "shown"
    # The challenge's files have changed. New runs are scored on it, and the rest wait for an organizer.
    COMING = "coming"
    # An organizer's preview, which nobody else sees.
    DRAFT = "draft"
    PAST = "past"


class StepKind(StrEnum):
    """In the order in which a run takes them."""

    # Pins the commit, where the Hub was not answering at arrival.
    CHECK = "check"
    # Fetches, installs and rehearses.
    PREPARE = "prepare"
    # Answers one shard.
    ANSWER = "answer"
    SCORE = "score"
    # Scores the stored output on another edition. It changes nothing of the run, and is deleted once done.
    RESCORE = "rescore"


class StepState(StrEnum):
    # An earlier step is not done.
    PLANNED = "planned"
    WAITING = "waiting"
    # Only an organizer or a restart lets it go on.
    HELD = "held"
    # A runner has its lease.
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"


class PaidBy(StrEnum):
    QUOTA = "quota"
    GRANT = "grant"
    ORGANIZERS = "organizers"


class Stored(DeclarativeBase):
    # SQLite can only alter a constraint that has a name.
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar = {datetime: Instant, dict[str, Any]: JSON, list[str]: JSON}


class Team(Stored):
    __tablename__ = "teams"
    # Empty teams are deleted, and a page that is still open must not act on a later one.
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(String(collation="NOCASE"), unique=True)
    # Names the team's caches on runners, which may serve other portals with the same ids.
    cache_key: Mapped[str] = mapped_column(default=lambda: uuid4().hex)
    last_served_at: Mapped[datetime | None]
    # A baseline is a team without members.
    is_baseline: Mapped[bool] = mapped_column(default=False)
    disqualified_for: Mapped[str] = mapped_column(default="")
    # By task.
    extra_runs: Mapped[dict[str, Any]] = mapped_column(default=dict)
    # By phase.
    deadlines: Mapped[dict[str, Any]] = mapped_column(default=dict)
    # Where its extension runs into the next phase: whether it submits to that one.
    prefers_later_phase: Mapped[bool] = mapped_column(default=False)
    # Its authors, paper and summary.
    paper: Mapped[dict[str, Any]] = mapped_column(default=dict)

    members: Mapped[list["User"]] = relationship(back_populates="team", order_by="User.id")
    invitations: Mapped[list["Invitation"]] = relationship(
        back_populates="team", cascade="all, delete-orphan"
    )


class User(Stored):
    __tablename__ = "users"

    id: Mapped[int] = mapped_column(primary_key=True)
    # The provider's lasting id. Names can change hands.
    sub: Mapped[str] = mapped_column(unique=True)
    name: Mapped[str]
    writable_orgs: Mapped[list[str]] = mapped_column(default=list)
    team_id: Mapped[int | None] = mapped_column(ForeignKey("teams.id"), index=True)
    last_notice_seen: Mapped[int] = mapped_column(default=0)

    team: Mapped[Team | None] = relationship(back_populates="members")
    registration: Mapped["Registration | None"] = relationship()


class Registration(Stored):
    __tablename__ = "registrations"

    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), primary_key=True)
    institution: Mapped[str]
    country: Mapped[str]
    email: Mapped[str]
    registered_at: Mapped[datetime]
    # "waiting", "approved" or "refused".
    status: Mapped[str]
    # When each version of the agreement was signed.
    signed: Mapped[dict[str, Any]] = mapped_column(default=dict)


class Agreement(Stored):
    """A version that someone has signed."""

    __tablename__ = "agreements"
    version: Mapped[str] = mapped_column(primary_key=True)
    text: Mapped[str]


class Invitation(Stored):
    __tablename__ = "invitations"

    team_id: Mapped[int] = mapped_column(ForeignKey("teams.id"), primary_key=True)
    user_name: Mapped[str] = mapped_column(String(collation="NOCASE"), primary_key=True)

    team: Mapped[Team] = relationship(back_populates="invitations")


class Submission(Stored):
    __tablename__ = "submissions"
    __table_args__ = (UniqueConstraint("team_id", "task", "phase", "commit"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    team_id: Mapped[int] = mapped_column(ForeignKey("teams.id"))
    user_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    task: Mapped[int]
    phase: Mapped[str]
    accepted_at: Mapped[datetime]
    # The name of its `Entrant`.
    source: Mapped[str]
    repo_id: Mapped[str | None] = mapped_column(String(collation="NOCASE"), index=True)
    revision: Mapped[str | None]
    # Its identity. For a run file that is the checksum of its predictions, and a model adds its settings.
    commit: Mapped[str | None]
    file_name: Mapped[str | None]
    method: Mapped[str] = mapped_column(default="")
    label: Mapped[str] = mapped_column(default="")
    is_final: Mapped[bool] = mapped_column(default=False)
    # A later choice as final has a higher number.
    choice_number: Mapped[int] = mapped_column(default=0)
    is_withdrawn: Mapped[bool] = mapped_column(default=False)
    # Withdrawn by an organizer, so that the team cannot restore it.
    is_barred: Mapped[bool] = mapped_column(default=False)
    # Whether runners keep its commit for a final run.
    is_kept: Mapped[bool] = mapped_column(default=True)
    # `ModelFacts`, for the board.
    model: Mapped[dict[str, Any]] = mapped_column(default=dict)
    # What its entrant needs to run it.
    settings: Mapped[dict[str, Any]] = mapped_column(default=dict)
    # The submission of another phase that the organizers have carried over to this one.
    carried_from: Mapped[int | None]

    team: Mapped[Team] = relationship()
    runs: Mapped[list["Run"]] = relationship(back_populates="submission", order_by="Run.id")


class Run(Stored):
    __tablename__ = "runs"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    submission_id: Mapped[int] = mapped_column(ForeignKey("submissions.id"), index=True)
    created_at: Mapped[datetime]
    purpose: Mapped[str] = mapped_column(default=Purpose.PUBLIC, index=True)
    paid_by: Mapped[str] = mapped_column(default=PaidBy.QUOTA)
    hidden_started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]
    warnings: Mapped[list[str]] = mapped_column(default=list)
    # Of all its shards together.
    inputs_checksum: Mapped[str | None]
    predictions_checksum: Mapped[str | None] = mapped_column(index=True)
    # What organizers should look into.
    flags: Mapped[list[str]] = mapped_column(default=list)
    has_unchecked_models: Mapped[bool] = mapped_column(default=False, index=True)

    # `runs/summary.py` derives these from the steps, so that queries need not.
    state: Mapped[str] = mapped_column(index=True)
    stage: Mapped[str]
    # The one that prepared it.
    runner: Mapped[str | None]
    reason: Mapped[str | None]
    fault: Mapped[str | None]
    detail: Mapped[str] = mapped_column(default="")
    hidden_detail: Mapped[str] = mapped_column(default="")
    record: Mapped[dict[str, Any]] = mapped_column(default=dict)
    # While a run of several shards answers them: 0, 25, 50 or 75.
    percent_answered: Mapped[int | None]

    submission: Mapped[Submission] = relationship(back_populates="runs")
    steps: Mapped[list["Step"]] = relationship(
        back_populates="run", order_by="Step.id", cascade="all, delete-orphan"
    )


class Step(Stored):
    __tablename__ = "steps"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id"), index=True)
    kind: Mapped[str]
    state: Mapped[str] = mapped_column(index=True)
    stage: Mapped[str]
    # An answer step's place among the run's, from 0, and its rows.
    shard: Mapped[int] = mapped_column(default=0)
    inputs_checksum: Mapped[str | None]
    # What a rescoring step scores on.
    edition_id: Mapped[int | None] = mapped_column(ForeignKey("editions.id", ondelete="CASCADE"))

    runner: Mapped[str | None]
    lease_token: Mapped[str | None]
    lease_ends_at: Mapped[datetime | None]
    # Set once another runner could not repeat the preparation.
    only_runner: Mapped[str | None]
    not_before: Mapped[datetime | None]
    # How often each platform fault has sent it back.
    retries: Mapped[dict[str, Any]] = mapped_column(default=dict)

    reason: Mapped[str | None]
    fault: Mapped[str | None]
    detail: Mapped[str] = mapped_column(default="")
    # Anything worded after the script had seen hidden inputs.
    hidden_detail: Mapped[str] = mapped_column(default="")

    record: Mapped[dict[str, Any]] = mapped_column(default=dict)
    # What counts towards the run's limits.
    script_seconds: Mapped[float] = mapped_column(default=0)
    output_bytes: Mapped[int] = mapped_column(default=0)

    run: Mapped[Run] = relationship(back_populates="steps")


class Edition(Stored):
    """A test set as it was when scores were measured against it. Only its state ever changes."""

    __tablename__ = "editions"
    __table_args__ = ({"sqlite_autoincrement": True},)
    id: Mapped[int] = mapped_column(primary_key=True)
    task: Mapped[int]
    split: Mapped[str]
    phase: Mapped[str]
    state: Mapped[str]
    fingerprint: Mapped[str]
    # Names its files. A database that is restored gives the same id out again.
    tag: Mapped[str] = mapped_column(default=lambda: uuid4().hex[:16])
    rank_by: Mapped[str]
    # By name: the id, version, title and direction.
    metrics: Mapped[dict[str, Any]]
    encoder: Mapped[str]
    size: Mapped[int]
    case_noun: Mapped[str]
    # The number of cases, by dimension and group.
    group_sizes: Mapped[dict[str, Any]] = mapped_column(default=dict)

    @property
    def split_id(self) -> SplitId:
        return SplitId(self.task, Split(self.split), self.phase)

    @property
    def direction(self) -> str:
        return str(self.metrics[self.rank_by]["direction"])


class Score(Stored):
    __tablename__ = "scores"
    edition_id: Mapped[int] = mapped_column(ForeignKey("editions.id"), primary_key=True)
    run_id: Mapped[int] = mapped_column(ForeignKey("runs.id"), primary_key=True, index=True)
    by_metric: Mapped[dict[str, Any]] = mapped_column(default=dict)
    # Metric, then dimension, then group.
    by_group: Mapped[dict[str, Any]] = mapped_column(default=dict)
    # Empty where it cannot be measured.
    reliance: Mapped[dict[str, Any]] = mapped_column(default=dict)
    # By metric. None until the board has worked them out; a change of method must empty them.
    intervals: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))
    # The rows whose answer is empty or, with a problem, missing.
    blanks: Mapped[int] = mapped_column(default=0)
    # Why the run has no score on this edition.
    problem: Mapped[str] = mapped_column(default="")


class CorrectedReference(Stored):
    __tablename__ = "corrections"
    id: Mapped[int] = mapped_column(primary_key=True)
    task: Mapped[int]
    is_applied: Mapped[bool] = mapped_column(default=False)
    key: Mapped[str]
    picture: Mapped[str]
    asked: Mapped[str]
    was: Mapped[list[str]]
    references: Mapped[list[str]]


class ReportedResult(Stored):
    """From a paper."""

    __tablename__ = "reported_results"
    id: Mapped[int] = mapped_column(primary_key=True)
    task: Mapped[int]
    team: Mapped[str]
    label: Mapped[str]
    method: Mapped[str]
    scores: Mapped[dict[str, Any]]
    by_group: Mapped[dict[str, Any]]
    model: Mapped[dict[str, Any]] = mapped_column(default=dict)
    # The `questions_checksum` of the test set that its figures are of. Empty unless that is one of ours.
    test_set: Mapped[str] = mapped_column(default="")


class PaidCompletion(Stored):
    """What an endpoint has replied to one request, so that it is never paid for again."""

    __tablename__ = "paid_completions"
    submission_id: Mapped[int] = mapped_column(ForeignKey("submissions.id"), primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    completion: Mapped[dict[str, Any]]
    usd: Mapped[float]


class Release(Stored):
    """Triggers refuse any change."""

    __tablename__ = "releases"
    task: Mapped[int] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    created_at: Mapped[datetime]
    reason: Mapped[str]
    board: Mapped[dict[str, Any]]
    # What its comparisons, report and export need beside the board.
    details: Mapped[dict[str, Any]]


class RuleEdit(Stored):
    """An edit of one part of `challenge.toml`, in the file's own form, until the file keeps it safe."""

    __tablename__ = "rule_edits"
    part: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[Any] = mapped_column(JSON)
    # A file that has the edit names this.
    tag: Mapped[str] = mapped_column(default=lambda: uuid4().hex[:8])


class MachineCost(Stored):
    """What one rented machine has cost. The Hub does not say that of a machine that was cancelled."""

    __tablename__ = "machine_costs"
    machine: Mapped[str] = mapped_column(primary_key=True)
    usd: Mapped[float]


class PortalState(Stored):
    """It has one row, whose id is 1."""

    __tablename__ = "portal_state"
    id: Mapped[int] = mapped_column(primary_key=True)
    announcement: Mapped[str]
    is_paused: Mapped[bool]
    # It lags behind the tables until the steps that need the challenge have been taken.
    format: Mapped[int]


class Announcement(Stored):
    __tablename__ = "announcements"
    __table_args__ = ({"sqlite_autoincrement": True},)
    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[datetime]
    text: Mapped[str]


class Notice(Stored):
    __tablename__ = "notices"
    id: Mapped[int] = mapped_column(primary_key=True)
    # Names what happened, so that it is told once.
    event: Mapped[str] = mapped_column(index=True)
    # None for the organizers.
    user_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"), index=True)
    at: Mapped[datetime] = mapped_column(index=True)
    text: Mapped[str]


class Destination(Stored):
    """Where notices go outside the portal."""

    __tablename__ = "destinations"
    __table_args__ = ({"sqlite_autoincrement": True},)
    id: Mapped[int] = mapped_column(primary_key=True)
    # None for what the organizers set.
    user_id: Mapped[int | None] = mapped_column(ForeignKey("users.id"))
    kind: Mapped[str]
    address: Mapped[str]
    # What an email address is sent, and its owner must enter. Empty once they have.
    code: Mapped[str] = mapped_column(default="")
    # Why the last try failed.
    problem: Mapped[str] = mapped_column(default="")


class Delivery(Stored):
    """A notice that has yet to be sent."""

    __tablename__ = "deliveries"
    notice_id: Mapped[int] = mapped_column(ForeignKey("notices.id"), primary_key=True)
    destination_id: Mapped[int] = mapped_column(ForeignKey("destinations.id"), primary_key=True)
    tries: Mapped[int] = mapped_column(default=0)
    not_before: Mapped[datetime]


class AuditEntry(Stored):
    """Triggers refuse any change."""

    __tablename__ = "audit_log"

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[datetime]
    organizer: Mapped[str]
    action: Mapped[str]
    detail: Mapped[str]


class Review(Stored):
    """One sample of a task's images or answers, and the experts who rate it."""

    __tablename__ = "reviews"

    id: Mapped[int] = mapped_column(primary_key=True)
    task: Mapped[int]
    created_at: Mapped[datetime]
    reviewers: Mapped[list[str]]
    scales: Mapped[list[str]]
    # Orders the images for each reviewer.
    secret: Mapped[str] = mapped_column(default=lambda: uuid4().hex)
    is_open: Mapped[bool] = mapped_column(default=True)
    on_board: Mapped[bool] = mapped_column(default=False)

    images: Mapped[list["ReviewImage"]] = relationship(order_by="ReviewImage.id")


class ReviewImage(Stored):
    __tablename__ = "review_images"

    id: Mapped[int] = mapped_column(primary_key=True)
    review_id: Mapped[int] = mapped_column(ForeignKey("reviews.id"), index=True)
    # None for a real image.
    submission_id: Mapped[int | None] = mapped_column(ForeignKey("submissions.id"))
    name: Mapped[str]
    prompt: Mapped[str]
    file: Mapped[str]
    # For an answer, what is shown beside the image, by its heading.
    texts: Mapped[dict[str, Any]] = mapped_column(default=dict)


class Rating(Stored):
    __tablename__ = "ratings"

    image_id: Mapped[int] = mapped_column(ForeignKey("review_images.id"), primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), primary_key=True)
    # By scale.
    given: Mapped[dict[str, Any]]
    rated_at: Mapped[datetime]


class Key(Stored):
    __tablename__ = "keys"
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"), index=True)
    # A key is 256 random bits, so a plain hash of it cannot be reversed.
    digest: Mapped[str] = mapped_column(unique=True)
    label: Mapped[str]
    role: Mapped[str]
    created_at: Mapped[datetime]


class EndedSession(Stored):
    """A cookie that was signed out, until it would have expired anyway."""

    __tablename__ = "ended_sessions"
    id: Mapped[str] = mapped_column(primary_key=True)
    expires_at: Mapped[datetime]


class Draft(Stored):
    """An upload of the old client. Anyone can make one in anyone's name."""

    __tablename__ = "drafts"
    # An id is never used again, or a page that is still open could confirm another draft.
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(primary_key=True)
    user_name: Mapped[str] = mapped_column(String(collation="NOCASE"), index=True)
    task: Mapped[int]
    repo_id: Mapped[str]
    created_at: Mapped[datetime]
