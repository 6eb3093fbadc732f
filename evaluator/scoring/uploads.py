"""Reading an uploaded run file."""

import tempfile
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from evaluator.benchmarks import format_of
from evaluator.benchmarks.runs import read_run
from evaluator.challenge.config import Task
from evaluator.challenge.folder import Challenge
from evaluator.challenge.handout import handed_id
from evaluator.errors import InputError
from evaluator.items import Item, Split
from evaluator.kinds.base import as_output, most_values
from evaluator.limits import MB
from evaluator.metrics import cautions
from evaluator.reading.replies import final_answer
from evaluator.scoring.outputs import Output

_SEPARATORS = b"[{,;|\t\n\r"


def read_upload(challenge: Challenge, number: int, phase: str, path: Path) -> tuple[Output, list[str]]:
    """A run file as an output, with warnings."""
    task = challenge.config.task(number)
    # A source that was cut into splits also has rows that are not scored.
    unscored = [item for split in (Split.SAMPLE, Split.TRAIN) for item in challenge.items(number, split)]
    hidden = challenge.hidden_items(number, phase)
    _check_density(path, len(hidden) + len(unscored))
    # A refusal costs no run, so none may depend on a reference.
    hidden = [item._replace(references=()) for item in hidden]
    by_handed_id = (
        _by_handed_id(challenge, task, hidden, path) if challenge.config.hands_out_questions else {}
    )
    if by_handed_id:
        # A file has one kind of id alone, or a refusal could tie the two together.
        renamed = [item._replace(key=own) for own, item in sorted(by_handed_id.items())]
        predictions = {by_handed_id[own].key: answer for own, answer in read_run(task, path, renamed).items()}
    else:
        predictions = read_run(task, path, hidden, unscored=unscored)
    asked = [
        row
        for test_set in challenge.test_sets(number, phase)
        for row in test_set.asked
        if row[0] in predictions
    ]
    answers = [predictions[key] for key, _ in asked]
    if not any(final_answer(answer.text) for answer in answers):
        raise InputError(f"Every answer in {path.name} is empty. Check its columns. This did not use a run.")
    return Output(asked, as_output(answers)), cautions(task.metric_ids, answers)


def _by_handed_id(challenge: Challenge, task: Task, hidden: Sequence[Item], path: Path) -> dict[str, Item]:
    """Empty unless the file's first row has an id of the questions that the portal hands out."""
    by_id = {handed_id(item, challenge.config.seed): item for item in hidden}
    renamed = [item._replace(key=own) for own, item in by_id.items()]
    # Whatever is wrong with it is said when it is read whole.
    with suppress(InputError):
        for row, key, _ in format_of(task).predictions(path, renamed):
            return by_id if key in by_id and key in row.cells.values() else {}
    return {}


def read_repo_file(challenge: Challenge, number: int, phase: str, collected: bytes) -> Output:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, challenge.config.task(number).answers_file or "run.jsonl")
        path.write_bytes(collected.lstrip())
        return read_upload(challenge, number, phase, path)[0]


def _check_density(path: Path, rows: int) -> None:
    """A small file can take gigabytes to read. A damaged one passes, and its reader says what is wrong."""
    values, unpacked, suffix = 0, 0, path.suffix.lower()
    with suppress(zipfile.BadZipFile, pa.ArrowException, OSError, ValueError, NotImplementedError):
        if suffix in (".xlsx", ".xlsm"):
            with zipfile.ZipFile(path) as archive:
                unpacked = sum(entry.file_size for entry in archive.infolist())
        elif suffix == ".parquet":
            layout = pq.read_metadata(path)
            groups = map(layout.row_group, range(layout.num_row_groups))
            chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
            values = sum(chunk.num_values for chunk in chunks)
            unpacked = sum(chunk.total_uncompressed_size for chunk in chunks)
        else:
            values = sum(map(path.read_bytes().count, _SEPARATORS))
    if values > most_values(rows):
        raise InputError(
            f"{path.name} has more than {most_values(rows):,} values and lines. Keep the ids and answers "
            "alone."
        )
    most = 20 * MB + 2048 * rows
    if unpacked > most:
        raise InputError(
            f"{path.name} unpacks to more than {most // MB:,} MB. Save the ids and answers as CSV."
        )
