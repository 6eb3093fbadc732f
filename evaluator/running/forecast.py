"""What a rehearsal that passed says of the hidden run. Of the hidden rows, it knows only their number."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from evaluator.errors import Failed, Failure, Reason
from evaluator.items import Answer
from evaluator.kinds import KINDS
from evaluator.kinds.faults import Fault, fault_of
from evaluator.limits import MB
from evaluator.running.job import Job
from evaluator.running.script import Rehearsal, Script
from evaluator.running.trial import Trial

_WARN_FROM_SHARE = 0.8
# The rehearsal includes loading the model, so its estimate is high: only a wide miss is worth a warning.
_WARN_FROM_TIMES_THE_LIMIT = 2
_TRIAL_SECONDS = 120
# Enough to meet a script that stops at 1,500 rows, as one of Medico's does.
_MOST_TRIAL_ROWS = 2000
# The other faults could come of what a repeated row holds, and not of the number of rows.
_OF_COUNTING = (Fault.ROWS_MISSING, Fault.UNKNOWN_INDEX, Fault.INDEX_TWICE, Fault.IMAGES_MISSING)


def forecast(script: Script, rehearsal: Rehearsal, answers: Sequence[Answer], sample: Path) -> Iterator[str]:
    """Yields warnings, and raises `Failed` where the hidden run would fail."""
    job = script.job
    yield from _of_time(job, rehearsal)
    yield from _of_size(job, rehearsal)
    yield from _of_length(job, answers)
    if rehearsal.unchanged:
        yield (
            f"The repo holds {rehearsal.unchanged}, and it was the same after the rehearsal. Delete it from "
            "the repo, so that no answer can come from an earlier run."
        )
    if job.hidden.rows > job.sample.rows and not job.own_files:
        yield from _of_more_rows(script, rehearsal, sample)


def _of_time(job: Job, rehearsal: Rehearsal) -> Iterator[str]:
    estimate = rehearsal.seconds * job.scored_rows / job.sample.rows
    if estimate > _WARN_FROM_TIMES_THE_LIMIT * job.limits.run_seconds:
        yield (
            f"The rehearsal took {rehearsal.seconds:,.1f} s for {job.sample.rows:,} rows. At that pace the "
            f"{job.scored_rows:,} hidden rows take {estimate:,.0f} s, and the limit is "
            f"{job.limits.run_seconds:,} s. Unless most of that was loading, the run will time out."
        )


def _of_size(job: Job, rehearsal: Rehearsal) -> Iterator[str]:
    limit, rows = job.limits.output_mb * MB, job.sample.rows
    estimate = rehearsal.output_bytes * job.scored_rows / rows
    if estimate <= _WARN_FROM_SHARE * limit:
        return
    words = (
        f"The output for {rows:,} rows has {rehearsal.output_bytes:,} bytes. At that rate the hidden run's "
        f"has {estimate / MB:,.1f} MB, and the limit is {job.limits.output_mb:,} MB. Write less for each row."
    )
    least = KINDS[job.kind].least_row_bytes(rehearsal.output, rows=rows, limits=job.limits)
    # Hidden rows may be smaller than the sample's smallest, the more so the fewer it has.
    if least * job.scored_rows > limit * (1 + 2 / rows):
        raise Failed(Reason.OUTPUT_TOO_LARGE, words)
    yield words


def _of_length(job: Job, answers: Sequence[Answer]) -> Iterator[str]:
    longest = max(len(text) for answer in answers for text in (*answer.texts, answer.explanation))
    limit = job.limits.answer_characters
    # A text of just the limit has been cut to it.
    if limit / 2 < longest < limit:
        yield (
            f"The longest text has {longest:,} characters, and the limit is {limit:,}. One longer text fails "
            f"the hidden run, so cut each with text[:{limit}]."
        )


def _of_more_rows(script: Script, rehearsal: Rehearsal, sample: Path) -> Iterator[str]:
    """Tries the script on rows in which images and questions repeat, and if that fails, where none does."""
    job, log = script.job, script.report.log
    seconds_left = job.limits.rehearsal_seconds - script.report.stage_seconds
    rows = _trial_rows(job, rehearsal, min(_TRIAL_SECONDS, seconds_left / 2))
    if rows <= job.sample.rows:
        log.say("There is no time for a second try on more rows.")
        return
    log.say(f"A second try, on {rows:,} rows that are made by repeating the sample's.")
    failure = _failure_on(script, Trial(sample, rows, has_repeats=True))
    if failure is None:
        log.say("It answered them all.")
        return
    words = f"The script passed on the sample, but not on {rows:,} rows made by repeating it."
    if fault_of(failure) not in _OF_COUNTING:
        yield f"{words} The hidden run may fail in the same way. {failure.message}"
        return
    log.say("Trying again, with no image or question twice.")
    without_repeats = _failure_on(script, Trial(sample, rows, has_repeats=False))
    if without_repeats and fault_of(without_repeats) in _OF_COUNTING:
        raise Failed(Reason.OUTPUT_INVALID, f"{words} {without_repeats.detail}")
    yield (
        f"{words} It seems to keep one prediction for each image or question, and hidden rows may share "
        f"them. {failure.message}"
    )


def _trial_rows(job: Job, rehearsal: Rehearsal, seconds: float) -> int:
    affordable = int(job.sample.rows * seconds / max(rehearsal.seconds, 0.1))
    rows = min(job.hidden.rows, affordable, _MOST_TRIAL_ROWS)
    # A script that drops a last batch has passed, so its batches divide the sample. With the same remainder,
    # the trial's last batch is as full as the hidden run's.
    return rows - (rows - job.hidden.rows) % job.sample.rows


def _failure_on(script: Script, trial: Trial) -> Failure | None:
    seconds_left = script.job.limits.rehearsal_seconds - script.report.stage_seconds
    try:
        script.try_on(trial, max(1, min(2 * _TRIAL_SECONDS, int(seconds_left))))
    except Failed as error:
        if error.failure.fault == "platform":
            raise
        return error.failure
    return None
