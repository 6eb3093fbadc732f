"""What a rehearsal that passed says of the hidden run. Of the hidden rows, it knows only their number."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from evaluator.errors import Failed, Reason
from evaluator.items import Answer
from evaluator.kinds import KINDS
from evaluator.kinds.faults import Fault, fault_of
from evaluator.limits import MB
from evaluator.running.doubts import Doubt, doubts, giving_up_warning, own_code
from evaluator.running.job import Job
from evaluator.running.log import Log
from evaluator.running.script import Rehearsal, Script
from evaluator.running.trial import Trial, read_rows

_WARN_FROM_SHARE = 0.8
_MOST_TRIAL_SECONDS = 300
# The other faults could come of what a repeated row holds, and not of the number of rows.
_OF_COUNTING = (Fault.ROWS_MISSING, Fault.UNKNOWN_INDEX, Fault.INDEX_TWICE, Fault.IMAGES_MISSING)


def forecast(
    script: Script, rehearsal: Rehearsal, answers: Sequence[Answer], sample: Path, log: Log, seconds: float
) -> Iterator[str]:
    """Yields warnings, and raises `Failed` where the hidden run would fail. A trial may take `seconds`."""
    job, code = script.job, own_code(script.source, script.job)
    yield from _of_size(job, rehearsal)
    yield from filter(None, [_of_length(job, answers), giving_up_warning(code)])
    found = list(doubts(code, job, read_rows(sample)))
    if name := rehearsal.unchanged:
        yield (
            f"The repo holds {name}, and it was the same after the rehearsal. Delete it from the repo, so "
            "that no answer can come from an earlier run."
        )
        found.append(Doubt(f"The script may not write {name} anew.", job.sample.rows + 1))
    if job.hidden.rows <= job.sample.rows:
        return
    most = job.sample.rows * min(seconds, _MOST_TRIAL_SECONDS) / max(rehearsal.seconds, 0.1)
    if untried := [doubt for doubt in found if _rows_for(job, [doubt]) > most]:
        yield f"{_words(untried)} It would take too long to try that here, so see that each row is answered."
    if tried := [doubt for doubt in found if doubt not in untried]:
        yield from _try(script, tried, sample, log, seconds)


def _of_size(job: Job, rehearsal: Rehearsal) -> Iterator[str]:
    limit, rows = job.limits.output_mb * MB, job.sample.rows
    estimate = rehearsal.output_bytes * job.hidden.rows / rows
    if estimate <= _WARN_FROM_SHARE * limit:
        return
    words = (
        f"The output for {rows:,} rows has {rehearsal.output_bytes:,} bytes. At that rate the hidden run's "
        f"has {estimate / MB:,.1f} MB, and the limit is {job.limits.output_mb:,} MB. Write less for each row."
    )
    least = KINDS[job.kind].least_row_bytes(rehearsal.output, rows=rows, limits=job.limits)
    # Hidden rows may be smaller than the sample's smallest, the more so the fewer it has.
    if least * job.hidden.rows > limit * (1 + 2 / rows):
        raise Failed(Reason.OUTPUT_TOO_LARGE, words)
    yield words


def _of_length(job: Job, answers: Sequence[Answer]) -> str | None:
    longest = max(len(text) for answer in answers for text in (*answer.texts, answer.explanation))
    # A text of just the limit has been cut to it.
    if not (limit := job.limits.answer_characters) / 2 < longest < limit:
        return None
    return (
        f"The longest text has {longest:,} characters, and the limit is {limit:,}. One longer text fails the "
        f"hidden run, so cut each with text[:{limit}]."
    )


def _try(script: Script, found: Sequence[Doubt], sample: Path, log: Log, seconds: float) -> Iterator[str]:
    repeats = {doubt.repeats for doubt in found} - {""}
    trial = Trial(sample, _rows_for(script.job, found), shares_images="img_id" in repeats)
    log.say(f"{_words(found)} Trying it on {trial.rows:,} rows, made by repeating the sample's.")
    try:
        script.try_on(trial, log, seconds)
    except Failed as error:
        if error.failure.fault == "platform":
            raise
        words = (
            f"{_words(found)} It passed on the sample, but not on {trial.rows:,} rows made by repeating it."
        )
        if not repeats and fault_of(error.failure) in _OF_COUNTING:
            raise Failed(Reason.OUTPUT_INVALID, f"{words} {error.failure.detail}") from None
        yield f"{words} The hidden run may fail in the same way. {error}"
    else:
        log.say("It answered them all.")


def _rows_for(job: Job, found: Sequence[Doubt]) -> int:
    rows = max(doubt.rows for doubt in found)
    # A script that drops a batch has passed, so its batches divide the sample. With the same remainder, the
    # trial's last batch is as full as the hidden run's.
    has_batches = any(doubt.is_of_batches for doubt in found)
    return rows + (job.hidden.rows - rows) % job.sample.rows if has_batches else rows


def _words(found: Sequence[Doubt]) -> str:
    return " ".join(list(dict.fromkeys(doubt.words for doubt in found))[:3])
